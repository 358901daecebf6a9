//! Memory that is shared with other processes.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use super::Release;
use super::fd::pass_to_driver;
use crate::{Address, Allocation, Context, Device, Driver, MemoryKind, Result};

/// From this build on, Intel's driver closes the descriptor of host memory that it opens.
const FIRST_BUILD_THAT_TAKES_HOST_DESCRIPTORS: u32 = 37435;
/// From this build on it uses a descriptor that its caller has replaced, even if it could fetch one itself.
const FIRST_BUILD_THAT_ALLOWS_REPLACING: u32 = 38308;

/// The driver's name for an allocation, with the process that owns it. Plain bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle {
    native: ze_ipc_mem_handle_t,
    process: u32,
    is_host: u32,
}

/// A copy, in this process, of a descriptor of another. The caller needs permission to trace that process.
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
    pub fn get(context: &Context, start: Address, kind: MemoryKind) -> Result<Self> {
        let mut native = ze_ipc_mem_handle_t::default();
        // SAFETY: the output is a local, and the address is only looked up.
        unsafe { call!(context.api(), zeMemGetIpcHandle(context.raw(), start.pointer(), &mut native)) }?;
        Ok(Self { native, process: std::process::id(), is_host: (kind == MemoryKind::Host).into() })
    }

    /// Lets the driver close what [`get`](Self::get) opened, which freeing the memory also does.
    ///
    /// # Safety
    /// This process got the handle and has not put it yet. Its descriptor could otherwise be someone else's by now.
    pub unsafe fn put(self, context: &Context) -> Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { call!(context.api(), zeMemPutIpcHandle(context.raw(), self.native)) } {
            Err(error) if error.code() == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => Ok(()),
            result => result,
        }
    }

    /// A copy, in this process, of the descriptor that begins the handle. None if the driver has to fetch it.
    ///
    /// A driver that can do that records the owner in the handle. Intel's then keeps what it fetched, by the
    /// owner's number for it: that pins the memory, and a later handle with that number opens the old memory.
    pub fn fetch_descriptor(&self, driver: &Driver) -> io::Result<Option<OwnedFd>> {
        let bytes = self.native.data.map(|byte| byte as u8);
        let names_owner = bytes.chunks(4).skip(1).any(|word| word == self.process.to_ne_bytes());
        if names_owner && driver.build() < FIRST_BUILD_THAT_ALLOWS_REPLACING {
            return Ok(None);
        }
        let number = RawFd::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        match duplicate_from(self.process, number) {
            // With the same number, the driver could not tell that it was replaced.
            Ok(fd) if fd.as_raw_fd() == number => fd.try_clone().map(Some),
            Err(_) if names_owner => Ok(None),
            fetched => fetched.map(Some),
        }
    }

    /// Maps the allocation, which has `size` bytes, for `device`, through the [fetched](Self::fetch_descriptor) `fd`.
    pub fn open(
        self,
        fd: Option<OwnedFd>,
        context: &Arc<Context>,
        device: &Device,
        size: usize,
    ) -> Result<Allocation> {
        let open = |native| {
            let mut start = ptr::null_mut();
            // SAFETY: the output is a local.
            unsafe {
                call!(context.api(), zeMemOpenIpcHandle(context.raw(), device.raw(), native, 0, &mut start))
            }?;
            Ok(Allocation::wrap(context, start, size, None, Release::CloseIpc))
        };
        let Some(fd) = fd else { return open(self.native) };
        let is_taken = self.is_host != 0 && context.driver.build() >= FIRST_BUILD_THAT_TAKES_HOST_DESCRIPTORS;
        pass_to_driver(fd, is_taken, |fd| {
            let mut native = self.native;
            native.data[..size_of::<RawFd>()].copy_from_slice(&fd.to_ne_bytes().map(|byte| byte as _));
            open(native)
        })
    }
}
