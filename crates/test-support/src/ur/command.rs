//! What can be submitted to a queue or recorded in a command buffer.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use ur_sys::*;

use crate::{CommandBuffer, Ur, Usm, check};

/// Something that a queue takes. A closure with the arguments of [`enqueue`](Self::enqueue), the wait
/// list as a count and an array, is one too.
pub trait Command {
    /// # Safety
    /// The handles must be alive, and `event` null or writable.
    unsafe fn enqueue(
        &self,
        queue: ur_queue_handle_t,
        waits: &[ur_event_handle_t],
        event: *mut ur_event_handle_t,
    ) -> ur_result_t;
}

/// Something that a command buffer takes.
pub trait Record {
    /// # Safety
    /// The buffer must be alive, and each output null or writable.
    unsafe fn append(
        &self,
        buffer: ur_exp_command_buffer_handle_t,
        after: &[ur_exp_command_buffer_sync_point_t],
        point: *mut ur_exp_command_buffer_sync_point_t,
        command: *mut ur_exp_command_buffer_command_handle_t,
    ) -> ur_result_t;
}

/// A slice as UR takes it: an empty one must be null.
#[inline]
pub fn span<T>(items: &[T]) -> (u32, *const T) {
    (items.len() as u32, if items.is_empty() { null() } else { items.as_ptr() })
}

/// `urEnqueueEventsWaitWithBarrier`
pub struct Barrier;

/// `urEnqueueEventsWait`
pub struct EventsWait;

/// A copy that does not block.
pub struct Memcpy {
    pub to: *mut c_void,
    pub from: *const c_void,
    pub size: usize,
}

impl Memcpy {
    /// All of `from`.
    pub fn new<T>(to: &Usm<T>, from: &Usm<T>) -> Self {
        assert!(from.len() <= to.len());
        Self { to: to.raw(), from: from.raw(), size: from.size() }
    }
}

/// A fill with a repeated pattern.
pub struct Fill {
    pub to: *mut c_void,
    pub pattern: Vec<u8>,
    pub size: usize,
}

impl Fill {
    /// Every element of `to`.
    pub fn new(to: &Usm<u32>, value: u32) -> Self {
        Self { to: to.raw(), pattern: value.to_ne_bytes().to_vec(), size: to.size() }
    }
}

/// Implements [`Command`] by a UR function whose own arguments lie between the queue and the wait list.
macro_rules! enqueued_by {
    ($type:ty, $this:pat => $function:ident($($argument:expr),*)) => {
        impl Command for $type {
            #[inline]
            unsafe fn enqueue(
                &self,
                queue: ur_queue_handle_t,
                waits: &[ur_event_handle_t],
                event: *mut ur_event_handle_t,
            ) -> ur_result_t {
                let ($this, (count, waits)) = (self, span(waits));
                // SAFETY: the caller vouches for the handles, and the test for the memory.
                unsafe { Ur.$function(queue, $($argument,)* count, waits, event) }
            }
        }
    };
}

/// Implements [`Record`] by a UR function whose own arguments lie between the buffer and the sync points.
macro_rules! recorded_by {
    ($type:ty, $this:pat => $function:ident($($argument:expr),*)) => {
        impl Record for $type {
            unsafe fn append(
                &self,
                buffer: ur_exp_command_buffer_handle_t,
                after: &[ur_exp_command_buffer_sync_point_t],
                point: *mut ur_exp_command_buffer_sync_point_t,
                command: *mut ur_exp_command_buffer_command_handle_t,
            ) -> ur_result_t {
                let ($this, (count, after)) = (self, span(after));
                // SAFETY: the caller vouches for the handles, and the test for the memory.
                unsafe { Ur.$function(buffer, $($argument,)* count, after, 0, null(), point, null_mut(), command) }
            }
        }
    };
}

enqueued_by!(Barrier, _ => urEnqueueEventsWaitWithBarrier());
enqueued_by!(EventsWait, _ => urEnqueueEventsWait());
enqueued_by!(Memcpy, copy => urEnqueueUSMMemcpy(false, copy.to, copy.from, copy.size));
enqueued_by!(Fill, fill => urEnqueueUSMFill(fill.to, fill.pattern.len(), fill.pattern.as_ptr().cast(), fill.size));
enqueued_by!(CommandBuffer, buffer => urEnqueueCommandBufferExp(buffer.raw()));
recorded_by!(Memcpy, copy => urCommandBufferAppendUSMMemcpyExp(copy.to, copy.from, copy.size));
recorded_by!(Fill, fill => urCommandBufferAppendUSMFillExp(
    fill.to, fill.pattern.as_ptr().cast(), fill.pattern.len(), fill.size
));

impl<F> Command for F
where
    F: Fn(ur_queue_handle_t, u32, *const ur_event_handle_t, *mut ur_event_handle_t) -> ur_result_t,
{
    unsafe fn enqueue(
        &self,
        queue: ur_queue_handle_t,
        waits: &[ur_event_handle_t],
        event: *mut ur_event_handle_t,
    ) -> ur_result_t {
        let (count, waits) = span(waits);
        self(queue, count, waits, event)
    }
}

impl CommandBuffer {
    /// Records a command that follows the given sync points, and gives its own.
    #[track_caller]
    pub fn record(
        &self,
        command: &(impl Record + ?Sized),
        after: &[ur_exp_command_buffer_sync_point_t],
    ) -> ur_exp_command_buffer_sync_point_t {
        // SAFETY: the buffer is alive, and the output is valid.
        crate::out(|point| unsafe { command.append(self.raw(), after, point, null_mut()) })
    }

    /// As [`record`](Self::record), and also gives the handle by which the command is updated.
    #[track_caller]
    pub fn record_updatable(
        &self,
        command: &(impl Record + ?Sized),
        after: &[ur_exp_command_buffer_sync_point_t],
    ) -> (ur_exp_command_buffer_sync_point_t, ur_exp_command_buffer_command_handle_t) {
        let (mut point, mut handle) = (0, null_mut());
        // SAFETY: the buffer is alive, and the outputs are valid.
        check(unsafe { command.append(self.raw(), after, &mut point, &mut handle) });
        (point, handle)
    }

    #[track_caller]
    pub fn finalize(&self) {
        // SAFETY: the buffer is alive.
        check(unsafe { Ur.urCommandBufferFinalizeExp(self.raw()) });
    }
}

/// Gives a recorded launch of one dimension a new value for one argument.
#[inline]
pub fn update_value(
    buffer: &CommandBuffer,
    command: ur_exp_command_buffer_command_handle_t,
    index: u32,
    value: u32,
) -> ur_result_t {
    let argument = ur_exp_command_buffer_update_value_arg_desc_t {
        stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_VALUE_ARG_DESC,
        argIndex: index,
        argSize: size_of::<u32>(),
        pNewValueArg: (&raw const value).cast(),
        ..Default::default()
    };
    let update = ur_exp_command_buffer_update_kernel_launch_desc_t {
        stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC,
        hCommand: command,
        newWorkDim: 1,
        numNewValueArgs: 1,
        pNewValueArgList: &argument,
        ..Default::default()
    };
    // SAFETY: the buffer is alive, the test vouches for the command, and the descriptions outlive the call.
    unsafe { Ur.urCommandBufferUpdateKernelLaunchExp(buffer.raw(), 1, &update) }
}
