//! What the queues of one context share. The [`Engine`] makes and ends lanes, lets each wait for the events of any
//! other, and destroys objects once the work that may use them has run.

mod command_list_cache;
mod cross_device;
mod fence;
mod in_flight;
mod met_waits;
mod parked;
mod retirement;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use event_pool::{Event, Provider, Sender, Timeline, WaitMode};
use level_zero::{Context, Device, ImmediateOptions, List, Result, SharedMemory};
use smallvec::SmallVec;
use threading::{Mutex, rank};

use self::command_list_cache::CommandListCache;
pub(crate) use self::command_list_cache::LaneKind;
use self::cross_device::CrossDevice;
pub use self::fence::Fence;
use self::in_flight::InFlight;
use crate::host_task::discard;
use crate::lane::{Lane, LaneOptions};
use crate::observer::Observer;
use crate::quiet::Quiet;
use crate::submission::{Signal, Submission};
use crate::submit::{self, Mode, SubmitOptions};

/// A wait whose failure cannot be reported is tried this often before its work is taken for lost.
const WAIT_ATTEMPTS: usize = 3;

#[derive(Clone, Copy)]
pub struct EngineOptions {
    /// Word 0 of every event.
    pub event_header: usize,
    /// False sends the driver every wait and barrier as it was asked for.
    pub elide: bool,
    /// The longest that a command may be held. With zero, only batched queues hold any.
    pub hold: Duration,
    pub observer: Option<&'static dyn Observer>,
}

/// Dropping the last clone, and the last queue, waits for all work.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub options: EngineOptions,
    pub provider: Arc<Provider>,
    cache: CommandListCache,
    cross_device: Mutex<CrossDevice, rank::CrossDevice>,
    pub in_flight: Arc<InFlight>,
}

impl Engine {
    pub fn new(context: Arc<Context>, options: EngineOptions) -> Self {
        Self(Arc::new(Shared {
            options,
            provider: Arc::new(Provider::new(context, options.event_header)),
            cache: CommandListCache::default(),
            cross_device: Mutex::default(),
            in_flight: InFlight::register(),
        }))
    }

    pub fn events(&self) -> &Provider {
        &self.0.provider
    }

    /// All work that is in flight now.
    #[inline]
    pub fn fence(&self) -> Fence {
        self.0.in_flight.fence()
    }

    /// Drops `value` once all work that is in flight now has run. This is why a command need not keep its
    /// kernel or its memory alive. `value` must not keep this engine alive.
    pub fn retire(&self, value: impl Send + 'static) {
        let fence = self.fence();
        if fence.is_empty() { discard(value) } else { self.0.in_flight.retired.push(fence, Box::new(value)) }
    }

    /// Drops what was [retired](Self::retire) and is no longer in use.
    pub fn reap(&self) {
        self.0.in_flight.retired.reap(usize::MAX);
    }

    /// Has every lane of every context send what it holds back. To be called before a wait that only the host can end is
    /// appended, unless that is a wait on a foreign event, and before a native object is given out that they may use.
    pub fn flush_all(&self) -> Result<()> {
        self.0.in_flight.flush_before_host_wait(None)
    }

    /// Waits until no command uses any of these foreign events. One that was reset sooner could keep a
    /// command waiting for ever. It may also wait for later work of the lanes that used them.
    pub fn wait_for_users(&self, events: &[Event]) -> Result<()> {
        let addresses: BTreeSet<_> = events.iter().map(Event::as_raw).collect();
        let wanted = |event: &Event| addresses.contains(&event.as_raw());
        let lanes = self.0.in_flight.lanes();
        let proxies = self.0.cross_device.lock().proxies(wanted);
        proxies.iter().try_for_each(Event::wait)?;
        let last_use = |lane: Arc<Lane>| lane.retained.last_use(wanted).map(|point| (lane, point));
        Fence::at(lanes.into_iter().filter_map(last_use)).wait()
    }

    /// Drops `event`, and with it the reference of every lane that is done with it. Lanes otherwise keep
    /// theirs until they next check their progress. It waits for no command.
    #[cold]
    pub fn release_event(event: Event) {
        let lanes = InFlight::lanes_of_all().take_while(|_| event.reference_count() > 1);
        lanes.for_each(|lane| lane.release_event(&event));
    }

    /// To be called before shared memory is allocated, because some copy offload is not safe beside it.
    pub fn prepare_for_shared_memory() -> Result<()> {
        static PREPARED: AtomicBool = AtomicBool::new(false);
        if !PREPARED.load(Acquire) {
            level_zero::expect_shared_memory();
            InFlight::lanes_of_all().try_for_each(|lane| lane.prepare_for_shared_memory())?;
            PREPARED.store(true, Release);
        }
        Ok(())
    }

    /// To be called before the program is given a block of shared memory. The result has to be kept until that is freed.
    pub fn count_shared_memory() -> Result<SharedMemory> {
        let (is_first, counted) = (!SharedMemory::is_alive(), SharedMemory::count());
        submit::prepare_for_shared_memory()?;
        if is_first {
            // Batched lanes have holders of their own.
            let may_migrate = |lane: &Arc<Lane>| {
                lane.timeline.is_holding() && lane.timeline.device.capabilities.migrates_shared_memory
            };
            InFlight::lanes_of_all().filter(may_migrate).try_for_each(|lane| lane.send())?;
        }
        Ok(counted)
    }

