//! Memory and semaphores that are shared with other APIs: `urMemoryExport*`, and the imports among
//! `urBindlessImages*`.

use std::ffi::c_void;
use std::os::fd::{BorrowedFd, RawFd};

use level_zero::sys::*;
use level_zero::{Address, List, Semaphore};
use ur_sys::*;

use crate::abi::{Handle, Out, Ref, Released};
use crate::api::ffi::{chained, optional_output};
use crate::error::{Result, ensure, error, null_pointer};
use crate::object::memory::{ExternalMemory, ExternalSemaphore, allocate_exportable};
use crate::object::usm::Role;
use crate::object::{Device, Enqueue, Events, Queue, Target};

entry_points!(
    fn urMemoryExportAllocExportableMemoryExp(
        on: Target,
        alignment: usize,
        size: usize,
        handleTypeToExport: ur_exp_external_mem_type_t,
        ppMem: Out<*mut c_void>,
    ) -> Result<()> {
        ppMem.write(allocate_exportable(on, alignment, size, memory_type(handleTypeToExport)?)?.pointer());
        Ok(())
    }

    fn urMemoryExportFreeExportableMemoryExp(on: Target, pMem: Address) -> Result<()> {
        on.context.retire_foreign(Role::Exportable, pMem)
    }

    fn urMemoryExportExportMemoryHandleExp(
        on: Target,
        handleTypeToExport: ur_exp_external_mem_type_t,
        pMem: Address,
        pMemHandleRet: *mut c_void,
    ) -> Result<()> {
        let kind = memory_type(handleTypeToExport)?;
        // SAFETY: a handle of either type is an `int`.
        let out = unsafe { optional_output(pMemHandleRet.cast::<RawFd>()) };
        let out = out.ok_or_else(|| null_pointer("pMemHandleRet"))?;
        out.write(on.context.usm.foreign().with(Role::Exportable, pMem, |memory| memory.export(kind))??);
        Ok(())
    }

    fn urBindlessImagesSupportsImportingHandleTypeExp(
        hDevice: &Handle<Device>,
        memHandleType: ur_exp_external_mem_type_t,
        pSupportedRet: Out<ur_bool_t>,
    ) -> Result<()> {
        let supported = match memory_type(memHandleType) {
            Err(refusal) if refusal.code() == UR_RESULT_ERROR_UNSUPPORTED_FEATURE => false,
            kind => kind.map(|_| hDevice.native.can_import_memory())?,
        };
        pSupportedRet.write(supported.into());
        Ok(())
    }

    fn urBindlessImagesImportExternalMemoryExp(
        on: Target,
        size: usize,
        memHandleType: ur_exp_external_mem_type_t,
        pExternalMemDesc: &ur_exp_external_mem_desc_t,
        phExternalMem: Out<ur_exp_external_mem_handle_t>,
    ) -> Result<()> {
        let kind = memory_type(memHandleType)?;
        // SAFETY: the description begins a chain, whose descriptor is open during the call.
        let fd = unsafe { BorrowedFd::borrow_raw(descriptor(pExternalMemDesc.pNext, "pExternalMemDesc")?) };
        let bad = |cause| error!(INVALID_VALUE, "pExternalMemDesc has a bad file descriptor: {cause}");
        let fd = fd.try_clone_to_owned().map_err(bad)?;
        ensure!(size > 0, INVALID_VALUE, "size is 0");
        phExternalMem
            .write(Ref::new(ExternalMemory(level_zero::ExternalMemory { fd, kind, size })).into_raw());
        Ok(())
    }

    fn urBindlessImagesReleaseExternalMemoryExp(
        on: Target,
        hExternalMem: Released<ExternalMemory>,
    ) -> Result<()> {
        hExternalMem.release()
    }

    fn urBindlessImagesMapExternalLinearMemoryExp(
        on: Target,
        offset: u64,
        size: u64,
        hExternalMem: &Handle<ExternalMemory>,
        ppRetMem: Out<*mut c_void>,
    ) -> Result<()> {
        ppRetMem.write(hExternalMem.map(on, offset, size)?.pointer());
        Ok(())
    }

    fn urBindlessImagesFreeMappedLinearMemoryExp(on: Target, pMem: Address) -> Result<()> {
        on.context.retire_foreign(Role::Mapped, pMem)
    }

    fn urBindlessImagesImportExternalSemaphoreExp(
        on: Target,
        semHandleType: ur_exp_external_semaphore_type_t,
        pExternalSemaphoreDesc: &ur_exp_external_semaphore_desc_t,
        phExternalSemaphore: Out<ur_exp_external_semaphore_handle_t>,
    ) -> Result<()> {
        let (kind, device) = (semaphore_type(semHandleType)?, on.device.native);
        // SAFETY: the description begins a chain.
        let fd = unsafe { descriptor(pExternalSemaphoreDesc.pNext, "pExternalSemaphoreDesc") }?;
        let possible = device.driver.has_external_semaphores();
        ensure!(possible, UNSUPPORTED_FEATURE, "the driver has no external semaphores");
        // SAFETY: importing a semaphore hands its descriptor over.
        let semaphore = unsafe { Semaphore::import(device, kind, fd) }?;
        phExternalSemaphore.write(Ref::new(ExternalSemaphore(semaphore)).into_raw());
        Ok(())
    }

    fn urBindlessImagesReleaseExternalSemaphoreExp(
        on: Target,
        hExternalSemaphore: Released<ExternalSemaphore>,
    ) -> Result<()> {
        hExternalSemaphore.release()
    }

    fn urBindlessImagesWaitExternalSemaphoreExp(
        hQueue: &Handle<Queue>,
        hSemaphore: &Handle<ExternalSemaphore>,
        hasValue: bool,
        value: u64,
        events: Events,
    ) -> Result<()> {
        let (semaphore, value) = (hSemaphore.to_ref(), if hasValue { value } else { 0 });
        let append = move |list: &mut List| list.append_semaphore_wait(&semaphore.0, value);
        Enqueue::new(hQueue, events)?.semaphore(UR_COMMAND_EXTERNAL_SEMAPHORE_WAIT_EXP, append)
    }

    fn urBindlessImagesSignalExternalSemaphoreExp(
        hQueue: &Handle<Queue>,
        hSemaphore: &Handle<ExternalSemaphore>,
        hasValue: bool,
        value: u64,
        events: Events,
    ) -> Result<()> {
        let (semaphore, value) = (hSemaphore.to_ref(), if hasValue { value } else { 0 });
        let append = move |list: &mut List| list.append_semaphore_signal(&semaphore.0, value);
        Enqueue::new(hQueue, events)?.semaphore(UR_COMMAND_EXTERNAL_SEMAPHORE_SIGNAL_EXP, append)
    }
);

