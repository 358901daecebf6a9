//! `urEvent*`.

pub mod ipc;

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use event_pool::Event;
use level_zero::{EventOptions, Ownership};
use ur_sys::*;

use super::ffi::{Array, EventHandle};
use crate::abi::{Handle, Out, Reply, unknown_query};
use crate::error::{Result, check_flags, ensure, error, null_pointer};
use crate::object::{Context, Target, event};

entry_points!(
    fn urEventRetain(hEvent: EventHandle) -> Result<()> {
        Event::clone(&hEvent).into_raw();
        Ok(())
    }

    fn urEventRelease(hEvent: EventHandle) -> Result<()> {
        event::release(ManuallyDrop::into_inner(hEvent));
        Ok(())
    }

    fn urEventWait(phEventWaitList: Array<ur_event_handle_t>) -> Result<()> {
        let events = phEventWaitList.required()?.events()?;
        ensure!(!events.is_empty(), INVALID_VALUE, "numEvents is 0");
        event::wait_for_all(events)
    }

    fn urEventGetInfo(hEvent: EventHandle, propName: ur_event_info_t, reply: Reply) -> Result<()> {
        match propName {
            UR_EVENT_INFO_COMMAND_QUEUE => reply.value::<usize>(hEvent.label().queue.load(Relaxed)),
            UR_EVENT_INFO_CONTEXT => reply.value::<usize>(event::context_of(&hEvent)),
            UR_EVENT_INFO_COMMAND_TYPE => reply.value::<ur_command_t>(hEvent.label().command.load(Relaxed)),
            UR_EVENT_INFO_COMMAND_EXECUTION_STATUS => {
                reply.value::<ur_event_status_t>(event::status(&hEvent)?)
            }
            UR_EVENT_INFO_REFERENCE_COUNT => reply.value::<u32>(hEvent.reference_count()),
            _ => Err(unknown_query(propName)),
        }
    }

    fn urEventGetProfilingInfo(
        hEvent: EventHandle,
        propName: ur_profiling_info_t,
        propSize: usize,
        pPropValue: *mut c_void,
        pPropSizeRet: *mut usize,
    ) -> Result<()> {
        ensure!(pPropValue.is_null() || propSize > 0, INVALID_VALUE, "propSize is 0");
        // The outputs are checked last, because callers pass none when they only ask whether there are times.
        let time = event::time(&hEvent, propName)?;
        // SAFETY: these are the three outputs of a query.
        unsafe { Reply::new(propSize, pPropValue, pPropSizeRet) }?.value::<u64>(time)
    }

    fn urEventSetCallback(
        hEvent: EventHandle,
        execStatus: ur_execution_info_t,
        pfnNotify: ur_event_callback_t,
        pUserData: *mut c_void,
    ) -> Result<()> {
        event::check_not_captured(&hEvent)?;
        let notify = pfnNotify.ok_or_else(|| null_pointer("pfnNotify"))?;
        let data = pUserData.expose_provenance();
        // SAFETY: the caller asked for exactly this call, on any thread.
        let callback = move |event: &Event| unsafe {
            notify(event.as_raw().cast(), execStatus, ptr::with_exposed_provenance_mut(data))
        };
        match execStatus {
            UR_EXECUTION_INFO_SUBMITTED => Ok(hEvent.flush().map(|()| callback(&hEvent))?),
            // The driver does not tell when a command starts. Once it is complete, it has.
            UR_EXECUTION_INFO_RUNNING | UR_EXECUTION_INFO_COMPLETE => Ok(hEvent.on_complete(callback)?),
            UR_EXECUTION_INFO_QUEUED => Err(error!(UNSUPPORTED_ENUMERATION, "execStatus cannot be QUEUED")),
            _ => Err(error!(INVALID_ENUMERATION, "execStatus {execStatus} is unknown")),
        }
    }

    fn urEventGetNativeHandle(hEvent: EventHandle, phNativeEvent: Out<ur_native_handle_t>) -> Result<()> {
        event::check_not_captured(&hEvent)?;
        hEvent.flush()?;
        hEvent.pin();
        phNativeEvent.write(hEvent.native().raw().expose_provenance());
        Ok(())
    }

    fn urEventCreateWithNativeHandle(
        hNativeEvent: ur_native_handle_t,
        hContext: &Handle<Context>,
        ownership: Ownership,
        phEvent: Out<ur_event_handle_t>,
    ) -> Result<()> {
        let event = if hNativeEvent == 0 {
            // This is how SYCL asks for an event that has no command behind it.
            event::completed(hContext)?
        } else {
            let raw = ptr::with_exposed_provenance_mut(hNativeEvent);
            // SAFETY: the caller gives an event of this context, and says who destroys it.
            let native = unsafe { level_zero::Event::adopt(&hContext.native, raw, ownership) };
            hContext.engine.events().foreign(native)
        };
        phEvent.write(event::publish(event, hContext));
        Ok(())
    }

    fn urEventCreateExp(
        on: Target,
        pEventDesc: &ur_exp_event_desc_t,
        phEvent: Out<ur_event_handle_t>,
    ) -> Result<()> {
        check_flags(pEventDesc.flags, UR_EXP_EVENT_FLAGS_MASK, "pEventDesc->flags")?;
        let timed = pEventDesc.flags & UR_EXP_EVENT_FLAG_ENABLE_PROFILING != 0;
        let shared = pEventDesc.flags & UR_EXP_EVENT_FLAG_IPC_EXP != 0;
        phEvent.write(event::publish(event::reusable(on, EventOptions { timed, shared })?, on.context));
        Ok(())
    }
);
