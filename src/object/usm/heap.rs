//! The bookkeeping of a context's memory. Nothing here calls the driver or waits.
//!
//! A *chunk* is one allocation of the driver, cut into equal *blocks*. A *bin* lists the chunks that
//! have a free block, for one pool, place and block size. A block is free, live, or in between as a
//! [`Slot`]: given up by the program, but perhaps still in use on a device.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use level_zero::{Address, Allocation, MemoryKind, Place, SharedMemory};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::config::usm::Limits;

/// The unit of memory compression on recent GPUs, and a multiple of every cache line: two blocks never
/// share either.
const MIN_BLOCK: usize = 512;
/// Every driver can align a chunk to a GPU page.
const MAX_POOLED_ALIGNMENT: usize = 64 << 10;
/// Stream-ordered allocations are pooled up to this size, beyond which rounding would waste too much.
const MAX_STREAM_ORDERED_BLOCK: usize = 1 << 30;

pub type PoolId = usize;
type ChunkId = usize;

/// The pool of whatever names none.
pub const DEFAULT_POOL: PoolId = 0;

#[derive(Clone, Copy)]
pub struct Request {
    pub pool: PoolId,
    pub place: Place,
    pub size: usize,
    /// A power of two, or 0.
    pub alignment: usize,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Program,
    /// The program's, allocated in the order of this in-order queue if there is one.
    Stream(Option<u64>),
    /// A buffer, or staging memory.
    Adapter,
}

impl Request {
    pub fn new(place: Place, size: usize, purpose: Purpose) -> Self {
        Self { pool: DEFAULT_POOL, place, size, alignment: 0, purpose }
    }
}

/// Blocks with equal keys can stand in for each other.
#[derive(Clone, Copy, PartialEq)]
pub struct BinKey {
    pool: PoolId,
    place: Place,
    block: usize,
}

impl Eq for BinKey {}

impl Hash for BinKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let device = self.place.device.map_or(0, |device| std::ptr::from_ref(device).addr());
        state.write_usize(device ^ self.block.rotate_left(32) ^ (self.pool << 2) ^ self.place.kind as usize);
    }
}

/// What to ask of the driver for a request that no bin can serve.
#[derive(Clone, Copy)]
pub struct ChunkSpec {
    pub size: usize,
    pub alignment: usize,
    pub zeroed: bool,
    key: BinKey,
    pooled: bool,
}

impl ChunkSpec {
    /// The same with the size of a block, so that the chunk can later serve any request of about its size.
    pub fn rounded_up(self) -> Self {
        if self.pooled { self } else { Self { size: block_size(self.size), ..self } }
    }
}

/// A chunk that the heap has let go.
pub struct UnusedChunk {
    pub memory: Allocation,
    pub place: Place,
    pub reusable: bool,
}

struct Chunk {
    memory: Allocation,
    key: BinKey,
    blocks: usize,
    free: Vec<Address>,
    /// Whether it may be kept once all its blocks are free.
    pooled: bool,
    /// Its next owner would not expect the advice, so it gets none.
    took_advice: bool,
    /// Its place in its bin, while it has a free block.
    position: usize,
}

#[derive(Default)]
struct Bin {
    open: Vec<ChunkId>,
    /// How many of them are wholly free.
    unused: usize,
}

struct Live {
    chunk: ChunkId,
    size: usize,
    purpose: Purpose,
}

/// A block that is neither live nor free.
#[must_use]
pub struct Slot {
    chunk: ChunkId,
    start: Address,
    pub key: BinKey,
}

impl Slot {
    pub fn size(&self) -> usize {
        self.key.block
    }
}

/// A number of bytes, and the most that it has been.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub now: usize,
    pub peak: usize,
}

impl Gauge {
    fn add(&mut self, bytes: usize) {
        self.now += bytes;
        self.peak = self.peak.max(self.now);
    }

    pub fn reset_peak(&mut self, bytes: usize) {
        self.peak = bytes.max(self.now);
    }
}

