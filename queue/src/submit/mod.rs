//! The ways in which a lane's commands reach its immediate list.
//!
//! Each way is a file that implements [`Submit`], and a line of [`Submitter::new`].

mod batched;
mod direct;
mod pipelined;
mod replay;
mod ring;

use std::sync::Arc;
use std::time::Duration;

use event_pool::{Event, Provider, Timeline};
use level_zero::{Command, EventRef, List, Result, Sync};
use smallvec::SmallVec;

use self::batched::Batched;
pub(crate) use self::direct::Direct;
use self::pipelined::Pipelined;
use self::replay::Replay;
pub(crate) use self::replay::{SpareLists, wait_for_alarms};
use crate::append_lock::AppendFlag;
use crate::observer::Observer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Each command is on an immediate list when its call returns.
    #[default]
    Direct,
    /// As `Direct`, but runs of commands that recur are replayed from recorded lists.
    Auto,
    /// Commands gather in a regular list until it is full or something could observe them.
    Batched,
    /// As `Auto`, and a worker thread makes the driver calls for the other commands.
    Pipelined,
}

impl Mode {
    /// Whether commands may signal their events from regular lists. A counter-based event would then be tied to a
    /// counter that starts again with each use of the list.
    pub(crate) fn signals_from_regular_lists(self) -> bool {
        matches!(self, Self::Batched | Self::Pipelined)
    }
}

pub(crate) struct SubmitOptions {
    pub mode: Mode,
    /// As [`EngineOptions::hold`](crate::EngineOptions::hold).
    pub hold: Duration,
    pub spare_lists: Arc<SpareLists>,
    pub observer: Option<&'static dyn Observer>,
}

pub(crate) type WaitList<'a> = SmallVec<[&'a Event; 8]>;

/// A command's waits, after elision.
#[derive(Clone, Copy)]
pub(crate) struct Waits<'a> {
    pub events: &'a [&'a Event],
    /// Whether it is a copy that has no events, but [must not go without](crate::elision::copies) one.
    pub needs_any: bool,
}

impl Waits<'_> {
    pub const NONE: Self = Self { events: &[], needs_any: false };
}

