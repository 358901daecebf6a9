//! Commands that are recorded once, replayed without blocking, and updated.
//!
//! A [`Recording`] is the truth: a graph of commands, kept on the host. Regular lists are copies of it, and
//! can be thrown away and made again. That is what lets a replay use a second list while the first is
//! pending, and an update work on a driver that cannot change a list.
//!
//! A [`CommandBuffer`]'s lock comes before any of a queue's, and is not held across a wait or a callback.
#![forbid(unsafe_code)]

mod buffer;
mod capture;
mod error;
mod instance;
mod order;
mod recording;
mod ring;
mod walk;

pub use buffer::{Change, CommandBuffer, Options, Outcome, Replay};
pub use capture::{Capture, Frontier, Marker, Stream};
pub use error::{Error, Result};
pub use recording::{Action, Entry, Extras, Recording, Span, SyncPoint};
