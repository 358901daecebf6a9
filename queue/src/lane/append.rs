//! The path of every command through a lane, from top to bottom.
//!
//! The functions are inlined into their callers, where the compiler removes the steps that a kind of command cannot
//! need. That is why a launch with no waits is cheap without a path of its own.

use event_pool::Event;
use level_zero::{Command, Operation, Result};

use super::state::LaneState;
use crate::elision::copies::{self, CopyWait};
use crate::elision::{Elision, replace_earlier};
use crate::submission::{Signal, Submission};
use crate::submit::{Entry, WaitList, Waits};

impl LaneState {
    /// The lane must [be able to wait](super::Lane::can_wait_for) for each of the submission's events.
    #[inline(always)]
    pub fn submit(&mut self, submission: &Submission<'_>) -> Result<Option<Event>> {
        let Submission { waits, steps, command, signal } = *submission;
        self.prepare()?;
        let event = match signal {
            Signal::Nothing => None,
            Signal::Event => Some(self.event_for(command)?),
            Signal::TimedEvent => Some(self.take_event(true)?),
            Signal::Reusable(event) => Some(event.clone()),
        };
        match steps {
            [] => self.append_after(waits, command, event.as_ref())?,
            [first, rest @ ..] => self.append_steps(waits, first, rest, command, event.as_ref())?,
        }
        if let Signal::Reusable(event) = signal {
            event.note_reused();
        }
        Ok(event)
    }

    /// Does what has to come before the program's next command or barrier.
    #[inline(always)]
    pub(super) fn prepare(&mut self) -> Result<()> {
        if self.is_check_due() { self.check_and_signal() } else { Ok(()) }
    }

    #[inline(never)]
    fn check_and_signal(&mut self) -> Result<()> {
        self.check_progress()?;
        self.signal_barrier_event().inspect_err(|_| self.ask_for_check())
    }

    #[inline(always)]
    fn event_for(&mut self, command: Command<'_>) -> Result<Event> {
        if self.is_timed_for_observer(command) { self.event_for_observer() } else { self.take_event(false) }
    }

    #[inline(always)]
    pub(super) fn take_event(&mut self, timed: bool) -> Result<Event> {
        let pool = if timed { &mut self.timed_events } else { &mut self.events };
        let made = pool.made();
        let event = pool.take()?;
        if let Some(observer) = self.observer {
            observer.took_event(pool.made() == made);
        }
        Ok(event)
    }

    /// A barrier is never timed for the observer, because that would make the driver submit it.
    #[inline(always)]
    fn is_timed_for_observer(&self, command: Command<'_>) -> bool {
        self.observer.is_some_and(|observer| !command.is_barrier() && observer.wants_times(&self.timeline))
    }

    #[cold]
    fn event_for_observer(&mut self) -> Result<Event> {
        self.take_event(true).inspect(Event::conceal_times)
    }

    /// The first step takes the waits, and the command the signal. A timed event covers them all.
    #[inline(never)]
    fn append_steps(
        &mut self,
        waits: &[Event],
        first: &Operation,
        rest: &[Operation],
        command: Command<'_>,
        signal: Option<&Event>,
    ) -> Result<()> {
        let timed = signal.filter(|event| event.is_timed());
        let start = timed.map(|_| self.take_event(true)).transpose()?;
        self.append_with_waits(waits, Command::Operation(first), start.as_ref())?;
        rest.iter().try_for_each(|step| self.append_with_waits(&[], Command::Operation(step), None))?;
        self.append_with_waits(&[], command, signal)?;
        if let Some((event, start)) = timed.zip(start) {
            event.begin_with(start);
        }
        Ok(())
    }

    #[inline(always)]
    fn append_after(&mut self, waits: &[Event], command: Command<'_>, signal: Option<&Event>) -> Result<()> {
        let needs_none = waits.is_empty() && !(copies::is_copy(command) && self.is_writer_pending());
        if needs_none && self.barrier.is_empty() {
            self.append(Waits::NONE, command, signal)
        } else {
            self.append_with_waits(waits, command, signal)
        }
    }

    /// Whether an earlier command may still write pageable memory. On a shared list, there is no knowing.
    #[inline(always)]
    fn is_writer_pending(&self) -> bool {
        self.shared || !self.timeline.is_known_complete(self.last_pageable_writer)
    }

    /// Appends a command with the waits that elision leaves, and those of the pending barrier. If it fails, the
    /// barrier stays pending.
    #[inline(always)]
    pub(super) fn append_with_waits(
        &mut self,
        waits: &[Event],
        command: Command<'_>,
        signal: Option<&Event>,
    ) -> Result<()> {
        if self.barrier.is_empty() {
            return self.append_elided(&[], waits, command, signal);
        }
        let mut folded = std::mem::take(&mut self.barrier.waits);
        let appended = self.append_elided(&folded, waits, command, signal).map(|()| folded.clear());
        // Swapping it back keeps its memory, and leaves an empty vector that needs no dropping.
        std::mem::forget(std::mem::replace(&mut self.barrier.waits, folded));
        appended
    }

