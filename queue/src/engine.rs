//! The engine of one context: it makes and ends lanes, and lets each wait for the events of any other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use event_pool::{Event, Provider, WaitMode};
use level_zero::{Context, Device, List, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::bridge::Bridges;
use crate::cache::{LaneCache, LaneKind};
use crate::lane::Lane;
use crate::ledger::Ledger;
use crate::track::Sharing;
use crate::{Fence, Mode, Observer, Submission, discard};

/// A wait that cannot be reported is tried this often before its work is given up for lost.
const WAIT_ATTEMPTS: usize = 3;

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
    cache: LaneCache,
    bridges: Mutex<Bridges>,
    pub ledger: Arc<Ledger>,
}

impl Engine {
    pub fn new(context: Arc<Context>, options: EngineOptions) -> Self {
        Self(Arc::new(Shared {
            options,
            provider: Arc::new(Provider::new(context, options.event_header)),
            cache: LaneCache::default(),
            bridges: Mutex::default(),
            ledger: Ledger::open(),
        }))
    }

    pub fn events(&self) -> &Provider {
        &self.0.provider
    }

    /// All work that is in flight now.
    #[inline]
    pub fn fence(&self) -> Fence {
        self.0.ledger.fence()
    }

    /// Drops `value` once all work that is in flight now has run. This is why a command need not keep its
    /// kernel or its memory alive. `value` must not keep this engine alive.
    pub fn retire(&self, value: impl Send + 'static) {
        let fence = self.fence();
        if fence.is_empty() { discard(value) } else { self.0.ledger.retire_behind(fence, Box::new(value)) }
    }

    /// To be called before a wait that only something outside can end, unless it is a foreign event's:
    /// nothing that is held back may be sent behind it.
    pub fn send_ahead(&self) -> Result<()> {
        self.0.send_ahead(None)
    }

    /// Drops what was [retired](Self::retire) and is no longer in use.
    pub fn reap(&self) {
        self.0.ledger.reap(usize::MAX);
    }

    /// Waits until no command uses any of these foreign events. One that was reset sooner could keep a
    /// command waiting for ever. It may also wait for later work of the lanes that used them.
    pub fn wait_for_users(&self, events: &[Event]) -> Result<()> {
        let addresses: BTreeSet<_> = events.iter().map(Event::as_raw).collect();
        let wanted = |event: &Event| addresses.contains(&event.as_raw());
        let (lanes, stand_ins) =
            (self.0.ledger.lanes.read().clone(), self.0.bridges.lock().stand_ins(wanted));
        stand_ins.iter().try_for_each(Event::wait)?;
        Fence::at(lanes.into_iter().filter_map(|lane| lane.last_use(wanted).map(|point| (lane, point))))
            .wait()
    }

    /// Drops `event`, and with it the reference of every lane that is done with it. Lanes otherwise keep
    /// theirs until they next look at their progress. It waits for no command.
    #[cold]
    pub fn let_go_of(event: Event) {
        let lanes = Ledger::all_lanes().take_while(|_| event.reference_count() > 1);
        lanes.for_each(|lane| lane.let_go_of(&event));
    }

    /// To be called before shared memory is allocated, which does not go with all copy offload.
    pub fn prepare_for_shared_memory() -> Result<()> {
        static PREPARED: AtomicBool = AtomicBool::new(false);
        if !PREPARED.load(Acquire) {
            level_zero::expect_shared_memory();
            let all = Ledger::all_lanes().try_fold(true, |all, lane| Ok(lane.make_offload_safe()? && all))?;
            PREPARED.fetch_or(all, Release);
        }
        Ok(())
    }

    /// Waits for all work on `device` and its parts, in every context.
    pub fn finish_device(device: &'static Device) -> Result<()> {
        let within =
            |part| std::iter::successors(Some(part), |part: &&Device| part.parent).any(|part| part == device);
        let mut lanes = Ledger::all_lanes().filter(|lane| within(lane.timeline.device));
        lanes.try_for_each(|lane| lane.finish(WaitMode::Spin))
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
        let lane = self.add_lane(kind.device, list, kind.mode, Sharing::Private)?;
        // The first shared memory may have come before the lane was listed.
        lane.make_offload_safe().inspect_err(|_| self.remove_lane(&lane))?;
        Ok(lane)
    }

    pub fn add_lane(
        &self,
        device: &'static Device,
        list: List,
        mode: Mode,
        sharing: Sharing,
    ) -> Result<Arc<Lane>> {
        Lane::new(self, device, list, mode, sharing)
            .inspect(|lane| self.ledger.lanes.write().push(lane.clone()))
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
        self.ledger.lanes.write().retain(|other| !Arc::ptr_eq(other, lane));
        self.close_lane(lane);
    }

    /// Takes leave of a lane whose work has run and that is no longer listed.
    fn close_lane(&self, lane: &Arc<Lane>) {
        lane.close();
        // Intel's driver gives the counter of a destroyed list to the next one, which starts it from 0. A wait
        // for it that another lane has yet to reach would never end.
        let waiters =
            if lane.timeline.is_awaited_elsewhere() { Ledger::all() } else { vec![self.ledger.clone()] };
        for ledger in waiters {
            let fence = ledger.fence();
            if fence.poll() != Ok(true) {
                ledger.retire_behind(fence, Box::new(lane.clone()));
            }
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
            self.send_ahead(Some(lane))?;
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

    /// To be called before a wait that the host may have to end. Lanes of any context can share a hardware
    /// ring, where a batch, barrier or marker that was sent after that wait would be stuck behind it. `except` keeps its own
    /// order.
    #[inline(never)]
    pub fn send_ahead(&self, except: Option<&Lane>) -> Result<()> {
        for ledger in Ledger::all().iter().filter(|ledger| !Arc::ptr_eq(ledger, &self.ledger)) {
            // A failure leaves them for their own queue's next wait, which reports it.
            ledger.lanes.read().iter().for_each(|lane| _ = lane.send_ahead());
        }
        let lanes = self.ledger.lanes.read();
        let mut others = lanes.iter().filter(|lane| !except.is_some_and(|own| std::ptr::eq(own, &***lane)));
        others.try_for_each(|lane| lane.send_ahead())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // They stay listed meanwhile, so that another context keeps what they still wait for.
        let lanes = self.ledger.lanes.read().clone();
        lanes.iter().for_each(|lane| drain(lane));
        self.ledger.lanes.write().clear();
        lanes.iter().for_each(|lane| self.close_lane(lane));
        self.ledger.reap(usize::MAX);
    }
}
