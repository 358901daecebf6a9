//! Completion callbacks. One thread, which exists only while some are pending, polls their events.

use std::time::Instant;

use level_zero::{Error, Result, exit};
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
    /// Calls `callback` once the host sees all that the event's command wrote, or its device is lost: at once if
    /// that is so already, else on another thread. No lock is held meanwhile.
    pub fn on_complete(&self, callback: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        let has_run = self.has_run()?;
        // Asking now puts the flush markers ahead of the work that is submitted later.
        if self.all_parts(Self::poll_flush)? && has_run {
            self.all_parts(Self::synchronize)?;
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

    /// Asks `question` of the event, or of every part of a join.
    fn all_parts(&self, mut question: impl FnMut(&Self) -> Result<bool>) -> Result<bool> {
        if self.is_join() {
            self.parts().iter().try_fold(true, |all, part| Ok(question(part)? && all))
        } else {
            question(self)
        }
    }

    /// Whether no flush marker is pending for the event.
    fn poll_flush(&self) -> Result<bool> {
        let Some(timeline) = self.pending_flush()?.and(self.timeline()) else { return Ok(true) };
        timeline.poll_flush_markers().map(|()| !self.lacks_flush())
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
        for callback in callbacks.extract_if(.., |callback| is_due(&callback.event, &mut pending)) {
            (callback.call)(&callback.event);
            exit::background(|| drop(callback.event));
            quiet_since = Instant::now();
        }
        if !callbacks.is_empty() {
            back_off(quiet_since, |length| {
                ARRIVED.wait_while_for(&mut INBOX.lock(), |inbox| inbox.callbacks.is_empty(), length);
            });
        }
    }
}

fn is_due(event: &Event, pending: &mut Vec<(u64, u64)>) -> bool {
    let mut poll = || {
        Ok(exit::bounded(|| event.all_parts(|part| has_run(part, pending)))?
            && exit::background(|| {
                Ok(event.all_parts(Event::poll_flush)? && event.all_parts(Event::synchronize)?)
            })?)
    };
    poll().unwrap_or_else(Error::is_device_lost)
}

/// `pending` lists the timelines and points seen incomplete in this round, which spares a query for every later one.
fn has_run(event: &Event, pending: &mut Vec<(u64, u64)>) -> Result<bool> {
    let place = event.timeline().map(|timeline| (timeline.id, event.point()));
    if place
        .is_some_and(|(id, point)| pending.iter().any(|&(other, earlier)| id == other && earlier <= point))
    {
        return Ok(false);
    }
    // `Event::has_run` would take a failure that belongs to the program's next wait.
    let has_run = event.is_known_complete() || event.is_signalled()?;
    pending.extend(place.filter(|_| !has_run));
    Ok(has_run)
}
