//! Arguments whose type the C signature does not give: `pNext` chains, untyped values and native handles.

use std::ffi::c_void;

use ur_sys::*;

use crate::error::{Result, ensure};

/// The first structure of type `stype` in a `pNext` chain. Others are passed over, as the specification asks.
///
/// # Safety
/// `next` is null or begins a chain that can be read during `'a`, and `T` is the structure of `stype`.
pub unsafe fn chained<'a, T>(mut next: *const c_void, stype: ur_structure_type_t) -> Option<&'a T> {
    // SAFETY: every link begins as `ur_base_desc_t` does.
    unsafe {
        while let Some(link) = next.cast::<ur_base_desc_t>().as_ref() {
            if link.stype == stype {
                return next.cast::<T>().as_ref();
            }
            next = link.pNext;
        }
    }
    None
}

/// The `T` at the start of a `pPropValue` of `size` bytes.
///
/// # Safety
/// `value` is null or leads to `size` bytes, and any bytes are a valid `T`.
pub unsafe fn read_prefix<T>(value: *const c_void, size: usize) -> Result<T> {
    let needed = size_of::<T>();
    ensure!(size >= needed, INVALID_SIZE, "propSize is {size} but the value has {needed} bytes");
    ensure!(!value.is_null(), INVALID_NULL_POINTER, "pPropValue is null");
    // SAFETY: it has enough bytes.
    Ok(unsafe { value.cast::<T>().read_unaligned() })
}

/// A native handle of the driver's.
pub fn native<T>(handle: ur_native_handle_t, name: &str) -> Result<*mut T> {
    ensure!(handle != 0, INVALID_NULL_HANDLE, "{name} is null");
    Ok(std::ptr::with_exposed_provenance_mut(handle))
}
