//! The events of one timeline, recycled.

use std::sync::Arc;

use level_zero::{self as ze, EventOptions, Result};

use crate::event::Body;
use crate::recycle::Recycler;
use crate::{Event, Provider, Timeline};

/// An event never leaves its timeline, so threads on different timelines share nothing, and whatever a
/// recycled event's earlier command still writes is overwritten in order.
pub struct EventPool {
    recycler: Recycler<Body>,
    counter_based: bool,
    timed: bool,
    joins: bool,
    made: u64,
    timeline: Arc<Timeline>,
    provider: Arc<Provider>,
}

impl EventPool {
    /// Events that are not `counter_based` [must be held](Event::must_be_held).
    pub fn new(provider: &Arc<Provider>, timeline: &Arc<Timeline>, counter_based: bool, timed: bool) -> Self {
        // A timed counter-based event can only be polled with a wait, and on such a device that wait blocks until all
        // later work has run.
        let counter_based = counter_based && !(timed && timeline.needs_cache_flush);
        let (timeline, provider) = (timeline.clone(), provider.clone());
        Self { recycler: Recycler::new(), counter_based, timed, joins: false, made: 0, timeline, provider }
    }

    /// A pool whose events each [stand for](Event::stand_for) others.
    pub fn of_joins(provider: &Arc<Provider>, timeline: &Arc<Timeline>, counter_based: bool) -> Self {
        Self { joins: true, ..Self::new(provider, timeline, counter_based, false) }
    }

    /// An event for a command to signal. It has yet to be [given a point](Event::assign).
    #[inline(always)]
    pub fn take(&mut self) -> Result<Event> {
        let event = match self.recycler.take().map(Event) {
            Some(event) if self.counter_based => event,
            Some(event) => event.own_native().reset().map(|()| event)?,
            None => self.make()?,
        };
        if event.has_stand_in() {
            event.clear_stand_in();
        }
        if self.timed {
            event.note_queued();
        }
        Ok(event)
    }

    /// An event whose signal flushes the device's cache, unless the commands so far need no such flush or have one
    /// coming. The lane signals it, sends it, and [adds](Timeline::add_flush_marker) it to the timeline.
    pub fn flush_marker(&self) -> Result<Option<Event>> {
        let (timeline, last) = (&self.timeline, self.timeline.submitted());
        let needed = self.counter_based
            && timeline.needs_cache_flush
            && timeline.flush_marker_for(last).is_none()
            && !timeline.is_synchronized(last);
        needed.then(|| Ok(self.provider.foreign(self.provider.native(false)?))).transpose()
    }

    /// How many events were taken when there was none to recycle.
    pub fn made(&self) -> u64 {
        self.made
    }

    #[cold]
    fn make(&mut self) -> Result<Event> {
        let native = if self.counter_based {
            let options = EventOptions { timed: self.timed, shared: false };
            ze::Event::counter_based(&self.provider.context, self.timeline.device, options)?
        } else {
            self.provider.native(self.timed)?
        };
        let mut body =
            Body::new(self.provider.header, native).on(&self.timeline, self.counter_based, self.timed);
        body.parts = self.joins.then(Box::default);
        self.made += 1;
        Ok(Event(self.recycler.insert(body)))
    }
}
