//! What the UR loader expects of every object and call: the dispatch table, handles and the entry wrapper.

pub mod census;
mod entry;
mod handle;
mod table;

pub use entry::{entry, last_error};
pub use handle::{Handle, Object, Ref};
pub use table::{dispatch_table, release, serve};
pub use ur_layout::Release;
