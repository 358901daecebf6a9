//! The last points of lanes that have gone quiet.
//!
//! A fence has to cover every busy lane, and a program may have thousands. So a lane that takes no command for a
//! while is *parked*: its last point joins this list, once, and a fence covers the whole list with one number.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use threading::{Mutex, rank};

use crate::lane::Lane;

#[derive(Default)]
struct Points {
    /// Oldest first. A lane that is gone has run all of its work.
    pending: VecDeque<(Weak<Lane>, Arc<event_pool::Timeline>, u64)>,
    /// How many points have left the front.
    passed: u64,
}

impl Points {
    fn drop_complete(&mut self) {
        while self.pending.front().is_some_and(|(_, timeline, point)| timeline.is_known_complete(*point)) {
            self.pending.pop_front();
            self.passed += 1;
        }
    }
}

#[derive(Default)]
pub(crate) struct ParkedPoints(Mutex<Points, rank::Leaf>);

impl ParkedPoints {
    pub fn push(&self, lane: &Arc<Lane>, point: u64) {
        self.0.lock().pending.push_back((Arc::downgrade(lane), lane.timeline.clone(), point));
    }

    /// How many points were ever pushed, unless all are known complete.
    pub fn end(&self) -> Option<u64> {
        let mut points = self.0.lock();
        points.drop_complete();
        (!points.pending.is_empty()).then(|| points.passed + points.pending.len() as u64)
    }

    /// The lane whose timeline has this `id`, if it has a point here.
    pub fn find(&self, id: u64) -> Option<Arc<Lane>> {
        self.0.lock().pending.iter().find(|(_, timeline, _)| timeline.id == id)?.0.upgrade()
    }

    /// The oldest of the first `end` points that is not known complete.
    pub fn first_pending(&self, end: u64) -> Option<(Arc<Lane>, u64)> {
        let mut points = self.0.lock();
        points.drop_complete();
        let (lane, _, point) = points.pending.front().filter(|_| points.passed < end)?;
        // A lane is closed, which completes all of its points, before it can be dropped.
        lane.upgrade().map(|lane| (lane, *point))
    }
}
