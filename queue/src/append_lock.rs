//! A lane's lock, for which other threads do not wait while its holder is appending.
//!
//! The driver can block inside an append: a copy to pageable memory waits for the whole list. If that list waits
//! for the host, the thread that would end the wait must not queue for the lane's lock. Yet that thread may need
//! the lane to send what it holds back, and cannot skip this merely because the lock is slow to come.
//!
//! So the holder sends everything first, and then raises a flag for the length of the append. Whoever needs the
//! lane flushed waits for the lock or for the flag, whichever comes first. No step depends on time.

use std::sync::Arc;

use threading::rank;

use crate::primitives::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::primitives::sync::atomic::{AtomicBool, AtomicUsize};
use crate::primitives::{RankedGuard, RankedMutex, thread};

#[derive(Default)]
pub(crate) struct AppendFlag(AtomicBool);

impl AppendFlag {
    /// Runs `append` with the flag raised. The caller has the lock, and holds nothing back.
    #[inline(always)]
    pub fn during<R>(&self, append: impl FnOnce() -> R) -> R {
        self.0.store(true, Release);
        let result = append();
        self.0.store(false, Release);
        result
    }
}

pub(crate) struct AppendLock<T> {
    mutex: RankedMutex<T, rank::Lane>,
    flag: Arc<AppendFlag>,
    /// Threads that are inside [`lock_unless_appending`](Self::lock_unless_appending).
    waiting: AtomicUsize,
}

impl<T> AppendLock<T> {
    /// `value` is given the flag that it is to raise.
    pub fn new(value: impl FnOnce(Arc<AppendFlag>) -> T) -> Self {
        let flag = Arc::<AppendFlag>::default();
        Self { mutex: RankedMutex::new(value(flag.clone())), flag, waiting: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub fn lock(&self) -> RankedGuard<'_, T> {
        self.mutex.lock()
    }

    pub fn try_lock(&self) -> Option<RankedGuard<'_, T>> {
        self.mutex.try_lock()
    }

    /// `None` means that the holder is appending, and has sent all that came before.
    pub fn lock_unless_appending(&self) -> Option<RankedGuard<'_, T>> {
        self.waiting.fetch_add(1, Relaxed);
        let guard = loop {
            match self.mutex.try_lock() {
                None if !self.flag.0.load(Acquire) => thread::yield_now(),
                guard => break guard,
            }
        };
        self.waiting.fetch_sub(1, Relaxed);
        guard
    }

    /// Unlocks for a thread that takes the lock again and again, and lets all who wait for it go first.
    pub fn give_way(&self, guard: RankedGuard<'_, T>) {
        RankedGuard::unlock_fair(guard);
        while self.waiting.load(Relaxed) > 0 {
            thread::yield_now();
        }
    }
}

#[cfg(all(test, loom))]
mod models {

    use loom::sync::mpsc;

    use super::*;

    /// A lane with one command held back, and whether that has been sent.
    fn lane() -> (Arc<AppendLock<Arc<AppendFlag>>>, Arc<AtomicBool>) {
        (Arc::new(AppendLock::new(|flag| flag)), Arc::default())
    }

    fn flush(lock: &AppendLock<Arc<AppendFlag>>, sent: &AtomicBool) {
        if let Some(_guard) = lock.lock_unless_appending() {
            sent.store(true, Relaxed);
        }
        assert!(sent.load(Relaxed));
    }

    #[test]
    fn a_flush_outwaits_a_holder_that_is_only_slow() {
        loom::model(|| {
            let (lock, sent) = lane();
            let holder = thread::spawn({
                let lock = lock.clone();
                move || {
                    let _guard = lock.lock();
                    thread::yield_now();
                }
            });
            flush(&lock, &sent);
            holder.join().unwrap();
        });
    }

    /// Waiting for the lock here would never end, which loom reports.
    #[test]
    fn a_flush_passes_an_append_that_waits_for_the_flushing_thread() {
        loom::model(|| {
            let ((lock, sent), (end_wait, wait)) = (lane(), mpsc::channel());
            let holder = thread::spawn({
                let (lock, sent) = (lock.clone(), sent.clone());
                move || {
                    let flag = lock.lock();
                    sent.store(true, Relaxed);
                    flag.during(|| wait.recv().unwrap());
                }
            });
            flush(&lock, &sent);
            end_wait.send(()).unwrap();
            holder.join().unwrap();
        });
    }
}
