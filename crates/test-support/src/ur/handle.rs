//! Reference-counted UR objects.

use std::thread;

use ur_sys::*;

use crate::{Ur, check};

/// The handle of an object that has a reference count.
pub trait Handle: Copy + Default {
    /// # Safety
    /// The object must be alive.
    unsafe fn retain(self) -> ur_result_t;
    /// # Safety
    /// The caller must own a reference.
    unsafe fn release(self) -> ur_result_t;
}

macro_rules! handles {
    ($($type:ty: $retain:ident, $release:ident;)*) => {$(
        impl Handle for $type {
            #[inline]
            unsafe fn retain(self) -> ur_result_t {
                // SAFETY: the caller keeps the object alive.
                unsafe { Ur.$retain(self) }
            }

            #[inline]
            unsafe fn release(self) -> ur_result_t {
                // SAFETY: the caller owns the reference.
                unsafe { Ur.$release(self) }
            }
        }
    )*};
}

handles! {
    ur_context_handle_t: urContextRetain, urContextRelease;
    ur_device_handle_t: urDeviceRetain, urDeviceRelease;
    ur_event_handle_t: urEventRetain, urEventRelease;
    ur_exp_command_buffer_handle_t: urCommandBufferRetainExp, urCommandBufferReleaseExp;
    ur_kernel_handle_t: urKernelRetain, urKernelRelease;
    ur_mem_handle_t: urMemRetain, urMemRelease;
    ur_physical_mem_handle_t: urPhysicalMemRetain, urPhysicalMemRelease;
    ur_program_handle_t: urProgramRetain, urProgramRelease;
    ur_queue_handle_t: urQueueRetain, urQueueRelease;
    ur_sampler_handle_t: urSamplerRetain, urSamplerRelease;
    ur_usm_pool_handle_t: urUSMPoolRetain, urUSMPoolRelease;
}

pub type Buffer = Owned<ur_mem_handle_t>;
pub type CommandBuffer = Owned<ur_exp_command_buffer_handle_t>;
pub type Event = Owned<ur_event_handle_t>;
pub type Program = Owned<ur_program_handle_t>;
pub type Queue = Owned<ur_queue_handle_t>;

/// One reference: cloning retains the object, and dropping releases it.
#[derive(Debug)]
pub struct Owned<H: Handle>(H);

// SAFETY: UR objects may be used from any thread.
unsafe impl<H: Handle> Send for Owned<H> {}
// SAFETY: UR objects may be used from several threads at once.
unsafe impl<H: Handle> Sync for Owned<H> {}

impl<H: Handle> Owned<H> {
    /// Owns the object that a successful call writes through its output pointer.
    #[inline]
    #[track_caller]
    pub fn create(call: impl FnOnce(*mut H) -> ur_result_t) -> Self {
        Self(crate::out(call))
    }

    /// As [`create`](Self::create), for a call that may fail.
    pub fn try_create(call: impl FnOnce(*mut H) -> ur_result_t) -> Result<Self, ur_result_t> {
        let mut handle = H::default();
        match call(&raw mut handle) {
            UR_RESULT_SUCCESS => Ok(Self(handle)),
            error => Err(error),
        }
    }

    /// Takes over a reference that a successful call gave.
    pub fn from_raw(handle: H) -> Self {
        Self(handle)
    }

    #[inline]
    pub fn raw(&self) -> H {
        self.0
    }

    /// Gives the reference to the caller.
    pub fn into_raw(self) -> H {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl<H: Handle> Clone for Owned<H> {
    fn clone(&self) -> Self {
        // SAFETY: `self` keeps the object alive.
        check(unsafe { self.0.retain() });
        Self(self.0)
    }
}

impl<H: Handle> Drop for Owned<H> {
    #[inline]
    fn drop(&mut self) {
        // After a failed check, a release could wait for ever on work that will never finish.
        if !thread::panicking() {
            // SAFETY: `self` owns this reference.
            check(unsafe { self.0.release() });
        }
    }
}
