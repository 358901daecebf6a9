//! The thread that sends held commands if the program does not, as when it watches memory for a kernel's result.
//!
//! Waking a thread for each segment would cost more than the segment saves. So a holder only stores its deadline. The
//! thread never sleeps longer than one period, and so meets every deadline that was set meanwhile. Once a holder has held
//! nothing for some periods, the thread drops it from its list, and with an empty list it sleeps until it is woken.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once, OnceLock};
use std::thread;
use std::time::Duration;

use event_pool::host_nanoseconds;
use level_zero::exit;
use threading::{Condvar, Mutex, rank};

use crate::primitives::sync::atomic::AtomicU64;
use crate::primitives::sync::atomic::Ordering::SeqCst;

/// Listing an alarm again costs its thread a system call, which is about what this many idle wake-ups cost the other.
const QUIET_PERIODS: u32 = 16;

/// An exit waits about a second for a holder that is locked, as it does for a thread that is in the driver.
const TRIES_AT_EXIT: usize = 1000;

/// A time of the host's clock, or one of two states in which nothing is held.
struct Deadline(AtomicU64);

impl Deadline {
    const NONE: u64 = u64::MAX;
    const UNLISTED: u64 = u64::MAX - 1;

    fn new() -> Self {
        Self(AtomicU64::new(Self::UNLISTED))
    }

    /// True if the caller has to put it on the thread's list.
    fn set(&self, time: u64) -> bool {
        self.0.swap(time, SeqCst) == Self::UNLISTED
    }

    fn clear(&self) {
        // A deadline that is set changes only under its holder's lock.
        if self.get().is_some() {
            self.0.store(Self::NONE, SeqCst);
        }
    }

    fn get(&self) -> Option<u64> {
        Some(self.0.load(SeqCst)).filter(|&time| time < Self::UNLISTED)
    }

    /// True if the thread may take it off its list.
    fn try_unlist(&self) -> bool {
        self.0.compare_exchange(Self::NONE, Self::UNLISTED, SeqCst, SeqCst).is_ok()
    }
}

/// What an alarm rings for.
pub(super) trait Overdue: Sync {
    /// Sends what has been held for too long by `now`.
    fn send(&self, now: u64);

    /// Sends whatever is held, unless that would wait for a lock. Says whether it would not.
    fn try_send(&self) -> bool;
}

pub(super) struct Alarm {
    deadline: Deadline,
    target: OnceLock<&'static dyn Overdue>,
}

struct Listed {
    /// Each with the number of times in a row that it was found clear.
    alarms: Vec<(Arc<Alarm>, u32)>,
    period: u64,
    has_thread: bool,
}

static LISTED: Mutex<Listed, rank::Leaf> =
    Mutex::new(Listed { alarms: Vec::new(), period: 0, has_thread: false });
static FIRST_LISTED: Condvar = Condvar::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

impl Alarm {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { deadline: Deadline::new(), target: OnceLock::new() })
    }

    pub fn set_target(&self, target: &'static dyn Overdue) {
        self.target.get_or_init(|| target);
    }

    /// Rings at `deadline`, which is `period` from now. False if no thread would do so.
    pub fn set(self: &Arc<Self>, deadline: u64, period: u64) -> bool {
        !IS_EXITING.load(Relaxed) && (!self.deadline.set(deadline) || self.list(period))
    }

    #[cold]
    fn list(self: &Arc<Self>, period: u64) -> bool {
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| exit::before_pausing(ring_at_exit));
        let mut listed = LISTED.lock();
        listed.has_thread = listed.has_thread || threading::spawn("zeal-alarm", run).is_ok();
        if listed.has_thread {
            listed.period = period;
            listed.alarms.push((self.clone(), 0));
            FIRST_LISTED.notify_one();
        } else {
            self.deadline.0.store(Deadline::UNLISTED, SeqCst);
        }
        listed.has_thread
    }

    pub fn clear(&self) {
        self.deadline.clear();
    }

    pub fn is_due(&self, now: u64) -> bool {
        self.deadline.get().is_some_and(|deadline| deadline <= now)
    }
}

impl Listed {
    /// The targets whose deadlines are not after `now`.
    fn due(&self, now: u64) -> Vec<&'static dyn Overdue> {
        let due = self.alarms.iter().filter(|(alarm, _)| alarm.is_due(now));
        due.filter_map(|(alarm, _)| alarm.target.get().copied()).collect()
    }
}

/// A holder that fails to send keeps its commands, and is tried again.
fn ring(now: u64) {
    let due = LISTED.lock().due(now);
    due.into_iter().for_each(|target| target.send(now));
}

/// This waits for no lock. If a signal handler is exiting, its own thread may have one, and will never give it up.
fn ring_at_exit() {
    IS_EXITING.store(true, Relaxed);
    for _ in 0..TRIES_AT_EXIT {
        let due = LISTED.try_lock().map(|listed| listed.due(u64::MAX));
        if due.is_some_and(|due| due.iter().filter(|target| !target.try_send()).count() == 0) {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn run() {
    loop {
        let (now, next, any_due) = {
            let mut listed = LISTED.lock();
            listed.alarms.retain_mut(|(alarm, quiet)| {
                *quiet = if alarm.deadline.get().is_some() { 0 } else { *quiet + 1 };
                !(*quiet > QUIET_PERIODS && alarm.deadline.try_unlist())
            });
            FIRST_LISTED.wait_while(&mut listed, |listed| listed.alarms.is_empty());
            let now = host_nanoseconds();
            let deadlines = || listed.alarms.iter().filter_map(|(alarm, _)| alarm.deadline.get());
            let next = deadlines().filter(|&deadline| deadline > now).fold(now + listed.period, u64::min);
            (now, next, deadlines().any(|deadline| deadline <= now))
        };
        if any_due {
            exit::background(|| ring(now));
        }
        thread::sleep(Duration::from_nanos(next.saturating_sub(host_nanoseconds())));
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;

    #[test]
    fn a_deadline_that_is_set_is_on_the_list_exactly_once() {
        loom::model(|| {
            let deadline = Arc::new(Deadline::new());
            assert!(deadline.set(1));
            let watcher = loom::thread::spawn({
                let deadline = deadline.clone();
                move || deadline.try_unlist()
            });
            deadline.clear();
            let listed_again = deadline.set(2);
            assert_eq!(watcher.join().unwrap(), listed_again);
            assert_eq!(deadline.get(), Some(2));
        });
    }
}
