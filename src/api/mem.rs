//! `urMem*`, but for what only images have.

use std::ffi::c_void;

use level_zero::{Address, Allocation, Ownership};
use ur_sys::*;

use super::argument::{check_flags, input, native, output};
use super::reply::{Reply, unknown_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure};
use crate::object::{Buffer, Contents, Context, Device, HostData, Mem};

/// Checks the flags of a new buffer or image against its host pointer.
///
/// # Safety
/// `pHost` is null, or valid for as long as `flags` say.
pub unsafe fn host_data(flags: ur_mem_flags_t, pHost: *mut c_void) -> Result<Option<HostData>> {
    check_flags(flags, UR_MEM_FLAGS_MASK, "flags")?;
    let wanted = flags & (UR_MEM_FLAG_USE_HOST_POINTER | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER) != 0;
    ensure!(wanted != pHost.is_null(), INVALID_HOST_PTR, "pHost is {pHost:p}, but flags are {flags:#x}");
    let kind = if flags & UR_MEM_FLAG_USE_HOST_POINTER != 0 { HostData::Used } else { HostData::Copied };
    // SAFETY: the caller's promise.
    Ok(wanted.then(|| kind(unsafe { Address::new(pHost) })))
}

pub fn ownership(properties: Option<&ur_mem_native_properties_t>) -> Ownership {
    Ownership::owned_if(properties.is_some_and(|properties| properties.isNativeHandleOwned))
}

unsafe extern "C" fn urMemBufferCreate(
    hContext: ur_context_handle_t,
    flags: ur_mem_flags_t,
    size: usize,
    pProperties: *const ur_buffer_properties_t,
    phBuffer: *mut ur_mem_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, data, out) = unsafe {
            let host = pProperties.as_ref().map_or(std::ptr::null_mut(), |properties| properties.pHost);
            (Context::borrow(hContext)?, host_data(flags, host)?, output(phBuffer, "phBuffer")?)
        };
        out.write(Mem::new(context, flags, Contents::Buffer(Buffer::new(context, size, data)?)).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urMemBufferPartition(
    hBuffer: ur_mem_handle_t,
    flags: ur_mem_flags_t,
    bufferCreateType: ur_buffer_create_type_t,
    pRegion: *const ur_buffer_region_t,
    phMem: *mut ur_mem_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (whole, region, out) = unsafe {
            (Mem::borrow_as(hBuffer, "hBuffer")?, input(pRegion, "pRegion")?, output(phMem, "phMem")?)
        };
        check_flags(flags, UR_MEM_FLAGS_MASK, "flags")?;
        let known = bufferCreateType == UR_BUFFER_CREATE_TYPE_REGION;
        ensure!(known, INVALID_ENUMERATION, "bufferCreateType {bufferCreateType} is unknown");
        out.write(Mem::part(whole, flags, region.origin, region.size)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urMemBufferCreateWithNativeHandle(
    hNativeMem: ur_native_handle_t,
    hContext: ur_context_handle_t,
    pProperties: *const ur_mem_native_properties_t,
    phMem: *mut ur_mem_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract, by which the memory stays valid as long as the buffer.
        let (context, out, ownership, start) = unsafe {
            (
                Context::borrow(hContext)?,
                output(phMem, "phMem")?,
                ownership(pProperties.as_ref()),
                Address::new(native(hNativeMem, "hNativeMem")?),
            )
        };
        // SAFETY: it is called for the start of an allocation of this context, which the caller gives up.
        let adopt = |size| unsafe { Allocation::adopt(&context.native, start, size) };
        let buffer = Buffer::adopt(context, start, ownership, adopt)?;
        out.write(Mem::new(context, UR_MEM_FLAG_READ_WRITE, Contents::Buffer(buffer)).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urMemGetNativeHandle(
    hMem: ur_mem_handle_t,
    hDevice: ur_device_handle_t,
    phNativeMem: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (mem, device, out) =
            unsafe { (Mem::borrow(hMem)?, Device::optional(hDevice), output(phNativeMem, "phNativeMem")?) };
        device.map_or(Ok(()), |device| mem.context.check(device))?;
        out.write(mem.native_handle(device.map(|device| &**device))?);
        Ok(())
    })
}

unsafe extern "C" fn urMemRetain(hMem: ur_mem_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Mem::borrow(hMem) }.map(Handle::retain))
}

unsafe extern "C" fn urMemRelease(hMem: ur_mem_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Mem::take(hMem) }.map(drop))
}

unsafe extern "C" fn urMemGetInfo(
    hMemory: ur_mem_handle_t,
    propName: ur_mem_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (mem, reply) =
            unsafe { (Mem::borrow_as(hMemory, "hMemory")?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_MEM_INFO_SIZE => reply.value::<usize>(mem.size()),
            UR_MEM_INFO_CONTEXT => reply.value::<ur_context_handle_t>(mem.context.raw()),
            UR_MEM_INFO_REFERENCE_COUNT => reply.value::<u32>(mem.reference_count()),
            _ => Err(unknown_query(propName)),
        }
    })
}

entries! {
    urMemBufferCreate;
    urMemBufferPartition;
    urMemBufferCreateWithNativeHandle;
    urMemGetNativeHandle;
    urMemRetain;
    urMemRelease;
    urMemGetInfo;
}
