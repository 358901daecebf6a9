//! `urKernel*`, apart from what belongs to a launch: arguments and suggested sizes.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use level_zero::Ownership;
use level_zero::sys::*;
use ur_sys::*;

use super::argument::{array, input, native, output, string};
use super::reply::{Reply, unknown_query, unsupported_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure, error};
use crate::object::{Context, Device, Kernel, Program};

/// The native kernel that a query about `hDevice` is for.
///
/// # Safety
/// Each handle is null or alive during `'a`.
unsafe fn on<'a>(
    hKernel: ur_kernel_handle_t,
    hDevice: ur_device_handle_t,
) -> Result<&'a Arc<level_zero::Kernel>> {
    // SAFETY: the caller's promise.
    let (kernel, device) = unsafe { (Kernel::borrow(hKernel)?, Device::borrow(hDevice)?) };
    kernel.context.check(device)?;
    kernel.on(device)
}

unsafe extern "C" fn urKernelCreate(
    hProgram: ur_program_handle_t,
    pKernelName: *const c_char,
    phKernel: *mut ur_kernel_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (program, name, out) = unsafe {
            (Program::borrow(hProgram)?, string(pKernelName, "pKernelName")?, output(phKernel, "phKernel")?)
        };
        out.write(Kernel::new(program, name)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urKernelCreateWithNativeHandle(
    hNativeKernel: ur_native_handle_t,
    hContext: ur_context_handle_t,
    hProgram: ur_program_handle_t,
    pProperties: *const ur_kernel_native_properties_t,
    phKernel: *mut ur_kernel_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, program, properties, out) = unsafe {
            (
                Context::borrow(hContext)?,
                Program::borrow(hProgram)?,
                pProperties.as_ref(),
                output(phKernel, "phKernel")?,
            )
        };
        let raw = native(hNativeKernel, "hNativeKernel")?;
        ensure!(
            *program.context == *context,
            INVALID_PROGRAM,
            "hProgram belongs to another context than hContext"
        );
        let (device, module) = program.any_module()?;
        let ownership =
            Ownership::owned_if(properties.is_some_and(|properties| properties.isNativeHandleOwned));
        // SAFETY: the caller gives a kernel of this program, and says who destroys it.
        let adopted = unsafe { level_zero::Kernel::adopt(&module, device, raw, ownership) }?;
        out.write(Kernel::adopt(program, &adopted).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urKernelGetNativeHandle(
    hKernel: ur_kernel_handle_t,
    phNativeKernel: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (kernel, out) = unsafe { (Kernel::borrow(hKernel)?, output(phNativeKernel, "phNativeKernel")?) };
        out.write(kernel.natives[0].export().expose_provenance());
        Ok(())
    })
}

unsafe extern "C" fn urKernelRetain(hKernel: ur_kernel_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Kernel::borrow(hKernel) }.map(Handle::retain))
}

unsafe extern "C" fn urKernelRelease(hKernel: ur_kernel_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Kernel::take(hKernel) }.map(drop))
}

