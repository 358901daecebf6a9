//! `urQueue*`, apart from graph capture.

use std::ptr;

use level_zero::{ForeignList, Ownership};
use ur_sys::*;

use super::ffi::{chained, native};
use crate::abi::{Handle, Out, Released, Reply, unknown_query, unsupported_query};
use crate::error::{Result, ensure};
use crate::object::flags::{self, QueueFlags};
use crate::object::{Context, Device, Queue, Target};

/// What a native descriptor's data says of an immediate list. 0 is a command queue.
const IMMEDIATE_LIST: i32 = 1;

entry_points!(
    fn urQueueCreate(
        on: Target,
        pProperties: Option<&ur_queue_properties_t>,
        phQueue: Out<ur_queue_handle_t>,
    ) -> Result<()> {
        let next = pProperties.map_or(ptr::null(), |properties| properties.pNext.cast_const());
        // SAFETY: that is the structure of this type.
        let index =
            unsafe { chained::<ur_queue_index_properties_t>(next, UR_STRUCTURE_TYPE_QUEUE_INDEX_PROPERTIES) };
        phQueue.write(Queue::new(on, flags_of(pProperties)?, index.map(|it| it.computeIndex))?.into_raw());
        Ok(())
    }

    fn urQueueCreateWithNativeHandle(
        hNativeQueue: ur_native_handle_t,
        hContext: &Handle<Context>,
        hDevice: Option<&'static Handle<Device>>,
        pProperties: Option<&ur_queue_native_properties_t>,
        phQueue: Out<ur_queue_handle_t>,
    ) -> Result<()> {
        let next = pProperties.map_or(ptr::null(), |properties| properties.pNext.cast_const());
        // SAFETY: those are the structures of these types, and a descriptor's data is null or an `i32`.
        let (properties, kind) = unsafe {
            let desc = chained::<ur_queue_native_desc_t>(next, UR_STRUCTURE_TYPE_QUEUE_NATIVE_DESC);
            let kind = desc.and_then(|desc| desc.pNativeData.cast::<i32>().as_ref());
            (chained(next, UR_STRUCTURE_TYPE_QUEUE_PROPERTIES), kind)
        };
        let (flags, raw) = (flags_of(properties)?, native(hNativeQueue, "hNativeQueue")?);
        ensure!(
            kind.is_none_or(|&kind| kind == IMMEDIATE_LIST),
            UNSUPPORTED_FEATURE,
            "hNativeQueue is a command queue: only an immediate command list can be adopted"
        );
        // SAFETY: the caller gives a command list of this context.
        let list = unsafe { ForeignList::ask(&hContext.native, raw) }?;
        ensure!(
            list.is_immediate,
            UNSUPPORTED_FEATURE,
            "hNativeQueue is a regular command list: only an immediate one can be adopted"
        );
        let first = hContext.devices[0];
        let on =
            Target::new(hContext, hDevice.or_else(|| first.platform.find(list.device)).unwrap_or(first))?;
        let ownership = Ownership::owned_if(pProperties.is_some_and(|it| it.isNativeHandleOwned));
        // SAFETY: the caller says who destroys the list.
        let adopted = unsafe { list.adopt(&hContext.native, on.device.native, ownership) };
        phQueue.write(Queue::adopt(on, flags, adopted, list.group(on.device.native))?.into_raw());
        Ok(())
    }

    fn urQueueGetNativeHandle(
        hQueue: &Handle<Queue>,
        pDesc: Option<&ur_queue_native_desc_t>,
        phNativeQueue: Out<ur_native_handle_t>,
    ) -> Result<()> {
        hQueue.check_not_capturing("commands on its native list would be left out of the graph")?;
        hQueue.prepare_for_work()?;
        phNativeQueue.write(hQueue.lanes.export()?.expose_provenance());
        // SAFETY: a descriptor's data is null or an `i32`.
        if let Some(kind) = pDesc.and_then(|desc| unsafe { desc.pNativeData.cast::<i32>().as_mut() }) {
            *kind = IMMEDIATE_LIST;
        }
        Ok(())
    }

    fn urQueueGetInfo(hQueue: &Handle<Queue>, propName: ur_queue_info_t, reply: Reply) -> Result<()> {
        match propName {
            UR_QUEUE_INFO_CONTEXT => reply.value::<ur_context_handle_t>(hQueue.context.raw()),
            UR_QUEUE_INFO_DEVICE => reply.value::<ur_device_handle_t>(hQueue.device.raw()),
            UR_QUEUE_INFO_FLAGS => reply.value::<ur_queue_flags_t>(hQueue.flags.bits()),
            UR_QUEUE_INFO_REFERENCE_COUNT => reply.value::<u32>(hQueue.reference_count()),
            UR_QUEUE_INFO_EMPTY => reply.value::<bool>(hQueue.lanes.is_idle()?),
            // Both are about queues that live on the device.
            UR_QUEUE_INFO_DEVICE_DEFAULT | UR_QUEUE_INFO_SIZE => Err(unsupported_query(propName)),
            _ => Err(unknown_query(propName)),
        }
    }

    fn urQueueRetain(hQueue: &Handle<Queue>) -> Result<()> {
        hQueue.retain()
    }

    fn urQueueRelease(hQueue: Released<Queue>) -> Result<()> {
        hQueue.release()
    }

    fn urQueueFinish(hQueue: &Handle<Queue>) -> Result<()> {
        hQueue.finish()
    }

    fn urQueueFlush(hQueue: &Handle<Queue>) -> Result<()> {
        Ok(hQueue.lanes.flush()?)
    }
);

fn flags_of(properties: Option<&ur_queue_properties_t>) -> Result<QueueFlags> {
    flags::read(properties.map_or(0, |properties| properties.flags), "pProperties->flags")
}
