//! Initialization, the driver and contexts.

use super::prelude::*;
use crate::object::device::{DRIVER, ROOTS};
use crate::{onemkl, opencl, schedule};

const V1_0: u32 = make_version(1, 0);

/// Those that came with the first releases of Intel's driver, and so are in the old one too.
const FIRST_EXTENSIONS: &[(&[u8], u32)] =
    &[(ZE_GLOBAL_OFFSET_EXP_NAME, V1_0), (ZE_MODULE_PROGRAM_EXP_NAME, V1_0)];

const LATER_EXTENSIONS: &[(&[u8], u32)] = &[
    (ZE_FLOAT_ATOMICS_EXT_NAME, V1_0),
    (ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, V1_0),
    (ZE_LINKONCE_ODR_EXT_NAME, V1_0),
    (ZE_EU_COUNT_EXT_NAME, V1_0),
    (ZE_PCI_PROPERTIES_EXT_NAME, V1_0),
    (ZE_MEMORY_FREE_POLICIES_EXT_NAME, V1_0),
    (ZE_DEVICE_MEMORY_PROPERTIES_EXT_NAME, V1_0),
    (ZE_DEVICE_IP_VERSION_EXT_NAME, V1_0),
    (ZE_KERNEL_MAX_GROUP_SIZE_PROPERTIES_EXT_NAME, V1_0),
    (ZE_CACHELINE_SIZE_EXT_NAME, V1_0),
    (ZE_DEVICE_VECTOR_SIZES_EXT_NAME, V1_0),
    (ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME, V1_0),
    (ZE_EVENT_POOL_COUNTER_BASED_EXP_NAME, V1_0),
    (ZEX_COUNTER_BASED_EVENT_EXT_NAME, V1_0),
    (ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME, V1_0),
    (ZE_MUTABLE_COMMAND_LIST_EXP_NAME, make_version(1, 1)),
    (ZE_FABRIC_EXP_NAME, V1_0),
    (ZE_IMAGE_COPY_EXT_NAME, V1_0),
    (ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME, V1_0),
    (ZEX_DRIVER_IMPORT_HOST_POINTER_NAME, V1_0),
    (ZE_INTEL_GET_DRIVER_VERSION_STRING_EXP_NAME, V1_0),
    (ZEX_INTEL_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_NAME, V1_0),
];

fn start() -> Result {
    require(CONFIG.noop || opencl::start(), ZE_RESULT_ERROR_UNINITIALIZED)?;
    std::sync::LazyLock::force(&ROOTS);
    schedule::start();
    Ok(())
}

pub fn zeInit(flags: ze_init_flags_t) -> Result {
    crate::counters::INIT_FLAGS.store(flags, std::sync::atomic::Ordering::Relaxed);
    require(flags == 0 || flags & ZE_INIT_FLAG_GPU_ONLY != 0, ZE_RESULT_ERROR_UNINITIALIZED)?;
    start()
}

pub fn zeInitDrivers(
    count: &mut u32,
    drivers: Array<ze_driver_handle_t>,
    desc: &mut ze_init_driver_type_desc_t,
) -> Result {
    require(desc.flags & ZE_INIT_DRIVER_TYPE_FLAG_GPU != 0, ZE_RESULT_ERROR_UNINITIALIZED)?;
    zeDriverGet(count, drivers)
}

pub fn zeDriverGet(count: &mut u32, drivers: Array<ze_driver_handle_t>) -> Result {
    start()?;
    drivers.fill(count, &[DRIVER.raw()], |place, &driver| *place = driver)
}

pub fn zeDriverGetApiVersion(_: Handle<Driver>, version: &mut ze_api_version_t) -> Result {
    give(version, CONFIG.profile.api_version())
}

pub fn zeDriverGetProperties(_: Handle<Driver>, out: &mut ze_driver_properties_t) -> Result {
    let [major, minor, build] = CONFIG.release.version(CONFIG.profile);
    out.uuid.id = *b"zeal-cpu driver\0";
    out.driverVersion = major << 24 | minor << 16 | build;
    if !CONFIG.profile.old {
        Chain::of(out).answer(|free: &mut ze_driver_memory_free_ext_properties_t| {
            free.freePolicies = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE
                | ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE;
        });
    }
    Ok(())
}

pub fn zeIntelGetDriverVersionString(_: Handle<Driver>, text: Array<c_char>, size: &mut usize) -> Result {
    let [major, minor, build] = CONFIG.release.version(CONFIG.profile);
    // Intel's driver counts and writes no terminator here.
    text.fill_bytes(size, format!("{major}.{minor}.{build}").as_bytes())
}

pub fn zeDriverGetIpcProperties(_: Handle<Driver>, out: &mut ze_driver_ipc_properties_t) -> Result {
    give(&mut out.flags, ZE_IPC_PROPERTY_FLAG_MEMORY | ZE_IPC_PROPERTY_FLAG_EVENT_POOL)
}

pub fn zeDriverGetExtensionProperties(
    _: Handle<Driver>,
    count: &mut u32,
    out: Array<ze_driver_extension_properties_t>,
) -> Result {
    let later = if CONFIG.profile.old { &[] } else { LATER_EXTENSIONS };
    let named = FIRST_EXTENSIONS
        .iter()
        .chain(later)
        .map(|&(name, version)| (String::from_utf8_lossy(name).trim_end_matches('\0').to_owned(), version));
    let shown: Vec<_> = named.filter(|(name, _)| !CONFIG.hides(name)).collect();
    out.fill(count, &shown, |place, (name, version)| {
        copy_text(&mut place.name, name);
        place.version = *version;
    })
}

pub fn zeDriverGetLastErrorDescription(_: Handle<Driver>, text: &mut *const c_char) -> Result {
    // Whatever there is to say about an error has gone to stderr or into a build log.
    give(text, c"".as_ptr())
}

pub fn zeContextCreate(_: Handle<Driver>, _: &ze_context_desc_t, out: &mut ze_context_handle_t) -> Result {
    onemkl::redirect_new_libraries();
    create(out, Context)
}

pub fn zeContextCreateEx(
    driver: Handle<Driver>,
    desc: &ze_context_desc_t,
    count: u32,
    devices: Array<ze_device_handle_t>,
    out: &mut ze_context_handle_t,
) -> Result {
    devices.read(count as usize)?.iter().try_for_each(|&raw| Handle::<Device>::check(raw).map(drop))?;
    zeContextCreate(driver, desc, out)
}

pub fn zeContextDestroy(context: Handle<Context>) -> Result {
    context.destroy()
}

/// A lost device fails the call before it gets here.
pub fn zeContextGetStatus(_: Handle<Context>) -> Result {
    Ok(())
}
