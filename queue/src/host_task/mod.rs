//! Host tasks: functions of the program that run in their place among a queue's commands.
//!
//! On its lane, a task is the signal of `ready` and then a wait for `done`. One thread polls the `ready` events of
//! all lanes, and gives each task whose turn has come to the [workers](crate::workers), which run it and signal
//! `done`. The driver's own host functions are not used: not every driver has them, and they may not call back into
//! the driver, as our callers' tasks do.

mod poller;
mod release;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use event_pool::{Event, Timeline};
use level_zero::{Result, exit};
use threading::{Mutex, rank};

pub(crate) use self::release::LaneTasks;
pub use self::release::{discard, is_in_host_task};
use crate::workers;

/// Between two tries at a driver call that failed.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct HostTask {
    pub ready: Event,
    pub run: Box<dyn FnOnce() + Send>,
    pub done: Event,
    pub timeline: Arc<Timeline>,
    pub lane_tasks: Arc<LaneTasks>,
}

/// The `done` events that lanes still wait for, by address.
static UNFINISHED: Mutex<BTreeMap<usize, Event>, rank::UnfinishedHostTasks> = Mutex::new(BTreeMap::new());

/// At exit, Intel's driver waits for the device, which must not be left waiting for tasks that will never run.
fn abandon_tasks() {
    UNFINISHED.lock().values().for_each(|done| _ = done.native().signal());
}

impl HostTask {
    /// After a failure, the task will not run and nothing will signal `done`.
    pub fn post(self) -> Result<()> {
        workers::start()?;
        let reservation = poller::POLLER.reserve()?;
        exit::before_closing(abandon_tasks);
        UNFINISHED.lock().insert(self.done.as_raw().addr(), self.done.clone());
        self.lane_tasks.begin();
        reservation.add((self.timeline.id, Box::new(self)));
        Ok(())
    }

    /// The result of a driver call, or `None` if it is worth another try. The queue's next wait reports any failure.
    fn attempt<T>(&self, result: Result<T>) -> Option<Result<T>> {
        let Err(error) = result else { return Some(result) };
        self.timeline.fail(error);
        (error.is_device_lost() || exit::is_closed()).then_some(result)
    }

    fn finish(mut self, is_ready: bool) {
        let lane_tasks = self.lane_tasks.clone();
        if is_ready {
            lane_tasks.run(std::mem::replace(&mut self.run, Box::new(|| ())));
        }
        while self.attempt(exit::bounded(|| self.done.native().signal())).is_none() {
            thread::sleep(RETRY_PAUSE);
        }
        exit::background(|| {
            UNFINISHED.lock().remove(&self.done.as_raw().addr());
            drop(self);
        });
        lane_tasks.end();
    }
}

impl poller::Waiting for HostTask {
    fn poll(self: Box<Self>) -> Option<Box<dyn poller::Waiting>> {
        // Only a query will do. A wait may flush the device's cache behind all later work, this task's included.
        match self.attempt(exit::bounded(|| self.ready.is_signalled())) {
            None | Some(Ok(false)) => return Some(self),
            Some(ready) => workers::post(move || self.finish(ready.is_ok())),
        }
        None
    }
}
