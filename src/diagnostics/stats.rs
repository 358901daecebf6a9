//! The counters behind `ZEAL_STATS`, and their report at exit.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::process;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use event_pool::{Event, Timeline};
use level_zero::{Address, Command, Operation};
use queue::Elision;
use threading::{Mutex, rank};
use trace::rank::own_file;

use super::kernels;
use super::limit::{Pace, ROUND_TRIP};
use super::name::bytes;
use super::ways::Ways;
use crate::config;
use crate::error::warn;

pub static STATS: LazyLock<Stats> = LazyLock::new(Stats::default);

/// Allocations that a pool served, and those that went to the driver. They are always counted, and stand apart
/// from [`STATS`] so that counting needs no check.
pub static POOL_HITS: Counter = Counter(AtomicU64::new(0));
pub static POOL_MISSES: Counter = Counter(AtomicU64::new(0));
pub static BUFFERS: Counter = Counter(AtomicU64::new(0));

thread_local! {
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
}

/// The process that is to report. A forked child has its parent's figures, and stays silent.
static REPORTER: AtomicU32 = AtomicU32::new(0);

/// Unlike a handler of `atexit`, this runs after the destructors of the program's globals, which may
/// still submit work and wait for it.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = report;

#[inline]
pub fn pool_hit(block: Address) -> Address {
    POOL_HITS.add(1);
    block
}

pub fn start() {
    LazyLock::force(&START);
    REPORTER.store(process::id(), Relaxed);
}

pub fn is_reporter() -> bool {
    REPORTER.load(Relaxed) == process::id()
}

extern "C" fn report() {
    if REPORTER.swap(0, Relaxed) != process::id() {
        return;
    }
    STATS.ways.lock().end_burst();
    if config::get().stats {
        // One write, so that the reports of a job's ranks do not run into each other.
        _ = io::stderr().write_all(format!("zeal: {}\n", STATS.to_text()).as_bytes());
    }
    if let Some(path) = config::get().stats_file.as_deref().map(own_file) {
        // One write to the end, so that the ranks of a job can share the file.
        let line = format!("{}\n", STATS.to_json());
        let file = File::options().create(true).append(true).open(&path);
        if let Err(cause) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
            warn(&format!("cannot write the statistics to {path:?} (ZEAL_STATS_JSON): {cause}"));
        }
    }
}

/// How often the calling thread has given up its core to wait.
fn sleeps() -> i64 {
    // SAFETY: `rusage` is plain data, and the output is a local.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Calls of one kind, and their time added up over all threads.
#[derive(Default)]
pub struct Timer {
    pub calls: Counter,
    nanoseconds: Counter,
}

impl Timer {
    pub fn measure(&self, call: &mut dyn FnMut()) {
        self.calls.add(1);
        let start = Instant::now();
        call();
        self.nanoseconds.add(start.elapsed().as_nanos() as u64);
    }

    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.get())
    }
}

/// When the statistics began.
pub static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Default)]
pub struct Stats {
    pub launches: Counter,
    pub ways: Mutex<Ways, rank::Leaf>,
    pub copies: Counter,
    pub bytes_copied: Counter,
    pub fills: Counter,
    pub bytes_filled: Counter,
    pub replays: Counter,
    pub other_commands: Counter,

    pub appends: Timer,
    pub builds: Timer,
    pub allocations: Timer,
    pub queries: Counter,
    pub remaining_driver_calls: Counter,
    pub host_waits: Timer,
    /// The CPU time that those took.
    pub wait_cpu_nanoseconds: Counter,
    /// Questions about an event that were no part of a wait.
    pub polls: Counter,
    pub pace: Mutex<Pace, rank::Leaf>,

    pub barriers_elided: Counter,
    pub barriers_sent: Counter,
    pub waits_on_same_lane: Counter,
    pub waits_known_complete: Counter,
    pub waits_implied: Counter,
    pub waits_folded: Counter,
    pub waits_sent: Counter,
    pub events_recycled: Counter,
    pub events_made: Counter,
}

impl Stats {
    /// The time on the clock of [`Pace`].
    fn now(&self) -> u64 {
        START.elapsed().saturating_sub(self.builds.time()).as_nanos() as u64
    }

