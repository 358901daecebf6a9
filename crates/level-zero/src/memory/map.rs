//! The memory that this process has been given through us, by address, and the latest changes to it.
//!
//! A recorded list points to the driver's own record of each allocation that it names. The driver follows those
//! pointers whenever the list is submitted, and when a launch's pointer argument is patched. So a list is usable only
//! while those very allocations live, even if their addresses come back.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use threading::{RwLock, RwLockReadGuard, rank};

use super::Place;
use crate::Address;

/// A list that is not used during this many changes is recorded again, which costs little beside them.
const REMEMBERED_CHANGES: usize = 2048;

static MAP: RwLock<Contents, rank::MemoryMap> =
    RwLock::new(Contents { entries: BTreeMap::new(), changes: VecDeque::new() });
/// The number of changes so far.
static GENERATION: AtomicU64 = AtomicU64::new(0);
static IMAGE_HANDLES: AtomicUsize = AtomicUsize::new(0);

struct Contents {
    entries: BTreeMap<usize, Mapped>,
    changes: VecDeque<MemoryChange>,
}

#[derive(Clone)]
pub struct Mapped {
    /// `None` for the handle of an image or a sampler.
    pub place: Option<Place>,
    pub range: Range<usize>,
}

/// Addresses that were allocated or mapped, or that were freed or unmapped.
pub struct MemoryChange {
    pub range: Range<usize>,
    pub is_free: bool,
}

fn range(start: Address, size: usize) -> Range<usize> {
    let start = start.pointer().addr();
    start..start.saturating_add(size)
}

impl Contents {
    fn find(&self, address: usize) -> Option<&Mapped> {
        let (_, before) = self.entries.range(..=address).next_back()?;
        before.range.contains(&address).then_some(before)
    }

    fn note(&mut self, change: MemoryChange) {
        if self.changes.len() == REMEMBERED_CHANGES {
            self.changes.pop_front();
        }
        self.changes.push_back(change);
        GENERATION.fetch_add(1, Release);
    }
}

/// The map, locked. Nothing in it is freed meanwhile.
pub struct MemoryMap(RwLockReadGuard<'static, Contents>);

impl MemoryMap {
    pub fn lock() -> Self {
        Self(MAP.read())
    }

    /// Grows with every change.
    #[inline]
    pub fn generation() -> u64 {
        GENERATION.load(Acquire)
    }

    /// Whether the process has an image or a sampler.
    #[inline]
    pub fn has_images() -> bool {
        IMAGE_HANDLES.load(Relaxed) > 0
    }

    pub fn find(&self, address: usize) -> Option<&Mapped> {
        self.0.find(address)
    }

    /// The changes after `generation`, or `None` if that is too long ago to tell.
    #[inline]
    pub fn changes_since(&self, generation: u64) -> Option<impl Iterator<Item = &MemoryChange>> {
        let first = self.0.changes.len().checked_sub((Self::generation() - generation) as usize)?;
        Some(self.0.changes.range(first..))
    }

    pub(crate) fn insert(start: Address, size: usize, place: Place) {
        let (mut map, range) = (MAP.write(), range(start, size));
        map.entries.insert(range.start, Mapped { place: Some(place), range: range.clone() });
        map.note(MemoryChange { range, is_free: false });
    }

    /// Has to come before the driver is told. It forgets the whole of each entry that the range touches.
    pub(crate) fn remove(start: Address, size: usize) {
        let (mut map, range) = (MAP.write(), range(start, size));
        let first = map.find(range.start).map_or(range.start, |around| around.range.start);
        while let Some((&start, _)) = map.entries.range(first..range.end).next() {
            map.entries.remove(&start);
        }
        map.note(MemoryChange { range, is_free: true });
    }
}

/// The entry of an image's or a sampler's handle. It has to be dropped before the native object is destroyed.
pub(crate) struct MapEntry(usize);

impl MapEntry {
    pub fn of_handle<T>(handle: *mut T) -> Option<Self> {
        let start = handle.addr();
        MAP.write().entries.insert(start, Mapped { place: None, range: start..start + 1 });
        IMAGE_HANDLES.fetch_add(1, Relaxed);
        Some(Self(start))
    }
}

impl Drop for MapEntry {
    fn drop(&mut self) {
        MAP.write().entries.remove(&self.0);
        IMAGE_HANDLES.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_forgets_what_it_touches_and_old_changes_give_no_answer() {
        // SAFETY: no command names these addresses.
        let at = |address| unsafe { Address::new(std::ptr::without_provenance(address)) };
        [100, 110, 120].into_iter().for_each(|start| MemoryMap::insert(at(start), 10, Place::HOST));
        let before = MemoryMap::generation();
        MemoryMap::remove(at(105), 10);
        let map = MemoryMap::lock();
        assert_eq!([100, 119, 120, 130].map(|it| map.find(it).is_some()), [false, false, true, false]);
        assert!(map.changes_since(before).unwrap().map(|it| (it.range.start, it.is_free)).eq([(105, true)]));
        drop(map);
        (0..REMEMBERED_CHANGES).for_each(|_| MemoryMap::remove(at(200), 10));
        let remembered = |generation| MemoryMap::lock().changes_since(generation).is_some();
        assert_eq!([remembered(before), remembered(before + 1)], [false, true]);
    }
}
