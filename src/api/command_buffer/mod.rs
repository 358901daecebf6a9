//! `urCommandBuffer*`: a buffer's life, and its replay.

pub mod append;
pub mod graph;
pub mod launch;
pub mod update;

use std::ptr;

use command_buffer::Options;
use ur_sys::*;

use crate::abi::{Handle, Out, Released, Reply, unknown_query};
use crate::error::Result;
use crate::object::usm::peers;
use crate::object::{CommandBuffer, Enqueue, Events, Queue, Target};

entry_points!(
    fn urCommandBufferCreateExp(
        on: Target,
        pCommandBufferDesc: &ur_exp_command_buffer_desc_t,
        phCommandBuffer: Out<ur_exp_command_buffer_handle_t>,
    ) -> Result<()> {
        let desc = pCommandBufferDesc;
        let options = Options { in_order: desc.isInOrder != 0, updatable: desc.isUpdatable != 0 };
        phCommandBuffer.write(CommandBuffer::new(on, options, desc.enableProfiling != 0).into_raw());
        Ok(())
    }

    fn urCommandBufferRetainExp(hCommandBuffer: &Handle<CommandBuffer>) -> Result<()> {
        hCommandBuffer.retain()
    }

    fn urCommandBufferReleaseExp(hCommandBuffer: Released<CommandBuffer>) -> Result<()> {
        hCommandBuffer.release()
    }

    fn urCommandBufferFinalizeExp(hCommandBuffer: &Handle<CommandBuffer>) -> Result<()> {
        Ok(hCommandBuffer.commands.finalize()?)
    }

    fn urEnqueueCommandBufferExp(
        hQueue: &Handle<Queue>,
        hCommandBuffer: &Handle<CommandBuffer>,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        call.replay(UR_COMMAND_ENQUEUE_COMMAND_BUFFER_EXP, &hCommandBuffer.commands, hCommandBuffer.target())
    }

    fn urCommandBufferGetInfoExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        propName: ur_exp_command_buffer_info_t,
        reply: Reply,
    ) -> Result<()> {
        match propName {
            UR_EXP_COMMAND_BUFFER_INFO_REFERENCE_COUNT => {
                reply.value::<u32>(hCommandBuffer.reference_count())
            }
            UR_EXP_COMMAND_BUFFER_INFO_DESCRIPTOR => reply.value(ur_exp_command_buffer_desc_t {
                stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC,
                pNext: ptr::null(),
                isUpdatable: hCommandBuffer.options.updatable.into(),
                isInOrder: hCommandBuffer.options.in_order.into(),
                enableProfiling: hCommandBuffer.profiling.into(),
            }),
            _ => Err(unknown_query(propName)),
        }
    }

    fn urCommandBufferGetNativeHandleExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        phNativeCommandBuffer: Out<ur_native_handle_t>,
    ) -> Result<()> {
        // The caller may execute the list itself.
        peers::prepare_for_work(hCommandBuffer.target().device.native)?;
        phNativeCommandBuffer.write(hCommandBuffer.commands.export()?.expose_provenance());
        Ok(())
    }
);
