//! A small UR client. Its methods panic on an error, unless they return the result.

mod command;
mod context;
mod handle;
mod launch;
mod platform;
mod query;
mod queue;
mod usm;

pub use command::{Barrier, Command, EventsWait, Fill, Memcpy, Record, span, update_value};
pub use context::Context;
pub use handle::{Buffer, CommandBuffer, Event, Handle, Owned, Program, Queue};
pub use launch::{Arg, Kernel, Launch};
pub use platform::Platform;
pub use query::{info, info_bytes, info_string, list};
pub use queue::{BATCHED, IN_ORDER, OUT_OF_ORDER, PROFILING, QUEUE_KINDS};
pub use usm::Usm;
