//! The lanes of one context, and what waits for them to pass before it is destroyed.
//!
//! Other contexts reach a ledger, but never its engine. So the thread that releases a context is always the
//! one that waits for its work.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use crate::lane::Lane;
use crate::{Fence, discard};

/// Each retirement destroys up to this many earlier ones, so that a backlog shrinks and no call pays for
/// all of it.
const REAPED_PER_RETIREMENT: usize = 8;
/// A batch that nobody waits for is sent once this many retirements are held up behind it.
const BACKLOG_THAT_SENDS: usize = 1024;

static LEDGERS: Mutex<Vec<Weak<Ledger>>> = Mutex::new(Vec::new());

type Retired = (Fence, Box<dyn Send>);

#[derive(Default)]
pub(crate) struct Ledger {
    /// Those of queues and those in the cache.
    pub lanes: RwLock<Vec<Arc<Lane>>>,
    retired: Mutex<VecDeque<Retired>>,
    any_retired: AtomicBool,
}

impl Ledger {
    pub fn open() -> Arc<Self> {
        let (ledger, mut ledgers) = (Arc::default(), LEDGERS.lock());
        ledgers.retain(|ledger| ledger.strong_count() > 0);
        ledgers.push(Arc::downgrade(&ledger));
        ledger
    }

    /// Those of every context.
    pub fn all() -> Vec<Arc<Self>> {
        LEDGERS.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The lanes of every context.
    pub fn all_lanes() -> impl Iterator<Item = Arc<Lane>> {
        Self::all().into_iter().flat_map(|ledger| ledger.lanes.read().clone())
    }

    #[inline]
    pub fn fence(&self) -> Fence {
        Fence::of(&*self.lanes.read())
    }

    pub fn retire_behind(&self, fence: Fence, value: Box<dyn Send>) {
        self.reap(REAPED_PER_RETIREMENT);
        let mut retired = self.retired.lock();
        retired.push_back((fence, value));
        self.any_retired.store(true, Relaxed);
        if retired.len().is_multiple_of(BACKLOG_THAT_SENDS) {
            let oldest = retired[0].0.clone();
            drop(retired);
            // A failure leaves the batch for its queue's next wait, which reports it.
            let _ = oldest.send();
        }
    }

    #[inline]
    pub fn reap(&self, most: usize) {
        if self.any_retired.load(Relaxed) {
            // Each is dropped with no lock held, as it may retire something in turn.
            std::iter::from_fn(|| self.next_passed()).take(most).for_each(|(_, value)| discard(value));
        }
    }

    #[inline(never)]
    fn next_passed(&self) -> Option<Retired> {
        let mut retired = self.retired.lock();
        let Some((fence, _)) = retired.front() else {
            *retired = VecDeque::new();
            self.any_retired.store(false, Relaxed);
            return None;
        };
        fence.poll().unwrap_or(false).then(|| retired.pop_front())?
    }
}
