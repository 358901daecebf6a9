//! The addresses of the reusable events that are alive, and their times.
//!
//! UR passes a reusable event in through an output argument, which otherwise holds garbage. This tells the two apart.
//!
//! A reusable event is never timed natively. Intel's driver waits for a timed event on its timestamps, and gives those
//! to another command when the event is signalled again, so that an earlier wait might never end. Its times are those
//! of an ordinary event that is signalled just before it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use threading::{Mutex, rank};

use crate::Event;

static LIVING: Mutex<BTreeSet<usize>, rank::Leaf> = Mutex::new(BTreeSet::new());
static ANY: AtomicBool = AtomicBool::new(false);

/// An event's entry in the set, which is removed when the event is freed.
pub(crate) struct Registration {
    address: usize,
    /// If it has profiling, the place for the event that times its last signal.
    timer: Option<Mutex<Option<Event>, rank::Leaf>>,
}

impl Registration {
    pub fn of(event: &Event, timed: bool) -> Self {
        let (mut living, address) = (LIVING.lock(), event.as_raw().addr());
        living.insert(address);
        ANY.store(true, Relaxed);
        Self { address, timer: timed.then(Mutex::default) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut living = LIVING.lock();
        living.remove(&self.address);
        ANY.store(!living.is_empty(), Relaxed);
    }
}

impl Event {
    /// Takes no lock.
    #[inline]
    pub fn any_reusable() -> bool {
        ANY.load(Relaxed)
    }

    fn timer_place(&self) -> Option<&Mutex<Option<Event>, rank::Leaf>> {
        self.0.registration.get()?.timer.as_ref()
    }

    /// Whether it is a reusable event with profiling.
    pub fn needs_timer(&self) -> bool {
        self.timer_place().is_some()
    }

    /// Keeps the timed event that was signalled just before this one, which [needs one](Self::needs_timer).
    pub fn set_timer(&self, timer: Self) {
        let _earlier = self.timer_place().map(|place| place.lock().replace(timer));
    }

    #[inline]
    pub fn timer(&self) -> Option<Self> {
        self.timer_place()?.lock().clone()
    }

    pub fn is_reusable_at(address: usize) -> bool {
        LIVING.lock().contains(&address)
    }
}
