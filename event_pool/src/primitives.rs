//! The synchronisation primitives of [`recycle`](crate::recycle), which loom replaces under `--cfg loom`.

#[cfg(loom)]
pub use loom::sync::{Arc, atomic};
#[cfg(not(loom))]
pub use std::sync::{Arc, atomic};
