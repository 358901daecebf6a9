//! A mutex with a rank, and its condition variable. The methods are those of `parking_lot`.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::time::Duration;

use parking_lot::WaitTimeoutResult;

use crate::held::Held;
use crate::rank::Rank;

pub struct Mutex<T, R> {
    inner: parking_lot::Mutex<T>,
    rank: PhantomData<R>,
}

impl<T, R: Rank> Mutex<T, R> {
    pub const fn new(value: T) -> Self {
        Self { inner: parking_lot::Mutex::new(value), rank: PhantomData }
    }

    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let held = Held::before_waiting::<R>(ptr::from_ref(self).addr());
        MutexGuard { inner: self.inner.lock(), held }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let inner = self.inner.try_lock()?;
        Some(MutexGuard { inner, held: Held::without_waiting::<R>(ptr::from_ref(self).addr()) })
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut()
    }

    pub fn into_inner(self) -> T {
        self.inner.into_inner()
    }
}

impl<T: Default, R: Rank> Default for Mutex<T, R> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

#[must_use = "the mutex is unlocked when its guard is dropped"]
pub struct MutexGuard<'a, T> {
    inner: parking_lot::MutexGuard<'a, T>,
    held: Held,
}

impl<T> MutexGuard<'_, T> {
    /// Unlocks the mutex and gives it straight to a thread that is waiting, if there is one.
    pub fn unlock_fair(guard: Self) {
        parking_lot::MutexGuard::unlock_fair(guard.inner);
    }

    /// Unlocks the mutex while `work` runs.
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn unlocked<U>(guard: &mut Self, work: impl FnOnce() -> U) -> U {
        guard.held.released(|| parking_lot::MutexGuard::unlocked(&mut guard.inner, work))
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

/// A wait locks the mutex again, so the thread may hold no lock of a later rank meanwhile.
#[derive(Default)]
pub struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub const fn new() -> Self {
        Self(parking_lot::Condvar::new())
    }

    /// Returns whether a thread was woken.
    #[inline]
    pub fn notify_one(&self) -> bool {
        self.0.notify_one()
    }

    /// Returns how many threads were woken.
    #[inline]
    pub fn notify_all(&self) -> usize {
        self.0.notify_all()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        guard.held.released(|| self.0.wait(&mut guard.inner));
    }

    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, limit: Duration) -> WaitTimeoutResult {
        guard.held.released(|| self.0.wait_for(&mut guard.inner, limit))
    }

    pub fn wait_while<T>(&self, guard: &mut MutexGuard<'_, T>, condition: impl FnMut(&mut T) -> bool) {
        guard.held.released(|| self.0.wait_while(&mut guard.inner, condition));
    }

    pub fn wait_while_for<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: impl FnMut(&mut T) -> bool,
        limit: Duration,
    ) -> WaitTimeoutResult {
        guard.held.released(|| self.0.wait_while_for(&mut guard.inner, condition, limit))
    }
}
