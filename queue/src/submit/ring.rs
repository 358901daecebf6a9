//! The bounded buffer between a submitting thread and the worker of a pipeline.
//!
//! The producer fills slots at the back. Whoever drains, the worker or a thread that cannot wait for it,
//! holds the front's lock throughout, and swaps the two halves when the front is used up. So entries leave
//! in order, the producer is held up only for a swap, and slots keep their heap memory from lap to lap.
//!
//! The worker sleeps only on an empty back, and says so under the back's lock. The producer that finds it
//! asleep wakes it, so a burst costs one wake-up.

use std::sync::PoisonError;

use crate::primitives::sync::{Condvar, Mutex, MutexGuard};

/// A few milliseconds of driver work: enough for the caller to run ahead, and quick to drain for a wait.
const CAPACITY: usize = if cfg!(loom) { 2 } else { 1024 };

struct Back<T> {
    slots: Vec<T>,
    filled: usize,
    asleep: bool,
    closed: bool,
}

/// The entries being drained, and the `consumer` that they go to.
pub(crate) struct Front<T, C> {
    slots: Vec<T>,
    next: usize,
    filled: usize,
    pub consumer: C,
}

pub(crate) struct Ring<T, C> {
    back: Mutex<Back<T>>,
    front: Mutex<Front<T, C>>,
    work: Condvar,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Default, C> Ring<T, C> {
    pub fn new(consumer: C) -> Self {
        Self {
            back: Mutex::new(Back { slots: Vec::new(), filled: 0, asleep: false, closed: false }),
            front: Mutex::new(Front { slots: Vec::new(), next: 0, filled: 0, consumer }),
            work: Condvar::new(),
        }
    }

    /// Lets `fill` write the next slot, unless the ring is full.
    pub fn push(&self, fill: impl FnOnce(&mut T)) -> bool {
        let mut guard = lock(&self.back);
        let back = &mut *guard;
        if back.filled == CAPACITY {
            return false;
        }
        if back.filled == back.slots.len() {
            back.slots.push(T::default());
        }
        fill(&mut back.slots[back.filled]);
        back.filled += 1;
        if std::mem::take(&mut back.asleep) {
            drop(guard);
            self.work.notify_one();
        }
        true
    }

    /// Gives `consume` every entry pushed so far, with the number that wait behind it. One that fails
    /// stays first in line.
    pub fn drain<E>(
        &self,
        mut consume: impl FnMut(&mut C, &mut T, usize) -> Result<(), E>,
    ) -> Result<MutexGuard<'_, Front<T, C>>, E> {
        let mut guard = lock(&self.front);
        let front = &mut *guard;
        for swap in [false, true] {
            if swap {
                let mut back = lock(&self.back);
                std::mem::swap(&mut front.slots, &mut back.slots);
                (front.next, front.filled) = (0, std::mem::take(&mut back.filled));
            }
            while front.next < front.filled {
                consume(&mut front.consumer, &mut front.slots[front.next], front.filled - front.next - 1)?;
                front.next += 1;
            }
        }
        Ok(guard)
    }

    /// The consumer, with nothing drained.
    pub fn front(&self) -> MutexGuard<'_, Front<T, C>> {
        lock(&self.front)
    }

    pub fn has_work(&self) -> bool {
        lock(&self.back).filled > 0
    }

    /// Puts the worker to sleep until there is work. False once the ring is closed.
    pub fn wait_for_work(&self) -> bool {
        let mut back = lock(&self.back);
        while back.filled == 0 && !back.closed {
            back.asleep = true;
            back = self.work.wait(back).unwrap_or_else(PoisonError::into_inner);
        }
        !back.closed
    }

    pub fn close(&self) {
        lock(&self.back).closed = true;
        self.work.notify_one();
    }
}

#[cfg(all(test, loom))]
mod models {
    use std::convert::Infallible;

    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    fn drain(ring: &Ring<u32, Vec<u32>>) -> Vec<u32> {
        let Ok(front) = ring.drain(|seen, &mut entry, _| {
            seen.push(entry);
            Ok::<_, Infallible>(())
        });
        front.consumer.clone()
    }

    #[test]
    fn a_waiter_sees_every_entry_once_and_in_order() {
        loom::model(|| {
            let ring = Arc::new(Ring::new(Vec::new()));
            let shared = ring.clone();
            let worker = thread::spawn(move || {
                while shared.wait_for_work() {
                    drain(&shared);
                }
            });
            for entry in 1..=3 {
                while !ring.push(|slot| *slot = entry) {
                    drain(&ring);
                }
            }
            assert_eq!(drain(&ring), [1, 2, 3]);
            ring.close();
            worker.join().unwrap();
        });
    }

    /// Loom wakes no thread spuriously, so a second wake-up could only come from a push.
    #[test]
    fn a_burst_wakes_the_worker_once() {
        loom::model(|| {
            let ring = Arc::new(Ring::<u32, ()>::new(()));
            let shared = ring.clone();
            let worker = thread::spawn(move || {
                shared.wait_for_work();
                // Listens on, without saying that it is asleep.
                let back = lock(&shared.back);
                assert!(back.closed || shared.work.wait(back).unwrap().closed, "a later push woke it again");
            });
            assert!(ring.push(|slot| *slot = 1) && ring.push(|slot| *slot = 2));
            ring.close();
            worker.join().unwrap();
        });
    }

    /// A lost wake-up would be reported as a deadlock.
    #[test]
    fn the_worker_alone_gets_every_entry() {
        loom::model(|| {
            let ring = Arc::new(Ring::new(Vec::new()));
            let shared = ring.clone();
            let worker = thread::spawn(move || while shared.wait_for_work() && drain(&shared).len() < 2 {});
            assert!(ring.push(|slot| *slot = 1) && ring.push(|slot| *slot = 2));
            worker.join().unwrap();
            assert_eq!(ring.front().consumer, [1, 2]);
        });
    }
}
