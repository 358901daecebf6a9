//! The one thread that watches for host tasks to become ready. It runs none of the program's code.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use level_zero::{Error, Result};
use threading::{Condvar, Mutex, MutexGuard, rank};

/// Long enough that a loop of host tasks keeps the thread.
const IDLE_LIFE: Duration = Duration::from_secs(1);

pub(super) trait Waiting: Send {
    /// Starts the task if it is ready, and otherwise gives it back.
    fn poll(self: Box<Self>) -> Option<Box<dyn Waiting>>;
}

struct Inbox {
    /// Each with the id of its lane.
    tasks: Vec<(u64, Box<dyn Waiting>)>,
    running: bool,
}

static INBOX: Mutex<Inbox, rank::HostTasks> = Mutex::new(Inbox { tasks: Vec::new(), running: false });
static ARRIVED: Condvar = Condvar::new();

/// Keeps the thread from ending until a task has been added.
pub(super) struct Reservation(MutexGuard<'static, Inbox>);

pub(super) fn start() -> Result<Reservation> {
    let mut inbox = INBOX.lock();
    if !inbox.running {
        threading::spawn("zeal-host-tasks", run).map_err(Error::no_thread)?;
        inbox.running = true;
    }
    Ok(Reservation(inbox))
}

impl Reservation {
    pub fn add(mut self, lane: u64, task: Box<dyn Waiting>) {
        self.0.tasks.push((lane, task));
        ARRIVED.notify_one();
    }
}

fn run() {
    let mut lanes = BTreeMap::<u64, VecDeque<Box<dyn Waiting>>>::new();
    let mut quiet_since = Instant::now();
    let pause = |length| ARRIVED.wait_while_for(&mut INBOX.lock(), |inbox| inbox.tasks.is_empty(), length);
    loop {
        if lanes.is_empty() {
            pause(IDLE_LIFE);
        } else {
            event_pool::back_off(quiet_since, |length| _ = pause(length));
        }
        {
            let mut inbox = INBOX.lock();
            for (lane, task) in inbox.tasks.drain(..) {
                lanes.entry(lane).or_default().push_back(task);
                quiet_since = Instant::now();
            }
            inbox.running = !lanes.is_empty();
            if !inbox.running {
                return;
            }
        }
        // A lane's tasks become ready in order, so only the first of each is polled.
        lanes.retain(|_, tasks| {
            match tasks.pop_front().and_then(Waiting::poll) {
                Some(task) => tasks.push_front(task),
                None => quiet_since = Instant::now(),
            }
            !tasks.is_empty()
        });
    }
}
