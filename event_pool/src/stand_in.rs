//! Events whose command ran inside a recorded list.
//!
//! A recorded list signals the same native events each time it runs, so it cannot signal the one that the program was
//! given. That event then has a *stand-in*: an event of the list's, which answers for it. Before the list runs again,
//! the event is *settled*. It keeps its times, and its stand-in becomes an event that is signalled for good.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use level_zero::{self as ze, Result};
use threading::{Mutex, rank};

use crate::Event;

#[derive(Default)]
pub(crate) struct StandInSlot {
    /// Spares the many events that have no stand-in the lock.
    is_set: AtomicBool,
    stand_in: Mutex<Option<StandIn>, rank::StandIn>,
}

struct StandIn {
    event: Event,
    /// Whether its native handle is known outside, so that it cannot be replaced.
    is_pinned: bool,
    settled_ticks: Option<[u64; 2]>,
}

/// The native event that tells whether a command has run. While this lives, no list signals that event again.
pub enum Native<'a> {
    Own(&'a ze::Event),
    StandIn(Event),
}

impl Deref for Native<'_> {
    type Target = ze::Event;

    #[inline]
    fn deref(&self) -> &ze::Event {
        match self {
            Self::Own(native) => native,
            Self::StandIn(event) => event.own_native(),
        }
    }
}

impl Event {
    /// [Flush](Self::flush) the event before anything waits on this.
    #[inline]
    pub fn native(&self) -> Native<'_> {
        self.stand_in().map_or(Native::Own(self.own_native()), Native::StandIn)
    }

    /// Whether its command ran inside a recorded list.
    #[inline]
    pub fn has_stand_in(&self) -> bool {
        self.0.stand_in.is_set.load(Acquire)
    }

    /// The event that answers for this one. It has no stand-in itself.
    #[inline]
    pub fn stand_in(&self) -> Option<Self> {
        if self.has_stand_in() { self.find_stand_in() } else { None }
    }

    #[inline(never)]
    fn find_stand_in(&self) -> Option<Self> {
        let event = self.0.stand_in.stand_in.lock().as_ref()?.event.clone();
        event.stand_in().or(Some(event))
    }

    /// To be called before the event counts as sent.
    pub fn set_stand_in(&self, event: Self) {
        let slot = &self.0.stand_in;
        *slot.stand_in.lock() = Some(StandIn { event, is_pinned: false, settled_ticks: None });
        slot.is_set.store(true, Release);
    }

    #[cold]
    pub(crate) fn clear_stand_in(&self) {
        self.0.stand_in.is_set.store(false, Release);
        *self.0.stand_in.stand_in.lock() = None;
    }

    /// Makes [`native`](Self::native) the same event for as long as this one lives.
    pub fn pin(&self) {
        if let Some(event) = self.stand_in()
            && let Some(stand_in) = &mut *self.0.stand_in.stand_in.lock()
            && !stand_in.is_pinned
        {
            (stand_in.event, stand_in.is_pinned) = (event, true);
        }
    }

    /// Lets go of the stand-in of a command that has run, unless that is pinned. `signalled` takes its place.
    pub fn settle(&self, signalled: &Self) -> Result<()> {
        // With only the caller's reference, nobody can ask again.
        if self.reference_count() == 1 {
            self.clear_stand_in();
            return Ok(());
        }
        let ticks = self.is_timed().then(|| self.ticks()).transpose()?;
        if let Some(stand_in) = self.0.stand_in.stand_in.lock().as_mut().filter(|it| !it.is_pinned) {
            (stand_in.event, stand_in.settled_ticks) = (signalled.clone(), ticks);
        }
        Ok(())
    }

    /// The device's timer when the command of a complete, timed event started and ended.
    pub(crate) fn ticks(&self) -> Result<[u64; 2]> {
        if self.has_stand_in()
            && let Some(stand_in) = &*self.0.stand_in.stand_in.lock()
        {
            return stand_in.settled_ticks.map_or_else(|| stand_in.event.own_native().ticks(), Ok);
        }
        self.own_native().ticks()
    }
}
