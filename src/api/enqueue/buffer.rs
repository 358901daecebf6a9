//! `urEnqueueMemBuffer*` and `urEnqueueMemUnmap`.

use std::ffi::c_void;

use level_zero::Address;
use ur_sys::*;

use crate::abi::{Handle, Out};
use crate::api::ffi::slice_at;
use crate::error::{Result, ensure};
use crate::object::flags::MapFlags;
use crate::object::plan::Side::{Buffer, Host};
use crate::object::plan::{self, Extent};
use crate::object::{Enqueue, Events, Mem, Queue};

entry_points!(
    fn urEnqueueMemBufferRead(
        hQueue: &Handle<Queue>,
        hBuffer: &Handle<Mem>,
        blockingRead: bool,
        offset: usize,
        size: usize,
        pDst: Address,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let steps = plan::buffer_copy(hQueue.target(), (Host(pDst), 0), (Buffer(hBuffer), offset), size)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_READ, steps, blockingRead, &[hBuffer])
    }

    fn urEnqueueMemBufferWrite(
        hQueue: &Handle<Queue>,
        hBuffer: &Handle<Mem>,
        blockingWrite: bool,
        offset: usize,
        size: usize,
        pSrc: Address,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let steps = if call.uploads_by_filling(pSrc, size)? {
            // SAFETY: it is the host's own memory, and the contract gives it that size.
            let bytes = unsafe { slice_at(pSrc.pointer().cast(), size, "pSrc") }?;
            plan::buffer_fill(hQueue.target(), hQueue.planner(), hBuffer, bytes, offset, size)?
        } else {
            plan::buffer_copy(hQueue.target(), (Buffer(hBuffer), offset), (Host(pSrc), 0), size)?
        };
        call.submit_using(UR_COMMAND_MEM_BUFFER_WRITE, steps, blockingWrite, &[hBuffer])
    }

    fn urEnqueueMemBufferCopy(
        hQueue: &Handle<Queue>,
        hBufferSrc: &Handle<Mem>,
        hBufferDst: &Handle<Mem>,
        srcOffset: usize,
        dstOffset: usize,
        size: usize,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let (to, from) = ((Buffer(hBufferDst), dstOffset), (Buffer(hBufferSrc), srcOffset));
        let steps = plan::buffer_copy(hQueue.target(), to, from, size)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_COPY, steps, false, &[hBufferSrc, hBufferDst])
    }

    fn urEnqueueMemBufferReadRect(
        hQueue: &Handle<Queue>,
        hBuffer: &Handle<Mem>,
        blockingRead: bool,
        bufferOrigin: Extent,
        hostOrigin: Extent,
        region: Extent,
        bufferPitches: [usize; 2],
        hostPitches: [usize; 2],
        pDst: Address,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let (to, from) =
            ((Host(pDst), hostOrigin, hostPitches), (Buffer(hBuffer), bufferOrigin, bufferPitches));
        let steps = plan::buffer_copy_rect(hQueue.target(), to, from, region)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_READ_RECT, steps, blockingRead, &[hBuffer])
    }

    fn urEnqueueMemBufferWriteRect(
        hQueue: &Handle<Queue>,
        hBuffer: &Handle<Mem>,
        blockingWrite: bool,
        bufferOrigin: Extent,
        hostOrigin: Extent,
        region: Extent,
        bufferPitches: [usize; 2],
        hostPitches: [usize; 2],
        pSrc: Address,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let (to, from) =
            ((Buffer(hBuffer), bufferOrigin, bufferPitches), (Host(pSrc), hostOrigin, hostPitches));
        let steps = plan::buffer_copy_rect(hQueue.target(), to, from, region)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_WRITE_RECT, steps, blockingWrite, &[hBuffer])
    }

    fn urEnqueueMemBufferCopyRect(
        hQueue: &Handle<Queue>,
        hBufferSrc: &Handle<Mem>,
        hBufferDst: &Handle<Mem>,
        srcOrigin: Extent,
        dstOrigin: Extent,
        region: Extent,
        srcPitches: [usize; 2],
        dstPitches: [usize; 2],
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let to = (Buffer(hBufferDst), dstOrigin, dstPitches);
        let from = (Buffer(hBufferSrc), srcOrigin, srcPitches);
        let steps = plan::buffer_copy_rect(hQueue.target(), to, from, region)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_COPY_RECT, steps, false, &[hBufferSrc, hBufferDst])
    }

    fn urEnqueueMemBufferFill(
        hQueue: &Handle<Queue>,
        hBuffer: &Handle<Mem>,
        pPattern: &[u8],
        offset: usize,
        size: usize,
        events: Events,
    ) -> Result<()> {
        let (call, patternSize) = (Enqueue::new(hQueue, events)?, pPattern.len());
        ensure!(
            patternSize.is_power_of_two() && offset.is_multiple_of(patternSize),
            INVALID_SIZE,
            "patternSize {patternSize} must be a power of two that divides offset {offset}"
        );
        let steps = plan::buffer_fill(hQueue.target(), hQueue.planner(), hBuffer, pPattern, offset, size)?;
        call.submit_using(UR_COMMAND_MEM_BUFFER_FILL, steps, false, &[hBuffer])
    }

    fn urEnqueueMemBufferMap(
        hQueue: &Handle<Queue>,
        hBuffer: &Handle<Mem>,
        blockingMap: bool,
        mapFlags: MapFlags,
        offset: usize,
        size: usize,
        events: Events,
        ppRetMap: Out<*mut c_void>,
    ) -> Result<()> {
        let (call, context) = (Enqueue::new(hQueue, events)?, &hQueue.context);
        let submit = |steps| call.submit_using(UR_COMMAND_MEM_BUFFER_MAP, steps, blockingMap, &[hBuffer]);
        let host =
            hBuffer.buffer(context)?.map(context, hQueue.device.native, mapFlags, (offset, size), submit)?;
        ppRetMap.write(host.pointer());
        Ok(())
    }

    fn urEnqueueMemUnmap(
        hQueue: &Handle<Queue>,
        hMem: &Handle<Mem>,
        pMappedPtr: Address,
        events: Events,
    ) -> Result<()> {
        let (call, context) = (Enqueue::new(hQueue, events)?, &hQueue.context);
        let submit = |steps| call.submit_using(UR_COMMAND_MEM_UNMAP, steps, false, &[hMem]);
        hMem.buffer(context)?.unmap(context, hQueue.device.native, pMappedPtr, submit)
    }
);