    pub fn wait(&self, wait: &mut dyn FnMut()) {
        let (began, was_waiting) = (self.now(), IS_WAITING.replace(true));
        self.host_waits.measure(&mut || {
            let start = trace::thread_cpu_time();
            wait();
            self.wait_cpu_nanoseconds.add((trace::thread_cpu_time() - start).as_nanos() as u64);
        });
        IS_WAITING.set(was_waiting);
        self.ways.lock().end_burst();
        self.pace.lock().wait(began, self.now());
    }

    /// The driver may block in a copy of pageable memory until the copy has run. Submitting never takes that long,
    /// so the time of a long call counts as waiting.
    fn append_copy(&self, call: &mut dyn FnMut()) {
        let (slept, cpu_began, began) = (sleeps(), trace::thread_cpu_time(), self.now());
        call();
        let (ended, cpu_time) = (self.now(), trace::thread_cpu_time() - cpu_began);
        let elapsed = ended.saturating_sub(began);
        self.appends.calls.add(1);
        // A call is also long if the system gave the core to another thread meanwhile.
        if elapsed <= ROUND_TRIP || (cpu_time.as_nanos() <= ROUND_TRIP.into() && sleeps() == slept) {
            return self.appends.nanoseconds.add(elapsed);
        }
        self.host_waits.nanoseconds.add(elapsed);
        self.wait_cpu_nanoseconds.add(cpu_time.as_nanos() as u64);
        self.pace.lock().wait(began, ended);
    }

    /// Makes a driver call, and counts it by its name.
    pub fn call_driver(&self, name: &str, call: &mut dyn FnMut()) {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has(&["Append"]) && has(&["Copy"]) {
            return self.append_copy(call);
        } else if has(&["Append"]) {
            return self.appends.measure(call);
        } else if has(&["zeModuleCreate", "zeModuleDynamicLink"]) {
            return self.builds.measure(call);
        } else if has(&["zeMemAlloc", "zeMemFree", "MakeMemoryResident"]) {
            return self.allocations.measure(call);
        } else if name.starts_with("zel") {
            // The loader answers its own functions.
        } else if has(&["Query", "Get", "Synchronize"]) {
            self.queries.add(1);
            self.polls.add(u64::from(name == "zeEventQueryStatus" && !IS_WAITING.get()));
            if name == "zeCommandListHostSynchronize" {
                self.pace.lock().ask();
            }
        } else {
            self.remaining_driver_calls.add(1);
        }
        call();
    }

    pub fn appended(&self, lane: &Timeline, command: Command<'_>, waits: &[&Event], signal: Option<&Event>) {
        self.waits_sent.add(waits.len() as u64);
        let counter = match command {
            Command::Launch(launch) => {
                kernels::launched(lane, launch.kernel, signal);
                &self.launches
            }
            // A bare signal submits nothing to the device.
            Command::Operation(Operation::Barrier)
                if waits.is_empty() && !signal.is_some_and(Event::is_timed) =>
            {
                return;
            }
            Command::Operation(operation) => match operation {
                Operation::Barrier => &self.barriers_sent,
                Operation::Copy { .. } | Operation::CopyRegion { .. } | Operation::Image(_) => {
                    self.bytes_copied.add(bytes(operation).unwrap_or(0) as u64);
                    &self.copies
                }
                Operation::Fill { size, .. } => {
                    self.bytes_filled.add(*size as u64);
                    &self.fills
                }
                Operation::Execute(_) => &self.replays,
                Operation::Prefetch { .. } | Operation::Advise { .. } | Operation::Late(_) => {
                    &self.other_commands
                }
            },
        };
        counter.add(1);
        self.pace.lock().command(self.now());
    }

    pub fn elided(&self, elision: Elision) {
        let counter = match elision {
            Elision::WaitOnSameLane => &self.waits_on_same_lane,
            Elision::WaitKnownComplete => &self.waits_known_complete,
            Elision::WaitImplied => &self.waits_implied,
            Elision::WaitFolded => &self.waits_folded,
            Elision::Barrier => &self.barriers_elided,
        };
        counter.add(1);
    }

    pub fn took_event(&self, recycled: bool) {
        if recycled { &self.events_recycled } else { &self.events_made }.add(1);
    }
}
