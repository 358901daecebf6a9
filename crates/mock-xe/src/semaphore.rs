//! Timeline sync objects, which other APIs share as external semaphores.
//!
//! Any file stands for one, and its first eight bytes are the timeline's value. A test plays the other API
//! by reading and writing them. A handle is a descriptor of that file.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use crate::Errno;

pub const DESTROY: u32 = 0xc0;
pub const FD_TO_HANDLE: u32 = 0xc2;
pub const TIMELINE_WAIT: u32 = 0xca;
pub const TIMELINE_SIGNAL: u32 = 0xcd;

#[repr(C)]
pub struct Import {
    handle: i32,
    flags: u32,
    fd: i32,
}

/// How a wait and a signal both begin. Intel's driver names one object at a time.
#[repr(C)]
pub struct Point {
    handle: &'static i32,
    value: &'static u64,
}

pub fn import(request: &mut Import) -> Result<(), Errno> {
    // SAFETY: takes no pointer.
    request.handle = unsafe { libc::fcntl(request.fd, libc::F_DUPFD_CLOEXEC, 0) };
    if request.handle < 0 { Err(libc::EBADF) } else { Ok(()) }
}

/// # Safety
/// `handle` came from [`import`], and is not used again.
pub unsafe fn destroy(handle: i32) -> Result<(), Errno> {
    // SAFETY: the caller's promise.
    drop(unsafe { File::from_raw_fd(handle) });
    Ok(())
}

impl Point {
    fn file(&self) -> ManuallyDrop<File> {
        // SAFETY: the descriptor stays open, as it is never dropped.
        ManuallyDrop::new(unsafe { File::from_raw_fd(*self.handle) })
    }

    /// Never blocks: Intel's driver polls.
    pub fn wait(&self) -> Result<(), Errno> {
        let mut now = [0; 8];
        self.file().read_at(&mut now, 0).map_err(|_| libc::EINVAL)?;
        if u64::from_ne_bytes(now) >= *self.value { Ok(()) } else { Err(libc::ETIME) }
    }

    pub fn signal(&self) -> Result<(), Errno> {
        self.file().write_all_at(&self.value.to_ne_bytes(), 0).map_err(|_| libc::EINVAL)
    }
}
