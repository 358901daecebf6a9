//! `urIPC*` for USM and physical memory. The program copies a handle's bytes to another process, so they
//! are read unaligned and hold no pointer.

use std::ffi::c_void;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::{io, process};

use level_zero::{Address, IpcHandle, MemoryKind, PhysicalMemory, duplicate_from};
use ur_sys::*;

use crate::abi::{Handle, Out, Released};
use crate::error::{Error, Result, ensure, error};
use crate::object::memory::PhysicalMem;
use crate::object::usm::Role;
use crate::object::{Context, Target};

/// The handle data of a block of USM. Pooled blocks share the driver's allocation with others.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct UsmData {
    allocation: IpcHandle,
    size: usize,
    offset: usize,
}

/// The handle data of physical memory.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct PhysicalData {
    process: u32,
    /// Open in that process until the handle is put.
    fd: RawFd,
    size: usize,
}

entry_points!(
    fn urIPCGetMemHandleExp(
        hContext: &Handle<Context>,
        pMem: Address,
        ppIPCMemHandleData: Option<Out<*mut c_void>>,
        pIPCMemHandleDataSizeRet: Option<Out<usize>>,
    ) -> Result<()> {
        let has_output = ppIPCMemHandleData.is_some() || pIPCMemHandleDataSizeRet.is_some();
        ensure!(has_output, INVALID_NULL_POINTER, "ppIPCMemHandleData is null");
        let kind = hContext.usm.place_of(pMem)?.map(|place| place.kind);
        let Some(kind @ (MemoryKind::Device | MemoryKind::Host)) = kind else {
            return Err(error!(INVALID_VALUE, "pMem is not device or host memory of this context"));
        };
        if let Some(out) = ppIPCMemHandleData {
            let (start, size) = hContext.native.range_of(pMem)?;
            let allocation = IpcHandle::get(&hContext.native, start, kind)?;
            let data = UsmData { allocation, size, offset: pMem.distance_from(start) };
            out.write(Box::into_raw(Box::new(data)).cast());
        }
        pIPCMemHandleDataSizeRet.map(|out| out.write(size_of::<UsmData>()));
        Ok(())
    }

    fn urIPCPutMemHandleExp(hContext: &Handle<Context>, pIPCMemHandleData: *mut c_void) -> Result<()> {
        // SAFETY: this is a pointer that `urIPCGetMemHandleExp` gave.
        let data: UsmData = unsafe { take_data(pIPCMemHandleData, "pIPCMemHandleData") }?;
        // SAFETY: taking the data has freed it, so the handle is put once.
        Ok(unsafe { data.allocation.put(&hContext.native) }?)
    }

    fn urIPCOpenMemHandleExp(
        on: Target,
        pIPCMemHandleData: *mut c_void,
        ipcMemHandleDataSize: usize,
        ppMem: Out<*mut c_void>,
    ) -> Result<()> {
        // SAFETY: the data has that size, and is only integers.
        let UsmData { allocation, size, offset } =
            unsafe { read_data(pIPCMemHandleData, ipcMemHandleDataSize, "pIPCMemHandleData") }?;
        ensure!(offset < size, INVALID_VALUE, "pIPCMemHandleData is not a handle");
        let fd = allocation.fetch_descriptor(on.context.native.driver).map_err(unreachable_owner)?;
        let memory = allocation.open(fd, &on.context.native, on.device.native, size)?;
        let start = memory.start().offset(offset);
        on.context.usm.add_foreign_on(on.device.native, Role::Opened, start, memory)?;
        ppMem.write(start.pointer());
        Ok(())
    }

    fn urIPCCloseMemHandleExp(hContext: &Handle<Context>, pMem: Address) -> Result<()> {
        hContext.retire_foreign(Role::Opened, pMem)
    }

    fn urIPCGetPhysMemHandleExp(
        hContext: &Handle<Context>,
        hPhysMem: &Handle<PhysicalMem>,
        ppIPCPhysMemHandleData: Out<*mut c_void>,
        pIPCPhysMemHandleDataSizeRet: Out<usize>,
    ) -> Result<()> {
        ensure!(*hPhysMem.context == *hContext, INVALID_CONTEXT, "hPhysMem is of another context");
        let enabled = hPhysMem.flags & UR_PHYSICAL_MEM_FLAG_ENABLE_IPC != 0;
        ensure!(enabled, INVALID_ARGUMENT, "hPhysMem was not created with UR_PHYSICAL_MEM_FLAG_ENABLE_IPC");
        let fd = hPhysMem.native.export()?.into_raw_fd();
        let data = PhysicalData { process: process::id(), fd, size: hPhysMem.size };
        ppIPCPhysMemHandleData.write(Box::into_raw(Box::new(data)).cast());
        pIPCPhysMemHandleDataSizeRet.write(size_of::<PhysicalData>());
        Ok(())
    }

    fn urIPCPutPhysMemHandleExp(
        hContext: &Handle<Context>,
        pIPCPhysMemHandleData: *const c_void,
    ) -> Result<()> {
        // SAFETY: this is a pointer that `urIPCGetPhysMemHandleExp` gave, whose data owns its descriptor.
        unsafe {
            let data: PhysicalData = take_data(pIPCPhysMemHandleData, "pIPCPhysMemHandleData")?;
            drop(OwnedFd::from_raw_fd(data.fd));
        }
        Ok(())
    }

    fn urIPCOpenPhysMemHandleExp(
        on: Target,
        pIPCPhysMemHandleData: *const c_void,
        ipcPhysMemHandleDataSize: usize,
        phPhysMem: Out<ur_physical_mem_handle_t>,
    ) -> Result<()> {
        // SAFETY: the data has that size, and is only integers.
        let PhysicalData { process, fd, size } =
            unsafe { read_data(pIPCPhysMemHandleData, ipcPhysMemHandleDataSize, "pIPCPhysMemHandleData") }?;
        let fd = duplicate_from(process, fd).map_err(unreachable_owner)?;
        let native = PhysicalMemory::import(&on.context.native, on.device.native, size, fd)?;
        phPhysMem.write(PhysicalMem::wrap(on, native, size, 0).into_raw());
        Ok(())
    }

    fn urIPCClosePhysMemHandleExp(hContext: &Handle<Context>, hPhysMem: Released<PhysicalMem>) -> Result<()> {
        hPhysMem.release()
    }
);

/// # Safety
/// `data` is null or has `size` bytes, and any bytes are a valid `T`.
unsafe fn read_data<T>(data: *const c_void, size: usize, name: &str) -> Result<T> {
    ensure!(!data.is_null(), INVALID_NULL_POINTER, "{name} is null");
    ensure!(size == size_of::<T>(), INVALID_VALUE, "{name} has {} bytes, not {size}", size_of::<T>());
    // SAFETY: it is not null, and has the size of a `T`.
    Ok(unsafe { data.cast::<T>().read_unaligned() })
}

/// # Safety
/// `data` is null, or a box of `T` that the caller gives up.
unsafe fn take_data<T>(data: *const c_void, name: &str) -> Result<T> {
    ensure!(!data.is_null(), INVALID_NULL_POINTER, "{name} is null");
    // SAFETY: it is not null, so it is such a box.
    Ok(*unsafe { Box::from_raw(data.cast_mut().cast()) })
}

fn unreachable_owner(cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::EBADF | libc::ESRCH) => {
            error!(INVALID_VALUE, "the handle has been put back, or the process that made it has ended")
        }
        _ => error!(
            INVALID_OPERATION,
            "cannot take the handle's descriptor from the process that made it: {cause}"
        ),
    }
}
