//! Dropping a wait list as a whole.
//!
//! Most lists have only the lane's own events and complete ones. Dropping such a list before the lane is locked spares
//! each later step a walk through it. [Elision](crate::elision) deals with the other lists wait by wait.

use event_pool::Event;

use super::Shared;
use crate::elision::copies;
use crate::lane::Lane;
use crate::submission::Submission;

impl Shared {
    /// `waits`, or none if `lane` needs none of them. An observer has to hear of each wait that is dropped.
    #[inline(always)]
    pub fn unless_met<'w>(&self, lane: &Lane, waits: &'w [Event]) -> &'w [Event] {
        // A barrier keeps an event that lacks a flush, so that finishing the lane shows the host what was written.
        let is_met = |event: &Event| {
            event.is_on(&lane.timeline) || (event.is_known_complete() && !event.lacks_flush())
        };
        let may_drop = || self.options.elide && self.options.observer.is_none();
        match waits {
            [] => waits,
            [only] if is_met(only) && may_drop() => &[],
            _ if waits.iter().all(is_met) && may_drop() => &[],
            _ => waits,
        }
    }

    /// The same for the waits of a submission. A copy has to [keep one](copies), and any step may be a copy.
    #[inline(always)]
    pub fn without_met_waits<'s>(&self, lane: &Lane, submission: &Submission<'s>) -> Submission<'s> {
        let Submission { waits, steps, command, .. } = *submission;
        let waits =
            if steps.is_empty() && !copies::is_copy(command) { self.unless_met(lane, waits) } else { waits };
        Submission { waits, ..*submission }
    }
}
