//! The device's side of a trace: a row for each lane, and arrows between its commands.
//!
//! While tracing, every command signals a timed event, which is kept here until it is complete. Events are
//! only ever queried: nothing is flushed or waited for, and the engine is told nothing, so it decides as it
//! would without a trace. They are looked at as a backlog grows, when a lane closes, at exit, and by a thread
//! of their own, so that a program which hangs still shows what ran.

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{process, thread};

use event_pool::{Event, Timeline};
use level_zero::Command;
use parking_lot::Mutex;
use queue::Elision;
use serde_json::Value;
use trace::Track;

use super::call::Call;
use super::name::describe;
use crate::error::warn;

/// How many commands of a lane are timed at once, and how many finished ones an arrow can start from. It
/// bounds the memory, and is far more than a driver queues.
const DEPTH: usize = 1 << 14;
/// Commands between two looks at the device, so that a busy lane reuses a few hundred events.
const COLLECT_EVERY: usize = 256;
/// As often as the file is flushed.
const COLLECT_INTERVAL: Duration = Duration::from_millis(100);
/// How many milliseconds a lane that closes waits for its last events, before they count as lost.
const CLOSING_POLLS: u32 = 200;
/// An arrow ends at most this many nanoseconds inside a span, where it cannot be taken for a neighbour's.
const INSET: u64 = 50;

/// The process whose thread may ask the driver. It is 0 from the start of exit on.
static COLLECTOR: AtomicU32 = AtomicU32::new(0);

/// Calls `use_them` while tracing. This lock comes after all the engine's.
pub fn with<R>(use_them: impl FnOnce(&mut Lanes) -> R) -> Option<R> {
    static LANES: LazyLock<Option<Mutex<Lanes>>> =
        LazyLock::new(|| super::output().map(Lanes::start).map(Mutex::new));
    LANES.as_ref().map(|lanes| use_them(&mut lanes.lock()))
}

/// The latest point of each lane that a command has to follow, by the lane's id.
type Dependencies = BTreeMap<u64, u64>;

/// A command that has not been seen complete.
struct Pending {
    event: Event,
    name: String,
    detail: Option<(&'static str, Value)>,
    call: Option<Call>,
    /// The thread that submitted it, and when.
    origin: (Track, u64),
    after: Dependencies,
}

#[derive(Clone, Copy)]
struct Span {
    point: u64,
    start: u64,
    end: u64,
}

impl Span {
    fn inset(self) -> u64 {
        INSET.min((self.end - self.start) / 2)
    }
}

struct Lane {
    track: Track,
    pending: VecDeque<Pending>,
    finished: VecDeque<Span>,
    /// Those of barriers, which have no span, go to the next command.
    after: Dependencies,
    /// Arrows from points of this lane that are still pending.
    arrows: Vec<(u64, (Track, u64))>,
}

pub struct Lanes {
    output: &'static trace::Timeline,
    lanes: BTreeMap<u64, Lane>,
    since_collection: usize,
}

impl Lanes {
    fn start(output: &'static trace::Timeline) -> Self {
        COLLECTOR.store(process::id(), Relaxed);
        // SAFETY: the handler is a plain function of a library that is never unloaded. The driver has
        // started by now, so its own handlers run later.
        unsafe { libc::atexit(collect_at_exit) };
        if let Err(error) = threading::spawn("zeal-collect", collect_until_exit) {
            warn(&format!("the timeline will show the device's work late: {error}"));
        }
        Self { output, lanes: BTreeMap::new(), since_collection: 0 }
    }

    fn lane(&mut self, timeline: &Timeline) -> &mut Lane {
        self.lanes.entry(timeline.id).or_insert_with(|| Lane {
            track: self.output.track(&format!("lane {} ({})", timeline.id, timeline.device.name())),
            pending: VecDeque::new(),
            finished: VecDeque::new(),
            after: Dependencies::new(),
            arrows: Vec::new(),
        })
    }

    pub fn has_room(&mut self, timeline: &Timeline) -> bool {
        self.lane(timeline).pending.len() < DEPTH
    }

    pub fn elided(&mut self, timeline: &Timeline, elision: Elision, wait: Option<&Event>) {
        let (name, reason) = match elision {
            Elision::WaitOnSameLane => ("wait elided", "the event is on the same lane"),
            Elision::WaitKnownComplete => ("wait elided", "the event is known to be complete"),
            Elision::WaitImplied => ("wait elided", "a wait for a later event of that lane implies it"),
            Elision::WaitFolded => ("wait folded", "it goes with the lane's next command"),
            Elision::Barrier => ("barrier elided", "the lane is in order, and no wait is left to send"),
        };
        let mark = trace::Event::mark("elision", name, Track::this_thread(), trace::now());
        self.output.record(mark.with("reason", reason).with("lane", timeline.id));
        self.lane(timeline).follow(wait);
    }

