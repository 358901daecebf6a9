//! A context's unified shared memory.
//!
//! [`heap`] does the bookkeeping, [`quarantine`] holds freed memory that work in flight may still use, and
//! [`surplus`] what is to go back to the driver. This file joins them to the driver.

mod foreign;
mod heap;
pub mod peers;
mod pool;
mod quarantine;
mod report;
mod shared;
mod surplus;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use level_zero::{Address, Allocation, AllocationOptions, ImmediateOptions, List, MemoryKind};
use level_zero::{Command, Device, Operation, Place, Sync};
use queue::{Engine, Fence, discard};
use threading::{Mutex, rank};

pub use self::foreign::Role;
use self::foreign::{Foreign, Source};
use self::heap::ChunkSpec;
pub use self::heap::{Found, Purpose, Request};
use self::pool::DevicePools;
pub use self::pool::{Pool, PoolOptions};
use self::quarantine::{Effort, Freed};
pub use self::report::report_leaked_contexts;
use self::shared::Shared;
pub use self::shared::reclaim_in;
use super::Steps;
use crate::diagnostics::{origin, pool_hit, pool_miss};
use crate::error::{Result, ensure, error};

/// More than any address space holds, and small enough that no arithmetic on a size overflows.
const MAX_SIZE: usize = 1 << 56;

/// Whether `alignment` is a power of two, or 0 for any.
pub fn is_alignment(alignment: usize) -> bool {
    alignment & alignment.wrapping_sub(1) == 0
}

pub struct Usm {
    shared: Arc<Shared>,
    device_pools: Mutex<Vec<DevicePools>, rank::DevicePools>,
    /// For work that belongs to no queue.
    idle_lists: Mutex<Vec<(&'static Device, List)>, rank::Leaf>,
}

/// Memory of the adapter's own. Dropping it frees it at once, so first let its commands run.
pub struct Block {
    shared: Arc<Shared>,
    start: Address,
}

impl Block {
    pub fn start(&self) -> Address {
        self.start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let slot = self.shared.heap.lock().end(self.start, true);
        if let Some(slot) = slot {
            self.shared.release(slot);
        }
    }
}

/// Dropping it sends to the driver the memory of the [blocks](Block) that were dropped before it.
pub struct Drain(Arc<Shared>);

impl Drop for Drain {
    fn drop(&mut self) {
        self.0.surplus.drain();
    }
}

impl Usm {
    pub fn new(
        native: &Arc<level_zero::Context>,
        devices: impl IntoIterator<Item = &'static Device>,
    ) -> Self {
        let mut roots = Vec::new();
        for root in devices.into_iter().map(Device::root) {
            if !roots.contains(&root) {
                roots.push(root);
            }
        }
        let (device_pools, idle_lists) = Default::default();
        Self { shared: Shared::new(native.clone(), roots), device_pools, idle_lists }
    }

    /// Gives the address by which [`reclaim_in`] knows this context.
    pub fn set_handle(&self, address: usize) {
        self.shared.handle.store(address, Relaxed);
    }

    pub fn foreign(&self) -> &Foreign {
        &self.shared.foreign
    }

    /// Takes memory that no pool holds and that the driver has given to `device` alone, and lets its peers reach it. The
    /// program will call it by `start`.
    pub fn add_foreign_on(
        &self,
        device: &'static Device,
        role: Role,
        start: Address,
        memory: Allocation,
    ) -> Result<()> {
        let add = |memory| self.foreign().add_on(device, role, start, memory);
        peers::admit(&self.shared, Source::foreign(device, role), memory, add)
    }

    #[inline]
    pub fn roots(&self) -> &[&'static Device] {
        &self.shared.roots
    }

    /// The place in [`roots`](Self::roots) of the one whose memory `device` shares.
    pub fn root_index(&self, device: &'static Device) -> Option<usize> {
        let find = |root| self.roots().iter().position(|&own| own == root);
        find(device.root()).or_else(|| find(device.composite()?))
    }

    #[inline(always)]
    pub fn allocate(&self, request: &Request) -> Result<Address> {
        let size = request.size;
        ensure!((1..=MAX_SIZE).contains(&size), INVALID_USM_SIZE, "size cannot be {size}");
        let counted =
            (request.place.kind == MemoryKind::Shared).then(Engine::count_shared_memory).transpose()?;
        let cached = {
            let mut heap = self.shared.heap.lock();
            ensure!(
                heap.has_room(request),
                OUT_OF_DEVICE_MEMORY,
                "{size} more bytes exceed the pool's maximum"
            );
            heap.take(request)
        };
        let start = match cached {
            Some(start) => pool_hit(start),
            None => self.allocate_slowly(request)?,
        };
        if let Some(counted) = counted {
            self.shared.heap.lock().shared_blocks.push(counted);
        }
        origin::note(start.pointer().addr());
        Ok(start)
    }

