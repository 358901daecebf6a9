//! Reports what Intel's driver punishes silently: with lost work, a hang or a wrong answer.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use level_zero_sys::ze_result_t;
use parking_lot::{Mutex, MutexGuard};

use crate::config::CONFIG;
use crate::{Result, faults};

macro_rules! rules {
    ($($rule:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Rule { $($rule),* }
        const NAMES: &[&str] = &[$($name),*];
    };
}

rules! {
    BadHandle = "bad-handle",
    ListResubmitted = "list-resubmitted",
    ListNotClosed = "list-not-closed",
    ListClosed = "list-closed",
    ListInUse = "list-in-use",
    ListShared = "list-shared",
    WrongEngine = "wrong-engine",
    EventNeverSignalled = "event-never-signalled",
    EventNotReset = "event-not-reset",
    EventInUse = "event-in-use",
    CounterInUse = "counter-in-use",
    EventMisused = "event-misused",
    MemoryInUse = "memory-in-use",
    KernelInUse = "kernel-in-use",
    KernelShared = "kernel-shared",
    UsedAfterDestroy = "used-after-destroy",
    DestroyedTooEarly = "destroyed-too-early",
    ArgumentUnset = "argument-unset",
    IndirectAccess = "indirect-access",
    GroupSize = "group-size",
    LocalMemory = "local-memory",
    CooperativeSize = "cooperative-size",
    FillPattern = "fill-pattern",
    OutOfBounds = "out-of-bounds",
    PeerEvent = "peer-event",
    PeerMemory = "peer-memory",
    PeerResidency = "peer-residency",
    MigrationThread = "migration-thread",
    Mutation = "mutation",
}

static COUNTS: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];

impl Rule {
    #[cold]
    pub fn report(self, detail: impl Display) {
        // Nobody can know what is still in use on a lost device.
        if !faults::device_is_lost() && !CONFIG.allows(NAMES[self as usize]) {
            COUNTS[self as usize].fetch_add(1, Relaxed);
            crate::say(format_args!("violation: {}: {detail}", NAMES[self as usize]));
        }
    }

    /// Reports, and fails the call.
    #[cold]
    pub fn refuse<T>(self, error: ze_result_t, detail: impl Display) -> Result<T> {
        self.report(detail);
        Err(error)
    }

    /// Locks an object that Intel's driver has no lock for, so that having to wait breaks this rule.
    #[inline]
    pub fn alone<T>(self, state: &Mutex<T>) -> MutexGuard<'_, T> {
        state.try_lock().unwrap_or_else(|| {
            self.report("two threads use one handle at once");
            state.lock()
        })
    }
}

pub fn total() -> u64 {
    COUNTS.iter().map(|count| count.load(Relaxed)).sum()
}

pub fn count(name: &str) -> Option<u64> {
    NAMES.iter().position(|rule| *rule == name).map(|rule| COUNTS[rule].load(Relaxed))
}
