//! A stream is the sequence of commands given to one immediate list or one command queue.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::*};

use super::cell::{Cell, Point};
use super::task::Task;

/// How far past its oldest unfinished command an out-of-order stream looks. It bounds the cost of a scan.
const WINDOW: usize = 64;
/// The commands of one out-of-order stream that may run at once. It bounds the number of threads.
const OVERLAP: usize = 4;

pub type StreamId = u64;

pub struct Stream {
    pub(super) id: StreamId,
    /// How many commands it was given.
    pub(super) submitted: AtomicU64,
    /// How many have finished with none unfinished before them.
    pub(super) finished: Arc<Cell>,
}

impl Default for Stream {
    fn default() -> Self {
        // 0 stands for "no producer" in a cell.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (id, finished) = (NEXT.fetch_add(1, Relaxed), Arc::<Cell>::default());
        finished.producer.store(id, Relaxed);
        Self { id, submitted: AtomicU64::new(0), finished }
    }
}

impl Stream {
    /// The point at which everything submitted so far has finished.
    pub fn end(&self) -> Point {
        self.finished.at(self.submitted.load(SeqCst))
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.submitted.load(SeqCst) <= self.finished.get()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Waiting,
    Running,
    Finished,
}

pub(super) struct Node {
    pub command: Arc<dyn Task>,
    /// Its place among the commands of all streams.
    pub ticket: u64,
    pub phase: Phase,
}

/// The unfinished part of a stream.
pub(super) struct Backlog {
    pub nodes: VecDeque<Node>,
    pub finished: Arc<Cell>,
}

impl Backlog {
    /// The commands that wait for nothing in this stream, though they may wait for events.
    pub fn unblocked(&self) -> impl Iterator<Item = &Node> {
        let (mut first, mut open, mut running) = (true, true, 0);
        let unfinished = self.nodes.iter().take(WINDOW).filter(|node| node.phase != Phase::Finished);
        unfinished
            .map_while(move |node| {
                let order = node.command.order();
                let free = node.phase == Phase::Waiting && (first || !order.after_earlier);
                let verdict = (open && running < OVERLAP).then_some(free.then_some(node));
                running += usize::from(node.phase == Phase::Running);
                (first, open) = (false, !order.before_later);
                verdict
            })
            .flatten()
    }

    pub fn ready(&self) -> impl Iterator<Item = &Node> {
        self.unblocked().filter(|node| node.command.waits().iter().all(Point::is_reached))
    }

    /// The waits that hold up commands which could otherwise start.
    pub fn obstacles(&self) -> impl Iterator<Item = &Point> {
        self.unblocked().flat_map(|node| node.command.waits()).filter(|wait| !wait.is_reached())
    }

    pub fn node(&mut self, ticket: u64) -> &mut Node {
        self.nodes.iter_mut().find(|node| node.ticket == ticket).expect("a node stays until it finishes")
    }

    /// Drops the finished commands at the front, and counts them.
    pub fn retire(&mut self) {
        let count = self.nodes.iter().take_while(|node| node.phase == Phase::Finished).count();
        self.nodes.drain(..count);
        self.finished.set(self.finished.get() + count as u64);
    }
}
