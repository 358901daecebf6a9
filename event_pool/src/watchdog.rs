//! Detects a device that has hung while the program only polls, or waits in short slices.
//!
//! A query only reads memory, so it says "not ready" for ever. The driver looks for a hang during a long
//! wait, or when it is asked, which takes a system call for each engine.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use level_zero::{Device, Driver, Error, Result};
use threading::{Mutex, rank};

/// As often as Intel's driver looks during a wait.
const PERIOD: Duration = Duration::from_millis(500);
/// One query in this many reads the clock.
const QUERIES: u32 = 16;

#[derive(Default)]
struct Stall {
    progress: u64,
    since: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Watchdog {
    /// Threads that count at once may lose a query.
    queries: AtomicU32,
    stall: Mutex<Stall, rank::Leaf>,
}

impl Watchdog {
    /// Notes a query that found work pending. `progress` is anything that changes as work completes.
    #[inline]
    pub fn note_pending(&self, device: &Device, progress: u64) -> Result<()> {
        let queries = (self.queries.load(Relaxed) + 1) % QUERIES;
        self.queries.store(queries, Relaxed);
        if queries == 0 { self.check_device(device, progress) } else { Ok(()) }
    }

    #[cold]
    fn check_device(&self, device: &Device, progress: u64) -> Result<()> {
        let Some(mut stall) = self.stall.try_lock() else { return Ok(()) };
        if stall.progress != progress {
            *stall = Stall { progress, since: None };
        }
        if stall.since.get_or_insert_with(Instant::now).elapsed() < PERIOD {
            return Ok(());
        }
        stall.since = Some(Instant::now());
        device.status().or_else(|error| if error.is_device_lost() { Err(error) } else { Ok(()) })
    }
}

/// The watchdog of one wait for an event whose device is not known.
pub(crate) struct DriverWatchdog {
    driver: &'static Driver,
    last_check: Instant,
}

impl DriverWatchdog {
    pub fn new(driver: &'static Driver) -> Self {
        Self { driver, last_check: Instant::now() }
    }

    pub fn is_any_device_lost(&mut self) -> bool {
        if self.last_check.elapsed() < PERIOD {
            return false;
        }
        self.last_check = Instant::now();
        self.driver.devices().iter().any(|device| device.status().is_err_and(Error::is_device_lost))
    }
}
