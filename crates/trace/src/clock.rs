//! The clocks that the standard library lacks.

use std::time::Duration;

/// The time on the timeline's clock, in nanoseconds.
pub fn now() -> u64 {
    read(libc::CLOCK_MONOTONIC_RAW)
}

/// How long the calling thread has run on a core.
pub fn thread_cpu_time() -> Duration {
    Duration::from_nanos(read(libc::CLOCK_THREAD_CPUTIME_ID))
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the output is a local.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
