//! The addresses of the reusable events that are alive.
//!
//! UR passes a reusable event in through an output argument, which otherwise holds garbage. This tells the two apart.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use threading::{Mutex, rank};

use crate::Event;

static LIVING: Mutex<BTreeSet<usize>, rank::Leaf> = Mutex::new(BTreeSet::new());
static ANY: AtomicBool = AtomicBool::new(false);

/// An event's entry in the set, which is removed when the event is freed.
pub(crate) struct Registration(usize);

impl Registration {
    pub fn of(event: &Event) -> Self {
        let (mut living, address) = (LIVING.lock(), event.as_raw().addr());
        living.insert(address);
        ANY.store(true, Relaxed);
        Self(address)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut living = LIVING.lock();
        living.remove(&self.0);
        ANY.store(!living.is_empty(), Relaxed);
    }
}

impl Event {
    /// Takes no lock.
    #[inline]
    pub fn any_reusable() -> bool {
        ANY.load(Relaxed)
    }

    pub fn is_reusable_at(address: usize) -> bool {
        LIVING.lock().contains(&address)
    }
}
