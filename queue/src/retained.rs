//! The events that a lane keeps alive until the commands that use them have run.
//!
//! They have a lock of their own, so that a thread can release one while the lane's user is blocked in the driver.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use event_pool::{Event, Timeline};
use threading::{Mutex, rank};

/// The capacity that is kept after a burst.
const SPARE_CAPACITY: usize = 1024;

/// Each event with the point of its command, oldest first.
type Uses = VecDeque<(u64, Event)>;

#[derive(Default)]
pub(crate) struct RetainedEvents {
    uses: Mutex<Uses, rank::RetainedEvents>,
    count: AtomicUsize,
}

impl RetainedEvents {
    #[inline]
    pub fn len(&self) -> usize {
        self.count.load(Relaxed)
    }

    fn change(&self, change: impl FnOnce(&mut Uses)) {
        let mut uses = self.uses.lock();
        change(&mut uses);
        self.count.store(uses.len(), Relaxed);
    }

    #[inline(never)]
    pub fn add(&self, point: u64, event: &Event) {
        self.change(|uses| uses.push_back((point, event.clone())));
    }

    /// The last point whose command may still use an event that is `wanted`.
    pub fn last_use(&self, wanted: impl Fn(&Event) -> bool) -> Option<u64> {
        self.uses.lock().iter().rfind(|(_, event)| wanted(event)).map(|&(point, _)| point)
    }

    pub fn remove(&self, unwanted: impl Fn(&Event) -> bool) {
        self.change(|uses| uses.retain(|(_, event)| !unwanted(event)));
    }

    /// Releases up to `most` events whose commands are known to have run.
    pub fn release_complete(&self, timeline: &Timeline, most: usize) {
        self.change(|uses| {
            let complete = uses.iter().take(most).take_while(|(point, _)| timeline.is_known_complete(*point));
            uses.drain(..complete.count());
        });
    }

    pub fn clear(&self) {
        self.change(|uses| {
            uses.clear();
            uses.shrink_to(SPARE_CAPACITY);
        });
    }
}
