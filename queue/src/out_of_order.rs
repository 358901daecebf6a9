//! An out-of-order queue: a few lanes, made when needed.
//!
//! The [schedule](crate::schedule) chooses a lane for each command. Barriers are
//! [sets of events](crate::elision::out_of_order_barriers) that each lane waits for with its next command.

use std::sync::{Arc, OnceLock};

use event_pool::Event;
use level_zero::Result;
use threading::{Mutex, MutexGuard, rank};

use crate::context::{LaneKind, Shared};
use crate::elision::out_of_order_barriers::{self, EventSet, Plan};
use crate::elision::{QueueBarrier, copies};
use crate::lane::Lane;
use crate::schedule::{MAX_LANES, Schedule};
use crate::submission::{Signal, Submission};

pub(crate) struct OutOfOrder {
    /// The schedule's lanes, for threads that wait and so must not hold its lock.
    lanes: [OnceLock<Arc<Lane>>; MAX_LANES],
    /// Signals the queue's [joins](crate::elision::PendingJoins), and runs nothing else.
    join_lane: OnceLock<Arc<Lane>>,
    kind: LaneKind,
    state: Mutex<State, rank::Schedule>,
}

struct State {
    schedule: Schedule,
    barrier: QueueBarrier<Event>,
}

/// An [`OutOfOrder`] queue, locked.
pub(crate) struct Locked<'a> {
    queue: &'a OutOfOrder,
    engine: &'a Shared,
    state: MutexGuard<'a, State>,
}

impl OutOfOrder {
    pub fn new(first: Arc<Lane>, kind: LaneKind) -> Self {
        let state = Mutex::new(State { schedule: Schedule::new(&first), barrier: QueueBarrier::new() });
        let queue = Self { lanes: Default::default(), join_lane: OnceLock::new(), kind, state };
        queue.lanes[0].get_or_init(|| first);
        queue
    }

