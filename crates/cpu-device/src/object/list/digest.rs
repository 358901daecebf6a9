//! Makes a replay in no-op mode cost the same however long the list is.

use std::collections::HashSet;
use std::sync::Arc;

use crate::counters::Tally;
use crate::object::command::{Action, Command};
use crate::schedule::Order;

/// One command that stands for a whole list, if nothing outside can tell the difference: the list only
/// skips work, waits only for pool events that it has signalled, and resets each of them again.
pub(super) fn digest(commands: &[Arc<Command>]) -> Option<Arc<Command>> {
    let (mut total, mut raised) = (Tally::default(), HashSet::new());
    for command in commands {
        let is_inward = command.waits.iter().all(|wait| raised.contains(&Arc::as_ptr(&wait.cell)));
        let is_plain =
            command.marks.len() == usize::from(command.pool_event.is_some()) && command.stamps[1].is_none();
        let is_new =
            command.marks.iter().all(|mark| !mark.cell.is_shared() && raised.insert(Arc::as_ptr(&mark.cell)));
        match &command.action {
            _ if !(is_inward && is_plain && is_new) => return None,
            Action::Nothing => {}
            Action::Skip(tally) => total = std::array::from_fn(|kind| total[kind] + tally[kind]),
            Action::Reset(event) if raised.remove(&Arc::as_ptr(event.cell()?)) => {}
            _ => return None,
        }
    }
    let whole =
        Command { action: Action::Skip(total), ..Command::new(commands.first()?.card, Order::STRICT) };
    raised.is_empty().then(|| Arc::new(whole))
}
