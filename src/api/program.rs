//! `urProgram*`.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use level_zero::{Module, Ownership};
use ur_sys::*;

use super::argument::{array, check_flags, handles, input, native, optional_output, output, string};
use super::reply::{Reply, unknown_query};
use crate::abi::Release::{V2025_3, V2026_0};
use crate::abi::{Handle, Object, Release, entry};
use crate::error::{Result, ensure, error};
use crate::object::program::{Imports, Stage};
use crate::object::{Context, Device, Program};

type Devices = Vec<&'static Handle<Device>>;

/// Metadata tells other back ends what Level Zero reads from the module, so it is only checked.
fn check_metadata(properties: Option<&ur_program_properties_t>) -> Result<()> {
    let Some(&ur_program_properties_t { count, pMetadatas, .. }) = properties else { return Ok(()) };
    ensure!(count == 0 || !pMetadatas.is_null(), INVALID_NULL_POINTER, "pProperties->pMetadatas is null");
    ensure!(count > 0 || pMetadatas.is_null(), INVALID_SIZE, "pProperties->count is 0");
    Ok(())
}

/// # Safety
/// `pOptions` is null or leads to a string that can be read during `'a`.
unsafe fn options<'a>(pOptions: *const c_char) -> &'a CStr {
    // SAFETY: the caller's promise.
    if pOptions.is_null() { c"" } else { unsafe { CStr::from_ptr(pOptions) } }
}

/// # Safety
/// `phDevices` is null or leads to `numDevices` handles, each null or a device.
unsafe fn devices(phDevices: *const ur_device_handle_t, numDevices: u32) -> Result<Devices> {
    ensure!(!phDevices.is_null(), INVALID_NULL_POINTER, "phDevices is null");
    ensure!(numDevices > 0, INVALID_SIZE, "numDevices is 0");
    // SAFETY: the caller's promise.
    unsafe { handles(phDevices, numDevices, "phDevices") }
}

/// # Safety
/// `phPrograms` is null or leads to `count` handles, each null or alive during `'a`.
unsafe fn programs<'a>(
    phPrograms: *const ur_program_handle_t,
    count: u32,
) -> Result<Vec<&'a Handle<Program>>> {
    ensure!(!phPrograms.is_null(), INVALID_NULL_POINTER, "phPrograms is null");
    // SAFETY: the caller's promise.
    unsafe { handles(phPrograms, count, "phPrograms") }
}

fn imports(flags: ur_exp_program_flags_t) -> Result<Imports> {
    check_flags(flags, UR_EXP_PROGRAM_FLAGS_MASK, "flags")?;
    Ok(if flags & UR_EXP_PROGRAM_FLAG_ALLOW_UNRESOLVED_SYMBOLS == 0 {
        Imports::Resolved
    } else {
        Imports::Deferred
    })
}

/// The devices that a call without a list of its own works on.
fn own_devices<'a>(context: &Handle<Context>, program: &'a Program) -> Result<&'a Devices> {
    ensure!(
        *program.context == *context,
        INVALID_PROGRAM,
        "hProgram belongs to another context than hContext"
    );
    Ok(&program.devices)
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