unsafe extern "C" fn urKernelGetInfo(
    hKernel: ur_kernel_handle_t,
    propName: ur_kernel_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (kernel, reply) =
            unsafe { (Kernel::borrow(hKernel)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_KERNEL_INFO_FUNCTION_NAME => reply.string(kernel.natives[0].name()?),
            UR_KERNEL_INFO_NUM_ARGS => reply.value::<u32>(kernel.argument_count() as u32),
            UR_KERNEL_INFO_REFERENCE_COUNT => reply.value::<u32>(kernel.reference_count()),
            UR_KERNEL_INFO_CONTEXT => reply.value::<ur_context_handle_t>(kernel.context.raw()),
            UR_KERNEL_INFO_PROGRAM => reply.value::<ur_program_handle_t>(kernel.program.raw()),
            UR_KERNEL_INFO_ATTRIBUTES => reply.string(kernel.natives[0].attributes()?),
            UR_KERNEL_INFO_SPILL_MEM_SIZE => {
                let spilled = |device: &&Handle<Device>| {
                    kernel.on(device).map_or(0, |native| native.properties.spillMemSize)
                };
                reply.array::<u32>(&kernel.program.devices.iter().map(spilled).collect::<Vec<_>>())
            }
            UR_KERNEL_INFO_NUM_REGS => {
                reply.value::<u32>(kernel.natives[0].registers()?.ok_or_else(|| unsupported_query(propName))?)
            }
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urKernelGetGroupInfo(
    hKernel: ur_kernel_handle_t,
    hDevice: ur_device_handle_t,
    propName: ur_kernel_group_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (native, reply) =
            unsafe { (on(hKernel, hDevice)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        let widen = |sizes: [u32; 3]| sizes.map(|size| size as usize);
        match propName {
            UR_KERNEL_GROUP_INFO_GLOBAL_WORK_SIZE => {
                let (sizes, counts) =
                    (widen(native.device.max_group_sizes()), widen(native.device.max_group_counts()));
                reply.value::<[usize; 3]>(std::array::from_fn(|axis| sizes[axis] * counts[axis]))
            }
            UR_KERNEL_GROUP_INFO_WORK_GROUP_SIZE => reply.value::<usize>(native.max_group_size as usize),
            UR_KERNEL_GROUP_INFO_COMPILE_WORK_GROUP_SIZE => {
                reply.value::<[usize; 3]>(widen(native.required_group_size().unwrap_or_default()))
            }
            UR_KERNEL_GROUP_INFO_LOCAL_MEM_SIZE => {
                reply.value::<usize>(native.properties.localMemSize as usize)
            }
            UR_KERNEL_GROUP_INFO_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
                reply.value::<usize>(native.device.properties.physicalEUSimdWidth as usize)
            }
            UR_KERNEL_GROUP_INFO_PRIVATE_MEM_SIZE => {
                reply.value::<usize>(native.properties.privateMemSize as usize)
            }
            UR_KERNEL_GROUP_INFO_COMPILE_MAX_WORK_GROUP_SIZE
            | UR_KERNEL_GROUP_INFO_COMPILE_MAX_LINEAR_WORK_GROUP_SIZE => Err(unsupported_query(propName)),
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urKernelGetSubGroupInfo(
    hKernel: ur_kernel_handle_t,
    hDevice: ur_device_handle_t,
    propName: ur_kernel_sub_group_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (native, reply) =
            unsafe { (on(hKernel, hDevice)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        reply.value::<u32>(match propName {
            UR_KERNEL_SUB_GROUP_INFO_MAX_SUB_GROUP_SIZE => native.properties.maxSubgroupSize,
            UR_KERNEL_SUB_GROUP_INFO_MAX_NUM_SUB_GROUPS => native.properties.maxNumSubgroups,
            UR_KERNEL_SUB_GROUP_INFO_COMPILE_NUM_SUB_GROUPS => native.properties.requiredNumSubGroups,
            UR_KERNEL_SUB_GROUP_INFO_SUB_GROUP_SIZE_INTEL => native.properties.requiredSubgroupSize,
            _ => return Err(unknown_query(propName)),
        })
    })
}

/// # Safety
/// `value` leads to `size` bytes.
unsafe fn exec_value<T>(value: *const c_void, size: usize) -> Result<T> {
    ensure!(
        size >= size_of::<T>(),
        INVALID_SIZE,
        "propSize is {size} but the value has {} bytes",
        size_of::<T>()
    );
    // SAFETY: the caller's promise.
    Ok(unsafe { value.cast::<T>().read_unaligned() })
}

unsafe extern "C" fn urKernelSetExecInfo(
    hKernel: ur_kernel_handle_t,
    propName: ur_kernel_exec_info_t,
    propSize: usize,
    _pProperties: *const ur_kernel_exec_info_properties_t,
    pPropValue: *const c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let kernel = unsafe { Kernel::borrow(hKernel) }?;
        ensure!(!pPropValue.is_null(), INVALID_NULL_POINTER, "pPropValue is null");
        match propName {
            UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS => {
                // SAFETY: the entry point's contract.
                let wanted = unsafe { exec_value::<ur_bool_t>(pPropValue, propSize) }? != 0;
                if wanted { kernel.allow_indirect_access() } else { Ok(()) }
            }
            // Level Zero takes no list of allocations, but allowing all covers those listed.
            UR_KERNEL_EXEC_INFO_USM_PTRS => kernel.allow_indirect_access(),
            UR_KERNEL_EXEC_INFO_CACHE_CONFIG => {
                // SAFETY: the entry point's contract.
                kernel.set_cache_config(match unsafe { exec_value(pPropValue, propSize) }? {
                    UR_KERNEL_CACHE_CONFIG_DEFAULT => 0,
                    UR_KERNEL_CACHE_CONFIG_LARGE_SLM => ZE_CACHE_CONFIG_FLAG_LARGE_SLM,
                    UR_KERNEL_CACHE_CONFIG_LARGE_DATA => ZE_CACHE_CONFIG_FLAG_LARGE_DATA,
                    other => {
                        return Err(error!(INVALID_VALUE, "pPropValue {other} is no cache configuration"));
                    }
                })
            }
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urKernelSuggestMaxCooperativeGroupCount(
    hKernel: ur_kernel_handle_t,
    hDevice: ur_device_handle_t,
    workDim: u32,
    pLocalWorkSize: *const usize,
    dynamicSharedMemorySize: usize,
    pGroupCountRet: *mut u32,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (kernel, device, out) = unsafe {
            input(pLocalWorkSize, "pLocalWorkSize")?;
            (Kernel::borrow(hKernel)?, Device::borrow(hDevice)?, output(pGroupCountRet, "pGroupCountRet")?)
        };
        kernel.context.check(device)?;
        ensure!((1..=3).contains(&workDim), INVALID_WORK_DIMENSION, "workDim is {workDim}");
        // SAFETY: the entry point's contract.
        let given = unsafe { array(pLocalWorkSize, workDim as usize, "pLocalWorkSize") }?;
        let size = std::array::from_fn(|axis| {
            given.get(axis).map_or(1, |&size| u32::try_from(size).unwrap_or(u32::MAX))
        });
        out.write(kernel.max_cooperative_groups(device, size, dynamicSharedMemorySize)?);
        Ok(())
    })
}

entries! {
    urKernelCreate;
    urKernelCreateWithNativeHandle;
    urKernelGetNativeHandle;
    urKernelRetain;
    urKernelRelease;
    urKernelGetInfo;
    urKernelGetGroupInfo;
    urKernelGetSubGroupInfo;
    urKernelSetExecInfo;
    urKernelSuggestMaxCooperativeGroupCount;
}
