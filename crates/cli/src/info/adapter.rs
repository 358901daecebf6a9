//! Asks the adapter for its platforms, its devices and all their properties.

use std::ffi::c_void;
use std::path::Path;
use std::ptr;

use serde_json::{Map, Value};
use ur_layout::{Release, ZEAL_DEVICE_INFO_FAST_PATHS};
use ur_sys::*;

use super::properties::{self, Property};
use crate::table::Table;

/// The release whose properties `ur-sys` names.
const RELEASE: Release = Release::V2026_2;

/// Values by name. Null where the adapter does not answer.
pub type Properties = Map<String, Value>;

type GetInfo<Handle> = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> ur_result_t;

pub struct Adapter {
    pub properties: Properties,
    pub platforms: Vec<Platform>,
}

pub struct Platform {
    pub properties: Properties,
    pub devices: Vec<Device>,
}

pub struct Device {
    pub properties: Properties,
    /// The answer to [`ZEAL_DEVICE_INFO_FAST_PATHS`].
    pub fast_paths: String,
}

/// Everything that the adapter in `file` reports. It stays loaded.
pub fn survey(file: &Path) -> Result<Adapter, String> {
    let table = Table::load(file, RELEASE)?;
    let (adapter, platforms) = table.platforms().ok_or("it found no device")?;
    let missing = "it lacks a function";
    // SAFETY: each function is taken as the type of its name, and is given handles that the adapter made.
    unsafe {
        let of_adapter = table.find("urAdapterGetInfo").ok_or(missing)?;
        let of_platform = table.find("urPlatformGetInfo").ok_or(missing)?;
        let of_device = table.find("urDeviceGetInfo").ok_or(missing)?;
        let device = |device| Device {
            properties: query(of_device, device, properties::DEVICE),
            fast_paths: properties::text(
                &read(of_device, device, ZEAL_DEVICE_INFO_FAST_PATHS).unwrap_or_default(),
            ),
        };
        let platform = |platform| Platform {
            properties: query(of_platform, platform, properties::PLATFORM),
            devices: table.devices(platform).into_iter().map(device).collect(),
        };
        Ok(Adapter {
            properties: query(of_adapter, adapter, properties::ADAPTER),
            platforms: platforms.into_iter().map(platform).collect(),
        })
    }
}

/// # Safety
/// `handle` is one that `get` takes.
unsafe fn query<Handle: Copy>(get: GetInfo<Handle>, handle: Handle, properties: &[Property]) -> Properties {
    let entry = |property: &Property| {
        // SAFETY: the caller's promise.
        let bytes = unsafe { read(get, handle, property.id) };
        (property.name(), bytes.map_or(Value::Null, |bytes| property.decode(&bytes)))
    };
    properties.iter().map(entry).collect()
}

/// # Safety
/// As for [`query`].
unsafe fn read<Handle: Copy>(get: GetInfo<Handle>, handle: Handle, id: u32) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the caller's promise; a null buffer asks for the size alone.
    (unsafe { get(handle, id, 0, ptr::null_mut(), &mut size) } == UR_RESULT_SUCCESS).then_some(())?;
    let mut bytes = vec![0u8; size];
    // SAFETY: the buffer has that size.
    let result = unsafe { get(handle, id, size, bytes.as_mut_ptr().cast(), ptr::null_mut()) };
    (size == 0 || result == UR_RESULT_SUCCESS).then_some(bytes)
}
