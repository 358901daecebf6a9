//! The answer to an info query.

use std::ffi::c_void;
use std::ptr;

use crate::error::{Error, Result, ensure, error};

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
            ensure!(size == 0, INVALID_NULL_POINTER, "pPropValue is null but propSize is {size}");
            ensure!(!size_out.is_null(), INVALID_NULL_POINTER, "pPropValue and pPropSizeRet are both null");
        }
        Ok(Self { size, value, size_out })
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
                "propSize is {size} but the answer has {needed} bytes"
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

    pub fn string(self, text: impl AsRef<[u8]>) -> Result<()> {
        self.array(&[text.as_ref(), b"\0"].concat())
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
