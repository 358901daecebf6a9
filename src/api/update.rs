//! Updates of the launches in a command buffer. They are made on drafts, so a rejected one leaves nothing.

use std::ptr;

use command_buffer::{Change, Outcome};
use smallvec::SmallVec;
use ur_sys::*;

use super::argument::{array, input};
use super::kernel_argument;
use super::launch::read_range;
use crate::abi::{Handle, Object, Ref, entry};
use crate::error::{Result, ensure, error};
use crate::object::range::Range;
use crate::object::{
    Argument, CommandBuffer, Kernel, LaunchSettings, OwnedRange, RecordedCommand, RecordedLaunch,
    StoredArguments,
};

/// Places among a buffer's launches, in order.
type Places = SmallVec<[usize; 4]>;

type Update = ur_exp_command_buffer_update_kernel_launch_desc_t;

/// # Safety
/// `update` is as the specification describes it.
unsafe fn update_range(range: &mut OwnedRange, update: &Update) -> Result<()> {
    let (old, dimensions) = (range.borrow(), update.newWorkDim);
    let (offset, global, local) =
        (update.pNewGlobalWorkOffset, update.pNewGlobalWorkSize, update.pNewLocalWorkSize);
    ensure!(
        (1..=3).contains(&dimensions),
        INVALID_WORK_DIMENSION,
        "newWorkDim is {dimensions}, not 1, 2 or 3"
    );
    ensure!(
        dimensions as usize == old.global.len() || !(global.is_null() || offset.is_null()),
        INVALID_VALUE,
        "newWorkDim is new, so pNewGlobalWorkSize and pNewGlobalWorkOffset are needed"
    );
    let kept = global.is_null();
    if kept && local.is_null() && offset.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise, and the old size is used only if it has as many dimensions.
    let new =
        unsafe { read_range(dimensions, offset, if kept { old.global.as_ptr() } else { global }, local) }?;
    let (local, offset) = (new.local.or(old.local.filter(|_| kept)), new.offset.or(old.offset));
    *range = Range { global: new.global, local, offset }.into();
    Ok(())
}

/// # Safety
/// `update` is as the specification describes it.
unsafe fn update_arguments(arguments: &mut StoredArguments, update: &Update) -> Result<()> {
    // SAFETY: the caller's promise, by which a new pointer argument is given through a pointer to it.
    unsafe {
        for item in array(update.pNewMemObjArgList, update.numNewMemObjArgs as usize, "pNewMemObjArgList")? {
            let flags = item.pProperties.as_ref().map_or(0, |properties| properties.memoryAccess);
            arguments.set(item.argIndex, kernel_argument::memory(item.hNewMemObjArg, flags)?)?;
        }
        for item in array(update.pNewPointerArgList, update.numNewPointerArgs as usize, "pNewPointerArgList")?
        {
            let given = item.pNewPointerArg.cast::<*const std::ffi::c_void>();
            let pointer = if given.is_null() { ptr::null() } else { given.read_unaligned() };
            arguments.set(item.argIndex, kernel_argument::pointer(&pointer))?;
        }
        for item in array(update.pNewValueArgList, update.numNewValueArgs as usize, "pNewValueArgList")? {
            let argument = match item.pNewValueArg {
                value if value.is_null() => Argument::Local(item.argSize),
                value => kernel_argument::value(value, item.argSize)?,
            };
            arguments.set(item.argIndex, argument)?;
        }
    }
    Ok(())
}

/// # Safety
/// `update` is as the specification describes it.
unsafe fn apply(draft: &mut LaunchSettings, kernels: &[Ref<Kernel>], update: &Update) -> Result<()> {
    let swaps = !update.hNewKernel.is_null() && update.hNewKernel != kernels[draft.kernel].raw();
    if swaps {
        let place = kernels.iter().position(|kernel| kernel.raw() == update.hNewKernel);
        draft.kernel = place.ok_or_else(|| error!(INVALID_VALUE, "hNewKernel is no alternative"))?;
        draft.arguments = StoredArguments::new(kernels[draft.kernel].argument_count());
    }
    // SAFETY: the caller's promise.
    unsafe {
        update_range(&mut draft.range, update)?;
        update_arguments(&mut draft.arguments, update)?;
    }
    ensure!(!swaps || draft.arguments.is_complete(), INVALID_VALUE, "hNewKernel needs all of its arguments");
    Ok(())
}

/// Drafts the launches that `updates` name, noting their `places`, and hands the drafts to the engine.
///
/// # Safety
/// `updates` are as the specification describes them.
#[inline(always)]
unsafe fn propose(
    buffer: &Handle<CommandBuffer>,
    launches: &mut [RecordedLaunch],
    places: &mut Places,
    updates: &[Update],
) -> Result<Outcome> {
    for update in updates {
        // SAFETY: the caller's promise.
        let command = unsafe { RecordedCommand::borrow(update.hCommand) }?;
        let place = launches.binary_search_by_key(&command.span.last, |launch| launch.point).ok();
        let place = place.filter(|_| command.buffer == buffer.raw().addr()).ok_or_else(|| {
            error!(INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP, "hCommand is no launch of hCommandBuffer")
        })?;
        if let Err(index) = places.binary_search(&place) {
            places.insert(index, place);
            launches[place].begin_draft();
        }
        let (draft, kernels) = launches[place].draft();
        // SAFETY: the caller's promise.
        unsafe { apply(draft, kernels, update) }?;
    }
    let mut changes = SmallVec::<[Change; 1]>::new();
    for &place in &*places {
        let point = launches[place].point;
        let (draft, kernels) = launches[place].draft();
        // SAFETY: the launch holds its old arguments, and the caller vouches for the new ones.
        let (action, prologue) = unsafe { draft.resolve(kernels, buffer.target()) }?;
        changes.push(Change { point, action, prologue, mutable: draft.is_mutable() });
    }
    Ok(buffer.commands.update(&mut changes)?)
}

/// # Safety
/// As for [`propose`].
unsafe fn try_update(buffer: &Handle<CommandBuffer>, updates: &[Update]) -> Result<Outcome> {
    let (mut released, mut places) = (Vec::new(), Places::new());
    // It goes before `released`, whose objects may wait for the device as they are destroyed.
    let mut launches = buffer.launches.lock();
    // SAFETY: the caller's promise.
    let outcome = unsafe { propose(buffer, &mut launches, &mut places, updates) };
    for &place in &places {
        if let Some(uses) = launches[place].end_draft(matches!(outcome, Ok(Outcome::Made))) {
            released.push(uses);
        }
    }
    outcome
}

unsafe extern "C" fn urCommandBufferUpdateKernelLaunchExp(
    hCommandBuffer: ur_exp_command_buffer_handle_t,
    numKernelUpdates: u32,
    pUpdateKernelLaunch: *const Update,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let buffer = CommandBuffer::borrow(hCommandBuffer)?;
        input(pUpdateKernelLaunch, "pUpdateKernelLaunch")?;
        ensure!(numKernelUpdates > 0, INVALID_SIZE, "numKernelUpdates is 0");
        buffer.check_updatable()?;
        let updates = array(pUpdateKernelLaunch, numKernelUpdates as usize, "pUpdateKernelLaunch")?;
        while let Outcome::Postponed(replay) = try_update(buffer, updates)? {
            replay.wait()?;
        }
        Ok(())
    })
}

entries! {
    urCommandBufferUpdateKernelLaunchExp;
}
