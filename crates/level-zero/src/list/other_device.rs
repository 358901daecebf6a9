//! Runs an operation on another list, in the order of this one. That list is on another device, or on the same
//! device and without copy offload.
//!
//! Without peer access, only the device that owns some memory can touch it. So the local list has a *remote
//! list* on that device, and two pool events order them:
//!
//! ```text
//! local:    signal start                                   wait done, reset done
//! remote:             wait start, OPERATION, reset start, signal done
//! ```
//!
//! Both lists are in order and each resets the event that it waits for, so any number of operations can be
//! queued with no help from the host. A remote list is destroyed with its local list.

use std::thread;

use crate::{Command, Device, Event, ImmediateOptions, List, Operation, Result, Sync};

pub(super) struct RemoteList {
    /// Whether an operation has failed half way, which leaves the events in an unknown state.
    broken: bool,
    list: List,
    start: Event,
    done: Event,
}

impl List {
    /// Runs `operation` on `device`, after what this list has so far and before what it gets next.
    pub fn append_on(&mut self, device: &'static Device, operation: &Operation) -> Result<()> {
        let known =
            self.remote_lists.iter().position(|remote| !remote.broken && remote.list.device == device);
        let mut remote = match known {
            Some(index) => self.remote_lists.swap_remove(index),
            None => self.new_remote_list(device)?,
        };
        let result = remote.run(self, operation);
        if result.is_err() {
            // The local list may now lack its wait. It could complete first, and the operation's memory be freed.
            remote.broken = true;
            let _ = remote.list.wait_until_idle();
        }
        self.remote_lists.push(remote);
        result
    }

    fn new_remote_list(&self, device: &'static Device) -> Result<RemoteList> {
        let options =
            ImmediateOptions { in_order: true, copy_offload: device != self.device, ..Default::default() };
        Ok(RemoteList {
            broken: false,
            list: List::immediate(&self.context, device, options)?,
            start: Event::between_devices(&self.context)?,
            done: Event::between_devices(&self.context)?,
        })
    }
}

impl RemoteList {
    fn run(&mut self, local: &mut List, operation: &Operation) -> Result<()> {
        local.append_signal(&self.start)?;
        // Given no wait of its own, a copy would read pageable memory during the append. And if it signalled `done`
        // itself, the list would have to be recounted.
        self.list
            .append(Command::Operation(operation), Sync { waits: &[self.start.borrow()], signal: None })?;
        self.list.append_reset(&self.start)?;
        self.list.append_signal(&self.done)?;
        wait_and_reset(local, &self.done)
    }
}

impl Drop for RemoteList {
    fn drop(&mut self) {
        // Its operations have run, so this is brief. A blocking wait could queue a cache flush behind all the
        // later work of the device.
        while self.list.is_idle() == Ok(false) {
            thread::yield_now();
        }
    }
}

pub(super) fn wait_and_reset(list: &mut List, event: &Event) -> Result<()> {
    list.append_wait(event).and_then(|()| list.append_reset(event))
}
