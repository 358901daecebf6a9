//! What every `urEnqueue*` call shares, and the commands that touch no memory.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use command_buffer::{Action, Entry, Marker};
use event_pool::Event;
use level_zero::{Command, Operation};
use queue::{Signal, Submission};
use ur_sys::*;

use super::argument::{array, check_flags, optional_output};
use super::event;
use super::kernel_argument::memory_argument;
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure, null_pointer};
use crate::object::{Queue, Steps};

/// The queue, the wait list and the output event of one call.
pub struct Enqueue<'a> {
    pub queue: &'a Handle<Queue>,
    pub waits: &'a [Event],
    output: Option<&'a mut MaybeUninit<ur_event_handle_t>>,
}

impl<'a> Enqueue<'a> {
    /// # Safety
    /// The arguments are an entry point's own.
    #[inline(always)]
    pub unsafe fn read(
        hQueue: ur_queue_handle_t,
        numEventsInWaitList: u32,
        phEventWaitList: *const ur_event_handle_t,
        phEvent: *mut ur_event_handle_t,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let queue = Queue::borrow(hQueue)?;
            let fork = |event: &Event| queue.fork_at(event);
            let waits = event::wait_list_or(&queue.context, numEventsInWaitList, phEventWaitList, fork)?;
            Ok(Self { queue, waits, output: optional_output(phEvent) })
        }
    }

    /// Submits `steps`, and waits for them if the call is `blocking`.
    #[inline(never)]
    pub fn submit(self, kind: ur_command_t, steps: Steps, blocking: bool) -> Result<()> {
        if let Some(graph) = self.queue.capture() {
            return self.capture(&graph, kind, steps.into_entry(), blocking);
        }
        let (last, before) = steps.operations.split_last().unwrap_or((&Operation::Barrier, &[]));
        let event = self.send(before, Command::Operation(last), steps.keep, blocking)?;
        self.conclude(kind, event, blocking)
    }

    /// The same for one operation that keeps nothing alive, at half the cost.
    #[inline(always)]
    pub fn submit_one(self, kind: ur_command_t, operation: &Operation, blocking: bool) -> Result<()> {
        if self.queue.may_be_capturing() {
            return self.submit(kind, Steps::one(operation.clone()), blocking);
        }
        let event = self.send(&[], Command::Operation(operation), None, blocking)?;
        self.conclude(kind, event, blocking)
    }

    /// Submits `command` behind `steps`. [`conclude`](Self::conclude) has to follow.
    #[inline(always)]
    pub fn send(
        &self,
        steps: &[Operation],
        command: Command<'_>,
        keep: Option<Box<dyn Send + Sync>>,
        event_needed: bool,
    ) -> Result<Option<Event>> {
        let submission = Submission { waits: self.waits, steps, command, signal: self.signal(event_needed) };
        let event = self.queue.lanes.submit(&submission);
        // Even after a failure, the steps before it run.
        if let Some(keep) = keep {
            self.queue.lanes.keep(keep);
        }
        Ok(event?)
    }

    #[inline(always)]
    pub fn wants_event(&self) -> bool {
        self.output.is_some()
    }

    #[inline(always)]
    pub fn signal(&self, event_needed: bool) -> Signal<'static> {
        self.queue.signal(self.output.is_some() | event_needed | self.queue.blocking)
    }

    /// Waits if the call or the queue is blocking, then gives the caller its event.
    #[inline(always)]
    pub fn conclude(self, kind: ur_command_t, event: Option<Event>, blocking: bool) -> Result<()> {
        let Some(event) = event else { return Ok(()) };
        if blocking | self.queue.blocking {
            self.queue.wait_for(&event)?;
        }
        if let Some(output) = self.output {
            self.queue.label(&event, kind);
            output.write(event.into_raw().cast());
        }
        Ok(())
    }

    #[inline(always)]
    fn barrier(self) -> Result<()> {
        if let Some(graph) = self.queue.capture() {
            return self.capture_marker(graph, Marker::Barrier);
        }
        let event = self.queue.lanes.barrier(self.waits, self.signal(false))?;
        self.conclude(UR_COMMAND_EVENTS_WAIT_WITH_BARRIER, event, false)
    }
}

impl Handle<Queue> {
    #[inline(always)]
    fn label(&self, event: &Event, kind: ur_command_t) {
        let label = event.label();
        label.context.store(self.context.raw().expose_provenance(), Relaxed);
        label.queue.store(self.raw().expose_provenance(), Relaxed);
        label.command.store(kind, Relaxed);
        label.low_power.store(self.is_low_power(), Relaxed);
    }
}

unsafe extern "C" fn urEnqueueEventsWait(
    hQueue: ur_queue_handle_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let call = unsafe { Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent) }?;
        if let Some(graph) = call.queue.capture() {
            return call.capture_marker(graph, Marker::Join);
        }
        let event = call.queue.lanes.join(call.waits, call.signal(false))?;
        call.conclude(UR_COMMAND_EVENTS_WAIT, event, false)
    })
}

unsafe extern "C" fn urEnqueueEventsWaitWithBarrier(
    hQueue: ur_queue_handle_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent) }?.barrier())
}

