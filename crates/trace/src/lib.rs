//! The timeline that `ZEAL_TRACE` names: Chrome trace JSON, which Perfetto opens.
//!
//! Any number of libraries and processes write one file. Each gathers whole events in a small buffer,
//! then locks the file and writes them over the closing bracket, with a new bracket after them. The file
//! is therefore valid JSON at all times, even if the program hangs or crashes. Times are those of
//! `CLOCK_MONOTONIC_RAW`, which Intel's driver also pairs with the device's clock.
//!
//! A library that uses this crate is linked with `-z nodelete`, for the sake of the flushing thread.

mod clock;
mod event;
mod file;
pub mod rank;
pub mod usage;

use std::path::{self, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io, process, thread};

pub use clock::{now, thread_cpu_time};
pub use event::{Event, Track};
pub use file::{check, create};
use parking_lot::Mutex;
use rank::Rank;
use setting::Place;

/// Names the file, in whose name `{rank}` stands for the rank. Events are added to a timeline that is already there.
pub const VARIABLE: &str = "ZEAL_TRACE";

/// Names a file to which the XPTI subscriber adds the path of each adapter on which the program makes a queue.
pub const ADAPTERS_VARIABLE: &str = "ZEAL_ADAPTERS_USED";
/// Follows that path if it is a loader's, and the adapter is a Level Zero one that is built into it.
pub const BUILT_IN_LEVEL_ZERO: &str = "\tlevel_zero";

/// The file that a value of [`VARIABLE`] means, unless it means none.
pub fn file_at(place: Place) -> Option<PathBuf> {
    place.path(|| Some("zeal-trace.json".into()))
}

/// Some hundreds of events, which makes the cost of opening and locking the file negligible.
const BUFFER_BYTES: usize = 64 << 10;
/// The most that a program which hangs or crashes loses of its timeline.
const FLUSH_INTERVAL: Duration = Duration::from_millis(100);

static TIMELINE: OnceLock<Option<Timeline>> = OnceLock::new();

pub struct Timeline {
    path: PathBuf,
    process: u32,
    rank: Option<u32>,
    pending: Mutex<Pending>,
    next_id: AtomicU32,
}

struct Pending {
    /// Each event follows a separator.
    events: Vec<u8>,
    /// Zero once the process is exiting: releases still arrive, and nothing would flush them.
    limit: usize,
    failed: bool,
}

impl Timeline {
    /// The timeline, if the user asked for one. A file that cannot be written gives one warning.
    pub fn get() -> Option<&'static Self> {
        let open = || {
            let name = file_at(Place::read(VARIABLE)?)?;
            Self::start(&name).map_err(|error| warn(&name, &error)).ok()
        };
        TIMELINE.get_or_init(open).as_ref()
    }

    fn start(name: &path::Path) -> io::Result<Self> {
        // The program may change its folder.
        let timeline = Self::new(path::absolute(rank::own_file(name))?)?;
        if let Ok(program) = fs::read_to_string("/proc/self/comm") {
            let rank = timeline.rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
            timeline.record(Event::process_name(&format!("{}{rank}", program.trim_end())));
        }
        threading::spawn("zeal-trace", || {
            while let Some(timeline) = TIMELINE.wait() {
                thread::sleep(FLUSH_INTERVAL);
                timeline.flush(&mut timeline.pending.lock());
            }
        })
        .map_err(io::Error::other)?;
        // SAFETY: the handler is a plain function of a library that is never unloaded.
        unsafe { libc::atexit(stop_buffering) };
        Ok(timeline)
    }

    fn new(path: PathBuf) -> io::Result<Self> {
        check(&path)?;
        let pending = Mutex::new(Pending { events: Vec::new(), limit: BUFFER_BYTES, failed: false });
        let rank = Rank::get().map(|rank| rank.number);
        Ok(Self { path, process: process::id(), rank, pending, next_id: AtomicU32::new(0) })
    }

    pub fn record(&self, event: Event) {
        let text = event.into_json(self.process, self.rank);
        let mut pending = self.pending.lock();
        pending.events.extend(file::SEPARATOR);
        pending.events.extend(text.as_bytes());
        if pending.events.len() > pending.limit {
            self.flush(&mut pending);
        }
    }

    /// A new row for something that is no thread, such as a lane. Only the adapter makes rows and arrows,
    /// so one counter keeps them apart.
    pub fn track(&self, name: &str) -> Track {
        let track = Track::numbered(self.next_id.fetch_add(1, Relaxed));
        self.record(Event::track_name(track, name));
        track
    }

    /// An arrow between the spans that contain two moments, each given as a track and a time.
    pub fn arrow(&self, name: &str, from: (Track, u64), to: (Track, u64)) {
        let id = u64::from(self.process) << 32 | u64::from(self.next_id.fetch_add(1, Relaxed));
        Event::arrow(name, id, from, to).into_iter().for_each(|end| self.record(end));
    }

    fn flush(&self, pending: &mut Pending) {
        if !pending.events.is_empty()
            && !pending.failed
            && let Err(error) = file::append(&self.path, &pending.events)
        {
            pending.failed = true;
            warn(&self.path, &error);
        }
        pending.events.clear();
    }
}

