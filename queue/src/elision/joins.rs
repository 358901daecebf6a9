//! The events of barriers that join several lanes.
//!
//! Signalling such a *join* costs the driver a submission, and SYCL keeps the event of a queue's last barrier though
//! it seldom looks at it. So a join belongs to a lane that runs no work, and is signalled only when its native event
//! is needed. The host and other queues wait for the join's parts instead, because lists may share an engine, where a signal that is sent
//! late would stand behind later work.

use std::collections::VecDeque;

use super::Dependency;

/// A program that keeps more joins than this probably keeps them all, so the oldest is signalled.
const MAX_PENDING: usize = 8;

/// The joins that nothing signals yet, oldest first. The parts of each imply those of all before it.
pub(crate) struct PendingJoins<E>(pub VecDeque<E>);

impl<E: Dependency> PendingJoins<E> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_PENDING
    }

    /// Drops the oldest join if its owner has released it, and says whether it did.
    #[inline]
    pub fn drop_released(&mut self) -> bool {
        self.0.front().is_some_and(|join| !join.is_observable()) && self.0.pop_front().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_event::*;
    use super::*;

    #[test]
    fn a_released_join_is_never_signalled_and_eight_may_be_kept() {
        let mut kept: Vec<_> = (0..8).map(|point| pending(OWN, point)).collect();
        let mut joins = PendingJoins(kept.iter().cloned().collect());
        assert!(joins.is_full() && !joins.drop_released());
        kept.remove(0);
        assert!(joins.drop_released() && !joins.drop_released() && !joins.is_full());
    }
}