    #[inline(never)]
    fn allocate_slowly(&self, request: &Request) -> Result<Address> {
        if let Purpose::Stream(Some(queue)) = request.purpose {
            let key = self.shared.heap.lock().key(request);
            if let Some(slot) = key.and_then(|key| self.shared.in_use.reuse(queue, key)) {
                return Ok(pool_hit(self.shared.heap.lock().revive(slot, request)));
            }
        }
        self.shared.reclaim(Effort::Poll)?;
        let spec = {
            let mut heap = self.shared.heap.lock();
            match heap.take(request) {
                Some(start) => return Ok(pool_hit(start)),
                None => heap.spec(request),
            }
        };
        let memory = self.find_chunk(request.place, spec)?;
        if spec.zeroed {
            let zeros = Operation::Fill { to: memory.start(), pattern: [0][..].into(), size: memory.size() };
            self.run_now(request.place.device.unwrap_or(self.roots()[0]), Steps::one(zeros))?;
        }
        peers::admit(&self.shared, Source::own(request.place), memory, |memory| {
            pool_miss(self.shared.heap.lock().add(memory, spec, request))
        })
    }

    fn find_chunk(&self, place: Place, spec: ChunkSpec) -> Result<Allocation> {
        let surplus = &self.shared.surplus;
        if let Some(memory) = surplus.take(place, spec) {
            return Ok(memory);
        }
        // Chunks are piling up, and would go on doing so if each request were a little larger than the last.
        if surplus.chunk_bytes() > 0
            && let Ok(memory) = self.new_chunk(place, spec.rounded_up())
        {
            return Ok(memory);
        }
        self.retry_when_full(|| self.new_chunk(place, spec))
    }

    fn new_chunk(&self, place: Place, spec: ChunkSpec) -> Result<Allocation> {
        if place.kind == MemoryKind::Shared {
            Engine::prepare_for_shared_memory()?;
        }
        let ChunkSpec { size, alignment, .. } = spec;
        let devices = if place.device.is_some() { place.device.as_slice() } else { self.roots() };
        let relaxed = devices.iter().any(|device| size as u64 > device.properties.maxMemAllocSize);
        let options = AllocationOptions { alignment, relaxed, ..Default::default() };
        let memory = match Allocation::new(&self.shared.native, place, size, options) {
            Err(cause) if cause.code() == level_zero::sys::ZE_RESULT_ERROR_UNSUPPORTED_SIZE => {
                return Err(error!(INVALID_USM_SIZE, "size {size} is more than the device can hold"));
            }
            result => result?,
        };
        // Old drivers ignore an alignment that they cannot give.
        let aligned = memory.start().is_aligned(alignment.max(1));
        ensure!(aligned, UNSUPPORTED_ALIGNMENT, "the driver cannot align memory to {alignment} bytes");
        if let Place { kind: MemoryKind::Device, device: Some(device) } = place {
            // A full device then fails here, and not in some later launch.
            memory.make_resident(device)?;
        }
        Ok(memory)
    }

