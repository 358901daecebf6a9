//! Chooses what runs next so that a missing dependency shows, and shows again with the same seed.
//!
//! Nothing runs until the host waits for something. Then commands run one at a time, drawn from those
//! that the wait needs. In some waits, ready commands that were submitted later overtake these too:
//! running newer work early exposes faults, whereas running older work early would only hide them.
//!
//! A program may also wait in ways that the driver cannot see, or block a command on purpose. So when
//! nothing has happened for a while, everything submitted until then is let go. Only that step depends
//! on time.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::cell::Point;
use super::stream::{Backlog, StreamId};

/// Longer than a busy machine keeps a program from its next call, and short enough to go unnoticed.
const PATIENCE: Duration = Duration::from_millis(200);
/// A program that keeps waiting on host flags wears the patience down to this.
const LEAST_PATIENCE: Duration = Duration::from_millis(2);
/// New submissions put off letting go, but for no longer than this.
const LONGEST_STALL: Duration = Duration::from_secs(2);
/// Commands with this many newer ones behind them are let go, so that a program that never waits runs
/// in bounded memory.
const MOST_DEFERRED: u64 = 1024;
/// One query is a glance. Up to this many in a row, with nothing submitted, become a wait.
const MOST_POLLS: u32 = 6;

pub(super) struct Shuffle {
    random: fastrand::Rng,
    overtaking: bool,
    /// The goal of the last wait, if nothing was submitted since. Further waits and queries for it are the rest of
    /// that wait: their number depends on the clock, and must not change the order.
    awaited: Option<Point>,
    /// Commands with a lower ticket run unasked.
    released: u64,
    /// The command that has to finish before the next one starts.
    running: Option<u64>,
    polls_left: u32,
    patience: Duration,
    last_activity: Instant,
    last_progress: Instant,
    /// Builds take long, and are no sign of a program that waits.
    builds: usize,
}

impl Shuffle {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            overtaking: false,
            awaited: None,
            released: 0,
            running: None,
            polls_left: MOST_POLLS,
            patience: PATIENCE,
            last_activity: Instant::now(),
            last_progress: Instant::now(),
            builds: 0,
        }
    }

    pub fn submitted(&mut self, next_ticket: u64, was_idle: bool) {
        self.released = self.released.max(next_ticket.saturating_sub(MOST_DEFERRED));
        self.awaited = None;
        self.polls_left = self.random.u32(2..=MOST_POLLS);
        self.last_activity = Instant::now();
        if was_idle {
            self.last_progress = self.last_activity;
        }
    }

    pub fn finished(&mut self, ticket: u64) {
        self.running.take_if(|running| *running == ticket);
        self.restart_clock();
    }

    pub fn restart_clock(&mut self) {
        self.last_activity = Instant::now();
        self.last_progress = self.last_activity;
    }

    pub fn building(&mut self, begins: bool) {
        self.builds = if begins { self.builds + 1 } else { self.builds - 1 };
        self.restart_clock();
    }

    /// Counts a query that found its work unfinished, and says whether to treat it as a wait.
    pub fn polled(&mut self, goal: &Point) -> bool {
        if self.awaited.as_ref() == Some(goal) {
            return true;
        }
        self.polls_left = self.polls_left.saturating_sub(1);
        self.polls_left == 0
    }

    pub fn host_waits(&mut self, goal: &Point) {
        if self.awaited.replace(goal.clone()).as_ref() != Some(goal) {
            self.overtaking = self.random.bool();
        }
        self.patience = PATIENCE;
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// When to call [`Self::expire`] if nothing happens before.
    pub fn deadline(&self) -> Instant {
        (self.last_activity + self.patience).min(self.last_progress + LONGEST_STALL)
    }

    pub fn expire(&mut self, next_ticket: u64, host_is_waiting: bool) {
        if self.builds == 0 || host_is_waiting {
            if self.running.is_none() && self.released < next_ticket {
                self.patience = (self.patience / 2).max(LEAST_PATIENCE);
            }
            self.let_go(next_ticket);
        }
        self.restart_clock();
    }

    pub fn let_go(&mut self, next_ticket: u64) {
        self.released = next_ticket;
        self.running = None;
    }

    pub fn choose(
        &mut self,
        streams: &BTreeMap<StreamId, Backlog>,
        goals: &[Point],
    ) -> Option<(StreamId, u64)> {
        if self.running.is_some() {
            return None;
        }
        let needed = self.needed(streams, goals);
        let mut ready: Vec<_> = streams
            .iter()
            .flat_map(|(&id, stream)| stream.ready().map(move |node| (id, node.ticket)))
            .collect();
        ready.sort_by_key(|&(_, ticket)| ticket);
        let is_due = |&(id, ticket): &(StreamId, u64)| needed.contains(&id) || ticket < self.released;
        ready.drain(..ready.iter().position(is_due)?);
        if !self.overtaking {
            ready.retain(is_due);
        }
        // Half the time the newest, or a long chain would hardly ever get ahead of one old command.
        let index = if self.random.bool() { ready.len() - 1 } else { self.random.usize(..ready.len()) };
        self.running = Some(ready[index].1);
        Some(ready[index])
    }

    /// The streams that have to advance for the goals to be reached, or for released commands to start.
    fn needed(&self, streams: &BTreeMap<StreamId, Backlog>, goals: &[Point]) -> Vec<StreamId> {
        let released = streams.values().filter(|stream| stream.nodes[0].ticket < self.released);
        let unreached = goals.iter().filter(|goal| !goal.is_reached());
        let mut wanted: Vec<_> = unreached.chain(released.flat_map(Backlog::obstacles)).collect();
        let mut needed = Vec::new();
        while let Some(point) = wanted.pop() {
            let producer = point.cell.producer.load(Relaxed);
            if let Some(stream) = streams.get(&producer).filter(|_| !needed.contains(&producer)) {
                needed.push(producer);
                wanted.extend(stream.obstacles());
            }
        }
        needed
    }
}
