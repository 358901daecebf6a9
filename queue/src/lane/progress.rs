//! Learning which of a lane's commands have run.
//!
//! A command without an event leaves no trace on the host. When progress matters, the lane appends a *marker*: the
//! signal of an ordinary event, which on an in-order list often submits nothing.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use event_pool::{Event, Timeline};
use level_zero::{Command, Result};

use super::Lane;
use super::finish::download::Credit;
use super::finish::staging;
use super::state::LaneState;
use crate::elision::LastIdle;
use crate::quiet::Quiet;
use crate::submit::Waits;

/// Commands between two checks of the device's progress, each of which may cost a query and a marker.
const CHECK_INTERVAL: u64 = 64;
/// Commands between two idle queries of the list, which let the driver free its temporaries.
const IDLE_QUERY_INTERVAL: u64 = 16 * CHECK_INTERVAL;

pub(super) struct Progress {
    /// The point from which the lane's next command runs a check first. It is 0 if one is wanted at once.
    next_check: u64,
    is_active: bool,
    /// Where threads that are [finishing](super::finish) the lane look for a marker.
    finish_marker: Option<Arc<OnceLock<Event>>>,
    last_check: u64,
    next_idle_query: u64,
    last_idle: LastIdle,
    /// The last point at which the program asked whether the lane is idle, while it held commands.
    asked_while_holding: u64,
    retained_at_last_check: usize,
    /// The one marker that is being polled.
    polled_marker: Option<Event>,
    /// Serves as the next marker for as long as no command follows it.
    early_marker: Option<Event>,
    pub download_credit: Credit,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            next_check: 0,
            is_active: false,
            finish_marker: None,
            last_check: 0,
            next_idle_query: IDLE_QUERY_INTERVAL,
            last_idle: LastIdle::default(),
            asked_while_holding: 0,
            retained_at_last_check: 0,
            polled_marker: None,
            early_marker: None,
            download_credit: Credit::FULL,
        }
    }
}

impl Lane {
    /// Makes the lane's next command check in full, unless the lane is in use.
    pub fn try_ask_for_check(&self) -> bool {
        self.state.try_lock().map(|mut state| state.ask_for_check()).is_some()
    }
}

impl LaneState {
    /// Sends a marker behind all commands so far. A pending barrier stays pending.
    pub fn mark(&mut self) -> Result<Event> {
        let marker = self.append_marker()?;
        self.send_commands().map(|()| marker)
    }

    /// Sends all that is held back, and the marker that a later wait for it would need.
    pub(super) fn send_with_marker(&mut self) -> Result<()> {
        self.append_pending_barriers()?;
        if self.current_early_marker().is_none() {
            self.send_flush_marker()?;
            if !self.shared && !self.timeline.is_known_complete(self.timeline.submitted()) {
                self.progress.early_marker = Some(self.mark()?);
            }
        }
        self.send_commands()
    }

    fn current_early_marker(&self) -> Option<&Event> {
        let is_last = |marker: &&Event| marker.point() == self.timeline.submitted() && !self.shared;
        self.progress.early_marker.as_ref().filter(is_last)
    }

    /// The marker behind all commands so far, if the cache is flushed ahead of it.
    pub(super) fn marker_behind_flush(&self) -> Option<Event> {
        self.current_early_marker().filter(|_| self.timeline.device.needs_cache_flush()).cloned()
    }

    /// Flushes the device's cache behind the commands so far, if a callback or a poll would otherwise have no way to.
    pub(super) fn send_flush_marker(&mut self) -> Result<()> {
        let Some(marker) = self.events.flush_marker()? else { return Ok(()) };
        self.append(Waits::NONE, Command::BARRIER, Some(&marker))?;
        self.timeline.add_flush_marker(marker)
    }

    /// A marker that also flushes the device's cache. Before version 25.31, Intel's driver does not flush for a marker
    /// that is counter-based, so this is a pool event.
    fn finish_marker(&mut self) -> Result<Event> {
        let marker = self.provider.pending(self.timeline.device, false)?;
        self.append(Waits::NONE, Command::BARRIER, Some(&marker)).map(|()| marker)
    }

    /// Has the lane's next command put a marker ahead of itself, and leave it in the result.
    pub(super) fn ask_for_finish_marker(&mut self) -> Arc<OnceLock<Event>> {
        self.ask_for_check();
        self.progress.finish_marker.get_or_insert_default().clone()
    }

    fn leave_finish_marker(&mut self) -> Result<()> {
        if let Some(place) =
            self.progress.finish_marker.as_ref().filter(|place| Arc::strong_count(place) > 1).cloned()
        {
            _ = place.set(self.finish_marker()?);
            self.progress.finish_marker = None;
        }
        Ok(())
    }

    pub(super) fn is_active(&self) -> bool {
        self.progress.is_active
    }

    /// Makes the context's fences look at the lane.
    pub fn activate(&mut self) {
        if !std::mem::replace(&mut self.progress.is_active, true) {
            self.context.upgrade().inspect(|context| context.activate(self.timeline.id));
        }
    }

    pub(super) fn deactivate(&mut self) {
        self.progress.is_active = false;
        self.ask_for_check();
    }

    fn append_marker(&mut self) -> Result<Event> {
        if let Some(early) = self.current_early_marker() {
            return Ok(early.clone());
        }
        let marker = self.take_event(false)?;
        self.append(Waits::NONE, Command::BARRIER, Some(&marker)).map(|()| marker)
    }

