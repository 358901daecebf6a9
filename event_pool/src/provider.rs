//! Where a context's native events come from.

use std::sync::Arc;

use level_zero::{self as ze, Context, EventOptions, Result};
use parking_lot::Mutex;

use crate::Event;
use crate::event::Body;
use crate::reusable::Listing;

/// A native pool costs the driver an allocation and a mapping, so many events share one.
const EVENTS_PER_POOL: u32 = 256;

/// A pool that is being handed out, and its next slot.
type OpenPool = (Arc<ze::EventPool>, u32);

pub struct Provider {
    pub context: Arc<Context>,
    /// Word 0 of every event, for the client's own use.
    pub(crate) header: usize,
    /// For untimed and for timed events. Slots are not used twice: lanes recycle whole events, and a pool
    /// goes when its last event does.
    pools: [Mutex<Option<OpenPool>>; 2],
}

impl Provider {
    pub fn new(context: Arc<Context>, header: usize) -> Self {
        Self { context, header, pools: Default::default() }
    }

    /// A new, unsignalled event from a native pool.
    pub fn native(&self, timed: bool) -> Result<ze::Event> {
        let mut current = self.pools[usize::from(timed)].lock();
        let (pool, next) = match &mut *current {
            Some(current) if current.1 < EVENTS_PER_POOL => current,
            current => {
                // Intel's driver turns any other pool event into a counter when an immediate list signals it.
                // With such events on both sides of a batch, it lost work when a command buffer was replayed.
                let options = EventOptions { timed, shared: true };
                current.insert((ze::EventPool::new(&self.context, EVENTS_PER_POOL, options)?, 0))
            }
        };
        let event = pool.event(*next)?;
        *next += 1;
        Ok(event)
    }

    /// Wraps an event that others signal, or that the host does.
    pub fn foreign(&self, native: ze::Event) -> Event {
        Event::alone(Body::new(self.header, native))
    }

    /// A foreign event that is pending until a command on `device`, yet to be submitted, signals it.
    pub fn promised(&self, device: &'static ze::Device, timed: bool) -> Result<Event> {
        Ok(Event::alone(Body::new(self.header, self.native(timed)?).signalled_by(device, timed)))
    }

    /// A foreign event that is signalled again and again, by in-order lists. It reads as complete until
    /// the first time.
    pub fn reusable(&self, device: &'static ze::Device, options: EventOptions) -> Result<Event> {
        let native = ze::Event::counter_based(&self.context, device, options)?;
        Ok(listed(Body::new(self.header, native).reusable(device, options.timed)))
    }

    /// Wraps another process's reusable event.
    pub fn opened(&self, native: ze::Event) -> Event {
        listed(Body::new(self.header, native))
    }
}

fn listed(body: Body) -> Event {
    let event = Event::alone(body);
    event.0.listing.get_or_init(|| Listing::of(&event));
    event
}