    #[inline]
    pub fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.work_lanes().chain(self.join_lane.get())
    }

    /// These cover all that the queue's joins stand for.
    #[inline]
    pub fn work_lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.lanes.iter().map_while(OnceLock::get)
    }

    #[inline(always)]
    pub fn lock<'a>(&'a self, engine: &'a Shared) -> Locked<'a> {
        Locked { queue: self, engine, state: self.state.lock() }
    }
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub fn submit(&mut self, submission: &Submission<'_>) -> Result<Option<Event>> {
        let join_lane = if submission.waits.is_empty() { None } else { self.queue.join_lane.get() };
        let others;
        let waits =
            match join_lane.filter(|lane| submission.waits.iter().any(|event| event.is_on(&lane.timeline))) {
                None => submission.waits,
                Some(lane) => {
                    others = without_joins(submission.waits, lane, copies::is_copy(submission.command));
                    &others
                }
            };
        let index = self.state.schedule.choose(waits)?;
        self.submit_to(index, &Submission { waits, ..*submission })
    }

    #[inline(always)]
    fn submit_to(&mut self, index: usize, submission: &Submission<'_>) -> Result<Option<Event>> {
        let (slot, mut submission) = (&self.state.schedule.slots[index], *submission);
        let result = if slot.owes_barrier {
            self.submit_after_barrier(index, &submission)
        } else {
            submission = self.engine.without_met_waits(&slot.lane, &submission);
            self.engine.submit(&slot.lane, &submission)
        };
        let State { schedule, barrier } = &mut *self.state;
        let slot = &mut schedule.slots[index];
        if slot.has_own_lane {
            let is_own = matches!(submission.signal, Signal::Event | Signal::TimedEvent);
            slot.note(result.as_ref().ok().and_then(Option::as_ref).filter(|_| is_own));
        }
        if submission.waits.iter().any(|event| event.timeline().is_none()) {
            slot.blocked_at = slot.last_point;
        }
        barrier.followed |= result.is_ok();
        result
    }

    /// Submits a lane's first command since the queue's last barrier.
    #[inline(always)]
    fn submit_after_barrier(&mut self, index: usize, submission: &Submission<'_>) -> Result<Option<Event>> {
        let (lane, waits) = (self.lane(index)?, submission.waits);
        let waits = if waits.is_empty() {
            &self.state.barrier.events
        } else {
            self.follow_barrier(lane).map(|()| waits)?
        };
        let submission = self.engine.without_met_waits(lane, &Submission { waits, ..*submission });
        let event = self.engine.submit(lane, &submission)?;
        self.state.schedule.slots[index].owes_barrier = false;
        Ok(event)
    }

    fn follow_barrier(&self, lane: &Lane) -> Result<()> {
        self.engine.with_usable_waits(lane, &self.state.barrier.events, |events| lane.lock().follow(events))
    }

    /// Makes the slot's lane if it has none yet.
    #[inline(always)]
    fn lane(&mut self, index: usize) -> Result<&'a Lane> {
        match self.queue.lanes[index].get() {
            Some(lane) => Ok(lane),
            None => self.add_lane(index),
        }
    }

    #[cold]
    fn add_lane(&mut self, index: usize) -> Result<&'a Lane> {
        let lane = self.engine.take_lane(self.queue.kind)?;
        self.state.schedule.slots[index].set_lane(lane.clone());
        Ok(self.queue.lanes[index].get_or_init(|| lane))
    }

    pub fn follows_nothing(&self, waits: &[Event]) -> bool {
        let is_over = |event: &Event| event.is_known_complete() && !event.lacks_flush();
        !self.state.schedule.exported && self.state.barrier.events.iter().chain(waits).all(is_over)
    }

    /// Signals once all earlier work has run, and holds no later work up.
    pub fn join(&mut self, signal: Signal<'_>) -> Result<Option<Event>> {
        let index = self.state.schedule.join_slot();
        let others = self.state.schedule.last_events(Some(index))?;
        self.append_barrier(index, &others, signal)
    }

    #[inline(never)]
    fn append_barrier(&mut self, index: usize, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        self.submit_to(index, &Submission::barrier(waits, signal))
    }

    pub fn barrier(&mut self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        if self.state.schedule.exported {
            return self.lane_barrier(0, waits, signal);
        }
        let full = waits.is_empty();
        let index = if full { self.state.schedule.join_slot() } else { self.state.schedule.choose(waits)? };
        let (lane, slots) = (self.lane(index)?, &self.state.schedule.slots);
        let lacks_last_event = || {
            slots[index].last_event.is_none() && slots.iter().filter(|slot| slot.last_point > 0).count() == 1
        };
        let append = !self.engine.options.elide
            || matches!(signal, Signal::TimedEvent)
            || out_of_order_barriers::plan(waits, lacks_last_event) == Plan::Append;
        let mut events = match waits {
            [] => self.state.schedule.last_events(append.then_some(index))?,
            _ => waits.iter().map(|event| event.flush().map(|()| event.clone())).collect::<Result<_>>()?,
        };
        let mut own = None;
        if append {
            own = self.append_barrier(index, &events, signal.own_event())?;
            events = own.iter().cloned().collect();
            self.state.barrier.events.clear();
        }
        self.state.barrier.add(events, full);
        self.state.schedule.note_barrier(full);

        // A join that stood for another queue's join could keep a chain of them alive for ever.
        let events = &self.state.barrier.events;
        let joins_lanes =
            events.iter().any(|event| !event.is_on(&lane.timeline)) && !events.iter().any(Event::is_join);
        match signal {
            Signal::Event | Signal::TimedEvent if append => Ok(own),
            Signal::Event if joins_lanes => {
                // Finish has to cover a wait list even if the join is released.
                if !full {
                    self.follow_barrier(lane)?;
                }
                self.make_join().map(Some)
            }
            _ => self.pass_barrier(index, signal),
        }
    }

    fn make_join(&self) -> Result<Event> {
        let lane = match self.queue.join_lane.get() {
            Some(lane) => lane,
            None => {
                let lane = self.engine.take_lane(self.queue.kind)?;
                self.queue.join_lane.get_or_init(|| lane)
            }
        };
        self.engine.with_usable_waits(lane, &self.state.barrier.events, |events| lane.lock().join(events))
    }

    /// Puts the queue's barrier on one lane, as an in-order barrier.
    fn pass_barrier(&mut self, index: usize, signal: Signal<'_>) -> Result<Option<Event>> {
        let event = self.lane_barrier(index, &self.state.barrier.events, signal)?;
        self.state.schedule.slots[index].owes_barrier = false;
        Ok(event)
    }

    #[inline(never)]
    fn lane_barrier(&self, index: usize, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        self.engine.barrier(&self.state.schedule.slots[index].lane, waits, signal)
    }

    /// Puts all work so far before the first lane, which takes everything from now on: whoever has its
    /// list knows of no other.
    pub fn use_first_lane_only(&mut self) -> Result<()> {
        self.barrier(&[], Signal::Nothing)?;
        self.pass_barrier(0, Signal::Nothing)?;
        self.state.barrier.events.clear();
        self.state.schedule.exported = true;
        Ok(())
    }
}

/// Every command follows its queue's barriers anyway, and waiting for one of their joins would make the driver signal
/// it. A copy [has to keep some wait](copies), so it gets the join's parts.
#[inline(never)]
fn without_joins(waits: &[Event], join_lane: &Lane, is_copy: bool) -> EventSet<Event> {
    let mut others = EventSet::new();
    for event in waits {
        if !event.is_on(&join_lane.timeline) {
            others.push(event.clone());
        } else if is_copy {
            others.extend(event.parts());
        }
    }
    others
}