unsafe extern "C" fn urEnqueueEventsWaitWithBarrierExt(
    hQueue: ur_queue_handle_t,
    pProperties: *const ur_exp_enqueue_ext_properties_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract, by which this call may also read `phEvent`.
    unsafe {
        let flags = pProperties.as_ref().map_or(0, |properties| properties.flags);
        if flags == 0 && !Event::any_reusable() {
            return urEnqueueEventsWaitWithBarrier(hQueue, numEventsInWaitList, phEventWaitList, phEvent);
        }
        unusual_barrier(hQueue, flags, numEventsInWaitList, phEventWaitList, phEvent)
    }
}

/// One whose event may sleep, or be a reusable one.
///
/// # Safety
/// The arguments are those of [`urEnqueueEventsWaitWithBarrierExt`].
#[inline(never)]
unsafe fn unusual_barrier(
    hQueue: ur_queue_handle_t,
    flags: ur_exp_enqueue_ext_flags_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the caller's promise, and a barrier that succeeds has written its event.
    entry(|| unsafe {
        let reusable = event::reusable_at(phEvent);
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        check_flags(flags, UR_EXP_ENQUEUE_EXT_FLAGS_MASK, "pProperties->flags")?;
        let Some(event) = reusable else {
            call.barrier()?;
            if flags & UR_EXP_ENQUEUE_EXT_FLAG_LOW_POWER_EVENTS_SUPPORT != 0 && !phEvent.is_null() {
                event::borrow(&*phEvent)?.label().low_power.store(true, Relaxed);
            }
            return Ok(());
        };
        ensure!(event::belongs(&event, &call.queue.context), INVALID_EVENT, "*phEvent is of another context");
        call.queue.check_not_capturing("it cannot signal a reusable event")?;
        call.queue.lanes.barrier(call.waits, Signal::Reusable(&event))?;
        call.queue.label(&event, UR_COMMAND_EVENTS_WAIT_WITH_BARRIER);
        if call.queue.blocking { call.queue.wait_for(&event) } else { Ok(()) }
    })
}

unsafe extern "C" fn urEnqueueTimestampRecordingExp(
    hQueue: ur_queue_handle_t,
    blocking: bool,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let call = unsafe { Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent) }?;
        ensure!(call.output.is_some(), INVALID_NULL_POINTER, "phEvent is null");
        call.queue.check_not_capturing("it cannot record a timestamp")?;
        let event = call.queue.lanes.join(call.waits, Signal::TimedEvent)?;
        call.conclude(UR_COMMAND_TIMESTAMP_RECORDING_EXP, event, blocking)
    })
}

unsafe extern "C" fn urEnqueueHostTaskExp(
    hQueue: ur_queue_handle_t,
    pfnHostTask: ur_exp_host_task_function_t,
    data: *mut c_void,
    pProperties: *const ur_exp_host_task_properties_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (call, properties) = unsafe {
            (Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?, pProperties.as_ref())
        };
        let function = pfnHostTask.ok_or_else(|| null_pointer("pfnHostTask"))?;
        check_flags(properties.map_or(0, |p| p.flags), UR_EXP_HOST_TASK_FLAGS_MASK, "pProperties->flags")?;
        let data = data.expose_provenance();
        // SAFETY: the caller asked for exactly this call, on any thread.
        let task = move || unsafe { function(std::ptr::with_exposed_provenance_mut(data)) };
        if let Some(graph) = call.queue.capture() {
            return call.capture(
                &graph,
                UR_COMMAND_HOST_TASK_EXP,
                Entry::new(Action::HostTask(Arc::new(task))),
                false,
            );
        }
        let event = call.queue.lanes.host_task(call.waits, call.signal(false), Box::new(task))?;
        call.conclude(UR_COMMAND_HOST_TASK_EXP, event, false)
    })
}

unsafe extern "C" fn urEnqueueNativeCommandExp(
    hQueue: ur_queue_handle_t,
    pfnNativeEnqueue: ur_exp_enqueue_native_command_function_t,
    data: *mut c_void,
    numMemsInMemList: u32,
    phMemList: *const ur_mem_handle_t,
    pProperties: *const ur_exp_enqueue_native_command_properties_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (call, memories, properties) = unsafe {
            (
                Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?,
                array(phMemList, numMemsInMemList as usize, "phMemList")?,
                pProperties.as_ref(),
            )
        };
        let function = pfnNativeEnqueue.ok_or_else(|| null_pointer("pfnNativeEnqueue"))?;
        check_flags(
            properties.map_or(0, |p| p.flags),
            UR_EXP_ENQUEUE_NATIVE_COMMAND_FLAGS_MASK,
            "pProperties->flags",
        )?;
        call.queue.check_not_capturing("it cannot take a native command")?;
        let mut steps = Steps::default();
        for &memory in memories {
            // SAFETY: the entry point's contract.
            unsafe { memory_argument(call.queue.target(), memory, UR_MEM_FLAG_READ_WRITE, &mut steps) }?;
        }
        // SAFETY: the caller asked for exactly this call.
        let append = || unsafe { function(hQueue, data) };
        let event =
            call.queue.lanes.native_command(call.waits, &steps.operations, call.signal(false), append);
        steps.keep.into_iter().for_each(|keep| call.queue.lanes.keep(keep));
        call.conclude(UR_COMMAND_ENQUEUE_NATIVE_EXP, event?, false)
    })
}

entries! {
    urEnqueueEventsWait;
    urEnqueueEventsWaitWithBarrier;
    urEnqueueEventsWaitWithBarrierExt;
    urEnqueueHostTaskExp;
    urEnqueueNativeCommandExp;
    urEnqueueTimestampRecordingExp;
}
