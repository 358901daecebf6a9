//! Memory that is shared with other processes.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::memory::Release;
use crate::{Address, Allocation, Context, Device, Result};

/// The driver's name for an allocation, with the process that owns it. Plain bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle {
    native: ze_ipc_mem_handle_t,
    process: u32,
}

/// A copy, in this process, of a descriptor of another. It takes the right to trace that process.
pub fn duplicate_from(process: u32, fd: RawFd) -> io::Result<OwnedFd> {
    let own = |result: libc::c_long| match result {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: both system calls return a new descriptor.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }),
    };
    // SAFETY: none of the calls takes a pointer.
    unsafe {
        if process == std::process::id() {
            return own(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 0).into());
        }
        let owner = own(libc::syscall(libc::SYS_pidfd_open, process, 0))?;
        own(libc::syscall(libc::SYS_pidfd_getfd, owner.as_raw_fd(), fd, 0))
    }
}

impl IpcHandle {
    /// The handle of the allocation that begins at `start`.
    pub fn get(context: &Context, start: Address) -> Result<Self> {
        let mut native = ze_ipc_mem_handle_t::default();
        // SAFETY: the output is a local, and the address is only looked up.
        unsafe { call!(context.api(), zeMemGetIpcHandle(context.raw(), start.pointer(), &mut native)) }?;
        Ok(Self { native, process: std::process::id() })
    }

    /// Lets the driver close what [`get`](Self::get) opened, which freeing the memory also does.
    pub fn put(self, context: &Context) -> Result<()> {
        // SAFETY: takes no pointer.
        match unsafe { call!(context.api(), zeMemPutIpcHandle(context.raw(), self.native)) } {
            Err(error) if error.code() == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => Ok(()),
            result => result,
        }
    }

    /// Makes the handle meaningful in this process, for as long as the result lives.
    ///
    /// A driver that can reach the owner by itself records that process in the handle. Older ones begin
    /// the handle with a descriptor, and leave it to their caller to carry that across.
    pub fn localize(&mut self) -> io::Result<Option<OwnedFd>> {
        let bytes = self.native.data.map(|byte| byte as u8);
        let (first, rest) = bytes.split_at(size_of::<RawFd>());
        let owner = self.process.to_ne_bytes();
        if self.process == std::process::id() || first == owner || rest.chunks(4).any(|word| word == owner) {
            return Ok(None);
        }
        let fd =
            duplicate_from(self.process, RawFd::from_ne_bytes([first[0], first[1], first[2], first[3]]))?;
        self.native.data[..first.len()].copy_from_slice(&fd.as_raw_fd().to_ne_bytes().map(|byte| byte as _));
        Ok(Some(fd))
    }

    /// Maps the allocation, which has `size` bytes, for `device`.
    pub fn open(self, context: &Arc<Context>, device: &Device, size: usize) -> Result<Allocation> {
        let mut start = ptr::null_mut();
        // SAFETY: the output is a local.
        unsafe {
            call!(context.api(), zeMemOpenIpcHandle(context.raw(), device.raw(), self.native, 0, &mut start))
        }?;
        Ok(Allocation::wrap(context, start, size, Release::CloseIpc))
    }
}
