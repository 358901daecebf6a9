//! Memory and semaphores that are shared with other APIs: `urMemoryExport*`, and the imports among
//! `urBindlessImages*`.

use std::ffi::c_void;
use std::os::fd::{BorrowedFd, RawFd};

use level_zero::sys::*;
use level_zero::{Allocation, AllocationOptions, List, Place, Semaphore};
use ur_sys::*;

use super::argument::{address, chained, input, output, target};
use super::enqueue::Enqueue;
use super::usm::is_alignment;
use crate::abi::{Object, Ref, entry};
use crate::error::{Result, ensure, error};
use crate::object::usm::Role;
use crate::object::{Device, ExternalMemory, ExternalSemaphore, Steps};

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

unsafe extern "C" fn urMemoryExportAllocExportableMemoryExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    alignment: usize,
    size: usize,
    handleTypeToExport: ur_exp_external_mem_type_t,
    ppMem: *mut *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, out) = unsafe { (target(hContext, hDevice)?, output(ppMem, "ppMem")?) };
        let (context, device, export) = (on.context, on.device.native, memory_type(handleTypeToExport)?);
        ensure!(
            is_alignment(alignment),
            UNSUPPORTED_ALIGNMENT,
            "alignment {alignment} is not a power of two"
        );
        ensure!(size > 0, INVALID_USM_SIZE, "size is 0");
        let relaxed = size as u64 > device.properties.maxMemAllocSize;
        let options = AllocationOptions { alignment, relaxed, export };
        let allocate = || Ok(Allocation::new(&context.native, Place::on(device), size, options)?);
        let memory = context.usm.retry_when_full(allocate)?;
        memory.make_resident(device)?;
        out.write(memory.start().pointer());
        context.usm.foreign.add(Role::Exportable, memory.start(), memory);
        Ok(())
    })
}

unsafe extern "C" fn urMemoryExportFreeExportableMemoryExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pMem: *mut c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        target(hContext, hDevice)?.context.retire_foreign(Role::Exportable, address(pMem, "pMem")?)
    })
}

unsafe extern "C" fn urMemoryExportExportMemoryHandleExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    handleTypeToExport: ur_exp_external_mem_type_t,
    pMem: *mut c_void,
    pMemHandleRet: *mut c_void,
) -> ur_result_t {
    entry(|| {
        let kind = memory_type(handleTypeToExport)?;
        // SAFETY: the entry point's contract, by which a handle of either type is an `int`.
        let (on, start, out) = unsafe {
            (
                target(hContext, hDevice)?,
                address(pMem, "pMem")?,
                output(pMemHandleRet.cast::<RawFd>(), "pMemHandleRet")?,
            )
        };
        out.write(on.context.usm.foreign.with(Role::Exportable, start, |memory| memory.export(kind))??);
        Ok(())
    })
}

unsafe extern "C" fn urBindlessImagesSupportsImportingHandleTypeExp(
    hDevice: ur_device_handle_t,
    memHandleType: ur_exp_external_mem_type_t,
    pSupportedRet: *mut ur_bool_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (device, out) = unsafe { (Device::borrow(hDevice)?, output(pSupportedRet, "pSupportedRet")?) };
        let supported = match memory_type(memHandleType) {
            Err(refusal) if refusal.code() == UR_RESULT_ERROR_UNSUPPORTED_FEATURE => false,
            kind => kind.map(|_| device.native.can_import_memory())?,
        };
        out.write(supported.into());
        Ok(())
    })
}

/// The file descriptor in a chain.
///
/// # Safety
/// `next` is null or begins a chain that can be read.
unsafe fn descriptor(next: *const c_void, name: &str) -> Result<RawFd> {
    // SAFETY: the caller's promise.
    let file = unsafe { chained::<ur_exp_file_descriptor_t>(next, UR_STRUCTURE_TYPE_EXP_FILE_DESCRIPTOR) };
    file.map(|file| file.fd)
        .filter(|&fd| fd >= 0)
        .ok_or_else(|| error!(INVALID_VALUE, "{name} has no file descriptor"))
}

unsafe extern "C" fn urBindlessImagesImportExternalMemoryExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    size: usize,
    memHandleType: ur_exp_external_mem_type_t,
    pExternalMemDesc: *mut ur_exp_external_mem_desc_t,
    phExternalMem: *mut ur_exp_external_mem_handle_t,
) -> ur_result_t {
    entry(|| {
        let kind = memory_type(memHandleType)?;
        // SAFETY: the entry point's contract, by which the descriptor is open during the call.
        let (fd, out) = unsafe {
            target(hContext, hDevice)?;
            let fd = descriptor(input(pExternalMemDesc, "pExternalMemDesc")?.pNext, "pExternalMemDesc")?;
            (BorrowedFd::borrow_raw(fd).try_clone_to_owned(), output(phExternalMem, "phExternalMem")?)
        };
        let fd =
            fd.map_err(|cause| error!(INVALID_VALUE, "pExternalMemDesc has a bad file descriptor: {cause}"))?;
        ensure!(size > 0, INVALID_VALUE, "size is 0");
        out.write(Ref::new(ExternalMemory(level_zero::ExternalMemory { fd, kind, size })).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urBindlessImagesReleaseExternalMemoryExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hExternalMem: ur_exp_external_mem_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { target(hContext, hDevice).and_then(|_| ExternalMemory::take(hExternalMem)) }.map(drop))
}

unsafe extern "C" fn urBindlessImagesMapExternalLinearMemoryExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    offset: u64,
    size: u64,
    hExternalMem: ur_exp_external_mem_handle_t,
    ppRetMem: *mut *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, external, out) = unsafe {
            (
                target(hContext, hDevice)?,
                &ExternalMemory::borrow(hExternalMem)?.0,
                output(ppRetMem, "ppRetMem")?,
            )
        };
        let total = external.size as u64;
        let fits = (1..=total.saturating_sub(offset)).contains(&size);
        ensure!(
            fits,
            INVALID_VALUE,
            "{size} bytes at offset {offset} do not fit in the {total} of hExternalMem"
        );
        let memory = external.map(&on.context.native, on.device.native)?;
        memory.make_resident(on.device.native)?;
        let start = memory.start().offset(offset as usize);
        on.context.usm.foreign.add(Role::Mapped, start, memory);
        out.write(start.pointer());
        Ok(())
    })
}

