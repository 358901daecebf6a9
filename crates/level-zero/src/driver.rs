//! A driver: its version, extensions and devices.

use std::cell::Cell;
use std::sync::{LazyLock, OnceLock};
use std::{env, ptr};

use level_zero_sys::*;

use crate::api::{Api, Extensions};
use crate::descriptor::{Descriptor, enumerate, read_text};
use crate::{Device, Raw, Result, Settings, Version, loader};

pub struct Driver {
    pub(crate) api: &'static Api,
    pub(crate) functions: Extensions,
    raw: Raw<_ze_driver_handle_t>,
    api_version: ze_api_version_t,
    packed_version: u32,
    /// The address of some function in its library, or 0.
    pub(crate) code_address: usize,
    extensions: Vec<ze_driver_extension_properties_t>,
    devices: OnceLock<Vec<&'static Device>>,
}

impl Driver {
    /// Starts Level Zero, the first time, and gives its drivers or the reason why there are none.
    pub fn all() -> std::result::Result<&'static [&'static Self], &'static str> {
        static DRIVERS: OnceLock<std::result::Result<Vec<&'static Driver>, String>> = OnceLock::new();
        let drivers = DRIVERS.get_or_init(|| {
            loader::check()?;
            Self::discover(Api::load()?).map_err(|cause| format!("no Level Zero driver: {cause}"))
        });
        drivers.as_deref().map_err(String::as_str)
    }

    fn discover(api: &'static Api) -> Result<Vec<&'static Self>> {
        let npus = if Settings::get().start_npus { ZE_INIT_FLAG_VPU_ONLY } else { 0 };
        // SAFETY: takes no pointer.
        unsafe { call!(api, zeInit(ZE_INIT_FLAG_GPU_ONLY | npus)) }?;
        crate::exit::install_handlers(api);
        // SAFETY: `enumerate` passes room for `count` handles.
        let handles =
            enumerate(ptr::null_mut(), |count, out| unsafe { call!(api, zeDriverGet(count, out)) })?;
        // One driver that fails does not hide the others.
        let results: Vec<_> = handles.into_iter().map(|raw| Self::new(api, raw)).collect();
        let working: Vec<_> = results.iter().copied().flatten().collect();
        results.into_iter().find_map(Result::err).filter(|_| working.is_empty()).map_or(Ok(working), Err)
    }

    fn new(api: &'static Api, raw: ze_driver_handle_t) -> Result<&'static Self> {
        let (mut api_version, mut properties, mut unwrapped) = (0, ze_driver_properties_t::new(), raw.cast());
        // SAFETY: the handle is the loader's, and every output is a local of the right size.
        let extensions = unsafe {
            call!(api, zeDriverGetApiVersion(raw, &mut api_version))?;
            call!(api, zeDriverGetProperties(raw, &mut properties))?;
            let _ = call!(api, zelLoaderTranslateHandle(ZEL_HANDLE_DRIVER, raw.cast(), &mut unwrapped));
            enumerate(Default::default(), |n, out| call!(api, zeDriverGetExtensionProperties(raw, n, out)))?
        };
        // With several older drivers the loader wraps every handle. A function found by name bypasses the
        // loader, so it would be given handles that it cannot read: we do without those.
        let wrapped = unwrapped != raw.cast();
        let within_driver = Cell::new(ptr::null_mut());
        // SAFETY: the output is a local, and the driver gives null or the function of that name.
        let functions = unsafe {
            Extensions::resolve(|name| {
                let mut address = ptr::null_mut();
                let found = call!(api, zeDriverGetExtensionFunctionAddress(raw, name.as_ptr(), &mut address));
                if found.is_ok() && !address.is_null() {
                    within_driver.set(address);
                }
                if found.is_ok() && !wrapped { address } else { ptr::null_mut() }
            })
        };
        let driver: &'static Self = Box::leak(Box::new(Self {
            api: Box::leak(Box::new(api.offered_by(within_driver.get()))),
            functions,
            raw: Raw(raw),
            code_address: within_driver.get().addr(),
            api_version,
            packed_version: properties.driverVersion,
            extensions,
            devices: OnceLock::new(),
        }));
        let devices = Device::discover(driver)?;
        crate::SharedMemory::note_driver_started(driver);
        driver.devices.get_or_init(|| devices);
        Ok(driver)
    }

    pub fn raw(&self) -> ze_driver_handle_t {
        self.raw.0
    }

    pub fn api_version(&self) -> ze_api_version_t {
        self.api_version
    }

    /// The last part of the driver's version.
    pub(crate) fn build(&self) -> u32 {
        self.packed_version & 0xffff
    }

    pub fn devices(&self) -> &[&'static Device] {
        self.devices.get().map_or(&[], Vec::as_slice)
    }

    /// Whether a profiler may be watching our calls through the loader's tracing layer, which it can turn on at any
    /// time. A loader that does not tell counts as tracing if Intel's PTI library was in the process at the first call.
    pub fn is_traced(&self) -> bool {
        static BY_VARIABLE: LazyLock<bool> =
            LazyLock::new(|| env::var_os("ZE_ENABLE_TRACING_LAYER").is_some_and(|value| value == "1"));
        static HAS_PTI: LazyLock<bool> = LazyLock::new(|| {
            // SAFETY: the name is a C string, and the symbol is only looked up.
            !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"ptiViewEnable".as_ptr()) }.is_null()
        });
        // After it is closed, the loader may have been finalised.
        if crate::exit::is_closed() {
            return false;
        }
        let mut enabled = false;
        // SAFETY: the output is a local. This asks only the loader, so it is not counted as a driver call.
        let code = self.api.zelGetTracingLayerState.map(|get| unsafe { get(&mut enabled) });
        *BY_VARIABLE || if code == Some(ZE_RESULT_SUCCESS) { enabled } else { *HAS_PTI }
    }

    /// Whether the driver lists an extension. `name` ends in a NUL, as the generated constants do.
    pub fn has_extension(&self, name: &[u8]) -> bool {
        self.extensions.iter().any(|extension| {
            extension.name.iter().map(|&c| c as u8).take(name.len()).eq(name.iter().copied())
        })
    }

    /// The version as Intel's driver spells it, such as `1.14.36035`.
    pub fn version_string(&self) -> Option<String> {
        // SAFETY: `read_text` passes null or room for `size` bytes.
        read_text(|size, out| unsafe {
            call!(self.functions, zeIntelGetDriverVersionString(self.raw(), out, size))
        })
        .ok()
    }

    /// [`version_string`](Self::version_string), or else the version number as Intel's driver packs it.
    pub fn version(&self) -> String {
        let packed = self.packed_version;
        self.version_string()
            .unwrap_or_else(|| Version([packed >> 24, packed >> 16 & 0xff, self.build()]).to_string())
    }
}
