//! What a caller hands to a queue.

use event_pool::Event;
use level_zero::{Command, Operation};

/// What a command signals when it has run.
#[derive(Clone, Copy)]
pub enum Signal<'a> {
    Nothing,
    Event,
    /// An event that also records when the command ran.
    TimedEvent,
    /// A [reusable](event_pool::Provider::reusable) event.
    Reusable(&'a Event),
}

impl Signal<'_> {
    #[inline(always)]
    pub(crate) fn is_wanted(self) -> bool {
        !matches!(self, Self::Nothing)
    }

    /// The same, or a plain event in place of none or of a reusable one.
    pub(crate) fn own_event(self) -> Self {
        if matches!(self, Self::TimedEvent) { self } else { Self::Event }
    }
}

#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub waits: &'a [Event],
    /// Run one after another, after the waits and before the command.
    pub steps: &'a [Operation],
    pub command: Command<'a>,
    pub signal: Signal<'a>,
}

impl<'a> Submission<'a> {
    /// A submission that waits for nothing.
    #[inline(always)]
    pub fn of(command: Command<'a>, signal: Signal<'a>) -> Self {
        Self { waits: &[], steps: &[], command, signal }
    }

    /// A submission that only waits and signals.
    pub fn barrier(waits: &'a [Event], signal: Signal<'a>) -> Self {
        Self { waits, steps: &[], command: Command::BARRIER, signal }
    }
}
