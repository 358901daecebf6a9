//! `urProgram*`.

use std::ffi::{CStr, c_void};

use level_zero::{Module, Ownership};
use ur_sys::*;

use super::ffi::{Array, native, slice_at};
use crate::abi::{Handle, Out, Released, Reply, unknown_query};
use crate::error::{Result, check_flags, ensure, error};
use crate::object::program::{Imports, Stage};
use crate::object::{Context, Device, Program};

type Devices<'a> = Array<'a, ur_device_handle_t>;
type Programs<'a> = Array<'a, ur_program_handle_t>;

entry_points!(
    fn urProgramCreateWithIL(
        hContext: &Handle<Context>,
        pIL: &[u8],
        pProperties: Option<&ur_program_properties_t>,
        phProgram: Out<ur_program_handle_t>,
    ) -> Result<()> {
        check_metadata(pProperties)?;
        ensure!(!pIL.is_empty(), INVALID_SIZE, "length is 0");
        check_size(pIL.len(), "length")?;
        phProgram.write(Program::from_il(hContext, pIL)?.into_raw());
        Ok(())
    }

    fn urProgramCreateWithBinary(
        hContext: &Handle<Context>,
        phDevices: Devices,
        pLengths: *mut usize,
        ppBinaries: *mut *const u8,
        pProperties: Option<&ur_program_properties_t>,
        phProgram: Out<ur_program_handle_t>,
    ) -> Result<()> {
        let devices = devices(phDevices)?;
        check_metadata(pProperties)?;
        // SAFETY: both arrays have an item for each device.
        let (starts, lengths) = unsafe {
            (
                slice_at(ppBinaries, devices.len(), "ppBinaries")?,
                slice_at(pLengths, devices.len(), "pLengths")?,
            )
        };
        lengths.iter().try_for_each(|&length| check_size(length, "an item of pLengths"))?;
        let binary = |(&start, &length): (&*const u8, _)| {
            ensure!(length == 0 || !start.is_null(), INVALID_VALUE, "an item of ppBinaries is null");
            // SAFETY: a binary has the length that stands at its index.
            unsafe { slice_at(start, length, "an item of ppBinaries") }
        };
        let binaries = starts.iter().zip(lengths).map(binary).collect::<Result<Vec<_>>>()?;
        phProgram.write(Program::from_binaries(hContext, &devices, &binaries)?.into_raw());
        Ok(())
    }

    fn urProgramCreateWithNativeHandle(
        hNativeProgram: ur_native_handle_t,
        hContext: &Handle<Context>,
        ownership: Ownership,
        phProgram: Out<ur_program_handle_t>,
    ) -> Result<()> {
        let raw = native(hNativeProgram, "hNativeProgram")?;
        // SAFETY: the caller gives a module of this context, and says who destroys it.
        let module = unsafe { Module::adopt(&hContext.native, raw, ownership) };
        phProgram.write(Program::adopt(hContext, &module).into_raw());
        Ok(())
    }

    fn urProgramGetNativeHandle(
        hProgram: &Handle<Program>,
        phNativeProgram: Out<ur_native_handle_t>,
    ) -> Result<()> {
        // Clients take this code to mean "not yet", and carry on.
        let not_yet = |_| error!(UNSUPPORTED_FEATURE, "hProgram has no native handle until it is built");
        phNativeProgram.write(hProgram.any_module().map_err(not_yet)?.1.raw().expose_provenance());
        Ok(())
    }

    fn urProgramRetain(hProgram: &Handle<Program>) -> Result<()> {
        hProgram.retain()
    }

    fn urProgramRelease(hProgram: Released<Program>) -> Result<()> {
        hProgram.release()
    }

    fn urProgramSetSpecializationConstants(
        hProgram: &Handle<Program>,
        pSpecConstants: Array<ur_specialization_constant_info_t>,
    ) -> Result<()> {
        let constants = pSpecConstants.required()?.get()?;
        ensure!(!constants.is_empty(), INVALID_SIZE, "count is 0");
        let read = |&ur_specialization_constant_info_t { id, size, pValue }| {
            ensure!(!pValue.is_null(), INVALID_VALUE, "pSpecConstants has a null value for id {id}");
            // SAFETY: the structure gives the size of its value.
            Ok((id, unsafe { slice_at(pValue.cast(), size, "pValue") }?))
        };
        hProgram.set_constants(&constants.iter().map(read).collect::<Result<Vec<_>>>()?)
    }

    fn urProgramBuild(
        hContext: &Handle<Context>,
        hProgram: &Handle<Program>,
        pOptions: Option<&CStr>,
    ) -> Result<()> {
        hProgram.check_context(hContext)?;
        hProgram.build(&hProgram.devices, pOptions.unwrap_or_default(), Imports::Resolved)
    }

    #[releases(V2025_3..=V2025_3, v2025_3)]
    fn urProgramBuildExp(
        hProgram: &Handle<Program>,
        phDevices: Devices,
        pOptions: Option<&CStr>,
    ) -> Result<()> {
        hProgram.build(&devices(phDevices)?, pOptions.unwrap_or_default(), Imports::Resolved)
    }

    fn urProgramBuildExp(
        hProgram: &Handle<Program>,
        phDevices: Devices,
        flags: ur_exp_program_flags_t,
        pOptions: Option<&CStr>,
    ) -> Result<()> {
        hProgram.build(&devices(phDevices)?, pOptions.unwrap_or_default(), imports(flags)?)
    }

    fn urProgramCompile(
        hContext: &Handle<Context>,
        hProgram: &Handle<Program>,
        pOptions: Option<&CStr>,
    ) -> Result<()> {
        hProgram.check_context(hContext)?;
        hProgram.compile(&hProgram.devices, pOptions.unwrap_or_default())
    }

    #[releases(V2025_3..=V2025_3, v2025_3)]
    fn urProgramCompileExp(
        hProgram: &Handle<Program>,
        phDevices: Devices,
        pOptions: Option<&CStr>,
    ) -> Result<()> {
        hProgram.compile(&devices(phDevices)?, pOptions.unwrap_or_default())
    }

    fn urProgramCompileExp(
        hProgram: &Handle<Program>,
        phDevices: Devices,
        flags: ur_exp_program_flags_t,
        pOptions: Option<&CStr>,
    ) -> Result<()> {
        let devices = devices(phDevices)?;
        imports(flags)?;
        hProgram.compile(&devices, pOptions.unwrap_or_default())
    }

    fn urProgramLink(
        hContext: &Handle<Context>,
        phPrograms: Programs,
        pOptions: Option<&CStr>,
        phProgram: Out<ur_program_handle_t>,
    ) -> Result<()> {
        link(hContext, &hContext.devices, Imports::Resolved, phPrograms, pOptions, phProgram)
    }

    #[releases(V2025_3..=V2025_3, v2025_3)]
    fn urProgramLinkExp(
        hContext: &Handle<Context>,
        phDevices: Devices,
        phPrograms: Programs,
        pOptions: Option<&CStr>,
        phProgram: Out<ur_program_handle_t>,
    ) -> Result<()> {
        link(hContext, &devices(phDevices)?, Imports::Resolved, phPrograms, pOptions, phProgram)
    }

    fn urProgramLinkExp(
        hContext: &Handle<Context>,
        phDevices: Devices,
        flags: ur_exp_program_flags_t,
        phPrograms: Programs,
        pOptions: Option<&CStr>,
        phProgram: Out<ur_program_handle_t>,
    ) -> Result<()> {
        link(hContext, &devices(phDevices)?, imports(flags)?, phPrograms, pOptions, phProgram)
    }

    fn urProgramDynamicLinkExp(hContext: &Handle<Context>, phPrograms: Programs) -> Result<()> {
        Program::link_dynamically(hContext, &phPrograms.required()?.handles()?)
    }

    fn urProgramGetFunctionPointer(
        hDevice: &Handle<Device>,
        hProgram: &Handle<Program>,
        pFunctionName: &CStr,
        ppFunctionPointer: Out<*mut c_void>,
    ) -> Result<()> {
        hProgram.context.check(hDevice)?;
        ppFunctionPointer.write(hProgram.function(hDevice, pFunctionName)?);
        Ok(())
    }

    fn urProgramGetGlobalVariablePointer(
        hDevice: &Handle<Device>,
        hProgram: &Handle<Program>,
        pGlobalVariableName: &CStr,
        pGlobalVariableSizeRet: Option<Out<usize>>,
        ppGlobalVariablePointerRet: Out<*mut c_void>,
    ) -> Result<()> {
        hProgram.context.check(hDevice)?;
        let global = hProgram.global(hDevice, pGlobalVariableName)?;
        ppGlobalVariablePointerRet.write(global.pointer);
        pGlobalVariableSizeRet.map(|out| out.write(global.size));
        Ok(())
    }

    fn urProgramGetInfo(hProgram: &Handle<Program>, propName: ur_program_info_t, reply: Reply) -> Result<()> {
        match propName {
            UR_PROGRAM_INFO_REFERENCE_COUNT => reply.value::<u32>(hProgram.reference_count()),
            UR_PROGRAM_INFO_CONTEXT => reply.value::<ur_context_handle_t>(hProgram.context.raw()),
            UR_PROGRAM_INFO_NUM_DEVICES => reply.value::<u32>(hProgram.devices.len() as u32),
            UR_PROGRAM_INFO_DEVICES => reply.handles(&hProgram.devices),
            UR_PROGRAM_INFO_IL => reply.array::<u8>(hProgram.il.as_deref().unwrap_or_default()),
            UR_PROGRAM_INFO_BINARY_SIZES => {
                reply.array::<usize>(&hProgram.binaries()?.iter().map(Vec::len).collect::<Vec<_>>())
            }
            // SAFETY: for this query the caller fills the value with destinations.
            UR_PROGRAM_INFO_BINARIES => unsafe {
                reply.scatter(hProgram.devices.len(), || hProgram.binaries())
            },
            UR_PROGRAM_INFO_NUM_KERNELS => {
                reply.value::<usize>(hProgram.any_module()?.1.kernel_names()?.len())
            }
            UR_PROGRAM_INFO_KERNEL_NAMES => {
                let (_, module) = hProgram.any_module()?;
                let names: Vec<_> = module.kernel_names()?.into_iter().map(CStr::to_bytes).collect();
                reply.string(names.join(&b';'))
            }
            _ => Err(unknown_query(propName)),
        }
    }

    fn urProgramGetBuildInfo(
        hProgram: &Handle<Program>,
        hDevice: &Handle<Device>,
        propName: ur_program_build_info_t,
        reply: Reply,
    ) -> Result<()> {
        let build = hProgram.build_for(hDevice)?;
        let (status, kind) = match build.stage {
            Stage::Created => (UR_PROGRAM_BUILD_STATUS_NONE, UR_PROGRAM_BINARY_TYPE_NONE),
            Stage::Compiled => (UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_COMPILED_OBJECT),
            Stage::Built(_) => (UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_EXECUTABLE),
            Stage::Failed => (UR_PROGRAM_BUILD_STATUS_ERROR, UR_PROGRAM_BINARY_TYPE_NONE),
        };
        match propName {
            UR_PROGRAM_BUILD_INFO_STATUS => reply.value::<ur_program_build_status_t>(status),
            UR_PROGRAM_BUILD_INFO_OPTIONS => reply.string(build.options.as_bytes()),
            UR_PROGRAM_BUILD_INFO_LOG => reply.string(&build.log),
            UR_PROGRAM_BUILD_INFO_BINARY_TYPE => reply.value::<ur_program_binary_type_t>(kind),
            _ => Err(unknown_query(propName)),
        }
    }
);

