//! What a loader of 2025.2 gets: an adapter with no platform.
//!
//! That release has another ABI altogether, but it cannot simply be refused. It counts every library that it
//! loaded as an adapter, and gives SYCL a null handle for one that failed.

use std::ffi::c_void;

use ur_sys::*;

use super::ffi::optional_output;
use crate::abi::{Reply, dispatch_table, entry, unsupported_query};

/// The getter that it calls first, which no later release has.
pub const FIRST_GETTER: &str = "urGetGlobalProcAddrTable";

/// The first functions of a table. The rest need a platform, so they are never called.
pub fn functions(getter: &str) -> Vec<*const c_void> {
    let nothing = nothing as *const c_void;
    match getter {
        // Get, Release, Retain, GetLastError and GetInfo.
        FIRST_GETTER => vec![adapters as _, nothing, nothing, nothing, adapter_info as _],
        "urGetPlatformProcAddrTable" => vec![platforms as _],
        _ => Vec::new(),
    }
}

extern "C" fn nothing() -> ur_result_t {
    UR_RESULT_SUCCESS
}

unsafe extern "C" fn adapters(
    NumEntries: u32,
    phAdapters: *mut *const c_void,
    pNumAdapters: *mut u32,
) -> ur_result_t {
    // SAFETY: each output is null or can be written.
    unsafe {
        // Any address will do: that loader wraps handles instead of reading them.
        optional_output(phAdapters).filter(|_| NumEntries > 0).map(|out| out.write(dispatch_table()));
        optional_output(pNumAdapters).map(|out| out.write(1));
    }
    UR_RESULT_SUCCESS
}

unsafe extern "C" fn adapter_info(
    _hAdapter: ur_adapter_handle_t,
    propName: ur_adapter_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: each output is null or can be written.
        let reply = unsafe { Reply::new(propSize, pPropValue, pPropSizeRet) }?;
        match propName {
            UR_ADAPTER_INFO_BACKEND => reply.value::<ur_backend_t>(UR_BACKEND_LEVEL_ZERO),
            _ => Err(unsupported_query(propName)),
        }
    })
}

unsafe extern "C" fn platforms(
    _phAdapters: *mut ur_adapter_handle_t,
    _NumAdapters: u32,
    _NumEntries: u32,
    _phPlatforms: *mut ur_platform_handle_t,
    pNumPlatforms: *mut u32,
) -> ur_result_t {
    // SAFETY: each output is null or can be written.
    unsafe { optional_output(pNumPlatforms) }.map(|out| out.write(0));
    UR_RESULT_SUCCESS
}
