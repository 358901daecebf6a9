//! A device's timer as 64 bits of nanoseconds.
//!
//! Timers have as few as 32 bits, which wrap in under four minutes, and a tick is no whole number of
//! nanoseconds. The host's clock says how many wraps lie between two readings.

use level_zero::{Device, Result};
use threading::{Mutex, rank};

const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
/// How long a reading is reused. The clocks drift apart by a few microseconds in this time, and a new reading
/// is no more precise than that.
const FRESH_NANOSECONDS: u64 = 100_000_000;

/// The clock that Level Zero drivers pair with their timers.
pub fn host_nanoseconds() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the output is a local, and every Linux has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * NANOSECONDS_PER_SECOND as u64 + time.tv_nsec as u64
}

/// One instant on both clocks, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub host: u64,
    pub device: u64,
}

/// A reading of the timer, counted as if it never wrapped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    host: u64,
    ticks: i128,
    ticks_per_second: i128,
}

impl Reading {
    /// What the timer shows, or showed, at a time of the host's clock.
    pub fn ticks_at(self, host: u64) -> i128 {
        self.ticks
            + (i128::from(host) - i128::from(self.host)) * self.ticks_per_second / NANOSECONDS_PER_SECOND
    }

    /// The inverse of [`ticks_at`](Self::ticks_at).
    pub fn host_at(self, ticks: i128) -> u64 {
        (i128::from(self.host) + (ticks - self.ticks) * NANOSECONDS_PER_SECOND / self.ticks_per_second).max(0)
            as u64
    }

    pub fn nanoseconds(self, ticks: i128) -> u64 {
        (ticks.max(0) * NANOSECONDS_PER_SECOND / self.ticks_per_second) as u64
    }
}

pub(crate) fn period(bits: u32) -> i128 {
    1 << bits.clamp(1, 64)
}

/// The first tick from `earliest` on that a timer with this period shows as `shown`.
pub(crate) fn unwrap(shown: u64, period: i128, earliest: i128) -> i128 {
    earliest + (i128::from(shown) - earliest).rem_euclid(period)
}

pub struct Clock {
    pub(crate) device: &'static Device,
    last: Mutex<Option<Reading>, rank::Clock>,
}

impl Clock {
    pub fn of(device: &'static Device) -> &'static Self {
        static CLOCKS: Mutex<Vec<&'static Clock>, rank::Clocks> = Mutex::new(Vec::new());
        let mut clocks = CLOCKS.lock();
        clocks.iter().copied().find(|clock| clock.device == device).unwrap_or_else(|| {
            let clock = Box::leak(Box::new(Self { device, last: Mutex::new(None) }));
            clocks.push(clock);
            clock
        })
    }

    /// Reads the timer. Events' times are on the same scale.
    pub fn now(&self) -> Result<Sample> {
        let reading = self.read()?;
        Ok(Sample { host: reading.host, device: reading.nanoseconds(reading.ticks) })
    }

    /// A reading to extrapolate from, which is a new one only if the last is stale.
    pub(crate) fn recent(&self) -> Result<Reading> {
        let last = *self.last.lock();
        last.filter(|last| host_nanoseconds() - last.host < FRESH_NANOSECONDS).map_or_else(|| self.read(), Ok)
    }

    fn read(&self) -> Result<Reading> {
        let mut last = self.last.lock();
        let shown = self.device.ticks()?;
        let properties = &self.device.properties;
        let first =
            Reading { host: 0, ticks: 0, ticks_per_second: i128::from(properties.timerResolution.max(1)) };
        let reading =
            next_reading(*last, first, host_nanoseconds(), shown, period(properties.timestampValidBits));
        *last = Some(reading);
        Ok(reading)
    }
}

fn next_reading(last: Option<Reading>, origin: Reading, host: u64, shown: u64, period: i128) -> Reading {
    let earliest = match last {
        _ if period > u64::MAX.into() => 0,
        Some(last) => last.ticks_at(host) - period / 2,
        // Starting no lower than the host's own clock leaves room for events from before this reading.
        None => origin.ticks_at(host),
    };
    Reading { host, ticks: unwrap(shown, period, earliest), ..origin }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_32_bit_timer_follows_the_host_over_many_wraps() {
        const RATE: u64 = 19_200_000;
        let origin = Reading { host: 0, ticks: 0, ticks_per_second: RATE.into() };
        let read = |last, seconds: u64| {
            let shown = (4_000_000_000 + seconds * RATE) as u32;
            next_reading(last, origin, (50 + seconds) * 1_000_000_000, shown.into(), period(32))
        };
        let first = read(None, 0);
        let mut last = first;
        for seconds in [1, 16, 223, 224, 1000, 86_400] {
            last = read(Some(last), seconds);
            assert_eq!(
                last.nanoseconds(last.ticks) - first.nanoseconds(first.ticks),
                seconds * 1_000_000_000
            );
        }
    }
}
