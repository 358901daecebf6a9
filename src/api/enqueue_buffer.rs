//! `urEnqueueMemBuffer*` and `urEnqueueMemUnmap`.

use std::ffi::c_void;

use ur_sys::*;

use super::argument::{address, check_flags, output};
use super::enqueue::Enqueue;
use super::plan::Side::{Buffer, Host};
use super::plan::{self, RectSide};
use crate::abi::{Object, entry};
use crate::error::ensure;
use crate::object::{Mem, Target};

unsafe extern "C" fn urEnqueueMemBufferRead(
    hQueue: ur_queue_handle_t,
    hBuffer: ur_mem_handle_t,
    blockingRead: bool,
    offset: usize,
    size: usize,
    pDst: *mut c_void,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let steps = plan::buffer_copy(
            call.queue.target(),
            (Host(pDst, "pDst"), 0),
            (Buffer(hBuffer, "hBuffer"), offset),
            size,
        )?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_READ, steps, blockingRead, &[hBuffer])
    })
}

unsafe extern "C" fn urEnqueueMemBufferWrite(
    hQueue: ur_queue_handle_t,
    hBuffer: ur_mem_handle_t,
    blockingWrite: bool,
    offset: usize,
    size: usize,
    pSrc: *const c_void,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let steps = plan::buffer_copy(
            call.queue.target(),
            (Buffer(hBuffer, "hBuffer"), offset),
            (Host(pSrc, "pSrc"), 0),
            size,
        )?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_WRITE, steps, blockingWrite, &[hBuffer])
    })
}

unsafe extern "C" fn urEnqueueMemBufferCopy(
    hQueue: ur_queue_handle_t,
    hBufferSrc: ur_mem_handle_t,
    hBufferDst: ur_mem_handle_t,
    srcOffset: usize,
    dstOffset: usize,
    size: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let (to, from) =
            ((Buffer(hBufferDst, "hBufferDst"), dstOffset), (Buffer(hBufferSrc, "hBufferSrc"), srcOffset));
        let steps = plan::buffer_copy(call.queue.target(), to, from, size)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_COPY, steps, false, &[hBufferSrc, hBufferDst])
    })
}

/// A read and a write of a rectangle have one signature, and differ in which side is which.
macro_rules! rect_transfers {
    ($($name:ident($pointer:ident) = $kind:ident, |$buffer:ident, $host:ident| $to_and_from:expr;)*) => {$(
        unsafe extern "C" fn $name(
            hQueue: ur_queue_handle_t,
            hBuffer: ur_mem_handle_t,
            blocking: bool,
            bufferOrigin: ur_rect_offset_t,
            hostOrigin: ur_rect_offset_t,
            region: ur_rect_region_t,
            bufferRowPitch: usize,
            bufferSlicePitch: usize,
            hostRowPitch: usize,
            hostSlicePitch: usize,
            $pointer: *mut c_void,
            numEventsInWaitList: u32,
            phEventWaitList: *const ur_event_handle_t,
            phEvent: *mut ur_event_handle_t,
        ) -> ur_result_t {
            let $buffer = RectSide::new(Buffer(hBuffer, "hBuffer"), bufferOrigin, bufferRowPitch, bufferSlicePitch);
            let host = Host($pointer, stringify!($pointer));
            let $host = RectSide::new(host, hostOrigin, hostRowPitch, hostSlicePitch);
            let (to, from) = $to_and_from;
            // SAFETY: the entry point's contract.
            entry(|| unsafe {
                let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
                let steps = plan::buffer_copy_rect(call.queue.target(), to, from, region)?;
                call.submit_using($kind, steps, blocking, &[hBuffer])
            })
        }
    )*};
}

rect_transfers! {
    urEnqueueMemBufferReadRect(pDst) = UR_COMMAND_MEM_BUFFER_READ_RECT, |buffer, host| (host, buffer);
    urEnqueueMemBufferWriteRect(pSrc) = UR_COMMAND_MEM_BUFFER_WRITE_RECT, |buffer, host| (buffer, host);
}

unsafe extern "C" fn urEnqueueMemBufferCopyRect(
    hQueue: ur_queue_handle_t,
    hBufferSrc: ur_mem_handle_t,
    hBufferDst: ur_mem_handle_t,
    srcOrigin: ur_rect_offset_t,
    dstOrigin: ur_rect_offset_t,
    region: ur_rect_region_t,
    srcRowPitch: usize,
    srcSlicePitch: usize,
    dstRowPitch: usize,
    dstSlicePitch: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    let to = RectSide::new(Buffer(hBufferDst, "hBufferDst"), dstOrigin, dstRowPitch, dstSlicePitch);
    let from = RectSide::new(Buffer(hBufferSrc, "hBufferSrc"), srcOrigin, srcRowPitch, srcSlicePitch);
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let steps = plan::buffer_copy_rect(call.queue.target(), to, from, region)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_COPY_RECT, steps, false, &[hBufferSrc, hBufferDst])
    })
}

unsafe extern "C" fn urEnqueueMemBufferFill(
    hQueue: ur_queue_handle_t,
    hBuffer: ur_mem_handle_t,
    pPattern: *const c_void,
    patternSize: usize,
    offset: usize,
    size: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        ensure!(
            patternSize.is_power_of_two() && offset.is_multiple_of(patternSize),
            INVALID_SIZE,
            "patternSize {patternSize} must be a power of two that divides offset {offset}"
        );
        let (on, planner) = (call.queue.target(), call.queue.planner());
        let steps = plan::buffer_fill(on, planner, hBuffer, pPattern, patternSize, offset, size)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_FILL, steps, false, &[hBuffer])
    })
}

unsafe extern "C" fn urEnqueueMemBufferMap(
    hQueue: ur_queue_handle_t,
    hBuffer: ur_mem_handle_t,
    blockingMap: bool,
    mapFlags: ur_map_flags_t,
    offset: usize,
    size: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
    ppRetMap: *mut *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (call, mem, out) = unsafe {
            (
                Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?,
                Mem::borrow_as(hBuffer, "hBuffer")?,
                output(ppRetMap, "ppRetMap")?,
            )
        };
        check_flags(mapFlags, UR_MAP_FLAGS_MASK, "mapFlags")?;
        let Target { context, device } = call.queue.target();
        let submit = |steps| call.submit(UR_COMMAND_MEM_BUFFER_MAP, steps, blockingMap);
        out.write(
            mem.buffer(context)?.map(context, device.native, mapFlags, (offset, size), submit)?.pointer(),
        );
        Ok(())
    })
}

unsafe extern "C" fn urEnqueueMemUnmap(
    hQueue: ur_queue_handle_t,
    hMem: ur_mem_handle_t,
    pMappedPtr: *mut c_void,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (call, mem, host) = unsafe {
            (
                Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?,
                Mem::borrow(hMem)?,
                address(pMappedPtr, "pMappedPtr")?,
            )
        };
        let Target { context, device } = call.queue.target();
        let submit = |steps| call.submit(UR_COMMAND_MEM_UNMAP, steps, false);
        mem.buffer(context)?.unmap(context, device.native, host, submit)
    })
}

entries! {
    urEnqueueMemBufferRead;
    urEnqueueMemBufferWrite;
    urEnqueueMemBufferCopy;
    urEnqueueMemBufferReadRect;
    urEnqueueMemBufferWriteRect;
    urEnqueueMemBufferCopyRect;
    urEnqueueMemBufferFill;
    urEnqueueMemBufferMap;
    urEnqueueMemUnmap;
}
