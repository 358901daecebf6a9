//! Events and their pools.
//!
//! A pool event is a cell that is 0 or 1. A counter-based event is a reference to a point on some list's
//! counter: a wait copies the reference, so the event may be signalled again or destroyed at any time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::*};

use level_zero_sys::*;
use parking_lot::Mutex;

use super::command::{Action, Command};
use super::shared_cells::SharedCells;
use super::usage::Usage;
use super::{device, host_cache, object};
use crate::config::CONFIG;
use crate::profile::Release as Driver;
use crate::referee::Rule;
use crate::schedule::{self, Cell, Point};
use crate::{INVALID, Result, clock, counters};

/// How long Intel's driver spins for timestamps that are not yet written, in nanoseconds.
const TIMESTAMP_SPIN: u64 = 5 * clock::NANOSECONDS_PER_SECOND;

/// When a command started and ended, in ticks.
#[derive(Default)]
pub struct Stamps([AtomicU64; 2]);

impl Stamps {
    pub fn start(&self) {
        self.0[0].store(clock::ticks(), Relaxed);
    }

    /// Takes at least a tick, as every command does on a GPU.
    pub fn end(&self) {
        let start = self.0[0].load(Relaxed);
        let end = std::iter::repeat_with(clock::ticks).find(|&now| now != start);
        self.0[1].store(end.unwrap_or(start), Relaxed);
    }

    pub fn get(&self) -> ze_kernel_timestamp_result_t {
        let [kernel_start, kernel_end] = [0, 1].map(|end| clock::as_kernel(self.0[end].load(Relaxed)));
        let both = ze_kernel_timestamp_data_t { kernelStart: kernel_start, kernelEnd: kernel_end };
        ze_kernel_timestamp_result_t { global: both, context: both }
    }
}

pub struct Pool {
    pub flags: ze_event_pool_flags_t,
    /// If its events are counter-based, the kinds of list that may signal them.
    pub counter_flags: Option<ze_event_counter_based_flags_t>,
    /// Which indices have an event.
    pub taken: Mutex<Vec<bool>>,
    /// The cells of its events, if other processes may open it.
    pub shared: Option<SharedCells>,
}
object!(Pool, _ze_event_pool_handle_t, EventPool);

pub struct Event {
    pub kind: Kind,
    pub timestamps: bool,
    /// How far the writes of the command that signals it have to be visible.
    scope: ze_event_scope_flags_t,
    /// The timestamps of the command that was last told to signal it.
    stamps: Mutex<Arc<Stamps>>,
    /// Its pool, and its index there.
    place: Option<(Arc<Pool>, u32)>,
}
object!(Event, _ze_event_handle_t, Event);

pub enum Kind {
    Flag(Flag),
    Counter(Counter),
}

pub struct Flag {
    cell: Arc<Cell>,
    /// Whether it will be signalled once everything submitted so far has run.
    armed: AtomicBool,
    usage: Arc<Usage>,
}

/// Ownership of a list's counter, shared by the list and the events that refer to it. A pending wait has no
/// share, so the counter can be destroyed under it.
pub struct Lease(Arc<Usage>);

impl Lease {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Usage::new(Rule::CounterInUse, "a list's counter")))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

pub struct Counter {
    pub flags: ze_event_counter_based_flags_t,
    state: AtomicU8,
    /// The card of the list that signals it.
    card: AtomicU32,
    /// Whether the command that signals it is a launch, and whether it is a barrier that the list skips.
    by_launch: AtomicBool,
    by_skipped_barrier: AtomicBool,
    point: Mutex<Option<Point>>,
    lease: Mutex<Option<Arc<Lease>>>,
    /// If other processes may open it, this says what it refers to, in place of `state` and `point`.
    pub shared: Option<SharedCells>,
}

/// The states of a [`Counter`]. `SEEN` lasts until it is signalled again, even if a regular list runs again.
const NEW: u8 = 0;
const BOUND: u8 = 1;
const SEEN: u8 = 2;

impl Kind {
    pub fn flag(cell: Arc<Cell>) -> Self {
        let usage = Usage::new(Rule::EventInUse, "a pool event");
        Self::Flag(Flag { cell, armed: false.into(), usage })
    }

    pub fn counter(flags: ze_event_counter_based_flags_t, shared: Option<SharedCells>) -> Self {
        let lists = ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE;
        let flags = if flags & lists == 0 { flags | ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE } else { flags };
        let state = if shared.is_some() { BOUND } else { NEW };
        let (card, by_launch, by_skipped_barrier, point, lease) = Default::default();
        Self::Counter(Counter {
            flags,
            state: state.into(),
            card,
            by_launch,
            by_skipped_barrier,
            point,
            lease,
            shared,
        })
    }
}

impl Counter {
    /// Makes it refer to `point`, on a list of `card`.
    pub fn bind(&self, point: Point, lease: &Arc<Lease>, card: u32) {
        *self.lease.lock() = Some(lease.clone());
        let mut bound = self.point.lock();
        *bound = Some(point);
        self.card.store(card, Relaxed);
        self.state.store(BOUND, Release);
    }

