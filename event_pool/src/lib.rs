//! Events, their recycling and their timestamps.
//!
//! An [`Event`] is a point on a [`Timeline`] together with a native event. A timeline completes in order,
//! so seeing one point complete settles every earlier one with no driver call. A *foreign* event has no
//! timeline: others may signal it again or reset it, so nothing about it is ever remembered.

mod clock;
mod event;
mod notifier;
mod pool;
mod primitives;
mod provider;
mod recycle;
mod reusable;
mod sleep;
mod timeline;
mod timing;
mod watchdog;

pub use clock::{Clock, Sample, host_nanoseconds};
pub use event::{Event, Label};
pub use pool::EventPool;
pub use provider::Provider;
pub use sleep::{WaitMode, watch_waits};
pub use timeline::{Sender, Timeline};
pub use timing::Moment;
