//! An event: its state, and waiting for it.

use std::ffi::c_void;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, OnceLock};

use level_zero::{self as ze, Device, Result};
use threading::{Mutex, rank};

use crate::recycle::Shared;
use crate::reusable::Registration;
use crate::stand_in::StandInSlot;
use crate::timing::Timing;
use crate::watchdog::Watchdog;
use crate::{Timeline, WaitMode};

/// Data that the adapter keeps on an event. The engine never reads it, and recycling does not clear it.
#[derive(Default)]
pub struct Label {
    pub context: AtomicUsize,
    pub queue: AtomicUsize,
    pub command: AtomicU32,
    pub low_power: AtomicBool,
}

#[repr(C)]
pub(crate) struct Body {
    header: usize,
    label: Label,
    native: ze::Event,
    timeline: Option<Arc<Timeline>>,
    point: AtomicU64,
    /// The device whose lists signal it, if that is known.
    device: Option<&'static Device>,
    must_be_held: bool,
    held_by_waiters: bool,
    /// A reusable event that no list has signalled, which the driver refuses in a wait list.
    never_signalled: AtomicBool,
    pub(crate) stand_in: StandInSlot,
    pub(crate) timing: Option<Box<Timing>>,
    /// For a join, the events that it stands for.
    pub(crate) parts: Option<Box<Mutex<Vec<Event>, rank::JoinParts>>>,
    pub(crate) registration: OnceLock<Registration>,
}

const _: () = assert!(offset_of!(Body, header) == 0, "clients read the header through the event's pointer");

impl Body {
    pub fn new(header: usize, native: ze::Event) -> Self {
        Self {
            header,
            label: Label::default(),
            native,
            timeline: None,
            point: AtomicU64::new(Timeline::UNASSIGNED),
            device: None,
            must_be_held: true,
            held_by_waiters: true,
            never_signalled: AtomicBool::new(false),
            stand_in: StandInSlot::default(),
            timing: None,
            parts: None,
            registration: OnceLock::new(),
        }
    }

    pub fn on(self, timeline: &Arc<Timeline>, counter_based: bool, timed: bool) -> Self {
        let body = self.signalled_by(timeline.device, timed);
        Self {
            timeline: Some(timeline.clone()),
            must_be_held: !counter_based,
            held_by_waiters: !counter_based || timed,
            ..body
        }
    }

    pub fn reusable(self, device: &'static Device, timed: bool) -> Self {
        Self { never_signalled: AtomicBool::new(true), ..self.signalled_by(device, timed) }
    }

    pub fn signalled_by(self, device: &'static Device, timed: bool) -> Self {
        Self { device: Some(device), timing: timed.then(|| Box::new(Timing::new(device))), ..self }
    }
}

/// A counted reference to an event. It has the layout of the pointer that [`into_raw`](Self::into_raw)
/// gives, whose word 0 is the [provider](crate::Provider)'s header.
#[derive(Clone)]
#[repr(transparent)]
pub struct Event(pub(crate) Shared<Body>);

impl Event {
    /// An event that is freed when it is dropped, and not recycled.
    pub(crate) fn unpooled(body: Body) -> Self {
        Self(Shared::new(body))
    }

    #[inline]
    pub fn as_raw(&self) -> *mut c_void {
        self.0.as_ptr().cast()
    }

    #[inline]
    pub fn into_raw(self) -> *mut c_void {
        self.0.into_raw().cast()
    }

    /// Counts the engine's own references too.
    #[inline]
    pub fn reference_count(&self) -> u32 {
        self.0.reference_count()
    }

    #[inline]
    pub fn label(&self) -> &Label {
        &self.0.label
    }

    /// The native event to give a command that is to signal it. To wait for it, use [`native`](Self::native).
    #[inline]
    pub fn own_native(&self) -> &ze::Event {
        &self.0.native
    }

    /// `None` for a foreign event.
    #[inline]
    pub fn timeline(&self) -> Option<&Timeline> {
        self.0.timeline.as_deref()
    }

    #[inline]
    pub fn is_on(&self, timeline: &Timeline) -> bool {
        self.timeline().is_some_and(|own| std::ptr::eq(own, timeline))
    }

    #[inline]
    pub fn point(&self) -> u64 {
        self.0.point.load(Acquire)
    }

    #[inline]
    pub fn assign(&self, point: u64) {
        self.0.point.store(point, Release);
    }

