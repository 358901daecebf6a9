//! A process that says so if a program ends and nothing ran on zeal.
//!
//! `zeal run` becomes the program, so that the program keeps its process id, signals and exit status. Nothing of
//! the command is then left to speak afterwards, and the adapter cannot report that it was never loaded. So the
//! command first leaves a watcher behind. The watcher ends as soon as the program first uses zeal.

use std::ffi::{OsString, c_int};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::{fs, io, ptr};

use trace::usage::Usage;

use crate::absence::{self, Listener};
use crate::error::{Error, note};

/// Watches the process `program`, and will write to the descriptor `stream`. Gives the listener's name.
pub fn start(program: u32, stream: RawFd, foreseen: Option<Error>) -> io::Result<OsString> {
    // Otherwise one of the descriptors below could take the number of a stream that the user closed.
    // SAFETY: touches no memory.
    succeeded(unsafe { libc::fcntl(stream, libc::F_GETFD) })?;
    let listener = Listener::new()?;
    // SAFETY: the call touches no memory, and gives a new descriptor. Its wrapper would need glibc 2.36.
    let program =
        unsafe { OwnedFd::from_raw_fd(succeeded(libc::syscall(libc::SYS_pidfd_open, program, 0) as c_int)?) };
    // The watcher is the child of a child that ends at once. A program that waits for all of its own children
    // therefore does not wait for it.
    // SAFETY: the process has one thread, so a child may do anything.
    unsafe {
        let child = succeeded(libc::fork())?;
        if child == 0 {
            if libc::fork() == 0 {
                close_all_but(&[stream, listener.socket.as_raw_fd(), program.as_raw_fd()]);
                if let Some(cause) = absence::explain(&follow(listener, &program), foreseen) {
                    libc::dup2(stream, libc::STDERR_FILENO);
                    note(&format!("nothing ran on zeal: {}\n{}", cause.problem, cause.advice));
                }
            }
            libc::_exit(0);
        }
        libc::waitpid(child, ptr::null_mut(), 0);
    }
    Ok(listener.name)
}

/// Listens until the program uses zeal or ends.
fn follow(mut listener: Listener, program: &OwnedFd) -> Usage {
    let mut sources = [listener.socket.as_raw_fd(), program.as_raw_fd()].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    loop {
        // SAFETY: the array has that length.
        unsafe { libc::poll(sources.as_mut_ptr(), sources.len() as libc::nfds_t, -1) };
        let (usage, has_ended) = (listener.usage(), sources[1].revents != 0);
        if has_ended || *usage == Usage::Used {
            return usage.clone();
        }
    }
}

/// The other end of a pipe must see it close when the program closes it.
///
/// # Safety
/// The process never uses another descriptor again.
unsafe fn close_all_but(kept: &[RawFd]) {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| !kept.contains(descriptor)) {
        // SAFETY: the caller's promise.
        unsafe { libc::close(descriptor) };
    }
}

fn succeeded(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
