//! Waiting for all of a lane's work.
//!
//! The cheapest wait is on the list itself: it flushes the device's cache once, where a marker and a wait for it would
//! do so three times. But it needs the lane's lock, and a list to which others keep appending is never idle. So the
//! wait goes in short slices, and a thread that submits between two of them first leaves a marker to wait for instead.
//! It sleeps only between slices, when it does not hold the lock.

pub(super) mod download;
pub(super) mod staging;

use std::sync::OnceLock;

use event_pool::{Event, Sender, WaitMode};
use level_zero::Result;

use super::Lane;

impl Lane {
    #[inline]
    pub fn finish(&self, mode: WaitMode) -> Result<()> {
        event_pool::count_wait();
        let (point, marker) = {
            let mut state = self.lock();
            if state.is_idle()? {
                return self.timeline.check();
            }
            if let Some(marker) = state.marker_behind_flush() {
                drop(state);
                return self.poll_until(&marker, mode);
            }
            (self.timeline.submitted(), state.ask_for_finish_marker())
        };
        self.wait_for_list_or(&marker, point, mode)
    }

    /// A wait in the driver would flush again, behind other lanes' work that may be waiting for the caller.
    #[cold]
    fn poll_until(&self, marker: &Event, mode: WaitMode) -> Result<()> {
        self.timeline.watch(mode.wait_until(&self.timeline, marker.point(), |_| marker.is_signalled()))?;
        self.timeline.note_synchronized(marker.point());
        self.print_output()?;
        self.timeline.check()
    }

    #[inline(never)]
    fn wait_for_list_or(&self, marker: &OnceLock<Event>, point: u64, mode: WaitMode) -> Result<()> {
        mode.wait_until(&self.timeline, point, |timeout| {
            // A thread that is appending has left the marker, and may be blocked by work that comes after it.
            let Some(mut state) = self.state.lock_unless_appending().filter(|_| marker.get().is_none())
            else {
                return Ok(marker.get().is_some());
            };
            let is_idle = state.wait_idle(timeout)?;
            self.state.give_way(state);
            Ok(is_idle || self.timeline.note_pending().map(|()| false)?)
        })?;
        if let Some(marker) = marker.get() {
            self.timeline.watch(marker.wait_in(mode))?;
            self.timeline.note_synchronized(point);
            // If the list is not idle, the device's output is left to a later call.
            self.print_output()?;
        }
        self.timeline.check()
    }
}
