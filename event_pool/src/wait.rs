//! Waiting for an event or a list. The `waiting` crate decides when to spin in the driver and when to sleep.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use level_zero::Result;
use waiting::{FIRST_TIMEOUT, LastWait, Mode, Work};

use crate::watchdog::DriverWatchdog;
use crate::{Event, Timeline};

static CONFIGURED: OnceLock<Mode> = OnceLock::new();
static WATCHER: OnceLock<fn(&mut dyn FnMut())> = OnceLock::new();
static WAITS: AtomicU64 = AtomicU64::new(0);

/// A number that changes whenever any thread waits for a device, or is told that its work is still pending.
#[inline]
pub fn wait_count() -> u64 {
    WAITS.load(Relaxed)
}

/// Changes the [`wait_count`]. Two threads may lose one of their changes, which is cheaper and does as well.
#[inline]
pub fn count_wait() {
    WAITS.store(wait_count().wrapping_add(1), Relaxed);
}

/// Sets what [`WaitMode::Configured`] means. Only the first call counts.
pub fn configure_waits(mode: Mode) {
    CONFIGURED.get_or_init(|| mode);
}

/// Sends every later [wait](WaitMode::wait) through `watcher`, which must run it exactly once.
pub fn watch_waits(watcher: fn(&mut dyn FnMut())) {
    WATCHER.get_or_init(|| watcher);
}

/// A wait may sleep in either mode, so the caller must not hold a lane's lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitMode {
    /// As the user has [chosen](configure_waits).
    #[default]
    Configured,
    /// The program has asked for waits that sleep. They need no support from the driver, and no special kind of event.
    LowPower,
}

impl WaitMode {
    pub fn low_power_if(low_power: bool) -> Self {
        if low_power { Self::LowPower } else { Self::Configured }
    }

    pub fn may_sleep(self) -> bool {
        self.policy() != Mode::Spin
    }

    pub(crate) fn policy(self) -> Mode {
        match self {
            Self::Configured => CONFIGURED.get().copied().unwrap_or_default(),
            Self::LowPower => Mode::Sleep,
        }
    }

    /// Waits for the native event, which has been sent. It does not take the timeline's failure.
    #[inline]
    pub fn wait(self, event: &Event) -> Result<()> {
        self.wait_by_way_of(event, event)
    }

    /// Waits for `marker`, which completes when `event` does or soon after.
    #[inline]
    pub(crate) fn wait_by_way_of(self, marker: &Event, event: &Event) -> Result<()> {
        watched(|| {
            if marker.native().wait_within(FIRST_TIMEOUT)? {
                Ok(())
            } else {
                self.go_on_waiting(marker, event)
            }
        })
    }

    #[cold]
    #[inline(never)]
    fn go_on_waiting(self, marker: &Event, event: &Event) -> Result<()> {
        let work = event.timeline().map_or_else(Work::default, |timeline| timeline.work(event.point()));
        let mode = self.policy();
        // Each wait in the driver would queue a cache flush, so these are only queried. See `flush.rs`.
        if marker.lacks_flush() {
            waiting::until(mode, work, |_| marker.is_signalled())?;
            return marker.flush_after_queries(mode);
        }
        if marker.flushes_without_markers() {
            // The flush has to be queued now, before other threads submit work that may wait for this one.
            if mode == Mode::Sleep {
                waiting::until(mode, work, |_| marker.is_signalled())?;
            }
            return marker.native().wait();
        }
        let mut watchdog = marker.device().is_none().then(|| DriverWatchdog::new(marker.native().driver()));
        waiting::until(mode, work, |timeout| {
            if watchdog.as_mut().is_some_and(DriverWatchdog::is_any_device_lost) {
                // Only the driver knows whether that is this event's device.
                return marker.native().wait().map(|()| true);
            }
            marker.watch_for_hang(marker.native().wait_within(timeout)?)
        })
    }

    /// Waits for a timeline's `point`, by calling `is_over` until it returns true. Its argument is how long it may
    /// wait in the driver this time.
    #[inline]
    pub fn wait_until(
        self,
        timeline: &Timeline,
        point: u64,
        mut is_over: impl FnMut(Duration) -> Result<bool>,
    ) -> Result<()> {
        watched(|| {
            if is_over(FIRST_TIMEOUT)? { Ok(()) } else { self.go_on_until(timeline, point, &mut is_over) }
        })
    }

    #[cold]
    #[inline(never)]
    fn go_on_until(
        self,
        timeline: &Timeline,
        point: u64,
        is_over: &mut dyn FnMut(Duration) -> Result<bool>,
    ) -> Result<()> {
        waiting::until(self.policy(), timeline.work(point), is_over)
    }
}

#[inline]
fn watched(mut wait: impl FnMut() -> Result<()>) -> Result<()> {
    count_wait();
    let Some(watcher) = WATCHER.get() else { return wait() };
    let mut result = Ok(());
    watcher(&mut || result = wait());
    result
}

impl Timeline {
    /// The calling thread's last wait on this timeline, of those that outlasted the first 20 µs in the driver. It
    /// takes no lock and reads no clock.
    pub fn last_wait(&self) -> Option<LastWait> {
        waiting::last_wait(self.id)
    }

    fn work(&self, point: u64) -> Work {
        Work { lane: self.id, point }
    }
}
