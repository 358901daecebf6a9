//! Does a job in a child process.
//!
//! A driver leaves threads, descriptors and variables behind, none of which the user's program should inherit,
//! and a broken one may crash or hang. The answer travels through a socket, whose first byte says whether the
//! job succeeded. An exit status would be lost where SIGCHLD is ignored.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{mem, ptr};

pub enum Failure {
    Said(String),
    Crashed,
    TimedOut,
}

/// Asks a question about Level Zero. The child prints nothing, and skips the driver's exit handlers.
pub fn ask(question: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
    let streams = [libc::STDOUT_FILENO, libc::STDERR_FILENO];
    match fork(|| question().map(|()| String::new()), &streams, libc::_exit, None) {
        Ok(_) => Ok(()),
        Err(Failure::Said(cause)) => Err(cause),
        Err(_) => Err("Level Zero crashed while starting".into()),
    }
}

/// Runs a job that may warn, and that ends as a program does. It is killed after `limit`.
pub fn run(limit: Duration, job: impl FnOnce() -> Result<String, String>) -> Result<String, Failure> {
    fork(job, &[libc::STDOUT_FILENO], libc::exit, Some(limit))
}

fn fork(
    job: impl FnOnce() -> Result<String, String>,
    silenced: &[c_int],
    exit: unsafe extern "C" fn(c_int) -> !,
    limit: Option<Duration>,
) -> Result<String, Failure> {
    let cannot_start = |cause: io::Error| Failure::Said(format!("cannot start a process: {cause}"));
    let (mut reader, mut writer) = UnixStream::pair().map_err(cannot_start)?;
    reader.set_read_timeout(limit).map_err(cannot_start)?;
    // SAFETY: the process has one thread, so the child may do anything.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(cannot_start(io::Error::last_os_error()));
    }
    if child == 0 {
        // SAFETY: touches no memory. The child then does not outlive a command that is killed.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        // If the user closed a standard stream, the socket may have its number. A copy never does.
        if let (Ok(copy), Ok(null)) = (writer.try_clone(), File::create("/dev/null")) {
            writer = copy;
            for &stream in silenced {
                // SAFETY: nothing owns these descriptors, on which the loader's switches would print.
                unsafe { libc::dup2(null.as_raw_fd(), stream) };
            }
            mem::forget(null);
        }
        let answer = job().map_or_else(|cause| format!("-{cause}"), |answer| format!("+{answer}"));
        _ = writer.write_all(answer.as_bytes());
        // SAFETY: ends the child.
        unsafe { exit(0) }
    }
    drop(writer);
    let mut answer = String::new();
    if reader.read_to_string(&mut answer).is_err() {
        // SAFETY: the child is ours. It is not waited for, as it may be stuck in the kernel's driver.
        unsafe { libc::kill(child, libc::SIGKILL) };
        return Err(Failure::TimedOut);
    }
    // SAFETY: the child is ours, and no status is asked for.
    unsafe { libc::waitpid(child, ptr::null_mut(), 0) };
    match answer.split_at_checked(1) {
        Some(("+", answer)) => Ok(answer.into()),
        Some((_, cause)) => Err(Failure::Said(cause.into())),
        None => Err(Failure::Crashed),
    }
}
