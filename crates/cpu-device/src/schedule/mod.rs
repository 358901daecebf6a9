//! Runs commands when their dependencies allow.
//!
//! One lock guards every stream's backlog. Whoever changes something calls `dispatch`, which finishes
//! ready commands that have nothing to execute on the spot, and hands the others to worker threads.
//! There are as many workers as commands have ever run at once, so a command that blocks holds up only
//! those that depend on it. Workers and waiting hosts sleep. A timer thread exists only for shuffling and
//! for cells that another process raises.

mod cell;
mod shuffle;
mod stream;
mod task;

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use level_zero_sys::*;
use parking_lot::{Condvar, Mutex, MutexGuard};

pub use cell::{Cell, Point};
use shuffle::Shuffle;
pub use stream::Stream;
use stream::{Backlog, Node, Phase, StreamId};
pub use task::{Order, Task};

use crate::config::CONFIG;
use crate::{Result, faults};

/// How often a cell that another process raises is looked at.
const FOREIGN_POLL: Duration = Duration::from_micros(500);
/// A host submits faster than the CPU executes. Above this many pending commands it is slowed down, or
/// the backlog would look like a leak in the program.
const BACKLOG_LIMIT: u64 = 4096;
/// If no command finishes for this long the device is blocked, not slow, and the host goes on.
const BLOCKED: Duration = Duration::from_millis(20);
/// How long the end of the process or of the device waits for a command that may never end.
const GRACE: Duration = Duration::from_secs(2);
/// That of a main thread: host functions and the OpenCL runtime's work-items run on a worker's stack.
const WORKER_STACK: usize = 8 << 20;

static STATE: LazyLock<Mutex<State>> =
    LazyLock::new(|| Mutex::new(State { shuffle: CONFIG.shuffle.map(Shuffle::new), ..State::default() }));
static WORKERS: Condvar = Condvar::new();
static HOSTS: Condvar = Condvar::new();
static TIMER: Condvar = Condvar::new();
/// See [`is_instant`].
static INSTANT: AtomicBool = AtomicBool::new(false);
/// Pending commands plus waiting hosts: while it is 0, raising a cell concerns nobody.
static INTEREST: AtomicUsize = AtomicUsize::new(0);

struct Job {
    stream: StreamId,
    ticket: u64,
    command: Arc<dyn Task>,
}

#[derive(Default)]
struct State {
    /// Only those with unfinished commands.
    streams: BTreeMap<StreamId, Backlog>,
    next_ticket: u64,
    finished: u64,
    held: bool,
    /// Started, and not yet taken by a worker.
    jobs: VecDeque<Job>,
    running: usize,
    workers: usize,
    /// What hosts are waiting for.
    goals: Vec<Point>,
    /// Hosts that want to hear of every change.
    watchers: usize,
    /// The value of `finished` at which the device was last found blocked.
    blocked_at: Option<u64>,
    shuffle: Option<Shuffle>,
    timer: Timer,
}

#[derive(Default, PartialEq)]
enum Timer {
    #[default]
    Absent,
    Asleep,
    Ticking,
}

impl State {
    fn pending(&self) -> u64 {
        self.next_ticket - self.finished
    }

    fn dispatch(&mut self) {
        while let Some((stream, ticket)) = self.choose() {
            let node = self.backlog(stream).node(ticket);
            node.phase = Phase::Running;
            let job = Job { stream, ticket, command: node.command.clone() };
            if faults::device_is_lost() {
                self.finish(&job);
            } else if job.command.is_trivial() {
                job.command.execute();
                self.finish(&job);
            } else {
                self.start(job);
            }
        }
        if self.watchers > 0 || self.goals.iter().any(Point::is_reached) {
            HOSTS.notify_all();
        }
        if self.timer != Timer::Ticking && self.next_tick().is_some() {
            if std::mem::replace(&mut self.timer, Timer::Ticking) == Timer::Absent {
                spawn("zeal-cpu-timer", tick);
            }
            TIMER.notify_one();
        }
        INSTANT.store(CONFIG.noop && !self.held && self.shuffle.is_none() && self.streams.is_empty(), SeqCst);
    }

    fn choose(&mut self) -> Option<(StreamId, u64)> {
        let mut streams = self.streams.iter();
        if faults::device_is_lost() {
            return streams.find_map(|(&id, stream)| Some((id, stream.unblocked().next()?.ticket)));
        }
        match &mut self.shuffle {
            _ if self.held => None,
            Some(shuffle) => shuffle.choose(&self.streams, &self.goals),
            None => streams.find_map(|(&id, stream)| Some((id, stream.ready().next()?.ticket))),
        }
    }

    fn backlog(&mut self, stream: StreamId) -> &mut Backlog {
        self.streams.get_mut(&stream).expect("a stream stays until its commands finish")
    }

