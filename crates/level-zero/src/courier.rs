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
//! queued with no help from the host.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Command, Context, Device, Event, ImmediateOptions, List};
use crate::{Operation, Result, Sync};

struct Courier {
    /// The handle of the client list. None once an errand has failed half way, which leaves the events
    /// in an unknown state.
    client: Option<usize>,
    list: List,
    go: Event,
    done: Event,
}

/// The couriers of a context. They must outlive the work of their clients.
pub struct Couriers {
    context: Arc<Context>,
    couriers: Mutex<Vec<Courier>>,
}

impl Couriers {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), couriers: Mutex::default() })
    }

    fn hire(&self, client: Option<usize>, device: &'static Device) -> Result<Courier> {
        let options = ImmediateOptions { in_order: true, copy_offload: true, ..Default::default() };
        Ok(Courier {
            client,
            list: List::immediate(&self.context, device, options)?,
            go: Event::between_devices(&self.context)?,
            done: Event::between_devices(&self.context)?,
        })
    }

    /// Runs `operation` on `device`, after what `client` has so far and before what it gets next.
    pub fn send(&self, client: &mut List, device: &'static Device, operation: &Operation) -> Result<()> {
        let name = Some(client.raw().addr());
        // An append can block, so the courier leaves the lock. Nobody else can ask for it meanwhile.
        let known = {
            let mut couriers = self.couriers.lock();
            let found = couriers.iter().position(|c| c.client == name && c.list.device == device);
            found.map(|index| couriers.swap_remove(index))
        };
        let mut courier = known.map_or_else(|| self.hire(name, device), Ok)?;
        let result = courier.run(client, operation);
        if result.is_err() {
            courier.client = None;
        }
        self.couriers.lock().push(courier);
        result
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
        let _ = self.list.wait_until_idle();
    }
}

fn wait_and_reset(list: &mut List, event: &Event) -> Result<()> {
    list.append_wait(event).and_then(|()| list.append_reset(event))
}
