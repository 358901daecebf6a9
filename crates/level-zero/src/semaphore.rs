//! Semaphores that another API, such as Vulkan, has exported.

use std::os::fd::RawFd;
use std::ptr;
use std::sync::LazyLock;

use crossbeam_queue::ArrayQueue;
use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::{Device, Raw, Result};

/// A thread of Intel's driver signals a semaphore a moment after its command has run, and no call waits for
/// that. So a dropped semaphore is released only after this many later ones have been dropped.
const RELEASE_DELAY: usize = 16;

static DROPPED: LazyLock<ArrayQueue<(Raw<_ze_external_semaphore_ext_handle_t>, &Device)>> =
    LazyLock::new(|| ArrayQueue::new(RELEASE_DELAY));

pub struct Semaphore {
    raw: Raw<_ze_external_semaphore_ext_handle_t>,
    device: &'static Device,
}

impl Semaphore {
    /// # Safety
    /// `fd` is open and is the caller's to give away. The driver may close it.
    pub unsafe fn import(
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
        Ok(Self { raw: Raw(raw), device })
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
