//! The functions with which tests and benchmarks steer the GPU and read its counters.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use crate::card::{Card, KERNELS_STARTED, SPINS};
use crate::clock;
use crate::dispatch::DispatchLog;

/// Freezes the GPU, or lets it go on. No command runs between a freeze and the next release.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_hold(held: c_int) {
    Card::hold(held != 0);
}

/// Makes each kernel that starts from now on take this long.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_kernel_time(nanoseconds: u64) {
    Card::lock().tile.timing.kernel = nanoseconds;
}

/// Adds this to a kernel's time for each of its work-groups.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_group_time(nanoseconds: u64) {
    Card::lock().tile.timing.group = nanoseconds;
}

/// Makes each stall take this long, once the kernels before it have ended.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_stall_time(nanoseconds: u64) {
    Card::lock().tile.timing.stall = nanoseconds;
}

/// Has the GPU's thread take a whole core unless it is frozen, so that it sees new work at once. Otherwise it
/// sleeps for up to a millisecond when it has nothing to do.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_spin(spins: c_int) {
    SPINS.store(spins != 0, SeqCst);
}

/// The GPU's thread.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_thread() -> libc::pthread_t {
    Card::runner()
}

/// The processor time of the GPU's thread, in nanoseconds.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_thread_time() -> u64 {
    let mut id = 0;
    // SAFETY: the thread never ends, and the output is valid.
    unsafe { libc::pthread_getcpuclockid(Card::runner(), &mut id) };
    clock::read(id)
}

/// Appends a line for each kernel to this file from now on. Null stops that.
///
/// # Safety
/// `path` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_xe_log_dispatches(path: *const c_char) {
    // SAFETY: the caller passes a C string.
    let path = (!path.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    let log = path.map(|path| DispatchLog::open(Path::new(path)));
    Card::lock().tile.log = log;
}

/// How many kernels have started. A program polls this in place of memory that its kernels would write.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_kernels_started() -> u64 {
    KERNELS_STARTED.load(SeqCst)
}

/// How many `kernels`, `copies`, `stalls` or `flushes` of the data cache the GPU has reached, or how many
/// `overlaps`: kernels that started while another was running. Any other name gives `u64::MAX`.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_xe_counter(name: *const c_char) -> u64 {
    let reached = Card::lock().tile.reached;
    // SAFETY: the caller passes a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"kernels" => reached.kernels,
        b"overlaps" => reached.overlaps,
        b"copies" => reached.copies,
        b"stalls" => reached.stalls,
        b"flushes" => reached.flushes,
        _ => u64::MAX,
    }
}
