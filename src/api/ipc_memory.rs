//! `urIPC*` for USM and physical memory. The program copies a handle's bytes to another process, so
//! they are read unaligned and hold no pointer.

use std::ffi::c_void;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::{io, process};

use level_zero::{IpcHandle, MemoryKind, PhysicalMemory, duplicate_from};
use ur_sys::*;

use super::argument::{address, optional_output, output, target};
use crate::abi::{Object, entry};
use crate::error::{Error, Result, ensure, error, null_pointer};
use crate::object::usm::Role;
use crate::object::{Context, PhysicalMem};

/// A block of USM. Pooled blocks share the driver's allocation with others.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct MemoryTicket {
    allocation: IpcHandle,
    size: usize,
    offset: usize,
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct PhysicalTicket {
    process: u32,
    /// Open in that process until the handle is put.
    fd: RawFd,
    size: usize,
}

/// # Safety
/// `data` is null or has `size` bytes, and any bytes are a valid `T`.
unsafe fn read_ticket<T>(data: *const c_void, size: usize, name: &str) -> Result<T> {
    ensure!(!data.is_null(), INVALID_NULL_POINTER, "{name} is null");
    ensure!(size == size_of::<T>(), INVALID_VALUE, "{name} has {} bytes, not {size}", size_of::<T>());
    // SAFETY: the caller's promise.
    Ok(unsafe { data.cast::<T>().read_unaligned() })
}

/// # Safety
/// `data` is null, or a box of `T` that the caller gives up.
unsafe fn take_ticket<T>(data: *const c_void, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    (!data.is_null())
        .then(|| *unsafe { Box::from_raw(data.cast_mut().cast()) })
        .ok_or_else(|| null_pointer(name))
}

fn unreachable_owner(cause: io::Error) -> Error {
    error!(INVALID_OPERATION, "cannot take the handle's descriptor from the process that made it: {cause}")
}

unsafe extern "C" fn urIPCGetMemHandleExp(
    hContext: ur_context_handle_t,
    pMem: *mut c_void,
    ppIPCMemHandleData: *mut *mut c_void,
    pIPCMemHandleDataSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, address, data, size) = unsafe {
            (
                Context::borrow(hContext)?,
                address(pMem, "pMem")?,
                optional_output(ppIPCMemHandleData),
                optional_output(pIPCMemHandleDataSizeRet),
            )
        };
        ensure!(data.is_some() || size.is_some(), INVALID_NULL_POINTER, "ppIPCMemHandleData is null");
        let Some(kind @ (MemoryKind::Device | MemoryKind::Host)) =
            context.usm.place_of(address)?.map(|place| place.kind)
        else {
            return Err(error!(INVALID_VALUE, "pMem is not device or host memory of this context"));
        };
        if let Some(data) = data {
            let (start, size) = context.native.range_of(address)?;
            let allocation = IpcHandle::get(&context.native, start, kind)?;
            let ticket = MemoryTicket { allocation, size, offset: address.distance_from(start) };
            data.write(Box::into_raw(Box::new(ticket)).cast());
        }
        size.map(|size| size.write(size_of::<MemoryTicket>()));
        Ok(())
    })
}

unsafe extern "C" fn urIPCPutMemHandleExp(
    hContext: ur_context_handle_t,
    pIPCMemHandleData: *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract, by which this is a pointer that `urIPCGetMemHandleExp` gave.
        let (context, ticket) = unsafe {
            (Context::borrow(hContext)?, take_ticket::<MemoryTicket>(pIPCMemHandleData, "pIPCMemHandleData")?)
        };
        Ok(ticket.allocation.put(&context.native)?)
    })
}

unsafe extern "C" fn urIPCOpenMemHandleExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pIPCMemHandleData: *mut c_void,
    ipcMemHandleDataSize: usize,
    ppMem: *mut *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract; a ticket is only integers.
        let (on, out, MemoryTicket { allocation, size, offset }) = unsafe {
            (
                target(hContext, hDevice)?,
                output(ppMem, "ppMem")?,
                read_ticket(pIPCMemHandleData, ipcMemHandleDataSize, "pIPCMemHandleData")?,
            )
        };
        ensure!(offset < size, INVALID_VALUE, "pIPCMemHandleData is not a handle");
        let fd = allocation.fetch_descriptor(on.context.native.driver).map_err(unreachable_owner)?;
        let memory = allocation.open(fd, &on.context.native, on.device.native, size)?;
        let start = memory.start().offset(offset);
        on.context.usm.foreign.add(Role::Opened, start, memory);
        out.write(start.pointer());
        Ok(())
    })
}

