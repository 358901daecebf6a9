//! A kernel's arguments, in the form that the driver reads them: an array of pointers to values.

use std::ffi::c_void;
use std::{ptr, slice};

/// How many bytes an argument's value has, or that it is local memory, or that it was never given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArgumentSize(u32);

impl ArgumentSize {
    /// Left as it stands on the native kernel, where an interoperating program may have set it.
    pub const UNSET: Self = Self(0);
    /// The value is a `usize`: how much local memory is wanted.
    pub const LOCAL: Self = Self(u32::MAX);
    pub const POINTER: Self = Self(size_of::<usize>() as u32);
    /// Sixteen times what any Intel GPU takes for all of a kernel's arguments together.
    pub const MAX_VALUE: usize = 64 << 10;

    /// `None` if no value can have that size.
    #[inline]
    pub fn value(bytes: usize) -> Option<Self> {
        (1..=Self::MAX_VALUE).contains(&bytes).then_some(Self(bytes as u32))
    }

    /// Enough for the value, and at least one. Wrapping turns local memory's mark into that one.
    #[inline]
    fn words(self) -> usize {
        (self.0.wrapping_add(7) / 8).max(1) as usize
    }

    #[inline]
    pub fn bytes(self) -> usize {
        if self == Self::LOCAL { size_of::<usize>() } else { self.0 as usize }
    }
}

/// Arguments that stay where the caller has them.
#[derive(Clone, Copy)]
pub struct ArgumentsRef<'a> {
    pub(crate) values: &'a [*const c_void],
    sizes: &'a [ArgumentSize],
    /// None is [`ArgumentSize::UNSET`].
    pub(crate) complete: bool,
}

impl<'a> ArgumentsRef<'a> {
    /// # Safety
    /// The slices are equally long, no size is unset, and each value can be read for its size during `'a`.
    #[inline]
    pub unsafe fn new(values: &'a [*const c_void], sizes: &'a [ArgumentSize]) -> Self {
        Self { values, sizes, complete: true }
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = (ArgumentSize, &'a [u8])> + ExactSizeIterator {
        // SAFETY: each value can be read for its size. An unset one is a dangling pointer to no bytes.
        let read = |(&size, &value): (&ArgumentSize, &*const c_void)| unsafe {
            (size, slice::from_raw_parts(value.cast(), size.bytes()))
        };
        self.sizes.iter().zip(self.values).map(read)
    }
}

/// The byte count that a local argument's value holds.
pub(crate) fn local_bytes(value: &[u8]) -> usize {
    value.try_into().map_or(0, usize::from_ne_bytes)
}

/// Where a value lies in the storage, and how much room it has there, in words.
#[derive(Clone, Copy, Default)]
struct Place {
    start: usize,
    room: usize,
}

/// Copies of arguments. Setting one again allocates nothing unless it has grown.
pub struct Arguments {
    /// Points into `storage`.
    values: Vec<*const c_void>,
    sizes: Vec<ArgumentSize>,
    places: Vec<Place>,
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
            places: vec![Place::default(); count],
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

    /// Sets an argument that has a value of `N` bytes already, and says whether it has.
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
            ArgumentSize::LOCAL => self.local -= u128::from(self.storage[self.places[index].start]),
            _ => {}
        }
        if size == ArgumentSize::LOCAL {
            self.local += local_bytes(value) as u128;
        }
        let words = value.len().div_ceil(size_of::<u64>());
        if words > self.places[index].room {
            // Doubling bounds the room that is abandoned when a value keeps growing.
            let place = Place { start: self.storage.len(), room: words.max(2 * self.places[index].room) };
            let moves = self.storage.capacity() < place.start + place.room;
            self.storage.resize(place.start + place.room, 0);
            self.places[index] = place;
            let base = self.storage.as_mut_ptr();
            for moved in if moves { 0..self.count() } else { index..index + 1 } {
                self.values[moved] = base.wrapping_add(self.places[moved].start).cast();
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
        self.places.clone_from(&source.places);
        self.storage.clone_from(&source.storage);
        let base = self.storage.as_mut_ptr();
        self.values.clear();
        self.values
            .extend(self.places.iter().map(|place| base.wrapping_add(place.start).cast_const().cast()));
        (self.unset, self.local) = (source.unset, source.local);
    }
}

/// A copy of a launch's arguments that is only ever replaced as a whole, in one allocation.
#[derive(Default)]
pub struct PackedArguments {
    /// Its spare capacity holds a pointer to each value, the sizes, and the values from a word each.
    words: Vec<usize>,
    count: u32,
    complete: bool,
}

impl PackedArguments {
    /// Becomes a copy of `source`, in the memory that it has if that is enough.
    #[inline]
    pub fn assign(&mut self, source: ArgumentsRef<'_>) {
        let count = source.sizes.len();
        let head = count + size_of_val(source.sizes).div_ceil(size_of::<usize>());
        if !self.pack_words(source, head) {
            self.pack_any(source, head);
        }
        (self.count, self.complete) = (count as u32, source.complete);
    }

    #[inline(always)]
    fn room_for(&mut self, words: usize) -> *mut usize {
        if self.words.capacity() < words {
            self.words = Vec::with_capacity(words);
        }
        self.words.as_mut_ptr()
    }

