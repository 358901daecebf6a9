//! Barriers on an out-of-order queue, which submit nothing.
//!
//! A barrier is a set of events: the last event of every lane with work since the previous full barrier, or the
//! barrier's own wait list. Each lane, even one that is made later, waits for the set with its next command.

use smallvec::SmallVec;

use super::{Dependency, replace_earlier};

pub(crate) type EventSet<E> = SmallVec<[E; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    /// The barrier is only a set of events.
    Set,
    /// The barrier is appended to one lane, and its own event is the set.
    Append,
}

/// `lacks_last_event` is true if just one lane has work, and its last command has no event. That lane then needs a
/// signal in any case, which may as well be the barrier's.
#[inline(always)]
pub(crate) fn plan(waits: &[impl Dependency], lacks_last_event: impl FnOnce() -> bool) -> Plan {
    // Lanes wait for the set later, when a foreign event may have been reset.
    let append =
        if waits.is_empty() { lacks_last_event() } else { waits.iter().any(|it| it.lane().is_none()) };
    if append { Plan::Append } else { Plan::Set }
}

/// What a queue's later commands have to wait for.
pub(crate) struct QueueBarrier<E> {
    pub events: EventSet<E>,
    /// Whether a command has waited for the events, so that the lanes' last events imply them.
    pub followed: bool,
}

impl<E: Dependency> QueueBarrier<E> {
    pub fn new() -> Self {
        Self { events: EventSet::new(), followed: false }
    }

    /// Adds a barrier on `events`. A `full` one names the last event of every lane with work.
    #[inline(always)]
    pub fn add(&mut self, events: EventSet<E>, full: bool) {
        if std::mem::take(&mut self.followed) && full {
            self.events = events;
        } else {
            self.events.retain(|event| !event.is_known_complete());
            for event in events {
                if let Some(event) = replace_earlier::<E, _>(&mut self.events, event) {
                    self.events.push(event);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::super::test_event::*;
    use super::*;

    #[test]
    fn a_barrier_is_a_set_unless_it_has_a_foreign_wait_or_needs_a_signal() {
        assert_eq!(plan(&[pending(OTHER, 1)], || true), Plan::Set);
        assert_eq!(plan(&[foreign()], || false), Plan::Append);
        assert_eq!([false, true].map(|lacks| plan(&[] as &[TestEvent], || lacks)), [Plan::Set, Plan::Append]);
    }

    #[test]
    fn an_earlier_barrier_is_forgotten_only_if_a_full_one_implies_it() {
        for (followed, full, kept) in [(true, true, 1), (true, false, 2), (false, true, 2)] {
            let mut barrier = QueueBarrier { events: smallvec![pending(OTHER, 1), complete(3, 1)], followed };
            barrier.add(smallvec![pending(OWN, 1)], full);
            assert_eq!(barrier.events.len(), kept, "{followed} {full}");
        }
    }
}
