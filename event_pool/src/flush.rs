//! Making what a command wrote to host memory visible, on a device that
//! [needs a cache flush](level_zero::Device::needs_cache_flush).
//!
//! A query of a counter-based event flushes nothing. A wait does, but its flush runs behind all later work, and that
//! work may be waiting for the caller. So the lane appends a *flush marker*: the signal of a pool event, which flushes
//! where it stands. The lane also appends one before any wait that only the host can end, so every command has a
//! flush marker, or can be given one, that completes with no help from the host.

use std::collections::VecDeque;

use level_zero::{Device, Result};
use threading::{Mutex, rank};
use waiting::{Mode, Work};

use crate::{Event, Timeline, WaitMode};

/// The flush markers that have not been seen complete, oldest first. They are foreign events with a point.
pub(crate) type FlushMarkers = Mutex<VecDeque<Event>, rank::Leaf>;

impl Timeline {
    /// Keeps a marker from [`EventPool::flush_marker`](crate::EventPool::flush_marker) that has been sent.
    pub fn add_flush_marker(&self, marker: Event) -> Result<()> {
        self.flush_markers.lock().push_back(marker);
        self.poll_flush_markers()
    }

    /// The first pending marker whose flush covers `point`.
    pub(crate) fn flush_marker_for(&self, point: u64) -> Option<Event> {
        let markers = self.flush_markers.lock();
        markers.get(markers.partition_point(|marker| marker.point() < point)).cloned()
    }

    pub(crate) fn poll_flush_markers(&self) -> Result<()> {
        let mut markers = self.flush_markers.lock();
        while let Some(oldest) = markers.front()
            && oldest.native().is_signalled()?
        {
            self.note_synchronized(oldest.point());
            markers.pop_front();
        }
        Ok(())
    }
}

impl Event {
    /// The flush marker that the host has to see complete before it reads what this event's command wrote, which is
    /// sent if there is none. `None` if none is needed, or the lane is busy in the driver and cannot send one.
    pub(crate) fn pending_flush(&self) -> Result<Option<Event>> {
        let Some(timeline) = self.timeline().filter(|_| self.lacks_flush()) else { return Ok(None) };
        if timeline.flush_marker_for(self.point()).is_none() {
            timeline.with_sender(|sender| sender.send_flush_marker())?;
        }
        Ok(timeline.flush_marker_for(self.point()))
    }

    /// Waits for the event, by way of its flush marker if it has one. Such a marker is ahead of work that waits for the
    /// host, and the driver's own flush would be behind that work.
    #[inline(never)]
    pub(crate) fn wait_and_flush(&self, mode: WaitMode) -> Result<()> {
        let Some((timeline, marker)) = self.flush_marker() else { return mode.wait(self) };
        mode.wait_by_way_of(&marker, self)?;
        timeline.with_sender(|sender| sender.print_output())
    }

    /// Ends a wait that has seen the event complete by queries alone. Meanwhile another thread may have submitted work
    /// that waits for the host, and so left a flush marker.
    pub(crate) fn flush_after_queries(&self, mode: Mode) -> Result<()> {
        let Some((timeline, marker)) = self.flush_marker() else { return self.native().wait() };
        waiting::until(mode, Work::default(), |timeout| {
            Ok(marker.native().wait_within(timeout)? || timeline.note_pending().map(|()| false)?)
        })?;
        timeline.with_sender(|sender| sender.print_output())
    }

    fn flush_marker(&self) -> Option<(&Timeline, Self)> {
        self.timeline().and_then(|timeline| Some((timeline, timeline.flush_marker_for(self.point())?)))
    }

    /// Whether it is a reusable event on a device that needs flushes. It has no timeline, and so no flush markers.
    pub(crate) fn flushes_without_markers(&self) -> bool {
        self.0.registration.get().is_some() && self.device().is_some_and(Device::needs_cache_flush)
    }

    /// Has the driver make any flush that is still missing for a complete event: one that is foreign, whose lane could
    /// not send a flush marker, or whose device needs a flush without our knowing.
    pub(crate) fn synchronize(&self) -> Result<bool> {
        let is_synchronized = self.timeline().is_some_and(|timeline| timeline.is_synchronized(self.point()));
        Ok(is_synchronized || self.native().try_wait()?)
    }

    /// Whether it is a lane's counter-based event whose writes may still be in the device's cache.
    #[inline]
    pub fn lacks_flush(&self) -> bool {
        self.timeline().is_some_and(|timeline| {
            timeline.needs_cache_flush && !self.must_be_held() && !timeline.is_synchronized(self.point())
        })
    }
}
