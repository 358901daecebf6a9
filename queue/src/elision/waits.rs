//! Which waits a lane can drop.
//!
//! A wait on a foreign event is never dropped, because such an event can be reset or signalled again.

use std::borrow::Borrow;

use smallvec::{Array, SmallVec};

use super::{Dependency, Elision};

/// Programs hand work between few lanes. Forgetting a lane only costs one more wait.
const REMEMBERED_LANES: usize = 8;

/// Remembers what one lane has waited for.
pub(crate) struct WaitFilter {
    lane: u64,
    /// The id of another lane, which is never 0, and the latest of its points that was waited for.
    awaited: [(u64, u64); REMEMBERED_LANES],
    next_to_forget: usize,
}

impl WaitFilter {
    pub fn new(lane: u64) -> Self {
        Self { lane, awaited: Default::default(), next_to_forget: 0 }
    }

    /// Why the lane need not wait for `event`, or `None` if it has to.
    #[inline(always)]
    pub fn reason_to_drop(&self, event: &impl Dependency) -> Option<Elision> {
        let lane = event.lane()?;
        if lane == self.lane {
            Some(Elision::WaitOnSameLane)
        } else if event.is_known_complete() {
            Some(Elision::WaitKnownComplete)
        } else {
            let awaited = self.awaited.iter().find(|awaited| awaited.0 == lane)?;
            (awaited.1 >= event.point()).then_some(Elision::WaitImplied)
        }
    }

    /// Notes that the lane has appended a wait for `event`.
    #[inline]
    pub fn remember(&mut self, event: &impl Dependency) {
        let Some(lane) = event.lane() else { return };
        if let Some(awaited) = self.awaited.iter_mut().find(|awaited| awaited.0 == lane) {
            awaited.1 = awaited.1.max(event.point());
        } else {
            self.awaited[self.next_to_forget] = (lane, event.point());
            self.next_to_forget = (self.next_to_forget + 1) % REMEMBERED_LANES;
        }
    }
}

/// Adds `event` to a wait list that keeps only the latest event of each lane. Says whether the list grew.
#[inline(always)]
pub(crate) fn keep_latest<E: Dependency, A: Array<Item: Borrow<E>>>(
    list: &mut SmallVec<A>,
    event: A::Item,
) -> bool {
    let (lane, point) = (event.borrow().lane(), event.borrow().point());
    match list.iter_mut().find(|kept| lane.is_some() && (**kept).borrow().lane() == lane) {
        Some(kept) if (*kept).borrow().point() < point => *kept = event,
        Some(_) => {}
        None => {
            list.push(event);
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::super::test_event::*;
    use super::*;

    #[test]
    fn a_wait_on_the_same_lane_is_dropped() {
        assert_eq!(WaitFilter::new(OWN).reason_to_drop(&pending(OWN, 9)), Some(Elision::WaitOnSameLane));
    }

    #[test]
    fn a_wait_that_is_known_complete_is_dropped() {
        assert_eq!(
            WaitFilter::new(OWN).reason_to_drop(&complete(OTHER, 9)),
            Some(Elision::WaitKnownComplete)
        );
    }

    #[test]
    fn a_wait_is_implied_by_a_later_one_on_its_lane_only() {
        let mut filter = WaitFilter::new(OWN);
        filter.remember(&pending(OTHER, 5));
        filter.remember(&pending(OTHER, 2));
        let reasons =
            [pending(OTHER, 5), pending(OTHER, 6), pending(3, 1)].map(|it| filter.reason_to_drop(&it));
        assert_eq!(reasons, [Some(Elision::WaitImplied), None, None]);
    }

    #[test]
    fn a_wait_list_keeps_the_latest_of_each_lane_and_every_foreign_event() {
        let mut list = SmallVec::<[TestEvent; 4]>::new();
        for event in [pending(OTHER, 2), foreign(), pending(OTHER, 7), pending(OTHER, 3), foreign()] {
            keep_latest::<TestEvent, _>(&mut list, event);
        }
        assert_eq!(list[..], [pending(OTHER, 7), foreign(), foreign()]);
    }

    #[test]
    fn a_foreign_wait_is_never_dropped() {
        let mut filter = WaitFilter::new(OWN);
        filter.remember(&foreign());
        assert_eq!(filter.reason_to_drop(&foreign()), None);
    }
}
