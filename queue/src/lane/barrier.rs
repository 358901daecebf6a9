//! A lane's barriers: acting on what [elision](crate::elision) decides, and sending those that are pending.
//!
//! Lanes can share a hardware ring. There a barrier that is sent late stands behind other lanes' later work, which may
//! be waiting for the program. So nothing that the program can see of a pending barrier depends on a late command:
//!
//! - Its event is signalled, or dropped if it was released, before the next command of *any* lane.
//! - Its waits reach the driver only with that signal, or with the lane's next command. Until then a thread that
//!   finishes the lane waits for those events itself.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use event_pool::{Event, Timeline, WaitMode};
use level_zero::{Command, Result};
use threading::{Mutex, rank};

use super::Lane;
use super::state::LaneState;
use crate::elision::Elision;
use crate::elision::in_order_barriers::{self, Plan};
use crate::submission::{Signal, Submission};
use crate::submit::Waits;

/// The one lane of the process whose pending barrier has an event.
struct Unsignalled {
    /// The id of its timeline, or 0 if there is none. It is set under the lock.
    id: AtomicU64,
    lane: Mutex<Weak<Lane>, rank::Leaf>,
}

static UNSIGNALLED: Unsignalled = Unsignalled { id: AtomicU64::new(0), lane: Mutex::new(Weak::new()) };

impl Unsignalled {
    /// False if another thread's lane has got there first.
    fn set(&self, lane: &Arc<Lane>) -> bool {
        let mut known = self.lane.lock();
        let is_free = self.id.load(Relaxed) == 0;
        if is_free {
            *known = Arc::downgrade(lane);
            self.id.store(lane.timeline.id, Relaxed);
        }
        is_free
    }

    /// The caller has that lane's lock.
    fn clear(&self, timeline: &Timeline) {
        if self.id.load(Relaxed) == timeline.id {
            self.id.store(0, Relaxed);
        }
    }

    #[inline(never)]
    fn signal(&self) {
        let lane = {
            let known = self.lane.lock();
            known.upgrade().ok_or_else(|| self.id.store(0, Relaxed))
        };
        if let Ok(lane) = lane
            && let Some(mut state) = lane.state.lock_unless_appending()
        {
            // After a failure the barrier stays pending, and its own queue's next call reports that.
            let _ = state.signal_barrier_event();
        }
    }
}

impl Lane {
    /// Makes later commands wait for `waits`, which the lane [can wait for](Self::can_wait_for).
    #[inline(always)]
    pub fn barrier(self: &Arc<Self>, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        let mut state = self.lock();
        let event = state.barrier(waits, signal)?;
        if state.barrier.event.is_some() && event.is_some() && !UNSIGNALLED.set(self) {
            state.signal_barrier_event()?;
        }
        Ok(event)
    }

    /// To be called before this lane takes a command, with no lane locked.
    #[inline(always)]
    pub fn signal_others_barrier_event(&self) {
        let id = UNSIGNALLED.id.load(Relaxed);
        if id != 0 && id != self.timeline.id {
            UNSIGNALLED.signal();
        }
    }

    /// Waits for all of the lane's work, and for what its pending barrier waits for.
    #[inline]
    pub fn finish_with_barrier(&self, mode: WaitMode) -> Result<()> {
        // Taken first, since another thread's command may carry them off at any time.
        let waits = self.lock().barrier.waits.clone();
        self.finish(mode)?;
        self.wait_on_host(&waits, mode)
    }

    /// Answers the program's question whether all of that has run.
    #[inline]
    pub fn is_idle_with_barrier(&self) -> Result<bool> {
        let waits = self.lock().barrier.waits.clone();
        let mut is_idle = self.answer_whether_idle()?;
        for event in &waits {
            is_idle = is_idle && self.timeline.watch(event.poll())?;
        }
        // The wait makes the host see what those commands wrote.
        if is_idle { self.wait_on_host(&waits, WaitMode::Configured).map(|()| true) } else { Ok(false) }
    }

    #[inline]
    fn wait_on_host(&self, waits: &[Event], mode: WaitMode) -> Result<()> {
        if !waits.is_empty() {
            waits.iter().try_for_each(|event| self.timeline.watch(event.wait_leaving_failure(mode)))?;
            // Another thread may have folded a wait meanwhile, which this one has not flushed for.
            self.drop_folded_waits(|event| event.is_known_complete() && !event.lacks_flush());
        }
        Ok(())
    }

    /// Drops the `chosen` waits of a pending barrier that has no event.
    pub fn drop_folded_waits(&self, chosen: impl Fn(&Event) -> bool) {
        let barrier = &mut self.lock().barrier;
        if barrier.event.is_none() {
            barrier.waits.retain(|event| !chosen(event));
        }
    }
}

