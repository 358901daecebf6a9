//! A mock of Linux's xe kernel driver with one Arc B580, preloaded under Intel's real GPU driver.
//!
//! It answers the driver's `ioctl`s inside the process. A thread walks the submitted batches and carries
//! out their jumps, waits and writes of counters, events and timestamps. Kernels do not execute: order and
//! host cost are real, data is not.
//!
//! | variable | effect |
//! |---|---|
//! | `MOCK_XE_KERNEL_US`, `MOCK_XE_GROUP_US` | A kernel takes the first, and the second for each work-group |
//! | `MOCK_XE_STALL_US` | A stall takes this long once the kernels before it have ended |
//! | `MOCK_XE_COPIES=1` | The copy engine's linear copies are carried out, so shared memory migrates |
//! | `MOCK_XE_DISPATCHES=FILE` | Appends a line for each kernel: its code, range and arguments |
//! | `MOCK_XE_TRACE=1` | Prints each command and each refused `ioctl` |
//!
//! `control.rs` has the functions that tests and benchmarks call while the program runs.

mod card;
mod clock;
mod command;
mod control;
mod copy;
mod dispatch;
mod engine;
mod hardware;
mod ioctl;
mod lockstep;
mod memory;
mod registers;
mod semaphore;
mod timeline;
#[allow(dead_code, non_camel_case_types, non_snake_case, clippy::all, clippy::undocumented_unsafe_blocks)]
mod uapi;

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::os::fd::IntoRawFd;

use card::Card;

const RENDER_NODE: &[u8] = b"/dev/dri/renderD128";

/// Stands in for the C library's `open`. Real GPUs are hidden, so that all DRM requests are the mock's.
///
/// # Safety
/// As for `open`. On x86-64 a variadic argument arrives as a fixed one does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the caller passes a C string.
    match unsafe { CStr::from_ptr(path) }.to_bytes() {
        RENDER_NODE => match Card::lock().objects.reopen() {
            Ok(file) => file.into_raw_fd(),
            Err(error) => fail(error),
        },
        other if other.starts_with(b"/dev/dri/") => fail(libc::ENOENT),
        // SAFETY: the caller's request is passed on unchanged.
        _ => unsafe { libc::openat(libc::AT_FDCWD, path, flags, mode) },
    }
}

/// Stands in for the C library's `ioctl`.
///
/// # Safety
/// As for `ioctl`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let [number, family, ..] = request.to_le_bytes();
    if family != uapi::DRM_IOCTL_BASE {
        // SAFETY: the caller's request is passed on unchanged.
        return unsafe { libc::syscall(libc::SYS_ioctl, file, request, argument) } as c_int;
    }
    // SAFETY: the caller passes the structure that goes with the request.
    let result = unsafe { ioctl::serve(number.into(), argument) };
    lockstep::note_ioctl();
    result.map_or_else(fail, |()| 0)
}

fn fail(error: Errno) -> c_int {
    // SAFETY: the C library gives the address of this thread's `errno`.
    unsafe { *libc::__errno_location() = error };
    -1
}

type Errno = c_int;

/// Ends the process where a real GPU would fault, or where going on would make the test meaningless.
fn fault(message: std::fmt::Arguments) -> ! {
    eprintln!("mock-xe: {message}");
    std::process::abort()
}

fn trace(message: std::fmt::Arguments) {
    static ENABLED: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| setting::read("MOCK_XE_TRACE", setting::flag).unwrap_or(false));
    if *ENABLED {
        eprintln!("mock-xe: {message}");
    }
}
