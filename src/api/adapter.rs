//! `urAdapter*`.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::Arc;

use ur_sys::*;

use super::argument::output;
use super::getters;
use super::reply::{Reply, list, unknown_query};
use crate::abi::{self, Object, entry};
use crate::error::{Result, ensure, null_pointer};
use crate::log;
use crate::object::Adapter;

/// Clients tell Intel's two Level Zero adapters apart by this, and we stand in for the second.
const VERSION: u32 = 2;

unsafe extern "C" fn urAdapterGet(
    NumEntries: u32,
    phAdapters: *mut ur_adapter_handle_t,
    pNumAdapters: *mut u32,
) -> ur_result_t {
    entry(|| {
        let adapter = if getters::is_refused() { None } else { Adapter::get() };
        // SAFETY: the entry point's contract.
        let given = unsafe { list(adapter.as_slice(), NumEntries, phAdapters, pNumAdapters)? };
        given.iter().for_each(|adapter| adapter.add_client());
        Ok(())
    })
}

unsafe extern "C" fn urAdapterRetain(hAdapter: ur_adapter_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Adapter::borrow(hAdapter) }.map(|adapter| adapter.add_client()))
}

unsafe extern "C" fn urAdapterRelease(hAdapter: ur_adapter_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Adapter::borrow(hAdapter) }?.remove_client())
}

unsafe extern "C" fn urAdapterGetLastError(
    hAdapter: ur_adapter_handle_t,
    ppMessage: *mut *const c_char,
    pError: *mut i32,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (_, message_out, code_out) = unsafe {
            (Adapter::borrow(hAdapter)?, output(ppMessage, "ppMessage")?, output(pError, "pError")?)
        };
        let (message, code) = abi::last_error();
        message_out.write(message);
        code_out.write(code);
        Ok(())
    })
}

unsafe extern "C" fn urAdapterGetInfo(
    hAdapter: ur_adapter_handle_t,
    propName: ur_adapter_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (adapter, reply) =
            unsafe { (Adapter::borrow(hAdapter)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_ADAPTER_INFO_BACKEND => reply.value::<ur_backend_t>(UR_BACKEND_LEVEL_ZERO),
            UR_ADAPTER_INFO_REFERENCE_COUNT => reply.value::<u32>(adapter.clients()),
            UR_ADAPTER_INFO_VERSION => reply.value::<u32>(VERSION),
            _ => Err(unknown_query(propName)),
        }
    })
}

fn set_level(level: ur_logger_level_t) -> Result<()> {
    ensure!(level <= UR_LOGGER_LEVEL_QUIET, INVALID_ENUMERATION, "level {level} is unknown");
    log::set_callback_level(level);
    Ok(())
}

unsafe extern "C" fn urAdapterSetLoggerCallback(
    hAdapter: ur_adapter_handle_t,
    pfnLoggerCallback: ur_logger_callback_t,
    pUserData: *mut c_void,
    level: ur_logger_level_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        unsafe { Adapter::borrow(hAdapter) }?;
        let callback = pfnLoggerCallback.ok_or_else(|| null_pointer("pfnLoggerCallback"))?;
        set_level(level)?;
        let data = pUserData.expose_provenance();
        log::set_callback(Some(Arc::new(move |level, message: &CStr| {
            // SAFETY: the client keeps its callback and data valid while it holds the adapter.
            unsafe { callback(level, message.as_ptr(), ptr::with_exposed_provenance_mut(data)) }
        })));
        Ok(())
    })
}

unsafe extern "C" fn urAdapterSetLoggerCallbackLevel(
    hAdapter: ur_adapter_handle_t,
    level: ur_logger_level_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Adapter::borrow(hAdapter) }.and_then(|_| set_level(level)))
}

entries! {
    urAdapterGet;
    urAdapterRetain;
    urAdapterRelease;
    urAdapterGetLastError;
    urAdapterGetInfo;
    urAdapterSetLoggerCallback;
    urAdapterSetLoggerCallbackLevel;
}