    /// Runs `allocate`, and if memory is short gives back every cached chunk and runs it again.
    pub fn retry_when_full<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error) if error.is_out_of_memory() => {
                self.shared.reclaim(Effort::Wait)?;
                for shared in shared::contexts() {
                    let unused = shared.heap.lock().trim(None, 0);
                    shared.surplus.add_chunks(unused);
                    shared.drain(Effort::Wait);
                }
                allocate()
            }
            result => result,
        }
    }

    pub fn block(&self, place: Place, size: usize) -> Result<Block> {
        let start = self.allocate(&Request::new(place, size, Purpose::Adapter))?;
        Ok(Block { shared: self.shared.clone(), start })
    }

    /// Host memory that holds `bytes`.
    pub fn stage(&self, bytes: &[u8]) -> Result<Block> {
        let block = self.block(Place::HOST, bytes.len())?;
        self.shared.heap.lock().write(block.start, bytes);
        Ok(block)
    }

    /// Takes over an allocation of the program's, which it will then no longer free.
    pub fn adopt(&self, start: Address) -> Option<Block> {
        self.shared.heap.lock().hand_over(start).then(|| Block { shared: self.shared.clone(), start })
    }

    /// Frees the program's block at `start`, for use by others once `fence` has passed.
    #[inline(always)]
    pub fn free(&self, start: Address, fence: Fence) -> Result<()> {
        origin::forget(start.pointer().addr());
        let mut heap = self.shared.heap.lock();
        let slot = heap.end(start, false).ok_or_else(|| not_allocated(start))?;
        if fence.is_empty() {
            let chunk = heap.release(slot);
            drop(heap);
            if let Some(chunk) = chunk {
                self.shared.give_back([chunk]);
            }
        } else {
            drop(heap);
            self.shared.hold(fence, Freed::Block(slot));
        }
        Ok(())
    }

    /// The same for a block that commands may still use. An in-order `queue` may use the block again at once.
    pub fn free_in_stream(&self, start: Address, fence: Fence, queue: Option<u64>) -> Result<()> {
        origin::forget(start.pointer().addr());
        let slot = self.shared.heap.lock().end(start, false).ok_or_else(|| not_allocated(start))?;
        self.shared.hold(fence, Freed::Stream(slot, queue));
        Ok(())
    }

    /// Fails as [`free`](Self::free) would.
    pub fn check_free(&self, start: Address) -> Result<()> {
        let found =
            self.find(start).flatten().filter(|it| it.start == start && it.purpose != Purpose::Adapter);
        found.map(drop).ok_or_else(|| not_allocated(start))
    }

    /// Drops `value`, the `size` bytes of a buffer or an image, once `fence` has passed.
    pub fn retire_object(&self, value: impl Send + 'static, size: usize, fence: Fence) {
        if fence.is_empty() {
            discard(value)
        } else {
            self.shared.hold(fence, Freed::Object(Box::new(value), size))
        }
    }

    /// As [`free`](Self::free), for `size` bytes that no pool holds.
    pub fn retire_native(&self, value: impl Send + 'static, size: usize, fence: Fence) {
        self.shared.hold(fence, Freed::Native(Box::new(value), size));
    }

    /// An owner of `memory` that can be dropped without waiting for the device.
    pub fn owner_of(&self, memory: Allocation) -> impl Send + std::marker::Sync + 'static {
        self.shared.surplus.returned(memory)
    }

    pub fn drain_on_drop(&self) -> Drain {
        Drain(self.shared.clone())
    }

    /// As [`reclaim_in`], for this context.
    #[inline(always)]
    pub fn reclaim(&self) {
        if !shared::all_frees_are_complete() {
            let _ = self.shared.reclaim(Effort::Poll);
        }
    }

    /// The live block around `address`. The inner none is for memory of ours that is in no live block.
    #[inline(always)]
    pub fn find(&self, address: Address) -> Option<Option<Found>> {
        self.shared.heap.lock().find(address)
    }

    /// Where `address` lives, whoever allocated it. None for the program's ordinary memory.
    pub fn place_of(&self, address: Address) -> Result<Option<Place>> {
        match self.find(address) {
            Some(found) => Ok(found.map(|found| found.place)),
            None => Ok(self.shared.native.place_of(address)?),
        }
    }

    /// The start and size of the allocation around `address`, which is USM.
    pub fn range_of(&self, address: Address) -> Result<(Address, usize)> {
        match self.find(address).flatten() {
            Some(block) => Ok((block.start, block.size)),
            None => Ok(self.shared.native.range_of(address)?),
        }
    }

    /// Refuses a range that begins in a block of ours and runs past its end.
    pub fn check_range(&self, start: Address, size: usize, name: &str) -> Result<()> {
        if let Some(Some(block)) = self.find(start) {
            let room = block.size.saturating_sub(start.distance_from(block.start));
            ensure!(size <= room, INVALID_SIZE, "{size} bytes do not fit in the {room} that follow {name}");
        }
        Ok(())
    }

    /// For memory that has taken advice, which its next owner would not expect.
    pub fn forbid_reuse(&self, address: Address) {
        self.shared.heap.lock().forbid_reuse(address);
    }

    /// Runs steps that depend on no queue, and waits for them.
    pub fn run_now(&self, device: &'static Device, steps: Steps) -> Result<()> {
        if steps.operations.is_empty() {
            return Ok(());
        }
        let idle = {
            let mut lists = self.idle_lists.lock();
            lists.iter().position(|list| list.0 == device).map(|index| lists.swap_remove(index).1)
        };
        let options = ImmediateOptions { in_order: true, ..Default::default() };
        let mut list = idle.map_or_else(|| List::immediate(&self.shared.native, device, options), Ok)?;
        let append = |operation| list.append(Command::Operation(operation), Sync::default());
        let appended = steps.operations.iter().try_for_each(append);
        // The steps' memory goes when this returns, so even a failed wait is worth a second try.
        let finished = list.wait_until_idle().inspect_err(|_| _ = list.wait_until_idle());
        appended.and(finished)?;
        self.idle_lists.lock().push((device, list));
        Ok(())
    }
}

#[cold]
fn not_allocated(start: Address) -> crate::error::Error {
    error!(INVALID_MEM_OBJECT, "pMem {:p} is not the start of an allocation of this context", start.pointer())
}

impl Drop for Usm {
    fn drop(&mut self) {
        let _ = self.shared.reclaim(Effort::Wait);
        // What a failed wait left may hold a block, and through it the quarantine itself.
        self.shared.finished.clear();
        self.shared.in_use.clear();
        self.shared.drain(Effort::Wait);
        report::at_end(&self.shared.heap.lock());
    }
}