    /// Keeps new work from the driver while the result lives. `None` if any context may have work that has not run. It
    /// never blocks.
    pub fn quiet_if_idle() -> Option<Quiet> {
        let quiet = Quiet::begin();
        InFlight::all().iter().all(|context| context.stop_if_idle()).then_some(quiet)
    }

    /// Waits for all work on `device` and its parts, in every context.
    pub fn finish_device(device: &'static Device) -> Result<()> {
        let within =
            |part| std::iter::successors(Some(part), |part: &&Device| part.parent).any(|part| part == device);
        let mut lanes = InFlight::lanes_of_all().filter(|lane| within(lane.timeline.device));
        lanes.try_for_each(|lane| lane.finish_with_barrier(WaitMode::Configured))
    }
}

/// Waits for a lane when there is no caller to tell of a failure.
fn drain(lane: &Lane) {
    (0..WAIT_ATTEMPTS).find(|_| lane.finish(WaitMode::Configured).is_ok());
}

impl Shared {
    pub fn take_lane(&self, kind: LaneKind) -> Result<Arc<Lane>> {
        if let Some(lane) = self.cache.take(kind) {
            return Ok(lane);
        }
        let list = List::immediate(&self.provider.context, kind.device, kind.list)?;
        Ok(self.add_lane(kind.device, list, kind.mode, Some(kind.list)))
    }

    /// `made_with` is `None` for a list that was made elsewhere.
    pub fn add_lane(
        &self,
        device: &'static Device,
        list: List,
        mode: Mode,
        made_with: Option<ImmediateOptions>,
    ) -> Arc<Lane> {
        let EngineOptions { elide, hold, observer, .. } = self.options;
        let context = Arc::downgrade(&self.in_flight);
        let options = LaneOptions {
            context,
            submit: SubmitOptions { mode, hold, list: made_with, observer },
            adopted: made_with.is_none(),
            elide,
        };
        let lane = Lane::new(&self.provider, device, list, options);
        self.in_flight.add(&lane);
        lane
    }

    /// Takes back the lane of a queue that is being dropped.
    pub fn put_lane(&self, kind: LaneKind, lane: &Arc<Lane>) {
        // The query also sends what the lane holds back, and prints the device's output if the lane is idle.
        if !lane.is_shared()
            && let Ok(is_idle) = lane.is_idle()
        {
            lane.drop_folded_waits(|_| true);
            self.in_flight.close(&self.cache.put(kind, lane.clone(), is_idle));
        } else {
            // Whoever else has the list may destroy it as soon as the queue is gone.
            drain(lane);
            self.in_flight.close(std::slice::from_ref(lane));
        }
    }

    #[inline(always)]
    pub fn submit(&self, lane: &Lane, submission: &Submission<'_>) -> Result<Option<Event>> {
        self.with_usable_waits(
            lane,
            submission.waits,
            #[inline(always)]
            |waits| lane.lock().submit(&Submission { waits, ..*submission }),
        )
    }

    #[inline(always)]
    pub fn barrier(&self, lane: &Arc<Lane>, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        self.with_usable_waits(
            lane,
            waits,
            #[inline(always)]
            |waits| lane.barrier(waits, signal),
        )
    }

    /// Calls `submit` with `waits` in a form that `lane` [can wait for](Lane::can_wait_for).
    #[inline(always)]
    pub fn with_usable_waits<R>(
        &self,
        lane: &Lane,
        waits: &[Event],
        submit: impl FnOnce(&[Event]) -> Result<R>,
    ) -> Result<R> {
        lane.signal_others_barrier_event();
        let is_usable =
            |event: &Event| event.timeline().is_some() && !event.is_join() && lane.can_wait_for(event);
        let usable;
        submit(if waits.iter().all(is_usable) {
            waits
        } else {
            usable = self.make_usable(lane, waits)?;
            &usable
        })
    }

    /// Has other lanes send the commands that signal `waits`. It replaces joins by their parts, and events of devices that
    /// `lane` cannot access by proxies.
    #[inline(never)]
    fn make_usable(&self, lane: &Lane, waits: &[Event]) -> Result<SmallVec<[Event; 4]>> {
        if waits.iter().any(|event| event.timeline().is_none()) {
            self.in_flight.flush_before_host_wait(Some(lane))?;
        }
        let usable = |event: &Event| {
            if !lane.can_wait_for(event) {
                event.flush()?;
            }
            if lane.can_wait_for(event) || (self.options.elide && event.is_known_complete()) {
                return Ok(event.clone());
            }
            self.cross_device.lock().event_for(&self.provider, lane.timeline.device, event)
        };
        let mut all = SmallVec::new();
        for event in waits {
            if !event.is_join() {
                all.push(usable(event)?);
                continue;
            }
            for part in event.parts() {
                if event.timeline().is_some_and(Timeline::is_awaited_elsewhere) {
                    part.timeline().inspect(|timeline| timeline.note_awaited_elsewhere());
                }
                all.push(usable(&part)?);
            }
        }
        Ok(all)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // The lanes stay listed while they drain, so that another context keeps what they still wait for.
        let lanes = self.in_flight.lanes();
        lanes.iter().for_each(|lane| drain(lane));
        self.in_flight.close(&lanes);
        submit::forget_context(&self.provider);
        self.in_flight.retired.reap(usize::MAX);
    }
}
