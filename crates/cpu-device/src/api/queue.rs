//! Command queues and fences.

use std::sync::Arc;

use super::prelude::*;
use crate::object::command::Command;
use crate::object::event::{Event, Kind};
use crate::object::list::{Engine, Queue};
use crate::object::object;
use crate::schedule::{Order, Stream};

/// A fence follows the rules of a pool event.
pub struct Fence(Arc<Event>);
object!(Fence, _ze_fence_handle_t, Fence);

pub(super) fn engine(context: &Handle<Context>, device: &Device, ordinal: u32, index: u32) -> Result<Engine> {
    require(index < device.engines(ordinal), INVALID)?;
    let context = (Arc::downgrade(&context.share()), context.raw() as usize);
    Ok(Engine { context, device: device.handle(), card: device.card.index, ordinal })
}

pub(super) fn queue(
    context: &Handle<Context>,
    device: &Device,
    desc: &ze_command_queue_desc_t,
) -> Result<Queue> {
    let &ze_command_queue_desc_t { ordinal, index, flags, mode, priority, .. } = desc;
    Ok(Queue {
        engine: engine(context, device, ordinal, index)?,
        index,
        flags,
        mode,
        priority,
        stream: Stream::default(),
        unprinted: 0.into(),
        seems_idle: false.into(),
    })
}

pub fn zeCommandQueueCreate(
    context: Handle<Context>,
    device: Handle<Device>,
    desc: &ze_command_queue_desc_t,
    out: &mut ze_command_queue_handle_t,
) -> Result {
    create(out, queue(&context, &device, desc)?)
}

pub fn zeCommandQueueDestroy(queue: Handle<Queue>) -> Result {
    Queue::destroy(&queue, "a command queue");
    queue.destroy()
}

pub fn zeCommandQueueExecuteCommandLists(
    queue: Handle<Queue>,
    count: u32,
    lists: Array<ze_command_list_handle_t>,
    fence: Option<Handle<Fence>>,
) -> Result {
    require(count != 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
    let [first, mut last] = [(); 2].map(|()| Command::new(queue.engine.card, Order::STRICT));
    if let Some(fence) = fence {
        fence.0.clone().add_signal(&mut last, false, false)?;
    }
    queue.settle(&queue.execute(lists.read(count as usize)?, first, last)?)
}

pub fn zeCommandQueueSynchronize(queue: Handle<Queue>, timeout: u64) -> Result {
    queue.synchronize(timeout)
}

pub fn zeCommandQueueGetOrdinal(queue: Handle<Queue>, ordinal: &mut u32) -> Result {
    give(ordinal, queue.engine.ordinal)
}

pub fn zeCommandQueueGetIndex(queue: Handle<Queue>, index: &mut u32) -> Result {
    give(index, queue.index)
}

pub fn zeFenceCreate(_: Handle<Queue>, desc: &ze_fence_desc_t, out: &mut ze_fence_handle_t) -> Result {
    let event = Event::new(Kind::flag(Arc::default()), false, 0, None);
    if desc.flags & ZE_FENCE_FLAG_SIGNALED != 0 {
        event.host_signal()?;
    }
    create(out, Fence(Arc::new(event)))
}

pub fn zeFenceDestroy(fence: Handle<Fence>) -> Result {
    fence.0.destroy();
    fence.destroy()
}

pub fn zeFenceHostSynchronize(fence: Handle<Fence>, timeout: u64) -> Result {
    fence.0.synchronize(timeout)
}

pub fn zeFenceQueryStatus(fence: Handle<Fence>) -> Result {
    fence.0.query()
}

pub fn zeFenceReset(fence: Handle<Fence>) -> Result {
    fence.0.host_reset()
}
