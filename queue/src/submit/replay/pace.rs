//! How long a segment may be, and when to stop trying.
//!
//! While commands are held, a device that has run dry waits for them. So a segment may span only about as much of the
//! program's time as replay has saved since the device was last idle. Segments start short, and grow quickly if the
//! program does little between launches.

use event_pool::host_nanoseconds;
use level_zero::Device;

/// Times are counted in units of this fraction of the bound on holding, so that they all scale with it. By default a
/// unit is 0.8 µs, and replaying a launch saves about three. A command counts as at least one unit.
const UNITS_IN_BOUND: u64 = 256;
/// Each command since the device was idle lets a segment span this many more units.
const UNITS_EARNED: u64 = 4;
/// Half of the bound, so that a program which slows down a little still ends its segments before the alarm does.
const MAX_UNITS: u64 = UNITS_IN_BOUND / 2;
/// The alarm rings after this part of the bound. The rest is for the system to wake its thread.
const ALARM_PERCENT: u64 = 70;

/// Submitting a list costs the host two thirds of a launch.
const SHORTEST_SEGMENT: u32 = 3;
/// On some devices every list also ends with a flush of the cache.
const SHORTEST_SEGMENT_THAT_FLUSHES: u32 = 16;

pub(super) struct Pace {
    bound: u64,
    pub shortest_segment: u32,
    /// The most time that the current segment may span.
    pub allowance: u64,
    /// The first point since the device was last idle.
    busy_from: u64,
    last_segment_began: u64,
    /// The last command that may be followed by one to learn, and when its call returned.
    last_return: (u64, u64),
    last_gap: u64,
}

impl Pace {
    pub fn new(bound: u64, device: &Device) -> Self {
        let shortest_segment =
            if device.needs_cache_flush() { SHORTEST_SEGMENT_THAT_FLUSHES } else { SHORTEST_SEGMENT };
        Self {
            bound,
            shortest_segment,
            allowance: 0,
            busy_from: 0,
            last_segment_began: 0,
            last_return: (0, 0),
            last_gap: 0,
        }
    }

    pub fn least_gap(&self) -> u64 {
        self.bound.div_ceil(UNITS_IN_BOUND)
    }

    /// The device has nothing to do before `point`.
    pub fn note_idle(&mut self, point: u64) {
        (self.busy_from, self.last_segment_began) = (point, 0);
    }

    pub fn has_no_work_before(&self, point: u64) -> bool {
        point <= self.busy_from
    }

    /// Sets the allowance of a segment that begins at `point`. False if that is too little for one.
    pub fn begin_segment(&mut self, point: u64, now: u64) -> bool {
        // After a long pause, the device may well have run dry.
        let previous = std::mem::replace(&mut self.last_segment_began, now);
        if previous != 0 && now - previous > 4 * self.bound {
            self.busy_from = point;
        }
        let units = ((point - self.busy_from) * UNITS_EARNED).min(MAX_UNITS);
        self.allowance = units * self.least_gap();
        units >= self.shortest_segment.into()
    }

    /// When the alarm rings for a segment that begins now.
    pub fn deadline(&self, now: u64) -> (u64, u64) {
        let period = self.bound * ALARM_PERCENT / 100;
        (now + period, period)
    }

    pub fn note_return(&mut self, point: u64) {
        self.last_return = (point, host_nanoseconds());
    }

    /// The program's own time between the previous command and this one. If the previous one was held, the clock was not
    /// read, and the last measurement stands in.
    pub fn gap(&mut self, point: u64, now: u64) -> u64 {
        let measured = (self.last_return.0 + 1 == point).then(|| now.saturating_sub(self.last_return.1));
        let gap = measured.unwrap_or(self.last_gap).max(self.least_gap());
        // A pause says nothing of the gaps around it.
        if gap < self.allowance {
            self.last_gap = gap;
        }
        gap
    }
}

/// Long enough to learn, record and replay a run that fills the tree.
const WINDOW: u64 = 1 << 16;
/// Comparing costs a command about a fiftieth of what replaying one saves.
const SHARE_THAT_PAYS: u64 = 32;
/// The rest after a window that did not pay doubles, up to this many commands.
const LONGEST_REST: u64 = 4 * WINDOW;

/// Judges each window of commands by how many were replayed.
pub(super) struct Payoff {
    pub replayed: u64,
    resting_until: u64,
    last_rest: u64,
}

impl Payoff {
    pub fn new() -> Self {
        Self { replayed: 0, resting_until: 0, last_rest: 0 }
    }

    #[inline]
    pub fn is_resting(&self, point: u64) -> bool {
        point < self.resting_until
    }

    /// Whether what was learnt should be forgotten: it did not pay, or it fills the tree and is partly out of date.
    #[inline]
    pub fn should_forget(&mut self, point: u64, is_full: impl FnOnce() -> bool) -> bool {
        let commands = point - self.resting_until;
        if commands < WINDOW {
            return false;
        }
        let replayed = std::mem::take(&mut self.replayed);
        let pays = replayed * SHARE_THAT_PAYS >= commands;
        self.last_rest = if pays { 0 } else { (2 * self.last_rest).clamp(WINDOW, LONGEST_REST) };
        self.resting_until = point + self.last_rest;
        !pays || (is_full() && replayed * 10 < commands * 9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rests_double_while_nothing_pays_and_end_when_something_does() {
        let (mut payoff, mut point) = (Payoff::new(), 0);
        for rest in [1, 2, 4, 4].map(|windows| windows * WINDOW) {
            point += WINDOW;
            assert!(!payoff.should_forget(point - 1, || false) && payoff.should_forget(point, || false));
            assert!(payoff.is_resting(point + rest - 1) && !payoff.is_resting(point + rest));
            point += rest;
        }
        payoff.replayed = WINDOW / 2;
        assert!(!payoff.should_forget(point + WINDOW, || false) && !payoff.is_resting(point + WINDOW));
    }

    #[test]
    fn a_full_tree_is_forgotten_unless_it_serves_nearly_every_command() {
        for (replayed, forgotten) in [(WINDOW / 2, true), (WINDOW, false)] {
            assert_eq!(Payoff { replayed, ..Payoff::new() }.should_forget(WINDOW, || true), forgotten);
        }
    }
}
