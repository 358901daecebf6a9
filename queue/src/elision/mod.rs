//! Which waits and barriers need no driver call. This module only decides: lanes and queues act on its answers.
//!
//! | rule of the manual | decided by |
//! |---|---|
//! | same lane, known complete, implied | [`WaitFilter::reason_to_drop`] |
//! | empty barrier | [`in_order_barriers::plan`] |
//! | folded barrier | [`PendingBarrier::fold`] |
//! | released barrier event | [`PendingBarrier::take_observable_event`] |
//! | out-of-order barrier | [`out_of_order_barriers::plan`], [`QueueBarrier`] |
//! | join event | [`PendingJoins`] |
//! | copy keeps a wait | [`copies::wait_to_keep`] |
//! | idle finish | [`LastIdle`] |

pub mod copies;
mod finish;
pub mod in_order_barriers;
mod joins;
pub mod out_of_order_barriers;
#[cfg(test)]
mod test_event;
mod waits;

use event_pool::Event;

pub(crate) use self::finish::LastIdle;
pub(crate) use self::in_order_barriers::PendingBarrier;
pub(crate) use self::joins::PendingJoins;
pub(crate) use self::out_of_order_barriers::QueueBarrier;
pub(crate) use self::waits::{WaitFilter, replace_earlier};

/// Something that was asked for and did not become a driver call of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elision {
    /// The lane runs in order anyway.
    WaitOnSameLane,
    WaitKnownComplete,
    /// The lane waits, or has waited, for a later point of the same timeline.
    WaitImplied,
    /// A barrier's wait that goes with the lane's next command.
    WaitFolded,
    /// A barrier that submitted nothing to the device.
    Barrier,
}

/// What the rules need to know of an event. Their tests supply it without a device.
pub(crate) trait Dependency {
    /// The id of the event's timeline, or `None` for a foreign event.
    fn lane(&self) -> Option<u64>;
    fn point(&self) -> u64;
    fn is_known_complete(&self) -> bool;
    /// Whether what its command wrote may still be in the device's cache, where the host does not see it.
    fn lacks_flush(&self) -> bool;
    /// Whether anyone has a reference besides this one.
    fn is_observable(&self) -> bool;
}

impl Dependency for Event {
    #[inline(always)]
    fn lane(&self) -> Option<u64> {
        self.timeline().map(|timeline| timeline.id)
    }

    #[inline(always)]
    fn point(&self) -> u64 {
        self.point()
    }

    #[inline(always)]
    fn is_known_complete(&self) -> bool {
        self.is_known_complete()
    }

    #[inline(always)]
    fn lacks_flush(&self) -> bool {
        self.lacks_flush()
    }

    #[inline(always)]
    fn is_observable(&self) -> bool {
        self.reference_count() > 1
    }
}