    pub fn appended(
        &mut self,
        timeline: &Timeline,
        command: Command<'_>,
        waits: &[&Event],
        signal: Option<&Event>,
    ) {
        // An arrow leaves a call as it begins. By now the command may have started, and a viewer drops an
        // arrow that points back.
        let (output, call) = (self.output, Call::of_last_command());
        let origin = (Track::this_thread(), call.map_or_else(trace::now, |call| call.start + 1));
        let lane = self.lane(timeline);
        lane.follow(waits.iter().copied());
        // A reusable event may be signalled again before it is read.
        match signal.filter(|event| event.is_timed() && event.is_on(timeline) && lane.pending.len() < DEPTH) {
            Some(event) => {
                let ((name, detail), after) = (describe(command), std::mem::take(&mut lane.after));
                lane.pending.push_back(Pending { event: event.clone(), name, detail, call, origin, after });
            }
            None if command.is_barrier() => {}
            None => output.record(untimed(&describe(command).0, origin, "too many commands are in flight")),
        }
        self.since_collection += 1;
        if self.since_collection >= COLLECT_EVERY {
            self.collect();
        }
    }

    /// Lets go of the lane's events, which must not outlive their context.
    pub fn close(&mut self, timeline: &Timeline) {
        // A signal that flushes the device's cache can come a moment after its list is idle.
        for _ in 0..CLOSING_POLLS {
            self.collect();
            if self.lanes.get(&timeline.id).is_none_or(|lane| lane.pending.is_empty()) {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        for Pending { name, origin, .. } in
            self.lanes.remove(&timeline.id).into_iter().flat_map(|lane| lane.pending)
        {
            self.output.record(untimed(&name, origin, "it never completed"));
        }
    }

    fn collect(&mut self) {
        self.since_collection = 0;
        let mut arrows = Vec::new();
        for lane in self.lanes.values_mut() {
            while let Some((after, to)) = lane.collect_one(self.output) {
                arrows.extend(after.into_iter().map(|from| (from, to)));
            }
        }
        for ((source, point), to) in arrows {
            self.lanes.entry(source).and_modify(|source| source.arrows.push((point, to)));
        }
        self.lanes.values_mut().for_each(|lane| lane.draw_arrows(self.output));
    }
}

impl Lane {
    fn follow<'a>(&mut self, waits: impl IntoIterator<Item = &'a Event>) {
        for (source, event) in waits.into_iter().filter_map(|event| event.timeline().zip(Some(event))) {
            let latest = self.after.entry(source.id).or_default();
            // A deferred barrier's event has no point yet, and stands for all that came before it.
            *latest = event.point().min(source.submitted()).max(*latest);
        }
    }

    /// Records the oldest command if it has run. Gives what it followed, and where arrows to it end.
    fn collect_one(&mut self, output: &trace::Timeline) -> Option<(Dependencies, (Track, u64))> {
        let times = self.pending.front()?.event.peek_times().transpose()?;
        let Pending { event, name, detail, call, origin, after } = self.pending.pop_front()?;
        let Ok([start, end]) =
            times.inspect_err(|error| output.record(untimed(&name, origin, &error.to_string())))
        else {
            return Some((Dependencies::new(), origin));
        };
        // The two clocks are paired only to some microseconds, and a span must follow its call and its row.
        let earliest = self.finished.back().map_or(0, |last| last.end).max(call.map_or(0, |_| origin.1));
        let shift = earliest.saturating_sub(start);
        let span = Span { point: event.point(), start: start + shift, end: end + shift };
        if self.finished.len() == DEPTH {
            self.finished.pop_front();
        }
        self.finished.push_back(span);

        let record = trace::Event::span("device", &name, self.track, span.start, span.end);
        let details = detail.into_iter().chain(event.has_stand_in().then(|| ("in_list", true.into())));
        let record = details.fold(record, |record, (name, value)| record.with(name, value));
        output.record(call.iter().fold(record, |record, call| call.tag(record.with("call", call.name))));
        let to = (self.track, span.start + span.inset());
        if call.is_some() {
            output.arrow("submit", origin, to);
        }
        Some((after, to))
    }

    /// An arrow from a barrier starts at the last command before it.
    fn draw_arrows(&mut self, output: &trace::Timeline) {
        let first_pending = self.pending.front().map_or(u64::MAX, |pending| pending.event.point());
        for (point, to) in self.arrows.extract_if(.., |arrow| arrow.0 < first_pending) {
            let last = self.finished.partition_point(|span| span.point <= point).checked_sub(1);
            if let Some(span) = last.map(|index| self.finished[index]) {
                output.arrow("wait", (self.track, span.end - span.inset()), to);
            }
        }
    }
}

/// Stands in for a span, on the thread that submitted the command.
fn untimed(name: &str, (thread, time): (Track, u64), reason: &str) -> trace::Event {
    trace::Event::mark("untimed", name, thread, time).with("reason", reason)
}

fn collect_until_exit() {
    // Asked under the lock, so that no query is under way once the handler below has returned.
    while with(|lanes| (COLLECTOR.load(Relaxed) != 0).then(|| lanes.collect())).flatten().is_some() {
        thread::sleep(COLLECT_INTERVAL);
    }
}

extern "C" fn collect_at_exit() {
    // A forked child has its parent's events, and no driver to ask about them.
    if COLLECTOR.swap(0, Relaxed) == process::id() {
        with(Lanes::collect);
    }
}
