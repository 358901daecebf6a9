//! A reader-writer lock with a rank.
//!
//! Readers follow the order too: a writer that waits stops new readers, so even a second read of one lock can
//! deadlock.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;

use crate::held::Held;
use crate::rank::Rank;

pub struct RwLock<T, R> {
    inner: parking_lot::RwLock<T>,
    rank: PhantomData<R>,
}

pub type RwLockReadGuard<'a, T> = Guard<parking_lot::RwLockReadGuard<'a, T>>;
pub type RwLockWriteGuard<'a, T> = Guard<parking_lot::RwLockWriteGuard<'a, T>>;

impl<T, R: Rank> RwLock<T, R> {
    pub const fn new(value: T) -> Self {
        Self { inner: parking_lot::RwLock::new(value), rank: PhantomData }
    }

    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        let _held = Held::before_waiting::<R>(ptr::from_ref(self).addr());
        Guard { inner: self.inner.read(), _held }
    }

    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        let _held = Held::before_waiting::<R>(ptr::from_ref(self).addr());
        Guard { inner: self.inner.write(), _held }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.inner.get_mut()
    }
}

impl<T: Default, R: Rank> Default for RwLock<T, R> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

#[must_use = "the lock is released when its guard is dropped"]
pub struct Guard<G> {
    inner: G,
    _held: Held,
}

impl<G: Deref> Deref for Guard<G> {
    type Target = G::Target;

    #[inline(always)]
    fn deref(&self) -> &G::Target {
        &self.inner
    }
}

impl<G: DerefMut> DerefMut for Guard<G> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.inner
    }
}