/// Metadata tells other back ends what Level Zero reads from the module, so it is only checked.
fn check_metadata(properties: Option<&ur_program_properties_t>) -> Result<()> {
    let Some(&ur_program_properties_t { count, pMetadatas, .. }) = properties else { return Ok(()) };
    ensure!(count == 0 || !pMetadatas.is_null(), INVALID_NULL_POINTER, "pProperties->pMetadatas is null");
    ensure!(count > 0 || pMetadatas.is_null(), INVALID_SIZE, "pProperties->count is 0");
    Ok(())
}

/// A module is copied, and a failure to allocate would end the process. The largest have about a gibibyte.
fn check_size(length: usize, name: &str) -> Result<()> {
    const MAX_MODULE: usize = 16 << 30;
    ensure!(
        length <= MAX_MODULE,
        INVALID_SIZE,
        "{name} is {length}, and a module has at most {MAX_MODULE} bytes"
    );
    Ok(())
}

fn devices(list: Devices) -> Result<Vec<&'static Handle<Device>>> {
    let devices = list.required()?.devices()?;
    ensure!(!devices.is_empty(), INVALID_SIZE, "numDevices is 0");
    Ok(devices)
}

fn imports(flags: ur_exp_program_flags_t) -> Result<Imports> {
    check_flags(flags, UR_EXP_PROGRAM_FLAGS_MASK, "flags")?;
    let deferred = flags & UR_EXP_PROGRAM_FLAG_ALLOW_UNRESOLVED_SYMBOLS != 0;
    Ok(if deferred { Imports::Deferred } else { Imports::Resolved })
}

/// A failed link is the one failure that writes its output, because the program holds the log.
fn link(
    context: &Handle<Context>,
    devices: &[&'static Handle<Device>],
    imports: Imports,
    programs: Programs,
    options: Option<&CStr>,
    out: Out<ur_program_handle_t>,
) -> Result<()> {
    let programs = programs.required()?.handles()?;
    let (program, outcome) =
        Program::link(context, devices, &programs, options.unwrap_or_default(), imports)?;
    out.write(program.into_raw());
    outcome
}
