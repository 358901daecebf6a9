//! The bounded buffer between a submitting thread and the worker of a pipeline.
//!
//! The producer fills slots at the back. Whoever drains, the worker or a thread that cannot wait for it,
//! holds the front's lock throughout, and swaps the two halves when the front is used up. So entries leave
//! in order, the producer is held up only for a swap, and slots keep their heap memory from lap to lap.
//!
//! The worker goes off duty only on an empty back, and says so under the back's lock. The producer that finds it off
//! duty calls it again, so a burst costs one call.

use std::sync::PoisonError;

use crate::primitives::sync::{Mutex, MutexGuard};

/// A few milliseconds of driver work: enough for the caller to run ahead, and quick to drain for a wait.
const CAPACITY: usize = if cfg!(loom) { 2 } else { 1024 };

struct Back<T> {
    slots: Vec<T>,
    filled: usize,
    has_worker: bool,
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
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Default, C> Ring<T, C> {
    pub fn new(consumer: C) -> Self {
        Self {
            back: Mutex::new(Back { slots: Vec::new(), filled: 0, has_worker: false }),
            front: Mutex::new(Front { slots: Vec::new(), next: 0, filled: 0, consumer }),
        }
    }

    /// Lets `fill` write the next slot, unless the ring is full. It runs `call_worker` if none is on duty.
    pub fn push(&self, fill: impl FnOnce(&mut T), call_worker: impl FnOnce()) -> bool {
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
        if !std::mem::replace(&mut back.has_worker, true) {
            drop(guard);
            call_worker();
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

    /// Takes the worker off duty, unless there is work.
    pub fn try_leave(&self) -> bool {
        let mut back = lock(&self.back);
        back.has_worker = back.filled > 0;
        !back.has_worker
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

    fn start_worker(ring: &Arc<Ring<u32, Vec<u32>>>) -> thread::JoinHandle<()> {
        let ring = ring.clone();
        thread::spawn(move || {
            while !ring.try_leave() {
                drain(&ring);
            }
        })
    }

    #[test]
    fn a_waiter_sees_every_entry_once_and_in_order() {
        loom::model(|| {
            let (ring, mut workers) = (Arc::new(Ring::new(Vec::new())), Vec::new());
            for entry in 1..=3 {
                while !ring.push(|slot| *slot = entry, || workers.push(start_worker(&ring))) {
                    drain(&ring);
                }
            }
            assert_eq!(drain(&ring), [1, 2, 3]);
            workers.into_iter().for_each(|worker| worker.join().unwrap());
        });
    }

    #[test]
    fn a_burst_calls_the_worker_once() {
        loom::model(|| {
            let (ring, mut calls) = (Ring::<u32, ()>::new(()), 0);
            assert!((1..=2).all(|entry| ring.push(|slot| *slot = entry, || calls += 1)));
            assert_eq!(calls, 1);
        });
    }

    #[test]
    fn the_workers_alone_get_every_entry() {
        loom::model(|| {
            let (ring, mut workers) = (Arc::new(Ring::new(Vec::new())), Vec::new());
            assert!(
                (1..=2).all(|entry| ring.push(|slot| *slot = entry, || workers.push(start_worker(&ring))))
            );
            workers.into_iter().for_each(|worker| worker.join().unwrap());
            assert_eq!(ring.front().consumer, [1, 2]);
        });
    }
}
