//! A replay without a list: the commands go to the queue one by one, each behind the one before.

use std::slice;

use event_pool::Event;
use level_zero::{Operation, Result};
use queue::{Queue, Signal, Submission};

use crate::{Action, Recording};

/// Submits `recording` after `waits` and `prologue`. `last` follows what was submitted, even after a failure.
pub(crate) fn walk(
    recording: &mut Recording,
    queue: &Queue,
    (waits, prologue): (&[Event], &[Operation]),
    signal: Signal<'_>,
    last: &mut Option<Event>,
) -> Result<Event> {
    let asked = |event: Option<Event>| event.expect("an event was asked for");
    let start = asked(queue.submit(&Submission { steps: prologue, ..Submission::barrier(waits, signal) })?);
    let last = last.insert(start.clone());
    for (point, node) in (0..).zip(&recording.nodes) {
        let own = recording.waits.get(&point).map(|own| [own, slice::from_ref(last)].concat());
        let waits = own.as_deref().unwrap_or(slice::from_ref(last));
        let signal = recording.signals.get(&point).map_or(Signal::Event, Signal::Reusable);
        *last = asked(match &node.action {
            Action::Command(command) => {
                command.lend(|command| queue.submit(&Submission { waits, steps: &[], command, signal }))?
            }
            Action::HostTask(task) => {
                let task = task.clone();
                queue.host_task(waits, signal, Box::new(move || task()))?
            }
        });
        recording.signals.remove(&point);
    }
    *last = asked(queue.submit(&Submission::barrier(slice::from_ref(last), signal))?);
    last.begin_with(start);
    Ok(last.clone())
}
