//! `urPlatform*`.

use std::ffi::{c_char, c_void};

use ur_sys::*;

use super::argument::{native, output, string};
use super::reply::{Reply, list, unknown_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{ensure, error};
use crate::object::{Adapter, Platform};

/// oneDNN and others search it for "Intel" and "Level-Zero".
const NAME: &str =
    concat!("Intel(R) oneAPI Unified Runtime over Level-Zero V2 (zeal ", env!("CARGO_PKG_VERSION"), ")");
pub(super) const VENDOR: &str = "Intel(R) Corporation";
pub(super) const PROFILE: &str = "FULL_PROFILE";
/// The OpenCL extensions whose features every Level Zero device has.
pub(super) const EXTENSIONS: &str = "cl_khr_il_program cl_khr_subgroups cl_intel_subgroups cl_intel_subgroups_short cl_intel_required_subgroup_size ";

unsafe extern "C" fn urPlatformGet(
    hAdapter: ur_adapter_handle_t,
    NumEntries: u32,
    phPlatforms: *mut ur_platform_handle_t,
    pNumPlatforms: *mut u32,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let adapter = unsafe { Adapter::borrow(hAdapter) }?;
        ensure!(
            !phPlatforms.is_null() || !pNumPlatforms.is_null(),
            INVALID_VALUE,
            "phPlatforms and pNumPlatforms are both null"
        );
        // SAFETY: the entry point's contract.
        unsafe { list(&adapter.platforms, NumEntries, phPlatforms, pNumPlatforms) }.map(drop)
    })
}

unsafe extern "C" fn urPlatformGetInfo(
    hPlatform: ur_platform_handle_t,
    propName: ur_platform_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (platform, reply) =
            unsafe { (Platform::borrow(hPlatform)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        let version = platform.native.api_version();
        match propName {
            UR_PLATFORM_INFO_NAME => reply.string(NAME),
            UR_PLATFORM_INFO_VENDOR_NAME => reply.string(VENDOR),
            UR_PLATFORM_INFO_VERSION => reply.string(format!("{}.{}", version >> 16, version & 0xffff)),
            UR_PLATFORM_INFO_EXTENSIONS => reply.string(EXTENSIONS),
            UR_PLATFORM_INFO_PROFILE => reply.string(PROFILE),
            UR_PLATFORM_INFO_BACKEND => reply.value::<ur_backend_t>(UR_BACKEND_LEVEL_ZERO),
            UR_PLATFORM_INFO_ADAPTER => {
                reply.value::<ur_adapter_handle_t>(Adapter::get().map(Handle::raw).unwrap_or_default())
            }
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urPlatformGetApiVersion(
    hPlatform: ur_platform_handle_t,
    pVersion: *mut ur_api_version_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (_, out) = unsafe { (Platform::borrow(hPlatform)?, output(pVersion, "pVersion")?) };
        out.write(UR_API_VERSION_CURRENT);
        Ok(())
    })
}

unsafe extern "C" fn urPlatformGetNativeHandle(
    hPlatform: ur_platform_handle_t,
    phNativePlatform: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (platform, out) =
            unsafe { (Platform::borrow(hPlatform)?, output(phNativePlatform, "phNativePlatform")?) };
        out.write(platform.native.raw().expose_provenance());
        Ok(())
    })
}

/// A driver is never destroyed, so its ownership does not matter.
unsafe extern "C" fn urPlatformCreateWithNativeHandle(
    hNativePlatform: ur_native_handle_t,
    hAdapter: ur_adapter_handle_t,
    _pProperties: *const ur_platform_native_properties_t,
    phPlatform: *mut ur_platform_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (adapter, out) = unsafe { (Adapter::borrow(hAdapter)?, output(phPlatform, "phPlatform")?) };
        let raw = native(hNativePlatform, "hNativePlatform")?;
        let found = adapter.platforms.iter().find(|platform| platform.native.raw() == raw);
        out.write(
            found
                .ok_or_else(|| error!(INVALID_VALUE, "hNativePlatform is not a driver of this adapter"))?
                .raw(),
        );
        Ok(())
    })
}

unsafe extern "C" fn urPlatformGetBackendOption(
    hPlatform: ur_platform_handle_t,
    pFrontendOption: *const c_char,
    ppPlatformOption: *mut *const c_char,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (_, option, out) = unsafe {
            (
                Platform::borrow(hPlatform)?,
                string(pFrontendOption, "pFrontendOption")?,
                output(ppPlatformOption, "ppPlatformOption")?,
            )
        };
        let translated = match option.to_bytes() {
            b"" => c"",
            b"-O0" => c"-ze-opt-disable",
            b"-O1" | b"-O2" | b"-O3" => c"-ze-opt-level=2",
            b"-ftarget-compile-fast" => c"-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'",
            b"-foffload-fp32-prec-div" | b"-foffload-fp32-prec-sqrt" => {
                c"-ze-fp32-correctly-rounded-divide-sqrt"
            }
            _ => return Err(error!(INVALID_VALUE, "pFrontendOption {option:?} is unknown")),
        };
        out.write(translated.as_ptr());
        Ok(())
    })
}

entries! {
    urPlatformGet;
    urPlatformGetInfo;
    urPlatformGetApiVersion;
    urPlatformGetNativeHandle;
    urPlatformCreateWithNativeHandle;
    urPlatformGetBackendOption;
}
