//! What every `urCommandBufferAppend*` call shares, and the commands that touch memory.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use command_buffer::{Entry, Span, SyncPoint};
use event_pool::Event;
use ur_sys::*;

use super::argument::{array, optional_output};
use super::event;
use super::plan::Side::{Buffer, Host};
use super::plan::{self, RectSide};
use crate::abi::{Handle, Object};
use crate::error::{Result, ensure};
use crate::object::{CommandBuffer, Mem, RecordedCommand, Steps, Target, Uses, hold};

/// # Safety
/// The arguments are an entry point's own.
pub unsafe fn sync_points<'a>(count: u32, list: *const SyncPoint) -> Result<&'a [SyncPoint]> {
    // As with events, callers pass an empty vector's data with a count of 0.
    ensure!(
        count == 0 || !list.is_null(),
        INVALID_COMMAND_BUFFER_SYNC_POINT_WAIT_LIST_EXP,
        "pSyncPointWaitList is null but numSyncPointsInWaitList is not 0"
    );
    // SAFETY: the caller's promise.
    unsafe { array(list, count as usize, "pSyncPointWaitList") }
}

/// # Safety
/// `memories` are an entry point's own.
pub unsafe fn hold_memories(uses: &mut Uses, memories: &[ur_mem_handle_t]) {
    // SAFETY: the caller's promise.
    let memories = memories.iter().filter_map(|&memory| unsafe { Mem::optional(memory) });
    memories.for_each(|memory| hold(&mut uses.memories, memory));
}

/// The buffer, the two wait lists and the three outputs of one call.
pub struct Append<'a> {
    pub buffer: &'a Handle<CommandBuffer>,
    after: &'a [SyncPoint],
    waits: &'a [Event],
    point: Option<&'a mut MaybeUninit<SyncPoint>>,
    event: Option<&'a mut MaybeUninit<ur_event_handle_t>>,
    command: Option<&'a mut MaybeUninit<ur_exp_command_buffer_command_handle_t>>,
}

/// Defines entry points whose own arguments lie between the buffer and the wait lists. Each body is unsafe
/// on the entry point's contract, and has the [`Append`] under the name that is given first.
macro_rules! appends {
    ($($name:ident($call:ident $(, $argument:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        unsafe extern "C" fn $name(
            hCommandBuffer: ur_exp_command_buffer_handle_t,
            $($argument: $type,)*
            numSyncPointsInWaitList: u32,
            pSyncPointWaitList: *const ur_exp_command_buffer_sync_point_t,
            numEventsInWaitList: u32,
            phEventWaitList: *const ur_event_handle_t,
            pSyncPoint: *mut ur_exp_command_buffer_sync_point_t,
            phEvent: *mut ur_event_handle_t,
            phCommand: *mut ur_exp_command_buffer_command_handle_t,
        ) -> ur_result_t {
            // SAFETY: the entry point's contract.
            $crate::abi::entry(|| unsafe {
                let $call = $crate::api::append::Append::read(
                    hCommandBuffer,
                    (numSyncPointsInWaitList, pSyncPointWaitList),
                    (numEventsInWaitList, phEventWaitList),
                    pSyncPoint,
                    phEvent,
                    phCommand,
                )?;
                $body
            })
        }
    )*};
}

pub(super) use appends;

impl<'a> Append<'a> {
    /// # Safety
    /// The arguments are an entry point's own.
    #[inline(always)]
    pub unsafe fn read(
        hCommandBuffer: ur_exp_command_buffer_handle_t,
        after: (u32, *const SyncPoint),
        waits: (u32, *const ur_event_handle_t),
        pSyncPoint: *mut SyncPoint,
        phEvent: *mut ur_event_handle_t,
        phCommand: *mut ur_exp_command_buffer_command_handle_t,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let buffer = CommandBuffer::borrow(hCommandBuffer)?;
            if !phCommand.is_null() {
                buffer.check_updatable()?;
            }
            Ok(Self {
                buffer,
                after: sync_points(after.0, after.1)?,
                waits: event::wait_list(&buffer.context, waits.0, waits.1)?,
                point: optional_output(pSyncPoint),
                event: optional_output(phEvent),
                command: optional_output(phCommand),
            })
        }
    }

    pub fn target(&self) -> Target<'a> {
        self.buffer.target()
    }

    pub fn wants_handle(&self) -> bool {
        self.command.is_some()
    }

    /// Records `entry`, and gives the caller its outputs.
    #[inline(always)]
    pub fn record(self, kind: ur_command_t, mut entry: Entry) -> Result<Span> {
        let buffer = self.buffer;
        let signal = self.event.is_some().then(|| buffer.first_event()).transpose()?;
        if signal.is_some() || !self.waits.is_empty() {
            let extras = entry.extras();
            (extras.waits, extras.signal) = (self.waits.to_vec(), signal.clone());
        }
        let span = buffer.commands.append(entry, self.after)?;
        if let Some(out) = self.point {
            out.write(span.last);
        }
        if let Some(out) = self.command {
            let (wait_count, signals) = (self.waits.len(), signal.is_some().then_some(kind));
            let command =
                RecordedCommand { buffer: buffer.raw().expose_provenance(), span, wait_count, signals };
            out.write(buffer.add_handle(command));
        }
        if let (Some(out), Some(event)) = (self.event, signal) {
            out.write(event::publish_as(kind, event, &buffer.context));
        }
        Ok(span)
    }

    /// Records the steps of a memory command, which uses the buffers `memories`.
    ///
    /// # Safety
    /// `memories` are an entry point's own.
    unsafe fn steps(self, kind: ur_command_t, steps: Steps, memories: &[ur_mem_handle_t]) -> Result<()> {
        let buffer = self.buffer;
        self.record(kind, steps.into_entry())?;
        // SAFETY: the caller's promise.
        unsafe { hold_memories(&mut buffer.uses.lock(), memories) };
        Ok(())
    }
}

