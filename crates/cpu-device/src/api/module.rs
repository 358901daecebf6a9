//! Building and linking modules.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use crate::native::{self, Unit};
use crate::object::module::{BuildLog, Module};
use crate::spirv;

type LogOut<'a> = Option<&'a mut ze_module_build_log_handle_t>;

/// Gives the caller a log whether or not the build succeeded, as Level Zero does.
fn logged<T>(outcome: Result<T, String>, log: LogOut, error: ze_result_t) -> Result<T> {
    if let Some(log) = log {
        let text = outcome.as_ref().err().map_or(String::new(), |text| text.replace('\0', ""));
        create(log, BuildLog(CString::new(text).unwrap_or_default()))?;
    }
    outcome.map_err(|_| error)
}

/// # Safety
/// The pointers are fields of a descriptor that the running call was given.
unsafe fn unit(
    code: *const u8,
    size: usize,
    flags: *const c_char,
    constants: *const ze_module_constants_t,
) -> Result<Unit> {
    // SAFETY: by this function's contract.
    let (code, flags, constants) = unsafe { (Array::field(code), Text::field(flags), constants.as_ref()) };
    let flags = flags.get().map_or(String::new(), |flags| flags.to_string_lossy().into_owned());
    let mut unit = Unit { spirv: code.read(size)?.to_vec(), flags, constants: Vec::new() };
    // The values come without sizes. Bad SPIR-V has none to give, and fails later with a log.
    if let Some((constants, interface)) =
        constants.and_then(|all| Some((all, spirv::parse(&unit.spirv).ok()?)))
    {
        let count = constants.numConstants as usize;
        // SAFETY: by this function's contract.
        let (ids, values) =
            unsafe { (Array::field(constants.pConstantIds), Array::field(constants.pConstantValues)) };
        for (id, value) in ids.read(count)?.iter().zip(values.read(count)?) {
            if let Some(&size) = interface.constants.get(id) {
                // SAFETY: by this function's contract.
                unit.constants.push((*id, unsafe { Array::field(value.cast::<u8>()) }.read(size)?.to_vec()));
            }
        }
    }
    Ok(unit)
}

fn units(desc: &ze_module_desc_t) -> Result<Vec<Unit>> {
    let Some(program) = Chain::of(desc).find::<ze_module_program_exp_desc_t>() else {
        require(!desc.pInputModule.is_null(), ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
        require(desc.inputSize != 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
        // SAFETY: they are fields of this call's descriptor.
        return Ok(vec![unsafe {
            unit(desc.pInputModule, desc.inputSize, desc.pBuildFlags, desc.pConstants)
        }?]);
    };
    require(program.count != 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
    require(
        !program.pInputModules.is_null() && !program.inputSizes.is_null(),
        ZE_RESULT_ERROR_INVALID_NULL_POINTER,
    )?;
    // SAFETY: they are fields of this call's descriptor, and each array is null or has `count` elements.
    let nth = |index| unsafe {
        let flags =
            if program.pBuildFlags.is_null() { desc.pBuildFlags } else { *program.pBuildFlags.add(index) };
        let constants =
            if program.pConstants.is_null() { std::ptr::null() } else { *program.pConstants.add(index) };
        unit(*program.pInputModules.add(index), *program.inputSizes.add(index), flags, constants)
    };
    (0..program.count as usize).map(nth).collect()
}

pub fn zeModuleCreate(
    _: Handle<Context>,
    device: Handle<Device>,
    desc: &ze_module_desc_t,
    out: &mut ze_module_handle_t,
    log: LogOut,
) -> Result {
    let inputs = units(desc)?;
    let (units, error) = match desc.format {
        ZE_MODULE_FORMAT_IL_SPIRV => (Ok(inputs), ZE_RESULT_ERROR_MODULE_BUILD_FAILURE),
        ZE_MODULE_FORMAT_NATIVE => {
            let decoded =
                inputs.iter().map(|input| native::decode(&input.spirv)).collect::<Result<Vec<_>, _>>();
            let units = decoded.map(|units| units.concat()).map_err(|error| error.to_string());
            (units, ZE_RESULT_ERROR_INVALID_NATIVE_BINARY)
        }
        _ => return Err(ZE_RESULT_ERROR_INVALID_ENUMERATION),
    };
    create(out, logged(units.and_then(|units| Module::build(&device, units)), log, error)?)
}

pub fn zeModuleDestroy(module: Handle<Module>) -> Result {
    if module.live_kernels.load(Relaxed) != 0 {
        Rule::DestroyedTooEarly.report("a module was destroyed before its kernels");
    }
    Module::destroy(&module);
    module.destroy()
}

pub fn zeModuleDynamicLink(count: u32, modules: Array<ze_module_handle_t>, log: LogOut) -> Result {
    let modules = modules.read(count as usize)?.iter().map(|&raw| Handle::<Module>::check(raw));
    let modules = modules.collect::<Result<Vec<_>>>()?;
    let linked =
        modules.iter().filter(|module| !module.is_linked()).try_for_each(|module| module.link_with(&modules));
    logged(linked, log, ZE_RESULT_ERROR_MODULE_LINK_FAILURE)
}

pub fn zeModuleGetProperties(module: Handle<Module>, out: &mut ze_module_properties_t) -> Result {
    give(&mut out.flags, if module.is_linked() { 0 } else { ZE_MODULE_PROPERTY_FLAG_IMPORTS })
}

pub fn zeModuleGetNativeBinary(module: Handle<Module>, size: &mut usize, binary: Array<u8>) -> Result {
    // Intel's driver ignores the size on the way in, so callers do not all set it.
    *size = 0;
    binary.fill_bytes(size, &native::encode(&module.units))
}

pub fn zeModuleGetKernelNames(
    module: Handle<Module>,
    count: &mut u32,
    names: Array<*const c_char>,
) -> Result {
    names.fill(count, &module.kernel_names, |place, name| *place = name.as_ptr())
}

pub fn zeModuleGetGlobalPointer(
    module: Handle<Module>,
    name: Text,
    size: Option<&mut usize>,
    address: Option<&mut *mut c_void>,
) -> Result {
    let global = module.global(name.get()?)?;
    address.into_iter().for_each(|address| *address = global.0 as _);
    size.into_iter().for_each(|size| *size = global.1);
    Ok(())
}

pub fn zeModuleGetFunctionPointer(module: Handle<Module>, name: Text, address: &mut *mut c_void) -> Result {
    let name = name.get()?;
    require(
        module.has_function(name) || module.kernel(name).is_some(),
        ZE_RESULT_ERROR_INVALID_FUNCTION_NAME,
    )?;
    let function = module.program()?.and_then(|program| program.function(name));
    give(address, function.ok_or(ZE_RESULT_ERROR_INVALID_FUNCTION_NAME)? as _)
}

pub fn zeModuleBuildLogGetString(log: Handle<BuildLog>, size: &mut usize, text: Array<c_char>) -> Result {
    text.fill_bytes(size, log.0.as_bytes_with_nul())
}

pub fn zeModuleBuildLogDestroy(log: Handle<BuildLog>) -> Result {
    log.destroy()
}
