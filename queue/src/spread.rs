//! An out-of-order queue: a few lanes, made when needed.
//!
//! A command that depends on the last command of a lane goes behind it, where the wait costs nothing. Any
//! other goes to an idle lane, a new one, or the next in turn.
//!
//! A barrier submits nothing either. It is a set of events, the *gate*: the last event of every lane with
//! work since the previous full barrier, or the barrier's own wait list. Each lane, idle or made later,
//! folds the gate into its next command. Nor is the barrier's event [sent](crate::postponed) until the device needs it.

use std::sync::{Arc, OnceLock};

use event_pool::{Event, Timeline};
use level_zero::{Command, Launch, Operation, Result};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::cache::LaneKind;
use crate::engine::Shared;
use crate::lane::Lane;
use crate::waits::merge;
use crate::{Signal, Submission};

/// Intel's GPUs have up to four compute engines to a tile.
const MAX_LANES: usize = 4;

struct Slot {
    /// Until the slot's own lane is made, these are the first slot's. It is then gated, and has no work.
    lane: Arc<Lane>,
    timeline: Arc<Timeline>,
    /// The lane's last point, or 0 if it has had no work since the last full barrier.
    work: u64,
    /// That point's event, if it has one.
    tail: Option<Event>,
    /// Whether the lane has yet to wait for the gate.
    gated: bool,
    /// A point that waits for something which only the host can bring about, or 0.
    blocked_at: u64,
}

struct Schedule {
    slots: [Slot; MAX_LANES],
    gate: SmallVec<[Event; MAX_LANES]>,
    /// Whether a command has waited for the gate, so that the lanes' last events imply it.
    followed: bool,
    turn: usize,
    /// Whether the first lane's list was given out. Everything then goes there, in order.
    exported: bool,
}

impl Slot {
    #[inline(always)]
    fn submit(&mut self, engine: &Shared, submission: &Submission<'_>) -> Result<Option<Event>> {
        let result = engine.submit(&self.lane, submission);
        self.record(submission, result)
    }

    #[inline(always)]
    fn record(
        &mut self,
        submission: &Submission<'_>,
        result: Result<Option<Event>>,
    ) -> Result<Option<Event>> {
        // Even a failed submission may have appended some of its steps.
        self.work = self.timeline.submitted();
        self.tail = match (&result, submission.signal) {
            (Ok(event), Signal::Event | Signal::TimedEvent) => event.clone(),
            _ => None,
        };
        if submission.waits.iter().any(|event| event.timeline().is_none()) {
            self.blocked_at = self.work;
        }
        result
    }
}

impl Schedule {
    #[inline(always)]
    fn idle(&self) -> Option<usize> {
        self.slots.iter().position(|slot| slot.timeline.is_known_complete(slot.work))
    }

    /// The slot that a command with no waits would [choose](Scheduler::choose), if it is ready for one.
    /// Once the first lane is exported, the others stay gated.
    #[inline(always)]
    fn ready_slot(&mut self) -> Option<&mut Slot> {
        if let Some(index) = self.idle() {
            return Some(&mut self.slots[index]).filter(|slot| !slot.gated);
        }
        let slot = &mut self.slots[self.turn % MAX_LANES];
        if slot.gated || slot.blocked_at != 0 {
            return None;
        }
        self.turn += 1;
        Some(slot)
    }
}

pub(crate) struct Spread {
    lanes: [OnceLock<Arc<Lane>>; MAX_LANES],
    /// Signals the events of barriers that [join lanes](crate::postponed), and runs nothing else.
    joins: OnceLock<Arc<Lane>>,
    kind: LaneKind,
    schedule: Mutex<Schedule>,
}

/// A [`Spread`], locked.
pub(crate) struct Scheduler<'a> {
    spread: &'a Spread,
    engine: &'a Shared,
    schedule: MutexGuard<'a, Schedule>,
}

impl Spread {
    pub fn new(first: Arc<Lane>, kind: LaneKind) -> Self {
        let slot = |index| Slot {
            lane: first.clone(),
            timeline: first.timeline.clone(),
            work: 0,
            tail: None,
            gated: index > 0,
            blocked_at: 0,
        };
        let schedule = Schedule {
            slots: std::array::from_fn(slot),
            gate: SmallVec::new(),
            followed: false,
            turn: 0,
            exported: false,
        };
        let spread =
            Self { lanes: Default::default(), joins: OnceLock::new(), kind, schedule: Mutex::new(schedule) };
        spread.lanes[0].get_or_init(|| first);
        spread
    }