    #[inline]
    pub fn device(&self) -> Option<&'static Device> {
        self.0.device
    }

    /// Whether a command that signals it has to keep a reference until it has run. A
    /// counter-based event needs none, because the driver copies what it stands for.
    #[inline]
    pub fn must_be_held(&self) -> bool {
        self.0.must_be_held
    }

    /// The same for a command that waits for it. Intel's driver waits for a timed event on its timestamps,
    /// whose memory goes to another command once the event is signalled again.
    #[inline]
    pub fn must_be_held_by_waiters(&self) -> bool {
        self.0.held_by_waiters
    }

    /// Whether it is a reusable event that has never been signalled.
    #[inline]
    pub fn was_never_signalled(&self) -> bool {
        self.0.never_signalled.load(Acquire)
    }

    /// Records that a command will signal this reusable event.
    pub fn note_reused(&self) {
        self.note_queued();
        self.0.never_signalled.store(false, Release);
    }

    /// Whether it is from a [pool of joins](crate::EventPool::of_joins).
    #[inline]
    pub fn is_join(&self) -> bool {
        self.0.parts.is_some()
    }

    /// Makes the host wait for `parts` in place of this join's native event. None of them may be a join.
    #[inline]
    pub fn stand_for(&self, parts: &[Event]) {
        let mut own = self.0.parts.as_ref().expect("it is a join").lock();
        own.clear();
        own.extend_from_slice(parts);
    }

    /// What a join [stands for](Self::stand_for).
    pub fn parts(&self) -> Vec<Event> {
        self.0.parts.as_ref().map(|parts| parts.lock().clone()).unwrap_or_default()
    }

    /// Whether the driver has the command that signals it.
    #[inline]
    pub fn is_sent(&self) -> bool {
        self.timeline().is_none_or(|timeline| timeline.is_sent(self.point()))
    }

    /// Sends the command that signals it to the driver, if it is still held back.
    #[inline]
    pub fn flush(&self) -> Result<()> {
        match self.timeline() {
            Some(timeline) if !timeline.is_sent(self.point()) => timeline.send(),
            _ => Ok(()),
        }
    }

    /// Makes no driver call.
    #[inline]
    pub fn is_known_complete(&self) -> bool {
        self.timeline().is_some_and(|timeline| timeline.is_known_complete(self.point()))
    }

    /// Asks the driver. It does not update the timeline's progress, or take its [failure](Timeline::fail).
    #[inline]
    pub fn is_signalled(&self) -> Result<bool> {
        // Only barriers signal a reusable event, so a plain query of one does not block.
        let query = if self.timeline().is_some() { ze::Event::is_signalled } else { ze::Event::query };
        self.watch_for_hang(query(&self.native())?)
    }

    /// Returns the answer to a query, unless the event is pending because its device has hung.
    #[inline]
    pub(crate) fn watch_for_hang(&self, signalled: bool) -> Result<bool> {
        static OF_FOREIGN_EVENTS: LazyLock<Watchdog> = LazyLock::new(Watchdog::default);
        match (signalled, self.timeline(), self.device()) {
            (false, Some(timeline), _) => timeline.note_pending().map(|()| false),
            (false, None, Some(device)) => OF_FOREIGN_EVENTS.note_pending(device, 0).map(|()| false),
            (signalled, ..) => Ok(signalled),
        }
    }

    /// The program's status query. It also sends the command, so that polling makes progress.
    ///
    /// Once the last command of a lane is complete, the host sees what it wrote. For an earlier command that would
    /// mean waiting for all those behind it, which a query must not do.
    pub fn is_complete(&self) -> Result<bool> {
        if self.is_join() {
            return self.parts().iter().try_fold(true, |all, part| Ok(all && part.is_complete()?));
        }
        let has_run = self.has_run()?;
        if !has_run {
            crate::count_wait();
        } else if self.lacks_flush()
            && let Some(timeline) = self.timeline().filter(|timeline| timeline.submitted() == self.point())
        {
            timeline.watch(match self.pending_flush()? {
                Some(marker) => marker.native().wait().and_then(|()| timeline.poll_flush_markers()),
                None => self.synchronize().map(drop),
            })?;
        }
        Ok(has_run)
    }

    /// As [`is_complete`](Self::is_complete), with no cache flush.
    #[inline]
    pub(crate) fn has_run(&self) -> Result<bool> {
        let Some(timeline) = self.timeline() else { return self.is_signalled() };
        if self.is_join() {
            return self.parts().iter().try_fold(true, |all, part| Ok(all && part.has_run()?));
        }
        let has_run = self.poll()?;
        timeline.check().map(|()| has_run)
    }

    /// Sends the command, and says whether it has run. It leaves the timeline's [failure](Timeline::fail) for that
    /// queue to report. The event must not be a join.
    #[inline]
    pub fn poll(&self) -> Result<bool> {
        let Some(timeline) = self.timeline() else { return self.is_signalled() };
        if !timeline.is_known_complete(self.point()) {
            self.flush()?;
            if !timeline.watch(self.is_signalled())? {
                return Ok(false);
            }
            timeline.note_complete(self.point());
        }
        Ok(true)
    }

    pub fn wait(&self) -> Result<()> {
        self.wait_in(WaitMode::Configured)
    }

    pub fn wait_in(&self, mode: WaitMode) -> Result<()> {
        if self.is_join() {
            return self.parts().iter().try_for_each(|part| part.wait_in(mode));
        }
        self.wait_leaving_failure(mode)?;
        self.timeline().map_or(Ok(()), Timeline::check)
    }

    /// The wait that corresponds to [`poll`](Self::poll).
    #[inline]
    pub fn wait_leaving_failure(&self, mode: WaitMode) -> Result<()> {
        let Some(timeline) = self.timeline() else { return mode.wait(self) };
        if !timeline.is_synchronized(self.point()) {
            self.flush()?;
            timeline.watch(if self.lacks_flush() { self.wait_and_flush(mode) } else { mode.wait(self) })?;
            timeline.note_synchronized(self.point());
            timeline.print_recorded()?;
        }
        Ok(())
    }
}
