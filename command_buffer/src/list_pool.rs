//! The regular lists that each hold one recording.
//!
//! Submitting a list that is still pending rewrites its return jump, and the driver silently loses work,
//! however the two submissions are ordered on the device. So a replay takes a list that is idle. A program
//! that waits between replays only ever has one.

use std::collections::VecDeque;

use event_pool::{Event, Provider};
use level_zero::{Error, Result};

use crate::SyncPoint;
use crate::recorded_list::{ListOptions, RecordedList, is_refusal};
use crate::recording::Node;

/// Two would keep the device busy. Four also let the host run ahead of a short graph, and submit the few
/// replays of one time step without waiting.
const MAX_LISTS: usize = 4;

pub(crate) enum NextList<'a> {
    Ready(&'a mut RecordedList),
    /// Every list is in flight. This is the event of the one that will be free first.
    Wait(Event),
}

/// Replays run in the order of their submission, and the lists are kept in that order too.
pub(crate) struct ListPool {
    pub options: ListOptions,
    lists: VecDeque<RecordedList>,
    /// Whether the one list holds something that the recording does not, or is known outside.
    permanent: bool,
}

impl ListPool {
    pub fn new(options: ListOptions) -> Self {
        Self { options, lists: VecDeque::new(), permanent: false }
    }

    /// A pool that will only ever have `recorded`.
    pub fn with_permanent(options: ListOptions, recorded: RecordedList) -> Self {
        Self { options, lists: [recorded].into(), permanent: true }
    }

    /// Appends the nodes from `first` on to the list of a buffer that is still open, making that list if need be.
    #[inline]
    pub fn extend(&mut self, provider: &Provider, nodes: &[Node], first: SyncPoint) -> Result<()> {
        let Some(open) = self.lists.back_mut() else {
            return RecordedList::record(provider, self.options, nodes)
                .map(|open| self.lists.push_back(open));
        };
        let mut new = (first..).zip(&nodes[first as usize..]);
        new.try_for_each(|(point, node)| open.append(point, node))
            .or_else(|error| self.recover(error, provider, nodes))
    }

    /// Deals with an open list that has failed to take a node.
    #[cold]
    fn recover(&mut self, error: Error, provider: &Provider, nodes: &[Node]) -> Result<()> {
        self.discard();
        if self.permanent || !is_refusal(error) { Err(error) } else { self.extend(provider, nodes, 0) }
    }

    /// Closes the list that [`extend`](Self::extend) made, or else records the first.
    #[inline]
    pub fn close(&mut self, provider: &Provider, nodes: &[Node]) -> Result<()> {
        match self.lists.back_mut() {
            Some(open) => open.close().inspect_err(|_| self.discard()),
            None => self.grow(provider, nodes),
        }
    }

    /// Lets go of an open list that no longer matches its recording, unless there can be no other.
    #[cold]
    pub fn discard(&mut self) {
        if !self.permanent {
            self.lists.clear();
        }
    }

    pub fn permanent(&mut self) -> Option<&mut RecordedList> {
        self.lists.back_mut().filter(|_| self.permanent)
    }

    #[inline]
    pub fn has_permanent(&self) -> bool {
        self.permanent
    }

    #[cold]
    fn grow(&mut self, provider: &Provider, nodes: &[Node]) -> Result<()> {
        let mut recorded = RecordedList::record(provider, self.options, nodes)?;
        recorded.close().map(|()| self.lists.push_back(recorded))
    }

    /// Each list catches up when it is next idle and wanted, so a replay in flight is never disturbed.
    pub fn note_update(&mut self, point: SyncPoint) {
        self.lists.iter_mut().for_each(|list| list.note_update(point));
    }

    /// An idle list that is up to date. The one used last is preferred, as it has the least to catch up on.
    #[inline]
    pub fn next(&mut self, provider: &Provider, nodes: &[Node]) -> Result<NextList<'_>> {
        let newest_is_idle = match self.lists.back() {
            Some(newest) => newest.pending()?.is_none(),
            None => false,
        };
        if !newest_is_idle && let Some(event) = self.find_another(provider, nodes)? {
            return Ok(NextList::Wait(event));
        }
        if self.lists.back().is_some_and(RecordedList::is_stale) {
            self.catch_up(provider, nodes)?;
        }
        Ok(NextList::Ready(self.lists.back_mut().expect("a list was found or made")))
    }

    /// Puts an idle list last, or gives the event to wait for.
    #[inline(never)]
    fn find_another(&mut self, provider: &Provider, nodes: &[Node]) -> Result<Option<Event>> {
        let full = self.permanent || self.lists.len() == MAX_LISTS;
        match self.lists.front().map(RecordedList::pending).transpose()? {
            Some(None) => self.lists.rotate_left(1),
            Some(Some(event)) if full => return Ok(Some(event.clone())),
            _ => self.grow(provider, nodes)?,
        }
        Ok(None)
    }

    /// Updates the last list, which is idle: in place if the driver can, and otherwise by replacing it.
    #[inline(never)]
    fn catch_up(&mut self, provider: &Provider, nodes: &[Node]) -> Result<()> {
        let mutated = self.lists.back_mut().map_or(Ok(false), |list| list.mutate(nodes, self.permanent));
        if self.permanent || mutated == Ok(true) {
            return mutated.map(drop);
        }
        self.lists.pop_back();
        match mutated {
            Err(error) if error.is_device_lost() || error.is_out_of_memory() => Err(error),
            _ => self.grow(provider, nodes),
        }
    }
}
