//! Queues on Level Zero command lists, which send the driver only what they must.
//!
//! A call that makes the driver submit costs thousands of instructions, so the first aim is fewer such calls.
//! Start at [`Queue::submit`], and follow a command down:
//!
//! - `in_order` gives it to the queue's one *lane*, and `out_of_order` chooses among a few.
//! - `lane` is an in-order command list whose commands are numbered. `lane/append.rs` is the path of every command.
//! - `elision` decides which waits and barriers need no driver call. It calls no driver itself.
//! - `submit` takes a lane's commands to the driver, one by one or in recorded lists.
//! - `context` is what the queues of one context share: the [`Engine`].
//!
//! ```
//! use level_zero::Command;
//! use queue::{Signal, Submission};
//!
//! let marker = Submission::of(Command::BARRIER, Signal::Event);
//! assert!(marker.waits.is_empty() && marker.command.is_barrier());
//! ```
#![forbid(unsafe_code)]

mod append_lock;
mod context;
mod elision;
mod host_task;
mod in_order;
mod lane;
mod list_pool;
mod observer;
mod obstacle;
mod out_of_order;
mod primitives;
mod queue;
mod quiet;
mod retained;
mod schedule;
mod submission;
mod submit;
mod workers;

pub use context::{Engine, EngineOptions, Fence};
pub use elision::Elision;
pub use host_task::{discard, is_in_host_task};
pub use list_pool::{ListPool, Submitted};
pub use observer::{Observer, Way};
pub use obstacle::Obstacles;
pub use queue::{Queue, QueueOptions};
pub use quiet::Quiet;
pub use submission::{Signal, Submission};
pub use submit::Mode;
