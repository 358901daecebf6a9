//! Starting a thread.

use std::mem::ManuallyDrop;
use std::thread::{Builder, JoinHandle};
use std::{fmt, io};

/// The system refused to start another thread.
#[derive(Debug)]
pub struct SpawnError(io::Error);

impl fmt::Display for SpawnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot start a thread: {}", self.0)
    }
}

impl std::error::Error for SpawnError {}

/// Runs `work` on a new thread. Debuggers and `top` show the first 15 bytes of `name`.
///
/// If no thread starts, `work` is leaked. Callers use a thread to drop values that they must not drop
/// themselves, because the drop would wait for the caller.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, SpawnError> {
    let work = ManuallyDrop::new(work);
    Builder::new().name(name.into()).spawn(|| ManuallyDrop::into_inner(work)()).map_err(SpawnError)
}
