//! The part of a context's memory that its blocks and pools keep alive, and that other threads reach to give
//! freed memory back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use level_zero::{Allocation, Device};
use queue::{Fence, discard};
use threading::{Mutex, rank};

use super::foreign::{Foreign, Source};
use super::heap::{Heap, Slot, UnusedChunk};
use super::quarantine::{self, Effort, Freed, Quarantine};
use super::surplus::{self, Surplus};
use crate::config;

/// A free of at least this size asks the driver which earlier frees can be completed.
const POLLED_SIZE: usize = 1 << 20;

static CONTEXTS: Mutex<Vec<Weak<Shared>>, rank::Leaf> = Mutex::new(Vec::new());

pub struct Shared {
    pub native: Arc<level_zero::Context>,
    /// The distinct root devices of the context. The tiles of a root share its memory.
    pub roots: Vec<&'static Device>,
    pub heap: Mutex<Heap, rank::Heap>,
    /// What the program has finished with, or should have. Holding it only spares programs that have not, so
    /// past a bound the oldest is used again.
    pub finished: Quarantine,
    /// What the program may give up while commands use it: buffers, images and stream-ordered memory.
    pub in_use: Quarantine,
    pub surplus: Arc<Surplus>,
    pub foreign: Foreign,
    /// The address of the context's handle, which is all that an event knows of its context.
    pub handle: AtomicUsize,
}

/// The memory of every context.
pub fn contexts() -> Vec<Arc<Shared>> {
    CONTEXTS.lock().iter().filter_map(Weak::upgrade).collect()
}

/// Whether no context has a free to complete.
#[inline(always)]
pub fn all_frees_are_complete() -> bool {
    quarantine::all_are_empty() && surplus::all_are_empty()
}

/// Completes the frees whose work is done, in the contexts whose handle has a `chosen` address. Every wait and
/// every query of free memory calls this.
#[inline(always)]
pub fn reclaim_in(chosen: impl Fn(usize) -> bool) {
    if !all_frees_are_complete() {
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
        let (heap, (finished, in_use, surplus, handle)) =
            (Mutex::new(Heap::new(config::get().usm_limits)), Default::default());
        let shared = Arc::new(Self {
            native,
            roots,
            heap,
            finished,
            in_use,
            surplus,
            foreign: Foreign::new(),
            handle,
        });
        let mut contexts = CONTEXTS.lock();
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(&shared));
        shared
    }

    /// Visits all that the context has allocated from the driver, or has imported to a device.
    pub fn try_for_each_allocation(
        &self,
        visit: impl Fn(Source, &Allocation) -> level_zero::Result<()>,
    ) -> level_zero::Result<()> {
        self.heap.lock().chunks().try_for_each(|(place, chunk)| visit(Source::own(place), chunk))?;
        self.foreign.try_for_each_on_device(visit)
    }

    /// Any lock may be held.
    #[inline]
    pub fn release(&self, slot: Slot) {
        let chunk = self.heap.lock().release(slot);
        self.surplus.add_chunks(chunk);
    }

    #[inline(never)]
    pub fn give_back(&self, chunks: impl IntoIterator<Item = UnusedChunk>) {
        self.surplus.add_chunks(chunks);
        self.surplus.drain();
    }

    /// Puts `freed` in quarantine until `fence` has passed, and looks at earlier frees. It waits for no work, and
    /// succeeds whatever the driver says, since a queue will report its failure.
    #[inline(never)]
    pub fn hold(&self, fence: Fence, freed: Freed) {
        let is_large = freed.size() >= POLLED_SIZE;
        match freed {
            Freed::Stream(..) | Freed::Object(..) => self.in_use.push(fence, freed),
            _ => self.finished.push(fence, freed),
        }
        let is_over_bound = self.finished.is_over_bound(self.surplus.chunk_bytes());
        let _ = self.reclaim(if is_large || is_over_bound { Effort::Poll } else { Effort::Known });
        if is_over_bound {
            let waiting = self.surplus.chunk_bytes();
            // The chunks stay with us meanwhile, in case a command that is held or pending does name one.
            while let Some(freed) = self.finished.evict(waiting, self.surplus.keep_chunks()) {
                self.complete(freed);
            }
            self.surplus.drain();
        }
    }

    fn complete(&self, freed: Freed) {
        match freed {
            Freed::Block(slot) | Freed::Stream(slot, _) => self.release(slot),
            Freed::Native(value, _) => self.surplus.add(value),
            Freed::Object(value, _) => discard(value),
            Freed::Evicted(_) => {}
        }
    }

    /// Takes what it can out of quarantine, but not what other threads add meanwhile.
    pub fn reclaim(&self, effort: Effort) -> level_zero::Result<()> {
        let taken = [&self.finished, &self.in_use].into_iter().try_for_each(|quarantine| {
            let mut passed = (0..quarantine.len()).map_while(|_| quarantine.pop(effort).transpose());
            passed.try_for_each(|freed| freed.map(|freed| self.complete(freed)))
        });
        self.drain(effort);
        taken
    }

    pub fn drain(&self, effort: Effort) {
        if effort == Effort::Wait && !queue::is_in_host_task() {
            self.surplus.drain_and_wait();
        } else {
            self.surplus.drain();
        }
    }
}
