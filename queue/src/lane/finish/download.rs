//! Waiting for a lane's work before a download, where the driver would otherwise spin for it.
//!
//! Inside a [staged](super::staging) download, Intel's driver spins until the list has run all its earlier commands.
//! So the caller first waits for those in a way that sleeps, and without the lane's lock. Three rules keep that from
//! doing harm:
//!
//! - The copy then reaches a device that has run dry, which costs some microseconds. So a lane stops doing this when
//!   its downloads' waits are short.
//! - Another thread's wait for the host must not get ahead of the copy on a shared ring, since it may be waiting for
//!   this very download. So that thread first has the copy appended.
//! - A driver that stages less than we think would not have blocked, and the program may count on that. So the wait
//!   gives up after a while, and leaves the rest to the driver.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use event_pool::{Event, WaitMode};
use level_zero::{Address, Result};
use threading::{Mutex, rank};

use super::staging;
use crate::Queue;
use crate::lane::{Lane, LaneState};

/// A wait gives up once it has lasted this much more than twice the lane's last one.
const PATIENCE: Duration = Duration::from_secs(2);
/// Between two looks at a download that has been told to hurry.
const HURRY_PAUSE: Duration = Duration::from_micros(50);

/// How many more downloads of a lane may be waited for. Each uses one credit, and each millisecond that a download
/// takes earns one. So the device's idle moments add up to about 1% of the time waited, at most.
pub(in crate::lane) struct Credit(u32);

impl Credit {
    pub const FULL: Self = Self(64);

    fn spend(&mut self) -> bool {
        self.0.checked_sub(1).inspect(|&left| self.0 = left).is_some()
    }

    fn earn(&mut self, milliseconds: u128) {
        self.0 = (u128::from(self.0) + milliseconds).min(Self::FULL.0.into()) as u32;
    }
}

/// A download that has not been appended yet, because its thread is waiting.
struct Delayed {
    lane: Arc<Lane>,
    must_hurry: AtomicBool,
    has_returned: AtomicBool,
}

static DELAYED: Mutex<Vec<Arc<Delayed>>, rank::Leaf> = Mutex::new(Vec::new());

/// Lists a download in [`DELAYED`] for as long as it lives.
struct Listing(Arc<Delayed>);

impl Listing {
    fn new(lane: &Arc<Lane>) -> Self {
        let delayed =
            Arc::new(Delayed { lane: lane.clone(), must_hurry: false.into(), has_returned: false.into() });
        DELAYED.lock().push(delayed.clone());
        Self(delayed)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.has_returned.store(true, SeqCst);
        DELAYED.lock().retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}

impl Queue {
    /// To be called for each copy that has no waits. If it is true, the copy should be submitted through
    /// [`wait_if_download`](Self::wait_if_download).
    #[inline]
    pub fn may_block_in_copy(&self, to: Address, from: Address, size: usize) -> bool {
        let Some(lane) = self.immediate_lane() else { return false };
        staging::note_copy(lane.timeline.device, to, from, size)
            && !lane.timeline.is_known_complete(lane.timeline.submitted())
    }

    /// Calls `submit`, which submits a copy. If the driver would spin there for earlier work, it first waits for that.
    /// `is_usm` gives `None` if it cannot tell.
    pub fn wait_if_download<T>(
        &self,
        [to, from]: [Address; 2],
        is_usm: impl Fn(Address) -> Option<bool>,
        mode: WaitMode,
        submit: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if is_usm(to) != Some(false) {
            staging::note_usm_destination(to);
            return submit();
        }
        let Some(lane) = self.immediate_lane().filter(|_| mode.may_sleep() && is_usm(from) == Some(true))
        else {
            return submit();
        };
        let start = Instant::now();
        let marker = lane.marker_before_download(mode)?;
        let _listing = marker.map(|marker| lane.wait_before_download(&marker, mode)).transpose()?;
        let submitted = submit();
        if let milliseconds @ 1.. = start.elapsed().as_millis()
            && let Some(mut state) = lane.state.try_lock()
        {
            state.progress.download_credit.earn(milliseconds);
        }
        submitted
    }
}

impl Lane {
    /// The marker to wait for, or `None` if the download should go to the driver at once.
    fn marker_before_download(&self, mode: WaitMode) -> Result<Option<Event>> {
        let mut state = self.lock();
        // In each of these cases the copy gets a wait, and so is not staged.
        let gets_wait = state.shared
            || !state.barrier.is_empty()
            || !self.timeline.is_known_complete(state.last_pageable_writer);
        // Commands are held only for a device that keeps up, so the wait would be short.
        let is_long = |state: &mut LaneState| {
            !state.submitter.will_send_soon() && state.progress.download_credit.spend()
        };
        let may_wait = !gets_wait && (mode == WaitMode::LowPower || is_long(&mut state));
        may_wait.then(|| state.mark()).transpose()
    }

    fn wait_before_download(self: &Arc<Self>, marker: &Event, mode: WaitMode) -> Result<Listing> {
        let (listing, last) = (Listing::new(self), self.timeline.last_wait());
        let deadline = Instant::now() + PATIENCE + last.map_or(Duration::ZERO, |last| 2 * last.length);
        // A wait in the driver could flush the device's cache, which the download does not need.
        let is_over =
            |_| Ok(marker.is_signalled()? || listing.0.must_hurry.load(SeqCst) || Instant::now() > deadline);
        self.timeline.watch(mode.wait_until(&self.timeline, marker.point(), is_over))?;
        Ok(listing)
    }

    /// Returns once every download whose thread is waiting has reached the driver. The caller holds no lane's lock.
    pub fn hurry_downloads() {
        let all = DELAYED.lock().clone();
        all.iter().for_each(|delayed| delayed.must_hurry.store(true, SeqCst));
        for delayed in all {
            while !delayed.has_returned.load(SeqCst) && delayed.lane.state.lock_unless_appending().is_some() {
                thread::sleep(HURRY_PAUSE);
            }
        }
    }
}

#[test]
fn short_downloads_use_up_the_credit_and_long_ones_earn_it() {
    let mut credit = Credit::FULL;
    let spend_all = |credit: &mut Credit| (0..).take_while(|_| credit.spend()).count();
    assert_eq!(spend_all(&mut credit), 64);
    credit.earn(20);
    assert_eq!(spend_all(&mut credit), 20);
    credit.earn(1 << 40);
    assert_eq!(spend_all(&mut credit), 64);
}
