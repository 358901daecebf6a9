//! The life of command lists.

use super::prelude::*;
use super::queue::{engine, queue};
use crate::object::list::{Events, List, Mode};
use crate::object::staging;

pub fn zeCommandListCreate(
    context: Handle<Context>,
    device: Handle<Device>,
    desc: &ze_command_list_desc_t,
    out: &mut ze_command_list_handle_t,
) -> Result {
    let engine = engine(&context, &device, desc.commandQueueGroupOrdinal, 0)?;
    let mutable =
        !CONFIG.profile.old && Chain::of(desc).find::<ze_mutable_command_list_exp_desc_t>().is_some();
    create(out, List::new(Mode::Regular { engine, flags: desc.flags, mutable }))
}

pub fn zeCommandListCreateImmediate(
    context: Handle<Context>,
    device: Handle<Device>,
    desc: &ze_command_queue_desc_t,
    out: &mut ze_command_list_handle_t,
) -> Result {
    create(out, List::new(Mode::Immediate(queue(&context, &device, desc)?)))
}

pub fn zeCommandListDestroy(list: Handle<List>) -> Result {
    List::destroy(&list);
    list.destroy()
}

pub fn zeCommandListClose(list: Handle<List>) -> Result {
    list.close()
}

pub fn zeCommandListReset(list: Handle<List>) -> Result {
    list.reset();
    Ok(())
}

pub fn zeCommandListHostSynchronize(list: Handle<List>, timeout: u64) -> Result {
    list.queue()?.synchronize(timeout).map(|()| staging::forget_pointers())
}

pub fn zeCommandListImmediateAppendCommandListsExp(
    list: Handle<List>,
    list_count: u32,
    lists: Array<ze_command_list_handle_t>,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    list.append_lists(lists.read(list_count as usize)?, &Events::new(signal, count, waits))
}

pub fn zeCommandListGetDeviceHandle(list: Handle<List>, device: &mut ze_device_handle_t) -> Result {
    give(device, list.engine().device.raw())
}

pub fn zeCommandListGetContextHandle(list: Handle<List>, context: &mut ze_context_handle_t) -> Result {
    give(context, list.engine().context.1 as _)
}

pub fn zeCommandListGetOrdinal(list: Handle<List>, ordinal: &mut u32) -> Result {
    give(ordinal, list.engine().ordinal)
}

pub fn zeCommandListIsImmediate(list: Handle<List>, immediate: &mut ze_bool_t) -> Result {
    give(immediate, list.queue().is_ok().into())
}

pub fn zeCommandListGetFlags(list: Handle<List>, out: &mut ze_command_list_flags_t) -> Result {
    let Mode::Regular { flags, .. } = list.mode else { return Err(INVALID) };
    give(out, flags)
}

pub fn zeCommandListImmediateGetIndex(list: Handle<List>, index: &mut u32) -> Result {
    give(index, list.queue()?.index)
}

pub fn zeCommandListImmediateGetFlags(list: Handle<List>, flags: &mut ze_command_queue_flags_t) -> Result {
    give(flags, list.queue()?.flags)
}

pub fn zeCommandListImmediateGetMode(list: Handle<List>, mode: &mut ze_command_queue_mode_t) -> Result {
    give(mode, list.queue()?.mode)
}

pub fn zeCommandListImmediateGetPriority(
    list: Handle<List>,
    priority: &mut ze_command_queue_priority_t,
) -> Result {
    give(priority, list.queue()?.priority)
}
