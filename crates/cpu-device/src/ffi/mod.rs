//! The C boundary. Entry points in `api` are safe functions; this module makes C functions of them.

mod argument;
mod entry;
mod handle;
mod table;

pub use argument::{Array, Chain, Text, copy_text};
pub use handle::{Handle, Kind, Object};
pub use table::Function;
