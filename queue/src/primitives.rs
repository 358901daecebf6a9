//! The synchronisation primitives of the protocols that loom checks. It replaces them under `--cfg loom`.

#[cfg(not(loom))]
pub use std::{sync, thread};

#[cfg(loom)]
pub use loom::{sync, thread};
#[cfg(not(loom))]
pub use threading::{Mutex as RankedMutex, MutexGuard as RankedGuard};

#[cfg(loom)]
pub use self::model::{RankedGuard, RankedMutex};

/// Loom's own mutex can block a thread in `try_lock`, so this one is a flag that loom sees.
#[cfg(loom)]
mod model {
    use std::marker::PhantomData;
    use std::ops::{Deref, DerefMut};
    use std::sync::{Mutex, MutexGuard};

    use loom::sync::atomic::AtomicBool;
    use loom::sync::atomic::Ordering::{Acquire, Release};

    pub struct RankedMutex<T, R>(AtomicBool, Mutex<T>, PhantomData<fn(R)>);

    /// The fields are dropped in order, so the value is free by the time the flag says so.
    pub struct RankedGuard<'a, T> {
        value: MutexGuard<'a, T>,
        _flag: Unlock<'a>,
    }

    struct Unlock<'a>(&'a AtomicBool);

    impl<T, R> RankedMutex<T, R> {
        pub fn new(value: T) -> Self {
            Self(AtomicBool::new(false), Mutex::new(value), PhantomData)
        }

        pub fn lock(&self) -> RankedGuard<'_, T> {
            loop {
                match self.try_lock() {
                    Some(guard) => return guard,
                    None => loom::thread::yield_now(),
                }
            }
        }

        pub fn try_lock(&self) -> Option<RankedGuard<'_, T>> {
            self.0.compare_exchange(false, true, Acquire, Acquire).ok()?;
            Some(RankedGuard { value: self.1.lock().unwrap(), _flag: Unlock(&self.0) })
        }
    }

    impl<T> RankedGuard<'_, T> {
        pub fn unlock_fair(_guard: Self) {}
    }

    impl<T> Deref for RankedGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.value
        }
    }

    impl<T> DerefMut for RankedGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            &mut self.value
        }
    }

    impl Drop for Unlock<'_> {
        fn drop(&mut self) {
            self.0.store(false, Release);
        }
    }
}
