//! All the lanes of one context, and what waits for them to pass before it is destroyed.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use event_pool::{Event, Provider, Timeline, WaitMode};
use level_zero::{Context, Device, List, Result};
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;

use crate::bridge::Bridges;
use crate::cache::{LaneCache, LaneKind};
use crate::lane::Lane;
use crate::track::Sharing;
use crate::{Fence, Mode, Observer, Submission};

/// Each retirement destroys up to this many earlier ones, so that a backlog shrinks and no call pays for
/// all of it.
const REAPED_PER_RETIREMENT: usize = 8;
/// A batch that nobody waits for is sent once this many retirements are held up behind it.
const BACKLOG_THAT_SENDS: usize = 1024;
/// A wait that cannot be reported is tried this often before its work is given up for lost.
const WAIT_ATTEMPTS: usize = 3;

static ENGINES: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub struct EngineOptions {
    /// Word 0 of every event.
    pub event_header: usize,
    /// False sends the driver every wait and barrier as it was asked for.
    pub elide: bool,
    pub observer: Option<&'static dyn Observer>,
}

/// Dropping the last clone, and the last queue, waits for all work.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub options: EngineOptions,
    pub provider: Arc<Provider>,
    /// Those of queues and those in the cache.
    lanes: RwLock<Vec<Arc<Lane>>>,
    cache: LaneCache,
    bridges: Mutex<Bridges>,
    retired: Mutex<VecDeque<(Fence, Box<dyn Send>)>>,
    any_retired: AtomicBool,
}

impl Engine {
    pub fn new(context: Arc<Context>, options: EngineOptions) -> Self {
        let shared = Arc::new(Shared {
            options,
            provider: Arc::new(Provider::new(context, options.event_header)),
            lanes: RwLock::default(),
            cache: LaneCache::default(),
            bridges: Mutex::default(),
            retired: Mutex::default(),
            any_retired: AtomicBool::new(false),
        });
        let mut engines = ENGINES.lock();
        engines.retain(|engine| engine.strong_count() > 0);
        engines.push(Arc::downgrade(&shared));
        Self(shared)
    }

    pub fn events(&self) -> &Provider {
        &self.0.provider
    }

    /// All work that is in flight now.
    #[inline]
    pub fn fence(&self) -> Fence {
        Fence::of(&*self.0.lanes.read())
    }

    /// Drops `value` once all work that is in flight now has run. This is why a command need not keep its
    /// kernel or its memory alive. `value` must not keep this engine alive.
    pub fn retire(&self, value: impl Send + 'static) {
        let fence = self.fence();
        if !fence.is_empty() {
            self.0.retire_behind(fence, Box::new(value));
        }
    }

    /// To be called before a wait that only something outside can end, unless it is a foreign event's: no
    /// barrier that is held back may be sent behind it.
    pub fn send_barriers(&self) -> Result<()> {
        self.0.send_barriers(None)
    }

    /// Drops what was [retired](Self::retire) and is no longer in use.
    pub fn reap(&self) {
        self.0.reap(usize::MAX);
    }

    /// Waits until no command uses any of these foreign events. One that was reset sooner could keep a
    /// command waiting for ever. It may also wait for later work of the lanes that used them.
    pub fn wait_for_users(&self, events: &[Event]) -> Result<()> {
        let addresses: BTreeSet<_> = events.iter().map(Event::as_raw).collect();
        let wanted = |event: &Event| addresses.contains(&event.as_raw());
        let (lanes, stand_ins) = (self.0.lanes.read().clone(), self.0.bridges.lock().stand_ins(wanted));
        stand_ins.iter().try_for_each(Event::wait)?;
        Fence::at(lanes.into_iter().filter_map(|lane| lane.last_use(wanted).map(|point| (lane, point))))
            .wait()
    }

    /// Waits for all work on `device` and its parts, in every context.
    pub fn finish_device(device: &'static Device) -> Result<()> {
        let engines: Vec<_> = ENGINES.lock().iter().filter_map(Weak::upgrade).collect();
        let within =
            |part| std::iter::successors(Some(part), |part: &&Device| part.parent).any(|part| part == device);
        for engine in engines {
            let lanes = engine.lanes.read().clone();
            let mut lanes = lanes.iter().filter(|lane| within(lane.timeline.device));
            lanes.try_for_each(|lane| lane.finish(WaitMode::Spin))?;
        }
        Ok(())
    }
}

/// Waits for a lane on behalf of nobody who could be told of a failure.
fn drain(lane: &Lane) {
    (0..WAIT_ATTEMPTS).find(|_| lane.finish(WaitMode::Spin).is_ok());
}