fn memory_type(kind: ur_exp_external_mem_type_t) -> Result<ze_external_memory_type_flags_t> {
    match kind {
        UR_EXP_EXTERNAL_MEM_TYPE_OPAQUE_FD => Ok(ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD),
        UR_EXP_EXTERNAL_MEM_TYPE_DMA_BUF => Ok(ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF),
        _ if kind <= UR_EXP_EXTERNAL_MEM_TYPE_WIN32_NT_DX11_RESOURCE => {
            Err(error!(UNSUPPORTED_FEATURE, "handle type {kind} exists only on Windows"))
        }
        _ => Err(error!(INVALID_ENUMERATION, "handle type {kind} is unknown")),
    }
}

fn semaphore_type(kind: ur_exp_external_semaphore_type_t) -> Result<ze_external_semaphore_ext_flags_t> {
    match kind {
        UR_EXP_EXTERNAL_SEMAPHORE_TYPE_OPAQUE_FD => Ok(ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_FD),
        UR_EXP_EXTERNAL_SEMAPHORE_TYPE_TIMELINE_FD => {
            Ok(ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_VK_TIMELINE_SEMAPHORE_FD)
        }
        _ if kind <= UR_EXP_EXTERNAL_SEMAPHORE_TYPE_WIN32_NT_DX11_FENCE => {
            Err(error!(UNSUPPORTED_FEATURE, "semHandleType {kind} exists only on Windows"))
        }
        _ => Err(error!(INVALID_ENUMERATION, "semHandleType {kind} is unknown")),
    }
}

/// The file descriptor in a chain.
///
/// # Safety
/// `next` is null or begins a chain that can be read.
unsafe fn descriptor(next: *const c_void, name: &str) -> Result<RawFd> {
    // SAFETY: that is the structure of this type.
    let file = unsafe { chained::<ur_exp_file_descriptor_t>(next, UR_STRUCTURE_TYPE_EXP_FILE_DESCRIPTOR) };
    let fd = file.map(|file| file.fd).filter(|&fd| fd >= 0);
    fd.ok_or_else(|| error!(INVALID_VALUE, "{name} has no file descriptor"))
}
