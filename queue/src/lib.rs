//! Queues on Level Zero command lists, which send the driver only what they must.
//!
//! A call that makes the driver submit costs thousands of instructions, so the first aim is fewer such
//! calls, and the second a short path to each. A [`Queue`] is one *lane*, or a few if it is out of order.
//! A lane is an in-order list with a [`Timeline`](event_pool::Timeline).
//!
//! Locks are taken in this order, and none is held across a wait or a callback: an out-of-order queue's
//! schedule, one lane, that lane's pipeline. The [`Engine`]'s own locks come before a lane's.
#![forbid(unsafe_code)]

mod batch;
mod bridge;
mod cache;
mod engine;
mod fence;
mod host_task;
mod lane;
mod ledger;
mod observer;
mod pipeline;
mod postponed;
mod primitives;
mod queue;
mod ring;
mod route;
mod spread;
mod submission;
mod track;
mod waits;

pub use engine::{Engine, EngineOptions};
pub use fence::Fence;
pub use host_task::{discard, is_in_host_task};
pub use observer::{Elision, Observer};
pub use queue::{Queue, QueueOptions};
pub use route::Mode;
pub use submission::{Signal, Submission};