impl LaneState {
    #[inline(always)]
    fn barrier(&mut self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        let plan = match signal {
            Signal::Nothing | Signal::Event => self.plan(waits),
            // The driver has to see these, for their times or for those who wait outside the lane.
            Signal::TimedEvent | Signal::Reusable(_) => Plan::Append,
        };
        if plan == Plan::Append {
            return self.append_barrier(waits, signal);
        }
        if signal.is_wanted() || plan == Plan::Fold {
            self.prepare()?;
        }
        // The event is taken first, so that a failure to make one leaves nothing folded.
        let event = if signal.is_wanted() { Some(self.take_event(false)?) } else { None };
        if plan == Plan::Fold || self.observer.is_some() {
            self.fold(waits);
        }
        if let Some(event) = &event {
            if self.barrier.is_empty() {
                self.append(Waits::NONE, Command::BARRIER, Some(event))?;
            } else {
                event.assign(Timeline::UNASSIGNED);
                self.barrier.event = Some(event.clone());
                self.ask_for_check();
                return Ok(Some(event.clone()));
            }
        }
        self.report(Elision::Barrier, None);
        Ok(event)
    }

    /// Takes part in a barrier of the lane's queue, which counts as elided once and not for each lane.
    pub fn follow(&mut self, waits: &[Event]) -> Result<()> {
        match self.plan(waits) {
            Plan::Append => return self.append_barrier(waits, Signal::Nothing).map(drop),
            Plan::Fold => self.prepare()?,
            Plan::Drop => {}
        }
        self.fold(waits);
        Ok(())
    }

    #[inline(always)]
    fn plan(&self, waits: &[Event]) -> Plan {
        if self.elide { in_order_barriers::plan(&self.filter, waits, !self.shared) } else { Plan::Append }
    }

    #[inline(never)]
    fn append_barrier(&mut self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        self.submit(&Submission::barrier(waits, signal))
    }

    fn fold(&mut self, waits: &[Event]) {
        for event in waits {
            let elision = self.barrier.fold(&self.filter, event);
            self.report(elision, Some(event));
        }
    }

    /// Signals the pending barrier's event, or drops it, before anything is put behind that barrier.
    #[inline]
    pub(super) fn signal_barrier_event(&mut self) -> Result<()> {
        if self.barrier.event.is_none() {
            return Ok(());
        }
        if let Some(event) = self.barrier.take_observable_event() {
            event.note_submitted();
            let appended = self.append_with_waits(&[], Command::BARRIER, Some(&event));
            appended.inspect_err(|_| self.barrier.event = Some(event))?;
        } else {
            self.report(Elision::Barrier, None);
        }
        UNSIGNALLED.clear(&self.timeline);
        Ok(())
    }

    /// Appends the pending barrier's waits, for those who append to the native list themselves.
    pub fn append_folded_waits(&mut self) -> Result<()> {
        if self.barrier.is_empty() { Ok(()) } else { self.append_with_waits(&[], Command::BARRIER, None) }
    }

    /// A [join](crate::elision::PendingJoins) of `parts`. The lane must take no other commands.
    pub fn join(&mut self, parts: &[Event]) -> Result<Event> {
        self.prepare()?;
        self.drop_released_joins();
        if self.joins.is_full() {
            self.signal_oldest_join()?;
        }
        let join = self.join_events.take()?;
        join.assign(Timeline::UNASSIGNED);
        join.stand_for(parts);
        self.joins.0.push_back(join.clone());
        Ok(join)
    }

    fn drop_released_joins(&mut self) {
        while self.joins.drop_released() {
            self.report(Elision::Barrier, None);
        }
    }

    fn signal_oldest_join(&mut self) -> Result<()> {
        let Some(join) = self.joins.0.front().cloned() else { return Ok(()) };
        self.append_with_waits(&join.parts(), Command::BARRIER, Some(&join))?;
        self.joins.0.pop_front();
        Ok(())
    }

    /// Hands the driver the commands that the lane holds back, and the barriers and joins that have events.
    #[inline(always)]
    pub(super) fn send(&mut self) -> Result<()> {
        self.append_pending_barriers()?;
        self.send_commands()
    }

    #[inline(always)]
    pub(super) fn append_pending_barriers(&mut self) -> Result<()> {
        if self.barrier.event.is_none() && self.joins.is_empty() {
            Ok(())
        } else {
            self.append_barrier_and_joins()
        }
    }

    #[inline(never)]
    fn append_barrier_and_joins(&mut self) -> Result<()> {
        self.signal_barrier_event()?;
        while !self.joins.is_empty() {
            self.drop_released_joins();
            self.signal_oldest_join()?;
        }
        Ok(())
    }
}
