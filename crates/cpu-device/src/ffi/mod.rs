//! The safe types that stand for C arguments.

mod argument;
mod handle;

pub use argument::{Argument, Array, Chain, Text, copy_text};
pub use handle::{Handle, Kind, LIVE, Object};
