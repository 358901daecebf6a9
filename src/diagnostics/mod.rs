//! What `ZEAL_STATS` and `ZEAL_TRACE` report. `docs/diagnostics.md` describes it.
//!
//! Nothing here is on a command's path unless one of the two is set. [`start`] then hooks driver calls and
//! waits, each engine gets an [`observer`], and the loader's table gets entry points that record calls.

mod call;
mod kernels;
mod lanes;
mod limit;
mod name;
pub mod origin;
mod reasons;
mod stats;
mod summary;
mod ways;

use std::sync::Once;

pub use call::{name_migration, record_call};
use event_pool::{Event, Timeline};
use level_zero::{Address, Command, Kernel};
use parking_lot::ReentrantMutex;
use queue::{Elision, Observer, Obstacles, Way};
use stats::STATS;
pub use stats::pool_hit;
use trace::Track;
use trace::usage::Usage;
use ways::Subject;

use crate::config;

/// Tells `zeal run`, once, that the program has made a kernel or allocated memory. Commands need one or the
/// other, so their own path needs no such call.
pub fn note_use() {
    static REPORTED: Once = Once::new();
    REPORTED.call_once(|| Usage::Used.report());
}

/// Notes a kernel that the program made with Level Zero itself.
pub fn note_native_kernel(kernel: &Kernel) {
    note_use();
    if config::get().wants_stats() {
        kernels::name_native(kernel);
    }
}

pub fn note_buffer() {
    note_use();
    stats::BUFFERS.add(1);
}

pub fn pool_miss(block: Address) -> Address {
    note_use();
    stats::POOL_MISSES.add(1);
    block
}

/// The file that `ZEAL_TRACE` names, if it can be written.
fn output() -> Option<&'static trace::Timeline> {
    trace::Timeline::get()
}

pub fn is_tracing() -> bool {
    output().is_some()
}

/// Runs before the first driver call.
pub fn start() {
    let config = config::get();
    if config.leaks && config.leak_origins {
        origin::start();
    }
    if config.wants_stats() {
        stats::start();
    }
    if config.wants_stats() || config.serialize_calls {
        level_zero::intercept(around_driver_call);
    }
    if observer().is_some() {
        event_pool::watch_waits(around_wait);
    }
}

pub fn observer() -> Option<&'static dyn Observer> {
    (config::get().wants_stats() || is_tracing()).then_some(&Diagnostics)
}

/// Counts the call, and under `UR_L0_SERIALIZE` lets one run at a time. Waits take no turn: the call that
/// ends one may be another thread's.
fn around_driver_call(name: &'static str, call: &mut dyn FnMut()) {
    // Reentrant, because the driver may run a callback of the client's on the calling thread.
    static DRIVER: ReentrantMutex<()> = ReentrantMutex::new(());
    let _turn = (config::get().serialize_calls && !name.ends_with("Synchronize")).then(|| DRIVER.lock());
    STATS.call_driver(name, call);
}

/// A wait is recorded as it begins, so that the trace of a program that hangs shows where.
fn around_wait(wait: &mut dyn FnMut()) {
    let record = |edge: fn(&str, &str, Track, u64) -> trace::Event| {
        output().inspect(|output| output.record(edge("wait", "waiting", Track::this_thread(), trace::now())));
    };
    record(trace::Event::begin);
    if config::get().wants_stats() {
        STATS.wait(wait);
    } else {
        wait();
    }
    record(trace::Event::end);
}

struct Diagnostics;

impl Observer for Diagnostics {
    fn elided(&self, lane: &Timeline, elision: Elision, wait: Option<&Event>) {
        STATS.elided(elision);
        lanes::with(|lanes| lanes.elided(lane, elision, wait));
    }

    fn appended(&self, lane: &Timeline, command: Command<'_>, waits: &[&Event], signal: Option<&Event>) {
        if config::get().wants_stats() {
            STATS.appended(lane, command, waits, signal);
        }
        lanes::with(|lanes| lanes.appended(lane, command, waits, signal));
    }

    fn sent_list(&self, way: Way, launches: u64) {
        STATS.ways.lock().sent_list(way, launches);
    }

    fn sent_alone(&self, command: Command<'_>, obstacles: Obstacles) {
        Subject::of(command).inspect(|&subject| STATS.ways.lock().sent_alone(subject, obstacles));
    }

    fn took_event(&self, recycled: bool) {
        STATS.took_event(recycled);
    }

    fn wants_times(&self, lane: &Timeline) -> bool {
        lanes::with(|lanes| lanes.has_room(lane)).unwrap_or(false)
    }

    fn closed(&self, lane: &Timeline) {
        kernels::close(lane);
        lanes::with(|lanes| lanes.close(lane));
    }
}
