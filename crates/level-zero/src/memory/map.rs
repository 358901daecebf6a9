//! The memory that this process has allocated through us, by address.
//!
//! A recorded list points to the driver's own record of each allocation that it names, and follows those pointers
//! whenever it is submitted. So it is usable only while those very allocations live, even if their addresses come back.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use threading::{RwLock, RwLockReadGuard, rank};

use super::Place;

static MAP: RwLock<BTreeMap<usize, Mapped>, rank::MemoryMap> = RwLock::new(BTreeMap::new());
static GENERATION: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy)]
pub struct Mapped {
    /// Greater than that of any earlier entry.
    pub id: u64,
    /// `None` for the handle of an image or a sampler.
    pub place: Option<Place>,
    start: usize,
    end: usize,
}

impl Mapped {
    #[inline]
    pub fn contains(&self, address: usize) -> bool {
        (self.start..self.end).contains(&address)
    }
}

/// The map, locked. Nothing in it is freed meanwhile.
pub struct MemoryMap(RwLockReadGuard<'static, BTreeMap<usize, Mapped>>);

impl MemoryMap {
    pub fn lock() -> Self {
        Self(MAP.read())
    }

    /// Grows whenever an address may have come to mean something else. It is never 0.
    #[inline]
    pub fn generation() -> u64 {
        GENERATION.load(Acquire)
    }

    /// For a change that has no entry, such as an import or a virtual mapping.
    pub(crate) fn note_change() -> u64 {
        GENERATION.fetch_add(1, Release)
    }

    pub fn find(&self, address: usize) -> Option<Mapped> {
        self.0
            .range(..=address)
            .next_back()
            .map(|(_, &mapped)| mapped)
            .filter(|mapped| mapped.contains(address))
    }
}

/// An entry of the map. It has to be dropped before the native object is destroyed.
pub(crate) struct MapEntry(usize);

impl MapEntry {
    pub fn new(start: usize, size: usize, place: Option<Place>) -> Self {
        let mut map = MAP.write();
        map.insert(start, Mapped { id: MemoryMap::note_change(), place, start, end: start + size });
        Self(start)
    }

    pub fn of_handle<T>(handle: *mut T) -> Option<Self> {
        Some(Self::new(handle.addr(), 1, None))
    }
}

impl Drop for MapEntry {
    fn drop(&mut self) {
        let mut map = MAP.write();
        map.remove(&self.0);
        MemoryMap::note_change();
    }
}
