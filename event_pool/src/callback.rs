//! Completion callbacks. One thread polls their events, and runs them.

use level_zero::{Error, Result, exit};
use threading::rank;

use crate::{Event, Poller, Watched};

static POLLER: Poller<Callbacks, rank::Callbacks> = Poller::new("zeal-callbacks");

struct Callback {
    event: Event,
    call: Box<dyn FnOnce(&Event) + Send>,
}

#[derive(Default)]
struct Callbacks(Vec<Callback>);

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
        POLLER.reserve()?.add(Callback { event: self.clone(), call: Box::new(callback) });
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

impl Watched for Callbacks {
    type Item = Callback;

    fn add(&mut self, callback: Callback) {
        self.0.push(callback);
    }

    fn poll(&mut self) -> bool {
        let (before, mut pending) = (self.0.len(), Vec::new());
        for callback in self.0.extract_if(.., |callback| is_due(&callback.event, &mut pending)) {
            (callback.call)(&callback.event);
            exit::background(|| drop(callback.event));
        }
        self.0.len() < before
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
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
