//! The GPU's timestamp counter, which follows the host's clock.

/// The reference clock of an Arc B580.
pub const TICKS_PER_SECOND: u32 = 19_200_000;

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// The host clock that the driver compares timestamps with.
pub fn nanoseconds() -> u64 {
    read(libc::CLOCK_MONOTONIC_RAW)
}

/// One of the host's clocks, in nanoseconds.
pub fn read(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the output is valid.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as u64 * NANOSECONDS_PER_SECOND + now.tv_nsec as u64
}

pub fn ticks_at(nanoseconds: u64) -> u64 {
    (u128::from(nanoseconds) * u128::from(TICKS_PER_SECOND) / u128::from(NANOSECONDS_PER_SECOND)) as u64
}

pub fn ticks() -> u64 {
    ticks_at(nanoseconds())
}
