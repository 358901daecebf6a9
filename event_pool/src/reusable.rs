//! The addresses of the reusable events that are alive.
//!
//! A client may be handed one in a place that can also hold garbage, and needs to tell the two apart.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::Event;

static LIVING: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
static ANY: AtomicBool = AtomicBool::new(false);

/// An event's entry, which goes when the event does.
pub(crate) struct Listing(usize);

impl Listing {
    pub fn of(event: &Event) -> Self {
        let (mut living, address) = (LIVING.lock(), event.as_raw().addr());
        living.insert(address);
        ANY.store(true, Relaxed);
        Self(address)
    }
}

impl Drop for Listing {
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
