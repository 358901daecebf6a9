//! Where a context's native events come from.

use std::sync::Arc;

use level_zero::{self as ze, Context, EventOptions, Result};
use threading::{Mutex, rank};

use crate::Event;
use crate::event::Body;
use crate::reusable::Registration;

/// A native pool costs the driver an allocation and a mapping, so many events share one.
const EVENTS_PER_POOL: u32 = 256;

pub struct Provider {
    pub context: Arc<Context>,
    /// Word 0 of every event, for the client's own use.
    pub(crate) header: usize,
    /// For untimed and for timed events. Slots are not used twice: lanes recycle whole events, and a pool
    /// is destroyed with its last event.
    pools: [Mutex<Option<Arc<ze::EventPool>>, rank::NativeEventPool>; 2],
}

impl Provider {
    pub fn new(context: Arc<Context>, header: usize) -> Self {
        Self { context, header, pools: Default::default() }
    }

    /// A new, unsignalled event from a native pool.
    pub fn native(&self, timed: bool) -> Result<ze::Event> {
        let mut current = self.pools[usize::from(timed)].lock();
        match &mut *current {
            Some(pool) if !pool.is_used_up() => pool.event(),
            current => {
                // Intel's driver turns an event of an unshared pool into a counter when an immediate list signals
                // it. With such events on both sides of a batch, it lost work when a command buffer was replayed.
                let options = EventOptions { timed, shared: true };
                current.insert(ze::EventPool::new(&self.context, EVENTS_PER_POOL, options)?).event()
            }
        }
    }

    /// Wraps an event that others signal, or that the host does.
    pub fn foreign(&self, native: ze::Event) -> Event {
        Event::unpooled(Body::new(self.header, native))
    }

    /// A foreign event that is complete for good.
    pub fn signalled(&self) -> Result<Event> {
        let native = self.native(false)?;
        native.signal().map(|()| self.foreign(native))
    }

    /// A foreign event that is pending until a command on `device`, yet to be submitted, signals it.
    pub fn pending(&self, device: &'static ze::Device, timed: bool) -> Result<Event> {
        Ok(Event::unpooled(Body::new(self.header, self.native(timed)?).signalled_by(device, timed)))
    }

    /// A foreign event that is signalled again and again, by in-order lists. It reads as complete until
    /// the first time.
    pub fn reusable(&self, device: &'static ze::Device, options: EventOptions) -> Result<Event> {
        let native =
            ze::Event::counter_based(&self.context, device, EventOptions { timed: false, ..options })?;
        Ok(registered(Body::new(self.header, native).reusable(device, false), options.timed))
    }

    /// Wraps another process's reusable event.
    pub fn opened(&self, native: ze::Event) -> Event {
        registered(Body::new(self.header, native), false)
    }
}

fn registered(body: Body, timed: bool) -> Event {
    let event = Event::unpooled(body);
    event.0.registration.get_or_init(|| Registration::of(&event, timed));
    event
}
