//! A buffer, or a part of one.
//!
//! On an integrated device it lives in host memory, and mapping it copies nothing. Otherwise it lives in
//! device memory, which in a context of several devices is made where and when it is first used.

use std::ops::Range;
use std::sync::Arc;

use level_zero::{Address, Allocation, Device, MemoryKind, Operation, Ownership, Place};
use queue::Fence;
use threading::{Mutex, rank};
use ur_sys::*;

use super::replicas::{Replica, Replicas, Use};
use crate::config;
use crate::error::{Result, ensure, error};
use crate::object::flags::{MapFlags, MemFlags};
use crate::object::usm::Block;
use crate::object::{Context, Steps};

/// The program's memory that a new buffer starts from.
#[derive(Clone, Copy)]
pub enum HostData {
    /// Read once, during the call.
    Copied(Address),
    /// It stays valid as long as the buffer, and a map of the buffer returns it.
    Used(Address),
}

impl HostData {
    /// Checks the flags of a new buffer or image against its host pointer.
    pub fn new(flags: MemFlags, host: Option<Address>) -> Result<Option<Self>> {
        ensure!(
            flags.intersects(MemFlags::USE_HOST_POINTER | MemFlags::COPY_HOST_POINTER) == host.is_some(),
            INVALID_HOST_PTR,
            "pHost is {:p}, but flags are {flags:#x}",
            host.map(Address::pointer).unwrap_or_default()
        );
        Ok(host.map(if flags.contains(MemFlags::USE_HOST_POINTER) { Self::Used } else { Self::Copied }))
    }
}

/// Memory that stays valid while this lives.
struct Span {
    start: Address,
    _owner: Option<Box<dyn Send + Sync>>,
}

impl Span {
    fn owned(start: Address, owner: impl Send + Sync + 'static) -> Self {
        Self { start, _owner: Some(Box::new(owner)) }
    }

    fn borrowed(start: Address) -> Self {
        Self { start, _owner: None }
    }

    fn new(context: &Context, place: Place, size: usize) -> Result<Self> {
        match context.usm.block(place, size) {
            Ok(block) => Ok(Self::owned(block.start(), block)),
            Err(cause) if cause.code() == UR_RESULT_ERROR_INVALID_USM_SIZE => {
                Err(error!(INVALID_BUFFER_SIZE, "{}", cause.message()))
            }
            Err(cause) => Err(cause),
        }
    }

    /// New memory that holds what `data` does, if there is any.
    fn filled(context: &Context, place: Place, size: usize, data: Option<Address>) -> Result<Self> {
        let span = Self::new(context, place, size)?;
        if let Some(from) = data {
            let device = place.device.unwrap_or(context.devices[0].native);
            context.usm.run_now(device, Steps::one(copy(span.start, from, 0..size)))?;
        }
        Ok(span)
    }
}

fn copy(to: Address, from: Address, range: Range<usize>) -> Operation {
    Operation::Copy { to: to.offset(range.start), from: from.offset(range.start), size: range.len() }
}

impl Replica for Span {
    fn download(&self, host: Address, range: Range<usize>) -> Operation {
        copy(host, self.start, range)
    }

    fn upload(&self, host: Address, range: Range<usize>) -> Operation {
        copy(self.start, host, range)
    }

    fn copy_from(&self, other: &Self, range: Range<usize>) -> Option<Operation> {
        Some(copy(self.start, other.start, range))
    }
}

/// A range that the host may touch between a map and an unmap.
#[derive(Clone)]
pub struct Mapping {
    pub host: Address,
    /// In the whole buffer.
    range: Range<usize>,
    writes: bool,
    staging: Option<Arc<Block>>,
}

/// What a buffer shares with its parts.
struct Storage {
    replicas: Replicas<Span>,
    size: usize,
    /// What the first replica will start from.
    initial: Mutex<Option<Span>, rank::Leaf>,
    /// Where mappings go, if that is always the same place. It may be the only replica.
    host: Option<Address>,
    mappings: Mutex<Vec<Mapping>, rank::Leaf>,
    /// The program's memory, while it is pinned for us.
    import: Mutex<Option<Allocation>, rank::Leaf>,
    /// The device whose replica is native memory that the program keeps.
    borrowed_on: Option<&'static Device>,
}

impl Storage {
    fn new(replicas: Replicas<Span>, size: usize, host: Option<Address>) -> Self {
        let (initial, mappings, import) = Default::default();
        Self { replicas, size, initial, host, mappings, import, borrowed_on: None }
    }
}

pub struct Buffer {
    storage: Arc<Storage>,
    origin: usize,
    pub size: usize,
}

