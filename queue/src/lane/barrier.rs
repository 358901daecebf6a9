//! A lane's barriers: acting on what [elision](crate::elision) decides, and sending those that are pending.

use event_pool::{Event, Timeline};
use level_zero::{Command, Result};

use super::state::LaneState;
use crate::elision::Elision;
use crate::elision::in_order_barriers::{self, Plan};
use crate::submission::{Signal, Submission};
use crate::submit::Waits;

impl LaneState {
    /// Makes later commands wait for `waits`, which the lane [can wait for](super::Lane::can_wait_for).
    #[inline(always)]
    pub fn barrier(&mut self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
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
        let Some(event) = self.barrier.take_observable_event() else {
            self.report(Elision::Barrier, None);
            return Ok(());
        };
        event.note_submitted();
        let appended = self.append_with_waits(&[], Command::BARRIER, Some(&event));
        appended.inspect_err(|_| self.barrier.event = Some(event))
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

    /// Hands the driver all that the lane holds back: barriers, joins and commands.
    #[inline(always)]
    pub(super) fn send(&mut self) -> Result<()> {
        self.append_pending_barriers()?;
        self.send_commands()
    }

    #[inline(always)]
    pub(super) fn append_pending_barriers(&mut self) -> Result<()> {
        if self.barrier.is_empty() && self.joins.is_empty() {
            Ok(())
        } else {
            self.append_barrier_and_joins()
        }
    }

    #[inline(never)]
    fn append_barrier_and_joins(&mut self) -> Result<()> {
        self.signal_barrier_event()?;
        if !self.barrier.is_empty() {
            self.append_with_waits(&[], Command::BARRIER, None)?;
        }
        while !self.joins.is_empty() {
            self.drop_released_joins();
            self.signal_oldest_join()?;
        }
        Ok(())
    }
}
