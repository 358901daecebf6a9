//! `urContext*`.

use level_zero::Ownership;
use ur_sys::*;

use super::ffi::{Array, Task, native};
use crate::abi::{Handle, Out, Released, Reply, unknown_query};
use crate::error::{Result, check_flags};
use crate::object::device::features;
use crate::object::{Adapter, Context};

entry_points!(
    fn urContextCreate(
        phDevices: Array<ur_device_handle_t>,
        pProperties: Option<&ur_context_properties_t>,
        phContext: Out<ur_context_handle_t>,
    ) -> Result<()> {
        let devices = phDevices.required()?.devices()?;
        check_flags(pProperties.map_or(0, |it| it.flags), UR_CONTEXT_FLAGS_MASK, "pProperties->flags")?;
        // SAFETY: UR asks the program to keep the contract for its own memory and kernels, and the engine retires
        // the adapter's objects behind the commands that use them.
        let create = |driver| unsafe { level_zero::Context::new(driver) };
        phContext.write(Context::new(&devices, create)?.into_raw());
        Ok(())
    }

    fn urContextCreateWithNativeHandle(
        hNativeContext: ur_native_handle_t,
        hAdapter: &Handle<Adapter>,
        phDevices: Array<ur_device_handle_t>,
        ownership: Ownership,
        phContext: Out<ur_context_handle_t>,
    ) -> Result<()> {
        let (devices, raw) = (phDevices.devices()?, native(hNativeContext, "hNativeContext")?);
        // SAFETY: the caller gives a context of these devices, and says who destroys it.
        let adopt = |driver| Ok(unsafe { level_zero::Context::adopt(driver, raw, ownership) });
        phContext.write(Context::new(&devices, adopt)?.into_raw());
        Ok(())
    }

    fn urContextRetain(hContext: &Handle<Context>) -> Result<()> {
        hContext.retain()
    }

    fn urContextRelease(hContext: Released<Context>) -> Result<()> {
        hContext.release()
    }

    fn urContextGetInfo(hContext: &Handle<Context>, propName: ur_context_info_t, reply: Reply) -> Result<()> {
        match propName {
            UR_CONTEXT_INFO_NUM_DEVICES => reply.value::<u32>(hContext.devices.len() as u32),
            UR_CONTEXT_INFO_DEVICES => reply.handles(&hContext.devices),
            UR_CONTEXT_INFO_REFERENCE_COUNT => reply.value::<u32>(hContext.reference_count()),
            UR_CONTEXT_INFO_USM_MEMCPY2D_SUPPORT => reply.flag(features::USM_COPY_2D),
            UR_CONTEXT_INFO_USM_FILL2D_SUPPORT => reply.flag(features::USM_FILL_2D),
            _ => Err(unknown_query(propName)),
        }
    }

    fn urContextGetNativeHandle(
        hContext: &Handle<Context>,
        phNativeContext: Out<ur_native_handle_t>,
    ) -> Result<()> {
        phNativeContext.write(hContext.native.export().expose_provenance());
        Ok(())
    }

    fn urContextSetExtendedDeleter(hContext: &Handle<Context>, pfnDeleter: Task) -> Result<()> {
        hContext.on_drop(Box::new(move || pfnDeleter.run()));
        Ok(())
    }
);
