//! Commands gathered in regular lists, where an append costs the driver far less, and submitted together.

use std::collections::VecDeque;
use std::sync::Arc;

use event_pool::{Event, Provider, Timeline};
use level_zero::{self as ze, Command, List, Operation, RegularOptions, Result, Sync};

use super::{Direct, Entry, Submit};

/// Enough to make the cost of a submission small, and few enough that the device starts early.
const COMMANDS_PER_BATCH: usize = 128;
/// Finished lists beyond this many are destroyed: two let the host fill one while the device runs the other.
const SPARE_BATCHES: usize = 2;

struct Batch {
    list: Arc<List>,
    /// Signalled by the call that submits the list. Only then may the list be touched again.
    done: ze::Event,
    last_point: u64,
    commands: usize,
    closed: bool,
}

impl Batch {
    fn list(&mut self) -> &mut List {
        Arc::get_mut(&mut self.list).expect("a batch's list is shared only while it is being submitted")
    }
}

/// An immediate list, and the regular lists that go to it.
pub(crate) struct Batched {
    direct: Direct,
    open: Option<Batch>,
    /// The timed events of the open batch.
    timed: Vec<Event>,
    submitted: VecDeque<Batch>,
    timeline: Arc<Timeline>,
    provider: Arc<Provider>,
}

impl Batched {
    pub fn new(direct: Direct, timeline: &Arc<Timeline>, provider: &Arc<Provider>) -> Self {
        let (timeline, provider) = (timeline.clone(), provider.clone());
        Self { direct, open: None, timed: Vec::new(), submitted: VecDeque::new(), timeline, provider }
    }

    /// Makes sure that the next [`record`](Self::record) has an open list with room. It never waits for
    /// the device: if every list is in flight, it makes another.
    pub fn make_room(&mut self) -> Result<()> {
        if self.open.as_ref().is_some_and(|batch| batch.closed || batch.commands >= COMMANDS_PER_BATCH) {
            self.send()?;
        }
        if self.open.is_none() {
            self.open = Some(self.reuse()?.map_or_else(|| self.create(), Ok)?);
        }
        Ok(())
    }

    pub fn record(&mut self, entry: &Entry<'_>) -> Result<()> {
        let batch = self.open.as_mut().expect("room was made");
        entry.append_to(batch.list())?;
        batch.last_point = entry.point;
        batch.commands += 1;
        self.timed.extend(entry.signal.filter(|event| event.is_timed()).cloned());
        Ok(())
    }

    /// Submits the open batch, and gives the list that it went to. After a failure the batch is still
    /// there for the next try.
    pub fn send(&mut self) -> Result<&mut Direct> {
        if let Some(batch) = self.open.as_mut().filter(|batch| batch.commands > 0) {
            if !batch.closed {
                batch.list().close()?;
                batch.closed = true;
            }
            self.timed.iter().for_each(Event::note_submitted);
            let sync = Sync { waits: &[], signal: Some(batch.done.borrow()) };
            self.direct.list.append(Command::Operation(&Operation::Execute(batch.list.clone())), sync)?;
            self.timeline.note_sent(batch.last_point);
            self.timed.clear();
            self.submitted.extend(self.open.take());
        }
        Ok(&mut self.direct)
    }

    /// Destroys the lists that a burst left behind.
    fn drop_surplus(&mut self) {
        while self
            .submitted
            .get(SPARE_BATCHES)
            .is_some_and(|batch| self.timeline.is_known_complete(batch.last_point))
        {
            self.submitted.pop_front();
        }
    }

    fn reuse(&mut self) -> Result<Option<Batch>> {
        self.drop_surplus();
        match self.submitted.front() {
            Some(oldest) if oldest.done.is_signalled()? => self.timeline.note_synchronized(oldest.last_point),
            _ => return Ok(None),
        }
        let Some(mut batch) = self.submitted.pop_front() else { return Ok(None) };
        batch.list().reset()?;
        batch.done.reset()?;
        Ok(Some(Batch { commands: 0, closed: false, ..batch }))
    }

    fn create(&self) -> Result<Batch> {
        let list =
            List::regular(&self.provider.context, self.timeline.device, RegularOptions { in_order: true })?;
        Ok(Batch {
            list: Arc::new(list),
            done: self.provider.native(false)?,
            last_point: 0,
            commands: 0,
            closed: false,
        })
    }
}

impl Submit for Batched {
    fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        self.make_room()?;
        self.record(entry)
    }

    fn with_direct(&mut self, work: &mut dyn FnMut(&mut Direct) -> Result<()>) -> Result<()> {
        work(self.send()?)
    }

    fn note_idle(&mut self, _routine: bool) -> Result<()> {
        self.drop_surplus();
        Ok(())
    }
}
