//! Starting a thread.

use std::mem::ManuallyDrop;
use std::sync::mpsc;
use std::thread::{Builder, JoinHandle};
use std::{fmt, io};

use crate::placement;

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
/// The thread has the ordinary scheduling policy and the cores of the whole process, whatever the caller has.
///
/// If no thread starts, `work` is leaked. Callers use a thread to drop values that they must not drop
/// themselves, because the drop would wait for the caller.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, SpawnError> {
    spawn_with(Builder::new().name(name.into()), work)
}

/// As [`spawn`], for a thread that needs more settings than a name.
pub fn spawn_with(
    builder: Builder,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, SpawnError> {
    let work = ManuallyDrop::new(work);
    let (placing, placed) = mpsc::channel::<()>();
    let run = move || {
        // Returns when `placing` is dropped.
        let _ = placed.recv();
        ManuallyDrop::into_inner(work)();
    };
    let thread = builder.spawn(run).map_err(SpawnError)?;
    // The new thread cannot do this for itself: behind a real-time caller on one core, it would never get to run.
    placement::place(&thread);
    drop(placing);
    Ok(thread)
}
