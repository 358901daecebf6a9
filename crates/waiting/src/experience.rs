//! What a thread has learnt from its waits.

use std::time::Duration;

use crate::history::History;
use crate::lateness::Lateness;
use crate::policy::{Mode, Policy, SHORT_WAIT};
use crate::recent::Recent;

/// What is waited for: a point in a stream of numbered commands. The default stands for any other work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub lane: u64,
    pub point: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastWait {
    /// The point that was waited for.
    pub point: u64,
    /// From the start of the wait until its work was seen complete.
    pub length: Duration,
}

/// Waits share a history if they are on the same lane, and about as many commands came since the wait before.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    lane: u64,
    commands: u64,
}

pub(crate) struct Experience {
    last_waits: Recent<u64, LastWait, 16>,
    histories: Recent<Kind, History, 32>,
    lateness: Lateness,
}

impl Experience {
    pub const NONE: Self =
        Self { last_waits: Recent::EMPTY, histories: Recent::EMPTY, lateness: Lateness::USUAL };

    pub fn last_wait(&self, lane: u64) -> Option<LastWait> {
        self.last_waits.get(lane).copied()
    }

    pub fn begin(&self, mode: Mode, work: Work) -> Policy {
        let history = self.histories.get(self.kind_of(work));
        let mut policy = Policy::new(mode, history.and_then(History::forecast), self.lateness);
        policy.follows_long_wait = history.is_some_and(History::has_long_wait);
        policy
    }

    /// Learns from a wait that found its work over after `waited`.
    pub fn end(&mut self, work: Work, policy: &Policy, waited: Duration) {
        let (kind, is_long) = (self.kind_of(work), waited >= SHORT_WAIT);
        // Kinds that have only short waits need no history, and would push out those that do.
        if let Some(mut history) =
            self.histories.get(kind).copied().or_else(|| is_long.then(History::default))
        {
            history.add(policy.known_length(waited));
            self.histories.insert(kind, history);
        }
        self.last_waits.insert(work.lane, LastWait { point: work.point, length: waited });
        self.lateness = policy.lateness;
        if is_long && !policy.has_slept {
            self.lateness.note_long_wait_without_sleep();
        }
    }

    fn kind_of(&self, Work { lane, point }: Work) -> Kind {
        let commands = point.saturating_sub(self.last_wait(lane).map_or(0, |last| last.point));
        // Markers make the count vary a little, so only its four leading bits count.
        let ignored = commands.checked_ilog2().unwrap_or(0).saturating_sub(3);
        Kind { lane, commands: commands >> ignored << ignored }
    }
}
