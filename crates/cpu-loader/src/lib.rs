//! A `libze_loader.so.1` for machines that have none, with the CPU device as its only driver.
//!
//! Python's packages bring a SYCL runtime but no Level Zero loader, which comes with a GPU's driver. The CPU
//! device needs little of a loader: it gives out each of its functions by name, so every export here asks for
//! its namesake once and then forwards to it. There are no layers, and Intel's own adapters cannot use it.

#![allow(non_snake_case)]

use std::ffi::{CString, c_void};
use std::mem::{ManuallyDrop, transmute};
use std::sync::LazyLock;
use std::{env, ptr};

use level_zero_sys::*;
use libloading::Library;

/// Where the real loader, too, is told of a driver.
const DRIVER_VARIABLE: &str = "ZE_ENABLE_ALT_DRIVERS";

/// None if the driver cannot start, in which case it has said why.
static DRIVER: LazyLock<Option<Driver>> = LazyLock::new(Driver::start);

struct Driver {
    handle: usize,
    find: pfn::zeDriverGetExtensionFunctionAddress,
}

impl Driver {
    fn start() -> Option<Self> {
        type Getter = unsafe extern "C" fn(ze_api_version_t, *mut ze_driver_dditable_t) -> ze_result_t;
        let (mut table, mut count, mut handle) = (ze_driver_dditable_t::default(), 1, ptr::null_mut());
        // SAFETY: the file is a Level Zero driver, which stays loaded, and every output is a local.
        unsafe {
            let library = ManuallyDrop::new(Library::new(env::var_os(DRIVER_VARIABLE)?).ok()?);
            library.get::<Getter>(b"zeGetDriverProcAddrTable").ok()?(ZE_API_VERSION_CURRENT, &mut table);
            (table.pfnGet?(&mut count, &mut handle) == ZE_RESULT_SUCCESS).then_some(())?;
        }
        Some(Self { handle: handle.expose_provenance(), find: table.pfnGetExtensionFunctionAddress? })
    }
}

/// The driver's function of that name, or the result that a loader gives in its place.
fn find(name: &str) -> Result<*mut c_void, ze_result_t> {
    let driver = DRIVER.as_ref().ok_or(ZE_RESULT_ERROR_UNINITIALIZED)?;
    let (name, mut address) = (CString::new(name).unwrap_or_default(), ptr::null_mut());
    // SAFETY: the handle is the driver's own, and the output is a local.
    unsafe { (driver.find)(ptr::with_exposed_provenance_mut(driver.handle), name.as_ptr(), &mut address) };
    if address.is_null() { Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE) } else { Ok(address) }
}

/// Intel's adapters, which are loaded beside zeal, call this private function of the real loader without
/// checking that it exists. Its failure tells them that there is no device.
#[unsafe(no_mangle)]
extern "C" fn zeLoaderInit() -> ze_result_t {
    ZE_RESULT_ERROR_UNINITIALIZED
}

/// They call this one too, whatever the first one said.
#[unsafe(no_mangle)]
extern "C" fn zelLoaderGetVersionsInternal(_count: *mut usize, _versions: *mut c_void) -> ze_result_t {
    ZE_RESULT_ERROR_UNINITIALIZED
}

macro_rules! forward {
    ($name:ident($($parameter:ident: $type:ty),* $(,)?)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> ze_result_t {
            static FUNCTION: LazyLock<Result<pfn::$name, ze_result_t>> = LazyLock::new(|| {
                // SAFETY: the driver's function has the signature of its name.
                find(stringify!($name)).map(|address| unsafe { transmute::<*mut c_void, pfn::$name>(address) })
            });
            // SAFETY: this function has the contract of the driver's.
            FUNCTION.map_or_else(|error| error, |function| unsafe { function($($parameter),*) })
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/functions.rs"));
