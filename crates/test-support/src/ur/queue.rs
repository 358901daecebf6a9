//! Queues and their events.

use std::ptr::null_mut;

use ur_sys::*;

use super::command::span;
use crate::{Barrier, Command, Context, Event, Memcpy, Owned, Queue, Ur, Usm, check, info};

pub const IN_ORDER: ur_queue_flags_t = 0;
pub const OUT_OF_ORDER: ur_queue_flags_t = UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE;
pub const BATCHED: ur_queue_flags_t = UR_QUEUE_FLAG_SUBMISSION_BATCHED;
pub const PROFILING: ur_queue_flags_t = UR_QUEUE_FLAG_PROFILING_ENABLE;
/// Each way of ordering and submitting commands.
pub const QUEUE_KINDS: [ur_queue_flags_t; 4] = [IN_ORDER, OUT_OF_ORDER, BATCHED, BATCHED | OUT_OF_ORDER];

impl Context {
    /// A queue on the first device.
    pub fn queue(&self, flags: ur_queue_flags_t) -> Queue {
        self.queue_on(self.device, flags)
    }

    /// A queue on one of the context's devices.
    pub fn queue_on(&self, device: ur_device_handle_t, flags: ur_queue_flags_t) -> Queue {
        let properties =
            ur_queue_properties_t { stype: UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, pNext: null_mut(), flags };
        let device = self.own(device);
        // SAFETY: the handles are alive.
        Owned::create(|out| unsafe { Ur.urQueueCreate(self.raw(), device, &properties, out) })
    }
}

impl Queue {
    /// Submits a command with no waits and no event.
    #[track_caller]
    pub fn submit(&self, command: &(impl Command + ?Sized)) {
        self.after(command, &[]);
    }

    /// Submits a command that waits for events, with no event of its own.
    #[track_caller]
    pub fn after(&self, command: &(impl Command + ?Sized), waits: &[&Event]) {
        check(self.try_submit(command, waits, None));
    }

    /// Submits a command that waits for events, and gives its event.
    #[track_caller]
    pub fn event(&self, command: &(impl Command + ?Sized), waits: &[&Event]) -> Event {
        // SAFETY: `create` passes the address of a handle.
        Event::create(|out| self.try_submit(command, waits, unsafe { out.as_mut() }))
    }

    /// Submits a command that may be refused.
    pub fn try_submit(
        &self,
        command: &(impl Command + ?Sized),
        waits: &[&Event],
        event: Option<&mut ur_event_handle_t>,
    ) -> ur_result_t {
        let waits: Vec<_> = waits.iter().map(|event| event.raw()).collect();
        // SAFETY: the handles are alive, and the output is null or valid.
        unsafe { command.enqueue(self.raw(), &waits, event.map_or(null_mut(), std::ptr::from_mut)) }
    }

    #[track_caller]
    pub fn finish(&self) {
        // SAFETY: the queue is alive.
        check(unsafe { Ur.urQueueFinish(self.raw()) });
    }

    #[track_caller]
    pub fn flush(&self) {
        // SAFETY: the queue is alive.
        check(unsafe { Ur.urQueueFlush(self.raw()) });
    }

    /// The contents of any kind of memory after all of this queue's earlier commands.
    pub fn read<T: Copy + Default>(&self, memory: &Usm<T>) -> Vec<T> {
        let mut values = vec![T::default(); memory.len()];
        self.submit(&Barrier);
        self.submit(&Memcpy { to: values.as_mut_ptr().cast(), from: memory.raw(), size: memory.size() });
        self.finish();
        values
    }
}

impl Event {
    #[track_caller]
    pub fn wait(&self) {
        Self::wait_all(&[self]);
    }

    #[track_caller]
    pub fn wait_all(events: &[&Self]) {
        let events: Vec<_> = events.iter().map(|event| event.raw()).collect();
        let (count, events) = span(&events);
        // SAFETY: the array has `count` live events.
        check(unsafe { Ur.urEventWait(count, events) });
    }

    #[track_caller]
    pub fn is_complete(&self) -> bool {
        // SAFETY: the event is alive, and the output has the size given.
        let status: ur_event_status_t = info(|size, value, size_out| unsafe {
            Ur.urEventGetInfo(self.raw(), UR_EVENT_INFO_COMMAND_EXECUTION_STATUS, size, value, size_out)
        });
        status == UR_EVENT_STATUS_COMPLETE
    }

    /// A profiling time, in nanoseconds.
    #[track_caller]
    pub fn time(&self, name: ur_profiling_info_t) -> u64 {
        // SAFETY: the event is alive, and the output has the size given.
        info(|size, value, size_out| unsafe {
            Ur.urEventGetProfilingInfo(self.raw(), name, size, value, size_out)
        })
    }
}
