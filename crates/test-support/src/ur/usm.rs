//! Typed unified shared memory.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::thread;

use ur_sys::*;

use crate::{Context, Owned, Ur, check, dispatch, out};

/// An allocation, freed when dropped.
pub struct Usm<T> {
    pointer: *mut T,
    len: usize,
    on_host: bool,
    context: Owned<ur_context_handle_t>,
}

// SAFETY: the memory belongs to no thread.
unsafe impl<T: Send> Send for Usm<T> {}
// SAFETY: no reference to the memory is given out, and a test orders its threads' accesses as it does the
// device's.
unsafe impl<T: Sync> Sync for Usm<T> {}

impl Context {
    /// Shared memory that holds `values`.
    pub fn shared<T: Copy>(&self, values: &[T]) -> Usm<T> {
        // SAFETY: the handles are alive.
        let allocate = |size, out| unsafe {
            Ur.urUSMSharedAlloc(self.raw(), self.device, null(), null_mut(), size, out)
        };
        self.allocate(values.len(), true, allocate).holding(values)
    }

    /// Host memory that holds `values`. The host may touch it while the device does.
    pub fn host<T: Copy>(&self, values: &[T]) -> Usm<T> {
        // SAFETY: the context is alive.
        let allocate = |size, out| unsafe { Ur.urUSMHostAlloc(self.raw(), null(), null_mut(), size, out) };
        self.allocate(values.len(), true, allocate).holding(values)
    }

    /// Memory of the first device, with unknown contents.
    pub fn device_memory<T>(&self, len: usize) -> Usm<T> {
        self.memory_on(self.device, len)
    }

    /// Memory of one of the context's devices, with unknown contents.
    pub fn memory_on<T>(&self, device: ur_device_handle_t, len: usize) -> Usm<T> {
        let device = self.own(device);
        // SAFETY: the handles are alive.
        let allocate =
            |size, out| unsafe { Ur.urUSMDeviceAlloc(self.raw(), device, null(), null_mut(), size, out) };
        self.allocate(len, false, allocate)
    }

    fn allocate<T>(
        &self,
        len: usize,
        on_host: bool,
        allocate: impl FnOnce(usize, *mut *mut c_void) -> ur_result_t,
    ) -> Usm<T> {
        let pointer: *mut T = out(|pointer| allocate(len * size_of::<T>(), pointer)).cast();
        dispatch::note_allocation(pointer as u64, len * size_of::<T>());
        Usm { pointer, len, on_host, context: self.handle.clone() }
    }
}

impl<T> Usm<T> {
    pub fn ptr(&self) -> *mut T {
        self.pointer
    }

    /// The address, as UR takes it.
    pub fn raw(&self) -> *mut c_void {
        self.pointer.cast()
    }

    #[expect(clippy::len_without_is_empty, reason = "an allocation is never empty")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.len * size_of::<T>()
    }

    fn element(&self, index: usize) -> *mut T {
        assert!(self.on_host, "the host cannot touch device memory: use Queue::read");
        assert!(index < self.len, "index {index} is outside {} elements", self.len);
        self.pointer.wrapping_add(index)
    }
}

impl<T: Copy> Usm<T> {
    pub fn get(&self, index: usize) -> T {
        // SAFETY: the element is in memory that the host can read.
        unsafe { self.element(index).read_volatile() }
    }

    pub fn set(&self, index: usize, value: T) {
        // SAFETY: the element is in memory that the host can write.
        unsafe { self.element(index).write_volatile(value) }
    }

    pub fn to_vec(&self) -> Vec<T> {
        (0..self.len).map(|index| self.get(index)).collect()
    }

    fn holding(self, values: &[T]) -> Self {
        values.iter().enumerate().for_each(|(index, &value)| self.set(index, value));
        self
    }
}

impl<T> Drop for Usm<T> {
    fn drop(&mut self) {
        if !thread::panicking() {
            dispatch::note_free(self.pointer as u64);
            // SAFETY: this context made the allocation, which is freed once.
            check(unsafe { Ur.urUSMFree(self.context.raw(), self.raw()) });
        }
    }
}
