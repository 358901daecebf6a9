//! What a lane's lock protects.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use event_pool::{Event, EventPool, Provider, Timeline};

use super::progress::Progress;
use crate::append_lock::AppendFlag;
use crate::elision::{Elision, PendingBarrier, PendingJoins, WaitFilter};
use crate::observer::Observer;
use crate::retained::RetainedEvents;
use crate::submit::{SubmitOptions, Submitter};

/// The lanes that a context's fences look at.
pub(crate) trait ActiveLanes: Send + Sync {
    fn activate(&self, id: u64);
}

pub(crate) struct LaneOptions {
    pub context: Weak<dyn ActiveLanes>,
    pub submit: SubmitOptions,
    /// Whether the list was made elsewhere, and so may not be in order.
    pub adopted: bool,
    pub elide: bool,
}

pub(crate) struct LaneState {
    pub(super) timeline: Arc<Timeline>,
    // Before the events, so that the lists are destroyed first.
    pub(super) submitter: Submitter,
    pub(super) flag: Arc<AppendFlag>,
    pub(super) context: Weak<dyn ActiveLanes>,
    pub(super) provider: Arc<Provider>,
    pub(super) shared: bool,
    pub(super) elide: bool,
    pub(super) observer: Option<&'static dyn Observer>,

    pub(super) filter: WaitFilter,
    pub(super) barrier: PendingBarrier<Event>,
    pub(super) joins: PendingJoins<Event>,
    /// The last point that [may write pageable memory](crate::elision::copies::may_write_pageable).
    pub(super) last_pageable_writer: u64,

    pub(super) events: EventPool,
    pub(super) timed_events: EventPool,
    pub(super) join_events: EventPool,
    pub(super) retained: Arc<RetainedEvents>,
    pub(super) progress: Progress,
}

impl LaneState {
    pub(super) fn new(
        submitter: Submitter,
        timeline: &Arc<Timeline>,
        provider: &Arc<Provider>,
        retained: &Arc<RetainedEvents>,
        flag: Arc<AppendFlag>,
        LaneOptions { context, submit: SubmitOptions { observer, .. }, adopted, elide }: LaneOptions,
    ) -> Self {
        // Only an in-order list can signal a counter-based event.
        let counter_based = timeline.device.capabilities.counter_events.is_ok() && !adopted;
        Self {
            timeline: timeline.clone(),
            submitter,
            flag,
            context,
            provider: provider.clone(),
            shared: adopted,
            last_pageable_writer: 0,
            elide,
            observer,
            filter: WaitFilter::new(timeline.id),
            barrier: PendingBarrier::new(),
            joins: PendingJoins(VecDeque::new()),
            events: EventPool::new(provider, timeline, counter_based, false),
            timed_events: EventPool::new(provider, timeline, counter_based, true),
            join_events: EventPool::of_joins(provider, timeline, counter_based),
            retained: retained.clone(),
            progress: Progress::new(),
        }
    }

    #[inline(always)]
    pub(super) fn report(&self, elision: Elision, wait: Option<&Event>) {
        if let Some(observer) = self.observer {
            observer.elided(&self.timeline, elision, wait);
        }
    }
}

impl Drop for LaneState {
    fn drop(&mut self) {
        self.observer.inspect(|observer| observer.closed(&self.timeline));
    }
}
