//! Reserved address ranges, and the physical memory that is mapped into them.

use std::ffi::c_void;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use super::fd::duplicate;
use super::{MemoryMap, Place};
use crate::descriptor::Descriptor;
use crate::{Address, Context, Device, Error, Raw, Result};

pub struct PhysicalMemory {
    raw: Raw<_ze_physical_mem_handle_t>,
    device: &'static Device,
    context: Arc<Context>,
}

impl PhysicalMemory {
    pub fn new(
        context: &Arc<Context>,
        device: &'static Device,
        size: usize,
        exportable: bool,
    ) -> Result<Self> {
        let export = ze_external_memory_export_desc_t {
            flags: ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD,
            ..Descriptor::new()
        };
        let next = if exportable { ptr::from_ref(&export).cast() } else { ptr::null() };
        // SAFETY: the chain is a local.
        unsafe { Self::with_chain(context, device, size, next) }
    }

    /// The memory that [`export`](Self::export) gave, perhaps in another process. The driver
    /// closes `fd` when the memory is destroyed.
    pub fn import(context: &Arc<Context>, device: &'static Device, size: usize, fd: OwnedFd) -> Result<Self> {
        let import = ze_external_memory_import_fd_t {
            flags: ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD,
            fd: fd.as_raw_fd(),
            ..Descriptor::new()
        };
        // SAFETY: the chain is a local.
        unsafe { Self::with_chain(context, device, size, ptr::from_ref(&import).cast()) }
            .inspect(|_| _ = fd.into_raw_fd())
    }

    /// # Safety
    /// `next` is null, or a chain that extends `ze_physical_mem_desc_t`.
    unsafe fn with_chain(
        context: &Arc<Context>,
        device: &'static Device,
        size: usize,
        next: *const c_void,
    ) -> Result<Self> {
        // Larger sizes have larger pages, and the driver takes only whole ones.
        let size = size.checked_next_multiple_of(context.page_size(device, size)?).unwrap_or(size);
        let mut desc = ze_physical_mem_desc_t { pNext: next, size, ..Descriptor::new() };
        let mut raw = ptr::null_mut();
        // SAFETY: the descriptor and the output are locals; the chain is the caller's promise.
        unsafe {
            call!(context.api(), zePhysicalMemCreate(context.raw(), device.raw(), &mut desc, &mut raw))
        }?;
        Ok(Self { raw: Raw(raw), device, context: context.clone() })
    }

    pub fn export(&self) -> Result<OwnedFd> {
        let mut export = ze_external_memory_export_fd_t {
            flags: ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD,
            fd: -1,
            ..Descriptor::new()
        };
        let mut properties =
            ze_physical_mem_properties_t { pNext: (&raw mut export).cast(), ..Descriptor::new() };
        let context = &self.context;
        // SAFETY: the memory is alive, and the outputs are locals.
        unsafe {
            call!(context.api(), zePhysicalMemGetProperties(context.raw(), self.raw.0, &mut properties))
        }?;
        if export.fd < 0 {
            return Err(Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, &"exporting physical memory"));
        }
        // SAFETY: the driver keeps its descriptor open as long as the memory.
        duplicate(unsafe { BorrowedFd::borrow_raw(export.fd) })
    }

    pub fn map(
        &self,
        offset: usize,
        to: VirtualRange<'_>,
        access: ze_memory_access_attribute_t,
    ) -> Result<()> {
        let (api, context, start, size) = to.raw();
        // SAFETY: the memory is alive, and the driver checks the range against its reservations.
        unsafe { call!(api, zeVirtualMemMap(context, start, size, self.raw.0, offset, access)) }?;
        MemoryMap::insert(to.start, to.size, Place::on(self.device));
        Ok(())
    }
}

impl Drop for PhysicalMemory {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and is not used again.
        let _ = unsafe { call!(self.context.api(), zePhysicalMemDestroy(self.context.raw(), self.raw.0)) };
    }
}

/// Addresses that the program has reserved, or wants to. It manages their lifetime.
#[derive(Clone, Copy)]
pub struct VirtualRange<'a> {
    pub context: &'a Context,
    pub start: Address,
    pub size: usize,
}

impl VirtualRange<'_> {
    fn raw(self) -> (&'static crate::api::Api, ze_context_handle_t, *const c_void, usize) {
        (self.context.api(), self.context.raw(), self.start.pointer(), self.size)
    }

    /// Reserves this range if it can, and otherwise another of its size. Gives the start.
    pub fn reserve(self) -> Result<*mut c_void> {
        let ((api, context, hint, size), mut start) = (self.raw(), ptr::null_mut());
        // SAFETY: the output is a local, and the start is only a hint.
        unsafe { call!(api, zeVirtualMemReserve(context, hint, size, &mut start)) }?;
        Ok(start)
    }

    pub fn free(self) -> Result<()> {
        MemoryMap::remove(self.start, self.size);
        let (api, context, start, size) = self.raw();
        // SAFETY: the driver checks the range against its reservations.
        unsafe { call!(api, zeVirtualMemFree(context, start, size)) }
    }

    pub fn unmap(self) -> Result<()> {
        MemoryMap::remove(self.start, self.size);
        let (api, context, start, size) = self.raw();
        // SAFETY: the driver checks the range against its reservations.
        unsafe { call!(api, zeVirtualMemUnmap(context, start, size)) }
    }

    pub fn set_access(self, access: ze_memory_access_attribute_t) -> Result<()> {
        let (api, context, start, size) = self.raw();
        // SAFETY: the driver checks the range against its reservations.
        unsafe { call!(api, zeVirtualMemSetAccessAttribute(context, start, size, access)) }
    }

    /// The access that the first page allows.
    pub fn access(self) -> Result<ze_memory_access_attribute_t> {
        let ((api, context, start, size), mut access, mut extent) = (self.raw(), 0, 0);
        // SAFETY: the outputs are locals, and the range is only looked up.
        unsafe {
            call!(api, zeVirtualMemGetAccessAttribute(context, start, size, &mut access, &mut extent))
        }?;
        Ok(access)
    }
}

impl Context {
    /// The size of the pages that `device` would use for a range of `size` bytes.
    pub fn page_size(&self, device: &Device, size: usize) -> Result<usize> {
        let mut page = 0;
        // SAFETY: the output is a local.
        unsafe { call!(self.api(), zeVirtualMemQueryPageSize(self.raw(), device.raw(), size, &mut page)) }?;
        Ok(page)
    }
}
