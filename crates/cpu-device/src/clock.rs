//! The device's clock.

use std::sync::LazyLock;

use crate::config::CONFIG;

/// That of Intel's GPUs, whose tick is no whole number of nanoseconds.
const BASE_FREQUENCY: u64 = 19_200_000;
pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// The host's time and the device's ticks when the clock was first read.
static ORIGIN: LazyLock<(u64, u64)> = LazyLock::new(|| {
    let before_wrap = |seconds: f64| (1u64 << 32).saturating_sub((seconds * frequency() as f64) as u64);
    // Never 0, which clients take for "not written yet".
    (host_nanoseconds(), CONFIG.clock_wrap.map_or(BASE_FREQUENCY, before_wrap).max(1))
});

/// Ticks per second.
pub fn frequency() -> u64 {
    BASE_FREQUENCY * CONFIG.clock_rate
}

fn host_nanoseconds() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut now) };
    now.tv_sec as u64 * NANOSECONDS_PER_SECOND + now.tv_nsec as u64
}

/// The host's nanoseconds and the device's ticks at one instant. The ticks are not cut to any width.
pub fn now() -> (u64, u64) {
    let (host_origin, tick_origin) = *ORIGIN;
    let host = host_nanoseconds();
    let ticks = u128::from(host - host_origin) * u128::from(frequency()) / u128::from(NANOSECONDS_PER_SECOND);
    (host, tick_origin + ticks as u64)
}

pub fn ticks() -> u64 {
    now().1
}

pub fn as_global(ticks: u64) -> u64 {
    low_bits(ticks, CONFIG.profile.global_timestamp_bits)
}

pub fn as_kernel(ticks: u64) -> u64 {
    low_bits(ticks, CONFIG.profile.kernel_timestamp_bits)
}

fn low_bits(ticks: u64, bits: u32) -> u64 {
    ticks & (u64::MAX >> (u64::BITS - bits))
}
