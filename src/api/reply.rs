//! The answer to an info query.

use std::ffi::c_void;
use std::ptr;

use ur_sys::ur_bool_t;

use super::argument::optional_output;
use crate::abi::{Handle, Object};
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

    /// For the queries that take no size.
    ///
    /// # Safety
    /// `value` is null or has room for the answer, and `size_out` is null or can be written.
    pub unsafe fn of_any_size(value: *mut c_void, size_out: *mut usize) -> Result<Self> {
        // SAFETY: the caller's promise.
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

    pub fn flag(self, value: bool) -> Result<()> {
        self.value::<ur_bool_t>(value.into())
    }

    pub fn handles<T: Object>(self, handles: &[&Handle<T>]) -> Result<()> {
        self.array(&handles.iter().map(|handle| handle.raw()).collect::<Vec<_>>())
    }

    pub fn string(self, text: impl AsRef<[u8]>) -> Result<()> {
        self.array(&[text.as_ref(), b"\0"].concat())
    }
}

/// Answers a count-then-fill call with as many of `items` as fit, and gives those.
///
/// # Safety
/// `array` is null or has room for `room` items, and `count` is null or can be written.
pub unsafe fn list<'a, T: Object>(
    items: &'a [&'a Handle<T>],
    room: u32,
    array: *mut *mut T::Opaque,
    count: *mut u32,
) -> Result<&'a [&'a Handle<T>]> {
    ensure!(array.is_null() || room > 0, INVALID_SIZE, "NumEntries is 0 but the array is not null");
    let given = if array.is_null() { &[] } else { &items[..items.len().min(room as usize)] };
    // SAFETY: the caller's promise.
    unsafe {
        given.iter().enumerate().for_each(|(index, item)| array.add(index).write(item.raw()));
        optional_output(count).map(|count| count.write(items.len() as u32));
    }
    Ok(given)
}

/// For a query that the specification defines, but that has no answer here.
pub fn unsupported_query(name: u32) -> Error {
    error!(UNSUPPORTED_ENUMERATION, "propName {name} is not supported")
}

/// For a value that is no query at all.
pub fn unknown_query(name: u32) -> Error {
    error!(INVALID_ENUMERATION, "propName {name} is unknown")
}