impl From<Storage> for Buffer {
    fn from(storage: Storage) -> Self {
        Self { origin: 0, size: storage.size, storage: Arc::new(storage) }
    }
}

/// Pins the program's memory if the user asks for that. It is only for speed, so it may fail.
fn import(context: &Context, start: Address, size: usize) -> Option<Allocation> {
    let wanted = config::get().import_host_pointers && matches!(context.usm.place_of(start), Ok(None));
    wanted.then(|| Allocation::import(&context.native, start, size).ok()?)?
}

impl Buffer {
    pub fn new(context: &Context, size: usize, data: Option<HostData>) -> Result<Self> {
        ensure!((1..=isize::MAX as usize).contains(&size), INVALID_BUFFER_SIZE, "size cannot be {size}");
        let (initial, used) = match data {
            Some(HostData::Copied(start)) => (Some(start), None),
            Some(HostData::Used(start)) => (Some(start), Some(start)),
            None => (None, None),
        };
        let import = used.and_then(|start| import(context, start, size));
        let (device, alone) = (context.devices[0].native, context.usm.roots().len() == 1);
        let storage = if !alone {
            let mut storage = Storage::new(Replicas::many(context, size), size, used);
            *storage.initial.get_mut() = match data {
                Some(HostData::Copied(_)) => Some(Span::filled(context, Place::HOST, size, initial)?),
                _ => used.map(Span::borrowed),
            };
            storage
        } else if !device.is_integrated() {
            Storage::new(Replicas::One(Span::filled(context, Place::on(device), size, initial)?), size, used)
        } else {
            let span = match used {
                Some(start) if import.is_some() || context.usm.place_of(start)?.is_some() => {
                    Span::borrowed(start)
                }
                _ => Span::filled(context, Place::HOST, size, initial)?,
            };
            let host = used.unwrap_or(span.start);
            Storage::new(Replicas::One(span), size, Some(host))
        };
        *storage.import.lock() = import;
        Ok(storage.into())
    }

    /// A buffer that is the whole of the USM allocation at `start`. `adopt` wraps one that is not ours.
    pub fn adopt(
        context: &Context,
        start: Address,
        ownership: Ownership,
        adopt: impl FnOnce(usize) -> Allocation,
    ) -> Result<Self> {
        let usm = &context.usm;
        let place = usm.place_of(start)?.ok_or_else(|| error!(INVALID_VALUE, "hNativeMem is not USM"))?;
        let (first, size) = usm.range_of(start)?;
        ensure!(first == start, INVALID_VALUE, "hNativeMem is not the start of an allocation");
        let holder = place.device.filter(|_| place.kind == MemoryKind::Device);
        let known = holder.is_none_or(|device| usm.root_index(device).is_some());
        ensure!(known, INVALID_CONTEXT, "hNativeMem is on a device that is not in hContext");
        let span = match (ownership, usm.find(start)) {
            (Ownership::Borrowed, _) => Span::borrowed(start),
            (Ownership::Owned, Some(_)) => Span::owned(start, usm.adopt(start)),
            (Ownership::Owned, None) => Span::owned(start, usm.owner_of(adopt(size))),
        };
        let Some(device) = holder else {
            return Ok(Storage::new(Replicas::One(span), size, Some(start)).into());
        };
        let storage = Storage::new(Replicas::starting_on(context, device, size, span)?, size, None);
        Ok(Storage { borrowed_on: holder.filter(|_| ownership == Ownership::Borrowed), ..storage }.into())
    }

    pub fn part(&self, origin: usize, size: usize) -> Result<Self> {
        let range = self.range(origin, size).ok().filter(|range| !range.is_empty()).ok_or_else(|| {
            error!(INVALID_BUFFER_SIZE, "pRegion has {size} bytes at {origin}, and hBuffer has {}", self.size)
        })?;
        Ok(Self { storage: self.storage.clone(), origin: range.start, size })
    }

    /// Checks a range of this buffer, and gives it as one of the whole.
    #[inline]
    fn range(&self, offset: usize, size: usize) -> Result<Range<usize>> {
        let total = self.size;
        ensure!(
            offset <= total && size <= total - offset,
            INVALID_SIZE,
            "{size} bytes at offset {offset} do not fit in a buffer of {total}"
        );
        Ok(self.origin + offset..self.origin + offset + size)
    }

    /// Where `device` finds `size` bytes at `offset`, once `steps` have run.
    #[inline]
    pub fn on(
        &self,
        context: &Context,
        device: &'static Device,
        offset: usize,
        size: usize,
        writes: bool,
        steps: &mut Steps,
    ) -> Result<Address> {
        self.storage.locate(context, Use { device, range: self.range(offset, size)?, writes }, steps)
    }