    #[inline]
    pub fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.lanes.iter().map_while(OnceLock::get).chain(self.joins.get())
    }

    #[inline(always)]
    pub fn submit(&self, engine: &Shared, submission: &Submission<'_>) -> Result<Option<Event>> {
        let mut schedule = self.schedule.lock();
        let Submission { waits, steps, command, signal } = *submission;
        match if waits.is_empty() { schedule.ready_slot() } else { None } {
            Some(slot) => slot.submit(engine, submission),
            None => self.choose_and_submit(engine, schedule, waits, steps, command, signal),
        }
    }

    /// As [`Lane::launch`].
    #[inline(always)]
    pub fn launch(&self, engine: &Shared, launch: &Launch<'_>) -> Result<()> {
        let mut schedule = self.schedule.lock();
        let Some(slot) = schedule.ready_slot() else {
            return self
                .choose_and_submit(engine, schedule, &[], &[], Command::Launch(launch), Signal::Nothing)
                .map(drop);
        };
        slot.tail = None;
        slot.lane.launch(launch)?;
        slot.work = slot.timeline.submitted();
        Ok(())
    }

    #[inline(never)]
    fn choose_and_submit<'a>(
        &'a self,
        engine: &'a Shared,
        schedule: MutexGuard<'a, Schedule>,
        waits: &[Event],
        steps: &[Operation],
        command: Command<'_>,
        signal: Signal<'_>,
    ) -> Result<Option<Event>> {
        Scheduler { spread: self, engine, schedule }.submit(&Submission { waits, steps, command, signal })
    }

    #[inline]
    pub fn lock<'a>(&'a self, engine: &'a Shared) -> Scheduler<'a> {
        Scheduler { spread: self, engine, schedule: self.schedule.lock() }
    }
}

impl<'a> Scheduler<'a> {
    #[inline]
    pub fn submit(&mut self, submission: &Submission<'_>) -> Result<Option<Event>> {
        let is_join =
            |event: &Event| self.spread.joins.get().is_some_and(|joins| event.is_on(&joins.timeline));
        let others: SmallVec<[Event; MAX_LANES]>;
        let mut submission = *submission;
        // Every command follows the queue's barriers anyway, and waiting for one would send it.
        if submission.waits.iter().any(is_join) {
            others = submission.waits.iter().filter(|event| !is_join(event)).cloned().collect();
            submission.waits = &others;
        }
        let (index, lane) = self.choose(submission.waits)?;
        self.submit_to(index, lane, &submission)
    }

    fn submit_to(&mut self, index: usize, lane: &Lane, submission: &Submission<'_>) -> Result<Option<Event>> {
        let Schedule { slots, gate, followed, .. } = &mut *self.schedule;
        let slot = &mut slots[index];
        let plain = (slot.gated && submission.waits.is_empty()).then(|| lane.submit_behind(gate, submission));
        let result = match plain.flatten() {
            Some(result) => slot.record(submission, result),
            None => {
                if slot.gated {
                    self.engine.reaching(lane, gate, |gate| lane.follow(gate))?;
                }
                slot.submit(self.engine, submission)
            }
        };
        result.inspect(|_| (slot.gated, *followed) = (false, true))
    }

    #[inline(always)]
    fn choose(&mut self, waits: &[Event]) -> Result<(usize, &'a Lane)> {
        let slots = &self.schedule.slots;
        let behind = |event: &Event| {
            slots.iter().position(|slot| event.is_on(&slot.timeline) && slot.work == event.point())
        };
        let idle = || self.schedule.idle();
        let found =
            if self.schedule.exported { Some(0) } else { waits.iter().find_map(behind).or_else(idle) };
        let index = match found {
            Some(index) => index,
            None => self.next_in_turn()?,
        };
        match self.spread.lanes[index].get() {
            Some(lane) => Ok((index, lane)),
            None => Ok((index, self.add_lane(index)?)),
        }
    }

