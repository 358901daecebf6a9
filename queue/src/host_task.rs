//! The thread that runs a lane's host tasks.
//!
//! A task is a marker, then a wait for a pool event that this thread signals once the marker is complete
//! and the task has returned. The driver's own host functions are not used: not every driver has them, and
//! they may not call back into the driver, as our callers' tasks do.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use event_pool::Event;
use level_zero::{Error, Result, exit};
use threading::{Condvar, Mutex, rank};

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
    /// The thread, until it decides to end.
    thread: Option<JoinHandle<()>>,
    closed: bool,
}

#[derive(Default)]
pub(crate) struct HostWorker {
    inbox: Mutex<Inbox, rank::HostTasks>,
    arrived: Condvar,
}

/// What each lane waits for until its task has run, by address.
static UNFINISHED: Mutex<BTreeMap<usize, Event>, rank::UnfinishedHostTasks> = Mutex::new(BTreeMap::new());

/// At exit, Intel's driver waits for the device, which must not be left waiting for tasks that will never run.
fn abandon_tasks() {
    UNFINISHED.lock().values().for_each(|done| _ = done.native().signal());
}

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
    /// What this thread's tasks have [discarded](discard).
    static DISCARDED: RefCell<Vec<Box<dyn Send>>> = const { RefCell::new(Vec::new()) };
}

/// Whether the caller is a host task, which is itself among the work in flight and so cannot wait for that.
pub fn is_in_host_task() -> bool {
    IS_WORKER.get()
}

/// Drops what holds native memory, but not on a thread that runs host tasks. To free memory, Intel's driver may
/// wait for a signal that it sends behind all other work, those tasks included.
#[inline]
pub fn discard(value: impl Send + 'static) {
    if is_in_host_task() {
        DISCARDED.with_borrow_mut(|discarded| discarded.push(Box::new(value)));
    }
}

/// Starts a thread to drop what was discarded, unless `last` is still at it. If none starts, that leaks.
fn sweep(last: &mut Option<JoinHandle<()>>) {
    if !DISCARDED.with_borrow(Vec::is_empty) && last.as_ref().is_none_or(JoinHandle::is_finished) {
        let discarded = DISCARDED.take();
        *last = threading::spawn("zeal-release", || exit::background(|| drop(discarded))).ok();
    }
}

impl HostWorker {
    pub fn post(self: &Arc<Self>, task: HostTask) -> Result<()> {
        let mut inbox = self.inbox.lock();
        if inbox.thread.is_none() {
            let worker = self.clone();
            inbox.thread =
                Some(threading::spawn("zeal-host-tasks", move || worker.work()).map_err(Error::no_thread)?);
        }
        exit::before_closing(abandon_tasks);
        UNFINISHED.lock().insert(task.done.as_raw().addr(), task.done.clone());
        inbox.tasks.push_back(task);
        self.arrived.notify_one();
        Ok(())
    }

    /// Waits until the thread has let go of its last events, whose context the program may destroy next.
    pub fn close(&self) {
        let thread = {
            let mut inbox = self.inbox.lock();
            inbox.closed = true;
            inbox.thread.take()
        };
        self.arrived.notify_one();
        if let Some(thread) = thread.filter(|_| !is_in_host_task()) {
            exit::resume();
            let _ = thread.join();
        }
    }

    fn next(&self) -> Option<HostTask> {
        let mut inbox = self.inbox.lock();
        self.arrived.wait_while_for(&mut inbox, |inbox| inbox.tasks.is_empty() && !inbox.closed, IDLE_LIFE);
        if inbox.tasks.is_empty() {
            inbox.thread = None;
        }
        inbox.tasks.pop_front()
    }

    fn work(&self) {
        IS_WORKER.set(true);
        let mut sweeper = None;
        while let Some(HostTask { ready, run, done }) = self.next() {
            // A task must neither run early nor be lost to a passing failure, and the lane must go on.
            let persist = |attempt: &dyn Fn() -> Result<()>| loop {
                let Err(error) = attempt() else { break true };
                ready.timeline().inspect(|timeline| timeline.fail(error));
                if error.is_device_lost() || exit::is_closed() {
                    break false;
                }
                thread::sleep(RETRY_PAUSE);
            };
            if persist(&|| ready.wait_in_background()) {
                run();
            }
            persist(&|| exit::background(|| done.native().signal()));
            exit::background(|| {
                UNFINISHED.lock().remove(&done.as_raw().addr());
                drop((ready, done));
            });
            sweep(&mut sweeper);
        }
        // Later tasks get another thread, so this one may now block.
        IS_WORKER.set(false);
        let _ = sweeper.map(JoinHandle::join);
        exit::background(|| drop(DISCARDED.take()));
    }
}