unsafe extern "C" fn urProgramCreateWithIL(
    hContext: ur_context_handle_t,
    pIL: *const c_void,
    length: usize,
    pProperties: *const ur_program_properties_t,
    phProgram: *mut ur_program_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, il, properties, out) = unsafe {
            input(pIL.cast::<u8>(), "pIL")?;
            (
                Context::borrow(hContext)?,
                array(pIL.cast(), length, "pIL")?,
                pProperties.as_ref(),
                output(phProgram, "phProgram")?,
            )
        };
        check_metadata(properties)?;
        ensure!(length > 0, INVALID_SIZE, "length is 0");
        check_size(length, "length")?;
        out.write(Program::from_il(context, il)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urProgramCreateWithBinary(
    hContext: ur_context_handle_t,
    numDevices: u32,
    phDevices: *mut ur_device_handle_t,
    pLengths: *mut usize,
    ppBinaries: *mut *const u8,
    pProperties: *const ur_program_properties_t,
    phProgram: *mut ur_program_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, devices, properties, out) = unsafe {
            (
                Context::borrow(hContext)?,
                devices(phDevices, numDevices)?,
                pProperties.as_ref(),
                output(phProgram, "phProgram")?,
            )
        };
        check_metadata(properties)?;
        // SAFETY: the entry point's contract.
        let binaries = unsafe {
            let starts = array(ppBinaries, devices.len(), "ppBinaries")?;
            let lengths = array(pLengths, devices.len(), "pLengths")?;
            lengths.iter().try_for_each(|&length| check_size(length, "an item of pLengths"))?;
            let binary = |(&start, &length): (&*const u8, _)| {
                ensure!(length == 0 || !start.is_null(), INVALID_VALUE, "an item of ppBinaries is null");
                array(start, length, "an item of ppBinaries")
            };
            starts.iter().zip(lengths).map(binary).collect::<Result<Vec<_>>>()?
        };
        out.write(Program::from_binaries(context, &devices, &binaries)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urProgramCreateWithNativeHandle(
    hNativeProgram: ur_native_handle_t,
    hContext: ur_context_handle_t,
    pProperties: *const ur_program_native_properties_t,
    phProgram: *mut ur_program_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, properties, out) =
            unsafe { (Context::borrow(hContext)?, pProperties.as_ref(), output(phProgram, "phProgram")?) };
        let raw = native(hNativeProgram, "hNativeProgram")?;
        let ownership =
            Ownership::owned_if(properties.is_some_and(|properties| properties.isNativeHandleOwned));
        // SAFETY: the caller gives a module of this context, and says who destroys it.
        let module = unsafe { Module::adopt(&context.native, raw, ownership) };
        out.write(Program::adopt(context, &module).into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urProgramGetNativeHandle(
    hProgram: ur_program_handle_t,
    phNativeProgram: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (program, out) =
            unsafe { (Program::borrow(hProgram)?, output(phNativeProgram, "phNativeProgram")?) };
        // Clients take this code to mean "not yet", and carry on.
        let (_, module) = program
            .any_module()
            .map_err(|_| error!(UNSUPPORTED_FEATURE, "hProgram has no native handle until it is built"))?;
        out.write(module.raw().expose_provenance());
        Ok(())
    })
}

unsafe extern "C" fn urProgramRetain(hProgram: ur_program_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Program::borrow(hProgram) }.map(Handle::retain))
}

unsafe extern "C" fn urProgramRelease(hProgram: ur_program_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Program::take(hProgram) }.map(drop))
}

unsafe extern "C" fn urProgramSetSpecializationConstants(
    hProgram: ur_program_handle_t,
    count: u32,
    pSpecConstants: *const ur_specialization_constant_info_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (program, constants) = unsafe {
            input(pSpecConstants, "pSpecConstants")?;
            (Program::borrow(hProgram)?, array(pSpecConstants, count as usize, "pSpecConstants")?)
        };
        ensure!(count > 0, INVALID_SIZE, "count is 0");
        let read = |&ur_specialization_constant_info_t { id, size, pValue }| {
            ensure!(!pValue.is_null(), INVALID_VALUE, "pSpecConstants has a null value for id {id}");
            // SAFETY: the entry point's contract.
            Ok((id, unsafe { array(pValue.cast(), size, "pValue") }?))
        };
        program.set_constants(&constants.iter().map(read).collect::<Result<Vec<_>>>()?)
    })
}

unsafe extern "C" fn urProgramBuild(
    hContext: ur_context_handle_t,
    hProgram: ur_program_handle_t,
    pOptions: *const c_char,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, program, options) =
            unsafe { (Context::borrow(hContext)?, Program::borrow(hProgram)?, options(pOptions)) };
        program.build(own_devices(context, program)?, options, Imports::Resolved)
    })
}

unsafe extern "C" fn urProgramBuildExp(
    hProgram: ur_program_handle_t,
    numDevices: u32,
    phDevices: *mut ur_device_handle_t,
    flags: ur_exp_program_flags_t,
    pOptions: *const c_char,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (program, devices, options) =
            unsafe { (Program::borrow(hProgram)?, devices(phDevices, numDevices)?, options(pOptions)) };
        program.build(&devices, options, imports(flags)?)
    })
}

unsafe extern "C" fn build_without_flags(
    hProgram: ur_program_handle_t,
    numDevices: u32,
    phDevices: *mut ur_device_handle_t,
    pOptions: *const c_char,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe { urProgramBuildExp(hProgram, numDevices, phDevices, 0, pOptions) }
}

unsafe extern "C" fn urProgramCompile(
    hContext: ur_context_handle_t,
    hProgram: ur_program_handle_t,
    pOptions: *const c_char,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, program, options) =
            unsafe { (Context::borrow(hContext)?, Program::borrow(hProgram)?, options(pOptions)) };
        program.compile(own_devices(context, program)?, options)
    })
}

unsafe extern "C" fn urProgramCompileExp(
    hProgram: ur_program_handle_t,
    numDevices: u32,
    phDevices: *mut ur_device_handle_t,
    flags: ur_exp_program_flags_t,
    pOptions: *const c_char,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (program, devices, options) =
            unsafe { (Program::borrow(hProgram)?, devices(phDevices, numDevices)?, options(pOptions)) };
        imports(flags)?;
        program.compile(&devices, options)
    })
}

