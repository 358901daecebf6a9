//! The engine's decisions, for statistics and traces.

use event_pool::{Event, Timeline};
use level_zero::Command;

use crate::elision::Elision;

/// Its methods are called with the lane locked, so they must not call into the engine.
pub trait Observer: Sync {
    /// `wait` is the event, unless this is about a barrier.
    fn elided(&self, lane: &Timeline, elision: Elision, wait: Option<&Event>);

    /// `command` is now the lane's last point. `waits` are those that elision left.
    fn appended(&self, lane: &Timeline, command: Command<'_>, waits: &[&Event], signal: Option<&Event>);

    /// This many launches were submitted as a replayed list.
    fn replayed(&self, launches: u64);

    /// This many were not. `reason` is a clause that follows "where".
    fn not_replayed(&self, launches: u64, reason: &'static str);

    fn took_event(&self, recycled: bool);

    /// Whether the lane's next command, unless it is a barrier, is to signal a timed event even if its
    /// caller wants none. The caller is shown no times that it did not ask for.
    fn wants_times(&self, lane: &Timeline) -> bool;

    /// The lane is being destroyed, so none of its events may be kept.
    fn closed(&self, lane: &Timeline);
}
