//! The synchronisation primitives of [`ring`](crate::ring), which loom replaces under `--cfg loom`.

#[cfg(loom)]
pub use loom::sync::{Condvar, Mutex, MutexGuard};
#[cfg(not(loom))]
pub use std::sync::{Condvar, Mutex, MutexGuard};