unsafe extern "C" fn compile_without_flags(
    hProgram: ur_program_handle_t,
    numDevices: u32,
    phDevices: *mut ur_device_handle_t,
    pOptions: *const c_char,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe { urProgramCompileExp(hProgram, numDevices, phDevices, 0, pOptions) }
}

/// Links for `devices`, or for all of the context's.
///
/// A failed link is the one failure that writes its output, because the program holds the log.
///
/// # Safety
/// The contract of `urProgramLink`.
unsafe fn link(
    hContext: ur_context_handle_t,
    devices: Option<Devices>,
    imports: Imports,
    count: u32,
    phPrograms: *const ur_program_handle_t,
    pOptions: *const c_char,
    phProgram: *mut ur_program_handle_t,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (context, programs, options, out) = unsafe {
        (
            Context::borrow(hContext)?,
            programs(phPrograms, count)?,
            options(pOptions),
            output(phProgram, "phProgram")?,
        )
    };
    let (program, outcome) =
        Program::link(context, devices.as_ref().unwrap_or(&context.devices), &programs, options, imports)?;
    out.write(program.into_raw());
    outcome
}

unsafe extern "C" fn urProgramLink(
    hContext: ur_context_handle_t,
    count: u32,
    phPrograms: *const ur_program_handle_t,
    pOptions: *const c_char,
    phProgram: *mut ur_program_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { link(hContext, None, Imports::Resolved, count, phPrograms, pOptions, phProgram) })
}

unsafe extern "C" fn urProgramLinkExp(
    hContext: ur_context_handle_t,
    numDevices: u32,
    phDevices: *mut ur_device_handle_t,
    flags: ur_exp_program_flags_t,
    count: u32,
    phPrograms: *const ur_program_handle_t,
    pOptions: *const c_char,
    phProgram: *mut ur_program_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let devices = devices(phDevices, numDevices)?;
        link(hContext, Some(devices), imports(flags)?, count, phPrograms, pOptions, phProgram)
    })
}

unsafe extern "C" fn link_without_flags(
    hContext: ur_context_handle_t,
    numDevices: u32,
    phDevices: *mut ur_device_handle_t,
    count: u32,
    phPrograms: *const ur_program_handle_t,
    pOptions: *const c_char,
    phProgram: *mut ur_program_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    unsafe { urProgramLinkExp(hContext, numDevices, phDevices, 0, count, phPrograms, pOptions, phProgram) }
}

unsafe extern "C" fn urProgramDynamicLinkExp(
    hContext: ur_context_handle_t,
    count: u32,
    phPrograms: *const ur_program_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, programs) = unsafe { (Context::borrow(hContext)?, programs(phPrograms, count)?) };
        Program::link_dynamically(context, &programs)
    })
}

unsafe extern "C" fn urProgramGetFunctionPointer(
    hDevice: ur_device_handle_t,
    hProgram: ur_program_handle_t,
    pFunctionName: *const c_char,
    ppFunctionPointer: *mut *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (device, program, name, out) = unsafe {
            (
                Device::borrow(hDevice)?,
                Program::borrow(hProgram)?,
                string(pFunctionName, "pFunctionName")?,
                output(ppFunctionPointer, "ppFunctionPointer")?,
            )
        };
        program.context.check(device)?;
        out.write(program.function(device, name)?);
        Ok(())
    })
}

unsafe extern "C" fn urProgramGetGlobalVariablePointer(
    hDevice: ur_device_handle_t,
    hProgram: ur_program_handle_t,
    pGlobalVariableName: *const c_char,
    pGlobalVariableSizeRet: *mut usize,
    ppGlobalVariablePointerRet: *mut *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (device, program, name, size_out, out) = unsafe {
            (
                Device::borrow(hDevice)?,
                Program::borrow(hProgram)?,
                string(pGlobalVariableName, "pGlobalVariableName")?,
                optional_output(pGlobalVariableSizeRet),
                output(ppGlobalVariablePointerRet, "ppGlobalVariablePointerRet")?,
            )
        };
        program.context.check(device)?;
        let global = program.global(device, name)?;
        out.write(global.pointer);
        if let Some(size_out) = size_out {
            size_out.write(global.size);
        }
        Ok(())
    })
}

fn binaries(program: &Program) -> Result<Vec<Vec<u8>>> {
    program.devices.iter().map(|device| program.target(device)?.binary()).collect()
}

