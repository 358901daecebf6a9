//! `urCommandBufferAppend*`, apart from launches.

use command_buffer::SyncPoint;
use level_zero::Address;
use ur_sys::*;

use crate::abi::{Handle, Out};
use crate::api::ffi::Task;
use crate::error::Result;
use crate::object::plan::Side::{Buffer, Host};
use crate::object::plan::{self, Extent};
use crate::object::{Append, CommandBuffer, Dependencies, Mem, Steps};

entry_points!(
    fn urCommandBufferAppendUSMMemcpyExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        pDst: Address,
        pSrc: Address,
        size: usize,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        plan::check_copy(size)?;
        call.steps(UR_COMMAND_USM_MEMCPY, hCommandBuffer.target().planner().copy(pDst, pSrc, size)?, &[])
    }

    fn urCommandBufferAppendUSMFillExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        pMemory: Address,
        pPattern: &[u8],
        size: usize,
        dependencies: Dependencies,
    ) -> Result<()> {
        let (call, planner) = (Append::new(hCommandBuffer, dependencies)?, hCommandBuffer.target().planner());
        plan::check_fill(planner, (pMemory, "pMemory"), pPattern, size)?;
        call.steps(UR_COMMAND_USM_FILL, planner.fill(pMemory, pPattern, size, Steps::default())?, &[])
    }

    fn urCommandBufferAppendUSMPrefetchExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        pMemory: Address,
        size: usize,
        flags: ur_usm_migration_flags_t,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let steps = plan::prefetch(call.target(), (pMemory, "pMemory"), size, flags)?;
        call.steps(UR_COMMAND_USM_PREFETCH, steps, &[])
    }

    fn urCommandBufferAppendUSMAdviseExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        pMemory: Address,
        size: usize,
        advice: ur_usm_advice_flags_t,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let steps = plan::advise(call.target(), (pMemory, "pMemory"), size, advice)?;
        call.steps(UR_COMMAND_USM_ADVISE, steps, &[])
    }

    fn urCommandBufferAppendMemBufferCopyExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hSrcMem: &Handle<Mem>,
        hDstMem: &Handle<Mem>,
        srcOffset: usize,
        dstOffset: usize,
        size: usize,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let (to, from) = ((Buffer(hDstMem), dstOffset), (Buffer(hSrcMem), srcOffset));
        let steps = plan::buffer_copy(call.target(), to, from, size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_COPY, steps, &[hSrcMem, hDstMem])
    }

    fn urCommandBufferAppendMemBufferWriteExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hBuffer: &Handle<Mem>,
        offset: usize,
        size: usize,
        pSrc: Address,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let steps = plan::buffer_copy(call.target(), (Buffer(hBuffer), offset), (Host(pSrc), 0), size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_WRITE, steps, &[hBuffer])
    }

    fn urCommandBufferAppendMemBufferReadExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hBuffer: &Handle<Mem>,
        offset: usize,
        size: usize,
        pDst: Address,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let steps = plan::buffer_copy(call.target(), (Host(pDst), 0), (Buffer(hBuffer), offset), size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_READ, steps, &[hBuffer])
    }

    fn urCommandBufferAppendMemBufferCopyRectExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hSrcMem: &Handle<Mem>,
        hDstMem: &Handle<Mem>,
        srcOrigin: Extent,
        dstOrigin: Extent,
        region: Extent,
        srcPitches: [usize; 2],
        dstPitches: [usize; 2],
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let (to, from) = ((Buffer(hDstMem), dstOrigin, dstPitches), (Buffer(hSrcMem), srcOrigin, srcPitches));
        let steps = plan::buffer_copy_rect(call.target(), to, from, region)?;
        call.steps(UR_COMMAND_MEM_BUFFER_COPY_RECT, steps, &[hSrcMem, hDstMem])
    }

    fn urCommandBufferAppendMemBufferWriteRectExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hBuffer: &Handle<Mem>,
        bufferOffset: Extent,
        hostOffset: Extent,
        region: Extent,
        bufferPitches: [usize; 2],
        hostPitches: [usize; 2],
        pSrc: Address,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let (to, from) =
            ((Buffer(hBuffer), bufferOffset, bufferPitches), (Host(pSrc), hostOffset, hostPitches));
        let steps = plan::buffer_copy_rect(call.target(), to, from, region)?;
        call.steps(UR_COMMAND_MEM_BUFFER_WRITE_RECT, steps, &[hBuffer])
    }

    fn urCommandBufferAppendMemBufferReadRectExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hBuffer: &Handle<Mem>,
        bufferOffset: Extent,
        hostOffset: Extent,
        region: Extent,
        bufferPitches: [usize; 2],
        hostPitches: [usize; 2],
        pDst: Address,
        dependencies: Dependencies,
    ) -> Result<()> {
        let call = Append::new(hCommandBuffer, dependencies)?;
        let (to, from) =
            ((Host(pDst), hostOffset, hostPitches), (Buffer(hBuffer), bufferOffset, bufferPitches));
        let steps = plan::buffer_copy_rect(call.target(), to, from, region)?;
        call.steps(UR_COMMAND_MEM_BUFFER_READ_RECT, steps, &[hBuffer])
    }

    fn urCommandBufferAppendMemBufferFillExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        hBuffer: &Handle<Mem>,
        pPattern: &[u8],
        offset: usize,
        size: usize,
        dependencies: Dependencies,
    ) -> Result<()> {
        let (call, on) = (Append::new(hCommandBuffer, dependencies)?, hCommandBuffer.target());
        let steps = plan::buffer_fill(on, on.planner(), hBuffer, pPattern, offset, size)?;
        call.steps(UR_COMMAND_MEM_BUFFER_FILL, steps, &[hBuffer])
    }

    fn urCommandBufferAppendNativeCommandExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        pfnNativeCommand: Task,
        hChildCommandBuffer: ur_exp_command_buffer_handle_t,
        pSyncPointWaitList: &[SyncPoint],
        pSyncPoint: Option<Out<SyncPoint>>,
    ) -> Result<()> {
        let span = hCommandBuffer.commands.append_native(pSyncPointWaitList, || pfnNativeCommand.run())?;
        pSyncPoint.map(|out| out.write(span.last));
        Ok(())
    }
);
