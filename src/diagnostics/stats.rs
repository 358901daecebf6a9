//! The summary that `ZEAL_STATS` prints.

use std::process;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use event_pool::Event;
use level_zero::{Address, Command, Operation};
use queue::Elision;

use crate::error::warn;

pub static STATS: LazyLock<Stats> = LazyLock::new(Stats::default);

/// Allocations that a pool served, and those that went to the driver. They are always counted, and stand apart
/// from [`STATS`] so that counting needs no check.
static POOL_HITS: Counter = Counter(AtomicU64::new(0));
static POOL_MISSES: Counter = Counter(AtomicU64::new(0));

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

pub fn pool_miss(block: Address) -> Address {
    POOL_MISSES.add(1);
    block
}

pub fn report_at_exit() {
    REPORTER.store(process::id(), Relaxed);
}

extern "C" fn report() {
    if REPORTER.swap(0, Relaxed) == process::id() {
        warn(&STATS.summary());
    }
}

#[derive(Default)]
struct Counter(AtomicU64);

impl Counter {
    fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Stats {
    launches: Counter,
    copies: Counter,
    fills: Counter,
    replays: Counter,
    other_commands: Counter,
    driver_appends: Counter,
    other_driver_calls: Counter,
    barriers_elided: Counter,
    barriers_sent: Counter,
    waits_on_same_lane: Counter,
    waits_known_complete: Counter,
    waits_implied: Counter,
    waits_folded: Counter,
    waits_sent: Counter,
    events_recycled: Counter,
    events_made: Counter,
    host_waits: Counter,
    nanoseconds_waited: Counter,
}

impl Stats {
    pub fn driver_called(&self, name: &str) {
        // The loader answers its own functions.
        if !name.starts_with("zel") {
            if name.contains("Append") { &self.driver_appends } else { &self.other_driver_calls }.add(1);
        }
    }

    pub fn appended(&self, command: Command<'_>, waits: &[&Event], signal: Option<&Event>) {
        self.waits_sent.add(waits.len() as u64);
        let counter = match command {
            Command::Launch(_) => &self.launches,
            // A bare signal submits nothing to the device.
            Command::Operation(Operation::Barrier)
                if waits.is_empty() && !signal.is_some_and(Event::is_timed) =>
            {
                return;
            }
            Command::Operation(operation) => match operation {
                Operation::Barrier => &self.barriers_sent,
                Operation::Copy { .. } | Operation::CopyRegion { .. } | Operation::Image(_) => &self.copies,
                Operation::Fill { .. } => &self.fills,
                Operation::Execute(_) => &self.replays,
                Operation::Prefetch { .. } | Operation::Advise { .. } | Operation::Late(_) => {
                    &self.other_commands
                }
            },
        };
        counter.add(1);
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

    pub fn waited(&self, time: Duration) {
        self.host_waits.add(1);
        self.nanoseconds_waited.add(time.as_nanos() as u64);
    }

    fn summary(&self) -> String {
        let commands = [
            (&self.launches, "launches"),
            (&self.copies, "copies"),
            (&self.fills, "fills"),
            (&self.replays, "replays"),
            (&self.other_commands, "other"),
        ];
        let driver_calls = [(&self.driver_appends, "appends"), (&self.other_driver_calls, "other")];
        let waits = [
            (&self.waits_on_same_lane, "on the same lane"),
            (&self.waits_known_complete, "known complete"),
            (&self.waits_implied, "implied"),
        ];
        let milliseconds = self.nanoseconds_waited.get() as f64 / 1e6;
        let rows = [
            total("commands", &commands),
            total("driver calls", &driver_calls),
            row("barriers elided", self.barriers_elided.get(), &format!("{} sent", self.barriers_sent.get())),
            total("waits elided", &waits),
            row("waits folded", self.waits_folded.get(), &format!("{} sent in all", self.waits_sent.get())),
            row("events recycled", self.events_recycled.get(), &format!("{} made", self.events_made.get())),
            row("pool hits", POOL_HITS.get(), &format!("{} misses", POOL_MISSES.get())),
            row("time waiting", format!("{milliseconds:.1} ms"), &format!("{} waits", self.host_waits.get())),
        ];
        format!("statistics of process {}{}", process::id(), rows.concat())
    }
}

fn row(name: &str, figure: impl ToString, details: &str) -> String {
    let line = format!("\n  {name:<16}{:>10}", figure.to_string());
    if details.is_empty() { line } else { format!("{line}  ({details})") }
}

/// The row of a sum, with those of its parts that are not 0.
fn total(name: &str, parts: &[(&Counter, &str)]) -> String {
    let parts = parts.iter().map(|(counter, kind)| (counter.get(), kind)).filter(|part| part.0 > 0);
    let (counts, details): (Vec<_>, Vec<_>) =
        parts.map(|(count, kind)| (count, format!("{count} {kind}"))).unzip();
    row(name, counts.iter().sum::<u64>(), &details.join(", "))
}