/// The one query whose value is also an input: a destination for each device's binary, or null.
///
/// # Safety
/// `destinations` is null or has `size` bytes, and each destination has room for its binary.
unsafe fn copy_binaries(
    program: &Program,
    size: usize,
    destinations: *const *mut u8,
    reply: Reply,
) -> Result<()> {
    let count = program.devices.len();
    if destinations.is_null() || size < count * size_of::<*mut u8>() {
        return reply.array(&vec![ptr::null_mut::<u8>(); count]);
    }
    // SAFETY: the caller's promise, and the size has been checked.
    let destinations = unsafe { array(destinations, count, "pPropValue") }?.to_vec();
    for (binary, to) in binaries(program)?.iter().zip(&destinations).filter(|(_, to)| !to.is_null()) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(binary.as_ptr(), binary.len()) };
    }
    reply.array(&destinations)
}

unsafe extern "C" fn urProgramGetInfo(
    hProgram: ur_program_handle_t,
    propName: ur_program_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (program, reply) =
            unsafe { (Program::borrow(hProgram)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_PROGRAM_INFO_REFERENCE_COUNT => reply.value::<u32>(program.reference_count()),
            UR_PROGRAM_INFO_CONTEXT => reply.value::<ur_context_handle_t>(program.context.raw()),
            UR_PROGRAM_INFO_NUM_DEVICES => reply.value::<u32>(program.devices.len() as u32),
            UR_PROGRAM_INFO_DEVICES => reply.handles(&program.devices),
            UR_PROGRAM_INFO_IL => reply.array::<u8>(program.il.as_deref().unwrap_or_default()),
            UR_PROGRAM_INFO_BINARY_SIZES => {
                reply.array::<usize>(&binaries(program)?.iter().map(Vec::len).collect::<Vec<_>>())
            }
            // SAFETY: the entry point's contract.
            UR_PROGRAM_INFO_BINARIES => unsafe { copy_binaries(program, propSize, pPropValue.cast(), reply) },
            UR_PROGRAM_INFO_NUM_KERNELS => {
                reply.value::<usize>(program.any_module()?.1.kernel_names()?.len())
            }
            UR_PROGRAM_INFO_KERNEL_NAMES => {
                let (_, module) = program.any_module()?;
                reply.string(
                    module.kernel_names()?.into_iter().map(CStr::to_bytes).collect::<Vec<_>>().join(&b';'),
                )
            }
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urProgramGetBuildInfo(
    hProgram: ur_program_handle_t,
    hDevice: ur_device_handle_t,
    propName: ur_program_build_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (program, device, reply) = unsafe {
            (
                Program::borrow(hProgram)?,
                Device::borrow(hDevice)?,
                Reply::new(propSize, pPropValue, pPropSizeRet)?,
            )
        };
        let target = program.target(device)?;
        let (status, kind) = match target.stage {
            Stage::Created => (UR_PROGRAM_BUILD_STATUS_NONE, UR_PROGRAM_BINARY_TYPE_NONE),
            Stage::Compiled => (UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_COMPILED_OBJECT),
            Stage::Built(_) => (UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_EXECUTABLE),
            Stage::Failed => (UR_PROGRAM_BUILD_STATUS_ERROR, UR_PROGRAM_BINARY_TYPE_NONE),
        };
        match propName {
            UR_PROGRAM_BUILD_INFO_STATUS => reply.value::<ur_program_build_status_t>(status),
            UR_PROGRAM_BUILD_INFO_OPTIONS => reply.string(target.options.as_bytes()),
            UR_PROGRAM_BUILD_INFO_LOG => reply.string(&target.log),
            UR_PROGRAM_BUILD_INFO_BINARY_TYPE => reply.value::<ur_program_binary_type_t>(kind),
            _ => Err(unknown_query(propName)),
        }
    })
}

entries! {
    urProgramCreateWithIL;
    urProgramCreateWithBinary;
    urProgramCreateWithNativeHandle;
    urProgramGetNativeHandle;
    urProgramRetain;
    urProgramRelease;
    urProgramSetSpecializationConstants;
    urProgramBuild;
    urProgramCompile;
    urProgramLink;
    urProgramDynamicLinkExp;
    urProgramGetFunctionPointer;
    urProgramGetGlobalVariablePointer;
    urProgramGetInfo;
    urProgramGetBuildInfo;
    urProgramBuildExp = urProgramBuildExp: pfn::urProgramBuildExp, V2026_0..=*Release::EVERY.end();
    urProgramBuildExp = build_without_flags: v2025_3::urProgramBuildExp, V2025_3..=V2025_3;
    urProgramCompileExp = urProgramCompileExp: pfn::urProgramCompileExp, V2026_0..=*Release::EVERY.end();
    urProgramCompileExp = compile_without_flags: v2025_3::urProgramCompileExp, V2025_3..=V2025_3;
    urProgramLinkExp = urProgramLinkExp: pfn::urProgramLinkExp, V2026_0..=*Release::EVERY.end();
    urProgramLinkExp = link_without_flags: v2025_3::urProgramLinkExp, V2025_3..=V2025_3;
}
