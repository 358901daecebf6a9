//! `urAdapter*`.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::Arc;

use trace::usage::Usage;
use ur_sys::*;

use crate::abi::{self, Handle, Out, Reply, unknown_query};
use crate::api::ffi::Listing;
use crate::error::{Result, ensure, null_pointer};
use crate::log;
use crate::object::Adapter;

/// Clients tell Intel's two Level Zero adapters apart by this, and we stand in for the second.
const VERSION: u32 = 2;

entry_points!(
    fn urAdapterGet(listing: Listing<Adapter>) -> Result<()> {
        // SAFETY: the loader takes its switches in no other way. They are set once, at start-up, and only if the user
        // asks for one. The manual says that no other thread may read the environment then.
        let set_variable = |name: &str, value: &str| unsafe { std::env::set_var(name, value) };
        let adapter = if abi::is_refused() { None } else { Adapter::get_or_start(set_variable) };
        adapter.inspect(|_| Usage::Offered.report());
        listing.fill(adapter.as_slice())?.iter().for_each(|adapter| adapter.add_client());
        Ok(())
    }

    fn urAdapterRetain(hAdapter: &Handle<Adapter>) -> Result<()> {
        hAdapter.add_client();
        Ok(())
    }

    fn urAdapterRelease(hAdapter: &Handle<Adapter>) -> Result<()> {
        hAdapter.remove_client()
    }

    fn urAdapterGetLastError(
        hAdapter: &Handle<Adapter>,
        ppMessage: Out<*const c_char>,
        pError: Out<i32>,
    ) -> Result<()> {
        let (message, code) = abi::last_error();
        ppMessage.write(message);
        pError.write(code);
        Ok(())
    }

    fn urAdapterGetInfo(hAdapter: &Handle<Adapter>, propName: ur_adapter_info_t, reply: Reply) -> Result<()> {
        match propName {
            UR_ADAPTER_INFO_BACKEND => reply.value::<ur_backend_t>(UR_BACKEND_LEVEL_ZERO),
            UR_ADAPTER_INFO_REFERENCE_COUNT => reply.value::<u32>(hAdapter.clients()),
            UR_ADAPTER_INFO_VERSION => reply.value::<u32>(VERSION),
            _ => Err(unknown_query(propName)),
        }
    }

    fn urAdapterSetLoggerCallback(
        hAdapter: &Handle<Adapter>,
        pfnLoggerCallback: ur_logger_callback_t,
        pUserData: *mut c_void,
        level: ur_logger_level_t,
    ) -> Result<()> {
        let callback = pfnLoggerCallback.ok_or_else(|| null_pointer("pfnLoggerCallback"))?;
        set_level(level)?;
        let data = pUserData.expose_provenance();
        log::set_callback(Some(Arc::new(move |level, message: &CStr| {
            // SAFETY: the client keeps its callback and data valid while it holds the adapter.
            unsafe { callback(level, message.as_ptr(), ptr::with_exposed_provenance_mut(data)) }
        })));
        Ok(())
    }

    fn urAdapterSetLoggerCallbackLevel(hAdapter: &Handle<Adapter>, level: ur_logger_level_t) -> Result<()> {
        set_level(level)
    }
);

fn set_level(level: ur_logger_level_t) -> Result<()> {
    ensure!(level <= UR_LOGGER_LEVEL_QUIET, INVALID_ENUMERATION, "level {level} is unknown");
    log::set_callback_level(level);
    Ok(())
}