    fn start(&mut self, job: Job) {
        self.jobs.push_back(job);
        self.running += 1;
        if self.running > self.workers {
            self.workers += 1;
            spawn("zeal-cpu", work);
        }
    }

    fn finish(&mut self, job: &Job) {
        // The host reads cells without the lock, and may free what the command used as soon as it sees one.
        job.command.release();
        job.command.marks().iter().for_each(Point::reach);
        let backlog = self.backlog(job.stream);
        backlog.node(job.ticket).phase = Phase::Finished;
        backlog.retire();
        if backlog.nodes.is_empty() {
            self.streams.remove(&job.stream);
        }
        self.finished += 1;
        INTEREST.fetch_sub(1, SeqCst);
        if let Some(shuffle) = &mut self.shuffle {
            shuffle.finished(job.ticket);
        }
    }

    /// Dispatches from any thread but a worker, which would take the first job itself.
    fn advance(&mut self) {
        self.dispatch();
        self.wake_workers();
    }

    fn wake_workers(&self) {
        self.jobs.iter().for_each(|_| _ = WORKERS.notify_one());
    }

    fn next_tick(&self) -> Option<Instant> {
        if self.held || self.streams.is_empty() {
            return None;
        }
        let foreign = self.streams.values().flat_map(Backlog::obstacles).any(Point::is_foreign);
        let poll = foreign.then(|| Instant::now() + FOREIGN_POLL);
        poll.into_iter().chain(self.shuffle.as_ref().map(Shuffle::deadline)).min()
    }
}

/// Like a GPU, the thread runs whatever the core and the scheduling policy of the thread that submits.
fn spawn(name: &str, body: fn()) {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(WORKER_STACK);
    if let Err(error) = threading::spawn_with(builder, body) {
        crate::say(format_args!("commands may never run: {error}"));
    }
}

fn work() {
    let mut state = STATE.lock();
    loop {
        let Some(job) = state.jobs.pop_front() else {
            WORKERS.wait(&mut state);
            continue;
        };
        state.wake_workers();
        MutexGuard::unlocked(&mut state, || job.command.execute());
        state.running -= 1;
        state.finish(&job);
        state.dispatch();
    }
}

fn tick() {
    let mut state = STATE.lock();
    loop {
        match state.next_tick() {
            Some(when) => _ = TIMER.wait_until(&mut state, when),
            None => {
                state.timer = Timer::Asleep;
                TIMER.wait(&mut state);
            }
        }
        let State { shuffle, next_ticket, goals, held, .. } = &mut *state;
        if let Some(shuffle) =
            shuffle.as_mut().filter(|shuffle| !*held && shuffle.deadline() <= Instant::now())
        {
            shuffle.expire(*next_ticket, !goals.is_empty());
        }
        state.advance();
    }
}

/// Sleeps until `done`, which is checked after every change, and says whether that came in time.
fn watch(state: &mut MutexGuard<State>, patience: Duration, done: impl Fn(&State) -> bool) -> bool {
    state.watchers += 1;
    HOSTS.wait_while_for(state, |state| !done(state), patience);
    state.watchers -= 1;
    done(state)
}

/// Whether a command that waits for nothing may count as finished without coming here: in no-op mode,
/// with the device not held and nothing pending.
#[inline]
pub fn is_instant() -> bool {
    INSTANT.load(SeqCst)
}

/// Adds commands to a stream, and gives the point at which they and all before them have finished.
pub fn submit(stream: &Stream, commands: impl IntoIterator<Item = Arc<impl Task>>) -> Point {
    let mut guard = STATE.lock();
    let state = &mut *guard;
    let was_idle = state.streams.is_empty();
    for command in commands {
        command.acquire();
        command.marks().iter().for_each(|mark| mark.cell.producer.store(stream.id, Relaxed));
        let empty = || Backlog { nodes: VecDeque::new(), finished: stream.finished.clone() };
        let node = Node { command, ticket: state.next_ticket, phase: Phase::Waiting };
        state.streams.entry(stream.id).or_insert_with(empty).nodes.push_back(node);
        state.next_ticket += 1;
        stream.submitted.fetch_add(1, SeqCst);
        INTEREST.fetch_add(1, SeqCst);
    }
    let end = stream.end();
    if let Some(shuffle) = &mut state.shuffle {
        shuffle.submitted(state.next_ticket, was_idle);
    }
    state.advance();

    let finished = state.finished;
    let is_behind =
        state.pending() > BACKLOG_LIMIT && state.running > 0 && state.blocked_at != Some(finished);
    if is_behind && !watch(&mut guard, BLOCKED, |state| state.finished > finished) {
        guard.blocked_at = Some(finished);
    }
    end
}

