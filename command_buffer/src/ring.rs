//! The copies of a recording.
//!
//! Submitting a list that is still pending rewrites its return jump, and the driver silently loses work,
//! however the two submissions are ordered on the device. So a replay takes a copy that is idle. A program
//! that waits between replays only ever has one.

use std::collections::VecDeque;

use event_pool::{Event, Provider};
use level_zero::{Error, Result};

use crate::SyncPoint;
use crate::instance::{Format, Instance, is_refusal};
use crate::recording::Node;

/// Two would keep the device busy. Four also let the host run ahead of a short graph, and submit the few
/// replays of one time step without waiting.
const MAX_COPIES: usize = 4;

pub(crate) enum Turn<'a> {
    Ready(&'a mut Instance),
    /// Every copy is in flight. This is the event of the one that will be free first.
    Wait(Event),
}

/// Replays run in the order of their submission, and the copies stand in that order too.
pub(crate) struct Ring {
    pub format: Format,
    copies: VecDeque<Instance>,
    /// Whether the one copy holds something that the recording does not, or is known outside.
    pinned: bool,
}

impl Ring {
    pub fn new(format: Format) -> Self {
        Self { format, copies: VecDeque::new(), pinned: false }
    }

    /// A ring that will only ever have `instance`.
    pub fn pin(format: Format, instance: Instance) -> Self {
        Self { format, copies: [instance].into(), pinned: true }
    }

    /// Puts the nodes from `first` on the one copy of a buffer that is still open, which it may have to make.
    #[inline]
    pub fn extend(&mut self, provider: &Provider, nodes: &[Node], first: SyncPoint) -> Result<()> {
        let Some(open) = self.copies.back_mut() else {
            return Instance::record(provider, self.format, nodes).map(|open| self.copies.push_back(open));
        };
        let mut new = (first..).zip(&nodes[first as usize..]);
        new.try_for_each(|(point, node)| open.append(point, node))
            .or_else(|error| self.recover(error, provider, nodes))
    }

    /// Deals with an open copy that has failed to take a node.
    #[cold]
    fn recover(&mut self, error: Error, provider: &Provider, nodes: &[Node]) -> Result<()> {
        self.discard();
        if self.pinned || !is_refusal(error) { Err(error) } else { self.extend(provider, nodes, 0) }
    }

    /// Closes the copy that [`extend`](Self::extend) made, or else records the first.
    #[inline]
    pub fn close(&mut self, provider: &Provider, nodes: &[Node]) -> Result<()> {
        match self.copies.back_mut() {
            Some(open) => open.close().inspect_err(|_| self.discard()),
            None => self.grow(provider, nodes),
        }
    }

    /// Lets go of an open copy that no longer matches its recording, unless there can be no other.
    #[cold]
    pub fn discard(&mut self) {
        if !self.pinned {
            self.copies.clear();
        }
    }

    pub fn pinned(&mut self) -> Option<&mut Instance> {
        self.copies.back_mut().filter(|_| self.pinned)
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.pinned
    }

    #[cold]
    fn grow(&mut self, provider: &Provider, nodes: &[Node]) -> Result<()> {
        let mut instance = Instance::record(provider, self.format, nodes)?;
        instance.close().map(|()| self.copies.push_back(instance))
    }

    /// Each copy catches up when it is next idle and wanted, so a replay in flight is never disturbed.
    pub fn note_update(&mut self, point: SyncPoint) {
        self.copies.iter_mut().for_each(|copy| copy.note_update(point));
    }

    /// An idle copy that is up to date. The one used last is preferred, as it has the least to catch up on.
    #[inline]
    pub fn next(&mut self, provider: &Provider, nodes: &[Node]) -> Result<Turn<'_>> {
        let newest_is_idle = match self.copies.back() {
            Some(newest) => newest.pending()?.is_none(),
            None => false,
        };
        if !newest_is_idle && let Some(event) = self.find_another(provider, nodes)? {
            return Ok(Turn::Wait(event));
        }
        if self.copies.back().is_some_and(Instance::is_stale) {
            self.catch_up(provider, nodes)?;
        }
        Ok(Turn::Ready(self.copies.back_mut().expect("a copy was found or made")))
    }

    /// Puts an idle copy last, or gives the event to wait for.
    #[inline(never)]
    fn find_another(&mut self, provider: &Provider, nodes: &[Node]) -> Result<Option<Event>> {
        let full = self.pinned || self.copies.len() == MAX_COPIES;
        match self.copies.front().map(Instance::pending).transpose()? {
            Some(None) => self.copies.rotate_left(1),
            Some(Some(event)) if full => return Ok(Some(event.clone())),
            _ => self.grow(provider, nodes)?,
        }
        Ok(None)
    }

    /// Updates the last copy, which is idle: in place if the driver can, and otherwise by replacing it.
    #[inline(never)]
    fn catch_up(&mut self, provider: &Provider, nodes: &[Node]) -> Result<()> {
        let mutated = self.copies.back_mut().map_or(Ok(false), |copy| copy.mutate(nodes));
        if self.pinned || mutated == Ok(true) {
            return mutated.map(drop);
        }
        self.copies.pop_back();
        match mutated {
            Err(error) if error.is_device_lost() || error.is_out_of_memory() => Err(error),
            _ => self.grow(provider, nodes),
        }
    }
}
