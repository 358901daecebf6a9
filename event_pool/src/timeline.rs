//! What is known about the progress of one in-order stream of commands.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{OnceLock, Weak};

use level_zero::{Device, Error, Result};
use threading::{Mutex, rank};

use crate::clock::host_nanoseconds;
use crate::flush::FlushMarkers;
use crate::watchdog::Watchdog;

/// The lane of a timeline, which may hold commands back before it sends them to the driver.
pub trait Sender: Send + Sync {
    /// Hands the driver all that is held back.
    fn send(&self) -> Result<()>;

    /// Sends a [flush marker](crate::EventPool::flush_marker) behind all commands so far, unless that could block.
    fn send_flush_marker(&self) -> Result<()>;

    /// Has the driver print the device's output, which it does only if the list is idle.
    fn print_output(&self) -> Result<()>;
}

/// Commands are numbered from 1, and a number is a *point*. The numbering never starts again, so what
/// is known about a point stays true for ever.
pub struct Timeline {
    /// Never used for another timeline.
    pub id: u64,
    pub device: &'static Device,
    submitted: AtomicU64,
    sent: AtomicU64,
    /// The first point that is held back, or the largest number.
    held_from: AtomicU64,
    /// Whether commands have gone in a recorded list since the lane was last found idle.
    has_unprinted: AtomicBool,
    completed: AtomicU64,
    synchronized: AtomicU64,
    /// When `completed` last grew, on the host's clock. It stays 0 until that is asked for.
    progress_time: AtomicU64,
    pub(crate) needs_cache_flush: bool,
    pub(crate) flush_markers: FlushMarkers,
    watchdog: Watchdog,
    awaited_elsewhere: AtomicBool,
    failed: AtomicBool,
    failure: Mutex<Option<Error>, rank::Leaf>,
    sender: OnceLock<Weak<dyn Sender>>,
}

impl Timeline {
    /// Beyond every point that a command will have.
    pub const END: u64 = u64::MAX - 1;
    /// The point of an event that has no command yet. It is never sent and never complete.
    pub const UNASSIGNED: u64 = u64::MAX;

