//! The part of a context's memory that its blocks and pools keep alive, and that other threads reach to give
//! freed memory back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use level_zero::Device;
use queue::{Fence, discard};
use threading::{Mutex, rank};

use super::heap::{Heap, Slot};
use super::quarantine::{self, Effort, Freed, Quarantine};
use crate::config;

static CONTEXTS: Mutex<Vec<Weak<Shared>>, rank::Leaf> = Mutex::new(Vec::new());

pub struct Shared {
    pub native: Arc<level_zero::Context>,
    /// The distinct root devices of the context. The tiles of a root share its memory.
    pub roots: Vec<&'static Device>,
    pub heap: Mutex<Heap, rank::Heap>,
    pub quarantine: Quarantine,
    /// The address of the context's handle, which is all that an event knows of its context.
    pub handle: AtomicUsize,
}

/// The memory of every context.
pub fn contexts() -> Vec<Arc<Shared>> {
    CONTEXTS.lock().iter().filter_map(Weak::upgrade).collect()
}

/// Completes the frees whose work is done, in the contexts whose handle has a `chosen` address. Every wait and
/// every query of free memory calls this.
#[inline(always)]
pub fn reclaim_in(chosen: impl Fn(usize) -> bool) {
    if !quarantine::all_are_empty() {
        poll_contexts(&chosen);
    }
}

#[cold]
#[inline(never)]
fn poll_contexts(chosen: &dyn Fn(usize) -> bool) {
    for shared in contexts().iter().filter(|shared| chosen(shared.handle.load(Relaxed))) {
        // A failure is its queue's to report.
        let _ = shared.reclaim(Effort::Poll);
    }
}

impl Shared {
    pub fn new(native: Arc<level_zero::Context>, roots: Vec<&'static Device>) -> Arc<Self> {
        let (heap, (quarantine, handle)) =
            (Mutex::new(Heap::new(config::get().usm_limits)), Default::default());
        let shared = Arc::new(Self { native, roots, heap, quarantine, handle });
        let mut contexts = CONTEXTS.lock();
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(&shared));
        shared
    }

    #[inline]
    pub fn release(&self, slot: Slot) {
        let chunk = self.heap.lock().release(slot);
        chunk.into_iter().for_each(discard);
    }

    /// Puts `freed` in quarantine until `fence` has passed, and looks at earlier frees with that `effort`. The
    /// free succeeds whatever the driver says here, since a queue will report its failure.
    #[inline(never)]
    pub fn hold(&self, fence: Fence, freed: Freed, effort: Effort) {
        self.quarantine.push(fence, freed);
        let _ = self.reclaim(effort);
        while self.quarantine.is_over_bound() && self.reclaim_one(Effort::Wait) == Ok(true) {}
    }

    fn reclaim_one(&self, effort: Effort) -> level_zero::Result<bool> {
        match self.quarantine.pop(effort)? {
            Some(Freed::Block(slot) | Freed::Stream(slot, _)) => self.release(slot),
            Some(Freed::Value(value, _)) => discard(value),
            None => return Ok(false),
        }
        Ok(true)
    }

    /// Takes what it can out of quarantine, but not what other threads add meanwhile.
    pub fn reclaim(&self, effort: Effort) -> level_zero::Result<()> {
        for _ in 0..self.quarantine.len() {
            if !self.reclaim_one(effort)? {
                break;
            }
        }
        Ok(())
    }
}