appends! {
    urCommandBufferAppendUSMMemcpyExp(call, pDst: *mut c_void, pSrc: *const c_void, size: usize) {
        let steps = plan::usm_copy(call.target(), pDst, pSrc, size)?;
        call.steps(UR_COMMAND_USM_MEMCPY, steps, &[])
    }

    urCommandBufferAppendUSMFillExp(
        call, pMemory: *mut c_void, pPattern: *const c_void, patternSize: usize, size: usize,
    ) {
        let steps = plan::usm_fill(call.target().planner(), (pMemory, "pMemory"), pPattern, patternSize, size)?;
        call.steps(UR_COMMAND_USM_FILL, steps, &[])
    }

    urCommandBufferAppendUSMPrefetchExp(
        call, pMemory: *const c_void, size: usize, flags: ur_usm_migration_flags_t,
    ) {
        let steps = plan::usm_prefetch(call.target(), (pMemory, "pMemory"), size, flags)?;
        call.steps(UR_COMMAND_USM_PREFETCH, steps, &[])
    }

    urCommandBufferAppendUSMAdviseExp(
        call, pMemory: *const c_void, size: usize, advice: ur_usm_advice_flags_t,
    ) {
        let steps = plan::usm_advise(call.target(), (pMemory, "pMemory"), size, advice)?;
        call.steps(UR_COMMAND_USM_ADVISE, steps, &[])
    }

    urCommandBufferAppendMemBufferCopyExp(
        call, hSrcMem: ur_mem_handle_t, hDstMem: ur_mem_handle_t, srcOffset: usize, dstOffset: usize,
        size: usize,
    ) {
        let (to, from) = ((Buffer(hDstMem, "hDstMem"), dstOffset), (Buffer(hSrcMem, "hSrcMem"), srcOffset));
        let steps = plan::buffer_copy(call.target(), to, from, size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_COPY, steps, &[hSrcMem, hDstMem])
    }

    urCommandBufferAppendMemBufferWriteExp(
        call, hBuffer: ur_mem_handle_t, offset: usize, size: usize, pSrc: *const c_void,
    ) {
        let steps = plan::buffer_copy(call.target(), (Buffer(hBuffer, "hBuffer"), offset), (Host(pSrc, "pSrc"), 0), size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_WRITE, steps, &[hBuffer])
    }

    urCommandBufferAppendMemBufferReadExp(
        call, hBuffer: ur_mem_handle_t, offset: usize, size: usize, pDst: *mut c_void,
    ) {
        let steps = plan::buffer_copy(call.target(), (Host(pDst, "pDst"), 0), (Buffer(hBuffer, "hBuffer"), offset), size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_READ, steps, &[hBuffer])
    }

    urCommandBufferAppendMemBufferCopyRectExp(
        call, hSrcMem: ur_mem_handle_t, hDstMem: ur_mem_handle_t, srcOrigin: ur_rect_offset_t,
        dstOrigin: ur_rect_offset_t, region: ur_rect_region_t, srcRowPitch: usize, srcSlicePitch: usize,
        dstRowPitch: usize, dstSlicePitch: usize,
    ) {
        let to = RectSide::new(Buffer(hDstMem, "hDstMem"), dstOrigin, dstRowPitch, dstSlicePitch);
        let from = RectSide::new(Buffer(hSrcMem, "hSrcMem"), srcOrigin, srcRowPitch, srcSlicePitch);
        let steps = plan::buffer_copy_rect(call.target(), to, from, region)?;
        call.steps(UR_COMMAND_MEM_BUFFER_COPY_RECT, steps, &[hSrcMem, hDstMem])
    }

    urCommandBufferAppendMemBufferWriteRectExp(
        call, hBuffer: ur_mem_handle_t, bufferOffset: ur_rect_offset_t, hostOffset: ur_rect_offset_t,
        region: ur_rect_region_t, bufferRowPitch: usize, bufferSlicePitch: usize, hostRowPitch: usize,
        hostSlicePitch: usize, pSrc: *mut c_void,
    ) {
        let to = RectSide::new(Buffer(hBuffer, "hBuffer"), bufferOffset, bufferRowPitch, bufferSlicePitch);
        let from = RectSide::new(Host(pSrc, "pSrc"), hostOffset, hostRowPitch, hostSlicePitch);
        let steps = plan::buffer_copy_rect(call.target(), to, from, region)?;
        call.steps(UR_COMMAND_MEM_BUFFER_WRITE_RECT, steps, &[hBuffer])
    }

    urCommandBufferAppendMemBufferReadRectExp(
        call, hBuffer: ur_mem_handle_t, bufferOffset: ur_rect_offset_t, hostOffset: ur_rect_offset_t,
        region: ur_rect_region_t, bufferRowPitch: usize, bufferSlicePitch: usize, hostRowPitch: usize,
        hostSlicePitch: usize, pDst: *mut c_void,
    ) {
        let to = RectSide::new(Host(pDst, "pDst"), hostOffset, hostRowPitch, hostSlicePitch);
        let from = RectSide::new(Buffer(hBuffer, "hBuffer"), bufferOffset, bufferRowPitch, bufferSlicePitch);
        let steps = plan::buffer_copy_rect(call.target(), to, from, region)?;
        call.steps(UR_COMMAND_MEM_BUFFER_READ_RECT, steps, &[hBuffer])
    }

    urCommandBufferAppendMemBufferFillExp(
        call, hBuffer: ur_mem_handle_t, pPattern: *const c_void, patternSize: usize, offset: usize,
        size: usize,
    ) {
        let on = call.target();
 let steps = plan::buffer_fill(on, on.planner(), hBuffer, pPattern, patternSize, offset, size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_FILL, steps, &[hBuffer])
    }
}

entries! {
    urCommandBufferAppendMemBufferCopyExp;
    urCommandBufferAppendMemBufferCopyRectExp;
    urCommandBufferAppendMemBufferFillExp;
    urCommandBufferAppendMemBufferReadExp;
    urCommandBufferAppendMemBufferReadRectExp;
    urCommandBufferAppendMemBufferWriteExp;
    urCommandBufferAppendMemBufferWriteRectExp;
    urCommandBufferAppendUSMAdviseExp;
    urCommandBufferAppendUSMFillExp;
    urCommandBufferAppendUSMMemcpyExp;
    urCommandBufferAppendUSMPrefetchExp;
}
