//! Changing the launches of a regular list after they were recorded.

use super::prelude::*;
use crate::object::kernel::{Argument, Kernel};
use crate::object::list::{Events, List};

pub fn zeCommandListIsMutableExp(list: Handle<List>, is_mutable: &mut ze_bool_t) -> Result {
    give(is_mutable, list.is_mutable().into())
}

pub fn zeCommandListGetNextCommandIdExp(
    list: Handle<List>,
    desc: &ze_mutable_command_id_exp_desc_t,
    id: &mut u64,
) -> Result {
    give(id, list.next_command_id(desc.flags, Vec::new())?)
}

pub fn zeCommandListGetNextCommandIdWithKernelsExp(
    list: Handle<List>,
    desc: &ze_mutable_command_id_exp_desc_t,
    count: u32,
    kernels: Array<ze_kernel_handle_t>,
    id: &mut u64,
) -> Result {
    let kernels = kernels.read(count as usize)?.iter().map(|&raw| Ok(Handle::<Kernel>::check(raw)?.share()));
    give(id, list.next_command_id(desc.flags, kernels.collect::<Result<_>>()?)?)
}

pub fn zeCommandListUpdateMutableCommandsExp(
    list: Handle<List>,
    desc: &ze_mutable_commands_exp_desc_t,
) -> Result {
    let chain = Chain::of(desc);
    for change in chain.all::<ze_mutable_kernel_argument_exp_desc_t>() {
        // SAFETY: it is a field of this call's descriptor.
        let value = unsafe { Array::field(change.pArgValue.cast::<u8>()) };
        list.mutate_launch(change.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS, |launch| {
            let argument = Argument::read(launch.kernel.parameter(change.argIndex)?, change.argSize, &value)?;
            // Kernels on such a device find buffers through surface states, which a patch leaves alone.
            let is_offered = CONFIG.profile.mutations & ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS != 0;
            if !is_offered && matches!(argument, Argument::Pointer(..)) {
                return Ok(());
            }
            let old = std::mem::replace(&mut launch.settings.arguments[change.argIndex as usize], argument);
            // Intel's driver reads its record of the old allocation, which the free has deleted.
            if matches!(old, Argument::Pointer(_, Some(allocation)) if allocation.usage.is_destroyed()) {
                Rule::Mutation.report("a pointer argument was changed after its old allocation was freed");
            }
            Ok(())
        })?;
    }
    for change in chain.all::<ze_mutable_group_count_exp_desc_t>() {
        // SAFETY: it is a field of this call's descriptor.
        let count = unsafe { Array::field(change.pGroupCount) }.read(1)?[0];
        list.mutate_launch(change.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT, |launch| {
            give(&mut launch.groups, [count.groupCountX, count.groupCountY, count.groupCountZ])
        })?;
    }
    for change in chain.all::<ze_mutable_group_size_exp_desc_t>() {
        let size = [change.groupSizeX, change.groupSizeY, change.groupSizeZ];
        list.mutate_launch(change.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE, |launch| {
            launch.kernel.check_group_size(size)?;
            give(&mut launch.settings.group_size, size)
        })?;
    }
    chain.all::<ze_mutable_global_offset_exp_desc_t>().try_for_each(|change| {
        list.mutate_launch(change.commandId, ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET, |launch| {
            give(&mut launch.settings.offset, [change.offsetX, change.offsetY, change.offsetZ])
        })
    })
}

pub fn zeCommandListUpdateMutableCommandKernelsExp(
    list: Handle<List>,
    count: u32,
    ids: Array<u64>,
    kernels: Array<ze_kernel_handle_t>,
) -> Result {
    let mut changes = ids.read(count as usize)?.iter().zip(kernels.read(count as usize)?);
    changes.try_for_each(|(&id, &kernel)| list.mutate_kernel(id, Handle::<Kernel>::check(kernel)?.share()))
}

pub fn zeCommandListUpdateMutableCommandSignalEventExp(
    list: Handle<List>,
    id: u64,
    signal: Signal,
) -> Result {
    list.mutate_signal(id, &Events::only(signal))
}

pub fn zeCommandListUpdateMutableCommandWaitEventsExp(
    list: Handle<List>,
    id: u64,
    count: u32,
    waits: Waits,
) -> Result {
    list.mutate_waits(id, &Events::new(None, count, waits))
}
