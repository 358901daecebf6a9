//! The thread that runs a lane's host tasks.
//!
//! A task is a marker, then a wait for a pool event that this thread signals once the marker is complete
//! and the task has returned. The driver's own host functions are not used: not every driver has them, and
//! they may not call back into the driver, as our callers' tasks do.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use event_pool::{Event, WaitMode};
use level_zero::sys::ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
use level_zero::{Error, Result};
use parking_lot::{Condvar, Mutex};

/// Long enough that a loop of host tasks keeps its thread.
const IDLE_LIFE: Duration = Duration::from_secs(1);

/// Between two tries at a driver call that failed.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct HostTask {
    pub ready: Event,
    pub run: Box<dyn FnOnce() + Send>,
    pub done: Event,
}

#[derive(Default)]
struct Inbox {
    tasks: VecDeque<HostTask>,
    running: bool,
}

#[derive(Default)]
pub(crate) struct HostWorker {
    inbox: Mutex<Inbox>,
    arrived: Condvar,
}

impl HostWorker {
    pub fn post(self: &Arc<Self>, task: HostTask) -> Result<()> {
        let mut inbox = self.inbox.lock();
        if !inbox.running {
            let worker = self.clone();
            let started = thread::Builder::new().name("zeal-host-tasks".into()).spawn(move || worker.work());
            started.map_err(|_| Error::new(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, &"starting a thread"))?;
            inbox.running = true;
        }
        inbox.tasks.push_back(task);
        self.arrived.notify_one();
        Ok(())
    }

    fn next(&self) -> Option<HostTask> {
        let mut inbox = self.inbox.lock();
        self.arrived.wait_while_for(&mut inbox, |inbox| inbox.tasks.is_empty(), IDLE_LIFE);
        inbox.running = !inbox.tasks.is_empty();
        inbox.tasks.pop_front()
    }

    fn work(&self) {
        while let Some(HostTask { ready, run, done }) = self.next() {
            // A task must neither run early nor be lost to a passing failure, and the lane must go on.
            let persist = |attempt: &dyn Fn() -> Result<()>| loop {
                let Err(error) = attempt() else { break true };
                ready.timeline().inspect(|timeline| timeline.fail(error));
                if error.is_device_lost() {
                    break false;
                }
                thread::sleep(RETRY_PAUSE);
            };
            if persist(&|| WaitMode::Sleep.wait_unwatched(ready.native())) {
                run();
            }
            persist(&|| done.native().signal());
        }
    }
}
