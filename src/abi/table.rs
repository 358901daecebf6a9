//! The dispatch table to which every handle points, and the release whose layout it has.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering::Relaxed};

use ur_layout::{MAX_SLOTS, Release, TABLES};

/// The whole table in the loader's layout. With several adapters, the loader finds it through word 0 of
/// every handle.
static DISPATCH: [AtomicPtr<c_void>; MAX_SLOTS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; MAX_SLOTS];
static RELEASE: AtomicU8 = AtomicU8::new(Release::V2026_2 as u8);
static REFUSED: AtomicBool = AtomicBool::new(false);

pub const fn dispatch_table() -> *const c_void {
    (&raw const DISPATCH).cast()
}

/// The release whose loader is calling.
pub fn release() -> Release {
    Release::ALL[RELEASE.load(Relaxed) as usize]
}

/// Lays the table out for `release`, with the `function` of each slot's name.
pub fn serve(release: Release, function: impl Fn(&str) -> *mut c_void) {
    RELEASE.store(release as u8, Relaxed);
    for (slot, name) in DISPATCH.iter().zip(TABLES.iter().flat_map(|table| table.slots(release))) {
        slot.store(function(name), Relaxed);
    }
}

/// Whether the loader has a layout that cannot be served.
pub fn is_refused() -> bool {
    REFUSED.load(Relaxed)
}

pub fn set_refused(refused: bool) {
    REFUSED.store(refused, Relaxed);
}
