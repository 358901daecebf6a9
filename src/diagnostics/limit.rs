//! Whether the host or the device set the program's pace, judged from its waits alone.
//!
//! A *burst* runs from the first command after a wait to the end of the next wait. If that wait is long, the
//! device had fallen behind, and it set the length of the burst. If it is short, the device was keeping up.

use std::time::Duration;

/// A wait for an idle device can take this many nanoseconds.
pub const ROUND_TRIP: u64 = 100_000;
/// A wait is long if it is longer than that, and is at least this fraction of its burst.
const LONG_WAIT_DIVISOR: u64 = 10;
/// A program polls if it asks this often, for each command and at least, whether work is complete.
const POLLS_PER_COMMAND: u64 = 10;
const FEWEST_POLLS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Device,
    Host,
    /// The program spends its time in waits that are each too short to keep the device busy.
    RoundTrips,
    /// The program gave the device no work, or it polls, so its waits tell nothing.
    Unknown,
}

/// Times are nanoseconds on a clock that stands still while kernels are compiled.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// From the first command to the last command or wait.
    span: Option<(u64, u64)>,
    burst_start: Option<u64>,
    /// Whether the program has asked to wait since its last command. If the device was idle, no wait followed.
    has_asked: bool,
    commands: u64,
    /// The lengths of the bursts that ended in a long wait, and of the waits that were short.
    behind: u64,
    short_waits: u64,
}

impl Pace {
    pub fn command(&mut self, now: u64) {
        self.commands += 1;
        if std::mem::take(&mut self.has_asked) {
            self.burst_start = None;
        }
        self.burst_start.get_or_insert(now);
        self.span.get_or_insert((now, now)).1 = now;
    }

    /// The program has asked whether a queue is idle, as it does first in each wait for one.
    pub fn ask(&mut self) {
        self.has_asked = true;
    }

    pub fn wait(&mut self, began: u64, ended: u64) {
        let Some((_, last)) = &mut self.span else { return };
        // Threads that wait at the same time count once, and a second wait for one burst adds only itself.
        let began = began.max(*last);
        let start = self.burst_start.take().unwrap_or(began);
        let (waited, burst) = (ended.saturating_sub(began), ended.saturating_sub(start));
        *last = ended.max(*last);
        if waited <= ROUND_TRIP {
            self.short_waits += waited;
        } else if waited >= burst / LONG_WAIT_DIVISOR {
            self.behind += burst;
        }
    }

    pub fn length(&self) -> Duration {
        Duration::from_nanos(self.span.map_or(0, |(first, last)| last.saturating_sub(first)))
    }

    /// The part of the [length](Self::length) for which the device was behind.
    pub fn device_share(&self) -> f64 {
        self.share(self.behind)
    }

    fn share(&self, nanoseconds: u64) -> f64 {
        (nanoseconds as f64 / self.length().as_nanos().max(1) as f64).min(1.0)
    }

    /// `polls` counts the questions about completion that were no part of a wait.
    pub fn limit(&self, polls: u64) -> Limit {
        if self.device_share() >= 0.5 {
            Limit::Device
        } else if self.commands == 0 || polls > FEWEST_POLLS.max(POLLS_PER_COMMAND * self.commands) {
            Limit::Unknown
        } else if self.share(self.behind + self.short_waits) >= 0.5 {
            Limit::RoundTrips
        } else {
            Limit::Host
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Steps in which the host computes, submits and waits for so many microseconds.
    fn limit(microseconds: [u64; 3], polls: u64) -> Limit {
        let ([computing, submitting, waiting], mut pace) =
            (microseconds.map(|time| time * 1000), Pace::default());
        for step in 0..10 {
            let start = step * (computing + submitting + waiting) + computing;
            pace.command(start);
            pace.command(start + submitting);
            pace.ask();
            pace.wait(start + submitting, start + submitting + waiting);
        }
        pace.limit(polls)
    }

    #[test]
    fn a_burst_whose_wait_found_the_device_idle_is_not_added_to_the_next() {
        let mut pace = Pace::default();
        for millisecond in 0..10 {
            pace.command(millisecond * 1_000_000);
            pace.ask();
        }
        pace.wait(9_000_000, 12_000_000);
        assert_eq!((pace.limit(0), pace.device_share()), (Limit::Host, 0.25));
    }

    #[test]
    fn the_device_is_the_limit_if_it_falls_behind_even_where_submitting_takes_longer_than_waiting() {
        assert_eq!([limit([0, 100, 5000], 0), limit([0, 1000, 300], 0)], [Limit::Device; 2]);
        assert_eq!(
            [limit([0, 1000, 20], 0), limit([0, 9000, 200], 0), limit([9000, 10, 1000], 0)],
            [Limit::Host; 3]
        );
        assert_eq!(limit([0, 5, 20], 0), Limit::RoundTrips);
        assert_eq!([limit([9000, 10, 1], 5000), Pace::default().limit(0)], [Limit::Unknown; 2]);
    }
}
