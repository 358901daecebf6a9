//! What host tasks release, and waiting until a lane's tasks are done with it.
//!
//! To free memory, Intel's driver may wait for all work that it has been sent. A host task is part of that work, so
//! what a task releases is dropped only after its lane has been let go on.

use std::cell::{Cell, RefCell};

use level_zero::exit;
use threading::{Condvar, Mutex, rank};

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Other,
    RunningTask,
    DroppingDiscarded,
}

thread_local! {
    static ACTIVITY: Cell<Activity> = const { Cell::new(Activity::Other) };
    static DISCARDED: RefCell<Vec<Box<dyn Send>>> = const { RefCell::new(Vec::new()) };
}

/// Whether the caller is a host task, which is itself among the work in flight and so cannot wait for that.
pub fn is_in_host_task() -> bool {
    ACTIVITY.get() == Activity::RunningTask
}

/// Drops a value that holds native memory: at once, or after the calling host task has ended.
#[inline]
pub fn discard(value: impl Send + 'static) {
    if is_in_host_task() {
        DISCARDED.with_borrow_mut(|discarded| discarded.push(Box::new(value)));
    }
}

#[derive(Default)]
struct Counts {
    unfinished: usize,
    discarded: Vec<Box<dyn Send>>,
    /// Whether a worker is dropping what was discarded. One at a time does, because each may block.
    dropping: bool,
}

/// The host tasks of one lane.
#[derive(Default)]
pub(crate) struct LaneTasks {
    counts: Mutex<Counts, rank::Leaf>,
    all_finished: Condvar,
}

impl LaneTasks {
    pub(super) fn begin(&self) {
        self.counts.lock().unfinished += 1;
    }

    pub(super) fn run(&self, task: impl FnOnce()) {
        ACTIVITY.set(Activity::RunningTask);
        task();
        ACTIVITY.set(Activity::Other);
        self.counts.lock().discarded.append(&mut DISCARDED.take());
    }

    /// To be called once the lane no longer waits for the task.
    pub(super) fn end(&self) {
        let mut counts = self.counts.lock();
        while !counts.dropping && !counts.discarded.is_empty() {
            let discarded = std::mem::take(&mut counts.discarded);
            counts.dropping = true;
            drop(counts);
            ACTIVITY.set(Activity::DroppingDiscarded);
            exit::background(|| drop(discarded));
            ACTIVITY.set(Activity::Other);
            counts = self.counts.lock();
            counts.dropping = false;
        }
        counts.unfinished -= 1;
        self.all_finished.notify_all();
    }

    /// Waits until the workers have dropped the tasks' events and memory, whose context the program may destroy next.
    /// A worker that drops the lane would wait for itself, and so does not wait.
    pub fn wait(&self) {
        let mut counts = self.counts.lock();
        if counts.unfinished > 0 && ACTIVITY.get() == Activity::Other {
            exit::resume();
            self.all_finished.wait_while(&mut counts, |counts| counts.unfinished > 0);
        }
    }
}
