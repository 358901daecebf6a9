//! The two ways to wait for an event: spinning in the driver, and sleeping between queries.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use level_zero::Result;

use crate::Event;

/// The kernel cannot sleep for less than this, so a shorter pause only yields.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);
/// Bounds the lateness of a long wait. A query takes microseconds, so the thread is then idle.
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// Each sleep lasts this fraction of the time waited so far, which bounds how late the wait ends.
const SLEEP_DIVISOR: u32 = 16;

/// The bounds of one wait in the driver, during which the caller may hold a lock that other threads want.
const FIRST_TIMEOUT: Duration = Duration::from_micros(20);
const LONGEST_TIMEOUT: Duration = Duration::from_micros(200);

static WATCHER: OnceLock<fn(&mut dyn FnMut())> = OnceLock::new();

/// Sends every later [wait](WaitMode::wait) through `watcher`, which must run it exactly once.
pub fn watch_waits(watcher: fn(&mut dyn FnMut())) {
    WATCHER.get_or_init(|| watcher);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitMode {
    /// In the driver, which answers soonest and keeps a core busy.
    #[default]
    Spin,
    /// Between queries. It needs no support from the driver, and no special kind of event.
    Sleep,
}

impl WaitMode {
    pub fn low_power_if(low_power: bool) -> Self {
        if low_power { Self::Sleep } else { Self::Spin }
    }

    /// Waits for the native event, which has been sent. It does not take the timeline's failure.
    #[inline]
    pub fn wait(self, event: &Event) -> Result<()> {
        watched(|| {
            if self == Self::Sleep {
                sleep_until(|| event.is_signalled())?;
            }
            // Even on a signalled event, this is the call that prints its kernel's output.
            event.native().wait()
        })
    }

    /// Calls `is_over` until it returns true. Its argument is how long it may wait in the driver this time.
    #[inline]
    pub fn wait_until(self, mut is_over: impl FnMut(Duration) -> Result<bool>) -> Result<()> {
        watched(|| {
            if self == Self::Sleep {
                return sleep_until(|| is_over(Duration::ZERO));
            }
            let mut timeout = FIRST_TIMEOUT;
            while !is_over(timeout)? {
                timeout = LONGEST_TIMEOUT.min(2 * timeout);
            }
            Ok(())
        })
    }
}

#[inline]
fn watched(mut wait: impl FnMut() -> Result<()>) -> Result<()> {
    let Some(watcher) = WATCHER.get() else { return wait() };
    let mut result = Ok(());
    watcher(&mut || result = wait());
    result
}

#[inline(never)]
fn sleep_until(mut is_over: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_over()? {
        back_off(start, thread::sleep);
    }
    Ok(())
}

/// Pauses between two queries of a wait that began at `start`.
pub fn back_off(start: Instant, sleep: impl FnOnce(Duration)) {
    match start.elapsed() / SLEEP_DIVISOR {
        length if length < SHORTEST_SLEEP => thread::yield_now(),
        length => sleep(length.min(LONGEST_SLEEP)),
    }
}
