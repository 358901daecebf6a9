//! The kernels of a module that the application has only lent.
//!
//! The application may destroy such a module as soon as it has released the program, and the module's kernels have to go
//! first. So the release waits for their launches and destroys them. Each of those launches has an event, so that the
//! release waits for no other work, which may be waiting for the caller.

use std::collections::BTreeMap;
use std::sync::Arc;

use event_pool::{Event, WaitMode};
use level_zero::{Kernel, Result};
use threading::{Mutex, rank};

#[derive(Default)]
pub struct Loan {
    /// The last launch on each lane.
    launches: Mutex<Vec<Event>, rank::Program>,
    /// The native kernels of each kernel that was released, by the id of the first.
    released: Mutex<BTreeMap<u64, Vec<Arc<Kernel>>>, rank::Leaf>,
}

/// Dropping it destroys a released kernel, unless the loan has ended meanwhile.
pub struct Released(Arc<Loan>, u64);

impl Drop for Released {
    fn drop(&mut self) {
        // The lock stays held, so that the loan cannot end while the kernel is being destroyed.
        let mut released = self.0.released.lock();
        released.remove(&self.1);
    }
}

impl Loan {
    pub fn note_launch(&self, event: &Event) {
        let on_same_lane = |other: &Event| other.timeline().is_some_and(|timeline| event.is_on(timeline));
        let mut launches = self.launches.lock();
        if !launches.iter().any(|other| on_same_lane(other) && other.point() > event.point()) {
            launches.retain(|other| !on_same_lane(other) && !other.is_known_complete());
            launches.push(event.clone());
        }
    }

    /// Keeps the natives of a released kernel until the result is dropped or the loan ends.
    pub fn keep(self: &Arc<Self>, natives: Vec<Arc<Kernel>>) -> Released {
        let id = natives[0].id;
        self.released.lock().insert(id, natives);
        Released(self.clone(), id)
    }

    /// Waits for the launches, and then destroys the kernels. After a failure they are still kept.
    pub fn end(&self) -> Result<()> {
        let launches = std::mem::take(&mut *self.launches.lock());
        for event in &launches {
            // A wait in the driver could flush the device's cache, which it does behind all later work.
            let wait = |timeline| WaitMode::Configured.wait_until(timeline, event.point(), |_| event.poll());
            event.timeline().map_or(Ok(()), wait)?;
        }
        self.released.lock().clear();
        Ok(())
    }
}
