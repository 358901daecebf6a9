//! A thread that polls for as long as it has something to watch, and waits between rounds as any other wait does.

use std::time::Duration;

use level_zero::{Error, Result};
use threading::rank::Rank;
use threading::{Condvar, Mutex, MutexGuard};
use waiting::{Mode, Wait, Work};

use crate::WaitMode;

/// Long enough that a loop of host tasks or callbacks keeps the thread.
const IDLE_LIFE: Duration = Duration::from_secs(1);

/// What a [`Poller`]'s thread watches. Only that thread touches it, and it holds no lock meanwhile.
pub trait Watched: Default + 'static {
    type Item: Send;

    fn add(&mut self, item: Self::Item);

    /// Deals with the items that are due and removes them. Says whether there were any.
    fn poll(&mut self) -> bool;

    fn is_empty(&self) -> bool;
}

struct Inbox<T> {
    items: Vec<T>,
    has_thread: bool,
}

pub struct Poller<W: Watched, R> {
    name: &'static str,
    inbox: Mutex<Inbox<W::Item>, R>,
    arrived: Condvar,
}

/// Keeps the thread from ending until an item has been added.
pub struct Reservation<'a, T> {
    inbox: MutexGuard<'a, Inbox<T>>,
    arrived: &'a Condvar,
}

impl<T> Reservation<'_, T> {
    pub fn add(mut self, item: T) {
        self.inbox.items.push(item);
        self.arrived.notify_one();
    }
}

impl<W: Watched, R: Rank + Sync> Poller<W, R> {
    /// `name` is the thread's.
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            inbox: Mutex::new(Inbox { items: Vec::new(), has_thread: false }),
            arrived: Condvar::new(),
        }
    }

    /// Starts the thread if there is none. Nothing can fail after this.
    pub fn reserve(&'static self) -> Result<Reservation<'static, W::Item>> {
        let mut inbox = self.inbox.lock();
        if !inbox.has_thread {
            threading::spawn(self.name, || self.run()).map_err(Error::no_thread)?;
            inbox.has_thread = true;
        }
        Ok(Reservation { inbox, arrived: &self.arrived })
    }

    fn run(&self) {
        let mut watched = W::default();
        loop {
            if watched.is_empty() {
                self.sleep_until_arrival(IDLE_LIFE);
            }
            let mut inbox = self.inbox.lock();
            inbox.items.drain(..).for_each(|item| watched.add(item));
            inbox.has_thread = !watched.is_empty();
            if !inbox.has_thread {
                return;
            }
            drop(inbox);
            if !watched.poll() {
                self.wait_for_change(&mut watched);
            }
        }
    }

    /// Returns once an item has been due, or a new one has arrived.
    fn wait_for_change(&self, watched: &mut W) {
        // A user who has waits spin gives up the cores of the threads that wait, and not one more.
        let mode = if WaitMode::Configured.policy() == Mode::Sleep { Mode::Sleep } else { Mode::Auto };
        let mut wait = Wait::begin(mode, Work::default());
        while self.inbox.lock().items.is_empty() {
            let may_spin = wait.pause(|length| self.sleep_until_arrival(length));
            if !may_spin.is_zero() {
                std::thread::yield_now();
            }
            if watched.poll() {
                return wait.end();
            }
        }
    }

    fn sleep_until_arrival(&self, limit: Duration) {
        self.arrived.wait_while_for(&mut self.inbox.lock(), |inbox| inbox.items.is_empty(), limit);
    }
}
