//! Turns what is submitted to some queues into a [`Recording`].
//!
//! Barriers leave no node. An event made during a capture stands for a [`Frontier`], and waiting for it adds
//! edges. The queues' lanes see none of this, so what they have folded or remembered stays true.

use std::collections::HashMap;

use event_pool::Event;

use crate::recording::Edges;
use crate::{Action, Entry, Recording, reduction};

/// The nodes that something follows.
#[derive(Clone, Default)]
pub struct Frontier(Edges);

impl Frontier {
    fn merge(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
        self.0.sort_unstable();
        self.0.dedup();
    }
}

/// A queue, as a capture knows it.
#[derive(Clone, Copy)]
pub struct Stream {
    pub id: u64,
    pub in_order: bool,
}

/// A command that only waits: for its wait list, or with none for all that is earlier on its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Later commands wait for it.
    Barrier,
    /// They do only if the queue is in order.
    Join,
}

#[derive(Default)]
struct Progress {
    /// What the stream's next command follows.
    predecessors: Frontier,
    /// The commands of an out-of-order stream that no barrier has waited for yet.
    unjoined: Frontier,
}

#[derive(Default)]
pub struct Capture {
    pub recording: Recording,
    streams: HashMap<u64, Progress>,
    /// By address. Each event is held, so that no other comes to have its address.
    events: HashMap<usize, (Event, Frontier)>,
}

impl Capture {
    /// Makes `event` stand for `frontier` in later wait lists.
    pub fn name(&mut self, event: &Event, frontier: Frontier) {
        self.events.insert(event.as_raw().addr(), (event.clone(), frontier));
    }

    /// Undoes [`name`](Self::name), for a reusable event that has been signalled elsewhere since.
    pub fn forget(&mut self, event: &Event) {
        self.events.remove(&event.as_raw().addr());
    }

    pub fn owns(&self, event: &Event) -> bool {
        self.events.contains_key(&event.as_raw().addr())
    }

    /// Splits `waits` into the nodes that its captured events stand for, and the events from outside the capture.
    fn split_waits(&self, waits: &[Event]) -> (Frontier, Vec<Event>) {
        let (mut frontier, mut outside) = (Frontier::default(), Vec::new());
        for event in waits {
            match self.events.get(&event.as_raw().addr()) {
                Some((_, named)) => frontier.0.extend_from_slice(&named.0),
                None if event.is_known_complete() => {}
                None => outside.push(event.clone()),
            }
        }
        (frontier, outside)
    }

    pub fn command(&mut self, stream: Stream, mut entry: Entry, waits: &[Event]) -> Frontier {
        let (mut after, waits) = self.split_waits(waits);
        let progress = self.streams.entry(stream.id).or_default();
        after.merge(&progress.predecessors);
        if !waits.is_empty() {
            entry.extras().waits = waits;
        }
        let point = self.recording.push(entry, after.0).last;
        let frontier = Frontier([point][..].into());
        if stream.in_order {
            progress.predecessors = frontier.clone();
        } else {
            progress.unjoined.0.push(point);
        }
        frontier
    }

    pub fn wait(&mut self, stream: Stream, wait: Wait, waits: &[Event]) -> Frontier {
        let (mut frontier, outside) = self.split_waits(waits);
        if !outside.is_empty() {
            frontier = self.command(stream, Entry::new(Action::BARRIER), waits);
        }
        let progress = self.streams.entry(stream.id).or_default();
        frontier.merge(&progress.predecessors);
        if waits.is_empty() {
            frontier.merge(&progress.unjoined);
        }
        if stream.in_order || wait == Wait::Barrier {
            progress.predecessors = frontier.clone();
            if waits.is_empty() {
                progress.unjoined = Frontier::default();
            }
        } else {
            progress.unjoined.merge(&frontier);
        }
        frontier
    }

    /// Ends the capture that `origin` began. False, and nothing is kept, if another queue has commands that
    /// `origin` never waited for.
    pub fn end(&mut self, origin: Stream) -> bool {
        let tail = self.wait(origin, Wait::Barrier, &[]);
        let mut recording = std::mem::take(self).recording;
        let mut joined = vec![false; recording.nodes.len()];
        tail.0.iter().for_each(|&point| joined[point as usize] = true);
        for (point, node) in recording.nodes.iter().enumerate().rev() {
            if !joined[point] {
                return false;
            }
            node.after.iter().for_each(|&earlier| joined[earlier as usize] = true);
        }
        reduction::reduce(recording.nodes.iter_mut().map(|node| &mut node.after));
        self.recording = recording;
        true
    }
}
