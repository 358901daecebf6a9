//! Runs a frozen GPU on the host's own threads, so that a benchmark measures the host's work and no waiting.
//!
//! Intel's driver waits by polling memory, and between polls it yields or reads the clock. The GPU catches up
//! inside those calls, so a wait ends at its next poll however much work there was, and however the threads
//! are scheduled.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::card::Card;
use crate::clock;

static PATIENCE: AtomicU32 = AtomicU32::new(0);
/// The polls of all threads since the GPU last caught up.
static POLLS: AtomicU32 = AtomicU32::new(0);

thread_local!(static TIME_AS_GPU: Cell<Duration> = const { Cell::new(Duration::ZERO) });

/// Has the GPU catch up once the host has polled this often. 0, the default, is never.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_catch_up_after(polls: u32) {
    PATIENCE.store(polls, Relaxed);
}

/// Has the calling thread do all that the GPU can do now. Callgrind leaves this function out by its name.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn mock_xe_catch_up() {
    let start = Instant::now();
    POLLS.store(0, Relaxed);
    if Card::lock().catch_up() {
        TIME_AS_GPU.set(TIME_AS_GPU.get() + start.elapsed());
    }
}

/// The nanoseconds that the calling thread has spent on the GPU's work.
#[unsafe(no_mangle)]
pub extern "C" fn mock_xe_time_as_gpu() -> u64 {
    TIME_AS_GPU.get().as_nanos() as u64
}

/// Stands in for the C library's `sched_yield`.
#[unsafe(no_mangle)]
pub extern "C" fn sched_yield() -> c_int {
    count_poll();
    // SAFETY: takes no argument.
    unsafe { libc::syscall(libc::SYS_sched_yield) as c_int }
}

/// Stands in for C++'s `std::chrono::system_clock::now`. A wait with no time limit calls only this, to see
/// when it should look for a hang.
#[unsafe(export_name = "_ZNSt6chrono3_V212system_clock3nowEv")]
pub extern "C" fn system_clock_now() -> i64 {
    count_poll();
    clock::read(libc::CLOCK_REALTIME) as i64
}

fn count_poll() {
    let patience = PATIENCE.load(Relaxed);
    if patience > 0 && POLLS.fetch_add(1, Relaxed) >= patience - 1 {
        mock_xe_catch_up();
    }
}
