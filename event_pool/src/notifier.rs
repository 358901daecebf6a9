//! Completion callbacks. One thread, which exists only while some are pending, polls their events.

use std::thread;
use std::time::Instant;

use level_zero::exit::background;
use level_zero::sys::ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
use level_zero::{Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::Event;
use crate::sleep::nap;

struct Watch {
    event: Event,
    callback: Box<dyn FnOnce(&Event) + Send>,
}

struct Inbox {
    watches: Vec<Watch>,
    running: bool,
}

static INBOX: Mutex<Inbox> = Mutex::new(Inbox { watches: Vec::new(), running: false });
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
            let started = thread::Builder::new().name("zeal-callbacks".into()).spawn(run);
            started.map_err(|_| Error::new(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, &"starting a thread"))?;
            inbox.running = true;
        }
        inbox.watches.push(Watch { event: self.clone(), callback: Box::new(callback) });
        ARRIVED.notify_one();
        Ok(())
    }
}

fn run() {
    let (mut watches, mut quiet_since) = (Vec::new(), Instant::now());
    loop {
        let mut inbox = INBOX.lock();
        if !inbox.watches.is_empty() {
            watches.append(&mut inbox.watches);
            quiet_since = Instant::now();
        } else if watches.is_empty() {
            inbox.running = false;
            return;
        }
        drop(inbox);

        let mut pending = Vec::new();
        for watch in watches.extract_if(.., |watch| background(|| is_over(&watch.event, &mut pending))) {
            (watch.callback)(&watch.event);
            background(|| drop(watch.event));
            quiet_since = Instant::now();
        }
        if !watches.is_empty() {
            nap(quiet_since, |length| {
                ARRIVED.wait_while_for(&mut INBOX.lock(), |inbox| inbox.watches.is_empty(), length);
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
    // The native event is asked, so that a failure kept for the program's next wait is left for it.
    let over = event.is_known_complete() || event.is_signalled().unwrap_or_else(Error::is_device_lost);
    pending.extend(place.filter(|_| !over));
    over
}
