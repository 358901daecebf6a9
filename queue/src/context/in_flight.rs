//! The lanes of one context, as every context can see them.
//!
//! Other contexts reach this, but never the engine that owns it. So the thread that releases a context is always
//! the one that waits for its work.

use std::sync::{Arc, Weak};

use level_zero::Result;
use threading::{Mutex, RwLock, rank};

use super::fence::Fence;
use super::retirement::Retired;
use crate::lane::Lane;

static CONTEXTS: Mutex<Vec<Weak<InFlight>>, rank::Contexts> = Mutex::new(Vec::new());

#[derive(Default)]
pub(crate) struct InFlight {
    /// Those of queues and those in the cache.
    lanes: RwLock<Vec<Arc<Lane>>, rank::Lanes>,
    pub retired: Retired,
}

impl InFlight {
    pub fn register() -> Arc<Self> {
        let (new, mut contexts) = (Arc::default(), CONTEXTS.lock());
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(&new));
        new
    }

    fn all() -> Vec<Arc<Self>> {
        CONTEXTS.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn lanes(&self) -> Vec<Arc<Lane>> {
        self.lanes.read().clone()
    }

    /// The lanes of every context.
    pub fn lanes_of_all() -> impl Iterator<Item = Arc<Lane>> {
        Self::all().into_iter().flat_map(|context| context.lanes())
    }

    pub fn add(&self, lane: &Arc<Lane>) {
        self.lanes.write().push(lane.clone());
    }

    pub fn remove(&self, lane: &Arc<Lane>) {
        self.lanes.write().retain(|other| !Arc::ptr_eq(other, lane));
    }

    /// Ends a lane whose work has run.
    pub fn close(self: &Arc<Self>, lane: &Arc<Lane>) {
        self.remove(lane);
        lane.close();
        // Intel's driver gives the counter of a destroyed list to the next one, which starts it from 0. Another
        // lane's wait for the old value would never end, so the list lives until such waits have passed.
        let waiters = if lane.timeline.is_awaited_elsewhere() { Self::all() } else { vec![self.clone()] };
        for context in waiters {
            let fence = context.fence();
            if fence.poll() != Ok(true) {
                context.retired.push(fence, Box::new(lane.clone()));
            }
        }
    }

    #[inline]
    pub fn fence(&self) -> Fence {
        Fence::of(&*self.lanes.read())
    }

    /// Makes every lane but `except` send what it holds back, before a wait that the host may have to end. Lanes of
    /// any context can share a hardware ring, where a batch, barrier or marker that was sent later would be stuck
    /// behind that wait.
    #[inline(never)]
    pub fn flush_before_host_wait(&self, except: Option<&Lane>) -> Result<()> {
        for other in Self::all().iter().filter(|other| !std::ptr::eq(&***other, self)) {
            // A failure there is left for that queue's next wait to report.
            other.lanes().iter().for_each(|lane| _ = lane.send_with_marker());
        }
        let mut lanes =
            self.lanes().into_iter().filter(|lane| !except.is_some_and(|own| std::ptr::eq(own, &**lane)));
        lanes.try_for_each(|lane| lane.send_with_marker())
    }
}
