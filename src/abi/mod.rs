//! UR's C representation behind safe types: handles, the dispatch table, outputs and kernel arguments.
//!
//! `api` makes these types from C arguments, and `object` uses them without `unsafe`.

mod arguments;
pub mod census;
mod entry;
mod handle;
mod reply;
mod table;

pub use arguments::{Argument, ArgumentList, ArgumentTable, Binding, ListedMemories, Resolved};
pub use entry::{entry, last_error};
pub use handle::{Handle, Object, Ref, Released, Unowned};
pub use reply::{Out, Reply, unknown_query, unsupported_query};
pub use table::{dispatch_table, is_refused, release, serve, set_refused};
pub use ur_layout::Release;
