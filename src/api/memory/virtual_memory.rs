//! `urVirtualMem*` and `urPhysicalMem*`.

use std::ffi::c_void;

use level_zero::sys::*;
use level_zero::{Address, VirtualRange};
use ur_sys::*;

use crate::abi::{Handle, Out, Released, Reply, unknown_query};
use crate::error::{Result, check_flags, ensure};
use crate::object::memory::PhysicalMem;
use crate::object::{Context, Device, Target};

entry_points!(
    fn urVirtualMemGranularityGetInfo(
        hContext: &Handle<Context>,
        hDevice: Option<&'static Handle<Device>>,
        allocationSize: usize,
        propName: ur_virtual_mem_granularity_info_t,
        reply: Reply,
    ) -> Result<()> {
        let (UR_VIRTUAL_MEM_GRANULARITY_INFO_MINIMUM | UR_VIRTUAL_MEM_GRANULARITY_INFO_RECOMMENDED) =
            propName
        else {
            return Err(unknown_query(propName));
        };
        let mut granularity = 0;
        for device in if hDevice.is_some() { hDevice.as_slice() } else { &hContext.devices } {
            hContext.check(device)?;
            granularity = granularity.max(hContext.native.page_size(device.native, allocationSize.max(1))?);
        }
        reply.value::<usize>(granularity)
    }

    fn urVirtualMemReserve(
        hContext: &Handle<Context>,
        pStart: *const c_void,
        size: usize,
        ppStart: Out<*mut c_void>,
    ) -> Result<()> {
        ensure!(size > 0, INVALID_SIZE, "size is 0");
        // SAFETY: no command touches the start, which is only a hint.
        let start = unsafe { Address::new(pStart) };
        ppStart.write(VirtualRange { context: &hContext.native, start, size }.reserve()?);
        Ok(())
    }

    fn urVirtualMemFree(hContext: &Handle<Context>, pStart: Address, size: usize) -> Result<()> {
        let memory = hContext.mappings.end(range(hContext, pStart, size)?, VirtualRange::free)?;
        hContext.retire_memory(memory, size);
        Ok(())
    }

    fn urVirtualMemMap(
        hContext: &Handle<Context>,
        pStart: Address,
        size: usize,
        hPhysicalMem: &Handle<PhysicalMem>,
        offset: usize,
        flags: ur_virtual_mem_access_flags_t,
    ) -> Result<()> {
        let range = range(hContext, pStart, size)?;
        ensure!(*hPhysicalMem.context == *hContext, INVALID_CONTEXT, "hPhysicalMem is of another context");
        let (access, total) = (access(flags)?, hPhysicalMem.size);
        let fits = offset <= total && size <= total - offset;
        ensure!(
            fits,
            INVALID_SIZE,
            "{size} bytes at offset {offset} do not fit in the {total} of hPhysicalMem"
        );
        hContext.mappings.map(range, &hPhysicalMem.native, offset, access)
    }

    fn urVirtualMemUnmap(hContext: &Handle<Context>, pStart: Address, size: usize) -> Result<()> {
        let memory = hContext.mappings.end(range(hContext, pStart, size)?, VirtualRange::unmap)?;
        hContext.retire_memory(memory, size);
        Ok(())
    }

    fn urVirtualMemSetAccess(
        hContext: &Handle<Context>,
        pStart: Address,
        size: usize,
        flags: ur_virtual_mem_access_flags_t,
    ) -> Result<()> {
        hContext.mappings.set_access(&hContext.engine, range(hContext, pStart, size)?, access(flags)?)
    }

    fn urVirtualMemGetInfo(
        hContext: &Handle<Context>,
        pStart: Address,
        size: usize,
        propName: ur_virtual_mem_info_t,
        reply: Reply,
    ) -> Result<()> {
        let range = range(hContext, pStart, size)?;
        let UR_VIRTUAL_MEM_INFO_ACCESS_MODE = propName else { return Err(unknown_query(propName)) };
        reply.value::<ur_virtual_mem_access_flags_t>(match range.access()? {
            ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE,
            ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY,
            _ => UR_VIRTUAL_MEM_ACCESS_FLAG_NONE,
        })
    }

    fn urPhysicalMemCreate(
        on: Target,
        size: usize,
        pProperties: Option<&ur_physical_mem_properties_t>,
        phPhysicalMem: Out<ur_physical_mem_handle_t>,
    ) -> Result<()> {
        // Release 2025.3 has bit 0, as a placeholder that means nothing.
        let flags = pProperties.map_or(0, |properties| properties.flags);
        check_flags(flags, UR_PHYSICAL_MEM_FLAGS_MASK & !1, "pProperties->flags")?;
        phPhysicalMem.write(PhysicalMem::new(on, size, flags)?.into_raw());
        Ok(())
    }

    fn urPhysicalMemRetain(hPhysicalMem: &Handle<PhysicalMem>) -> Result<()> {
        hPhysicalMem.retain()
    }

    fn urPhysicalMemRelease(hPhysicalMem: Released<PhysicalMem>) -> Result<()> {
        hPhysicalMem.release()
    }

    fn urPhysicalMemGetInfo(
        hPhysicalMem: &Handle<PhysicalMem>,
        propName: ur_physical_mem_info_t,
        reply: Reply,
    ) -> Result<()> {
        match propName {
            UR_PHYSICAL_MEM_INFO_CONTEXT => reply.value::<ur_context_handle_t>(hPhysicalMem.context.raw()),
            UR_PHYSICAL_MEM_INFO_DEVICE => reply.value::<ur_device_handle_t>(hPhysicalMem.device.raw()),
            UR_PHYSICAL_MEM_INFO_SIZE => reply.value::<usize>(hPhysicalMem.size),
            UR_PHYSICAL_MEM_INFO_PROPERTIES => reply.value(ur_physical_mem_properties_t {
                stype: UR_STRUCTURE_TYPE_PHYSICAL_MEM_PROPERTIES,
                flags: hPhysicalMem.flags,
                ..Default::default()
            }),
            UR_PHYSICAL_MEM_INFO_REFERENCE_COUNT => reply.value::<u32>(hPhysicalMem.reference_count()),
            _ => Err(unknown_query(propName)),
        }
    }
);

fn range(context: &Context, start: Address, size: usize) -> Result<VirtualRange<'_>> {
    let fits = start.pointer().addr().checked_add(size).is_some();
    ensure!(size > 0 && fits, INVALID_SIZE, "size cannot be {size}");
    Ok(VirtualRange { context: &context.native, start, size })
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
