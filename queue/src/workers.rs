//! The threads that all host tasks of the process share.
//!
//! One worker runs the jobs in turn. While jobs are waiting, a watcher adds a worker if they wait long, up to one for
//! each core. A job may block for as long as it likes, even on a later job, so the watcher goes beyond that number if no
//! job is started at all. Workers beyond the first end once they have been idle for a while.

use std::collections::VecDeque;
use std::time::Duration;

use level_zero::{Error, Result};
use threading::{Condvar, Mutex, rank};

/// How long a job may wait before the watcher acts.
const STALL: Duration = Duration::from_millis(3);
/// Long enough that a loop of blocking tasks keeps its threads.
const IDLE_LIFE: Duration = Duration::from_secs(1);

struct Pool {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    /// How many jobs have been started so far.
    started: u64,
    workers: usize,
    /// Workers that are not running a job.
    idle: usize,
    has_watcher: bool,
}

static POOL: Mutex<Pool, rank::Leaf> =
    Mutex::new(Pool { jobs: VecDeque::new(), started: 0, workers: 0, idle: 0, has_watcher: false });
static JOB_POSTED: Condvar = Condvar::new();
static JOBS_WAITING: Condvar = Condvar::new();

impl Pool {
    fn add_worker(&mut self) -> Result<()> {
        threading::spawn("zeal-worker", work).map_err(Error::no_thread)?;
        self.workers += 1;
        self.idle += 1;
        Ok(())
    }

    fn has_waiting_jobs(&self) -> bool {
        self.jobs.len() > self.idle
    }
}

/// Makes sure that there is a worker, which then stays. It has to succeed before the first [`post`].
pub(crate) fn start() -> Result<()> {
    let mut pool = POOL.lock();
    if pool.workers == 0 { pool.add_worker() } else { Ok(()) }
}

pub(crate) fn post(job: impl FnOnce() + Send + 'static) {
    let mut pool = POOL.lock();
    pool.jobs.push_back(Box::new(job));
    JOB_POSTED.notify_one();
    if pool.has_waiting_jobs() {
        // If no thread can be started, the job waits for its turn, and the next post tries again.
        pool.has_watcher = pool.has_watcher || threading::spawn("zeal-watcher", watch).is_ok();
        JOBS_WAITING.notify_one();
    }
}

fn work() {
    loop {
        let job = {
            let mut pool = POOL.lock();
            loop {
                if let Some(job) = pool.jobs.pop_front() {
                    pool.idle -= 1;
                    pool.started += 1;
                    break job;
                }
                if pool.workers == 1 {
                    JOB_POSTED.wait(&mut pool);
                } else if JOB_POSTED.wait_for(&mut pool, IDLE_LIFE).timed_out()
                    && pool.jobs.is_empty()
                    && pool.workers > 1
                {
                    pool.workers -= 1;
                    pool.idle -= 1;
                    return;
                }
            }
        };
        job();
        POOL.lock().idle += 1;
    }
}

fn watch() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    loop {
        let (started, posted) = {
            let mut pool = POOL.lock();
            JOBS_WAITING.wait_while_for(&mut pool, |pool| !pool.has_waiting_jobs(), IDLE_LIFE);
            pool.has_watcher = pool.has_waiting_jobs();
            if !pool.has_watcher {
                return;
            }
            (pool.started, pool.started + pool.jobs.len() as u64)
        };
        std::thread::sleep(STALL);
        let mut pool = POOL.lock();
        let (is_blocked, is_behind) = (pool.started == started, pool.started < posted);
        if pool.idle == 0 && (is_blocked || (is_behind && pool.workers < cores)) {
            // A failure is met again, and tried again, in the next round.
            let _ = pool.add_worker();
        }
    }
}
