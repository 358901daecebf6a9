//! Command buffers: their life, their replay, native commands, and the events of their commands.

use std::ffi::c_void;
use std::ptr;

use command_buffer::Options;
use ur_sys::*;

use super::append::sync_points;
use super::argument::{input, optional_output, output};
use super::enqueue::Enqueue;
use super::event;
use super::reply::{Reply, unknown_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure, error, null_pointer};
use crate::object::{CommandBuffer, Context, Device, RecordedCommand, Target};

impl Enqueue<'_> {
    #[inline(always)]
    pub fn replay(
        self,
        kind: ur_command_t,
        commands: &command_buffer::CommandBuffer,
        recorded_for: Target<'_>,
    ) -> Result<()> {
        self.queue.check_replay(recorded_for)?;
        self.queue.check_not_capturing("it cannot run a graph")?;
        // The buffer needs an event in any case, but a timed one only if the caller gets it.
        let signal = if self.wants_event() { self.signal(true) } else { queue::Signal::Event };
        let event = commands.replay(&self.queue.lanes, self.waits, signal)?;
        self.conclude(kind, Some(event), false)
    }
}

unsafe extern "C" fn urCommandBufferCreateExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pCommandBufferDesc: *const ur_exp_command_buffer_desc_t,
    phCommandBuffer: *mut ur_exp_command_buffer_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (target, desc, out) = unsafe {
            (
                Target { context: Context::borrow(hContext)?, device: Device::borrow(hDevice)? },
                input(pCommandBufferDesc, "pCommandBufferDesc")?,
                output(phCommandBuffer, "phCommandBuffer")?,
            )
        };
        let options = Options { in_order: desc.isInOrder != 0, updatable: desc.isUpdatable != 0 };
        out.write(CommandBuffer::new(target, options, desc.enableProfiling != 0)?.into_raw());
        Ok(())
    })
}

unsafe extern "C" fn urCommandBufferRetainExp(hCommandBuffer: ur_exp_command_buffer_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { CommandBuffer::borrow(hCommandBuffer) }.map(Handle::retain))
}

unsafe extern "C" fn urCommandBufferReleaseExp(
    hCommandBuffer: ur_exp_command_buffer_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { CommandBuffer::take(hCommandBuffer) }.map(drop))
}

unsafe extern "C" fn urCommandBufferFinalizeExp(
    hCommandBuffer: ur_exp_command_buffer_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| Ok(unsafe { CommandBuffer::borrow(hCommandBuffer) }?.commands.finalize()?))
}

unsafe extern "C" fn urEnqueueCommandBufferExp(
    hQueue: ur_queue_handle_t,
    hCommandBuffer: ur_exp_command_buffer_handle_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let buffer = CommandBuffer::borrow(hCommandBuffer)?;
        call.replay(UR_COMMAND_ENQUEUE_COMMAND_BUFFER_EXP, &buffer.commands, buffer.target())
    })
}

unsafe extern "C" fn urCommandBufferGetInfoExp(
    hCommandBuffer: ur_exp_command_buffer_handle_t,
    propName: ur_exp_command_buffer_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (buffer, reply) = unsafe {
            (CommandBuffer::borrow(hCommandBuffer)?, Reply::new(propSize, pPropValue, pPropSizeRet)?)
        };
        match propName {
            UR_EXP_COMMAND_BUFFER_INFO_REFERENCE_COUNT => reply.value::<u32>(buffer.reference_count()),
            UR_EXP_COMMAND_BUFFER_INFO_DESCRIPTOR => reply.value(ur_exp_command_buffer_desc_t {
                stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC,
                pNext: ptr::null(),
                isUpdatable: buffer.options.updatable.into(),
                isInOrder: buffer.options.in_order.into(),
                enableProfiling: buffer.profiling.into(),
            }),
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urCommandBufferGetNativeHandleExp(
    hCommandBuffer: ur_exp_command_buffer_handle_t,
    phNativeCommandBuffer: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (buffer, out) = unsafe {
            (CommandBuffer::borrow(hCommandBuffer)?, output(phNativeCommandBuffer, "phNativeCommandBuffer")?)
        };
        out.write(buffer.commands.export()?.expose_provenance());
        Ok(())
    })
}

unsafe extern "C" fn urCommandBufferAppendNativeCommandExp(
    hCommandBuffer: ur_exp_command_buffer_handle_t,
    pfnNativeCommand: ur_exp_command_buffer_native_command_function_t,
    pData: *mut c_void,
    _hChildCommandBuffer: ur_exp_command_buffer_handle_t,
    numSyncPointsInWaitList: u32,
    pSyncPointWaitList: *const ur_exp_command_buffer_sync_point_t,
    pSyncPoint: *mut ur_exp_command_buffer_sync_point_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract, by which the caller asked for exactly this call of its function.
    entry(|| unsafe {
        let buffer = CommandBuffer::borrow(hCommandBuffer)?;
        let function = pfnNativeCommand.ok_or_else(|| null_pointer("pfnNativeCommand"))?;
        let after = sync_points(numSyncPointsInWaitList, pSyncPointWaitList)?;
        let span = buffer.commands.append_native(after, || function(pData))?;
        optional_output(pSyncPoint).map(|out| out.write(span.last));
        Ok(())
    })
}

/// # Safety
/// `hCommand` is an entry point's own.
unsafe fn with_buffer<'a>(
    hCommand: ur_exp_command_buffer_command_handle_t,
) -> Result<(&'a Handle<RecordedCommand>, &'a Handle<CommandBuffer>)> {
    // SAFETY: the caller's promise, and a command lives only as long as its buffer.
    unsafe {
        let command = RecordedCommand::borrow(hCommand)?;
        Ok((command, CommandBuffer::borrow(ptr::with_exposed_provenance_mut(command.buffer))?))
    }
}

unsafe extern "C" fn urCommandBufferUpdateSignalEventExp(
    hCommand: ur_exp_command_buffer_command_handle_t,
    phSignalEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let ((command, buffer), out) =
            unsafe { (with_buffer(hCommand)?, output(phSignalEvent, "phSignalEvent")?) };
        let kind = command
            .signals
            .ok_or_else(|| error!(INVALID_OPERATION, "hCommand was appended with no event"))?;
        let event = buffer.commands.next_signal(command.span.last, buffer.promise()?)?;
        out.write(event::publish_as(kind, event, &buffer.context));
        Ok(())
    })
}

unsafe extern "C" fn urCommandBufferUpdateWaitEventsExp(
    hCommand: ur_exp_command_buffer_command_handle_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let (command, buffer) = with_buffer(hCommand)?;
        let waits = event::wait_list(&buffer.context, numEventsInWaitList, phEventWaitList)?;
        ensure!(
            waits.len() == command.wait_count,
            INVALID_EVENT_WAIT_LIST,
            "numEventsInWaitList is {numEventsInWaitList}, but hCommand was appended with {}",
            command.wait_count
        );
        Ok(buffer.commands.update_waits(command.span.first, waits.to_vec())?)
    })
}

entries! {
    urCommandBufferAppendNativeCommandExp;
    urCommandBufferCreateExp;
    urCommandBufferFinalizeExp;
    urCommandBufferGetInfoExp;
    urCommandBufferGetNativeHandleExp;
    urCommandBufferReleaseExp;
    urCommandBufferRetainExp;
    urCommandBufferUpdateSignalEventExp;
    urCommandBufferUpdateWaitEventsExp;
    urEnqueueCommandBufferExp;
}
