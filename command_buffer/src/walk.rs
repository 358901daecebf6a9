//! A replay without a list: the commands go to the queue one by one, each behind those that it follows.

use std::slice;

use event_pool::Event;
use level_zero::{Operation, Result};
use queue::{Queue, Signal, Submission};
use smallvec::SmallVec;

use crate::{Action, Recording};

fn asked(event: Option<Event>) -> Event {
    event.expect("an event was asked for")
}

/// Submits `recording` after `waits` and `prologue`. `last` follows what was submitted, even after a failure.
pub(crate) fn walk(
    recording: &mut Recording,
    queue: &Queue,
    (waits, prologue): (&[Event], &[Operation]),
    signal: Signal<'_>,
    last: &mut Option<Event>,
) -> Result<Event> {
    let start = asked(queue.submit(&Submission { steps: prologue, ..Submission::barrier(waits, signal) })?);
    let (last, mut events) = (last.insert(start.clone()), Vec::with_capacity(recording.nodes.len()));
    let submitted = submit_nodes(recording, queue, &start, &mut events);
    let ends = if events.is_empty() { slice::from_ref(&start) } else { &events };
    *last = asked(queue.submit(&Submission::barrier(ends, signal))?);
    last.begin_with(start);
    submitted.map(|()| last.clone())
}

/// Adds each node's event to `events`.
fn submit_nodes(
    recording: &mut Recording,
    queue: &Queue,
    start: &Event,
    events: &mut Vec<Event>,
) -> Result<()> {
    for (point, node) in (0..).zip(&recording.nodes) {
        let earlier = node.after.iter().map(|&earlier| &events[earlier as usize]);
        let own = recording.waits.get(&point).into_iter().flatten();
        let waits: SmallVec<[Event; 4]> =
            earlier.chain(node.after.is_empty().then_some(start)).chain(own).cloned().collect();
        let (waits, promise) = (&waits[..], recording.signals.get_mut(&point));
        let signal = promise.as_ref().map_or(Signal::Event, |promise| Signal::Reusable(&promise.event));
        events.push(asked(match &node.action {
            Action::Command(command) => {
                command.lend(|command| queue.submit(&Submission { waits, steps: &[], command, signal }))?
            }
            Action::HostTask(task) => {
                let task = task.clone();
                queue.host_task(waits, signal, Box::new(move || task()))?
            }
        }));
        if let Some(promise) = promise {
            promise.spent = true;
        }
    }
    Ok(())
}