    /// What it refers to, unless nothing was ever told to signal it.
    fn point(&self) -> Option<Point> {
        self.shared.as_ref().map_or_else(|| self.point.lock().clone(), SharedCells::latest_signal)
    }

    fn synchronize(&self, timeout: u64) -> Result {
        let Some(point) = self.point() else { return Ok(()) };
        schedule::wait(&point, timeout)?;
        // Another thread may have signalled it again meanwhile.
        let bound = self.point.lock();
        if self.shared.is_none() && bound.as_ref() == Some(&point) {
            self.state.store(SEEN, Release);
        }
        Ok(())
    }
}

impl Event {
    pub fn new(
        kind: Kind,
        timestamps: bool,
        scope: ze_event_scope_flags_t,
        place: Option<(Arc<Pool>, u32)>,
    ) -> Self {
        Self { kind, timestamps, scope, stamps: Mutex::default(), place }
    }

    pub fn destroy(&self) {
        if let Kind::Flag(flag) = &self.kind {
            flag.usage.destroy();
        }
        if let Some((pool, index)) = &self.place {
            pool.taken.lock()[*index as usize] = false;
        }
    }

    /// Whether an appended signal or reset waits for the earlier commands of a list that is not in order.
    /// Without a scope or timestamps, Intel's driver makes it a plain store.
    pub fn write_stalls(&self) -> bool {
        self.scope != 0 || self.timestamps
    }

    fn stamps(&self) -> Arc<Stamps> {
        self.stamps.lock().clone()
    }

    /// Its timestamps, for a program that asks for them.
    pub fn recorded_stamps(&self) -> Result<Arc<Stamps>> {
        if !self.timestamps {
            return Rule::EventMisused.refuse(INVALID, "timestamps were asked of an event that records none");
        }
        Ok(self.stamps())
    }

    /// `zeEventHostSynchronize`, which never spins for timestamps and may flush the GPU's cache.
    #[inline]
    pub fn synchronize(&self, timeout: u64) -> Result {
        match &self.kind {
            Kind::Counter(counter) if host_cache::exists() && self.wait_flushes(counter) => {
                // The flush runs behind all that the list has been given, and the timeout does not apply to it.
                let flush = counter.point().as_ref().and_then(schedule::end_of_stream_with);
                host_cache::flushing(|| {
                    self.wait(timeout)?;
                    flush.map_or(Ok(()), |flush| schedule::wait(&flush, u64::MAX))
                })
            }
            _ => self.wait(timeout),
        }
    }

    fn wait_flushes(&self, counter: &Counter) -> bool {
        match CONFIG.release {
            Driver::V25_22 => self.timestamps,
            Driver::V25_31 => self.timestamps || counter.by_skipped_barrier.load(Relaxed),
            Driver::V26_27 => true,
        }
    }

    /// `zeEventQueryStatus`, which never flushes. For a timed launch the driver reads the timestamps in
    /// place of the counter, and spins until they are written.
    #[inline]
    pub fn query(&self) -> Result {
        let is_launch =
            |kind: &Kind| matches!(kind, Kind::Counter(counter) if counter.by_launch.load(Relaxed));
        if self.timestamps && is_launch(&self.kind) { self.await_timestamps() } else { self.wait(0) }
    }

    /// Intel's driver spins for the timestamps of a counter-based event, and only looks at a pool event.
    pub fn await_timestamps(&self) -> Result {
        match self.wait(0) {
            Err(ZE_RESULT_NOT_READY) if self.timestamps && self.cell().is_none() => {
                counters::BLOCKED_QUERIES.add(1);
                self.wait(TIMESTAMP_SPIN)
            }
            status => status,
        }
    }

    #[inline]
    fn wait(&self, timeout: u64) -> Result {
        match &self.kind {
            Kind::Flag(flag) if flag.cell.get() != 0 => Ok(()),
            Kind::Flag(flag) => schedule::wait(&flag.cell.at(1), timeout),
            Kind::Counter(counter) if counter.state.load(Acquire) != BOUND => Ok(()),
            Kind::Counter(counter) => counter.synchronize(timeout),
        }
    }

    /// The pool event behind an operation that counter-based events do not have.
    pub fn flag(&self, error: ze_result_t, operation: &str) -> Result<&Flag> {
        match &self.kind {
            Kind::Flag(flag) => Ok(flag),
            Kind::Counter(_) => {
                Rule::EventMisused.refuse(error, format_args!("{operation} of a counter-based event"))
            }
        }
    }

    pub fn host_signal(&self) -> Result {
        let flag = self.flag(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, "host signal")?;
        if self.timestamps {
            let stamps = self.stamps();
            stamps.start();
            stamps.end();
        }
        flag.raise();
        Ok(())
    }

    pub fn host_reset(&self) -> Result {
        let flag = self.flag(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, "host reset")?;
        // Commands may wait for an event that is yet to be signalled, and resetting that changes nothing.
        if flag.armed.swap(false, SeqCst) {
            flag.usage.expect_idle("reset");
        }
        flag.cell.set(0);
        Ok(())
    }

