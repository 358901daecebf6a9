//! Barriers on an in-order lane, where later commands follow earlier ones anyway.
//!
//! A barrier whose waits can all be dropped submits nothing. Any waits that remain are *folded*: they are kept,
//! and go in the wait list of the next command, where they cost the driver a twentieth of a call of their own.
//! Until then the barrier is *pending*.

use super::{Dependency, Elision, WaitFilter, replace_earlier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    /// No wait is left, as on a barrier that names only events of its own queue.
    Drop,
    Fold,
    /// The barrier is appended like any command.
    Append,
}

/// A complete event that lacks a flush stays folded, so that finishing the lane shows the host what its command wrote.
#[inline(always)]
fn reason_to_drop(filter: &WaitFilter, wait: &impl Dependency) -> Option<Elision> {
    filter.reason_to_drop(wait).filter(|&reason| reason != Elision::WaitKnownComplete || !wait.lacks_flush())
}

/// A lane `may_fold` unless others append to its list, whose commands would overtake the folded waits.
#[inline(always)]
pub(crate) fn plan(filter: &WaitFilter, waits: &[impl Dependency], may_fold: bool) -> Plan {
    let mut plan = Plan::Drop;
    for wait in waits.iter().filter(|wait| reason_to_drop(filter, *wait).is_none()) {
        if !may_fold || wait.lane().is_none() {
            return Plan::Append;
        }
        plan = Plan::Fold;
    }
    plan
}

/// The barriers since a lane's last command, as one.
pub(crate) struct PendingBarrier<E> {
    pub waits: Vec<E>,
    /// The last barrier's event, which nothing signals yet. There is none unless there are waits.
    pub event: Option<E>,
}

impl<E: Dependency + Clone> PendingBarrier<E> {
    pub fn new() -> Self {
        Self { waits: Vec::new(), event: None }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.waits.is_empty()
    }

    /// Keeps `wait` for the next command unless it can be dropped, and says which it did.
    #[inline(always)]
    pub fn fold(&mut self, filter: &WaitFilter, wait: &E) -> Elision {
        reason_to_drop(filter, wait).unwrap_or_else(|| {
            let Some(wait) = replace_earlier::<E, _>(&mut self.waits, wait.clone()) else {
                return Elision::WaitImplied;
            };
            self.waits.push(wait);
            Elision::WaitFolded
        })
    }

    /// Takes the event, which has to be signalled before the next command so that later work cannot delay it.
    /// One that its owner has released is dropped instead, and never signalled.
    #[inline(always)]
    pub fn take_observable_event(&mut self) -> Option<E> {
        self.event.take().filter(E::is_observable)
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_event::*;
    use super::*;

    #[test]
    fn a_barrier_with_no_wait_left_is_dropped() {
        for waits in [&[][..], &[pending(OWN, 3), complete(OTHER, 1)]] {
            assert_eq!(plan(&WaitFilter::new(OWN), waits, false), Plan::Drop);
        }
    }

    #[test]
    fn remaining_waits_are_folded() {
        let (filter, mut barrier) = (WaitFilter::new(OWN), PendingBarrier::new());
        let waits = [pending(OTHER, 1), pending(OWN, 1), pending(OTHER, 4)];
        assert_eq!(plan(&filter, &waits, true), Plan::Fold);
        let elisions = waits.map(|wait| barrier.fold(&filter, &wait));
        assert_eq!(elisions, [Elision::WaitFolded, Elision::WaitOnSameLane, Elision::WaitImplied]);
        assert_eq!(barrier.waits[..], [pending(OTHER, 4)]);
    }

    #[test]
    fn a_complete_wait_is_folded_while_it_lacks_a_flush() {
        assert_eq!(plan(&WaitFilter::new(OWN), &[unflushed(OTHER, 1)], true), Plan::Fold);
    }

    #[test]
    fn nothing_is_folded_on_a_shared_list_or_beside_a_foreign_wait() {
        assert_eq!(plan(&WaitFilter::new(OWN), &[pending(OTHER, 1)], false), Plan::Append);
        assert_eq!(plan(&WaitFilter::new(OWN), &[pending(OTHER, 1), foreign()], true), Plan::Append);
    }

    #[test]
    fn a_released_barrier_event_is_never_signalled() {
        let (event, mut barrier) = (pending(OWN, 1), PendingBarrier::new());
        barrier.event = Some(event.clone());
        assert!(barrier.take_observable_event().is_some());
        barrier.event = Some(event);
        assert_eq!((barrier.take_observable_event(), barrier.event), (None, None));
    }
}
