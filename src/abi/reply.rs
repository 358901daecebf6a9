//! The outputs of an entry point: single values, and the answer to an info query.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use ur_sys::ur_bool_t;

use super::{Handle, Object};
use crate::error::{Error, Result, ensure, error};

/// An output. Write it last, so that a call that fails leaves it as it was.
pub type Out<'a, T> = &'a mut MaybeUninit<T>;

/// The three outputs that end every `ur*GetInfo`.
pub struct Reply {
    size: usize,
    value: *mut c_void,
    size_out: *mut usize,
}

impl Reply {
    /// # Safety
    /// `value` is null or has room for `size` bytes, and `size_out` is null or can be written.
    #[inline]
    pub unsafe fn new(size: usize, value: *mut c_void, size_out: *mut usize) -> Result<Self> {
        if value.is_null() {
            ensure!(size == 0, INVALID_NULL_POINTER, "pPropValue is null but propSize is {}", { size });
            ensure!(!size_out.is_null(), INVALID_NULL_POINTER, "pPropValue and pPropSizeRet are both null");
        }
        Ok(Self { size, value, size_out })
    }

    /// For the queries that take no size.
    ///
    /// # Safety
    /// `value` is null or has room for the answer, and `size_out` is null or can be written.
    pub unsafe fn of_any_size(value: *mut c_void, size_out: *mut usize) -> Result<Self> {
        // SAFETY: no answer is longer than the room for it.
        unsafe { Self::new(if value.is_null() { 0 } else { usize::MAX }, value, size_out) }
    }

    /// Name the type at the call, as in `reply.value::<u32>(..)`: it is the ABI.
    #[inline]
    pub fn value<T: Copy>(self, value: T) -> Result<()> {
        self.array(&[value])
    }

    #[inline]
    pub fn array<T: Copy>(self, items: &[T]) -> Result<()> {
        let (needed, size) = (size_of_val(items), self.size);
        if !self.value.is_null() {
            ensure!(
                size >= needed && size > 0,
                INVALID_SIZE,
                "propSize is {} but the answer has {} bytes",
                { size },
                { needed }
            );
            // SAFETY: `new` was promised room for `size` bytes.
            unsafe { ptr::copy_nonoverlapping(items.as_ptr().cast::<u8>(), self.value.cast(), needed) };
        }
        if !self.size_out.is_null() {
            // SAFETY: `new` was promised that it can be written.
            unsafe { self.size_out.write(needed) };
        }
        Ok(())
    }

    pub fn flag(self, value: bool) -> Result<()> {
        self.value::<ur_bool_t>(value.into())
    }

    pub fn handles<T: Object>(self, handles: &[&Handle<T>]) -> Result<()> {
        self.array(&handles.iter().map(|handle| handle.raw()).collect::<Vec<_>>())
    }

    pub fn string(self, text: impl AsRef<[u8]>) -> Result<()> {
        self.array(&[text.as_ref(), b"\0"].concat())
    }

    /// For the one query whose value is also an input: it holds a destination, or null, for each of `count` items.
    ///
    /// # Safety
    /// Each destination has room for its item.
    pub unsafe fn scatter(self, count: usize, items: impl FnOnce() -> Result<Vec<Vec<u8>>>) -> Result<()> {
        if self.value.is_null() || self.size < count * size_of::<*mut u8>() {
            return self.array(&vec![ptr::null_mut::<u8>(); count]);
        }
        // SAFETY: the value is not null, and has room for that many pointers.
        let destinations = unsafe { slice::from_raw_parts(self.value.cast::<*mut u8>(), count) }.to_vec();
        for (item, to) in items()?.iter().zip(&destinations).filter(|(_, to)| !to.is_null()) {
            // SAFETY: it is not null, so it has room.
            unsafe { to.copy_from_nonoverlapping(item.as_ptr(), item.len()) };
        }
        self.array(&destinations)
    }
}

/// For a query that the specification defines, but that has no answer here.
pub fn unsupported_query(name: u32) -> Error {
    error!(UNSUPPORTED_ENUMERATION, "propName {name} is not supported")
}

/// For a value that is no query at all.
pub fn unknown_query(name: u32) -> Error {
    error!(INVALID_ENUMERATION, "propName {name} is unknown")
}