unsafe extern "C" fn urIPCCloseMemHandleExp(hContext: ur_context_handle_t, pMem: *mut c_void) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Context::borrow(hContext)?.retire_foreign(Role::Opened, address(pMem, "pMem")?) })
}

unsafe extern "C" fn urIPCGetPhysMemHandleExp(
    hContext: ur_context_handle_t,
    hPhysMem: ur_physical_mem_handle_t,
    ppIPCPhysMemHandleData: *mut *mut c_void,
    pIPCPhysMemHandleDataSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, memory, data, size) = unsafe {
            (
                Context::borrow(hContext)?,
                PhysicalMem::borrow_as(hPhysMem, "hPhysMem")?,
                output(ppIPCPhysMemHandleData, "ppIPCPhysMemHandleData")?,
                output(pIPCPhysMemHandleDataSizeRet, "pIPCPhysMemHandleDataSizeRet")?,
            )
        };
        ensure!(*memory.context == *context, INVALID_CONTEXT, "hPhysMem is of another context");
        let enabled = memory.flags & UR_PHYSICAL_MEM_FLAG_ENABLE_IPC != 0;
        ensure!(enabled, INVALID_ARGUMENT, "hPhysMem was not created with UR_PHYSICAL_MEM_FLAG_ENABLE_IPC");
        let fd = memory.native.export()?.into_raw_fd();
        data.write(
            Box::into_raw(Box::new(PhysicalTicket { process: process::id(), fd, size: memory.size })).cast(),
        );
        size.write(size_of::<PhysicalTicket>());
        Ok(())
    })
}

unsafe extern "C" fn urIPCPutPhysMemHandleExp(
    hContext: ur_context_handle_t,
    pIPCPhysMemHandleData: *const c_void,
) -> ur_result_t {
    // SAFETY: the entry point's contract, by which this is a pointer that `urIPCGetPhysMemHandleExp` gave,
    // whose ticket owns its descriptor.
    entry(|| unsafe {
        Context::borrow(hContext)?;
        let ticket: PhysicalTicket = take_ticket(pIPCPhysMemHandleData, "pIPCPhysMemHandleData")?;
        drop(OwnedFd::from_raw_fd(ticket.fd));
        Ok(())
    })
}

unsafe extern "C" fn urIPCOpenPhysMemHandleExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pIPCPhysMemHandleData: *const c_void,
    ipcPhysMemHandleDataSize: usize,
    phPhysMem: *mut ur_physical_mem_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract; a ticket is only integers.
        let (on, out, PhysicalTicket { process, fd, size }) = unsafe {
            (
                target(hContext, hDevice)?,
                output(phPhysMem, "phPhysMem")?,
                read_ticket(pIPCPhysMemHandleData, ipcPhysMemHandleDataSize, "pIPCPhysMemHandleData")?,
            )
        };
        let fd = duplicate_from(process, fd).map_err(unreachable_owner)?;
        let native = PhysicalMemory::import(&on.context.native, on.device.native, size, fd)?;
        out.write(PhysicalMem::wrap(on, native, size, 0).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urIPCClosePhysMemHandleExp(
    hContext: ur_context_handle_t,
    hPhysMem: ur_physical_mem_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        Context::borrow(hContext).and(PhysicalMem::borrow_as(hPhysMem, "hPhysMem"))?;
        PhysicalMem::take(hPhysMem).map(drop)
    })
}

entries! {
    urIPCGetMemHandleExp;
    urIPCPutMemHandleExp;
    urIPCOpenMemHandleExp;
    urIPCCloseMemHandleExp;
    urIPCGetPhysMemHandleExp;
    urIPCPutPhysMemHandleExp;
    urIPCOpenPhysMemHandleExp;
    urIPCClosePhysMemHandleExp;
}
