//! Which waits a lane needs.
//!
//! A wait is dropped if it is on the lane itself, is known complete, or is implied by a later point of its
//! timeline that the lane waits for. A wait on a foreign event is always kept, as it can be reset or
//! signalled again.

use event_pool::{Event, Timeline};
use smallvec::SmallVec;

use crate::Elision;

/// Programs hand work between few lanes. Forgetting one more only costs a wait.
const REMEMBERED_TIMELINES: usize = 8;

pub(crate) type WaitList<'a> = SmallVec<[&'a Event; 8]>;

/// The latest point of some other timelines that a lane has waited for.
#[derive(Default)]
pub(crate) struct Awaited {
    /// Timeline ids, none of which is 0, and points.
    points: [(u64, u64); REMEMBERED_TIMELINES],
    next_to_forget: usize,
}

impl Awaited {
    /// Why `lane` need not wait for `event`, if it need not.
    #[inline]
    pub fn excuse(&self, lane: &Timeline, event: &Event) -> Option<Elision> {
        let (timeline, point) = (event.timeline()?, event.point());
        if timeline.id == lane.id {
            Some(Elision::WaitOnSameLane)
        } else if timeline.is_known_complete(point) {
            Some(Elision::WaitKnownComplete)
        } else {
            let implied =
                self.points.iter().find(|known| known.0 == timeline.id).is_some_and(|known| known.1 >= point);
            implied.then_some(Elision::WaitImplied)
        }
    }

    pub fn remember(&mut self, event: &Event) {
        let Some(timeline) = event.timeline() else { return };
        if let Some(known) = self.points.iter_mut().find(|known| known.0 == timeline.id) {
            known.1 = known.1.max(event.point());
        } else {
            self.points[self.next_to_forget] = (timeline.id, event.point());
            self.next_to_forget = (self.next_to_forget + 1) % REMEMBERED_TIMELINES;
        }
    }
}

/// Adds `event` to a list that keeps only the latest event of each timeline. Says whether the list grew.
#[inline(always)]
pub(crate) fn merge<A>(list: &mut SmallVec<A>, event: A::Item) -> bool
where
    A: smallvec::Array<Item: std::borrow::Borrow<Event>>,
{
    use std::borrow::Borrow;
    let new: &Event = event.borrow();
    let same =
        new.timeline().and_then(|timeline| list.iter_mut().find(|kept| (**kept).borrow().is_on(timeline)));
    match same {
        Some(kept) if (*kept).borrow().point() < new.point() => *kept = event,
        Some(_) => {}
        None => {
            list.push(event);
            return true;
        }
    }
    false
}
