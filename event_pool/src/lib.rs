//! Events, their recycling and their timestamps.
//!
//! An [`Event`] is a point on a [`Timeline`] together with a native event. A timeline completes in order,
//! so seeing one point complete settles every earlier one with no driver call. A *foreign* event has no
//! timeline: others may signal it again or reset it, so nothing about it is ever remembered.
//!
//! Start at `event.rs` and `timeline.rs`. A lane takes its events from an [`EventPool`], and `recycle.rs` returns
//! them to it when they are dropped. The context's [`Provider`] makes native pool events and foreign events.
//! `wait.rs` and `callback.rs` wait for completion, `flush.rs` makes writes visible to the host, and
//! `timing.rs` and `clock.rs` turn ticks into times.
//!
//! A low-power wait sleeps between its queries, and so gives them no time to wait in the driver:
//!
//! ```
//! let mut queries = 0;
//! let waited = event_pool::WaitMode::Sleep.wait_until(|timeout| {
//!     assert!(timeout.is_zero());
//!     queries += 1;
//!     Ok(queries == 3)
//! });
//! assert_eq!((waited, queries), (Ok(()), 3));
//! ```

mod callback;
mod clock;
mod event;
mod flush;
mod pool;
mod primitives;
mod provider;
mod recycle;
mod reusable;
mod timeline;
mod timing;
mod wait;
mod watchdog;

pub use clock::{Clock, Sample, host_nanoseconds};
pub use event::{Event, Label};
pub use pool::EventPool;
pub use provider::Provider;
pub use timeline::{Sender, Timeline};
pub use timing::Moment;
pub use wait::{WaitMode, back_off, watch_waits};