extern "C" fn stop_buffering() {
    // A forked child has its parent's events, which are not its own to write.
    if let Some(timeline) = TIMELINE.get().and_then(Option::as_ref).filter(|t| t.process == process::id()) {
        let mut pending = timeline.pending.lock();
        pending.limit = 0;
        timeline.flush(&mut pending);
    }
}

fn warn(path: &path::Path, error: &io::Error) {
    use io::Write;
    // Unlike `eprintln!`, this does not panic when stderr is closed.
    _ = writeln!(io::stderr(), "zeal: cannot write the timeline {path:?} ({VARIABLE}): {error}");
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    struct Scratch(PathBuf);

    impl Scratch {
        fn new(name: &str) -> Self {
            Self(std::env::temp_dir().join(format!("zeal-{}-{name}.json", process::id())))
        }

        fn events(&self) -> Vec<Value> {
            serde_json::from_slice(&fs::read(&self.0).unwrap()).unwrap()
        }
    }

    impl Drop for Scratch {
        fn drop(&mut self) {
            fs::remove_file(&self.0).unwrap();
        }
    }

    #[test]
    fn several_writers_make_one_valid_file_in_bounded_memory() {
        let file = Scratch::new("writers");
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let timeline = Timeline::new(file.0.clone()).unwrap();
                    for time in 0..3000 {
                        timeline.record(Event::mark("test", "mark", Track::this_thread(), time));
                        assert!(timeline.pending.lock().events.len() <= BUFFER_BYTES);
                    }
                    timeline.flush(&mut timeline.pending.lock());
                });
            }
        });
        assert_eq!(file.events().len(), 4 * 3000);
    }

    #[test]
    fn names_stay_text_and_times_become_microseconds() {
        let (file, name) = (Scratch::new("names"), "a \"kernel\"\\\n]\n");
        let timeline = Timeline::new(file.0.clone()).unwrap();
        assert_eq!(file.events(), [] as [Value; 0]);
        let lane = timeline.track(name);
        timeline.record(Event::span("device", name, lane, 1500, 4000).with("bytes", 8));
        timeline.arrow("wait", (lane, 2000), (lane, 3000));
        timeline.flush(&mut timeline.pending.lock());

        let [row, span, from, to] = &file.events()[..] else { panic!("four events were recorded") };
        assert_eq!([&row["args"]["name"], &span["name"]], [name; 2]);
        assert_eq!(
            [&span["ts"], &span["dur"], &span["args"]["bytes"]],
            [&json!(1.5), &json!(2.5), &json!(8)]
        );
        assert_eq!((&row["tid"], &from["id"]), (&span["tid"], &to["id"]));
    }

    #[test]
    fn a_file_that_is_no_timeline_is_left_alone() {
        let file = Scratch::new("other");
        for text in ["x", "int main() {}\n", "[\n  1\n]\n"] {
            fs::write(&file.0, text).unwrap();
            assert!(Timeline::new(file.0.clone()).is_err() && create(&file.0).is_err());
            assert_eq!(fs::read_to_string(&file.0).unwrap(), text);
        }
    }
}
