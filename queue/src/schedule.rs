//! Which lane of an out-of-order queue takes a command.
//!
//! A command that depends on the last command of a lane goes behind it, where the wait costs nothing. Any other goes
//! to an idle lane, a new one, or the next in turn.

use std::sync::Arc;

use event_pool::{Event, Timeline};
use level_zero::Result;

use crate::elision::out_of_order_barriers::EventSet;
use crate::lane::Lane;

/// Intel's GPUs have up to four compute engines to a tile.
pub(crate) const MAX_LANES: usize = 4;

/// A lane, and what the queue has given it.
pub(crate) struct Slot {
    /// Until the slot has a lane of its own, this is the first slot's.
    pub lane: Arc<Lane>,
    timeline: Arc<Timeline>,
    pub has_own_lane: bool,
    /// The lane's last point, or 0 if it has had no work since the last full barrier.
    pub last_point: u64,
    /// That point's event, if it has one.
    pub last_event: Option<Event>,
    /// Whether the lane has yet to wait for the queue's barrier.
    pub owes_barrier: bool,
    /// A point that waits for something which only the host can bring about, or 0.
    pub blocked_at: u64,
}

impl Slot {
    pub fn set_lane(&mut self, lane: Arc<Lane>) {
        (self.timeline, self.lane, self.has_own_lane) = (lane.timeline.clone(), lane, true);
    }

    /// Notes a submission. Even one that failed may have appended some of its steps.
    #[inline(always)]
    pub fn note(&mut self, event: Option<&Event>) {
        (self.last_point, self.last_event) = (self.timeline.submitted(), event.cloned());
    }

    #[inline(always)]
    fn is_idle(&self) -> bool {
        self.timeline.is_known_complete(self.last_point)
    }
}

pub(crate) struct Schedule {
    pub slots: [Slot; MAX_LANES],
    turn: usize,
    /// Whether the first lane's list was given out. Everything then goes there, in order.
    pub exported: bool,
}

impl Schedule {
    pub fn new(first: &Arc<Lane>) -> Self {
        let slot = |index| Slot {
            lane: first.clone(),
            timeline: first.timeline.clone(),
            has_own_lane: index == 0,
            last_point: 0,
            last_event: None,
            owes_barrier: index > 0,
            blocked_at: 0,
        };
        Self { slots: std::array::from_fn(slot), turn: 0, exported: false }
    }

    /// The slot for a command that has these waits.
    #[inline(always)]
    pub fn choose(&mut self, waits: &[Event]) -> Result<usize> {
        if self.exported {
            return Ok(0);
        }
        let ends_with = |event: &Event| {
            self.slots.iter().position(|slot| event.is_on(&slot.timeline) && slot.last_point == event.point())
        };
        if let Some(index) = waits.iter().find_map(ends_with) {
            return Ok(index);
        }
        match self.slots.iter().position(Slot::is_idle) {
            Some(index) => Ok(index),
            None => self.next_in_turn(),
        }
    }

    #[inline(always)]
    fn next_in_turn(&mut self) -> Result<usize> {
        if self.slots[self.turn % MAX_LANES].blocked_at != 0 {
            self.pass_over_blocked()?;
        }
        self.turn += 1;
        Ok((self.turn - 1) % MAX_LANES)
    }

    /// Passes over lanes that may be waiting for the host, unless all are.
    #[cold]
    fn pass_over_blocked(&mut self) -> Result<()> {
        for _ in 0..MAX_LANES {
            let slot = &mut self.slots[self.turn % MAX_LANES];
            if slot.timeline.is_known_complete(slot.blocked_at) || slot.lane.poll(slot.blocked_at)? {
                slot.blocked_at = 0;
                break;
            }
            self.turn += 1;
        }
        Ok(())
    }

    /// The slot on which all work is joined. One that has work saves a wait.
    pub fn join_slot(&self) -> usize {
        let busy = self.slots.iter().position(|slot| slot.last_point > 0);
        busy.filter(|_| !self.exported).unwrap_or(0)
    }

    /// The last event of every busy lane but `except`. A lane that has none gets a marker.
    #[inline(always)]
    pub fn last_events(&self, except: Option<usize>) -> Result<EventSet<Event>> {
        let mut events = EventSet::new();
        for (index, slot) in self.slots.iter().enumerate() {
            if Some(index) != except && !slot.is_idle() {
                events.push(slot.last_event.clone().map_or_else(|| slot.lane.lock().mark(), Ok)?);
            }
        }
        Ok(events)
    }

    /// Makes every lane wait for a new barrier. A `full` one covers all of their work.
    #[inline(always)]
    pub fn note_barrier(&mut self, full: bool) {
        for slot in &mut self.slots {
            slot.owes_barrier = true;
            if full {
                (slot.last_point, slot.last_event) = (0, None);
            }
        }
    }
}