    /// Whether all that was submitted has run. It sends what is held back.
    #[inline(always)]
    pub(super) fn is_idle(&mut self) -> Result<bool> {
        self.send()?;
        let known = self.elide && self.progress.last_idle.still_holds(self.timeline.submitted(), self.shared);
        Ok(known || self.wait_idle(Duration::ZERO)?)
    }

    /// Notes that the program asks whether the lane is idle, and says whether its commands can stay held. SYCL 2025.3 asks
    /// before each barrier, which must not end a segment. A program that polls asks again with no command in between.
    pub(super) fn is_first_question(&mut self) -> bool {
        let point = self.timeline.submitted();
        self.submitter.will_send_soon()
            && std::mem::replace(&mut self.progress.asked_while_holding, point) != point
    }

    /// Waits at most `timeout` for the list to be idle, and if it is releases all that its commands needed.
    pub(super) fn wait_idle(&mut self, timeout: Duration) -> Result<bool> {
        // The list of a closed lane may be one that its owner has destroyed.
        if self.timeline.is_known_complete(Timeline::END) {
            return Ok(true);
        }
        let point = self.timeline.submitted();
        self.progress.next_idle_query = point + IDLE_QUERY_INTERVAL;
        if !self.timeline.watch(self.submitter.is_idle_within(timeout))? {
            return Ok(false);
        }
        staging::note_list_idle();
        self.timeline.set_unprinted(false);
        self.timeline.note_synchronized(point);
        self.progress.last_idle = LastIdle(point);
        self.progress.polled_marker = None;
        if self.retained.len() > 0 {
            self.retained.clear();
            self.progress.retained_at_last_check = 0;
        }
        Ok(true)
    }

    /// Asks whether the list is idle, unless that would send commands.
    pub(super) fn query_idle_if_last(&mut self) -> Result<()> {
        if self.is_all_sent() { self.wait_idle(Duration::ZERO).map(drop) } else { Ok(()) }
    }

    #[inline]
    fn is_all_sent(&self) -> bool {
        self.timeline.is_sent(self.timeline.submitted())
    }

    /// Whether `point` has run. If that cannot be told, it leaves a marker so that a later call can tell.
    pub(super) fn poll(&mut self, point: u64) -> Result<bool> {
        // While commands are held, each list that is sent shows how far the earlier ones have come.
        if !self.timeline.is_sent(point) || self.is_marker_pending()? || self.timeline.is_holding() {
            return Ok(self.timeline.is_known_complete(point));
        }
        if !(self.timeline.is_known_complete(point)
            || (self.is_all_sent() && self.wait_idle(Duration::ZERO)?))
        {
            self.progress.polled_marker = Some(self.append_marker()?);
            // Polling must not cut a batch short, so the marker is sent only if it is alone.
            if self.timeline.is_sent(self.timeline.submitted() - 1) {
                self.send_commands()?;
            }
        }
        Ok(self.timeline.is_known_complete(point))
    }

    fn is_marker_pending(&mut self) -> Result<bool> {
        if let Some(marker) =
            self.progress.polled_marker.as_ref().filter(|marker| !marker.is_known_complete())
        {
            if !marker.is_sent() || !self.timeline.watch(marker.native().is_signalled())? {
                return Ok(true);
            }
            self.timeline.note_complete(marker.point());
        }
        self.progress.polled_marker = None;
        Ok(false)
    }

    #[inline(always)]
    pub(super) fn is_check_due(&self) -> bool {
        self.timeline.submitted() >= self.progress.next_check
    }

    /// Makes the lane's next command or barrier [prepare](Self::prepare) in full.
    #[inline]
    pub(super) fn ask_for_check(&mut self) {
        self.progress.next_check = 0;
    }

    /// Does what other threads have asked for, and now and then looks at the device.
    #[inline]
    pub(super) fn check_progress(&mut self) -> Result<()> {
        self.activate();
        Quiet::wait_for_end();
        self.leave_finish_marker()?;
        let is_due = self.timeline.submitted() >= self.progress.last_check + CHECK_INTERVAL;
        if is_due {
            self.progress.last_check = self.timeline.submitted();
        }
        self.progress.next_check = self.progress.last_check + CHECK_INTERVAL;
        if is_due { self.keep_up().inspect_err(|_| self.ask_for_check()) } else { Ok(()) }
    }

    /// Makes at most one query and one marker. It releases somewhat more events than were retained since the last
    /// time, so that a backlog shrinks and no one call pays for all of it.
    #[inline(never)]
    fn keep_up(&mut self) -> Result<()> {
        if self.timeline.submitted() >= self.progress.next_idle_query && self.is_all_sent() {
            self.wait_idle(Duration::ZERO)?;
        } else if self.retained.len() > 0 && !self.timeline.is_holding() && !self.is_marker_pending()? {
            self.progress.polled_marker = Some(self.append_marker()?);
        }
        if self.retained.len() > 0 {
            let added = self.retained.len().saturating_sub(self.progress.retained_at_last_check);
            self.retained.release_complete(&self.timeline, 4 * (added + CHECK_INTERVAL as usize));
            self.progress.retained_at_last_check = self.retained.len();
        }
        Ok(())
    }
}