impl Shared {
    pub fn take_lane(&self, kind: LaneKind) -> Result<Arc<Lane>> {
        if let Some(lane) = self.cache.take(kind) {
            return Ok(lane);
        }
        let list = List::immediate(&self.provider.context, kind.device, kind.list)?;
        self.add_lane(kind.device, list, kind.mode, Sharing::Private)
    }

    pub fn add_lane(
        &self,
        device: &'static Device,
        list: List,
        mode: Mode,
        sharing: Sharing,
    ) -> Result<Arc<Lane>> {
        Lane::new(self, device, list, mode, sharing).inspect(|lane| self.lanes.write().push(lane.clone()))
    }

    /// Takes back the lane of a queue that is going.
    pub fn put_lane(&self, kind: LaneKind, lane: &Arc<Lane>) {
        // Asking also sends what the lane holds back, and prints the device's output if it is idle.
        if !lane.is_shared() && lane.is_idle().is_ok() {
            self.cache.put(kind, lane.clone()).iter().for_each(|surplus| self.remove_lane(surplus));
        } else {
            // Whoever else has the list may destroy it as soon as the queue is gone.
            drain(lane);
            self.remove_lane(lane);
        }
    }

    fn remove_lane(&self, lane: &Arc<Lane>) {
        self.lanes.write().retain(|other| !Arc::ptr_eq(other, lane));
        lane.timeline.note_synchronized(Timeline::END);
        // Intel's driver gives the counter of a destroyed list to the next one, which starts it from 0. A wait
        // for it that another lane has yet to reach would never end.
        let fence = Fence::of(&*self.lanes.read());
        if fence.poll() != Ok(true) {
            self.retire_behind(fence, Box::new(lane.clone()));
        }
    }

    /// Submits to `lane`, whatever the waits are.
    #[inline(always)]
    pub fn submit(&self, lane: &Lane, submission: &Submission<'_>) -> Result<Option<Event>> {
        if submission.waits.iter().all(|event| lane.is_ready_for(event)) {
            lane.submit(submission)
        } else {
            self.reach_and_submit(lane, submission)
        }
    }

    #[inline(never)]
    fn reach_and_submit(&self, lane: &Lane, submission: &Submission<'_>) -> Result<Option<Event>> {
        lane.submit(&Submission { waits: &self.make_reachable(lane, submission.waits)?, ..*submission })
    }

    /// Calls `use_them` with `waits` in a form that `lane` [can reach](Lane::can_reach).
    #[inline(always)]
    pub fn reaching<R>(
        &self,
        lane: &Lane,
        waits: &[Event],
        use_them: impl FnOnce(&[Event]) -> Result<R>,
    ) -> Result<R> {
        let reachable;
        let waits = if waits.iter().all(|event| lane.is_ready_for(event)) {
            waits
        } else {
            reachable = self.make_reachable(lane, waits)?;
            &reachable[..]
        };
        use_them(waits)
    }

    #[inline(never)]
    fn make_reachable(&self, lane: &Lane, waits: &[Event]) -> Result<SmallVec<[Event; 4]>> {
        if waits.iter().any(|event| event.timeline().is_none()) {
            self.send_barriers(Some(lane))?;
        }
        let reach = |event: &Event| {
            if !lane.can_reach(event) {
                event.flush()?;
            }
            if lane.can_reach(event) || (self.options.elide && event.is_known_complete()) {
                return Ok(event.clone());
            }
            self.bridges.lock().reach(&self.provider, lane.timeline.device, event)
        };
        waits.iter().map(reach).collect()
    }

    /// To be called before a wait that the host may have to end. Lanes can share a hardware ring, where
    /// a barrier that was sent after that wait would be stuck behind it. `except` keeps its own order.
    pub fn send_barriers(&self, except: Option<&Lane>) -> Result<()> {
        let lanes = self.lanes.read();
        let mut others = lanes.iter().filter(|lane| !except.is_some_and(|own| std::ptr::eq(own, &***lane)));
        others.try_for_each(|lane| lane.send_barriers())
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
            std::iter::from_fn(|| self.next_passed()).take(most).for_each(drop);
        }
    }

    #[inline(never)]
    fn next_passed(&self) -> Option<(Fence, Box<dyn Send>)> {
        let mut retired = self.retired.lock();
        let Some((fence, _)) = retired.front() else {
            *retired = VecDeque::new();
            self.any_retired.store(false, Relaxed);
            return None;
        };
        fence.poll().unwrap_or(false).then(|| retired.pop_front())?
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for lane in self.lanes.get_mut() {
            drain(lane);
            lane.timeline.note_synchronized(Timeline::END);
        }
    }
}
