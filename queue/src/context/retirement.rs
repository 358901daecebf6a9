//! Objects that were released while work was in flight, and are destroyed once it has run.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use threading::{Mutex, rank};

use super::fence::Fence;
use crate::host_task::discard;

/// Each retirement destroys up to this many earlier ones, so that a backlog shrinks and no call pays for
/// all of it.
const REAPED_PER_RETIREMENT: usize = 8;
/// A batch that nobody waits for is sent once this many retirements are held up behind it.
const BACKLOG_THAT_SENDS: usize = 1024;

type Entry = (Fence, Box<dyn Send>);

#[derive(Default)]
pub(crate) struct Retired {
    entries: Mutex<VecDeque<Entry>, rank::Retired>,
    any: AtomicBool,
}

impl Retired {
    /// Drops `value` some time after `fence` has passed.
    pub fn push(&self, fence: Fence, value: Box<dyn Send>) {
        self.reap(REAPED_PER_RETIREMENT);
        let mut entries = self.entries.lock();
        entries.push_back((fence, value));
        self.any.store(true, Relaxed);
        if entries.len().is_multiple_of(BACKLOG_THAT_SENDS) {
            let oldest = entries[0].0.clone();
            drop(entries);
            // A failure leaves the batch for its queue's next wait, which reports it.
            let _ = oldest.send();
        }
    }

    /// Drops up to `most` values whose fences have passed.
    #[inline]
    pub fn reap(&self, most: usize) {
        if self.any.load(Relaxed) {
            // Each is dropped with no lock held, because it may retire something in turn.
            std::iter::from_fn(|| self.pop_passed()).take(most).for_each(|(_, value)| discard(value));
        }
    }

    #[inline(never)]
    fn pop_passed(&self) -> Option<Entry> {
        let mut entries = self.entries.lock();
        let Some((fence, _)) = entries.front() else {
            *entries = VecDeque::new();
            self.any.store(false, Relaxed);
            return None;
        };
        fence.poll().unwrap_or(false).then(|| entries.pop_front())?
    }
}