#[derive(Default)]
pub struct PoolState {
    pub limits: Limits,
    /// Whether its chunks start as zeros.
    pub zeroed: bool,
    /// How many unused bytes it keeps, if the program has said. Otherwise its limits decide.
    pub threshold: Option<usize>,
    /// A bound on `used`, or 0.
    pub max_size: usize,
    /// The address of its UR handle. 0 for the default pool, and once the handle is gone.
    pub handle: usize,
    /// What it has from the driver.
    pub reserved: Gauge,
    pub used: Gauge,
    cached: usize,
    closed: bool,
}

impl PoolState {
    pub fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }
}

/// A live block, as [`Heap::find`] describes it.
#[derive(Clone, Copy)]
pub struct Found {
    pub start: Address,
    pub size: usize,
    pub place: Place,
    pub purpose: Purpose,
    pub pool_handle: usize,
}

pub struct Heap {
    pub pools: Slab<PoolState>,
    chunks: Slab<Chunk>,
    by_address: BTreeMap<Address, ChunkId>,
    bins: FxHashMap<BinKey, Bin>,
    live: FxHashMap<Address, Live>,
    /// One for each live block of shared memory.
    pub shared_blocks: Vec<SharedMemory>,
}

/// Rounds up to one of eight sizes in each doubling. The result keeps any alignment that `size` has.
#[inline]
fn block_size(size: usize) -> usize {
    let step = (1 << size.ilog2() >> 3).max(MIN_BLOCK);
    (size + step - 1) & !(step - 1)
}

impl Heap {
    pub fn new(limits: Limits) -> Self {
        let mut pools = Slab::new();
        pools.insert(PoolState::new(limits));
        let (chunks, by_address, bins, live, shared_blocks) = Default::default();
        Self { pools, chunks, by_address, bins, live, shared_blocks }
    }

    /// The bin that serves `request`, if it is pooled.
    #[inline(always)]
    pub fn key(&self, request: &Request) -> Option<BinKey> {
        let Request { pool, place, size, alignment, purpose } = *request;
        let limits = &self.pools[pool].limits;
        let largest = match purpose {
            Purpose::Stream(_) => MAX_STREAM_ORDERED_BLOCK,
            _ => limits.of(place.kind).max_pooled,
        };
        let mask = alignment.saturating_sub(1);
        let pooled = limits.enabled && size <= largest && alignment <= MAX_POOLED_ALIGNMENT;
        pooled.then(|| BinKey { pool, place, block: block_size((size + mask) & !mask) })
    }

    /// Whether the pool's maximum size leaves room for `request`.
    #[inline]
    pub fn has_room(&self, request: &Request) -> bool {
        let pool = &self.pools[request.pool];
        pool.max_size == 0 || pool.used.now + request.size <= pool.max_size
    }

    /// Serves `request` from its bin.
    #[inline(always)]
    pub fn take(&mut self, request: &Request) -> Option<Address> {
        let key = self.key(request)?;
        let bin = self.bins.get_mut(&key)?;
        let id = *bin.open.last()?;
        let chunk = &mut self.chunks[id];
        if chunk.free.len() == chunk.blocks {
            bin.unused -= 1;
            self.pools[key.pool].cached -= chunk.memory.size();
        }
        let start = chunk.free.pop()?;
        if chunk.free.is_empty() {
            bin.open.pop();
        }
        Some(self.revive(Slot { chunk: id, start, key }, request))
    }

    /// Makes a slot live, as the answer to `request`.
    #[inline(always)]
    pub fn revive(&mut self, slot: Slot, request: &Request) -> Address {
        self.pools[slot.key.pool].used.add(request.size);
        self.live
            .insert(slot.start, Live { chunk: slot.chunk, size: request.size, purpose: request.purpose });
        slot.start
    }

    pub fn spec(&self, request: &Request) -> ChunkSpec {
        let Request { pool, place, size, alignment, .. } = *request;
        let state = &self.pools[pool];
        let zeroed = state.zeroed;
        let Some(key) = self.key(request) else {
            return ChunkSpec {
                size,
                alignment,
                zeroed,
                key: BinKey { pool, place, block: size },
                pooled: false,
            };
        };
        let blocks = (state.limits.of(place.kind).min_chunk / key.block).max(1);
        let alignment = (1 << key.block.trailing_zeros()).min(MAX_POOLED_ALIGNMENT);
        ChunkSpec { size: blocks * key.block, alignment, zeroed, key, pooled: true }
    }