    pub fn new(device: &'static Device) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            device,
            submitted: AtomicU64::new(0),
            sent: AtomicU64::new(0),
            held_from: AtomicU64::new(u64::MAX),
            has_unprinted: AtomicBool::new(false),
            completed: AtomicU64::new(0),
            synchronized: AtomicU64::new(0),
            progress_time: AtomicU64::new(0),
            needs_cache_flush: device.needs_cache_flush(),
            flush_markers: FlushMarkers::default(),
            watchdog: Watchdog::default(),
            awaited_elsewhere: AtomicBool::new(false),
            failed: AtomicBool::new(false),
            failure: Mutex::new(None),
            sender: OnceLock::new(),
        }
    }

    /// Sets the lane that is asked to send when one of its events is needed. Only the first call counts.
    pub fn set_sender(&self, sender: Weak<dyn Sender>) {
        self.sender.get_or_init(|| sender);
    }

    /// The last point given out.
    #[inline]
    pub fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    /// Gives out the next point. Only one thread at a time may call it.
    #[inline]
    pub fn advance(&self) -> u64 {
        let point = self.submitted.load(Relaxed) + 1;
        self.submitted.store(point, Release);
        point
    }

    /// Whether the driver has the command at `point`.
    #[inline]
    pub fn is_sent(&self, point: u64) -> bool {
        point < self.held_from.load(Acquire) && point <= self.sent.load(Acquire)
    }

    /// Whether the command at `point` is sent, or is held where any later command of its device sends it first.
    #[inline]
    pub fn is_ahead_on_device(&self, point: u64) -> bool {
        point <= self.sent.load(Acquire)
    }

    /// Notes that the commands from `point` on are held back, whatever [`note_sent`](Self::note_sent) has said.
    #[inline]
    pub fn hold_from(&self, point: u64) {
        self.held_from.store(point, Release);
    }

    #[inline]
    pub fn hold_nothing(&self) {
        self.hold_from(u64::MAX);
    }

    #[inline]
    pub fn is_holding(&self) -> bool {
        self.held_from.load(Acquire) != u64::MAX
    }

    /// Notes that a recorded list has taken some of its commands, or that the driver has printed all their output.
    #[inline]
    pub fn set_unprinted(&self, has_unprinted: bool) {
        self.has_unprinted.store(has_unprinted, Release);
    }

    /// A wait for a kernel's event prints its output, but nothing prints that of a recorded list except an idle query.
    #[inline]
    pub(crate) fn print_recorded(&self) -> Result<()> {
        if self.has_unprinted.load(Acquire) {
            self.with_sender(|sender| sender.print_output())
        } else {
            Ok(())
        }
    }

    /// Has the lane hand the driver all that it holds back.
    pub fn send(&self) -> Result<()> {
        self.with_sender(|sender| sender.send())
    }

    /// A lane that is not batched passes [`END`](Self::END), once.
    pub fn note_sent(&self, point: u64) {
        self.sent.fetch_max(point, Release);
    }

    #[inline]
    pub fn is_known_complete(&self, point: u64) -> bool {
        point <= self.completed.load(Acquire)
    }

    #[inline]
    pub fn note_complete(&self, point: u64) {
        if self.completed.fetch_max(point, Release) < point && self.last_progress_time() != 0 {
            self.time_progress();
        }
    }

    /// Starts keeping the [`last_progress_time`](Self::last_progress_time).
    pub fn time_progress(&self) {
        self.progress_time.store(host_nanoseconds(), Relaxed);
    }

    /// When the host last learnt that a command was complete.
    #[inline]
    pub fn last_progress_time(&self) -> u64 {
        self.progress_time.load(Relaxed)
    }

    /// Whether the host sees all that was written up to `point`, because a wait in the driver or a flush marker has
    /// covered it. A query is not enough.
    #[inline]
    pub(crate) fn is_synchronized(&self, point: u64) -> bool {
        point <= self.synchronized.load(Acquire)
    }

    #[inline]
    pub fn note_synchronized(&self, point: u64) {
        self.note_complete(point);
        self.synchronized.fetch_max(point, Release);
    }

    /// Notes that a command of another context waits for one of its events.
    pub fn note_awaited_elsewhere(&self) {
        self.awaited_elsewhere.store(true, Release);
    }

    pub fn is_awaited_elsewhere(&self) -> bool {
        self.awaited_elsewhere.load(Acquire)
    }

    /// Notes that a query found work pending, and fails if that is because the device has hung.
    #[inline]
    pub fn note_pending(&self) -> Result<()> {
        self.watch(self.watchdog.note_pending(self.device, self.completed.load(Relaxed)))
    }

    pub(crate) fn with_sender(&self, ask: impl FnOnce(&dyn Sender) -> Result<()>) -> Result<()> {
        self.sender.get().and_then(Weak::upgrade).map_or(Ok(()), |sender| ask(&*sender))
    }

    /// Keeps a failure that has no caller to go to, for the next wait or query.
    #[cold]
    pub fn fail(&self, error: Error) {
        let mut failure = self.failure.lock();
        if failure.is_none() || error.is_device_lost() {
            *failure = Some(error);
        }
        self.failed.store(true, Release);
    }

    /// Returns the result of a driver call, and [keeps](Self::fail) its error too if the device is lost.
    #[inline]
    pub fn watch<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.remember_loss(error))
    }

    #[cold]
    #[inline(never)]
    fn remember_loss(&self, error: Error) -> Error {
        if error.is_device_lost() {
            self.fail(error);
        }
        error
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.load(Acquire)
    }

    /// Reports a kept failure: once, or every time if the device is lost.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.has_failed() { self.take_failure() } else { Ok(()) }
    }

    #[cold]
    fn take_failure(&self) -> Result<()> {
        let mut failure = self.failure.lock();
        let error = *failure;
        if !error.is_some_and(Error::is_device_lost) {
            *failure = None;
            self.failed.store(false, Release);
        }
        error.map_or(Ok(()), Err)
    }
}
