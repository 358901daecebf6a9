//! The one thread that watches for host tasks to become ready. It runs none of the program's code.

use std::collections::{BTreeMap, VecDeque};

use event_pool::{Poller, Watched};
use threading::rank;

pub(super) static POLLER: Poller<Lanes, rank::HostTasks> = Poller::new("zeal-host-tasks");

pub(super) trait Waiting: Send {
    /// Starts the task if it is ready, and otherwise gives it back.
    fn poll(self: Box<Self>) -> Option<Box<dyn Waiting>>;
}

/// The waiting tasks, by the id of their lane.
#[derive(Default)]
pub(super) struct Lanes(BTreeMap<u64, VecDeque<Box<dyn Waiting>>>);

impl Watched for Lanes {
    type Item = (u64, Box<dyn Waiting>);

    fn add(&mut self, (lane, task): Self::Item) {
        self.0.entry(lane).or_default().push_back(task);
    }

    /// A lane's tasks become ready in order, so only the first of each is polled.
    fn poll(&mut self) -> bool {
        let mut any_started = false;
        self.0.retain(|_, tasks| {
            match tasks.pop_front().and_then(Waiting::poll) {
                Some(task) => tasks.push_front(task),
                None => any_started = true,
            }
            !tasks.is_empty()
        });
        any_started
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
