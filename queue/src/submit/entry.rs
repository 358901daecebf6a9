//! A command as a lane hands it on: with its point, and the waits that elision has left.

use event_pool::Event;
use level_zero::{Command, Device, EventRef, List, Operation, Result, Sync};
use smallvec::SmallVec;

use crate::append_lock::AppendFlag;

pub(crate) type WaitList<'a> = SmallVec<[&'a Event; 8]>;

#[derive(Clone, Copy)]
pub(crate) struct Waits<'a> {
    pub events: &'a [&'a Event],
    /// Whether it is a copy that has no events, but [must not go without](crate::elision::copies) one.
    pub needs_any: bool,
}

impl<'a> Waits<'a> {
    pub const NONE: Self = Self::on(&[]);

    pub const fn on(events: &'a [&'a Event]) -> Self {
        Self { events, needs_any: false }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub point: u64,
    pub command: Command<'a>,
    pub waits: Waits<'a>,
    pub signal: Option<&'a Event>,
    /// To be raised while the command is appended to the immediate list, if the lane's user is the one who does.
    pub flag: Option<&'a AppendFlag>,
}

impl Entry<'_> {
    /// Whether it only marks a place in its lane, and so gives the device nothing to do.
    #[inline]
    pub fn is_marker(&self) -> bool {
        self.command.is_barrier()
            && self.waits.events.is_empty()
            && self.signal.is_none_or(|event| event.timeline().is_some() && !event.is_timed())
    }

    /// Whether it may wait for something that `device` does not bring about, such as a host task or a semaphore.
    #[inline]
    pub fn is_gate(&self, device: &Device) -> bool {
        self.waits.events.iter().any(|event| event.timeline().is_none_or(|it| it.device != device))
            || matches!(self.command, Command::Operation(Operation::Late(_)))
    }

    /// None of its waits may have a stand-in.
    #[inline(always)]
    pub fn append_to(&self, list: &mut List) -> Result<()> {
        let (one, two, many): ([_; 1], [_; 2], SmallVec<[EventRef<'_>; 8]>);
        let waits: &[_] = match self.waits.events {
            [] => &[],
            [only] => {
                one = [only.own_native().borrow()];
                &one
            }
            [first, second] => {
                two = [first, second].map(|event| event.own_native().borrow());
                &two
            }
            events => {
                many = events.iter().map(|event| event.own_native().borrow()).collect();
                &many
            }
        };
        let signal = self.signal.map(|event| event.own_native().borrow());
        list.append(self.command, Sync { waits, signal })?;
        if let (Command::Operation(operation), Some(signal)) = (self.command, self.signal)
            && operation.moves_memory()
            && signal.must_be_held()
        {
            return recount(list, signal);
        }
        Ok(())
    }
}

#[inline(never)]
fn recount(list: &mut List, signal: &Event) -> Result<()> {
    // The command has been taken, so a failure is left for the queue's next wait to report.
    list.recount_after(signal.own_native())
        .or_else(|error| signal.timeline().map(|it| it.fail(error)).ok_or(error))
}
