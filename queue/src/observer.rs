//! The engine's decisions, for statistics and traces.

use event_pool::{Event, Timeline};
use level_zero::Command;

use crate::elision::Elision;
use crate::obstacle::Obstacles;

/// How a list came to hold its commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Replayed,
    Patched,
    Recorded,
}

/// Its methods are called with locks of the engine held, so they must not call into the engine.
pub trait Observer: Sync {
    /// `wait` is the event, unless this is about a barrier.
    fn elided(&self, lane: &Timeline, elision: Elision, wait: Option<&Event>);

    /// `command` is now the lane's last point. `waits` are those that elision left.
    fn appended(&self, lane: &Timeline, command: Command<'_>, waits: &[&Event], signal: Option<&Event>);

    /// This many launches have gone to the driver in one list. Other threads than the lane's may call it.
    fn sent_list(&self, way: Way, launches: u64);

    /// `command` has gone to the driver by itself. It is not called where nothing is ever held, and a mere marker has no
    /// obstacles.
    fn sent_alone(&self, command: Command<'_>, obstacles: Obstacles);

    fn took_event(&self, recycled: bool);

    /// Whether the lane's next command, unless it is a barrier, is to signal a timed event even if its
    /// caller wants none. The caller is shown no times that it did not ask for.
    fn wants_times(&self, lane: &Timeline) -> bool;

    /// The lane is being destroyed, so none of its events may be kept.
    fn closed(&self, lane: &Timeline);
}
