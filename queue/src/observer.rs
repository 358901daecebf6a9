//! The engine's decisions, for statistics and traces.

use event_pool::{Event, Timeline};
use level_zero::Command;

/// Something that was asked for and did not become a driver call of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elision {
    /// The lane runs in order anyway.
    WaitOnSameLane,
    WaitKnownComplete,
    /// The lane waits, or has waited, for a later point of the same timeline.
    WaitImplied,
    /// A barrier's wait that goes with the lane's next command.
    WaitFolded,
    /// A barrier that submitted nothing to the device.
    Barrier,
}

/// Its methods are called with the lane locked, so they must not call into the engine. An observed lane
/// never takes its shortest path, which is why an absent observer costs nothing there.
pub trait Observer: Sync {
    /// `wait` is the event, unless this is about a barrier.
    fn elided(&self, lane: &Timeline, elision: Elision, wait: Option<&Event>);

    /// `command` became the lane's last point, after the `waits` that were kept.
    fn appended(&self, lane: &Timeline, command: Command<'_>, waits: &[&Event], signal: Option<&Event>);

    fn took_event(&self, recycled: bool);

    /// Whether the lane's next command, unless it is a barrier, is to signal a timed event even if its
    /// caller wants none. The caller is shown no times that it did not ask for.
    fn wants_times(&self, lane: &Timeline) -> bool;

    /// The lane is going, and none of its events may be kept.
    fn closed(&self, lane: &Timeline);
}
