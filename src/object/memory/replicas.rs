//! The copies of a buffer or image in a context of several devices, and migration between them.
//!
//! The first device to use the object is its home, and nothing is tracked until a second one does. From
//! then on each use begins with a late step, which brings the bytes that it needs. That step reads and
//! updates the [`Directory`] while it appends, so the directory never describes a copy that was not sent. A
//! migration signals an event, for which later uses wait: they need not depend on the command that
//! carried it. Order against writers comes from the program's own dependencies.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use level_zero::{Address, Command, Device, Event, List, Operation, Place, Sync as Order};
use smallvec::{SmallVec, smallvec};
use threading::{Mutex, rank};

use super::runs::{Run, Runs};
use crate::error::{Result, error};
use crate::object::usm::{Block, peers};
use crate::object::{Context, Steps};

/// One device's copy of an object. Ranges are in bytes.
pub trait Replica: Send + Sync + 'static {
    /// `host` is where the whole object would begin.
    fn download(&self, host: Address, range: Range<usize>) -> Operation;
    fn upload(&self, host: Address, range: Range<usize>) -> Operation;
    /// A direct copy, for devices with peer access, if the object allows one.
    fn copy_from(&self, other: &Self, range: Range<usize>) -> Option<Operation>;
}

/// What a command does to an object.
#[derive(Clone)]
pub struct Use {
    pub device: &'static Device,
    pub range: Range<usize>,
    pub writes: bool,
}

pub enum Replicas<R> {
    /// Every device of the context uses the same memory.
    One(R),
    Many(Arc<Many<R>>),
}

pub struct Many<R> {
    native: Arc<level_zero::Context>,
    size: usize,
    /// One for each root device of the context, with the device that made it.
    slots: Box<[OnceLock<(&'static Device, R)>]>,
    /// Held while a replica is made, which may wait for memory.
    making: Mutex<(), rank::NewReplica>,
    /// Whether a second device has a replica.
    replicated: AtomicBool,
    staging: OnceLock<Block>,
    directory: Mutex<Directory, rank::Replicas>,
}

impl<R: Replica> Replicas<R> {
    /// No copy yet, of an object of `size` bytes.
    pub fn many(context: &Context, size: usize) -> Self {
        Self::Many(Arc::new(Many {
            native: context.native.clone(),
            size,
            slots: context.usm.roots().iter().map(|_| OnceLock::new()).collect(),
            making: Mutex::default(),
            replicated: AtomicBool::new(false),
            staging: OnceLock::new(),
            directory: Mutex::default(),
        }))
    }

    /// An object that has its first copy, on `device`.
    pub fn starting_on(context: &Context, device: &'static Device, size: usize, first: R) -> Result<Self> {
        if context.usm.roots().len() == 1 {
            return Ok(Self::One(first));
        }
        let replicas = Self::many(context, size);
        replicas
            .get(context, Use { device, range: 0..0, writes: false }, &mut Steps::default(), || Ok(first))?;
        Ok(replicas)
    }

    /// The one copy, if there will be no other.
    pub fn only(&self) -> Option<&R> {
        if let Self::One(replica) = self { Some(replica) } else { None }
    }

    /// A device that has a copy already.
    pub fn some_holder(&self) -> Option<&'static Device> {
        let Self::Many(many) = self else { return None };
        many.slots.iter().find_map(|slot| Some(slot.get()?.0))
    }

    pub fn is_replicated(&self) -> bool {
        matches!(self, Self::Many(many) if many.replicated.load(Ordering::Acquire))
    }

    /// The copy for a use, after `steps` have run. `make` makes one that is missing.
    #[inline]
    pub fn get(
        &self,
        context: &Context,
        usage: Use,
        steps: &mut Steps,
        make: impl FnOnce() -> Result<R>,
    ) -> Result<&R> {
        match self {
            Self::One(replica) => Ok(replica),
            Self::Many(many) => many.get(context, usage, steps, make),
        }
    }
}

fn slot_of(context: &Context, device: &'static Device) -> Result<usize> {
    let slot = context.usm.root_index(device);
    slot.ok_or_else(|| error!(INVALID_CONTEXT, "the device is not in the context of hMem"))
}

impl<R: Replica> Many<R> {
    fn get(
        self: &Arc<Self>,
        context: &Context,
        usage: Use,
        steps: &mut Steps,
        make: impl FnOnce() -> Result<R>,
    ) -> Result<&R> {
        let slot = slot_of(context, usage.device)?;
        let replica = match self.slots[slot].get() {
            Some(made) => &made.1,
            None => self.add(context, slot, usage.device, make)?,
        };
        let (many, runs) = (self.clone(), Mutex::<Runs, rank::MigrationRuns>::default());
        let bring = move |list: &mut List| {
            runs.lock().add(&many.native, list, |list, run| many.bring(list, slot, &usage, run))
        };
        if self.replicated.load(Ordering::Acquire) {
            steps.push_late(bring);
        } else {
            steps.before_replay.push(Operation::Late(Arc::new(bring)));
        }
        Ok(replica)
    }

