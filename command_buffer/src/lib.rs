//! Commands that are recorded once, replayed without blocking, and updated.
//!
//! A [`Recording`] is a graph of commands, kept on the host. Regular lists are made from it, and can be thrown
//! away and made again. That lets a replay use a second list while the first is pending, and an update work on
//! a driver that cannot change a list. Start at [`CommandBuffer`]; `copies.rs` chooses the list for a replay.
//!
//! A [`Capture`] builds a recording from what is submitted to queues:
//!
//! ```
//! use command_buffer::{Action, Capture, Entry, Stream};
//!
//! let (mut capture, queue) = (Capture::default(), Stream { id: 1, in_order: true });
//! capture.command(queue, Entry::new(Action::BARRIER), &[]);
//! capture.command(queue, Entry::new(Action::BARRIER), &[]);
//! assert!(capture.end(queue) && capture.recording.to_dot().contains("0 -> 1"));
//! ```
#![forbid(unsafe_code)]

mod buffer;
mod capture;
mod copies;
mod error;
mod one_by_one;
mod recorded_list;
mod recording;
mod reduction;

pub use buffer::{Change, CommandBuffer, Options, Outcome, Replay};
pub use capture::{Capture, Frontier, Stream, Wait};
pub use error::{Error, Result};
pub use recording::{Action, Entry, Extras, Recording, Span, SyncPoint};
