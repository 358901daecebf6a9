//! Events, their recycling and their timestamps.
//!
//! An [`Event`] is a point on a [`Timeline`] together with a native event. A timeline completes in order,
//! so seeing one point complete settles every earlier one with no driver call. A *foreign* event has no
//! timeline: others may signal it again or reset it, so nothing about it is ever remembered.
//!
//! Start at `event.rs` and `timeline.rs`. A lane takes its events from an [`EventPool`], and `recycle.rs` returns
//! them to it when they are dropped. The context's [`Provider`] makes native pool events and foreign events.
//! `wait.rs` and `callback.rs` wait for completion, the latter on a thread from `poller.rs`. `flush.rs` makes writes
//! visible to the host, and `timing.rs` and `clock.rs` turn ticks into times. `stand_in.rs` answers for
//! commands that ran inside a recorded list.

mod callback;
mod clock;
mod event;
mod flush;
mod poller;
mod pool;
mod primitives;
mod provider;
mod recycle;
mod reusable;
mod stand_in;
mod timeline;
mod timing;
mod wait;
mod watchdog;

pub use clock::{Clock, Sample, host_nanoseconds};
pub use event::{Event, Label};
pub use poller::{Poller, Watched};
pub use pool::EventPool;
pub use provider::Provider;
pub use stand_in::Native;
pub use timeline::{Sender, Timeline};
pub use timing::Moment;
pub use wait::{WaitMode, configure_waits, count_wait, wait_count, watch_waits};
pub use waiting::LastWait;
