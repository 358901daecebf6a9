//! The arguments of a launch that is kept for later.

use std::ffi::c_void;
use std::slice;

use super::{ArgumentSize, ArgumentsRef, copy_value};

/// A copy of a launch's arguments that is only ever replaced as a whole, in one allocation.
#[derive(Default)]
pub struct PackedArguments {
    /// Always empty. Its capacity holds a pointer to each value, then the sizes, then the word-aligned values.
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

    /// Packs values of 4 or 8 bytes, which most are. Returns false if there is one of another size.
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
