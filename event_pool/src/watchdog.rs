//! Notices a device that has hung, on behalf of those who poll.
//!
//! A query only reads memory, so it says "not ready" for ever. The driver looks for a hang during a long
//! wait, or when it is asked, which takes a system call for each engine.

use std::time::{Duration, Instant};

use level_zero::{Device, Result};
use parking_lot::Mutex;

/// As often as Intel's driver looks during a wait.
const PERIOD: Duration = Duration::from_millis(500);
/// One query in this many reads the clock.
const QUERIES: u32 = 16;

#[derive(Default)]
struct Stall {
    progress: u64,
    queries: u32,
    since: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Watchdog(Mutex<Stall>);

impl Watchdog {
    /// Notes a query that found work pending. `progress` is anything that changes as work completes.
    #[inline(never)]
    pub fn note_pending(&self, device: &Device, progress: u64) -> Result<()> {
        let Some(mut stall) = self.0.try_lock() else { return Ok(()) };
        if stall.progress != progress {
            *stall = Stall { progress, ..Stall::default() };
        }
        stall.queries = (stall.queries + 1) % QUERIES;
        if stall.queries != 0 || stall.since.get_or_insert_with(Instant::now).elapsed() < PERIOD {
            return Ok(());
        }
        stall.since = Some(Instant::now());
        device.status().or_else(|error| if error.is_device_lost() { Err(error) } else { Ok(()) })
    }
}
