//! Whether holding commands pays. It reads no clock and calls no driver.
//!
//! A list costs the device a few stalls, and the device may stand idle while commands are held. The planner does not
//! guess how long either takes. It looks for proof. Had the commands been appended directly, the host would have reached
//! each of them later by the time that holding has *saved*, and the device could not have run one before it was given it.
//! So a list that is sent at time `t` is *due* at `t + saved`, and one that is seen complete by then has made the program
//! faster. So has one that the program found complete the first time that it asked, with no wait.
//!
//! The commands between two of the program's waits are a *burst*. The planner keeps a [`Habit`] for each kind of burst.
//! Proof raises its trust, and a list that is late lowers it. With no trust left, that kind of burst is appended directly
//! for a while, and for longer each time.
//!
//! Even a direct burst ends some time after its last command: that has to run, and a wait has to notice. A short burst
//! saves less than this *latency*, so the planner measures it in direct bursts, and allows it at the end of the others.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::key::mix;
use crate::obstacle::Obstacles;

/// The default bound on holding. A user who raises the bound accepts lists that are late by as much more.
const DEFAULT_BOUND: u64 = 200_000;
/// The alarm rings after this part of the bound. The rest is for the system to wake its thread.
const ALARM_PERCENT: u64 = 70;

/// The first and the last command of a burst go directly, and a list needs three to pay for itself.
const SHORTEST_BURST: u64 = 5;
/// This many commands at the end of a burst do not deserve a segment of their own.
const SHORT_REST: u64 = 8;
/// A burst that was expected to be short is held after all from this command on.
const LONG_BURST: u64 = 32;

/// After this many short bursts in a row the planner is dormant for some commands, which makes those cheaper. Between two
/// such times it looks at a few more bursts.
const BURSTS_BEFORE_DORMANCY: u64 = 256;
const BURSTS_BETWEEN_DORMANCIES: u64 = 8;
const DORMANT_COMMANDS: u64 = 512;

/// A trial survives one list that is late, since its first is recorded and not yet replayed.
const TRUST_OF_A_TRIAL: i32 = 1;
/// On a busy machine many lists are late by chance. Trust holds if one in five is on time.
const TRUST_FOR_PROOF: i32 = 4;
const MAX_TRUST: i32 = 32;
/// In commands. A trial that fails costs about as much as 30 of them.
const FIRST_REST: u64 = 1 << 10;
const LONGEST_REST: u64 = 1 << 18;
const REST_GROWTH: u64 = 4;

/// A longer latency varies by more than a list costs, and so would pass late lists by chance.
const MAX_LATENCY: u64 = 50_000;
/// Once this many bursts have needed the latency to be on time, one goes directly so that it is measured again.
const LATENCY_USES: u32 = 64;

/// One direct launch in this many is timed.
const SAMPLE_INTERVAL: u64 = 16;
/// Holding a command takes at most this fraction of the time of a direct launch.
const HOLD_DIVISOR: u64 = 24;
/// A step often begins with some copies that are each waited for. This many are told apart.
const MAX_SHORT_BURSTS: u32 = 32;
/// A pause of this many alarm periods is too long for the alarm's lateness to matter.
const LONG_PAUSE: u64 = 50;
/// Room for this many is made at once, so that a program with a few kinds of step allocates nothing later.
const USUAL_HABITS: usize = 128;
const MAX_HABITS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Commands go directly until the burst has this many.
    Opening {
        until: u64,
        cause: Obstacles,
    },
    Holding,
    /// Commands go directly until the habit's rest is over.
    Resting,
    /// Bursts have long been too short to hold. This many commands go directly, and no burst is looked at.
    Dormant {
        left: u64,
    },
    /// A batched queue holds everything.
    Batching,
}

impl State {
    /// For a burst that is expected to be short.
    const SHORT: Self = Self::Opening { until: LONG_BURST, cause: Obstacles::SHORT };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Hold,
    Direct(Obstacles),
}

/// What is known of the bursts that begin with one kernel, and have the same place in the program's step.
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
    /// A low estimate, or 0, and how often it has been needed since it was measured.
    latency: u64,
    latency_uses: u32,
}

