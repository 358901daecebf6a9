//! `urCommandBufferUpdate*`.

use std::ffi::c_void;
use std::ptr;

use event_pool::Event;
use level_zero::MemoryMap;
use ur_sys::*;

use crate::abi::{Argument, Handle, Object, Out};
use crate::api::ffi::{Array, read_range, slice_at};
use crate::error::{Result, ensure};
use crate::object::launch::{OwnedRange, StoredArguments};
use crate::object::{CommandBuffer, LaunchUpdate, Range, RecordedCommand};

type Desc = ur_exp_command_buffer_update_kernel_launch_desc_t;

entry_points!(
    fn urCommandBufferUpdateKernelLaunchExp(
        hCommandBuffer: &Handle<CommandBuffer>,
        pUpdateKernelLaunch: Array<Desc>,
    ) -> Result<()> {
        let updates = pUpdateKernelLaunch.required()?.get()?;
        ensure!(!updates.is_empty(), INVALID_SIZE, "numKernelUpdates is 0");
        hCommandBuffer.update_launches(updates.iter().map(Update))
    }

    fn urCommandBufferUpdateSignalEventExp(
        hCommand: &Handle<RecordedCommand>,
        phSignalEvent: Out<ur_event_handle_t>,
    ) -> Result<()> {
        phSignalEvent.write(buffer_of(hCommand)?.update_signal(hCommand)?);
        Ok(())
    }

    fn urCommandBufferUpdateWaitEventsExp(hCommand: &Handle<RecordedCommand>, waits: &[Event]) -> Result<()> {
        buffer_of(hCommand)?.update_waits(hCommand, waits)
    }
);

fn buffer_of(command: &RecordedCommand) -> Result<&Handle<CommandBuffer>> {
    // SAFETY: a command lives only as long as its buffer.
    unsafe { CommandBuffer::borrow(ptr::with_exposed_provenance_mut(command.buffer), "hCommandBuffer") }
}

/// A description that came with the current call, so that its handles and pointers are valid.
struct Update<'a>(&'a Desc);

impl LaunchUpdate for Update<'_> {
    #[inline]
    fn command(&self) -> Result<&RecordedCommand> {
        // SAFETY: the handle is null or alive.
        Ok(unsafe { RecordedCommand::borrow(self.0.hCommand, "hCommand") }?)
    }

    fn new_kernel(&self) -> ur_kernel_handle_t {
        self.0.hNewKernel
    }

    fn change_range(&self, range: &mut OwnedRange) -> Result<()> {
        let (update, old, dimensions) = (self.0, range.borrow(), self.0.newWorkDim);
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
        let global = if kept { old.global.as_ptr() } else { global };
        // SAFETY: each array has `newWorkDim` sizes. The old size is used only if it has as many.
        let new = unsafe { read_range(dimensions, offset, global, local) }?;
        let (local, offset) = (new.local.or(old.local.filter(|_| kept)), new.offset.or(old.offset));
        *range = Range { global: new.global, local, offset }.into();
        Ok(())
    }

    fn change_arguments(&self, arguments: &mut StoredArguments) -> Result<bool> {
        let (update, mut replaced_unseen_memory) = (self.0, false);
        // SAFETY: each array has its stated length, a new pointer argument is given through a pointer to it,
        // and the launch takes a reference to each new object before the call returns.
        unsafe {
            for item in
                slice_at(update.pNewMemObjArgList, update.numNewMemObjArgs as usize, "pNewMemObjArgList")?
            {
                let access = item.pProperties.as_ref().map_or(0, |properties| properties.memoryAccess);
                arguments.set(item.argIndex, Argument::memory(item.hNewMemObjArg, access)?)?;
            }
            for item in
                slice_at(update.pNewPointerArgList, update.numNewPointerArgs as usize, "pNewPointerArgList")?
            {
                let given = item.pNewPointerArg.cast::<*const c_void>();
                let pointer = if given.is_null() { ptr::null() } else { given.read_unaligned() };
                let replaced =
                    arguments.address(item.argIndex).filter(|&old| old != 0 && old != pointer.addr());
                replaced_unseen_memory |= replaced.is_some_and(|old| MemoryMap::lock().find(old).is_none());
                arguments.set(item.argIndex, Argument::pointer(&pointer))?;
            }
            for item in
                slice_at(update.pNewValueArgList, update.numNewValueArgs as usize, "pNewValueArgList")?
            {
                let argument = match item.pNewValueArg {
                    value if value.is_null() => Argument::Local(item.argSize),
                    value => Argument::value(value, item.argSize)?,
                };
                arguments.set(item.argIndex, argument)?;
            }
        }
        Ok(replaced_unseen_memory)
    }
}
