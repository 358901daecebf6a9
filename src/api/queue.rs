//! Queues.

use std::ffi::c_void;
use std::ptr;

use level_zero::{ForeignList, Ownership};
use ur_sys::*;

use super::argument::{chained, check_flags, output};
use super::reply::{Reply, unknown_query, unsupported_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure};
use crate::object::{Context, Device, Queue, Target};

/// What a native descriptor's data says of an immediate list. 0 is a command queue.
const IMMEDIATE_LIST: i32 = 1;

fn flags_of(properties: Option<&ur_queue_properties_t>) -> Result<ur_queue_flags_t> {
    let flags = properties.map_or(0, |properties| properties.flags);
    check_flags(flags, UR_QUEUE_FLAGS_MASK, "pProperties->flags").map(|()| flags)
}

unsafe extern "C" fn urQueueCreate(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pProperties: *const ur_queue_properties_t,
    phQueue: *mut ur_queue_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, device, out, properties, index) = unsafe {
            (
                Context::borrow(hContext)?,
                Device::borrow(hDevice)?,
                output(phQueue, "phQueue")?,
                pProperties.as_ref(),
                chained::<ur_queue_index_properties_t>(
                    pProperties.cast(),
                    UR_STRUCTURE_TYPE_QUEUE_INDEX_PROPERTIES,
                ),
            )
        };
        out.write(
            Queue::new(context, device, flags_of(properties)?, index.map(|i| i.computeIndex))?.into_raw(),
        );
        Ok(())
    })
}

unsafe extern "C" fn urQueueCreateWithNativeHandle(
    hNativeQueue: ur_native_handle_t,
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pProperties: *const ur_queue_native_properties_t,
    phQueue: *mut ur_queue_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, out, device, properties) = unsafe {
            (
                Context::borrow(hContext)?,
                output(phQueue, "phQueue")?,
                Device::optional(hDevice),
                pProperties.as_ref(),
            )
        };
        let next = properties.map_or(ptr::null(), |properties| properties.pNext.cast_const());
        // SAFETY: the entry point's contract, by which a descriptor's data is null or an `i32`.
        let (flags, kind) = unsafe {
            let desc = chained::<ur_queue_native_desc_t>(next, UR_STRUCTURE_TYPE_QUEUE_NATIVE_DESC);
            (
                flags_of(chained(next, UR_STRUCTURE_TYPE_QUEUE_PROPERTIES))?,
                desc.and_then(|desc| desc.pNativeData.cast::<i32>().as_ref().copied()),
            )
        };
        ensure!(hNativeQueue != 0, INVALID_NULL_HANDLE, "hNativeQueue is null");
        ensure!(
            kind.is_none_or(|kind| kind == IMMEDIATE_LIST),
            UNSUPPORTED_FEATURE,
            "hNativeQueue is a command queue: only an immediate command list can be adopted"
        );
        // SAFETY: the entry point's contract.
        let list =
            unsafe { ForeignList::ask(&context.native, ptr::with_exposed_provenance_mut(hNativeQueue)) }?;
        ensure!(
            list.is_immediate,
            UNSUPPORTED_FEATURE,
            "hNativeQueue is a regular command list: only an immediate one can be adopted"
        );
        let first = context.devices[0];
        let device = device.or_else(|| first.platform.find(list.device)).unwrap_or(first);
        let ownership =
            Ownership::owned_if(properties.is_some_and(|properties| properties.isNativeHandleOwned));
        // SAFETY: the entry point's contract.
        let take = || unsafe { list.adopt(&context.native, device.native, ownership) };
        out.write(Queue::adopt(Target { context, device }, flags, &list, take)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urQueueGetNativeHandle(
    hQueue: ur_queue_handle_t,
    pDesc: *mut ur_queue_native_desc_t,
    phNativeQueue: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract, by which a descriptor's data is null or an `i32`.
        let (queue, out, kind) = unsafe {
            let kind = pDesc.as_ref().and_then(|desc| desc.pNativeData.cast::<i32>().as_mut());
            (Queue::borrow(hQueue)?, output(phNativeQueue, "phNativeQueue")?, kind)
        };
        queue.check_not_capturing("commands on its native list would be left out of the graph")?;
        out.write(queue.lanes.export()?.expose_provenance());
        if let Some(kind) = kind {
            *kind = IMMEDIATE_LIST;
        }
        Ok(())
    })
}

unsafe extern "C" fn urQueueGetInfo(
    hQueue: ur_queue_handle_t,
    propName: ur_queue_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (queue, reply) =
            unsafe { (Queue::borrow(hQueue)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_QUEUE_INFO_CONTEXT => reply.value::<ur_context_handle_t>(queue.context.raw()),
            UR_QUEUE_INFO_DEVICE => reply.value::<ur_device_handle_t>(queue.device.raw()),
            UR_QUEUE_INFO_FLAGS => reply.value::<ur_queue_flags_t>(queue.flags),
            UR_QUEUE_INFO_REFERENCE_COUNT => reply.value::<u32>(queue.reference_count()),
            UR_QUEUE_INFO_EMPTY => reply.value::<bool>(queue.lanes.is_idle()?),
            // Both are about queues that live on the device.
            UR_QUEUE_INFO_DEVICE_DEFAULT | UR_QUEUE_INFO_SIZE => Err(unsupported_query(propName)),
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urQueueRetain(hQueue: ur_queue_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Queue::borrow(hQueue) }.map(Handle::retain))
}

unsafe extern "C" fn urQueueRelease(hQueue: ur_queue_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Queue::take(hQueue) }.map(drop))
}

unsafe extern "C" fn urQueueFinish(hQueue: ur_queue_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Queue::borrow(hQueue) }?.finish())
}

unsafe extern "C" fn urQueueFlush(hQueue: ur_queue_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| Ok(unsafe { Queue::borrow(hQueue) }?.lanes.flush()?))
}

unsafe extern "C" fn urDeviceWaitExp(hDevice: ur_device_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| Ok(queue::Engine::finish_device(unsafe { Device::borrow(hDevice) }?.native)?))
}

entries! {
    urDeviceWaitExp;
    urQueueCreate;
    urQueueCreateWithNativeHandle;
    urQueueFinish;
    urQueueFlush;
    urQueueGetInfo;
    urQueueGetNativeHandle;
    urQueueRelease;
    urQueueRetain;
}
