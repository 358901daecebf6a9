//! `urVirtualMem*` and `urPhysicalMem*`.

use std::ffi::c_void;

use level_zero::sys::*;
use level_zero::{Address, VirtualRange};
use ur_sys::*;

use super::argument::{address, check_flags, output, target};
use super::reply::{Reply, unknown_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure};
use crate::object::{Context, Device, PhysicalMem};

/// # Safety
/// The arguments are an entry point's own.
unsafe fn range<'a>(
    hContext: ur_context_handle_t,
    pStart: *const c_void,
    size: usize,
) -> Result<(&'a Context, VirtualRange<'a>)> {
    // SAFETY: the caller's promise.
    let (context, start) = unsafe { (Context::borrow(hContext)?, address(pStart, "pStart")?) };
    ensure!(size > 0 && pStart.addr().checked_add(size).is_some(), INVALID_SIZE, "size cannot be {size}");
    Ok((context, VirtualRange { context: &context.native, start, size }))
}

fn access(flags: ur_virtual_mem_access_flags_t) -> Result<ze_memory_access_attribute_t> {
    check_flags(flags, UR_VIRTUAL_MEM_ACCESS_FLAGS_MASK, "flags")?;
    Ok(if flags & UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE != 0 {
        ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE
    } else if flags & UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY != 0 {
        ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY
    } else {
        ZE_MEMORY_ACCESS_ATTRIBUTE_NONE
    })
}

unsafe extern "C" fn urVirtualMemGranularityGetInfo(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    allocationSize: usize,
    propName: ur_virtual_mem_granularity_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, device, reply) = unsafe {
            (
                Context::borrow(hContext)?,
                Device::optional(hDevice),
                Reply::new(propSize, pPropValue, pPropSizeRet)?,
            )
        };
        let (UR_VIRTUAL_MEM_GRANULARITY_INFO_MINIMUM | UR_VIRTUAL_MEM_GRANULARITY_INFO_RECOMMENDED) =
            propName
        else {
            return Err(unknown_query(propName));
        };
        let mut granularity = 0;
        for device in if device.is_some() { device.as_slice() } else { &context.devices } {
            context.check(device)?;
            granularity = granularity.max(context.native.page_size(device.native, allocationSize.max(1))?);
        }
        reply.value::<usize>(granularity)
    })
}

unsafe extern "C" fn urVirtualMemReserve(
    hContext: ur_context_handle_t,
    pStart: *const c_void,
    size: usize,
    ppStart: *mut *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract. No command touches the start, which is only a hint.
        let (context, start, out) =
            unsafe { (Context::borrow(hContext)?, Address::new(pStart), output(ppStart, "ppStart")?) };
        ensure!(size > 0, INVALID_SIZE, "size is 0");
        out.write(VirtualRange { context: &context.native, start, size }.reserve()?);
        Ok(())
    })
}

unsafe extern "C" fn urVirtualMemFree(
    hContext: ur_context_handle_t,
    pStart: *const c_void,
    size: usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, range) = unsafe { range(hContext, pStart, size) }?;
        context.end_mappings(range, VirtualRange::free)
    })
}

unsafe extern "C" fn urVirtualMemMap(
    hContext: ur_context_handle_t,
    pStart: *const c_void,
    size: usize,
    hPhysicalMem: ur_physical_mem_handle_t,
    offset: usize,
    flags: ur_virtual_mem_access_flags_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let ((context, range), memory) =
            unsafe { (range(hContext, pStart, size)?, PhysicalMem::borrow(hPhysicalMem)?) };
        ensure!(memory.context.raw() == hContext, INVALID_CONTEXT, "hPhysicalMem is of another context");
        let (access, total) = (access(flags)?, memory.size);
        let fits = offset <= total && size <= total - offset;
        ensure!(
            fits,
            INVALID_SIZE,
            "{size} bytes at offset {offset} do not fit in the {total} of hPhysicalMem"
        );
        context.map(range, &memory.native, offset, access)
    })
}

