//! Completion callbacks. One thread, which exists only while some are pending, polls their events.

use std::time::Instant;

use level_zero::exit::background;
use level_zero::{Error, Result};
use threading::{Condvar, Mutex, rank};

use crate::Event;
use crate::wait::back_off;

struct Callback {
    event: Event,
    call: Box<dyn FnOnce(&Event) + Send>,
}

struct Inbox {
    callbacks: Vec<Callback>,
    running: bool,
}

static INBOX: Mutex<Inbox, rank::Callbacks> = Mutex::new(Inbox { callbacks: Vec::new(), running: false });
static ARRIVED: Condvar = Condvar::new();

impl Event {
    /// Calls `callback` once the event is complete or its device is lost: at once if that is so already,
    /// else on another thread. No lock is held meanwhile.
    pub fn on_complete(&self, callback: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        if self.is_complete()? {
            callback(self);
            return Ok(());
        }
        let mut inbox = INBOX.lock();
        if !inbox.running {
            threading::spawn("zeal-callbacks", run).map_err(Error::no_thread)?;
            inbox.running = true;
        }
        inbox.callbacks.push(Callback { event: self.clone(), call: Box::new(callback) });
        ARRIVED.notify_one();
        Ok(())
    }
}

fn run() {
    let (mut callbacks, mut quiet_since) = (Vec::new(), Instant::now());
    loop {
        let mut inbox = INBOX.lock();
        if !inbox.callbacks.is_empty() {
            callbacks.append(&mut inbox.callbacks);
            quiet_since = Instant::now();
        } else if callbacks.is_empty() {
            inbox.running = false;
            return;
        }
        drop(inbox);

        let mut pending = Vec::new();
        for callback in
            callbacks.extract_if(.., |callback| background(|| is_over(&callback.event, &mut pending)))
        {
            (callback.call)(&callback.event);
            background(|| drop(callback.event));
            quiet_since = Instant::now();
        }
        if !callbacks.is_empty() {
            back_off(quiet_since, |length| {
                ARRIVED.wait_while_for(&mut INBOX.lock(), |inbox| inbox.callbacks.is_empty(), length);
            });
        }
    }
}

/// `pending` lists points seen incomplete in this round, which spares a query for every later one.
fn is_over(event: &Event, pending: &mut Vec<(u64, u64)>) -> bool {
    if event.is_join() {
        return event.parts().iter().all(|part| is_over(part, pending));
    }
    let place = event.timeline().map(|timeline| (timeline.id, event.point()));
    if place
        .is_some_and(|(id, point)| pending.iter().any(|&(other, earlier)| id == other && earlier <= point))
    {
        return false;
    }
    // `is_complete` would take a failure that belongs to the program's next wait.
    let over = event.is_known_complete() || event.is_signalled().unwrap_or_else(Error::is_device_lost);
    pending.extend(place.filter(|_| !over));
    over
}
