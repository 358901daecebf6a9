//! The arguments of many launches, one after another, in a form that is cheap to compare.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use super::{ArgumentSize, ArgumentsRef, local_bytes};

/// Each value takes whole words and is padded with zeros, so equal arguments are equal memory.
#[derive(Default)]
pub struct ArgumentLog {
    sizes: Vec<u32>,
    words: Vec<u64>,
}

/// A place between two arguments of a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogPosition {
    arguments: u32,
    words: u32,
}

impl LogPosition {
    /// The size of the values before it.
    pub fn bytes(self) -> usize {
        self.words as usize * size_of::<u64>()
    }
}

impl ArgumentLog {
    /// Appends a launch's arguments, and returns a hash of the local memory that they ask for.
    ///
    /// # Panics
    /// If one of them is unset.
    #[inline(always)]
    pub fn push(&mut self, arguments: ArgumentsRef<'_>) -> u64 {
        assert!(arguments.complete, "only complete arguments are logged");
        // SAFETY: an `ArgumentSize` is a `u32`.
        self.sizes.extend_from_slice(unsafe { &*(ptr::from_ref(arguments.sizes) as *const [u32]) });
        let start = self.words.len();
        self.words.reserve(arguments.sizes.len());
        for ((size, &value), word) in
            arguments.sizes.iter().zip(arguments.values).zip(self.words.spare_capacity_mut())
        {
            // SAFETY: each value can be read for its size.
            let value = unsafe {
                match size.0 {
                    8 => value.cast::<u64>().read_unaligned(),
                    4 => value.cast::<u32>().read_unaligned().into(),
                    _ => return self.push_values_of_any_size(arguments),
                }
            };
            word.write(value);
        }
        // SAFETY: the loop wrote a word for each argument.
        unsafe { self.words.set_len(start + arguments.sizes.len()) };
        0
    }

    #[inline(never)]
    fn push_values_of_any_size(&mut self, arguments: ArgumentsRef<'_>) -> u64 {
        let mut local = 0u64;
        for (size, value) in arguments.iter() {
            if size == ArgumentSize::LOCAL {
                local = local.rotate_left(17) ^ local_bytes(value) as u64;
            }
            self.push_words(size, value);
        }
        local
    }

    /// Appends one value.
    ///
    /// # Panics
    /// If it is empty or longer than [`ArgumentSize::MAX_VALUE`].
    #[inline]
    pub fn push_value(&mut self, value: &[u8]) {
        let size = ArgumentSize::value(value.len()).expect("a value has a size that an argument can have");
        self.sizes.push(size.0);
        self.push_words(size, value);
    }

    #[inline]
    fn push_words(&mut self, size: ArgumentSize, value: &[u8]) {
        let (start, words) = (self.words.len(), size.words());
        self.words.reserve(words);
        // SAFETY: there is room for `words` words, which hold `value`. The last one is cleared first.
        unsafe {
            let to = self.words.as_mut_ptr().add(start);
            to.add(words - 1).write(0);
            super::copy_value(value, to.cast());
            self.words.set_len(start + words);
        }
    }

    #[inline]
    pub fn end(&self) -> LogPosition {
        LogPosition { arguments: self.sizes.len() as u32, words: self.words.len() as u32 }
    }

    /// The arguments between two positions that [`end`](Self::end) gave.
    #[inline]
    pub fn between(&self, start: LogPosition, end: LogPosition) -> LoggedArguments<'_> {
        LoggedArguments {
            sizes: &self.sizes[start.arguments as usize..end.arguments as usize],
            words: &self.words[start.words as usize..end.words as usize],
        }
    }

    /// Becomes a copy of `source`, in the memory that it has.
    pub fn assign(&mut self, source: LoggedArguments<'_>) {
        self.clear();
        self.sizes.extend_from_slice(source.sizes);
        self.words.extend_from_slice(source.words);
    }

    pub fn clear(&mut self) {
        self.sizes.clear();
        self.words.clear();
    }
}

/// A part of an [`ArgumentLog`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LoggedArguments<'a> {
    sizes: &'a [u32],
    words: &'a [u64],
}

/// One argument of a log.
#[derive(Clone, Copy)]
pub struct LoggedArgument<'a> {
    pub size: ArgumentSize,
    pub words: &'a [u64],
}

impl<'a> LoggedArgument<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        let length = self.size.bytes().min(size_of_val(self.words));
        // SAFETY: any word can be read as bytes, and the length is within the words.
        unsafe { slice::from_raw_parts(self.words.as_ptr().cast(), length) }
    }

    /// Its value, if that could be an address.
    #[inline]
    pub fn address(self) -> Option<usize> {
        (self.size == ArgumentSize::POINTER)
            .then(|| self.words[0] as usize)
            .filter(|&it| could_be_address(it))
    }
}