    /// Notes that a command which signals this pool event is being submitted.
    pub fn expect_signal(&self) {
        if let Kind::Flag(flag) = &self.kind
            && flag.armed.swap(true, SeqCst)
            // Another process may have reset it unseen.
            && !(flag.cell.is_shared() && flag.cell.get() == 0)
        {
            Rule::EventNotReset.report("a pool event is signalled again with no reset in between");
        }
    }

    /// Notes that a command which resets this pool event is being submitted.
    pub fn expect_reset(&self) {
        if let Kind::Flag(flag) = &self.kind {
            flag.armed.store(false, SeqCst);
        }
    }

    /// The cell of a pool event.
    pub fn cell(&self) -> Option<&Arc<Cell>> {
        if let Kind::Flag(flag) = &self.kind { Some(&flag.cell) } else { None }
    }

    /// Whether a command on `card` may ignore it in a wait list without anything to report.
    #[inline]
    pub fn is_settled(&self, card: u32) -> bool {
        match &self.kind {
            Kind::Flag(flag) => flag.cell.get() != 0,
            Kind::Counter(counter) => {
                counter.state.load(Acquire) == SEEN && device::are_peers(card, counter.card.load(Relaxed))
            }
        }
    }

    /// Signals it from an immediate list that has nothing pending, unless that needs the scheduler.
    #[inline]
    pub fn signal_instantly(&self, card: u32, in_order: bool) -> bool {
        match &self.kind {
            _ if self.timestamps => return false,
            Kind::Flag(flag) if !flag.armed.load(SeqCst) => flag.raise(),
            Kind::Counter(counter)
                if in_order
                    && counter.shared.is_none()
                    && counter.flags & ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE != 0 =>
            {
                counter.card.store(card, Relaxed);
                counter.state.store(SEEN, Release);
            }
            _ => return false,
        }
        true
    }

    /// Makes `command` wait for it.
    pub fn add_wait(&self, command: &mut Command, immediate: bool) -> Result {
        match &self.kind {
            Kind::Flag(flag) => {
                command.waits.push(flag.cell.at(1));
                command.uses.push(flag.usage.clone());
            }
            Kind::Counter(counter) => {
                let state = counter.state.load(Acquire);
                let point = counter.point();
                if state != SEEN && point.is_none() {
                    let detail = "a wait list holds a counter-based event that nothing was told to signal";
                    return Rule::EventNeverSignalled.refuse(INVALID, detail);
                }
                let card = counter.card.load(Relaxed);
                if counter.shared.is_none() && !device::are_peers(command.card, card) {
                    let detail = format!("device {} waits on a counter of device {card}", command.card);
                    return Rule::PeerEvent.refuse(INVALID, detail);
                }
                if state == BOUND || !immediate {
                    command.waits.extend(point);
                    command.uses.extend(counter.lease.lock().as_ref().map(|lease| lease.0.clone()));
                }
            }
        }
        Ok(())
    }

    /// Makes `command` signal it. A counter-based event still has to be bound to the command's point.
    pub fn add_signal(self: Arc<Self>, command: &mut Command, immediate: bool, in_order: bool) -> Result {
        match &self.kind {
            Kind::Flag(flag) => {
                command.marks.push(flag.cell.at(1));
                command.uses.push(flag.usage.clone());
                command.pool_event = Some(self.clone());
                command.flushes |= self.scope != 0 && host_cache::exists();
            }
            Kind::Counter(counter) => {
                let (needed, kind) = match immediate {
                    true => (ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE, "an immediate"),
                    false => (ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE, "a regular"),
                };
                if !in_order || counter.flags & needed == 0 {
                    let kind = if in_order { kind } else { "an out-of-order" };
                    let detail = format!("{kind} list cannot signal this counter-based event");
                    return Rule::EventMisused.refuse(INVALID, detail);
                }
                let is_barrier = matches!(command.action, Action::Nothing);
                let is_skipped = is_barrier && immediate && command.waits.is_empty() && !self.timestamps;
                let may_flush = if CONFIG.release == Driver::V26_27 { is_barrier } else { !is_skipped };
                command.flushes |=
                    may_flush && self.scope & ZE_EVENT_SCOPE_FLAG_HOST != 0 && host_cache::exists();
                counter.by_launch.store(command.is_launch(), Relaxed);
                counter.by_skipped_barrier.store(is_skipped, Relaxed);
                command.marks.extend(counter.shared.as_ref().map(SharedCells::next_signal));
                if self.timestamps {
                    *self.stamps.lock() = Arc::default();
                }
            }
        }
        command.stamps = [(); 2].map(|()| self.timestamps.then(|| self.stamps()));
        Ok(())
    }
}

impl Flag {
    #[inline]
    fn raise(&self) {
        self.armed.store(true, SeqCst);
        self.cell.set(1);
        schedule::wake();
    }

    pub fn usage(&self) -> Arc<Usage> {
        self.usage.clone()
    }
}
