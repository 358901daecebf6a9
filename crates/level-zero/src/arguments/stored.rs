//! Arguments that are set one at a time.

use std::ffi::c_void;
use std::ptr;

use super::{ArgumentSize, ArgumentsRef, copy_value, local_bytes};

/// Where a value lies in the storage, and how much room it has there, in words.
#[derive(Clone, Copy, Default)]
struct Extent {
    start: usize,
    room: usize,
}

/// Copies of arguments. Setting one again allocates nothing unless it has grown.
pub struct Arguments {
    /// Points into `storage`.
    values: Vec<*const c_void>,
    sizes: Vec<ArgumentSize>,
    extents: Vec<Extent>,
    storage: Vec<u64>,
    unset: usize,
    local: u128,
}

// SAFETY: the pointers lead only into the structure's own storage.
unsafe impl Send for Arguments {}
// SAFETY: as above, and nothing changes behind a shared reference.
unsafe impl Sync for Arguments {}

impl Arguments {
    /// `count` arguments, all unset.
    pub fn new(count: usize) -> Self {
        Self {
            values: vec![ptr::dangling::<u64>().cast(); count],
            sizes: vec![ArgumentSize::UNSET; count],
            extents: vec![Extent::default(); count],
            storage: Vec::new(),
            unset: count,
            local: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    /// The local memory that the arguments ask for together.
    #[inline]
    pub fn local_bytes(&self) -> usize {
        self.local.try_into().unwrap_or(usize::MAX)
    }

    /// # Panics
    /// If there is no such argument, or `value` does not have `size`.
    pub fn set(&mut self, index: usize, size: ArgumentSize, value: &[u8]) {
        assert_eq!(size.bytes(), value.len());
        if self.sizes[index] != size || size == ArgumentSize::LOCAL {
            self.retype(index, size, value);
        }
        // SAFETY: `retype` gave the argument room for `size` in `storage`, which `&mut` makes ours.
        unsafe { copy_value(value, self.values[index].cast_mut().cast()) }
    }

    /// Sets an argument whose present value has `N` bytes too. Otherwise it does nothing and returns false.
    #[inline(always)]
    pub fn overwrite<const N: usize>(&mut self, index: usize, value: [u8; N]) -> bool {
        let fits = self.sizes.get(index).is_some_and(|&size| Some(size) == ArgumentSize::value(N));
        if fits {
            // SAFETY: there are as many values as sizes, and each has room for its size in `storage`.
            unsafe { self.values.get_unchecked(index).cast_mut().cast::<[u8; N]>().write(value) };
        }
        fits
    }

    #[inline(never)]
    fn retype(&mut self, index: usize, size: ArgumentSize, value: &[u8]) {
        match std::mem::replace(&mut self.sizes[index], size) {
            ArgumentSize::UNSET => self.unset -= 1,
            ArgumentSize::LOCAL => self.local -= u128::from(self.storage[self.extents[index].start]),
            _ => {}
        }
        self.unset += usize::from(size == ArgumentSize::UNSET);
        if size == ArgumentSize::LOCAL {
            self.local += local_bytes(value) as u128;
        }
        let words = value.len().div_ceil(size_of::<u64>());
        if words > self.extents[index].room {
            // Doubling bounds the room that is abandoned when a value keeps growing.
            let extent = Extent { start: self.storage.len(), room: words.max(2 * self.extents[index].room) };
            let moves = self.storage.capacity() < extent.start + extent.room;
            self.storage.resize(extent.start + extent.room, 0);
            self.extents[index] = extent;
            let base = self.storage.as_mut_ptr();
            for moved in if moves { 0..self.count() } else { index..index + 1 } {
                self.values[moved] = base.wrapping_add(self.extents[moved].start).cast();
            }
        }
    }

    #[inline]
    pub fn borrow(&self) -> ArgumentsRef<'_> {
        ArgumentsRef { values: &self.values, sizes: &self.sizes, complete: self.unset == 0 }
    }
}

impl Clone for Arguments {
    fn clone(&self) -> Self {
        let mut copy = Self::new(0);
        copy.clone_from(self);
        copy
    }

    #[inline]
    fn clone_from(&mut self, source: &Self) {
        self.sizes.clone_from(&source.sizes);
        self.extents.clone_from(&source.extents);
        self.storage.clone_from(&source.storage);
        let base = self.storage.as_mut_ptr();
        self.values.clear();
        self.values
            .extend(self.extents.iter().map(|extent| base.wrapping_add(extent.start).cast_const().cast()));
        (self.unset, self.local) = (source.unset, source.local);
    }
}