unsafe extern "C" fn urVirtualMemUnmap(
    hContext: ur_context_handle_t,
    pStart: *const c_void,
    size: usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, range) = unsafe { range(hContext, pStart, size) }?;
        context.end_mappings(range, VirtualRange::unmap)
    })
}

unsafe extern "C" fn urVirtualMemSetAccess(
    hContext: ur_context_handle_t,
    pStart: *const c_void,
    size: usize,
    flags: ur_virtual_mem_access_flags_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, range) = unsafe { range(hContext, pStart, size) }?;
        context.set_access(range, access(flags)?)
    })
}

unsafe extern "C" fn urVirtualMemGetInfo(
    hContext: ur_context_handle_t,
    pStart: *const c_void,
    size: usize,
    propName: ur_virtual_mem_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let ((_, range), reply) =
            unsafe { (range(hContext, pStart, size)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        let UR_VIRTUAL_MEM_INFO_ACCESS_MODE = propName else { return Err(unknown_query(propName)) };
        reply.value::<ur_virtual_mem_access_flags_t>(match range.access()? {
            ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE,
            ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY,
            _ => UR_VIRTUAL_MEM_ACCESS_FLAG_NONE,
        })
    })
}

unsafe extern "C" fn urPhysicalMemCreate(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    size: usize,
    pProperties: *const ur_physical_mem_properties_t,
    phPhysicalMem: *mut ur_physical_mem_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (on, properties, out) = unsafe {
            (target(hContext, hDevice)?, pProperties.as_ref(), output(phPhysicalMem, "phPhysicalMem")?)
        };
        // Release 2025.3 has bit 0, as a placeholder that means nothing.
        let flags = properties.map_or(0, |properties| properties.flags);
        check_flags(flags, UR_PHYSICAL_MEM_FLAGS_MASK & !1, "pProperties->flags")?;
        out.write(PhysicalMem::new(on, size, flags)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urPhysicalMemRetain(hPhysicalMem: ur_physical_mem_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { PhysicalMem::borrow(hPhysicalMem) }.map(Handle::retain))
}

unsafe extern "C" fn urPhysicalMemRelease(hPhysicalMem: ur_physical_mem_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { PhysicalMem::take(hPhysicalMem) }.map(drop))
}

unsafe extern "C" fn urPhysicalMemGetInfo(
    hPhysicalMem: ur_physical_mem_handle_t,
    propName: ur_physical_mem_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (memory, reply) =
            unsafe { (PhysicalMem::borrow(hPhysicalMem)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_PHYSICAL_MEM_INFO_CONTEXT => reply.value::<ur_context_handle_t>(memory.context.raw()),
            UR_PHYSICAL_MEM_INFO_DEVICE => reply.value::<ur_device_handle_t>(memory.device.raw()),
            UR_PHYSICAL_MEM_INFO_SIZE => reply.value::<usize>(memory.size),
            UR_PHYSICAL_MEM_INFO_PROPERTIES => reply.value(ur_physical_mem_properties_t {
                stype: UR_STRUCTURE_TYPE_PHYSICAL_MEM_PROPERTIES,
                flags: memory.flags,
                ..Default::default()
            }),
            UR_PHYSICAL_MEM_INFO_REFERENCE_COUNT => reply.value::<u32>(memory.reference_count()),
            _ => Err(unknown_query(propName)),
        }
    })
}

entries! {
    urVirtualMemGranularityGetInfo;
    urVirtualMemReserve;
    urVirtualMemFree;
    urVirtualMemMap;
    urVirtualMemUnmap;
    urVirtualMemSetAccess;
    urVirtualMemGetInfo;
    urPhysicalMemCreate;
    urPhysicalMemRetain;
    urPhysicalMemRelease;
    urPhysicalMemGetInfo;
}
