//! Memory and semaphores that another API, such as Vulkan, has exported.

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::{Allocation, Context, Device, Error, List, Place, Raw, Result};

pub struct ExternalMemory {
    pub fd: OwnedFd,
    pub kind: ze_external_memory_type_flags_t,
    pub size: usize,
}

impl ExternalMemory {
    /// Lends an import descriptor to `import`. A driver may close what it imports, so it gets a
    /// descriptor of its own, which is closed here only if the import fails.
    pub(crate) fn lend<T>(
        &self,
        import: impl FnOnce(&ze_external_memory_import_fd_t) -> Result<T>,
    ) -> Result<T> {
        let fd = self.fd.try_clone().map_err(|_| Error::new(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, &"dup"))?;
        let desc =
            ze_external_memory_import_fd_t { flags: self.kind, fd: fd.as_raw_fd(), ..Descriptor::new() };
        import(&desc).inspect(|_| _ = fd.into_raw_fd())
    }

    /// All of it, as memory of `device`.
    pub fn map(&self, context: &Arc<Context>, device: &'static Device) -> Result<Allocation> {
        // SAFETY: the chain outlives the call.
        self.lend(|import| unsafe {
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
        // SAFETY: the semaphore is ours, and is not used again.
        let _ = unsafe { call!(self.device.driver.api, zeDeviceReleaseExternalSemaphoreExt(self.raw.0)) };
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