/// Waits for `goal` as Level Zero's synchronize calls do: `timeout` is in nanoseconds, and 0 only asks.
pub fn wait(goal: &Point, timeout: u64) -> Result {
    if !goal.is_reached() && (timeout != 0 || CONFIG.shuffle.is_some()) {
        pursue(goal, timeout);
    }
    let is_reached = goal.is_reached();
    match () {
        () if faults::device_is_lost() => Err(ZE_RESULT_ERROR_DEVICE_LOST),
        () if is_reached => Ok(()),
        () => Err(ZE_RESULT_NOT_READY),
    }
}

fn pursue(goal: &Point, timeout: u64) {
    let mut state = STATE.lock();
    let held = state.held;
    if let Some(shuffle) = &mut state.shuffle {
        if timeout == 0 && (held || !shuffle.polled(goal)) {
            return;
        }
        shuffle.host_waits(goal);
    }
    INTEREST.fetch_add(1, SeqCst);
    state.goals.push(goal.clone());
    state.advance();
    let is_over = || goal.is_reached() || faults::device_is_lost();
    if timeout == 0 {
        // Staying while the commands run makes the number of polls, and so the order, repeatable.
        let is_stuck = |state: &State| state.held || !state.shuffle.as_ref().is_some_and(Shuffle::is_running);
        watch(&mut state, GRACE, |state| is_over() || is_stuck(state));
    } else {
        // Even u64::MAX nanoseconds, which means "for ever", fits: it is 584 years.
        let deadline = Instant::now() + Duration::from_nanos(timeout);
        while !is_over() && Instant::now() < deadline {
            let until =
                if goal.is_foreign() { deadline.min(Instant::now() + FOREIGN_POLL) } else { deadline };
            HOSTS.wait_until(&mut state, until);
        }
    }
    let mine = state.goals.iter().position(|other| other == goal).expect("only this thread removes its goal");
    state.goals.swap_remove(mine);
    INTEREST.fetch_sub(1, SeqCst);
}

/// The ends of all streams that have unfinished commands for which `matters` holds.
pub fn ends_of<T: Task>(matters: impl Fn(&T) -> bool) -> Vec<Point> {
    let matters = |task: &dyn Any| task.downcast_ref().is_some_and(&matters);
    let end = |backlog: &Backlog| {
        let last = backlog
            .nodes
            .iter()
            .rposition(|node| node.phase != Phase::Finished && matters(&*node.command))?;
        Some(backlog.finished.at(backlog.finished.get() + last as u64 + 1))
    };
    STATE.lock().streams.values().filter_map(end).collect()
}

/// The end of the stream that raises `point`, if that has unfinished commands.
pub fn end_of_stream_with(point: &Point) -> Option<Point> {
    let state = STATE.lock();
    let backlog = state.streams.get(&point.cell.producer.load(Relaxed))?;
    Some(backlog.finished.at(backlog.finished.get() + backlog.nodes.len() as u64))
}

/// Whether `stream` has unfinished commands that execute something.
pub fn is_working(stream: &Stream) -> bool {
    let is_work = |node: &Node| node.phase != Phase::Finished && node.command.is_work();
    STATE.lock().streams.get(&stream.id).is_some_and(|backlog| backlog.nodes.iter().any(is_work))
}

/// To be called after the host has raised a cell.
#[inline]
pub fn wake() {
    if INTEREST.load(SeqCst) != 0 {
        STATE.lock().advance();
    }
}

pub fn hold(held: bool) {
    let mut state = STATE.lock();
    state.held = held;
    state.shuffle.iter_mut().for_each(Shuffle::restart_clock);
    state.advance();
}

/// Makes [`is_instant`] true where it can be.
pub fn start() {
    STATE.lock().advance();
}

pub fn pending() -> u64 {
    STATE.lock().pending()
}

/// Runs a build, whose length must not change the shuffled order.
pub fn while_building<T>(build: impl FnOnce() -> T) -> T {
    let note = |begins| STATE.lock().shuffle.iter_mut().for_each(|shuffle| shuffle.building(begins));
    note(true);
    let built = build();
    note(false);
    built
}

/// Drops the work of a device that was just lost, and wakes those who wait for it.
pub fn abandon() {
    let mut state = STATE.lock();
    state.advance();
    HOSTS.notify_all();
    // The program will now free memory that running commands write.
    watch(&mut state, GRACE, |state| state.running == 0);
}

/// Gives work in flight the chance to end before the process does.
pub fn drain() {
    let mut state = STATE.lock();
    let next_ticket = state.next_ticket;
    state.shuffle.iter_mut().for_each(|shuffle| shuffle.let_go(next_ticket));
    state.advance();
    if !watch(&mut state, GRACE, |state| state.running == 0) {
        state.held = true;
        watch(&mut state, GRACE, |state| state.running == 0);
    }
}
