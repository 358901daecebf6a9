//! Lanes that no queue has, kept because making an immediate list costs the driver milliseconds.
//!
//! A lane is cached whole, with its timeline and its events. It may come in busy, so that releasing a
//! queue does not wait, but it goes out only when idle, so that no queue waits for another's work.

use std::collections::VecDeque;
use std::sync::Arc;

use level_zero::{Device, ImmediateOptions};
use threading::{Mutex, rank};

use crate::lane::Lane;
use crate::submit::Mode;

/// As many as four out-of-order queues have.
const MAX_IDLE_LANES: usize = 16;
/// Each call stops looking once it has found this many lanes still busy, so that its cost does not grow with theirs.
const BUSY_LANES_ASKED: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LaneKind {
    pub device: &'static Device,
    pub list: ImmediateOptions,
    pub mode: Mode,
}

#[derive(Default)]
struct Lanes {
    /// The most recently used is last.
    idle: Vec<(LaneKind, Arc<Lane>)>,
    busy: VecDeque<(LaneKind, Arc<Lane>)>,
}

impl Lanes {
    fn collect_idle(&mut self) {
        let mut still_busy = 0;
        while still_busy < BUSY_LANES_ASKED.min(self.busy.len())
            && let Some(entry) = self.busy.pop_front()
        {
            if entry.1.is_idle() == Ok(true) {
                self.idle.push(entry);
            } else {
                self.busy.push_back(entry);
                still_busy += 1;
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct CommandListCache(Mutex<Lanes, rank::LaneCache>);

impl CommandListCache {
    pub fn take(&self, kind: LaneKind) -> Option<Arc<Lane>> {
        let mut lanes = self.0.lock();
        lanes.collect_idle();
        let index =
            lanes.idle.iter().rposition(|(other, lane)| *other == kind && !lane.timeline.has_failed())?;
        Some(lanes.idle.remove(index).1)
    }

    /// Gives back the idle lanes that there is no room for.
    pub fn put(&self, kind: LaneKind, lane: Arc<Lane>, is_idle: bool) -> Vec<Arc<Lane>> {
        let mut lanes = self.0.lock();
        lanes.collect_idle();
        if is_idle {
            lanes.idle.push((kind, lane))
        } else {
            lanes.busy.push_back((kind, lane))
        }
        let surplus = lanes.idle.len().saturating_sub(MAX_IDLE_LANES);
        lanes.idle.drain(..surplus).map(|(_, lane)| lane).collect()
    }
}
