//! Waiting for all of a lane's work.
//!
//! The cheapest wait is on the list itself: it flushes the device's cache once, where a marker and a wait for it would
//! do so three times. But it needs the lane's lock, and a list to which others keep appending is never idle. So the
//! wait goes in short slices, and a thread that submits between two of them first leaves a marker to wait for instead.

use std::sync::OnceLock;
use std::time::Duration;

use event_pool::{Event, WaitMode};
use level_zero::Result;

use super::Lane;

impl Lane {
    #[inline]
    pub fn finish(&self, mode: WaitMode) -> Result<()> {
        let (point, marker) = {
            let mut state = self.lock();
            if state.is_idle()? {
                return self.timeline.check();
            }
            (self.timeline.submitted(), state.ask_for_finish_marker())
        };
        self.wait_for_list_or(&marker, point, mode)
    }

    #[inline(never)]
    fn wait_for_list_or(&self, marker: &OnceLock<Event>, point: u64, mode: WaitMode) -> Result<()> {
        mode.wait_until(|timeout| {
            self.state.give_way();
            let mut state = self.lock();
            Ok(marker.get().is_some()
                || state.wait_idle(timeout)?
                || self.timeline.note_pending().map(|()| false)?)
        })?;
        if let Some(marker) = marker.get() {
            self.timeline.watch(marker.wait_in(mode))?;
            self.timeline.note_synchronized(point);
            // This prints the device's output if the list is idle. Otherwise that is left to a later call.
            self.lock().wait_idle(Duration::ZERO)?;
        }
        self.timeline.check()
    }
}
