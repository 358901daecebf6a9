//! `urKernel*`, apart from the arguments.

pub mod argument;

use std::ffi::{CStr, c_void};
use std::{array, ptr};

use level_zero::Ownership;
use level_zero::sys::*;
use ur_sys::*;

use super::ffi::{Array, native, read_prefix, read_range, slice_at};
use crate::abi::{Handle, Out, Released, Reply, unknown_query, unsupported_query};
use crate::diagnostics;
use crate::error::{Result, ensure, error};
use crate::object::launch::{max_cooperative_groups, suggest_group_size};
use crate::object::{Context, Device, Kernel, Program, Queue};

entry_points!(
    fn urKernelCreate(
        hProgram: &Handle<Program>,
        pKernelName: &CStr,
        phKernel: Out<ur_kernel_handle_t>,
    ) -> Result<()> {
        diagnostics::note_use();
        phKernel.write(Kernel::new(hProgram, pKernelName)?.into_raw());
        Ok(())
    }

    fn urKernelCreateWithNativeHandle(
        hNativeKernel: ur_native_handle_t,
        hContext: &Handle<Context>,
        hProgram: &Handle<Program>,
        ownership: Ownership,
        phKernel: Out<ur_kernel_handle_t>,
    ) -> Result<()> {
        let raw = native(hNativeKernel, "hNativeKernel")?;
        hProgram.check_context(hContext)?;
        let (device, module) = hProgram.any_module()?;
        // SAFETY: the caller gives a kernel of this program, and says who destroys it.
        let adopted = unsafe { level_zero::Kernel::adopt(&module, device, raw, ownership) }?;
        diagnostics::note_native_kernel(&adopted);
        phKernel.write(Kernel::adopt(hProgram, &adopted).into_raw());
        Ok(())
    }

    fn urKernelGetNativeHandle(
        hKernel: &Handle<Kernel>,
        phNativeKernel: Out<ur_native_handle_t>,
    ) -> Result<()> {
        let native = hKernel.natives[0].export();
        // A launch that was held would later overwrite the arguments that the program sets on the handle.
        hKernel.context.engine.flush_all()?;
        phNativeKernel.write(native.expose_provenance());
        Ok(())
    }

    fn urKernelRetain(hKernel: &Handle<Kernel>) -> Result<()> {
        hKernel.retain()
    }

    fn urKernelRelease(hKernel: Released<Kernel>) -> Result<()> {
        hKernel.release()
    }

    fn urKernelGetInfo(hKernel: &Handle<Kernel>, propName: ur_kernel_info_t, reply: Reply) -> Result<()> {
        let any = &hKernel.natives[0];
        match propName {
            UR_KERNEL_INFO_FUNCTION_NAME => reply.string(any.name()?),
            UR_KERNEL_INFO_NUM_ARGS => reply.value::<u32>(hKernel.argument_count as u32),
            UR_KERNEL_INFO_REFERENCE_COUNT => reply.value::<u32>(hKernel.reference_count()),
            UR_KERNEL_INFO_CONTEXT => reply.value::<ur_context_handle_t>(hKernel.context.raw()),
            UR_KERNEL_INFO_PROGRAM => reply.value::<ur_program_handle_t>(hKernel.program.raw()),
            UR_KERNEL_INFO_ATTRIBUTES => reply.string(any.attributes()?),
            UR_KERNEL_INFO_SPILL_MEM_SIZE => {
                let spilled = |device: &&Handle<Device>| {
                    hKernel.on(device).map_or(0, |native| native.properties.spillMemSize)
                };
                reply.array::<u32>(&hKernel.program.devices.iter().map(spilled).collect::<Vec<_>>())
            }
            UR_KERNEL_INFO_NUM_REGS => {
                reply.value::<u32>(any.registers()?.ok_or_else(|| unsupported_query(propName))?)
            }
            _ => Err(unknown_query(propName)),
        }
    }

    fn urKernelGetGroupInfo(
        hKernel: &Handle<Kernel>,
        hDevice: &Handle<Device>,
        propName: ur_kernel_group_info_t,
        reply: Reply,
    ) -> Result<()> {
        let native = native_on(hKernel, hDevice)?;
        let (device, properties) = (native.device, &native.properties);
        let widen = |sizes: [u32; 3]| sizes.map(|size| size as usize);
        match propName {
            UR_KERNEL_GROUP_INFO_GLOBAL_WORK_SIZE => {
                let (sizes, counts) = (widen(device.max_group_sizes()), widen(device.max_group_counts()));
                reply.value::<[usize; 3]>(array::from_fn(|axis| sizes[axis] * counts[axis]))
            }
            UR_KERNEL_GROUP_INFO_WORK_GROUP_SIZE => reply.value::<usize>(native.max_group_size as usize),
            UR_KERNEL_GROUP_INFO_COMPILE_WORK_GROUP_SIZE => {
                reply.value::<[usize; 3]>(widen(native.required_group_size().unwrap_or_default()))
            }
            UR_KERNEL_GROUP_INFO_LOCAL_MEM_SIZE => reply.value::<usize>(properties.localMemSize as usize),
            UR_KERNEL_GROUP_INFO_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
                reply.value::<usize>(device.properties.physicalEUSimdWidth as usize)
            }
            UR_KERNEL_GROUP_INFO_PRIVATE_MEM_SIZE => reply.value::<usize>(properties.privateMemSize as usize),
            UR_KERNEL_GROUP_INFO_COMPILE_MAX_WORK_GROUP_SIZE
            | UR_KERNEL_GROUP_INFO_COMPILE_MAX_LINEAR_WORK_GROUP_SIZE => Err(unsupported_query(propName)),
            _ => Err(unknown_query(propName)),
        }
    }

    fn urKernelGetSubGroupInfo(
        hKernel: &Handle<Kernel>,
        hDevice: &Handle<Device>,
        propName: ur_kernel_sub_group_info_t,
        reply: Reply,
    ) -> Result<()> {
        let properties = &native_on(hKernel, hDevice)?.properties;
        reply.value::<u32>(match propName {
            UR_KERNEL_SUB_GROUP_INFO_MAX_SUB_GROUP_SIZE => properties.maxSubgroupSize,
            UR_KERNEL_SUB_GROUP_INFO_MAX_NUM_SUB_GROUPS => properties.maxNumSubgroups,
            UR_KERNEL_SUB_GROUP_INFO_COMPILE_NUM_SUB_GROUPS => properties.requiredNumSubGroups,
            UR_KERNEL_SUB_GROUP_INFO_SUB_GROUP_SIZE_INTEL => properties.requiredSubgroupSize,
            _ => return Err(unknown_query(propName)),
        })
    }

    fn urKernelSetExecInfo(
        hKernel: &Handle<Kernel>,
        propName: ur_kernel_exec_info_t,
        propSize: usize,
        pProperties: *const ur_kernel_exec_info_properties_t,
        pPropValue: *const c_void,
    ) -> Result<()> {
        ensure!(!pPropValue.is_null(), INVALID_NULL_POINTER, "pPropValue is null");
        match propName {
            UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS => {
                // SAFETY: the value has `propSize` bytes.
                let wanted = unsafe { read_prefix::<ur_bool_t>(pPropValue, propSize) }? != 0;
                if wanted { hKernel.allow_indirect_access() } else { Ok(()) }
            }
            // Level Zero takes no list of allocations, but allowing all covers those listed.
            UR_KERNEL_EXEC_INFO_USM_PTRS => hKernel.allow_indirect_access(),
            // SAFETY: as above.
            UR_KERNEL_EXEC_INFO_CACHE_CONFIG => match unsafe { read_prefix(pPropValue, propSize) }? {
                UR_KERNEL_CACHE_CONFIG_DEFAULT => hKernel.set_cache_config(0),
                UR_KERNEL_CACHE_CONFIG_LARGE_SLM => hKernel.set_cache_config(ZE_CACHE_CONFIG_FLAG_LARGE_SLM),
                UR_KERNEL_CACHE_CONFIG_LARGE_DATA => {
                    hKernel.set_cache_config(ZE_CACHE_CONFIG_FLAG_LARGE_DATA)
                }
                other => Err(error!(INVALID_VALUE, "pPropValue {other} is no cache configuration")),
            },
            _ => Err(unknown_query(propName)),
        }
    }

    fn urKernelSuggestMaxCooperativeGroupCount(
        hKernel: &Handle<Kernel>,
        hDevice: &Handle<Device>,
        workDim: u32,
        pLocalWorkSize: *const usize,
        dynamicSharedMemorySize: usize,
        pGroupCountRet: Out<u32>,
    ) -> Result<()> {
        ensure!(!pLocalWorkSize.is_null(), INVALID_NULL_POINTER, "pLocalWorkSize is null");
        hKernel.context.check(hDevice)?;
        ensure!((1..=3).contains(&workDim), INVALID_WORK_DIMENSION, "workDim is {workDim}");
        // SAFETY: it has a size for each dimension.
        let given = unsafe { slice_at(pLocalWorkSize, workDim as usize, "pLocalWorkSize") }?;
        let size =
            array::from_fn(|axis| given.get(axis).map_or(1, |&size| size.try_into().unwrap_or(u32::MAX)));
        let native = hKernel.fresh_on(hDevice)?;
        pGroupCountRet.write(max_cooperative_groups(&native, size, dynamicSharedMemorySize)?);
        Ok(())
    }

    fn urKernelGetSuggestedLocalWorkSize(
        hKernel: &Handle<Kernel>,
        hQueue: &Handle<Queue>,
        numWorkDim: u32,
        pGlobalWorkOffset: *const usize,
        pGlobalWorkSize: *const usize,
        pSuggestedLocalWorkSize: *mut usize,
    ) -> Result<()> {
        // SAFETY: each array has `numWorkDim` sizes.
        unsafe { suggest(hKernel, hQueue, numWorkDim, pGlobalWorkSize, pSuggestedLocalWorkSize) }
    }

    /// The suggestion is the one that a launch with no group size would use, which no argument changes.
    fn urKernelGetSuggestedLocalWorkSizeWithArgs(
        hKernel: &Handle<Kernel>,
        hQueue: &Handle<Queue>,
        numWorkDim: u32,
        pGlobalWorkOffset: *const usize,
        pGlobalWorkSize: *const usize,
        pArgs: Array<ur_exp_kernel_arg_properties_t>,
        pSuggestedLocalWorkSize: *mut usize,
    ) -> Result<()> {
        // SAFETY: each array has `numWorkDim` sizes.
        unsafe { suggest(hKernel, hQueue, numWorkDim, pGlobalWorkSize, pSuggestedLocalWorkSize) }
    }
);

/// The native kernel that a query about `device` is for.
fn native_on<'a>(kernel: &'a Kernel, device: &Device) -> Result<&'a level_zero::Kernel> {
    kernel.context.check(device)?;
    Ok(kernel.on(device)?)
}

/// # Safety
/// `global` and `out` are each null or have room for `dimensions` sizes.
unsafe fn suggest(
    kernel: &Kernel,
    queue: &Queue,
    dimensions: u32,
    global: *const usize,
    out: *mut usize,
) -> Result<()> {
    // SAFETY: the other two arrays are null.
    let global = unsafe { read_range(dimensions, ptr::null(), global, ptr::null()) }?.global;
    ensure!(!out.is_null(), INVALID_NULL_POINTER, "pSuggestedLocalWorkSize is null");
    let size = suggest_group_size(kernel.on(queue.device)?, global)?;
    // SAFETY: the output is not null, and is as long as `global`.
    unsafe { out.copy_from_nonoverlapping(size.as_ptr(), global.len()) };
    Ok(())
}
