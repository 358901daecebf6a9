//! A replay without a list: the commands go to the queue one by one, each behind those that it follows.

use std::slice;

use event_pool::Event;
use level_zero::{Operation, Result};
use queue::{Queue, Signal, Submission};
use smallvec::SmallVec;

use crate::{Action, Recording};

fn required(event: Option<Event>) -> Event {
    event.expect("an event was asked for")
}

/// Submits `recording` after `waits` and `prologue`. Sets `last` to its end, even after a failure.
pub(crate) fn submit(
    recording: &mut Recording,
    queue: &Queue,
    (waits, prologue): (&[Event], &[Operation]),
    signal: Signal<'_>,
    last: &mut Option<Event>,
) -> Result<Event> {
    let start =
        required(queue.submit(&Submission { steps: prologue, ..Submission::barrier(waits, signal) })?);
    let (last, mut events) = (last.insert(start.clone()), Vec::with_capacity(recording.nodes.len()));
    let submitted = submit_nodes(recording, queue, &start, &mut events);
    let ends = if events.is_empty() { slice::from_ref(&start) } else { &events };
    *last = required(queue.submit(&Submission::barrier(ends, signal))?);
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
        let (waits, own_event) = (&waits[..], recording.signals.get_mut(&point));
        let signal = own_event.as_ref().map_or(Signal::Event, |own_event| Signal::Reusable(&own_event.event));
        events.push(required(match &node.action {
            Action::Command(command) => {
                command.lend(|command| queue.submit(&Submission { waits, steps: &[], command, signal }))?
            }
            Action::HostTask(task) => {
                let task = task.clone();
                queue.host_task(waits, signal, Box::new(move || task()))?
            }
        }));
        if let Some(own_event) = own_event {
            own_event.needs_reset = true;
        }
    }
    Ok(())
}