unsafe extern "C" fn urBindlessImagesFreeMappedLinearMemoryExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pMem: *mut c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        target(hContext, hDevice)?.context.retire_foreign(Role::Mapped, address(pMem, "pMem")?)
    })
}

unsafe extern "C" fn urBindlessImagesImportExternalSemaphoreExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    semHandleType: ur_exp_external_semaphore_type_t,
    pExternalSemaphoreDesc: *mut ur_exp_external_semaphore_desc_t,
    phExternalSemaphore: *mut ur_exp_external_semaphore_handle_t,
) -> ur_result_t {
    entry(|| {
        let kind = match semHandleType {
            UR_EXP_EXTERNAL_SEMAPHORE_TYPE_OPAQUE_FD => ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_OPAQUE_FD,
            UR_EXP_EXTERNAL_SEMAPHORE_TYPE_TIMELINE_FD => {
                ZE_EXTERNAL_SEMAPHORE_EXT_FLAG_VK_TIMELINE_SEMAPHORE_FD
            }
            _ if semHandleType <= UR_EXP_EXTERNAL_SEMAPHORE_TYPE_WIN32_NT_DX11_FENCE => {
                return Err(error!(
                    UNSUPPORTED_FEATURE,
                    "semHandleType {semHandleType} exists only on Windows"
                ));
            }
            _ => return Err(error!(INVALID_ENUMERATION, "semHandleType {semHandleType} is unknown")),
        };
        // SAFETY: the entry point's contract.
        let (on, fd, out) = unsafe {
            let name = "pExternalSemaphoreDesc";
            (
                target(hContext, hDevice)?,
                descriptor(input(pExternalSemaphoreDesc, name)?.pNext, name)?,
                output(phExternalSemaphore, "phExternalSemaphore")?,
            )
        };
        let device = on.device.native;
        ensure!(
            device.driver.has_external_semaphores(),
            UNSUPPORTED_FEATURE,
            "the driver has no external semaphores"
        );
        out.write(Ref::new(ExternalSemaphore(Semaphore::import(device, kind, fd)?)).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urBindlessImagesReleaseExternalSemaphoreExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    hExternalSemaphore: ur_exp_external_semaphore_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        unsafe { target(hContext, hDevice).and_then(|_| ExternalSemaphore::take(hExternalSemaphore)) }
            .map(drop)
    })
}

/// A wait and a signal have one signature. As late steps they are never held in a batch, so the other
/// API needs no flush of ours.
macro_rules! semaphore_commands {
    ($($name:ident = $kind:ident, $append:ident;)*) => {$(
        unsafe extern "C" fn $name(
            hQueue: ur_queue_handle_t,
            hSemaphore: ur_exp_external_semaphore_handle_t,
            hasValue: bool,
            value: u64,
            numEventsInWaitList: u32,
            phEventWaitList: *const ur_event_handle_t,
            phEvent: *mut ur_event_handle_t,
        ) -> ur_result_t {
            // SAFETY: the entry point's contract.
            entry(|| unsafe {
                let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
                let (semaphore, mut steps) = (ExternalSemaphore::borrow_as(hSemaphore, "hSemaphore")?.to_ref(), Steps::default());
                steps.push_late(move |list: &mut List| list.$append(&semaphore.0, if hasValue { value } else { 0 }));
                call.queue.context.engine.send_ahead()?;
                call.submit($kind, steps, false)
            })
        }
    )*};
}

semaphore_commands! {
    urBindlessImagesWaitExternalSemaphoreExp = UR_COMMAND_EXTERNAL_SEMAPHORE_WAIT_EXP, append_semaphore_wait;
    urBindlessImagesSignalExternalSemaphoreExp = UR_COMMAND_EXTERNAL_SEMAPHORE_SIGNAL_EXP, append_semaphore_signal;
}

entries! {
    urMemoryExportAllocExportableMemoryExp;
    urMemoryExportFreeExportableMemoryExp;
    urMemoryExportExportMemoryHandleExp;
    urBindlessImagesSupportsImportingHandleTypeExp;
    urBindlessImagesImportExternalMemoryExp;
    urBindlessImagesReleaseExternalMemoryExp;
    urBindlessImagesMapExternalLinearMemoryExp;
    urBindlessImagesFreeMappedLinearMemoryExp;
    urBindlessImagesImportExternalSemaphoreExp;
    urBindlessImagesReleaseExternalSemaphoreExp;
    urBindlessImagesWaitExternalSemaphoreExp;
    urBindlessImagesSignalExternalSemaphoreExp;
}
