//! An out-of-order queue: a few lanes, made when needed.
//!
//! A command that depends on the last command of a lane goes behind it, where the wait costs nothing. Any
//! other goes to an idle lane, a new one, or the next in turn.
//!
//! A barrier submits nothing either. It is a set of events, the *gate*: the last event of every lane with
//! work since the previous full barrier, or the barrier's own wait list. Each lane, idle or made later,
//! folds the gate into its next command.

use std::sync::{Arc, OnceLock};

use event_pool::Event;
use level_zero::Result;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::cache::LaneKind;
use crate::engine::Shared;
use crate::lane::Lane;
use crate::waits::merge;
use crate::{Signal, Submission};

/// Intel's GPUs have up to four compute engines to a tile.
const MAX_LANES: usize = 4;

#[derive(Default)]
struct Slot {
    /// The lane's last point, if it has had work since the last full barrier.
    work: Option<u64>,
    /// That point's event, if it has one.
    tail: Option<Event>,
    /// Whether the lane has yet to wait for the gate.
    gated: bool,
    /// A point that waits for something which only the host can bring about.
    blocked_at: u64,
}

#[derive(Default)]
struct Schedule {
    slots: [Slot; MAX_LANES],
    gate: SmallVec<[Event; MAX_LANES]>,
    turn: usize,
    /// Whether the first lane's list was given out. Everything then goes there, in order.
    exported: bool,
}

pub(crate) struct Spread {
    lanes: [OnceLock<Arc<Lane>>; MAX_LANES],
    kind: LaneKind,
    schedule: Mutex<Schedule>,
}

/// A [`Spread`], locked.
pub(crate) struct Scheduler<'a> {
    spread: &'a Spread,
    engine: &'a Shared,
    schedule: parking_lot::MutexGuard<'a, Schedule>,
}

impl Spread {
    pub fn new(first: Arc<Lane>, kind: LaneKind) -> Self {
        let spread = Self { lanes: Default::default(), kind, schedule: Mutex::default() };
        spread.lanes[0].get_or_init(|| first);
        spread
    }

    #[inline]
    pub fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.lanes.iter().map_while(OnceLock::get)
    }

    #[inline]
    pub fn lock<'a>(&'a self, engine: &'a Shared) -> Scheduler<'a> {
        Scheduler { spread: self, engine, schedule: self.schedule.lock() }
    }
}

impl<'a> Scheduler<'a> {
    #[inline(always)]
    pub fn submit(&mut self, submission: &Submission<'_>) -> Result<Option<Event>> {
        let (index, lane) = self.choose(submission.waits)?;
        self.submit_to(index, lane, submission)
    }

    #[inline(always)]
    fn submit_to(&mut self, index: usize, lane: &Lane, submission: &Submission<'_>) -> Result<Option<Event>> {
        if self.schedule.slots[index].gated {
            self.engine.reaching(lane, &self.schedule.gate, |gate| lane.follow(gate))?;
            self.schedule.slots[index].gated = false;
        }
        let result = self
            .engine
            .reaching(lane, submission.waits, |waits| lane.submit(&Submission { waits, ..*submission }));
        // Even a failed submission may have appended some of its steps.
        let (slot, point) = (&mut self.schedule.slots[index], lane.timeline.submitted());
        slot.work = Some(point);
        slot.tail = match &result {
            Ok(Some(event)) if event.timeline().is_some() => Some(event.clone()),
            _ => None,
        };
        if submission.waits.iter().any(|event| event.timeline().is_none()) {
            slot.blocked_at = point;
        }
        result
    }

    #[inline]
    fn choose(&mut self, waits: &[Event]) -> Result<(usize, &'a Lane)> {
        let (spread, slots) = (self.spread, &self.schedule.slots);
        for event in waits {
            for (index, lane) in spread.lanes().enumerate() {
                if event.is_on(&lane.timeline) && slots[index].work == Some(event.point()) {
                    return Ok((index, lane));
                }
            }
        }
        for (index, lane) in spread.lanes.iter().enumerate() {
            let Some(lane) = lane.get() else { return self.add_lane(index) };
            if self.schedule.exported
                || slots[index].work.is_none_or(|point| lane.timeline.is_known_complete(point))
            {
                return Ok((index, lane));
            }
        }
        self.next_in_turn()
    }

    #[cold]
    fn add_lane(&self, index: usize) -> Result<(usize, &'a Lane)> {
        let lane = self.engine.take_lane(self.spread.kind)?;
        Ok((index, self.spread.lanes[index].get_or_init(|| lane)))
    }

    /// Passes over lanes that may be waiting for the host, unless all are.
    #[inline]
    fn next_in_turn(&mut self) -> Result<(usize, &'a Lane)> {
        let mut passed_over = 0;
        loop {
            let index = self.schedule.turn % MAX_LANES;
            self.schedule.turn = index + 1;
            let (lane, blocked_at) = (self.lane(index), self.schedule.slots[index].blocked_at);
            if lane.timeline.is_known_complete(blocked_at)
                || passed_over == MAX_LANES
                || lane.poll(blocked_at)?
            {
                return Ok((index, lane));
            }
            passed_over += 1;
        }
    }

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
    fn tails(&mut self, except: usize) -> Result<SmallVec<[Event; MAX_LANES]>> {
        let mut tails = SmallVec::new();
        for (index, (slot, lane)) in self.schedule.slots.iter_mut().zip(self.spread.lanes()).enumerate() {
            if index != except && slot.work.is_some_and(|point| !lane.timeline.is_known_complete(point)) {
                tails.push(slot.tail.clone().map_or_else(|| lane.mark(), Ok)?);
            }
        }
        Ok(tails)
    }

    /// The lane on which all work is joined: one that has some, which saves a wait.
    fn home(&self) -> usize {
        let busy = self.schedule.slots.iter().position(|slot| slot.work.is_some());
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
                && slots.iter().filter(|slot| slot.work.is_some()).count() == 1);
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
        match signal {
            Signal::Event | Signal::TimedEvent if as_command => Ok(own),
            _ => self.pass_gate(home, lane, signal),
        }
    }

    fn raise_gate(&mut self, covered: SmallVec<[Event; MAX_LANES]>, full: bool) {
        let Schedule { slots, gate, .. } = &mut *self.schedule;
        gate.retain(|event| !event.is_known_complete());
        for event in covered {
            merge(gate, event);
        }
        for slot in slots {
            slot.gated = true;
            if full {
                (slot.work, slot.tail) = (None, None);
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
