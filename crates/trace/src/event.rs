//! The kinds of event. Times are nanoseconds from [`now`](crate::now)'s clock.

use serde_json::{Value, json};

/// Linux gives no thread a number this high.
const FIRST_NUMBERED_TRACK: u32 = 1 << 22;

/// How an event of a parallel job begins, so that its rank can be read without parsing the rest.
const RANK_FIRST: &str = r#"{"rank":"#;

/// The rank of an event in the file.
pub(crate) fn rank_of(event: &[u8]) -> Option<u32> {
    let digits = event.strip_prefix(RANK_FIRST.as_bytes())?.split(|&byte| byte == b',').next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

fn microseconds(nanoseconds: u64) -> Value {
    json!(nanoseconds as f64 / 1000.0)
}

/// A row of the timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Track(u32);

impl Track {
    pub fn this_thread() -> Self {
        // SAFETY: the call has no arguments. Its wrapper would need glibc 2.30.
        Self(unsafe { libc::syscall(libc::SYS_gettid) } as u32)
    }

    pub(crate) fn numbered(number: u32) -> Self {
        Self(FIRST_NUMBERED_TRACK.wrapping_add(number))
    }
}

#[must_use = "an event does nothing until it is recorded"]
pub struct Event(Value);

impl Event {
    /// Something that took time. The spans of one track must nest.
    pub fn span(category: &str, name: &str, track: Track, start: u64, end: u64) -> Self {
        Self::new("X", category, name, track, start).field("dur", microseconds(end.saturating_sub(start)))
    }

    /// The start of a span that may never [`end`](Self::end).
    pub fn begin(category: &str, name: &str, track: Track, time: u64) -> Self {
        Self::new("B", category, name, track, time)
    }

    pub fn end(category: &str, name: &str, track: Track, time: u64) -> Self {
        Self::new("E", category, name, track, time)
    }

    /// A moment.
    pub fn mark(category: &str, name: &str, track: Track, time: u64) -> Self {
        Self::new("i", category, name, track, time).field("s", "t")
    }

    /// The start of an object's life, on a row that those of one name share. `id` is unique in its category.
    pub fn birth(category: &str, name: &str, id: u64, time: u64) -> Self {
        Self::life("b", category, name, id, time)
    }

    /// The end of the life that [`birth`](Self::birth) began with the same category, name and id.
    pub fn death(category: &str, name: &str, id: u64, time: u64) -> Self {
        Self::life("e", category, name, id, time)
    }

    /// Adds a detail, which a viewer shows when the event is selected.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0["args"][name] = value.into();
        self
    }

    /// Names the `ur_mem_handle_t` that the event concerns. This ties a SYCL buffer to its transfers.
    pub fn with_memory(self, handle: usize) -> Self {
        self.with("memory", format!("{handle:#x}"))
    }

    pub(crate) fn track_name(track: Track, name: &str) -> Self {
        Self::new("M", "", "thread_name", track, 0).with("name", name)
    }

    pub(crate) fn process_name(name: &str) -> Self {
        Self::new("M", "", "process_name", Track::this_thread(), 0).with("name", name)
    }

    pub(crate) fn arrow(name: &str, id: u64, from: (Track, u64), to: (Track, u64)) -> [Self; 2] {
        [("s", from), ("f", to)].map(|(phase, (track, time))| {
            Self::new(phase, "dependency", name, track, time).field("id", format!("{id:#x}")).field("bp", "e")
        })
    }

    pub(crate) fn into_json(self, process: u32, rank: Option<u32>) -> String {
        let text = self.field("pid", process).0.to_string();
        let Some(rank) = rank else { return text };
        format!("{RANK_FIRST}{rank},{}", &text[1..])
    }

    fn life(phase: &str, category: &str, name: &str, id: u64, time: u64) -> Self {
        let id = json!({ "local": format!("{id:#x}") });
        Self::new(phase, category, name, Track::this_thread(), time).field("id2", id)
    }

    fn new(phase: &str, category: &str, name: &str, track: Track, time: u64) -> Self {
        Self(json!({ "ph": phase, "cat": category, "name": name, "tid": track.0, "ts": microseconds(time) }))
    }

    fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }
}
