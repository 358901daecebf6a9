//! Which waits a lane can drop.
//!
//! A wait on a foreign event is never dropped, because such an event can be reset or signalled again.

use std::borrow::Borrow;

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

/// Keeps only the latest event of each lane in a wait list. Gives `event` back, to be added, if the list has none of
/// its lane.
#[inline(always)]
pub(crate) fn replace_earlier<E: Dependency, T: Borrow<E>>(list: &mut [T], event: T) -> Option<T> {
    let (lane, point) = (event.borrow().lane(), event.borrow().point());
    let Some(kept) = list.iter_mut().find(|kept| lane.is_some() && (**kept).borrow().lane() == lane) else {
        return Some(event);
    };
    if (*kept).borrow().point() < point {
        *kept = event;
    }
    None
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
        let mut list = Vec::new();
        for event in [pending(OTHER, 2), foreign(), pending(OTHER, 7), pending(OTHER, 3), foreign()] {
            let added = replace_earlier::<TestEvent, _>(&mut list, event);
            list.extend(added);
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
