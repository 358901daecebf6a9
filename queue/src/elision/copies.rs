//! The one wait that a copy keeps even if it does not need it.
//!
//! Intel's driver looks at a copy's wait list to decide how to copy. If the list is empty, it stages pageable memory:
//! an upload reads its source during the append, whatever the lane has yet to run, and a download blocks until the
//! lane has run it all. So elision never empties a copy's wait list. Nor does a copy go without a wait while an
//! earlier command may still write its source.

use level_zero::{Command, Operation};

use super::Dependency;

#[derive(Debug, PartialEq)]
pub(crate) enum CopyWait<'a, E> {
    None,
    /// One of the program's own waits, which tells the driver that the copy depends on pending work.
    Keep(&'a E),
    /// Any event will do, even a complete one.
    Any,
}

#[inline(always)]
pub(crate) fn is_copy(command: Command<'_>) -> bool {
    matches!(command, Command::Operation(Operation::Copy { .. }))
}

/// Whether pageable memory may be written at some time before the command ends. A wait can stand for a host task,
/// or for a download on another lane. A copy with a wait is not staged, and so may be such a download itself.
#[inline(always)]
pub(crate) fn may_write_pageable(command: Command<'_>, has_waits: bool) -> bool {
    use Operation::{CopyRegion, Execute, Image, Late};
    has_waits || matches!(command, Command::Operation(CopyRegion { .. } | Execute(_) | Image(_) | Late(_)))
}

/// The wait for a copy that elision has left with none of `asked`.
pub(crate) fn wait_to_keep<E: Dependency>(asked: &[E], writer_pending: bool) -> CopyWait<'_, E> {
    match asked.iter().find(|event| event.lane().is_some() && !event.is_known_complete()) {
        Some(event) => CopyWait::Keep(event),
        None if writer_pending || !asked.is_empty() => CopyWait::Any,
        None => CopyWait::None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_event::*;
    use super::*;

    #[test]
    fn a_copy_keeps_a_wait_if_it_had_one_or_its_source_may_be_written() {
        let asked = [complete(OTHER, 1), pending(OWN, 2)];
        assert_eq!(wait_to_keep(&asked, false), CopyWait::Keep(&asked[1]));
        assert_eq!(wait_to_keep(&asked[..1], false), CopyWait::Any);
        assert_eq!(wait_to_keep(&asked[..0], true), CopyWait::Any);
        assert_eq!(wait_to_keep(&asked[..0], false), CopyWait::None);
    }
}
