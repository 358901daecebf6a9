//! System management: enough of it to find a device and read how much of its memory is free.

use std::sync::LazyLock;

use super::prelude::*;
use crate::object::device::{DRIVER, ROOTS};
use crate::object::object;

pub struct MemoryModule(&'static Handle<Device>);
object!(MemoryModule, _zes_mem_handle_t, MemoryModule);

static MODULES: LazyLock<Vec<Handle<MemoryModule>>> =
    LazyLock::new(|| ROOTS.iter().map(|device| Handle::create(MemoryModule(device))).collect());

pub fn zesInit(_: zes_init_flags_t) -> Result {
    Ok(())
}

pub fn zesDriverGet(count: &mut u32, drivers: Array<zes_driver_handle_t>) -> Result {
    drivers.fill(count, &[DRIVER.raw()], |place, &driver| *place = driver)
}

pub fn zesDeviceGet(driver: Handle<Driver>, count: &mut u32, out: Array<zes_device_handle_t>) -> Result {
    super::zeDeviceGet(driver, count, out)
}

pub fn zesDeviceGetProperties(device: Handle<Device>, out: &mut zes_device_properties_t) -> Result {
    let core = ze_device_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
    let numSubdevices = device.tiles().len() as u32;
    *out = zes_device_properties_t {
        stype: out.stype,
        pNext: out.pNext,
        core,
        numSubdevices,
        ..Default::default()
    };
    copy_text(&mut out.modelName, "zeal CPU device");
    super::zeDeviceGetProperties(device, &mut out.core)
}

pub fn zesDriverGetDeviceByUuidExp(
    _: Handle<Driver>,
    uuid: zes_uuid_t,
    root: &mut zes_device_handle_t,
    is_tile: &mut ze_bool_t,
    tile: &mut u32,
) -> Result {
    let mut devices = ROOTS.iter().flat_map(|root| root.tiles().iter().chain([root]));
    let device = devices.find(|device| device.uuid() == uuid.id).ok_or(INVALID)?;
    (*root, *is_tile, *tile) = (device.root().raw(), device.tile.is_some().into(), device.tile.unwrap_or(0));
    Ok(())
}

pub fn zesDeviceEnumMemoryModules(
    device: Handle<Device>,
    count: &mut u32,
    out: Array<zes_mem_handle_t>,
) -> Result {
    out.fill(count, &[MODULES[device.card.index as usize].raw()], |place, &module| *place = module)
}

pub fn zesMemoryGetProperties(module: Handle<MemoryModule>, out: &mut zes_mem_properties_t) -> Result {
    (out.type_, out.onSubdevice, out.subdeviceId) = (ZES_MEM_TYPE_DDR, 0, 0);
    out.location = if CONFIG.profile.integrated { ZES_MEM_LOC_SYSTEM } else { ZES_MEM_LOC_DEVICE };
    // -1 stands for "unknown".
    (out.physicalSize, out.busWidth, out.numChannels) = (module.0.memory(), -1, -1);
    Ok(())
}

pub fn zesMemoryGetState(module: Handle<MemoryModule>, out: &mut zes_mem_state_t) -> Result {
    (out.health, out.free, out.size) = (ZES_MEM_HEALTH_OK, module.0.card.free_memory(), module.0.memory());
    Ok(())
}
