//! From a C call to a Rust one.
//!
//! # The contract of an entry point
//! It is the UR specification's. A handle is null, or one that this adapter made and that is still alive. A
//! pointer is null or valid for its stated size, and so is each pointer in a structure that it leads to.
//! Memory that a command names stays valid until the command has run.

#[macro_use]
mod entry_point;
mod array;
mod parameter;
mod structure;

pub use array::{Array, Listing, read_range, slice_at};
pub use entry_point::{Entry, EntryPoint, Shells, Signature};
pub use parameter::{EventHandle, Parameter, Task, optional_output};
pub use structure::{chained, native, read_prefix};
