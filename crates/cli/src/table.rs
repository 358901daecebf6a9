//! Opens an adapter and stands in for its loader, so that no SYCL runtime is needed.

use std::ffi::c_void;
use std::path::Path;
use std::{mem, ptr};

use libloading::Library;
use ur_layout::{MAX_SLOTS, Release, TABLES};
use ur_sys::*;

/// The loader's `ur_dditable_t`.
pub struct Table {
    slots: [*const c_void; MAX_SLOTS],
    pub release: Release,
}

impl Table {
    /// The adapter stays loaded. zeal serves any release, and one of Intel's must be given its own.
    pub fn load(file: &Path, release: Release) -> Result<Self, String> {
        type Getter = unsafe extern "C" fn(ur_api_version_t, *mut *const c_void) -> ur_result_t;
        // zeal tells the release by these two, which the real loader also asks for first.
        let first = ["urGetAdapterProcAddrTable", "urGetBindlessImagesExpProcAddrTable"];
        let tables = TABLES.iter().filter(|table| table.slots(release).next().is_some());
        let rest = tables.map(|table| table.getter).filter(|name| !first.contains(name));
        let mut slots = [ptr::null::<c_void>(); MAX_SLOTS];
        // SAFETY: the file is an adapter, and each getter is given its own part of the whole table.
        unsafe {
            let library = mem::ManuallyDrop::new(Library::new(file).map_err(|cause| cause.to_string())?);
            for name in first.into_iter().chain(rest) {
                let getter = library.get::<Getter>(name.as_bytes()).map_err(|cause| cause.to_string())?;
                if getter(UR_API_VERSION_0_12, slots.as_mut_ptr().add(release.start_of(name)))
                    != UR_RESULT_SUCCESS
                {
                    return Err(format!("{name} failed"));
                }
            }
        }
        Ok(Self { slots, release })
    }

    /// None if the release or the adapter lacks it.
    ///
    /// # Safety
    /// `F` is the pointer type of the function `name`.
    pub unsafe fn find<F>(&self, name: &str) -> Option<F> {
        let slot = TABLES.iter().flat_map(|table| table.slots(self.release)).position(|each| each == name)?;
        // SAFETY: the caller's promise.
        (!self.slots[slot].is_null()).then(|| unsafe { mem::transmute_copy(&self.slots[slot]) })
    }

    /// The adapter, if it found a device, and its platforms.
    pub fn platforms(&self) -> Option<(ur_adapter_handle_t, Vec<ur_platform_handle_t>)> {
        // SAFETY: each function is taken as the type of its name, and is given the adapter's own handle.
        unsafe {
            let get = self.find::<pfn::urAdapterGet>("urAdapterGet")?;
            let adapter = *list(|room, out, count| get(room.max(1), out, count)).first()?;
            let get = self.find::<pfn::urPlatformGet>("urPlatformGet")?;
            Some((adapter, list(|room, out, count| get(adapter, room, out, count))))
        }
    }

    /// # Safety
    /// The handle is this adapter's.
    pub unsafe fn devices(&self, platform: ur_platform_handle_t) -> Vec<ur_device_handle_t> {
        // SAFETY: the function is taken as the type of its name, and the caller vouches for the handle.
        unsafe {
            let Some(get) = self.find::<pfn::urDeviceGet>("urDeviceGet") else { return Vec::new() };
            list(|room, out, count| get(platform, UR_DEVICE_TYPE_ALL, room, out, count))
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
