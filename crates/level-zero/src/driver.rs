//! A driver: its version, extensions and devices.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::OnceLock;

use level_zero_sys::*;

use crate::api::{Api, Extensions};
use crate::descriptor::enumerate;
use crate::{Device, Raw, Result};

pub struct Driver {
    pub(crate) api: &'static Api,
    pub(crate) functions: Extensions,
    raw: Raw<_ze_driver_handle_t>,
    api_version: ze_api_version_t,
    extensions: Vec<ze_driver_extension_properties_t>,
    devices: OnceLock<Vec<&'static Device>>,
}

impl Driver {
    /// Starts Level Zero, the first time, and gives its drivers or the reason why there are none.
    pub fn all() -> std::result::Result<&'static [&'static Self], &'static str> {
        static DRIVERS: OnceLock<std::result::Result<Vec<&'static Driver>, String>> = OnceLock::new();
        let drivers = DRIVERS.get_or_init(|| {
            let api = Api::load().map_err(|cause| format!("no Level Zero loader: {cause}"))?;
            Self::discover(api).map_err(|cause| format!("no Level Zero driver: {cause}"))
        });
        drivers.as_deref().map_err(String::as_str)
    }

    fn discover(api: &'static Api) -> Result<Vec<&'static Self>> {
        // SAFETY: takes no pointer.
        unsafe { call!(api, zeInit(ZE_INIT_FLAG_GPU_ONLY)) }?;
        // SAFETY: `enumerate` passes room for `count` handles.
        let handles =
            enumerate(ptr::null_mut(), |count, out| unsafe { call!(api, zeDriverGet(count, out)) })?;
        handles.into_iter().map(|raw| Self::new(api, raw)).collect()
    }

    fn new(api: &'static Api, raw: ze_driver_handle_t) -> Result<&'static Self> {
        let mut api_version = 0;
        // SAFETY: the handle is the loader's, and every output is a local of the right size.
        let (extensions, functions, devices) = unsafe {
            call!(api, zeDriverGetApiVersion(raw, &mut api_version))?;
            let functions = Extensions::resolve(|name| {
                let mut address = ptr::null_mut();
                let found = call!(api, zeDriverGetExtensionFunctionAddress(raw, name.as_ptr(), &mut address));
                found.map_or(ptr::null_mut(), |()| address)
            });
            (
                enumerate(Default::default(), |n, out| {
                    call!(api, zeDriverGetExtensionProperties(raw, n, out))
                })?,
                functions,
                enumerate(ptr::null_mut(), |n, out| call!(api, zeDeviceGet(raw, n, out)))?,
            )
        };
        let driver =
            Self { api, functions, raw: Raw(raw), api_version, extensions, devices: OnceLock::new() };
        let driver: &'static Self = Box::leak(Box::new(driver));
        let devices = devices.into_iter().map(|raw| Device::new(driver, raw, None)).collect::<Result<_>>()?;
        driver.devices.get_or_init(|| devices);
        Ok(driver)
    }

    pub fn raw(&self) -> ze_driver_handle_t {
        self.raw.0
    }

    pub fn api_version(&self) -> ze_api_version_t {
        self.api_version
    }

    pub fn devices(&self) -> &[&'static Device] {
        self.devices.get().map_or(&[], Vec::as_slice)
    }

    /// Whether the driver lists an extension. `name` ends in a NUL, as the generated constants do.
    pub fn has_extension(&self, name: &[u8]) -> bool {
        self.extensions.iter().any(|extension| {
            extension.name.iter().map(|&c| c as u8).take(name.len()).eq(name.iter().copied())
        })
    }

    /// The version as Intel's driver spells it, such as `1.14.36035`.
    pub fn version_string(&self) -> Option<String> {
        let mut size = 0;
        // SAFETY: a null buffer asks for the size alone.
        unsafe {
            call!(self.functions, zeIntelGetDriverVersionString(self.raw(), ptr::null_mut(), &mut size))
        }
        .ok()?;
        let mut text = vec![0u8; size + 1];
        let buffer = text.as_mut_ptr().cast::<c_char>();
        // SAFETY: the buffer has room for `size` bytes.
        unsafe { call!(self.functions, zeIntelGetDriverVersionString(self.raw(), buffer, &mut size)) }
            .ok()?;
        Some(CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into_owned())
    }
}
