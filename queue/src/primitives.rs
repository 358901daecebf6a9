//! The synchronisation primitives of the protocols that loom checks. It replaces them under `--cfg loom`.

#[cfg(not(loom))]
pub use std::{sync, thread};

#[cfg(loom)]
pub use loom::{sync, thread};
#[cfg(not(loom))]
pub use threading::{Mutex as RankedMutex, MutexGuard as RankedGuard};

#[cfg(loom)]
pub type RankedGuard<'a, T> = sync::MutexGuard<'a, T>;

#[cfg(loom)]
pub struct RankedMutex<T, R>(sync::Mutex<T>, std::marker::PhantomData<fn(R)>);

#[cfg(loom)]
impl<T, R> RankedMutex<T, R> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value), std::marker::PhantomData)
    }

    pub fn lock(&self) -> RankedGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<RankedGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}