    #[inline(never)]
    fn append_elided(
        &mut self,
        folded: &[Event],
        waits: &[Event],
        command: Command<'_>,
        signal: Option<&Event>,
    ) -> Result<()> {
        let mut needed = WaitList::new();
        for event in folded {
            if !event.is_known_complete() {
                needed.push(event);
            }
        }
        for event in waits {
            if event.timeline().is_none() || !self.elide {
                if !event.was_never_signalled() {
                    needed.push(event);
                }
            } else if let Some(reason) = self.filter.reason_to_drop(event) {
                self.report(reason, Some(event));
            } else if let Some(event) = replace_earlier::<Event, _>(&mut needed, event) {
                needed.push(event);
            } else {
                self.report(Elision::WaitImplied, Some(event));
            }
        }
        let mut needs_any_wait = false;
        if needed.is_empty() && copies::is_copy(command) {
            match copies::wait_to_keep(waits, self.is_writer_pending()) {
                CopyWait::Keep(event) => needed.push(event),
                CopyWait::Any => needs_any_wait = true,
                CopyWait::None => {}
            }
        }
        let events = &needed[..];
        self.append(Waits { events, needs_any: needs_any_wait }, command, signal)?;
        events.iter().for_each(|&event| self.filter.remember(event));
        Ok(())
    }

    /// Makes `command` the lane's next point, with exactly these waits.
    #[inline(always)]
    pub(super) fn append(
        &mut self,
        waits: Waits<'_>,
        command: Command<'_>,
        signal: Option<&Event>,
    ) -> Result<()> {
        if self.observer.is_some() {
            return self.append_observed(waits, command, signal);
        }
        self.append_entry(waits, command, signal)
    }

    #[cold]
    fn append_observed(
        &mut self,
        waits: Waits<'_>,
        command: Command<'_>,
        signal: Option<&Event>,
    ) -> Result<()> {
        let needs_event = signal.is_none() && self.is_timed_for_observer(command);
        let own = needs_event.then(|| self.event_for_observer()).transpose()?;
        let signal = signal.or(own.as_ref());
        self.append_entry(waits, command, signal)?;
        self.observer.inspect(|observer| observer.appended(&self.timeline, command, waits.events, signal));
        Ok(())
    }

    #[inline(always)]
    fn append_entry(&mut self, waits: Waits<'_>, command: Command<'_>, signal: Option<&Event>) -> Result<()> {
        let point = self.timeline.submitted() + 1;
        // A barrier does not block, and the lane may be holding more back behind it.
        let flag = (!command.is_barrier()).then_some(&*self.flag);
        let appended = self.submitter.append(&Entry { point, command, waits, signal, flag });
        // Even a command that failed may have appended its waits. Without elision, a wait that is known complete
        // may be on a list that is gone, whose counter only the event keeps alive.
        for event in waits.events.iter().filter(|event| event.must_be_held_by_waiters() || !self.elide) {
            self.retained.add(point, event);
        }
        if let Some(event) = signal.filter(|event| event.must_be_held()) {
            // Intel's driver follows a kernel with the list's own wait for its event. If the event were reset before
            // the next point has run, that wait would never end.
            let outlasts = !command.is_barrier() && event.timeline().is_some();
            self.retained.add(point + u64::from(outlasts), event);
        }
        if copies::may_write_pageable(command, waits.needs_any || !waits.events.is_empty()) {
            self.last_pageable_writer = point;
        }
        if let Err(error) = self.timeline.watch(appended) {
            if matches!(command, Command::Operation(Operation::Late(_))) {
                self.count_failed_command();
            }
            return Err(error);
        }
        self.timeline.advance();
        signal.inspect(|event| event.assign(point));
        Ok(())
    }

    /// A command of several native ones may have appended some before it failed. Giving it a point makes fences and
    /// the queue's next wait cover them.
    #[cold]
    fn count_failed_command(&mut self) {
        self.timeline.advance();
        let _ = self.send_commands();
    }

    /// Hands the driver the commands that the submitter holds back.
    #[inline(always)]
    pub(super) fn send_commands(&mut self) -> Result<()> {
        let last = self.timeline.submitted();
        if !self.timeline.is_sent(last) {
            self.timeline.watch(self.submitter.send())?;
            self.timeline.note_sent(last);
        }
        Ok(())
    }
}