    /// Gives up at a value that is neither 4 nor 8 bytes long, as few are.
    #[inline(always)]
    fn pack_words(&mut self, source: ArgumentsRef<'_>, head: usize) -> bool {
        let count = source.sizes.len();
        let base = self.room_for(head + count);
        // SAFETY: there is room for the head and a word for each value, which can be read for its size.
        unsafe {
            let (sizes, words) = (base.add(count).cast::<ArgumentSize>(), base.add(head));
            for (index, (&size, &value)) in source.sizes.iter().zip(source.values).enumerate() {
                match size.0 {
                    8 => words.add(index).write(value.cast::<usize>().read_unaligned()),
                    4 => words.add(index).cast::<u32>().write(value.cast::<u32>().read_unaligned()),
                    _ => return false,
                }
                base.add(index).cast::<*const c_void>().write(words.add(index).cast());
                sizes.add(index).write(size);
            }
        }
        true
    }

    #[inline(never)]
    fn pack_any(&mut self, source: ArgumentsRef<'_>, head: usize) {
        let base =
            self.room_for(source.sizes.iter().fold(head, |total, size| total.saturating_add(size.words())));
        // SAFETY: there is room for the head and all values, each of which can be read.
        unsafe {
            let (sizes, mut next) = (base.add(source.sizes.len()).cast::<ArgumentSize>(), base.add(head));
            for (index, (size, value)) in source.iter().enumerate() {
                base.add(index).cast::<*const c_void>().write(next.cast());
                sizes.add(index).write(size);
                copy_value(value, next.cast());
                next = next.add(size.words());
            }
        }
    }

    /// Whether none is [`ArgumentSize::UNSET`].
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    #[inline]
    pub fn borrow(&self) -> ArgumentsRef<'_> {
        let (base, count) = (self.words.as_ptr(), self.count as usize);
        // SAFETY: `assign` wrote `count` pointers, and as many sizes behind them.
        let (values, sizes) = unsafe {
            (slice::from_raw_parts(base.cast(), count), slice::from_raw_parts(base.add(count).cast(), count))
        };
        ArgumentsRef { values, sizes, complete: self.complete }
    }
}

impl From<ArgumentsRef<'_>> for PackedArguments {
    #[inline]
    fn from(source: ArgumentsRef<'_>) -> Self {
        let mut arguments = Self::default();
        arguments.assign(source);
        arguments
    }
}

impl Clone for PackedArguments {
    fn clone(&self) -> Self {
        self.borrow().into()
    }
}

/// The common sizes are spelled out to spare a call to `memcpy`.
///
/// # Safety
/// `to` has room for `value`, and does not overlap it.
#[inline(always)]
unsafe fn copy_value(value: &[u8], to: *mut u8) {
    let from = value.as_ptr();
    // SAFETY: the caller's promise.
    unsafe {
        match value.len() {
            4 => ptr::copy_nonoverlapping(from, to, 4),
            8 => ptr::copy_nonoverlapping(from, to, 8),
            length => ptr::copy_nonoverlapping(from, to, length),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_value(arguments: &mut Arguments, index: usize, value: &[u8]) {
        arguments.set(index, ArgumentSize::value(value.len()).unwrap(), value);
    }

    #[test]
    fn values_survive_the_growth_of_their_neighbours() {
        let (mut arguments, mut packed) = (Arguments::new(3), PackedArguments::default());
        set_value(&mut arguments, 2, &[7; 4]);
        for length in [1, 9, 300, 5, 5000] {
            set_value(&mut arguments, 0, &vec![length as u8; length]);
            let copy = arguments.clone();
            packed.assign(copy.borrow());
            for source in [arguments.borrow(), copy.borrow(), packed.borrow(), packed.clone().borrow()] {
                let values: Vec<_> = source.iter().map(|(_, value)| value.to_vec()).collect();
                assert_eq!(values, [vec![length as u8; length], vec![], vec![7; 4]]);
                assert!(!source.complete);
            }
        }
    }

    #[test]
    fn values_of_a_word_or_half_are_packed_whole() {
        let mut arguments = Arguments::new(3);
        let values = [vec![1; 4], vec![2; 8], vec![3; 4]];
        values.iter().enumerate().for_each(|(index, value)| set_value(&mut arguments, index, value));
        let packed = PackedArguments::from(arguments.borrow());
        assert!(packed.borrow().iter().map(|(_, value)| value).eq(&values));
    }

    #[test]
    fn local_memory_is_the_sum_of_the_latest_sizes() {
        let mut arguments = Arguments::new(2);
        arguments.set(0, ArgumentSize::LOCAL, &usize::MAX.to_ne_bytes());
        arguments.set(1, ArgumentSize::LOCAL, &64usize.to_ne_bytes());
        assert_eq!(arguments.local_bytes(), usize::MAX);
        arguments.set(0, ArgumentSize::LOCAL, &32usize.to_ne_bytes());
        assert_eq!(arguments.local_bytes(), 96);
        set_value(&mut arguments, 1, &[0; 8]);
        assert_eq!(arguments.local_bytes(), 32);
        assert!(arguments.borrow().complete);
    }
}