#[derive(Default)]
struct Burst {
    commands: u64,
    /// The host's time that holding has saved since the burst began, or since the program last paused.
    saved: i64,
    /// When the last commands that were sent are due.
    due: Option<u64>,
    /// When the alarm sent commands later than direct submission would have, until the program is heard from again.
    late_since: Option<u64>,
    /// Whether the alarm has sent any of its commands.
    has_paused: bool,
    /// The number of its commands and the time, when what was expected to be the last one went directly.
    direct_end: Option<(u64, u64)>,
    /// Whether a list was seen complete so early that the rest of the burst cannot use up its lead.
    is_far_ahead: bool,
    /// Whether time went into lists that later bursts will gain from.
    has_invested: bool,
}

impl Burst {
    #[inline]
    fn has_held(&self) -> bool {
        self.due.is_some() || self.late_since.is_some()
    }
}

/// An interruption only ever makes a sample longer, so an estimate falls at once and rises slowly. The first one is 0.
fn lower_estimate(estimate: u64, sample: u64) -> u64 {
    if estimate == 0 { sample } else { sample.min(estimate + estimate / 32) }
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
    /// The rough length of the last burst that was long enough to hold, and how many short ones have followed it.
    place: (u32, u32),
    short_bursts: u64,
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
            state: State::SHORT,
            burst: Burst::default(),
            habit: Habit {
                length: 0,
                is_regular: false,
                trust: TRUST_OF_A_TRIAL,
                rest: 0,
                cause: Obstacles::NO_GAIN,
                next_rest: FIRST_REST,
                latency: 0,
                latency_uses: 0,
            },
            place: (0, 0),
            short_bursts: 0,
            habit_key: 0,
            habits: FxHashMap::with_capacity_and_hasher(USUAL_HABITS, FxBuildHasher),
            launch_time: 0,
            bound,
            tolerance: bound.saturating_sub(DEFAULT_BOUND),
        }
    }

    pub fn batching() -> Self {
        Self { state: State::Batching, ..Self::new(0) }
    }

    /// How late the user accepts a list to be.
    pub fn tolerance(&self) -> u64 {
        self.tolerance
    }

    /// How long after its first command the alarm sends a segment.
    pub fn alarm_period(&self) -> u64 {
        self.bound * ALARM_PERCENT / 100
    }

    /// Whether the next command is sure to go directly, with nothing held before it.
    #[inline]
    pub fn is_dormant(&self) -> bool {
        matches!(self.state, State::Dormant { .. })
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
            State::Opening { until, cause } if index < until => Action::Direct(cause),
            State::Opening { .. } if !can_afford => {
                self.open_later(Obstacles::LEARNING);
                Action::Direct(Obstacles::LEARNING)
            }
            State::Opening { .. } => {
                self.state = State::Holding;
                Action::Hold
            }
            State::Dormant { left } => {
                self.burst.commands = 0;
                self.state = if left > 1 { State::Dormant { left: left - 1 } } else { State::SHORT };
                Action::Direct(Obstacles::SHORT)
            }
            State::Resting => {
                self.habit.rest -= 1;
                if self.habit.rest == 0 {
                    self.open_later(self.habit.cause);
                }
                Action::Direct(self.habit.cause)
            }
        }
    }

    /// Whether the burst is expected to end within a few commands.
    #[inline]
    pub fn is_near_end(&self) -> bool {
        self.habit.is_regular && self.habit.length.wrapping_sub(self.burst.commands) <= SHORT_REST
    }

    /// Holding that begins in the middle of a burst cuts it as no later one is cut. So it begins with the next burst, unless
    /// this one goes on for long.
    fn open_later(&mut self, cause: Obstacles) {
        self.state = State::Opening { until: self.burst.commands + LONG_BURST, cause };
    }

    /// Notes that the device was seen idle at `idle_since`, and that the next command has `hash`. `has_waited` is whether the
    /// program waited for the last burst, and did not only find it complete.
    #[inline]
    pub fn begin_burst(&mut self, hash: u64, has_waited: bool, idle_since: impl FnOnce() -> u64) {
        if matches!(self.state, State::Batching | State::Dormant { .. }) {
            return;
        }
        if self.burst.has_held() || self.burst.direct_end.is_some() {
            self.judge_burst(has_waited, idle_since());
        }
        let length = std::mem::take(&mut self.burst).commands;
        (self.habit.is_regular, self.habit.length) = (self.habit.length == length, length);
        self.place = match self.place {
            (last_long, short) if length < SHORTEST_BURST => (last_long, MAX_SHORT_BURSTS.min(short + 1)),
            _ => (length.ilog2(), 0),
        };
        let key = mix(hash, u64::from(self.place.0) << 32 | u64::from(self.place.1));
        if key != self.habit_key {
            self.change_habit(key);
        }
        self.short_bursts = if length < SHORTEST_BURST { self.short_bursts + 1 } else { 0 };
        self.state = match self.habit {
            _ if self.short_bursts >= BURSTS_BEFORE_DORMANCY
                && self.short_bursts.is_multiple_of(BURSTS_BETWEEN_DORMANCIES) =>
            {
                State::Dormant { left: DORMANT_COMMANDS }
            }
            Habit { rest: 1.., .. } => State::Resting,
            Habit { length: SHORTEST_BURST.., .. } => State::Opening { until: 1, cause: Obstacles::EDGE },
            _ => State::SHORT,
        };
    }

    #[inline(never)]
    fn judge_burst(&mut self, has_waited: bool, idle_since: u64) {
        self.note_end_of_pause(idle_since);
        if let Some(due) = self.burst.due.filter(|_| !self.burst.has_invested) {
            let is_unnoticed = !has_waited && !self.burst.has_paused;
            let is_proven = is_unnoticed || self.burst.is_far_ahead || idle_since <= due + self.tolerance;
            self.judge(is_proven || idle_since <= due + self.habit.latency);
            self.habit.latency_uses += u32::from(!is_proven && self.habit.latency > 0);
            if self.habit.latency_uses > LATENCY_USES && self.habit.rest == 0 {
                let Self { habit, burst, .. } = self;
                (habit.rest, habit.cause, habit.latency_uses) = (burst.commands, Obstacles::LEARNING, 0);
            }
        } else if let Some((_, time)) =
            self.burst.direct_end.filter(|end| has_waited && end.0 == self.burst.commands)
        {
            let latency = lower_estimate(self.habit.latency, idle_since.saturating_sub(time));
            self.habit.latency = latency.min(MAX_LATENCY);
        }
    }

    /// A new kind of burst is taken to be like the last one.
    #[inline(never)]
    fn change_habit(&mut self, key: u64) {
        if self.habits.len() >= MAX_HABITS {
            self.habits.clear();
        }
        let last = self.habit;
        self.habits.insert(std::mem::replace(&mut self.habit_key, key), last);
        let new = Habit {
            is_regular: false,
            trust: TRUST_OF_A_TRIAL,
            rest: last.rest.min(LONG_BURST),
            latency: 0,
            ..last
        };
        self.habit = self.habits.get(&key).copied().unwrap_or(new);
    }

    /// Whether the command that has just been told to go directly should be timed. One behind a wait finds the caches cold.
    #[inline]
    pub fn wants_sample(&self) -> bool {
        let commands = self.burst.commands;
        commands % SAMPLE_INTERVAL == 3
            && self.state != State::Holding
            && commands.max(self.habit.length) >= SHORTEST_BURST
    }

    pub fn note_launch_time(&mut self, nanoseconds: u64) {
        self.launch_time = lower_estimate(self.launch_time, nanoseconds);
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

    /// Notes that the alarm has sent a segment `now`. The program may be watching memory for its result, and then loses time
    /// unless it has saved as much as the alarm took.
    pub fn note_pause(&mut self, now: u64) {
        let is_late = self.burst.saved + (self.tolerance as i64) < self.alarm_period() as i64;
        self.burst.has_paused = true;
        (self.burst.saved, self.burst.due, self.burst.late_since) = (0, None, is_late.then_some(now));
    }

    /// Whether the time of a command that is not held has a bearing on the burst.
    #[inline]
    pub fn wants_time(&self) -> bool {
        self.burst.has_held()
            || (self.burst.commands == self.habit.length && self.habit.length >= SHORTEST_BURST)
    }

    /// Notes that the program makes a command `now`, so that the burst cannot be due sooner than that.
    pub fn note_time(&mut self, now: u64) {
        self.burst.due = self.burst.due.map(|due| due.max(now.saturating_add_signed(self.burst.saved)));
        self.note_end_of_pause(now);
        if self.state != State::Holding && self.burst.commands == self.habit.length {
            self.burst.direct_end = Some((self.burst.commands, now));
        }
    }

    fn note_end_of_pause(&mut self, now: u64) {
        if self.burst.late_since.take().is_some_and(|since| now < since + LONG_PAUSE * self.alarm_period()) {
            self.judge(false);
        }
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
            (self.state, self.burst.saved, self.burst.due) = (State::Resting, 0, None);
        }
    }
}

#[cfg(test)]
mod tests;
