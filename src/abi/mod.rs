//! The boundary with the UR loader: release layouts, table getters, handles and the entry wrapper.

pub mod census;
mod entry;
mod handle;
mod table;

pub use entry::{entry, last_error};
pub use handle::{Handle, Object, Ref};
pub use table::{Entry, dispatch_table, refusal, release};
pub use ur_layout::Release;
