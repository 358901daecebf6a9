//! Memory and semaphores that another API, such as Vulkan, has exported.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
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

/// Up to this build, Intel's driver leaves open the descriptor of linear memory that it imports.
const LAST_BUILD_THAT_LEAVES_IT_OPEN: u32 = 37435;

/// The device and inode of what `fd` names, if it is open.
fn identity(fd: RawFd) -> Option<(u64, u64)> {
    let mut about = MaybeUninit::uninit();
    // SAFETY: the output is a local, which is read only if the call filled it.
    unsafe { (libc::fstat(fd, about.as_mut_ptr()) == 0).then(|| about.assume_init()) }
        .map(|it| (it.st_dev, it.st_ino))
}

impl ExternalMemory {
    /// Gives `import` a descriptor of its own. `is_taken` says whether the driver closes it on success.
    pub(crate) fn lend<T>(
        &self,
        is_taken: bool,
        import: impl FnOnce(&ze_external_memory_import_fd_t) -> Result<T>,
    ) -> Result<T> {
        let fd = self.fd.try_clone().map_err(|_| Error::new(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, &"dup"))?;
        let fd = fd.into_raw_fd();
        let result = import(&ze_external_memory_import_fd_t { flags: self.kind, fd, ..Descriptor::new() });
        // An image that fails late has closed it too, and the number may be someone else's by now.
        if !(is_taken && result.is_ok()) && identity(fd) == identity(self.fd.as_raw_fd()) {
            // SAFETY: it is still the copy that was made above.
            drop(unsafe { OwnedFd::from_raw_fd(fd) });
        }
        result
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
