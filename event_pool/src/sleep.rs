//! Waiting without spinning.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use level_zero::{self as ze, Result};

/// Sleeping takes longer than this to come back, so a wait that has lasted less only yields.
const SHORTEST_NAP: Duration = Duration::from_micros(10);
/// Bounds the lateness of a long wait. A query takes microseconds, so the thread is then idle.
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// A nap is this fraction of the time waited so far, and so is the lateness.
const NAP_DIVISOR: u32 = 16;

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

    #[inline]
    pub fn wait(self, native: &ze::Event) -> Result<()> {
        let Some(watcher) = WATCHER.get() else { return self.wait_unwatched(native) };
        let mut result = Ok(());
        watcher(&mut || result = self.wait_unwatched(native));
        result
    }

    /// For the engine's own threads, whose waits hold up no caller.
    #[inline]
    pub fn wait_unwatched(self, native: &ze::Event) -> Result<()> {
        if self == Self::Sleep {
            sleep_until_signalled(native)?;
        }
        // Even on a signalled event, this is the call that prints its kernel's output.
        native.wait()
    }
}

#[inline(never)]
fn sleep_until_signalled(native: &ze::Event) -> Result<()> {
    let start = Instant::now();
    while !native.is_signalled()? {
        nap(start, thread::sleep);
    }
    Ok(())
}

/// Pauses between two queries of a wait that began at `start`.
pub(crate) fn nap(start: Instant, sleep: impl FnOnce(Duration)) {
    match start.elapsed() / NAP_DIVISOR {
        length if length < SHORTEST_NAP => thread::yield_now(),
        length => sleep(length.min(LONGEST_NAP)),
    }
}
