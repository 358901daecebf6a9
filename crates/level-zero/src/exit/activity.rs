//! Which of our threads are in the driver, and whether more may enter it.
//!
//! The stage and the counts share one atomic word. So a thread either enters before the stage changes, and is
//! counted, or sees the new stage and stays out.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicU64;
#[cfg(not(all(test, loom)))]
use std::sync::atomic::AtomicU64;

#[derive(Clone, Copy)]
pub(super) enum Stage {
    Running,
    /// No thread may enter, and the exit waits for those inside.
    Pausing,
    /// No thread may enter until one [resumes](Activity::resume) them.
    Paused,
    /// Threads may enter again, because their calls fail without reaching the driver.
    Closed,
}

/// The value of each kind is the lowest bit of its count.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(super) enum Calls {
    Bounded = 1 << 2,
    MayBlock = 1 << 32,
}

const STAGE_MASK: u64 = 0b11;
const COUNT_MASK: u64 = (1 << 30) - 1;

fn is(word: u64, stage: Stage) -> bool {
    word & STAGE_MASK == stage as u64
}

#[derive(Default)]
pub(super) struct Activity(AtomicU64);

impl Activity {
    pub fn try_enter(&self, calls: Calls) -> bool {
        let enter = |word| (is(word, Stage::Running) || is(word, Stage::Closed)).then(|| word + calls as u64);
        self.0.fetch_update(AcqRel, Acquire, enter).is_ok()
    }

    pub fn leave(&self, calls: Calls) {
        self.0.fetch_sub(calls as u64, Release);
    }

    pub fn count(&self, calls: Calls) -> u64 {
        (self.0.load(Acquire) / calls as u64) & COUNT_MASK
    }

    pub fn is_closed(&self) -> bool {
        is(self.0.load(Acquire), Stage::Closed)
    }

    pub fn set(&self, stage: Stage) {
        let _ = self.0.fetch_update(AcqRel, Acquire, |word| Some(word & !STAGE_MASK | stage as u64));
    }

    pub fn resume(&self) {
        let resume = |word| is(word, Stage::Paused).then_some(word & !STAGE_MASK | Stage::Running as u64);
        let _ = self.0.fetch_update(AcqRel, Acquire, resume);
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    /// loom reports a call that reads the driver's state and is not ordered before its destruction.
    #[test]
    fn no_thread_is_in_the_driver_when_it_is_destroyed() {
        loom::model(|| {
            let shared = Arc::new((Activity::default(), UnsafeCell::new(())));
            let (worker, resumer) = (shared.clone(), shared.clone());
            let threads = [
                thread::spawn(move || {
                    if worker.0.try_enter(Calls::Bounded) {
                        worker.1.with(|_| ());
                        worker.0.leave(Calls::Bounded);
                    }
                }),
                thread::spawn(move || resumer.0.resume()),
            ];
            shared.0.set(Stage::Pausing);
            while shared.0.count(Calls::Bounded) > 0 {
                thread::yield_now();
            }
            shared.1.with_mut(|_| ());
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
    }
}
