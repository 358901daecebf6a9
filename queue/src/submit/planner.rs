//! Whether holding commands pays. It reads no clock and calls no driver.
//!
//! A list costs the device a few stalls, and the device may stand idle while commands are held. The planner does not
//! guess how long either takes. It looks for proof. Had the commands been appended directly, the host would have reached
//! each of them later by the time that holding has *saved*, and the device could not have run one before it was given it.
//! So a list that is sent at time `t` is *due* at `t + saved`, and one that is seen complete by then has made the program
//! faster.
//!
//! The commands between two of the program's waits are a *burst*. The planner keeps a [`Habit`] for each kind of burst.
//! Proof raises its trust, and a list that is late lowers it. With no trust left, that kind of burst is appended directly
//! for a while, and for longer each time.

use rustc_hash::FxHashMap;

use super::key::mix;
use crate::obstacle::Obstacles;

/// The default bound on holding. A user who raises the bound accepts lists that are late by as much more.
const DEFAULT_BOUND: u64 = 200_000;
/// The alarm rings after this part of the bound. The rest is for the system to wake its thread.
const ALARM_PERCENT: u64 = 70;

/// The first and the last command of a burst go directly, and a list needs a few more to pay for itself.
const SHORTEST_BURST: u64 = 6;
/// A burst that was expected to be short is held after all from this command on.
const LONG_BURST: u64 = 32;

/// A trial survives one list that is late, since its first is recorded and not yet replayed.
const TRUST_OF_A_TRIAL: i32 = 1;
/// On a busy machine many lists are late by chance. Trust holds if one in five is on time.
const TRUST_FOR_PROOF: i32 = 4;
const MAX_TRUST: i32 = 32;
/// In commands. A trial that fails costs about as much as 30 of them.
const FIRST_REST: u64 = 1 << 12;
const LONGEST_REST: u64 = 1 << 18;
const REST_GROWTH: u64 = 4;

/// One direct launch in this many is timed.
const SAMPLE_INTERVAL: u64 = 16;
/// Holding a command takes at most this fraction of the time of a direct launch.
const HOLD_DIVISOR: u64 = 24;
const MAX_HABITS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Commands go directly until the burst has this many.
    Opening {
        until: u64,
    },
    Holding,
    /// Commands go directly until the habit's rest is over.
    Resting,
    /// A batched queue holds everything.
    Batching,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Hold,
    Direct(Obstacles),
}

/// What is known of the bursts that begin with one kernel, after a burst of about one length.
#[derive(Clone, Copy)]
struct Habit {
    length: u64,
    /// Whether the last two were equally long.
    is_regular: bool,
    trust: i32,
    /// The commands that are still to go directly, and why.
    rest: u64,
    cause: Obstacles,
    next_rest: u64,
}

#[derive(Default)]
struct Burst {
    commands: u64,
    /// The host's time that holding has saved since the burst began, or since the program last paused.
    saved: i64,
    /// When the last commands that were sent are due.
    due: Option<u64>,
    /// Whether a list was seen complete so early that the rest of the burst cannot use up its lead.
    is_far_ahead: bool,
    /// Whether time went into lists that later bursts will gain from.
    has_invested: bool,
}

/// Commands that were held and have now been sent.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    pub commands: usize,
    /// When sending them began and ended.
    pub times: (u64, u64),
    pub is_investment: bool,
}

pub(super) struct Planner {
    state: State,
    burst: Burst,
    habit: Habit,
    habit_key: u64,
    habits: FxHashMap<u64, Habit>,
    /// A low estimate of the nanoseconds that a direct launch takes, or 0.
    launch_time: u64,
    bound: u64,
    tolerance: u64,
}

impl Planner {
    /// `bound` is the longest that a command may be held, in nanoseconds.
    pub fn new(bound: u64) -> Self {
        Self {
            state: State::Opening { until: LONG_BURST },
            burst: Burst::default(),
            habit: Habit {
                length: 0,
                is_regular: false,
                trust: TRUST_OF_A_TRIAL,
                rest: 0,
                cause: Obstacles::NO_GAIN,
                next_rest: FIRST_REST,
            },
            habit_key: 0,
            habits: FxHashMap::default(),
            launch_time: 0,
            bound,
            tolerance: bound.saturating_sub(DEFAULT_BOUND),
        }
    }

    pub fn batching() -> Self {
        Self { state: State::Batching, ..Self::new(0) }
    }

    /// How long after its first command the alarm sends a segment.
    pub fn alarm_period(&self) -> u64 {
        self.bound * ALARM_PERCENT / 100
    }

    /// What to do with the next command. `can_afford` is whether a list could be had.
    #[inline]
    pub fn next_command(&mut self, can_afford: bool) -> Action {
        let index = self.burst.commands;
        self.burst.commands += 1;
        match self.state {
            // Sending the last command at once keeps the device from waiting for the alarm.
            State::Holding if self.habit.is_regular && index + 1 == self.habit.length => {
                Action::Direct(Obstacles::EDGE)
            }
            State::Holding | State::Batching => Action::Hold,
            State::Opening { .. } if index == 0 => Action::Direct(Obstacles::EDGE),
            State::Opening { until } if index < until => Action::Direct(Obstacles::SHORT),
            State::Opening { .. } if !can_afford => {
                self.open_later();
                Action::Direct(Obstacles::LEARNING)
            }
            State::Opening { .. } => {
                self.state = State::Holding;
                Action::Hold
            }
            State::Resting => {
                self.habit.rest -= 1;
                if self.habit.rest == 0 {
                    self.open_later();
                }
                Action::Direct(self.habit.cause)
            }
        }
    }

