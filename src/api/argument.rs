//! Reading the C arguments that are not handles: outputs, arrays, strings and `pNext` chains.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::slice;

use level_zero::Address;
use ur_sys::*;

use crate::abi::{Handle, Object};
use crate::error::{Result, ensure, null_handle, null_pointer};
use crate::object::{Context, Device, Target};

/// A required output. Check it before doing the work, and write it last.
///
/// # Safety
/// `pointer` is null or can be written during `'a`.
#[inline]
pub unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise.
    unsafe { optional_output(pointer) }.ok_or_else(|| null_pointer(name))
}

/// # Safety
/// `pointer` is null or can be written during `'a`.
#[inline]
pub unsafe fn optional_output<'a, T>(pointer: *mut T) -> Option<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }
}

/// # Safety
/// `pointer` is null or can be read during `'a`.
#[inline]
pub unsafe fn input<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null_pointer(name))
}

/// An array, which may be null if it is empty.
///
/// # Safety
/// `pointer` is null or leads to `count` items that can be read during `'a`.
#[inline]
pub unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() {
        return Err(null_pointer(name));
    }
    ensure!(count <= isize::MAX as usize / size_of::<T>(), INVALID_SIZE, "{name} cannot have {count} items");
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts(pointer, count) })
}

/// An array of handles, none of which may be null.
///
/// # Safety
/// `pointer` is null or leads to `count` handles, each null or alive during `'a`.
pub unsafe fn handles<'a, T: Object>(
    pointer: *const *mut T::Opaque,
    count: u32,
    name: &str,
) -> Result<Vec<&'a Handle<T>>> {
    // SAFETY: the caller's promise.
    let borrow = |&raw| unsafe { T::borrow(raw) }.map_err(|_| null_handle(&format!("an item of {name}")));
    // SAFETY: the caller's promise.
    unsafe { array(pointer, count as usize, name) }?.iter().map(borrow).collect()
}

/// Memory that commands will touch.
///
/// # Safety
/// `pointer` is null, or stays valid until those commands have run.
#[inline]
pub unsafe fn address(pointer: *const c_void, name: &str) -> Result<Address> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { Err(null_pointer(name)) } else { Ok(unsafe { Address::new(pointer) }) }
}

/// A context, and one of its devices.
///
/// # Safety
/// Each handle is null or alive during `'a`.
#[inline]
pub unsafe fn target<'a>(hContext: ur_context_handle_t, hDevice: ur_device_handle_t) -> Result<Target<'a>> {
    // SAFETY: the caller's promise; devices live for ever.
    let (context, device) = unsafe { (Context::borrow(hContext)?, Device::borrow(hDevice)?) };
    context.check(device).map(|()| Target { context, device })
}

/// A native handle of the driver's.
pub fn native<T>(handle: ur_native_handle_t, name: &str) -> Result<*mut T> {
    ensure!(handle != 0, INVALID_NULL_HANDLE, "{name} is null");
    Ok(std::ptr::with_exposed_provenance_mut(handle))
}

/// # Safety
/// `pointer` is null or leads to a string that can be read during `'a`.
pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    unsafe { input(pointer, name).map(|_| CStr::from_ptr(pointer)) }
}

/// Refuses flags that the specification does not define. `mask` is the type's `_FLAGS_MASK`.
pub fn check_flags(flags: u32, mask: u32, name: &str) -> Result<()> {
    ensure!(flags & mask == 0, INVALID_ENUMERATION, "{name} has unknown bits {:#x}", flags & mask);
    Ok(())
}

/// The first structure of type `stype` in a `pNext` chain. Others are passed over, as the
/// specification asks.
///
/// # Safety
/// `next` is null or begins a chain that can be read during `'a`, and `T` is the structure of `stype`.
pub unsafe fn chained<'a, T>(mut next: *const c_void, stype: ur_structure_type_t) -> Option<&'a T> {
    // SAFETY: every link begins as `ur_base_desc_t` does; the rest is the caller's promise.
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
