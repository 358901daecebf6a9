//! The events of barriers that join several lanes.
//!
//! Signalling one costs the driver a submission, and SYCL keeps the event of a queue's last barrier though it
//! seldom looks at it. So such an event belongs to a lane that runs no work, and is sent only when the device
//! needs it, or before any wait that the host may have to end. The host asks its [parts](Event::parts) instead,
//! because lists may share an engine, where a signal that is sent late stands behind later work.

use std::collections::VecDeque;

use event_pool::Event;

/// A program that keeps more events than this keeps them all, and the oldest is sent.
const MOST: usize = 8;

/// Oldest first. The parts of each imply those of all before it.
#[derive(Default)]
pub(crate) struct Postponed(pub VecDeque<Event>);

impl Postponed {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST
    }

    /// Drops the oldest event if nobody can observe it, and says whether it did.
    #[inline]
    pub fn forget_oldest(&mut self) -> bool {
        let unseen = self.0.front().is_some_and(|event| event.reference_count() == 1);
        if unseen {
            self.0.pop_front();
        }
        unseen
    }
}