/// The driver tells a pointer from a number by the kernel's signature, which the adapter does not see. But nothing is
/// mapped in the first 64 KiB, and the top byte of an address is all zeros or all ones. That rules out most integers
/// and nearly all floating-point values.
#[inline]
pub(super) fn could_be_address(word: usize) -> bool {
    word >= 1 << 16 && matches!(word >> 56, 0 | 0xff)
}

impl<'a> LoggedArguments<'a> {
    pub fn has_sizes_of(self, other: Self) -> bool {
        self.sizes == other.sizes
    }

    /// The values, each padded to whole words.
    pub fn words(self) -> &'a [u64] {
        self.words
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = LoggedArgument<'a>> {
        let mut rest = self.words;
        self.sizes.iter().map(move |&size| {
            let (size, words) = (ArgumentSize(size), rest);
            let words = if size.0 <= 8 { &words[..1] } else { &words[..size.words()] };
            rest = &rest[words.len()..];
            LoggedArgument { size, words }
        })
    }

    /// The arguments that differ from those of `old`, which [has the same sizes](Self::has_sizes_of), with their
    /// indices.
    #[inline]
    pub fn changed_from(self, old: Self) -> impl Iterator<Item = (usize, LoggedArgument<'a>)> + Clone {
        // The next argument to look at, and its first word.
        let (mut index, mut start) = (0, 0);
        std::iter::from_fn(move || {
            let mut pairs = self.words[start..].iter().zip(&old.words[start..]);
            let different = start + pairs.position(|(new, old)| new != old)?;
            if self.sizes.len() == self.words.len() {
                (index, start) = (different, different);
            }
            loop {
                let size = ArgumentSize(self.sizes[index]);
                let words = start..start + size.words();
                (index, start) = (index + 1, words.end);
                if different < start {
                    return Some((index - 1, LoggedArgument { size, words: &self.words[words] }));
                }
            }
        })
    }

    /// Calls `use_them` with the arguments in the form that a launch takes.
    #[inline]
    pub fn with_table<R>(self, use_them: impl FnOnce(ArgumentsRef<'_>) -> R) -> R {
        const ON_STACK: usize = 32;
        let (mut on_stack, mut on_heap) = ([MaybeUninit::uninit(); ON_STACK], Vec::new());
        let table = match on_stack.get_mut(..self.sizes.len()) {
            Some(table) => table,
            None => {
                on_heap.resize(self.sizes.len(), MaybeUninit::uninit());
                &mut on_heap[..]
            }
        };
        let mut next = self.words.as_ptr();
        for (value, &size) in table.iter_mut().zip(self.sizes) {
            value.write(next.cast::<c_void>());
            next = next.wrapping_add(if size <= 8 { 1 } else { ArgumentSize(size).words() });
        }
        assert!(next == self.words.as_ptr_range().end, "the positions are those of one log");
        // SAFETY: the loop wrote every entry.
        let values = unsafe { &*(ptr::from_ref(table) as *const [*const c_void]) };
        // SAFETY: an `ArgumentSize` is a `u32`.
        let sizes = unsafe { &*(ptr::from_ref(self.sizes) as *const [ArgumentSize]) };
        use_them(ArgumentsRef { values, sizes, complete: true })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Arguments;

    fn logged(values: &[&[u8]]) -> ArgumentLog {
        let (mut arguments, mut log) = (Arguments::new(values.len()), ArgumentLog::default());
        for (index, value) in values.iter().enumerate() {
            arguments.set(index, ArgumentSize::value(value.len()).unwrap(), value);
        }
        log.push(arguments.borrow());
        log
    }

    fn all(log: &ArgumentLog) -> LoggedArguments<'_> {
        log.between(LogPosition::default(), log.end())
    }

    #[test]
    fn values_of_any_size_come_back_whole() {
        for length in [1, 4, 8, 9, 300] {
            let values: [&[u8]; 3] = [&[1; 4], &vec![2; length], &[3; 8]];
            all(&logged(&values)).with_table(|table| assert!(table.iter().map(|(_, it)| it).eq(values)));
        }
    }

    #[test]
    fn a_change_of_any_byte_is_found_in_its_argument() {
        for length in [1, 4, 8, 20] {
            let old = logged(&[&[1; 4], &vec![0; length], &[3; 8]]);
            for at in 0..length {
                let changed = Vec::from_iter((0..length).map(|it| u8::from(it == at)));
                let new = logged(&[&[1; 4], &changed, &[3; 8]]);
                let found = all(&new).changed_from(all(&old)).map(|(index, it)| (index, it.bytes()));
                assert!(found.eq([(1, &changed[..])]) && all(&new) != all(&old));
            }
        }
    }
}
