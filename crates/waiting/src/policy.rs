//! What one wait does between two questions. It is told the time, and reads no clock.

use std::time::Duration;

use crate::history::Forecast;
use crate::lateness::Lateness;

/// A caller spins for this long before it starts a [`Wait`](crate::Wait), so the shortest waits pay nothing for the
/// policy. One sleep costs about as much processor time.
pub const FIRST_TIMEOUT: Duration = Duration::from_micros(20);
/// A caller may hold a lock while it spins, so it spins in slices of at most this length.
const LONGEST_TIMEOUT: Duration = Duration::from_micros(200);

/// A wait that is shorter than this spins. Sleeping would save little, and end it late by a large share.
pub(crate) const SHORT_WAIT: Duration = Duration::from_micros(300);
/// A wait that sleeps with no forecast ends half a gap late, which is over 2% of one that is shorter than this. So if
/// recent waits were all that short, a wait sleeps before this time only as its forecast allows.
pub(crate) const MEDIUM_WAIT: Duration = Duration::from_millis(2);
/// Where sleeps are late, a wait counts as short until it is this many times as long as their lateness.
const SHORT_WAIT_IN_LATENESSES: u32 = 4;

/// The time between two questions of a sleeping wait. More frequent ones would keep the core busy. The upper bound
/// limits how late any wait can end, and how late it notices a lost device.
const SHORTEST_GAP: Duration = Duration::from_micros(90);
pub(crate) const LONGEST_GAP: Duration = Duration::from_millis(6);
/// Shorter sleeps may return without giving up the core.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);

/// With no forecast, a gap is one part in this many of the time waited. On average the wait ends half a gap late.
const BACK_OFF: u32 = 64;
const BACK_OFF_FOR_LOW_POWER: u32 = 16;
/// At this confidence a gap may be as long as the time waited, so a wait that is much shorter than its forecast takes
/// at most twice as long as it had to.
const FULL_CONFIDENCE: u32 = 4;

/// A wait spins past its forecast for one part in this many of it, within these bounds.
const OVERRUN: u32 = 16;
const SHORTEST_OVERRUN: Duration = Duration::from_micros(100);
const LONGEST_OVERRUN: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Sleeps where that does not make the wait end late.
    #[default]
    Auto,
    /// Never sleeps.
    Spin,
    /// Never spins, and asks less often.
    Sleep,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pause {
    /// Spin for at most this long, while asking.
    Spin(Duration),
    Sleep(Duration),
}

/// The state of one wait. Its times count from the wait's start.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    mode: Mode,
    forecast: Option<Forecast>,
    /// Whether a recent wait of this kind outlasted [`MEDIUM_WAIT`].
    pub follows_long_wait: bool,
    pub lateness: Lateness,
    pub has_slept: bool,
    /// When the work was last seen pending, if the wait has slept since.
    asleep_since: Option<Duration>,
}

impl Policy {
    pub fn new(mode: Mode, forecast: Option<Forecast>, lateness: Lateness) -> Self {
        Self { mode, forecast, follows_long_wait: true, lateness, has_slept: false, asleep_since: None }
    }

    /// What to do, now that the work has been found pending after `waited`.
    pub fn next(&mut self, waited: Duration) -> Pause {
        let pause = match self.mode {
            Mode::Auto => self.choose(waited, BACK_OFF),
            Mode::Spin => spin(waited, Duration::MAX),
            Mode::Sleep => match self.choose(waited, BACK_OFF_FOR_LOW_POWER) {
                Pause::Spin(_) => self.sleep_for_gap(SHORTEST_GAP),
                sleep => sleep,
            },
        };
        self.asleep_since = matches!(pause, Pause::Sleep(_)).then_some(waited);
        pause
    }

    pub fn note_sleep(&mut self, asked: Duration, took: Duration) {
        self.has_slept = true;
        // A sleep that was cut short says nothing about lateness.
        took.checked_sub(asked).inspect(|&late| self.lateness.note_sleep(late));
    }

    /// How long the work is known to have taken, if it was found over after `waited`. Counting the last sleep would
    /// make a forecast that is too long confirm itself.
    pub fn known_length(&self, waited: Duration) -> Duration {
        self.asleep_since.unwrap_or(waited)
    }

    fn choose(&self, waited: Duration, back_off: u32) -> Pause {
        let short = SHORT_WAIT.max(SHORT_WAIT_IN_LATENESSES * self.lateness.get());
        let mut usual_gap = (waited / back_off).max(SHORTEST_GAP);
        let mut spin_until = short;
        if let Some(Forecast { length, confidence }) = self.forecast {
            let must_be_awake = length.saturating_sub(self.lateness.get() * 5 / 4 + SHORTEST_SLEEP);
            if length >= short && waited + SHORTEST_SLEEP <= must_be_awake {
                let trusted = waited * confidence.min(FULL_CONFIDENCE) / FULL_CONFIDENCE;
                // Closing in by steps catches work that ends a little early, and a short last sleep is less late.
                let closer = (length - waited) * 3 / 4;
                let gap = trusted.max(short.saturating_sub(waited)).min(closer).max(usual_gap);
                return Pause::Sleep(self.sleep_length(gap).min(must_be_awake - waited));
            }
            spin_until = short.max(length + (length / OVERRUN).clamp(SHORTEST_OVERRUN, LONGEST_OVERRUN));
            // Work that is a little overdue will probably end soon.
            usual_gap = usual_gap.min(waited.saturating_sub(length) / 4).max(SHORTEST_GAP);
        }
        if !self.follows_long_wait {
            spin_until = spin_until.max(MEDIUM_WAIT);
        }
        if waited < spin_until { spin(waited, spin_until) } else { self.sleep_for_gap(usual_gap) }
    }

    fn sleep_for_gap(&self, gap: Duration) -> Pause {
        Pause::Sleep(self.sleep_length(gap))
    }

    /// The sleep to ask for, so that the next question comes after `gap`. Only the usual lateness is taken off, since
    /// many very short sleeps would not help on a machine that is overloaded.
    fn sleep_length(&self, gap: Duration) -> Duration {
        gap.min(LONGEST_GAP) - self.lateness.get().min(SHORTEST_GAP - SHORTEST_SLEEP)
    }
}

fn spin(waited: Duration, until: Duration) -> Pause {
    Pause::Spin((until - waited).min(waited).clamp(FIRST_TIMEOUT, LONGEST_TIMEOUT))
}
