//! The copies of a command buffer's list.
//!
//! A list that is pending cannot be submitted again, however the two submissions are ordered on the device. So a replay
//! takes a copy that is idle. A program that waits between replays only ever has one.

use event_pool::{Event, Provider};
use level_zero::{Error, Result};
use queue::{ListPool, Submitted};

use crate::SyncPoint;
use crate::recorded_list::{ListOptions, RecordedList, is_refusal};
use crate::recording::Node;

/// Two would keep the device busy. Four also let the host run ahead of a short graph, and submit the few
/// replays of one time step without waiting.
const MAX_LISTS: usize = 4;

pub(crate) enum NextList<'a> {
    /// A list and its index.
    Ready(&'a RecordedList, usize),
    /// Every list is in flight. This is the event of the one that will be free first.
    Wait(Event),
}

pub(crate) struct Copies {
    pub options: ListOptions,
    lists: ListPool<RecordedList>,
    /// Whether the one list holds something that the recording does not, or is known outside.
    is_permanent: bool,
}

impl Copies {
    pub fn new(options: ListOptions) -> Self {
        Self { options, lists: ListPool::default(), is_permanent: false }
    }

    /// There will only ever be `recorded`.
    pub fn with_permanent(options: ListOptions, recorded: RecordedList) -> Self {
        let mut copies = Self { is_permanent: true, ..Self::new(options) };
        copies.lists.add(recorded);
        copies
    }

    /// The list of a buffer that is not finalized, if it has one yet.
    #[inline]
    fn open(&mut self) -> Option<&mut RecordedList> {
        if self.lists.is_empty() { None } else { self.lists.idle(0).ok()?.ok() }
    }

    /// Appends the nodes from `first` on to the list of a buffer that is still open, making that list if need be.
    #[inline]
    pub fn extend(&mut self, provider: &Provider, nodes: &[Node], first: SyncPoint) -> Result<()> {
        let Some(open) = self.open() else {
            return RecordedList::record(provider, self.options, nodes).map(|open| _ = self.lists.add(open));
        };
        let mut new = (first..).zip(&nodes[first as usize..]);
        new.try_for_each(|(point, node)| open.append(point, node))
            .or_else(|error| self.recover(error, provider, nodes))
    }

    /// Deals with an open list that has failed to take a node.
    #[cold]
    fn recover(&mut self, error: Error, provider: &Provider, nodes: &[Node]) -> Result<()> {
        self.discard();
        if self.is_permanent || !is_refusal(error) { Err(error) } else { self.extend(provider, nodes, 0) }
    }

    /// Closes the list that [`extend`](Self::extend) made, or else records the first.
    #[inline]
    pub fn close(&mut self, provider: &Provider, nodes: &[Node]) -> Result<()> {
        match self.open() {
            Some(open) => open.close().inspect_err(|_| self.discard()),
            None => self.grow(provider, nodes).map(drop),
        }
    }

    /// Lets go of an open list that no longer matches its recording, unless there can be no other.
    #[cold]
    pub fn discard(&mut self) {
        if !self.is_permanent && !self.lists.is_empty() {
            self.lists.remove(0);
        }
    }

    pub fn permanent(&self) -> Option<&RecordedList> {
        self.is_permanent.then(|| self.lists.get(0))
    }

    /// The same list for changing it, or else the event of the replay that it is in.
    #[inline]
    pub fn idle_permanent(&mut self) -> Result<Option<std::result::Result<&mut RecordedList, &Event>>> {
        self.is_permanent.then(|| self.lists.idle(0)).transpose()
    }

    #[inline]
    pub fn has_permanent(&self) -> bool {
        self.is_permanent
    }

    /// Gives the index of a new copy.
    #[cold]
    fn grow(&mut self, provider: &Provider, nodes: &[Node]) -> Result<usize> {
        let mut recorded = RecordedList::record(provider, self.options, nodes)?;
        recorded.close().map(|()| self.lists.add(recorded))
    }

    /// Each list catches up when it is next idle and wanted, so a replay in flight is never disturbed.
    pub fn note_update(&mut self, point: SyncPoint) {
        self.lists.note_each(|_, list| list.note_update(point));
    }

    /// An idle list that is up to date. The one used last is preferred, as it has the least to catch up on.
    #[inline]
    pub fn next(&mut self, provider: &Provider, nodes: &[Node]) -> Result<NextList<'_>> {
        let mut index = match self.lists.len().checked_sub(1) {
            Some(newest) if self.lists.idle(newest)?.is_ok() => newest,
            _ => match self.find_another(provider, nodes)? {
                Ok(index) => index,
                Err(event) => return Ok(NextList::Wait(event)),
            },
        };
        if self.lists.get(index).is_stale() {
            index = self.catch_up(index, provider, nodes)?;
        }
        Ok(NextList::Ready(self.lists.get(index), index))
    }

    #[inline]
    pub fn note_submitted(&mut self, index: usize, done: Event) {
        self.lists.note_submitted(index, Submitted { last_point: done.point(), done });
    }

    /// The index of the oldest list if that is idle, or of a new one, or else the event to wait for.
    #[inline(never)]
    fn find_another(
        &mut self,
        provider: &Provider,
        nodes: &[Node],
    ) -> Result<std::result::Result<usize, Event>> {
        let is_full = self.is_permanent || self.lists.len() == MAX_LISTS;
        match (!self.lists.is_empty()).then(|| self.lists.idle(0)).transpose()? {
            Some(Ok(_)) => Ok(Ok(0)),
            Some(Err(event)) if is_full => Ok(Err(event.clone())),
            _ => self.grow(provider, nodes).map(Ok),
        }
    }

    /// Updates an idle list, in place if the driver can and otherwise by replacing it. Gives its index.
    #[inline(never)]
    fn catch_up(&mut self, index: usize, provider: &Provider, nodes: &[Node]) -> Result<usize> {
        let mutated = self.lists.idle(index)?.map_or(Ok(false), |list| list.mutate(nodes, self.is_permanent));
        if self.is_permanent || mutated == Ok(true) {
            return mutated.map(|_| index);
        }
        self.lists.remove(index);
        match mutated {
            Err(error) if error.is_device_lost() || error.is_out_of_memory() => Err(error),
            _ => self.grow(provider, nodes),
        }
    }
}
