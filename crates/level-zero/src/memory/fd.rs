//! Giving the driver a file descriptor, which it closes in some calls and builds and not in others.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use level_zero_sys::ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;

use crate::{Error, Result};

pub(super) fn duplicate(fd: BorrowedFd<'_>) -> Result<OwnedFd> {
    fd.try_clone_to_owned().map_err(|_| Error::new(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, &"dup"))
}

/// The device and inode of what `fd` names, if it is open.
fn identity(fd: RawFd) -> Option<(u64, u64)> {
    let mut about = MaybeUninit::uninit();
    // SAFETY: the output is a local, which is read only if the call filled it.
    unsafe { (libc::fstat(fd, about.as_mut_ptr()) == 0).then(|| about.assume_init()) }
        .map(|about| (about.st_dev, about.st_ino))
}

/// Gives `fd` to `import`, and closes it unless the driver has. `is_taken` says whether the driver
/// closes it on success.
pub(super) fn pass_to_driver<T>(
    fd: OwnedFd,
    is_taken: bool,
    import: impl FnOnce(RawFd) -> Result<T>,
) -> Result<T> {
    let (file, fd) = (identity(fd.as_raw_fd()), fd.into_raw_fd());
    let result = import(fd);
    // A call that fails late may have closed it too, and the number may be someone else's by now.
    if (!is_taken || result.is_err()) && identity(fd) == file {
        // SAFETY: the driver has left it open.
        drop(unsafe { OwnedFd::from_raw_fd(fd) });
    }
    result
}
