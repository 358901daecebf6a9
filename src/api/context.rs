//! `urContext*`.

use std::ffi::c_void;
use std::ptr;

use level_zero::Ownership;
use ur_sys::*;

use super::argument::{check_flags, handles, input, native, output};
use super::features;
use super::reply::{Reply, unknown_query};
use crate::abi::{Handle, Object, entry};
use crate::error::null_pointer;
use crate::object::{Adapter, Context};

unsafe extern "C" fn urContextCreate(
    DeviceCount: u32,
    phDevices: *const ur_device_handle_t,
    pProperties: *const ur_context_properties_t,
    phContext: *mut ur_context_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (devices, properties, out) = unsafe {
            input(phDevices, "phDevices")?;
            (
                handles(phDevices, DeviceCount, "phDevices")?,
                pProperties.as_ref(),
                output(phContext, "phContext")?,
            )
        };
        check_flags(
            properties.map_or(0, |properties| properties.flags),
            UR_CONTEXT_FLAGS_MASK,
            "pProperties->flags",
        )?;
        out.write(Context::new(&devices, level_zero::Context::new)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urContextRetain(hContext: ur_context_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Context::borrow(hContext) }.map(Handle::retain))
}

unsafe extern "C" fn urContextRelease(hContext: ur_context_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Context::take(hContext) }.map(drop))
}

unsafe extern "C" fn urContextGetInfo(
    hContext: ur_context_handle_t,
    propName: ur_context_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, reply) =
            unsafe { (Context::borrow(hContext)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_CONTEXT_INFO_NUM_DEVICES => reply.value::<u32>(context.devices.len() as u32),
            UR_CONTEXT_INFO_DEVICES => reply.handles(&context.devices),
            UR_CONTEXT_INFO_REFERENCE_COUNT => reply.value::<u32>(context.reference_count()),
            UR_CONTEXT_INFO_USM_MEMCPY2D_SUPPORT => reply.flag(features::USM_COPY_2D),
            UR_CONTEXT_INFO_USM_FILL2D_SUPPORT => reply.flag(features::USM_FILL_2D),
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urContextGetNativeHandle(
    hContext: ur_context_handle_t,
    phNativeContext: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, out) =
            unsafe { (Context::borrow(hContext)?, output(phNativeContext, "phNativeContext")?) };
        out.write(context.native.raw().expose_provenance());
        Ok(())
    })
}

unsafe extern "C" fn urContextCreateWithNativeHandle(
    hNativeContext: ur_native_handle_t,
    hAdapter: ur_adapter_handle_t,
    numDevices: u32,
    phDevices: *const ur_device_handle_t,
    pProperties: *const ur_context_native_properties_t,
    phContext: *mut ur_context_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (devices, properties, out) = unsafe {
            Adapter::borrow(hAdapter)?;
            (
                handles(phDevices, numDevices, "phDevices")?,
                pProperties.as_ref(),
                output(phContext, "phContext")?,
            )
        };
        let raw = native(hNativeContext, "hNativeContext")?;
        let ownership =
            Ownership::owned_if(properties.is_some_and(|properties| properties.isNativeHandleOwned));
        // SAFETY: the caller gives a context of these devices, and says who destroys it.
        let adopt = |driver| Ok(unsafe { level_zero::Context::adopt(driver, raw, ownership) });
        out.write(Context::new(&devices, adopt)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urContextSetExtendedDeleter(
    hContext: ur_context_handle_t,
    pfnDeleter: ur_context_extended_deleter_t,
    pUserData: *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let context = unsafe { Context::borrow(hContext) }?;
        let deleter = pfnDeleter.ok_or_else(|| null_pointer("pfnDeleter"))?;
        let data = pUserData.expose_provenance();
        // SAFETY: the caller keeps its deleter and data valid as long as the context.
        context.on_drop(Box::new(move || unsafe { deleter(ptr::with_exposed_provenance_mut(data)) }));
        Ok(())
    })
}

entries! {
    urContextCreate;
    urContextRetain;
    urContextRelease;
    urContextGetInfo;
    urContextGetNativeHandle;
    urContextCreateWithNativeHandle;
    urContextSetExtendedDeleter;
}
