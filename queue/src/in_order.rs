//! An in-order queue: one lane, which takes every command and barrier.

use std::sync::Arc;

use event_pool::Event;
use level_zero::Result;

use crate::context::Shared;
use crate::lane::Lane;
use crate::submission::{Signal, Submission};

pub(crate) struct InOrder {
    pub lane: Arc<Lane>,
}

impl InOrder {
    #[inline(always)]
    pub fn submit(&self, engine: &Shared, submission: &Submission<'_>) -> Result<Option<Event>> {
        engine.submit(&self.lane, &engine.without_met_waits(&self.lane, submission))
    }

    /// Most barriers here reach no driver: see [`in_order_barriers`](crate::elision::in_order_barriers).
    #[inline(always)]
    pub fn barrier(&self, engine: &Shared, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        engine.barrier(&self.lane, waits, signal)
    }
}
