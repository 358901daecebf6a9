//! The lanes of one context, as every context can see them.
//!
//! Other contexts reach this, but never the engine that owns it. So the thread that releases a context is always
//! the one that waits for its work.
//!
//! A lane is *active* from its next command until it is [parked](super::parked). Fences and flushes visit only the
//! active ones, so that their cost does not grow with the number of queues.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use level_zero::Result;
use threading::{Mutex, rank};

use super::fence::Fence;
use super::parked::ParkedPoints;
use super::retirement::Retired;
use crate::lane::{ActiveLanes, Lane};

/// Visiting this many lanes costs less than parking them would.
const MAX_ACTIVE: usize = 8;

static CONTEXTS: Mutex<Vec<Weak<InFlight>>, rank::Contexts> = Mutex::new(Vec::new());

#[derive(Default)]
struct Lanes {
    /// Those of queues and those in the cache, by the id of their timeline.
    all: BTreeMap<u64, Arc<Lane>>,
    /// Each with its last point when the previous fence was taken.
    active: Vec<(Arc<Lane>, u64)>,
    /// False if no parked point is pending.
    any_parked: bool,
}

impl Lanes {
    fn deactivate(&mut self, lane: &Arc<Lane>) {
        // Lanes are mostly parked in reverse order, which keeps this search short.
        if let Some(index) = self.active.iter().rposition(|(other, _)| Arc::ptr_eq(other, lane)) {
            self.active.swap_remove(index);
        }
    }
}

#[derive(Default)]
pub(crate) struct InFlight {
    lanes: Mutex<Lanes, rank::Lanes>,
    parked: Arc<ParkedPoints>,
    pub retired: Retired,
}

impl ActiveLanes for InFlight {
    fn activate(&self, id: u64) {
        let lanes = &mut *self.lanes.lock();
        lanes.active.extend(lanes.all.get(&id).map(|lane| (lane.clone(), 0)));
    }
}

impl InFlight {
    pub fn register() -> Arc<Self> {
        let (new, mut contexts) = (Arc::default(), CONTEXTS.lock());
        contexts.retain(|context| context.strong_count() > 0);
        contexts.push(Arc::downgrade(&new));
        new
    }

    pub(super) fn all() -> Vec<Arc<Self>> {
        CONTEXTS.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn lanes(&self) -> Vec<Arc<Lane>> {
        self.lanes.lock().all.values().cloned().collect()
    }

    fn active_lanes(&self) -> Vec<Arc<Lane>> {
        self.lanes.lock().active.iter().map(|(lane, _)| lane.clone()).collect()
    }

    /// The lanes of every context.
    pub fn lanes_of_all() -> impl Iterator<Item = Arc<Lane>> {
        Self::all().into_iter().flat_map(|context| context.lanes())
    }

    pub fn add(&self, lane: &Arc<Lane>) {
        self.lanes.lock().all.insert(lane.timeline.id, lane.clone());
        if lane.is_shared() {
            lane.lock().activate();
        }
    }

    /// Ends lanes whose work has run.
    pub fn close(self: &Arc<Self>, lanes: &[Arc<Lane>]) {
        for lane in lanes.iter().rev() {
            lane.close();
            let mut listed = self.lanes.lock();
            listed.all.remove(&lane.timeline.id);
            listed.deactivate(lane);
        }
        // Intel's driver gives the counter of a destroyed list to the next one, which starts it from 0. Another
        // lane's wait for the old value would never end, so the list lives until such waits have passed.
        for lane in lanes {
            let waiters = if lane.timeline.is_awaited_elsewhere() { Self::all() } else { vec![self.clone()] };
            for context in waiters {
                let fence = context.fence();
                if fence.poll() != Ok(true) {
                    context.retired.push(fence, Box::new(lane.clone()));
                }
            }
        }
    }

    #[inline]
    pub fn fence(&self) -> Fence {
        let mut lanes = self.lanes.lock();
        let mut fence = Fence::of(lanes.active.iter().map(|(lane, _)| lane));
        if lanes.any_parked {
            lanes.any_parked = fence.add_parked(&self.parked);
        }
        if lanes.active.len() > MAX_ACTIVE {
            let quiet = quiet_lanes(&mut lanes.active);
            drop(lanes);
            // A lane that is in use or fails stays active.
            quiet.iter().for_each(|lane| _ = lane.try_park(|point| self.park(lane, point)));
        }
        fence
    }

    /// Has each lane make a check before its next command, and says whether all work has run. It never blocks.
    pub(super) fn stop_if_idle(&self) -> bool {
        // A lane that is not active makes that check anyway.
        self.active_lanes().iter().all(|lane| lane.try_ask_for_check()) && self.fence().poll() == Ok(true)
    }

    /// Called with the lane locked, so that it cannot take a command meanwhile.
    fn park(&self, lane: &Arc<Lane>, point: u64) {
        let mut lanes = self.lanes.lock();
        lanes.deactivate(lane);
        if !lane.timeline.is_known_complete(point) {
            self.parked.push(lane, point);
            lanes.any_parked = true;
        }
    }

    /// Makes every lane but `except` send what it holds back, before a wait that the host may have to end. Lanes of
    /// any context can share a hardware ring, where a batch, barrier or marker that was sent later would be stuck
    /// behind that wait.
    #[inline(never)]
    pub fn flush_before_host_wait(&self, except: Option<&Lane>) -> Result<()> {
        Lane::hurry_downloads();
        // A failure in another context is left for that queue's next wait to report.
        Self::all()
            .iter()
            .filter(|other| !std::ptr::eq(&***other, self))
            .for_each(|other| _ = other.flush(None));
        except.map_or(Ok(()), Lane::flush_cache_for_all_events)?;
        self.flush(except)
    }

    fn flush(&self, except: Option<&Lane>) -> Result<()> {
        let lanes = self.active_lanes();
        for lane in lanes.iter().rev().filter(|lane| !except.is_some_and(|own| std::ptr::eq(own, &***lane))) {
            lane.send_with_marker()?;
            if lanes.len() > MAX_ACTIVE {
                lane.try_park(|point| self.park(lane, point))?;
            }
        }
        Ok(())
    }
}

/// The lanes that have taken no command since the previous call, last first.
#[cold]
fn quiet_lanes(active: &mut [(Arc<Lane>, u64)]) -> Vec<Arc<Lane>> {
    let if_quiet = |(lane, seen): &mut (Arc<Lane>, u64)| {
        let before = std::mem::replace(seen, lane.timeline.submitted());
        (before == *seen).then(|| lane.clone())
    };
    active.iter_mut().rev().filter_map(if_quiet).collect()
}
