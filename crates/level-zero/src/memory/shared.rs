//! Whether the process has shared memory that the driver could migrate.
//!
//! Memory that is allocated through the adapter is counted. Memory that comes straight from Level Zero is *foreign*. Its
//! end cannot be seen, so once there is a sign of some, it is taken to live for ever.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

use crate::{Context, Driver};

static LIVING: AtomicUsize = AtomicUsize::new(0);
static HAS_FOREIGN: AtomicBool = AtomicBool::new(false);
/// Whether the driver's handler of page faults says nothing about foreign memory: it was there from the start, as
/// older drivers have it, or the adapter's own shared memory has brought it in.
static IS_HANDLER_EXPLAINED: AtomicBool = AtomicBool::new(false);

/// Counts as one allocation of shared memory until it is dropped. It has to be made before the memory is.
pub struct SharedMemory(());

impl SharedMemory {
    pub fn count() -> Self {
        IS_HANDLER_EXPLAINED.store(true, SeqCst);
        LIVING.fetch_add(1, SeqCst);
        Self(())
    }

    #[inline]
    pub fn is_alive() -> bool {
        LIVING.load(SeqCst) > 0
    }

    pub fn note_foreign() {
        if !HAS_FOREIGN.swap(true, SeqCst) {
            mem::forget(Self::count());
        }
    }

    pub(crate) fn note_driver_started(driver: &Driver) {
        IS_HANDLER_EXPLAINED.fetch_or(handles_page_faults(driver), SeqCst);
    }

    /// Looks for foreign memory that no call has shown to the adapter. It costs a system call.
    ///
    /// Intel's driver migrates from a handler of `SIGSEGV`, which it installs at the first shared allocation. If that
    /// handler has another explanation, foreign memory is assumed where the program has the native context to make it in.
    pub fn look_for_foreign(context: &Context) {
        let would_tell = || context.is_known_outside() || !IS_HANDLER_EXPLAINED.load(SeqCst);
        // Asked again afterwards, since another thread may be making the adapter's first shared allocation.
        if !HAS_FOREIGN.load(SeqCst) && would_tell() && handles_page_faults(context.driver) && would_tell() {
            Self::note_foreign();
        }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        LIVING.fetch_sub(1, SeqCst);
    }
}

fn handles_page_faults(driver: &Driver) -> bool {
    /// Finding a function's library is slow, so the last handler that was not the driver's is remembered.
    static OTHER_HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
    // SAFETY: zeros are a valid action, and with no new action the call only reads the present one.
    let handler = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
        action.sa_sigaction
    };
    if handler == OTHER_HANDLER.load(Relaxed) {
        return false;
    }
    let own = library_of(driver.code_address);
    let is_drivers = own.is_some() && library_of(handler) == own;
    if !is_drivers {
        OTHER_HANDLER.store(handler, Relaxed);
    }
    is_drivers
}

fn library_of(function: usize) -> Option<*mut c_void> {
    // SAFETY: zeros are a valid output, and the address is only looked up.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        (libc::dladdr(ptr::without_provenance(function), &mut info) != 0).then_some(info.dli_fbase)
    }
}
