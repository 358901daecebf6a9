//! A kernel's arguments, in the form that the driver reads them: an array of pointers to values.

mod log;
mod packed;
mod stored;

use std::ffi::c_void;
use std::{ptr, slice};

use self::log::could_be_address;
pub use self::log::{ArgumentLog, LogPosition, LoggedArgument, LoggedArguments};
pub use self::packed::PackedArguments;
pub use self::stored::Arguments;

/// How many bytes an argument's value has, or that it is local memory, or that it was never given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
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

    /// The 8-byte words that the value takes, and at least one. For `LOCAL` the sum wraps, which gives one.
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

    /// Whether none is [`ArgumentSize::UNSET`].
    #[inline]
    pub fn is_complete(self) -> bool {
        self.complete
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = (ArgumentSize, &'a [u8])> + ExactSizeIterator {
        // SAFETY: each value can be read for its size. An unset one is a dangling pointer to no bytes.
        let read = |(&size, &value): (&ArgumentSize, &*const c_void)| unsafe {
            (size, slice::from_raw_parts(value.cast(), size.bytes()))
        };
        self.sizes.iter().zip(self.values).map(read)
    }

    /// The values that could be addresses.
    #[inline]
    pub fn addresses(self) -> impl Iterator<Item = usize> {
        let words = self.iter().filter_map(|(_, value)| value.try_into().ok().map(usize::from_ne_bytes));
        words.filter(|&word| could_be_address(word))
    }
}

/// The byte count that a local argument's value holds.
pub(crate) fn local_bytes(value: &[u8]) -> usize {
    value.try_into().map_or(0, usize::from_ne_bytes)
}

/// Copies the common sizes without a call to `memcpy`.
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
    fn an_argument_that_is_unset_again_counts_as_unset() {
        let mut arguments = Arguments::new(2);
        set_value(&mut arguments, 0, &[0; 8]);
        arguments.set(0, ArgumentSize::UNSET, &[]);
        set_value(&mut arguments, 0, &[0; 8]);
        assert!(!arguments.borrow().complete, "the driver would read through the second pointer");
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
