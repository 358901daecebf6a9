//! What all that holds commands for one device shares: its recorded lists, and its lanes.

use std::collections::BTreeMap;
use std::sync::Arc;

use level_zero::Device;
use threading::{Mutex, rank};

use super::executor::Executor;
use super::immediate::ImmediateList;

pub(super) struct Resources {
    pub executor: Mutex<Executor, rank::Executor>,
    /// By the id of their timeline.
    lanes: Mutex<BTreeMap<u64, Arc<ImmediateList>>, rank::Leaf>,
}

impl Resources {
    pub fn new(device: &'static Device) -> Self {
        Self { executor: Mutex::new(Executor::new(device)), lanes: Mutex::default() }
    }

    pub fn lanes(&self) -> Vec<Arc<ImmediateList>> {
        self.lanes.lock().values().cloned().collect()
    }

    pub fn add(&self, lane: &Arc<ImmediateList>) {
        self.lanes.lock().insert(lane.timeline.id, lane.clone());
    }

    pub fn remove(&self, lane: &ImmediateList) {
        self.lanes.lock().remove(&lane.timeline.id);
    }
}