    #[cold]
    #[inline(never)]
    fn add_lane(&mut self, index: usize) -> Result<&'a Lane> {
        let lane = self.engine.take_lane(self.spread.kind)?;
        let slot = &mut self.schedule.slots[index];
        (slot.lane, slot.timeline) = (lane.clone(), lane.timeline.clone());
        Ok(self.spread.lanes[index].get_or_init(|| lane))
    }

    /// Passes over lanes that may be waiting for the host, unless all are.
    fn next_in_turn(&mut self) -> Result<usize> {
        for _ in 0..=MAX_LANES {
            let Schedule { slots, turn, .. } = &mut *self.schedule;
            let slot = &mut slots[*turn % MAX_LANES];
            let free = slot.timeline.is_known_complete(slot.blocked_at) || slot.lane.poll(slot.blocked_at)?;
            *turn += 1;
            if free {
                slot.blocked_at = 0;
                break;
            }
        }
        Ok((self.schedule.turn - 1) % MAX_LANES)
    }

    #[inline(always)]
    fn lane(&self, index: usize) -> &'a Lane {
        self.spread.lanes[index].get().expect("only lanes that exist are scheduled")
    }

    /// Makes a lane's later commands wait for the gate.
    fn pass_gate(&mut self, index: usize, lane: &Lane, signal: Signal<'_>) -> Result<Option<Event>> {
        let event = self.engine.reaching(lane, &self.schedule.gate, |gate| lane.barrier(gate, signal))?;
        self.schedule.slots[index].gated = false;
        Ok(event)
    }

    /// The last event of every lane with work but `except`.
    #[inline(always)]
    fn tails(&self, except: usize) -> Result<SmallVec<[Event; MAX_LANES]>> {
        let mut tails = SmallVec::new();
        for (index, slot) in self.schedule.slots.iter().enumerate() {
            if index != except && !slot.timeline.is_known_complete(slot.work) {
                tails.push(slot.tail.clone().map_or_else(|| slot.lane.mark(), Ok)?);
            }
        }
        Ok(tails)
    }

    /// The lane on which all work is joined: one that has some, which saves a wait.
    fn home(&self) -> usize {
        let busy = self.schedule.slots.iter().position(|slot| slot.work > 0);
        busy.filter(|_| !self.schedule.exported).unwrap_or(0)
    }

    /// Signals once all earlier work has run, and holds no later work up.
    pub fn join(&mut self, signal: Signal<'_>) -> Result<Option<Event>> {
        let home = self.home();
        let tails = self.tails(home)?;
        self.submit_to(home, self.lane(home), &Submission::barrier(&tails, signal))
    }

    pub fn barrier(&mut self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        if self.schedule.exported {
            let lane = self.lane(0);
            return self.engine.reaching(lane, waits, |waits| lane.barrier(waits, signal));
        }
        let (home, lane) =
            if waits.is_empty() { (self.home(), self.lane(self.home())) } else { self.choose(waits)? };
        // A gate holds only events that never change. And a lane with no last event needs a signal in any
        // case, which may as well be the barrier's.
        let slots = &self.schedule.slots;
        let as_command = !self.engine.options.elide
            || matches!(signal, Signal::TimedEvent)
            || waits.iter().any(|event| event.timeline().is_none())
            || (waits.is_empty()
                && slots[home].tail.is_none()
                && slots.iter().filter(|slot| slot.work > 0).count() == 1);
        let mut covered: SmallVec<[Event; MAX_LANES]> = match waits {
            [] => self.tails(if as_command { home } else { MAX_LANES })?,
            _ => waits.iter().map(|event| event.flush().map(|()| event.clone())).collect::<Result<_>>()?,
        };
        let mut own = None;
        if as_command {
            let signal = if matches!(signal, Signal::TimedEvent) { signal } else { Signal::Event };
            own = self.submit_to(home, lane, &Submission::barrier(&covered, signal))?;
            covered = own.iter().cloned().collect();
            self.schedule.gate.clear();
        }
        self.raise_gate(covered, waits.is_empty());
        // A join that stood for another queue's could keep a chain of them alive for ever.
        let gate = &self.schedule.gate;
        let joins_lanes =
            gate.iter().any(|event| !event.is_on(&lane.timeline)) && !gate.iter().any(Event::is_join);
        match signal {
            Signal::Event | Signal::TimedEvent if as_command => Ok(own),
            Signal::Event if joins_lanes => {
                // Finish has to cover a wait list even if the event is dropped.
                if !waits.is_empty() {
                    self.engine.reaching(lane, &self.schedule.gate, |gate| lane.follow(gate))?;
                }
                let joins = self.joins()?;
                self.engine.reaching(joins, &self.schedule.gate, |gate| joins.postpone(gate)).map(Some)
            }
            _ => self.pass_gate(home, lane, signal),
        }
    }

    fn joins(&self) -> Result<&'a Lane> {
        if let Some(lane) = self.spread.joins.get() {
            return Ok(lane);
        }
        let lane = self.engine.take_lane(self.spread.kind)?;
        Ok(self.spread.joins.get_or_init(|| lane))
    }

    #[inline(always)]
    fn raise_gate(&mut self, covered: SmallVec<[Event; MAX_LANES]>, full: bool) {
        let Schedule { slots, gate, followed, .. } = &mut *self.schedule;
        if std::mem::take(followed) && full {
            *gate = covered;
        } else {
            gate.retain(|event| !event.is_known_complete());
            covered.into_iter().for_each(|event| _ = merge(gate, event));
        }
        for slot in slots {
            slot.gated = true;
            if full {
                (slot.work, slot.tail) = (0, None);
            }
        }
    }

    /// Puts all work so far before the first lane, which takes everything from now on: whoever has its
    /// list knows of no other.
    pub fn narrow(&mut self) -> Result<()> {
        self.barrier(&[], Signal::Nothing)?;
        self.pass_gate(0, self.lane(0), Signal::Nothing)?;
        self.schedule.gate.clear();
        self.schedule.exported = true;
        Ok(())
    }
}
