//! The address of memory that a command may touch.

use std::ffi::c_void;
use std::ptr;

/// An address in host or device memory. The host never reads through it; the driver and the device do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(usize);

impl Address {
    /// # Safety
    /// The memory that is named through the result keeps the [contract](crate::Context#contract) of its context.
    #[inline]
    pub unsafe fn new(pointer: *const c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    #[inline]
    #[must_use]
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// How far it lies after `start`.
    #[inline]
    pub fn distance_from(self, start: Self) -> usize {
        self.0.wrapping_sub(start.0)
    }

    /// `alignment` is a power of two.
    #[inline]
    pub fn is_aligned(self, alignment: usize) -> bool {
        self.0 & (alignment - 1) == 0
    }

    #[inline]
    pub fn pointer(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}
