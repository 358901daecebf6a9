//! The events of barriers that join several lanes.
//!
//! Signalling one costs the driver a submission, and SYCL keeps the event of a queue's last barrier though it
//! seldom looks at it. So such an event belongs to a lane that runs no work, where no later command is ahead
//! of it, and is sent only when it is observed, or before any wait that the host may have to end.

use std::collections::VecDeque;

use event_pool::Event;
use smallvec::SmallVec;

/// A program that keeps more events than this keeps them all, and the oldest is sent.
const MOST: usize = 8;

pub(crate) struct Join {
    pub event: Event,
    /// They imply those of every earlier join.
    pub waits: SmallVec<[Event; 4]>,
}

#[derive(Default)]
pub(crate) struct Postponed(VecDeque<Join>);

impl Postponed {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST
    }

    /// Drops the oldest join if nobody can observe it, and says whether it did.
    pub fn forget_oldest(&mut self) -> bool {
        let unseen = self.0.front().is_some_and(|join| join.event.reference_count() == 1);
        if unseen {
            self.0.pop_front();
        }
        unseen
    }

    pub fn push(&mut self, event: Event, waits: &[Event]) {
        self.0.push_back(Join { event, waits: SmallVec::new() });
        if let Some(join) = self.0.back_mut() {
            waits.iter().for_each(|wait| join.waits.push(wait.clone()));
        }
    }

    pub fn take_oldest(&mut self) -> Option<Join> {
        self.0.pop_front()
    }

    /// Undoes [`take_oldest`](Self::take_oldest).
    pub fn put_back(&mut self, join: Join) {
        self.0.push_front(join);
    }
}
