//! The table of allocations.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use level_zero_sys::*;
use parking_lot::{Mutex, RwLock};

use super::device::{self, Device};
use super::host_cache;
use super::usage::Usage;
use crate::ffi::Handle;
use crate::mapping::Source;
use crate::referee::Rule;
use crate::share::Ticket;
use crate::{INVALID, Result};

pub struct Allocation {
    pub base: usize,
    pub size: usize,
    pub kind: ze_memory_type_t,
    pub device: Option<&'static Handle<Device>>,
    pub id: u64,
    pub usage: Arc<Usage>,
    /// Where another process can find it.
    pub source: Option<Source>,
    /// Made when its IPC handle is first asked for.
    pub ticket: Mutex<Option<Ticket>>,
    /// Whether it is physical memory in a reservation, where a command may run on into the next.
    pub is_window: bool,
    /// A bit for each card on which it was made resident.
    pub resident: AtomicU32,
}

/// What keeps an allocation's memory in existence.
type Backing = Box<dyn Any + Send + Sync>;

static TABLE: RwLock<BTreeMap<usize, (Arc<Allocation>, Backing)>> = RwLock::new(BTreeMap::new());

/// The shared allocations among them, by address.
pub static SHARED: RwLock<BTreeMap<usize, Arc<Allocation>>> = RwLock::new(BTreeMap::new());

/// The sizes of imported ranges of ordinary memory, by address.
pub static IMPORTS: RwLock<BTreeMap<usize, usize>> = RwLock::new(BTreeMap::new());

impl Allocation {
    pub fn new(base: usize, size: usize, kind: ze_memory_type_t, device: Option<&Device>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (id, usage) = (NEXT_ID.fetch_add(1, Relaxed), Usage::new(Rule::MemoryInUse, "an allocation"));
        Self {
            base,
            size,
            kind,
            device: device.map(Device::handle),
            id,
            usage,
            source: None,
            ticket: Mutex::default(),
            is_window: false,
            resident: 0.into(),
        }
    }

    pub fn register(self, backing: impl Any + Send + Sync) {
        let allocation = Arc::new(self);
        if allocation.kind == ZE_MEMORY_TYPE_SHARED {
            SHARED.write().insert(allocation.base, allocation.clone());
        }
        TABLE.write().insert(allocation.base, (allocation, Box::new(backing)));
    }

    pub fn was_made_resident(&self, card: u32) -> bool {
        self.resident.load(Relaxed) & (1 << card) != 0
    }

    /// Its card, if it is device memory that a program has to make resident before `card` uses it. The driver
    /// itself does that for mapped virtual memory.
    pub fn peer_of(&self, card: u32) -> Option<u32> {
        let owner = self.device?.card.index;
        (self.kind == ZE_MEMORY_TYPE_DEVICE && !self.is_window && owner != card).then_some(owner)
    }

    /// Whether a kernel on `card` with these flags finds it in place without having it as an argument.
    pub fn is_resident_for(&self, card: u32, indirect: ze_kernel_indirect_access_flags_t) -> bool {
        let needed = match self.kind {
            ZE_MEMORY_TYPE_HOST => ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST,
            ZE_MEMORY_TYPE_SHARED => ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED,
            _ => ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE,
        };
        indirect & needed != 0 || self.was_made_resident(card)
    }

    /// Refuses a command on `card` that touches another card's memory without peer access.
    pub fn check_reachable(&self, card: u32) -> Result {
        match self.device.map(|device| device.card.index) {
            Some(owner) if self.kind == ZE_MEMORY_TYPE_DEVICE && !device::are_peers(card, owner) => {
                let detail = format!("device {card} uses memory of device {owner}");
                Rule::PeerMemory.refuse(INVALID, detail)
            }
            _ => Ok(()),
        }
    }
}

/// The allocation that holds `address`.
pub fn find(address: usize) -> Option<Arc<Allocation>> {
    let table = TABLE.read();
    let (_, (allocation, _)) = table.range(..=address).next_back()?;
    (address - allocation.base < allocation.size).then(|| allocation.clone())
}

/// Takes the allocation at `base` out of the table. Its memory goes once no pending command uses it.
pub fn remove(base: usize) -> Result {
    let (allocation, backing) = TABLE.write().remove(&base).ok_or(INVALID)?;
    SHARED.write().remove(&base);
    allocation.ticket.lock().take();
    host_cache::write_back();
    allocation.usage.destroy_later(backing);
    Ok(())
}

/// Removes the allocation at `base`, which no pending command may use when the program does what `verb` says.
pub fn free(base: usize, verb: &str) -> Result {
    find(base).filter(|found| found.base == base).ok_or(INVALID)?.usage.expect_idle(verb);
    remove(base)
}

/// Whether the device knows `address`, from an allocation or from an import of ordinary memory.
pub fn is_known(address: usize) -> bool {
    find(address).is_some() || import_holding(address).is_some()
}

/// The start of the imported range that holds `address`.
pub fn import_holding(address: usize) -> Option<usize> {
    IMPORTS
        .read()
        .range(..=address)
        .next_back()
        .filter(|&(base, size)| address - base < *size)
        .map(|(&base, _)| base)
}

/// Checks a command's access to a range, and gives the allocations that it uses: none for ordinary memory.
pub fn access(address: usize, size: usize, card: u32) -> Result<Vec<Arc<Allocation>>> {
    if address == 0 {
        return Err(ZE_RESULT_ERROR_INVALID_NULL_POINTER);
    }
    let mut used = Vec::new();
    let (mut next, mut room) = (find(address), 0);
    while let Some(allocation) = next {
        allocation.check_reachable(card)?;
        used.push(allocation.clone());
        let end = allocation.base + allocation.size;
        room = end - address;
        next =
            (allocation.is_window && size > room).then(|| find(end)).flatten().filter(|next| next.is_window);
    }
    if !used.is_empty() && size > room {
        let detail =
            format!("a command touches {size} bytes at {address:#x}, where the allocation has {room}");
        return Rule::OutOfBounds.refuse(INVALID, detail);
    }
    Ok(used)
}

pub fn live_allocations() -> u64 {
    TABLE.read().len() as u64
}

pub fn live_bytes() -> u64 {
    TABLE.read().values().map(|(allocation, _)| allocation.size as u64).sum()
}

/// The bytes of other cards' memory that were made resident on `card`.
pub fn peer_bytes(card: u32) -> u64 {
    let table = TABLE.read();
    let foreign = table.values().map(|(allocation, _)| allocation).filter(|it| it.peer_of(card).is_some());
    foreign.filter(|it| it.was_made_resident(card)).map(|it| it.size as u64).sum()
}
