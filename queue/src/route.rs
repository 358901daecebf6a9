//! The way from a lane to its immediate list: direct, in batches, or through a worker.

use std::sync::Arc;

use event_pool::{Event, Provider, Timeline};
use level_zero::{Command, EventRef, List, Result, Sync};
use smallvec::SmallVec;

use crate::batch::Batcher;
use crate::pipeline::Pipeline;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Each command is on an immediate list when its call returns.
    #[default]
    Direct,
    /// Commands gather in a regular list until it is full or something could observe them.
    Batched,
    /// A worker thread makes the driver calls.
    Pipelined,
}

pub(crate) enum Route {
    Direct(List),
    Batched(Box<Batcher>),
    Pipelined(Pipeline),
}

#[inline]
pub(crate) fn append(
    list: &mut List,
    command: Command<'_>,
    waits: &[&Event],
    signal: Option<&Event>,
) -> Result<()> {
    let mut natives = SmallVec::<[EventRef<'_>; 8]>::new();
    for event in waits {
        natives.push(event.native().borrow());
    }
    list.append(command, Sync { waits: &natives, signal: signal.map(|event| event.native().borrow()) })
}

impl Route {
    pub fn new(list: List, mode: Mode, timeline: &Arc<Timeline>, provider: &Arc<Provider>) -> Result<Self> {
        Ok(match mode {
            Mode::Direct => {
                timeline.note_sent(Timeline::END);
                Self::Direct(list)
            }
            Mode::Batched => Self::Batched(Box::new(Batcher::new(list, timeline, provider))),
            Mode::Pipelined => {
                Self::Pipelined(Pipeline::new(Batcher::new(list, timeline, provider), timeline)?)
            }
        })
    }

    /// Takes the command of `point`, and holds it back if that is this route's way.
    #[inline]
    pub fn append(
        &mut self,
        point: u64,
        command: Command<'_>,
        waits: &[&Event],
        signal: Option<&Event>,
    ) -> Result<()> {
        match self {
            Self::Direct(list) => append(list, command, waits, signal),
            Self::Batched(batcher) => {
                batcher.make_room()?;
                batcher.record(point, command, waits, signal)
            }
            Self::Pipelined(pipeline) => pipeline.push(point, command, waits, signal),
        }
    }

    /// Sends all that is held back, then lends the immediate list.
    #[inline]
    pub fn with_list<R>(&mut self, use_it: impl FnOnce(&mut List) -> Result<R>) -> Result<R> {
        match self {
            Self::Direct(list) => use_it(list),
            Self::Batched(batcher) => use_it(batcher.send()?),
            Self::Pipelined(pipeline) => pipeline.drained(|batcher| use_it(batcher.send()?)),
        }
    }

    /// Frees what an idle route does not need.
    pub fn trim(&mut self) -> Result<()> {
        match self {
            Self::Direct(_) => {}
            Self::Batched(batcher) => batcher.trim(),
            Self::Pipelined(pipeline) => pipeline.drained(|batcher| {
                batcher.trim();
                Ok(())
            })?,
        }
        Ok(())
    }
}
