//! Memory and semaphores that another API, such as Vulkan, has exported.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;
use parking_lot::Mutex;

use crate::descriptor::Descriptor;
use crate::lend::{duplicate, lend};
use crate::{Allocation, Context, Device, List, Place, Raw, Result};

pub struct ExternalMemory {
    pub fd: OwnedFd,
    pub kind: ze_external_memory_type_flags_t,
    pub size: usize,
}

/// Up to this build, Intel's driver leaves open the descriptor of linear memory that it imports.
const LAST_BUILD_THAT_LEAVES_IT_OPEN: u32 = 37435;

/// A thread of Intel's driver signals a semaphore a moment after its command has run, and nothing waits for
/// that. So this many semaphores outlive their release.
const LINGERING: usize = 16;

static RELEASED: Mutex<VecDeque<(Raw<_ze_external_semaphore_ext_handle_t>, &Device)>> =
    Mutex::new(VecDeque::new());

impl ExternalMemory {
    /// [Lends](lend) `import` a descriptor of its own.
    pub(crate) fn lend<T>(
        &self,
        is_taken: bool,
        import: impl FnOnce(&ze_external_memory_import_fd_t) -> Result<T>,
    ) -> Result<T> {
        lend(duplicate(self.fd.as_fd())?, is_taken, |fd| {
            import(&ze_external_memory_import_fd_t { flags: self.kind, fd, ..Descriptor::new() })
        })
    }

    /// All of it, as memory of `device`.
    pub fn map(&self, context: &Arc<Context>, device: &'static Device) -> Result<Allocation> {
        // SAFETY: the chain outlives the call.
        self.lend(device.driver.build() > LAST_BUILD_THAT_LEAVES_IT_OPEN, |import| unsafe {
            Allocation::with_chain(context, Place::on(device), self.size, 0, ptr::from_ref(import).cast())
        })
    }
}

pub struct Semaphore {
    raw: Raw<_ze_external_semaphore_ext_handle_t>,
    device: &'static Device,
}

impl Semaphore {
    pub fn import(device: &'static Device, kind: ze_external_semaphore_ext_flags_t, fd: i32) -> Result<Self> {
        let file = ze_external_semaphore_fd_ext_desc_t { fd, ..Descriptor::new() };
        let desc = ze_external_semaphore_ext_desc_t {
            pNext: ptr::from_ref(&file).cast(),
            flags: kind,
            ..Descriptor::new()
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptors and the output are locals.
        unsafe {
            call!(device.driver.api, zeDeviceImportExternalSemaphoreExt(device.raw(), &desc, &mut raw))
        }?;
        Ok(Self { raw: Raw(raw), device })
    }
}

impl Drop for Semaphore {
    fn drop(&mut self) {
        let mut released = RELEASED.lock();
        released.push_back((self.raw, self.device));
        if released.len() > LINGERING
            && let Some((raw, device)) = released.pop_front()
        {
            // SAFETY: the semaphore was ours, and is not used again.
            let _ = unsafe { call!(device.driver.api, zeDeviceReleaseExternalSemaphoreExt(raw.0)) };
        }
    }
}

/// Only immediate lists take these.
impl List {
    pub fn append_semaphore_wait(&mut self, semaphore: &Semaphore, value: u64) -> Result<()> {
        let mut wait = ze_external_semaphore_wait_params_ext_t { value, ..Descriptor::new() };
        let (list, mut raw, none) = (self.raw(), semaphore.raw.0, ptr::null_mut());
        // SAFETY: both arrays are locals of one item, and `&mut` keeps other calls off the list.
        unsafe {
            call!(
                self.api,
                zeCommandListAppendWaitExternalSemaphoreExt(
                    list,
                    1,
                    &mut raw,
                    &mut wait,
                    none,
                    0,
                    none.cast()
                )
            )
        }
    }

    pub fn append_semaphore_signal(&mut self, semaphore: &Semaphore, value: u64) -> Result<()> {
        let mut signal = ze_external_semaphore_signal_params_ext_t { value, ..Descriptor::new() };
        let (list, mut raw, none) = (self.raw(), semaphore.raw.0, ptr::null_mut());
        // SAFETY: both arrays are locals of one item, and `&mut` keeps other calls off the list.
        unsafe {
            call!(
                self.api,
                zeCommandListAppendSignalExternalSemaphoreExt(
                    list,
                    1,
                    &mut raw,
                    &mut signal,
                    none,
                    0,
                    none.cast()
                )
            )
        }
    }
}
