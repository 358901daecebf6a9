//! Lanes that no queue has, kept because making an immediate list costs the driver milliseconds.
//!
//! A lane is cached whole, with its timeline and its events. It may come in busy, so that releasing a
//! queue does not wait, but it goes out only when idle, so that no queue waits for another's work.

use std::sync::Arc;

use level_zero::{Device, ImmediateOptions};
use threading::{Mutex, rank};

use crate::lane::Lane;
use crate::submit::Mode;

/// As many as four out-of-order queues have.
const MAX_IDLE_LANES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LaneKind {
    pub device: &'static Device,
    pub list: ImmediateOptions,
    pub mode: Mode,
}

#[derive(Default)]
pub(crate) struct CommandListCache(Mutex<Vec<(LaneKind, Arc<Lane>)>, rank::LaneCache>);

fn is_idle(lane: &Lane) -> bool {
    lane.is_idle().unwrap_or(false)
}

impl CommandListCache {
    pub fn take(&self, kind: LaneKind) -> Option<Arc<Lane>> {
        let mut lanes = self.0.lock();
        let index = lanes.iter().rposition(|(other, lane)| *other == kind && is_idle(lane))?;
        Some(lanes.swap_remove(index).1)
    }

    /// Gives back the lanes that there is no room for.
    pub fn put(&self, kind: LaneKind, lane: Arc<Lane>) -> Vec<Arc<Lane>> {
        let mut lanes = self.0.lock();
        lanes.push((kind, lane));
        let mut surplus = lanes.len().saturating_sub(MAX_IDLE_LANES);
        if surplus == 0 {
            return Vec::new();
        }
        let evict = |(_, lane): &mut (LaneKind, Arc<Lane>)| {
            let evicted = surplus > 0 && is_idle(lane);
            surplus -= usize::from(evicted);
            evicted
        };
        lanes.extract_if(.., evict).map(|(_, lane)| lane).collect()
    }
}