    /// Where every device finds it, if that needs no steps.
    pub fn fixed_start(&self) -> Option<Address> {
        self.storage.replicas.only().map(|span| span.start.offset(self.origin))
    }

    /// Keeps the memory for steps on a queue of another context, which a release would not wait for.
    #[cold]
    pub fn keep_for(&self, steps: &mut Steps) {
        steps.keep(self.storage.clone());
    }

    pub fn some_holder(&self) -> Option<&'static Device> {
        self.storage.replicas.some_holder()
    }

    /// Plans a map. The mapping exists only if `submit` succeeds.
    pub fn map(
        &self,
        context: &Context,
        device: &'static Device,
        flags: MapFlags,
        (offset, size): (usize, usize),
        submit: impl FnOnce(Steps) -> Result<()>,
    ) -> Result<Address> {
        let (storage, range) = (&self.storage, self.range(offset, size)?);
        let (host, staging) = match storage.host {
            Some(host) => (host.offset(range.start), None),
            None => {
                let staging = Arc::new(context.usm.block(Place::HOST, size.max(1))?);
                (staging.start(), Some(staging))
            }
        };
        let mapping = Mapping { host, range, writes: flags != MapFlags::READ, staging };
        // Unmapping writes the whole range back, so even a map for writing starts from the contents.
        let steps = match flags {
            MapFlags::INVALIDATE => Steps::default(),
            _ => storage.copy_mapping(context, device, &mapping, false)?,
        };
        submit(steps)?;
        storage.mappings.lock().push(mapping);
        Ok(host)
    }

    /// Plans an unmap. The mapping stays if `submit` fails.
    pub fn unmap(
        &self,
        context: &Context,
        device: &'static Device,
        host: Address,
        submit: impl FnOnce(Steps) -> Result<()>,
    ) -> Result<()> {
        let storage = &self.storage;
        let mapping = {
            let mut mappings = storage.mappings.lock();
            let index = mappings.iter().rposition(|mapping| mapping.host == host);
            mappings.remove(index.ok_or_else(|| error!(INVALID_VALUE, "pMappedPtr is no mapping of hMem"))?)
        };
        let steps = if mapping.writes {
            storage.copy_mapping(context, device, &mapping, true)
        } else {
            // Commands that the unmap follows may still read the mapping.
            let mut steps = Steps::default();
            mapping.staging.iter().for_each(|staging| steps.keep(staging.clone()));
            Ok(steps)
        };
        steps.and_then(submit).inspect_err(|_| storage.mappings.lock().push(mapping))
    }

    /// Frees the memory once `fence` has passed.
    pub(super) fn retire(&self, context: &Context, fence: Fence) {
        let storage = &self.storage;
        let borrowed_on = storage.borrowed_on.filter(|_| storage.replicas.is_replicated());
        let import = storage.import.lock().take();
        // The program may use borrowed or imported memory as soon as this returns, so wait, and bring
        // borrowed memory up to date.
        if (borrowed_on.is_some() || import.is_some())
            && fence.wait().is_ok()
            && let Some(device) = borrowed_on
        {
            let (usage, mut steps) =
                (Use { device, range: 0..storage.size, writes: false }, Steps::default());
            let _ =
                storage.locate(context, usage, &mut steps).and_then(|_| context.usm.run_now(device, steps));
        }
        context.usm.retire_object(storage.clone(), storage.size, fence);
    }
}

impl Storage {
    #[inline]
    fn locate(&self, context: &Context, usage: Use, steps: &mut Steps) -> Result<Address> {
        let (device, offset) = (usage.device, usage.range.start);
        let make = || {
            let data = self.initial.lock().as_ref().map(|span| span.start);
            let span = Span::filled(context, Place::on(device), self.size, data)?;
            // Dropping it frees memory, which must happen outside the lock.
            let initial = self.initial.lock().take();
            drop(initial);
            Ok(span)
        };
        Ok(self.replicas.get(context, usage, steps, make)?.start.offset(offset))
    }

    /// Copies a mapping to the device if it `writes`, and otherwise from it.
    fn copy_mapping(
        &self,
        context: &Context,
        device: &'static Device,
        mapping: &Mapping,
        writes: bool,
    ) -> Result<Steps> {
        let (mut steps, host, size) = (Steps::default(), mapping.host, mapping.range.len());
        let there = self.locate(context, Use { device, range: mapping.range.clone(), writes }, &mut steps)?;
        if there != host && size > 0 {
            let (to, from) = if writes { (there, host) } else { (host, there) };
            steps.push(Operation::Copy { to, from, size });
            mapping.staging.iter().for_each(|staging| steps.keep(staging.clone()));
        }
        Ok(steps)
    }
}
