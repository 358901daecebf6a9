//! Semaphores that another API, such as Vulkan, has exported.

use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::LazyLock;

use crossbeam_queue::ArrayQueue;
use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::{Device, Error, Raw, Result};

/// A thread of Intel's driver signals a semaphore a moment after its command has run, and no call waits for
/// that. So a dropped semaphore is released only after this many later ones have been dropped.
const RELEASE_DELAY: usize = 16;

static DROPPED: LazyLock<ArrayQueue<(Raw<_ze_external_semaphore_ext_handle_t>, &Device)>> =
    LazyLock::new(|| ArrayQueue::new(RELEASE_DELAY));

pub struct Semaphore {
    raw: Raw<_ze_external_semaphore_ext_handle_t>,
    device: &'static Device,
    kind: ze_external_semaphore_ext_flags_t,
    /// A copy of the descriptor, if it can be imported again.
    fd: Option<OwnedFd>,
}

fn duplicate(fd: BorrowedFd<'_>) -> Result<OwnedFd> {
    fd.try_clone_to_owned().map_err(|cause| {
        let is_bad = cause.raw_os_error() == Some(libc::EBADF);
        let code = if is_bad { ZE_RESULT_ERROR_INVALID_ARGUMENT } else { ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY };
        Error::new(code, &"duplicating a semaphore's file descriptor")
    })
}

impl Semaphore {
    /// # Safety
    /// `fd` is open and is the caller's to give away. The driver may close it.
    pub unsafe fn import(
        device: &'static Device,
        kind: ze_external_semaphore_ext_flags_t,
        fd: RawFd,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (copy, mut semaphore) =
            unsafe { (duplicate(BorrowedFd::borrow_raw(fd))?, Self::import_once(device, kind, fd)?) };
        semaphore.fd = Some(copy);
        Ok(semaphore)
    }

    /// Another handle of the same semaphore.
    pub(crate) fn import_again(&self) -> Result<Self> {
        let fd = duplicate(self.fd.as_ref().expect("it is the program's own import").as_fd())?;
        // SAFETY: the descriptor is a new one of ours.
        unsafe { Self::import_once(self.device, self.kind, fd.into_raw_fd()) }
    }

    /// # Safety
    /// As for [`import`](Self::import).
    unsafe fn import_once(
        device: &'static Device,
        kind: ze_external_semaphore_ext_flags_t,
        fd: RawFd,
    ) -> Result<Self> {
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
        Ok(Self { raw: Raw(raw), device, kind, fd: None })
    }

    pub(crate) fn raw(&self) -> ze_external_semaphore_ext_handle_t {
        self.raw.0
    }
}

impl Drop for Semaphore {
    fn drop(&mut self) {
        if let Some((oldest, device)) = DROPPED.force_push((self.raw, self.device)) {
            // SAFETY: the semaphore was ours, and is not used again.
            let _ = unsafe { call!(device.driver.api, zeDeviceReleaseExternalSemaphoreExt(oldest.0)) };
        }
    }
}
