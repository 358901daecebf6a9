//! Runs an operation on another device, in the order of a list of this one.
//!
//! Without peer access, only its owner can touch a device's memory. A courier is a list on that owner,
//! tied to one client list by two pool events:
//!
//! ```text
//! client:   signal go                                  wait done, reset done
//! courier:            wait go, reset go, OPERATION, signal done
//! ```
//!
//! Both lists are in order and each resets the event that it waits for, so any number of errands can be
//! queued with no help from the host. The client owns its couriers, and they go when it does.

use std::thread;

use crate::{Command, Device, Event, ImmediateOptions, List, Operation, Result, Sync};

pub(crate) struct Courier {
    /// Whether an errand has failed half way, which leaves the events in an unknown state.
    broken: bool,
    list: List,
    go: Event,
    done: Event,
}

impl List {
    /// Runs `operation` on `device`, after what this list has so far and before what it gets next.
    pub fn append_on(&mut self, device: &'static Device, operation: &Operation) -> Result<()> {
        let known = self.couriers.iter().position(|courier| !courier.broken && courier.list.device == device);
        let mut courier = match known {
            Some(index) => self.couriers.swap_remove(index),
            None => self.hire(device)?,
        };
        let result = courier.run(self, operation);
        courier.broken = result.is_err();
        self.couriers.push(courier);
        result
    }

    fn hire(&self, device: &'static Device) -> Result<Courier> {
        let options = ImmediateOptions { in_order: true, copy_offload: true, ..Default::default() };
        Ok(Courier {
            broken: false,
            list: List::immediate(&self.context, device, options)?,
            go: Event::between_devices(&self.context)?,
            done: Event::between_devices(&self.context)?,
        })
    }
}

impl Courier {
    fn run(&mut self, client: &mut List, operation: &Operation) -> Result<()> {
        client.append_signal(&self.go)?;
        wait_and_reset(&mut self.list, &self.go)?;
        let sync = Sync { waits: &[], signal: Some(self.done.borrow()) };
        self.list.append(Command::Operation(operation), sync)?;
        // Without this wait, the client's progress says nothing of the errand, and its memory could be freed.
        wait_and_reset(client, &self.done).inspect_err(|_| _ = self.list.wait_until_idle())
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        // Its errands have run. A wait could flush the device's cache behind all of its later work.
        while self.list.is_idle() == Ok(false) {
            thread::yield_now();
        }
    }
}

fn wait_and_reset(list: &mut List, event: &Event) -> Result<()> {
    list.append_wait(event).and_then(|()| list.append_reset(event))
}
