//! The `urEnqueue*` commands that touch no memory: waits, barriers, timestamps and the caller's own code.

pub mod buffer;
pub mod image;
pub mod launch;
pub mod usm;

use std::ffi::c_void;
use std::mem;

use event_pool::Event;
use ur_sys::*;

use super::ffi::{Array, EventHandle, Task};
use crate::abi::Handle;
use crate::error::{Result, check_flags, null_pointer};
use crate::object::{Enqueue, Events, Mem, Queue};

entry_points!(
    fn urEnqueueEventsWait(hQueue: &Handle<Queue>, events: Events) -> Result<()> {
        Enqueue::new(hQueue, events)?.join()
    }

    fn urEnqueueEventsWaitWithBarrier(hQueue: &Handle<Queue>, events: Events) -> Result<()> {
        Enqueue::new(hQueue, events)?.barrier()
    }

    fn urEnqueueEventsWaitWithBarrierExt(
        hQueue: &Handle<Queue>,
        pProperties: Option<&ur_exp_enqueue_ext_properties_t>,
        events: Events,
    ) -> Result<()> {
        let flags = pProperties.map_or(0, |properties| properties.flags);
        check_flags(flags, UR_EXP_ENQUEUE_EXT_FLAGS_MASK, "pProperties->flags")?;
        let reusable = reusable_in(&events);
        let call = Enqueue::new(hQueue, events)?;
        match reusable {
            Some(event) => call.signal_reusable(&event),
            None => {
                call.low_power_if(flags & UR_EXP_ENQUEUE_EXT_FLAG_LOW_POWER_EVENTS_SUPPORT != 0).barrier()
            }
        }
    }

    fn urEnqueueTimestampRecordingExp(hQueue: &Handle<Queue>, blocking: bool, events: Events) -> Result<()> {
        Enqueue::new(hQueue, events)?.timestamp(blocking)
    }

    fn urEnqueueHostTaskExp(
        hQueue: &Handle<Queue>,
        pfnHostTask: Task,
        pProperties: Option<&ur_exp_host_task_properties_t>,
        events: Events,
    ) -> Result<()> {
        check_flags(pProperties.map_or(0, |it| it.flags), UR_EXP_HOST_TASK_FLAGS_MASK, "pProperties->flags")?;
        Enqueue::new(hQueue, events)?.host_task(move || pfnHostTask.run())
    }

    fn urEnqueueNativeCommandExp(
        hQueue: &Handle<Queue>,
        pfnNativeEnqueue: ur_exp_enqueue_native_command_function_t,
        data: *mut c_void,
        phMemList: Array<ur_mem_handle_t>,
        pProperties: Option<&ur_exp_enqueue_native_command_properties_t>,
        events: Events,
    ) -> Result<()> {
        let memories = phMemList.handles::<Mem>()?;
        let function = pfnNativeEnqueue.ok_or_else(|| null_pointer("pfnNativeEnqueue"))?;
        let flags = pProperties.map_or(0, |properties| properties.flags);
        check_flags(flags, UR_EXP_ENQUEUE_NATIVE_COMMAND_FLAGS_MASK, "pProperties->flags")?;
        // SAFETY: the caller asked for exactly this call.
        Enqueue::new(hQueue, events)?.native_command(&memories, || unsafe { function(hQueue.raw(), data) })
    }
);

/// The reusable event that the output already holds, which is how a caller asks to have it signalled.
#[inline(always)]
fn reusable_in(events: &Events) -> Option<EventHandle> {
    let output = events.output.as_ref().filter(|_| Event::any_reusable())?;
    // SAFETY: an output may hold anything at all, so it is used as a handle only if it is that of a living
    // reusable event.
    unsafe {
        let handle = output.as_ptr().read_volatile();
        Event::is_reusable_at(handle.addr()).then(|| mem::transmute::<ur_event_handle_t, EventHandle>(handle))
    }
}
