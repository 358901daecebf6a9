//! `urPlatform*`.

use std::ffi::{CStr, c_char};

use ur_sys::*;

use crate::abi::{Handle, Out, Reply, unknown_query};
use crate::api::ffi::{Listing, native};
use crate::error::{Result, ensure, error};
use crate::object::{Adapter, Platform};

entry_points!(
    fn urPlatformGet(hAdapter: &Handle<Adapter>, listing: Listing<Platform>) -> Result<()> {
        let has_output = listing.array.is_some() || listing.count.is_some();
        ensure!(has_output, INVALID_VALUE, "phPlatforms and pNumPlatforms are both null");
        listing.fill(&hAdapter.platforms).map(drop)
    }

    fn urPlatformGetInfo(
        hPlatform: &Handle<Platform>,
        propName: ur_platform_info_t,
        reply: Reply,
    ) -> Result<()> {
        let version = hPlatform.native.api_version();
        match propName {
            UR_PLATFORM_INFO_NAME => reply.string(Platform::NAME),
            UR_PLATFORM_INFO_VENDOR_NAME => reply.string(Platform::VENDOR),
            UR_PLATFORM_INFO_VERSION => reply.string(format!("{}.{}", version >> 16, version & 0xffff)),
            UR_PLATFORM_INFO_EXTENSIONS => reply.string(Platform::EXTENSIONS),
            UR_PLATFORM_INFO_PROFILE => reply.string(Platform::PROFILE),
            UR_PLATFORM_INFO_BACKEND => reply.value::<ur_backend_t>(UR_BACKEND_LEVEL_ZERO),
            UR_PLATFORM_INFO_ADAPTER => {
                reply.value::<ur_adapter_handle_t>(Adapter::get().map(Handle::raw).unwrap_or_default())
            }
            _ => Err(unknown_query(propName)),
        }
    }

    fn urPlatformGetApiVersion(hPlatform: &Handle<Platform>, pVersion: Out<ur_api_version_t>) -> Result<()> {
        pVersion.write(UR_API_VERSION_CURRENT);
        Ok(())
    }

    fn urPlatformGetNativeHandle(
        hPlatform: &Handle<Platform>,
        phNativePlatform: Out<ur_native_handle_t>,
    ) -> Result<()> {
        phNativePlatform.write(hPlatform.native.raw().expose_provenance());
        Ok(())
    }

    /// A driver is never destroyed, so its ownership does not matter.
    fn urPlatformCreateWithNativeHandle(
        hNativePlatform: ur_native_handle_t,
        hAdapter: &Handle<Adapter>,
        pProperties: *const ur_platform_native_properties_t,
        phPlatform: Out<ur_platform_handle_t>,
    ) -> Result<()> {
        let raw = native(hNativePlatform, "hNativePlatform")?;
        let found = hAdapter.platforms.iter().find(|platform| platform.native.raw() == raw);
        let platform =
            found.ok_or_else(|| error!(INVALID_VALUE, "hNativePlatform is not a driver of this adapter"))?;
        phPlatform.write(platform.raw());
        Ok(())
    }

    fn urPlatformGetBackendOption(
        hPlatform: &Handle<Platform>,
        pFrontendOption: &CStr,
        ppPlatformOption: Out<*const c_char>,
    ) -> Result<()> {
        let translated = match pFrontendOption.to_bytes() {
            b"" => c"",
            b"-O0" => c"-ze-opt-disable",
            b"-O1" | b"-O2" | b"-O3" => c"-ze-opt-level=2",
            b"-ftarget-compile-fast" => c"-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'",
            b"-foffload-fp32-prec-div" | b"-foffload-fp32-prec-sqrt" => {
                c"-ze-fp32-correctly-rounded-divide-sqrt"
            }
            _ => return Err(error!(INVALID_VALUE, "pFrontendOption {pFrontendOption:?} is unknown")),
        };
        ppPlatformOption.write(translated.as_ptr());
        Ok(())
    }
);