    /// Adds the chunk that `spec` asked for, or a larger one, and serves `request` from it.
    pub fn add(&mut self, memory: Allocation, spec: ChunkSpec, request: &Request) -> Address {
        let (start, key, blocks) = (memory.start(), spec.key, spec.size / spec.key.block);
        let mut free = Vec::with_capacity(blocks);
        free.extend((1..blocks).rev().map(|index| start.offset(index * key.block)));
        self.pools[key.pool].reserved.add(memory.size());
        let id = self.chunks.insert(Chunk {
            memory,
            key,
            blocks,
            free,
            pooled: spec.pooled,
            took_advice: false,
            position: 0,
        });
        self.by_address.insert(start, id);
        if blocks > 1 {
            let bin = self.bins.entry(key).or_default();
            self.chunks[id].position = bin.open.len();
            bin.open.push(id);
        }
        self.revive(Slot { chunk: id, start, key }, request)
    }

    /// Ends the life of the block that begins at `start`, if it belongs to the adapter when `own` is true, or
    /// to the program when it is false.
    #[inline(always)]
    pub fn end(&mut self, start: Address, own: bool) -> Option<Slot> {
        let live = self.live.remove(&start)?;
        if (live.purpose == Purpose::Adapter) != own {
            self.live.insert(start, live);
            return None;
        }
        let key = self.chunks[live.chunk].key;
        self.pools[key.pool].used.now -= live.size;
        if key.place.kind == MemoryKind::Shared {
            self.shared_blocks.pop();
        }
        Some(Slot { chunk: live.chunk, start, key })
    }

    /// Frees a slot. Gives its chunk if that is not worth keeping.
    #[inline(always)]
    pub fn release(&mut self, slot: Slot) -> Option<UnusedChunk> {
        let chunk = &mut self.chunks[slot.chunk];
        chunk.free.push(slot.start);
        let (was_full, unused) = (chunk.free.len() == 1, chunk.free.len() == chunk.blocks);
        if !was_full && !unused {
            return None;
        }
        let bin = self.bins.entry(slot.key).or_default();
        if was_full {
            chunk.position = bin.open.len();
            bin.open.push(slot.chunk);
        }
        if !unused {
            return None;
        }
        let pool = &mut self.pools[slot.key.pool];
        bin.unused += 1;
        pool.cached += chunk.memory.size();
        let within_limits = bin.unused <= pool.limits.of(slot.key.place.kind).capacity
            && pool.cached <= pool.limits.max_cached;
        let keep = chunk.pooled
            && !chunk.took_advice
            && !pool.closed
            && pool.threshold.map_or(within_limits, |most| pool.cached <= most);
        (!keep).then(|| self.remove(slot.chunk))
    }

    /// Forgets a wholly free chunk.
    fn remove(&mut self, id: ChunkId) -> UnusedChunk {
        let Chunk { memory, key, position, took_advice, .. } = self.chunks.remove(id);
        self.by_address.remove(&memory.start());
        let bin = self.bins.entry(key).or_default();
        bin.unused -= 1;
        bin.open.swap_remove(position);
        if let Some(&moved) = bin.open.get(position) {
            self.chunks[moved].position = position;
        } else if bin.open.is_empty() {
            self.bins.remove(&key);
        }
        let pool = &mut self.pools[key.pool];
        pool.cached -= memory.size();
        pool.reserved.now -= memory.size();
        self.forget_if_finished(key.pool);
        UnusedChunk { memory, place: key.place, reusable: !took_advice }
    }

    fn forget_if_finished(&mut self, pool: PoolId) {
        if self.pools.get(pool).is_some_and(|state| state.closed && state.reserved.now == 0) {
            self.pools.remove(pool);
        }
    }

    /// Gives up the unused chunks of one pool or of all, as far as each pool still reserves `keep` bytes.
    pub fn trim(&mut self, pool: Option<PoolId>, keep: usize) -> Vec<UnusedChunk> {
        self.remove_unused(pool, |state, size| state.reserved.now - size >= keep)
    }

    /// Gives up the unused chunks that the new threshold has no room for.
    pub fn set_threshold(&mut self, pool: PoolId, bytes: usize) -> Vec<UnusedChunk> {
        self.pools[pool].threshold = Some(bytes);
        self.remove_unused(Some(pool), |state, _| state.cached > bytes)
    }

