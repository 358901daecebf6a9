//! Opens the adapter and stands in for its loader, so that no SYCL runtime is needed.

use std::ffi::c_void;
use std::path::Path;
use std::{mem, ptr};

use libloading::Library;
use serde_json::{Map, Value};
use ur_layout::{MAX_SLOTS, Release, TABLES, ZEAL_DEVICE_INFO_FAST_PATHS};
use ur_sys::*;

use super::properties::{self, Property};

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
    let table = Table::load(file)?;
    // SAFETY: each function is taken as the type of its name, and is given handles that the adapter made.
    unsafe {
        let get = table.function::<pfn::urAdapterGet>("urAdapterGet");
        let adapter =
            *list(|room, out, count| get(room.max(1), out, count)).first().ok_or("it found no device")?;
        let get = table.function::<pfn::urPlatformGet>("urPlatformGet");
        let platforms = list(|room, out, count| get(adapter, room, out, count));
        Ok(Adapter {
            properties: query(table.function("urAdapterGetInfo"), adapter, properties::ADAPTER),
            platforms: platforms.into_iter().map(|platform| table.platform(platform)).collect(),
        })
    }
}

/// The loader's `ur_dditable_t`.
struct Table([*const c_void; MAX_SLOTS]);

impl Table {
    fn load(file: &Path) -> Result<Self, String> {
        let mut slots = [ptr::null::<c_void>(); MAX_SLOTS];
        // SAFETY: the file is zeal's adapter, and each getter is given its own part of the whole table.
        unsafe {
            let library = mem::ManuallyDrop::new(Library::new(file).map_err(|cause| cause.to_string())?);
            // The adapter tells the release by the first two, which the real loader also asks for first.
            for name in ["Adapter", "BindlessImagesExp", "Platform", "Device"] {
                let name = format!("urGet{name}ProcAddrTable");
                type Getter = unsafe extern "C" fn(ur_api_version_t, *mut *const c_void) -> ur_result_t;
                let getter = library.get::<Getter>(name.as_bytes()).map_err(|cause| cause.to_string())?;
                if getter(UR_API_VERSION_0_12, slots.as_mut_ptr().add(RELEASE.start_of(&name)))
                    != UR_RESULT_SUCCESS
                {
                    return Err(format!("{name} failed"));
                }
            }
        }
        Ok(Self(slots))
    }

    /// # Safety
    /// `F` is the pointer type of the function `name`, whose table was loaded.
    unsafe fn function<F>(&self, name: &str) -> F {
        let slot = TABLES.iter().flat_map(|table| table.slots(RELEASE)).position(|each| each == name);
        // SAFETY: the caller's promise; the adapter leaves no slot null.
        unsafe { mem::transmute_copy(&self.0[slot.expect("the release has the function")]) }
    }

    /// # Safety
    /// The handle is this adapter's.
    unsafe fn platform(&self, platform: ur_platform_handle_t) -> Platform {
        // SAFETY: as in `survey`.
        unsafe {
            let get = self.function::<pfn::urDeviceGet>("urDeviceGet");
            let devices = list(|room, out, count| get(platform, UR_DEVICE_TYPE_ALL, room, out, count));
            let get_info = self.function("urDeviceGetInfo");
            let describe = |device| {
                let fast_paths = read(get_info, device, ZEAL_DEVICE_INFO_FAST_PATHS).unwrap_or_default();
                Device {
                    properties: query(get_info, device, properties::DEVICE),
                    fast_paths: properties::text(&fast_paths),
                }
            };
            Platform {
                properties: query(self.function("urPlatformGetInfo"), platform, properties::PLATFORM),
                devices: devices.into_iter().map(describe).collect(),
            }
        }
    }
}

/// Asks for a count, then for that many handles.
fn list<T>(get: impl Fn(u32, *mut *mut T, *mut u32) -> ur_result_t) -> Vec<*mut T> {
    let mut count = 0;
    get(0, ptr::null_mut(), &mut count);
    let mut handles = vec![ptr::null_mut(); count as usize];
    if count > 0 && get(count, handles.as_mut_ptr(), ptr::null_mut()) != UR_RESULT_SUCCESS {
        handles.clear();
    }
    handles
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