    /// Holding that begins in the middle of a burst cuts it as no later one is cut. So it begins with the next burst, unless
    /// this one goes on for long.
    fn open_later(&mut self) {
        self.state = State::Opening { until: self.burst.commands + LONG_BURST };
    }

    /// Notes that the device was seen idle at `idle_since`, and that the next command has `hash`.
    #[inline]
    pub fn begin_burst(&mut self, hash: u64, idle_since: impl FnOnce() -> u64) {
        if self.state == State::Batching {
            return;
        }
        if let Some(due) = self.burst.due.filter(|_| !self.burst.has_invested && self.state != State::Resting)
        {
            self.judge(self.burst.is_far_ahead || idle_since() <= due + self.tolerance);
        }
        let length = std::mem::take(&mut self.burst).commands;
        (self.habit.is_regular, self.habit.length) = (self.habit.length == length, length);
        let key = mix(hash, length.checked_ilog2().unwrap_or(0).into());
        if key != self.habit_key {
            self.change_habit(key);
        }
        self.state = match self.habit {
            Habit { rest: 1.., .. } => State::Resting,
            Habit { length: SHORTEST_BURST.., .. } => State::Opening { until: 1 },
            _ => State::Opening { until: LONG_BURST },
        };
    }

    /// A new kind of burst is taken to be like the last one.
    #[inline(never)]
    fn change_habit(&mut self, key: u64) {
        if self.habits.len() >= MAX_HABITS {
            self.habits.clear();
        }
        let last = self.habit;
        self.habits.insert(std::mem::replace(&mut self.habit_key, key), last);
        let new =
            Habit { is_regular: false, trust: TRUST_OF_A_TRIAL, rest: last.rest.min(FIRST_REST), ..last };
        self.habit = self.habits.get(&key).copied().unwrap_or(new);
    }

    /// Whether the launch that has just been told to go directly should be timed. One behind a wait finds the caches cold.
    #[inline]
    pub fn wants_sample(&self) -> bool {
        self.state != State::Holding && self.burst.commands % SAMPLE_INTERVAL == 3
    }

    /// An interruption only ever makes a sample longer, so the estimate falls at once and rises slowly.
    pub fn note_launch_time(&mut self, nanoseconds: u64) {
        let risen = self.launch_time + self.launch_time / 32;
        self.launch_time = if risen == 0 { nanoseconds } else { nanoseconds.min(risen) };
    }

    /// Gives the time at which the commands are due.
    pub fn note_sent(&mut self, Sent { commands, times: (began, ended), is_investment }: Sent) -> u64 {
        let direct = commands as u64 * self.launch_time;
        // An investment counts as if it had been recorded in a list that was there.
        let spent = if is_investment { (ended - began).min(direct / 2) } else { ended - began };
        self.burst.saved += direct as i64 - (spent + direct / HOLD_DIVISOR) as i64;
        self.burst.has_invested |= is_investment;
        if self.burst.saved < -((self.bound / 4 + self.tolerance) as i64) {
            self.burst.saved = 0;
            self.judge(false);
        }
        *self.burst.due.insert(ended.saturating_add_signed(self.burst.saved))
    }

    /// Notes that a list is complete `now`.
    pub fn note_complete(&mut self, due: u64, now: u64) {
        if now + self.bound.min(DEFAULT_BOUND) <= due {
            self.burst.is_far_ahead = true;
            self.judge(true);
        }
    }

    /// Notes that a list is still pending `now`. Early in a burst, the device is behind by up to a segment in any case.
    pub fn note_pending(&mut self, due: u64, now: u64) {
        if now > due + self.bound / 2 + self.tolerance {
            self.burst.is_far_ahead = false;
            self.judge(false);
        }
    }

    /// Notes that the alarm has sent a segment. The program may have been watching memory for its result, and has then lost
    /// time unless it had saved as much as the alarm took.
    pub fn note_pause(&mut self) {
        if self.burst.saved + (self.tolerance as i64) < self.alarm_period() as i64 {
            self.judge(false);
        }
        (self.burst.saved, self.burst.due) = (0, None);
    }

    /// Notes that nothing can be held for now, for a cause that is dear to look for.
    pub fn note_obstacle(&mut self, cause: Obstacles) {
        if self.state != State::Batching {
            (self.state, self.habit.rest, self.habit.cause) = (State::Resting, LONG_BURST, cause);
        }
    }

    fn judge(&mut self, has_paid: bool) {
        if matches!(self.state, State::Batching | State::Resting) {
            return;
        }
        let habit = &mut self.habit;
        habit.trust = MAX_TRUST.min(habit.trust + if has_paid { TRUST_FOR_PROOF } else { -1 });
        if habit.trust == MAX_TRUST {
            habit.next_rest = FIRST_REST;
        } else if habit.trust < 0 {
            let (rest, next_rest) = (habit.next_rest, LONGEST_REST.min(REST_GROWTH * habit.next_rest));
            *habit = Habit { trust: TRUST_OF_A_TRIAL, rest, cause: Obstacles::NO_GAIN, next_rest, ..*habit };
            // What was saved before the rest says nothing of the trial after it.
            (self.state, self.burst.saved) = (State::Resting, 0);
        }
    }
}

#[cfg(test)]
mod tests;