    /// `is_spare` decides for each unused chunk, from its pool's state and its size.
    fn remove_unused(
        &mut self,
        pool: Option<PoolId>,
        is_spare: impl Fn(&PoolState, usize) -> bool,
    ) -> Vec<UnusedChunk> {
        let unused = |(id, chunk): (ChunkId, &Chunk)| {
            let chosen = chunk.free.len() == chunk.blocks && pool.is_none_or(|pool| pool == chunk.key.pool);
            chosen.then_some((id, chunk.key.pool, chunk.memory.size()))
        };
        let unused: Vec<_> = self.chunks.iter().filter_map(unused).collect();
        let spare = |(id, pool, size): (ChunkId, PoolId, usize)| {
            is_spare(&self.pools[pool], size).then(|| self.remove(id))
        };
        unused.into_iter().filter_map(spare).collect()
    }

    /// Ends a pool. Chunks that are still in use go when their last block does.
    pub fn close(&mut self, pool: PoolId) -> Vec<UnusedChunk> {
        let unused = self.trim(Some(pool), 0);
        (self.pools[pool].closed, self.pools[pool].handle) = (true, 0);
        self.forget_if_finished(pool);
        unused
    }

    #[inline(always)]
    fn chunk_around(&self, address: Address) -> Option<ChunkId> {
        let (&start, &id) = self.by_address.range(..=address).next_back()?;
        (address.distance_from(start) < self.chunks[id].memory.size()).then_some(id)
    }

    /// The live block around `address`. The inner none is for memory of ours that is in no live block.
    #[inline(always)]
    pub fn find(&self, address: Address) -> Option<Option<Found>> {
        // Most addresses that a program asks about are the starts of blocks, which need no search.
        if let Some(found) = self.block_at(address) {
            return Some(Some(found));
        }
        let Chunk { memory, key, .. } = &self.chunks[self.chunk_around(address)?];
        let offset = address.distance_from(memory.start()) / key.block * key.block;
        Some(self.block_at(memory.start().offset(offset)))
    }

    #[inline(always)]
    fn block_at(&self, start: Address) -> Option<Found> {
        let &Live { chunk, size, purpose, .. } = self.live.get(&start)?;
        let BinKey { place, pool, .. } = self.chunks[chunk].key;
        Some(Found { start, size, place, purpose, pool_handle: self.pools[pool].handle })
    }

    /// Makes a block of the program's the adapter's own, if there is one at `start`.
    pub fn hand_over(&mut self, start: Address) -> bool {
        let live = self.live.get_mut(&start).filter(|live| live.purpose != Purpose::Adapter);
        live.map(|live| live.purpose = Purpose::Adapter).is_some()
    }

    /// Stores `bytes` in the host block at `start`.
    pub fn write(&mut self, start: Address, bytes: &[u8]) {
        let memory = &mut self.chunks[self.live[&start].chunk].memory;
        memory.write(start.distance_from(memory.start()), bytes);
    }

    /// Sends the chunk around `address` back to the driver once it is unused.
    pub fn forbid_reuse(&mut self, address: Address) {
        if let Some(id) = self.chunk_around(address) {
            self.chunks[id].took_advice = true;
        }
    }

    pub fn chunks(&self) -> impl Iterator<Item = (Place, &Allocation)> {
        self.chunks.iter().map(|(_, chunk)| (chunk.key.place, &chunk.memory))
    }

    /// The program's live blocks.
    pub fn allocations(&self) -> impl Iterator<Item = (Address, usize, MemoryKind)> {
        let blocks = self.live.iter().filter(|(_, live)| live.purpose != Purpose::Adapter);
        blocks.map(|(&start, live)| (start, live.size, self.chunks[live.chunk].key.place.kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_aligned_like_its_size_and_wastes_at_most_an_eighth() {
        for size in (1..20_000).chain((12..30).flat_map(|bits| [(1 << bits) + 1, 3 << bits])) {
            let block = block_size(size);
            assert!((size..size + (size / 8).max(MIN_BLOCK) + 1).contains(&block), "{size} became {block}");
            assert!(block.trailing_zeros() >= size.trailing_zeros().max(MIN_BLOCK.ilog2()));
        }
    }
}