    fn add(
        &self,
        context: &Context,
        slot: usize,
        device: &'static Device,
        make: impl FnOnce() -> Result<R>,
    ) -> Result<&R> {
        let _making = self.making.lock();
        if let Some(made) = self.slots[slot].get() {
            return Ok(&made.1);
        }
        let first = self.slots.iter().all(|slot| slot.get().is_none());
        let replica = make()?;
        for (peer, other) in self.slots.iter().filter_map(OnceLock::get) {
            let direct = device.can_access(peer)? && peer.can_access(device)?;
            if direct && replica.copy_from(other, 0..self.size).is_some() {
                // Either may copy from the other, on a list that belongs to no queue.
                [device, peer].into_iter().try_for_each(peers::prepare_for_work)?;
            } else if self.staging.get().is_none() {
                let staging = context.usm.block(Place::HOST, self.size)?;
                self.staging.get_or_init(|| staging);
            }
        }
        if first {
            let holders = smallvec![Holder { slot, arrival: None }];
            self.directory.lock().0.push(Segment { range: 0..self.size, holders });
        } else {
            self.replicated.store(true, Ordering::Release);
        }
        Ok(&self.slots[slot].get_or_init(|| (device, replica)).1)
    }

    fn bring(&self, list: &mut List, slot: usize, usage: &Use, run: &mut Run) -> level_zero::Result<()> {
        let mut directory = self.directory.lock();
        for segment in directory.cut(&usage.range) {
            let here = segment.holders.iter().position(|holder| holder.slot == slot);
            let source = &mut segment.holders[here.unwrap_or(0)];
            if let Some(arrival) = &source.arrival {
                if arrival.is_signalled()? {
                    source.arrival = None;
                } else {
                    run.wait(list, arrival)?;
                }
            }
            if here.is_none() {
                let arrival = Arc::new(Event::between_devices(&self.native)?);
                self.migrate(list, slot, source.slot, segment.range.clone())?;
                run.signal(list, &arrival)?;
                segment.holders.push(Holder { slot, arrival: Some(arrival) });
            }
            if usage.writes {
                segment.holders.retain(|holder| holder.slot == slot);
            }
        }
        directory.merge();
        Ok(())
    }

    fn migrate(
        &self,
        list: &mut List,
        to: usize,
        from: usize,
        range: Range<usize>,
    ) -> level_zero::Result<()> {
        let made = |slot: usize| self.slots[slot].get().expect("a replica is made before it is used");
        let ((_, to), (owner, from)) = (made(to), made(from));
        let operation = match self.staging.get() {
            Some(staging) => {
                list.append_on(owner, &from.download(staging.start(), range.clone()))?;
                to.upload(staging.start(), range)
            }
            None => to.copy_from(from, range).expect("there is staging memory unless copies are direct"),
        };
        list.append(Command::Operation(&operation), Order::default())
    }
}

#[derive(Clone)]
struct Holder {
    slot: usize,
    /// Signalled when the bytes are there. None once they are known to be.
    arrival: Option<Arc<Event>>,
}

impl PartialEq for Holder {
    fn eq(&self, other: &Self) -> bool {
        let identity = |holder: &Self| (holder.slot, holder.arrival.as_ref().map(Arc::as_ptr));
        identity(self) == identity(other)
    }
}

#[derive(Clone)]
struct Segment {
    range: Range<usize>,
    /// The replicas that have the latest bytes. Never empty.
    holders: SmallVec<[Holder; 2]>,
}

/// Which replicas are up to date, as segments in order that cover the object.
/// Sub-buffers on different devices each have their own.
#[derive(Default)]
struct Directory(Vec<Segment>);

impl Directory {
    /// The index of the segment that begins at `offset`, which is made if need be.
    fn cut_at(&mut self, offset: usize) -> usize {
        let index = self.0.partition_point(|segment| segment.range.end <= offset);
        let Some(segment) = self.0.get_mut(index).filter(|segment| segment.range.start < offset) else {
            return index;
        };
        let mut second = segment.clone();
        (segment.range.end, second.range.start) = (offset, offset);
        self.0.insert(index + 1, second);
        index + 1
    }

    fn cut(&mut self, range: &Range<usize>) -> &mut [Segment] {
        let indices = self.cut_at(range.start)..self.cut_at(range.end);
        &mut self.0[indices]
    }

    /// Joins neighbours that have the same holders.
    fn merge(&mut self) {
        self.0.dedup_by(|next, segment| {
            let same = next.holders == segment.holders;
            if same {
                segment.range.end = next.range.end;
            }
            same
        });
    }
}