/// A command with its point and its events.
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
    #[inline(always)]
    pub fn append_to(&self, list: &mut List) -> Result<()> {
        let (one, two, many): ([_; 1], [_; 2], SmallVec<[EventRef<'_>; 8]>);
        let waits: &[_] = match self.waits.events {
            [] => &[],
            [only] => {
                one = [only.native().borrow()];
                &one
            }
            [first, second] => {
                two = [first, second].map(|event| event.native().borrow());
                &two
            }
            events => {
                many = events.iter().map(|event| event.native().borrow()).collect();
                &many
            }
        };
        list.append(self.command, Sync { waits, signal: self.signal.map(|event| event.native().borrow()) })?;
        if let (Command::Operation(operation), Some(signal)) = (self.command, self.signal)
            && operation.moves_memory()
            && signal.must_be_held()
        {
            return recount(list, signal);
        }
        Ok(())
    }

    /// Whether the command can be appended later, and to a regular list.
    fn can_be_held(&self) -> bool {
        // By then, a foreign event may have been reset.
        let foreign =
            self.waits.events.iter().copied().chain(self.signal).any(|event| event.timeline().is_none());
        // Intel's driver may have moved such an event's timestamps out of its pool, where a regular list looks.
        let timed_in_pool = self.waits.events.iter().any(|event| event.is_timed() && event.must_be_held());
        self.command.is_recordable() && !foreign && !timed_in_pool
    }
}

#[inline(never)]
fn recount(list: &mut List, signal: &Event) -> Result<()> {
    // The command has been taken, so a failure is left for the queue's next wait to report.
    list.recount_after(signal.native())
        .or_else(|error| signal.timeline().map(|it| it.fail(error)).ok_or(error))
}

/// A way of submitting that may hold commands back. It notes on the timeline which points it has sent.
pub(crate) trait Submit: Send {
    /// Takes the next command. After a failure it has not taken it, and has lost no earlier one.
    fn append(&mut self, entry: &Entry<'_>) -> Result<()>;

    /// Sends all that is held back, and then lends the immediate list.
    fn with_direct(&mut self, work: &mut dyn FnMut(&mut Direct) -> Result<()>) -> Result<()>;

    /// The immediate list, if nothing is held and the command at `point` would only be passed on to it. The caller then
    /// appends that command itself, at the cost of direct submission.
    fn bypass(&mut self, _point: u64, _is_barrier: bool) -> Option<&mut Direct> {
        None
    }

    /// Whether a way that [signals from regular lists](Mode::signals_from_regular_lists) has left off for a while. Such a way
    /// must take a command with a counter-based event at any later time, too.
    fn is_direct_for_now(&self) -> bool {
        false
    }

    /// Frees what an idle lane does not need. `routine` is true if the lane found that out by its own checks, and
    /// not because the program waited or asked.
    fn note_idle(&mut self, routine: bool) -> Result<()>;

    /// Frees what was kept only to make later commands cheaper.
    fn forget(&mut self) {}
}

/// Direct submission is not boxed, so that a launch is inlined down to the driver call.
pub(crate) enum Submitter {
    Direct(Direct),
    Holding { way: Box<dyn Submit>, timeline: Arc<Timeline>, exported: bool },
}

impl Submitter {
    pub fn new(
        direct: Direct,
        options: &SubmitOptions,
        timeline: &Arc<Timeline>,
        provider: &Arc<Provider>,
    ) -> Result<Self> {
        let capabilities = &timeline.device.capabilities;
        let replays =
            capabilities.immediate_append.and(capabilities.counter_events).is_ok() && !options.hold.is_zero();
        if matches!(options.mode, Mode::Direct | Mode::Auto) {
            timeline.note_sent(Timeline::END);
        }
        let batched = |direct| Batched::new(direct, timeline, provider);
        let way: Box<dyn Submit> = match options.mode {
            Mode::Auto if replays => Box::new(Replay::new(direct, options, timeline, provider)),
            Mode::Direct | Mode::Auto => return Ok(Self::Direct(direct)),
            Mode::Batched => Box::new(batched(direct)),
            Mode::Pipelined if replays => {
                Box::new(Replay::new(Pipelined::new(batched(direct), timeline)?, options, timeline, provider))
            }
            Mode::Pipelined => Box::new(Pipelined::new(batched(direct), timeline)?),
        };
        Ok(Self::Holding { way, timeline: timeline.clone(), exported: false })
    }

    #[inline(always)]
    pub fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        let direct = match self {
            Self::Direct(direct) => direct,
            Self::Holding { way, timeline, exported } => {
                match way.bypass(entry.point, entry.command.is_barrier()) {
                    Some(direct) => direct,
                    // Building the entry anew here keeps it out of memory on the direct path.
                    None => return append_or_hold(&mut **way, timeline, *exported, &Entry { ..*entry }),
                }
            }
        };
        direct.append(entry)
    }

    pub fn is_direct_for_now(&self) -> bool {
        matches!(self, Self::Holding { way, .. } if way.is_direct_for_now())
    }

    /// Sends all that is held back, and then lends the immediate list.
    #[inline]
    pub fn with_direct<R: Default>(&mut self, mut work: impl FnMut(&mut Direct) -> Result<R>) -> Result<R> {
        match self {
            Self::Direct(direct) => work(direct),
            Self::Holding { way, .. } => {
                let mut answer = R::default();
                way.with_direct(&mut |direct| work(direct).map(|given| answer = given)).map(|()| answer)
            }
        }
    }

    /// Gives out the native list, and holds nothing back from now on.
    pub fn export(&mut self) -> Result<level_zero::sys::ze_command_list_handle_t> {
        let list = self.with_direct(Direct::export)?;
        if let Self::Holding { exported, timeline, .. } = self {
            *exported = true;
            timeline.note_sent(Timeline::END);
        }
        Ok(list)
    }

    pub fn forget(&mut self) {
        if let Self::Holding { way, .. } = self {
            way.forget();
        }
    }

    pub fn note_idle(&mut self, routine: bool) -> Result<()> {
        if let Self::Holding { way, .. } = self { way.note_idle(routine) } else { Ok(()) }
    }
}

#[inline(never)]
fn append_or_hold(
    way: &mut dyn Submit,
    timeline: &Timeline,
    exported: bool,
    entry: &Entry<'_>,
) -> Result<()> {
    if !exported && entry.can_be_held() {
        return way.append(entry);
    }
    way.with_direct(&mut |direct| direct.append(entry)).inspect(|()| timeline.note_sent(entry.point))
}
