//! An XPTI subscriber that adds buffers and accessors to the timeline. The adapter cannot see them:
//! they end in the SYCL runtime, which reports them on the stream `sycl.experimental.buffer`.

mod buffers;
mod xpti;

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::io::{self, Write};
use std::panic;

use trace::Timeline;
use xpti::Notification;

const STREAM: &CStr = c"sycl.experimental.buffer";

/// XPTI calls this as each stream starts.
#[unsafe(no_mangle)]
unsafe extern "C" fn xptiTraceInit(
    _major: c_uint,
    _minor: c_uint,
    _version: *const c_char,
    stream: *const c_char,
) {
    // SAFETY: XPTI passes the stream's name.
    if stream.is_null() || unsafe { CStr::from_ptr(stream) } != STREAM {
        return;
    }
    _ = panic::catch_unwind(|| {
        if Timeline::get().is_some()
            && let Err(cause) = xpti::subscribe(STREAM, notify)
        {
            _ = writeln!(io::stderr(), "zeal: the timeline will have no buffers or accessors: {cause}");
        }
    });
}

/// XPTI loads only subscribers that have this too. The timeline flushes itself.
#[unsafe(no_mangle)]
extern "C" fn xptiTraceFinish(_stream: *const c_char) {}

unsafe extern "C" fn notify(
    kind: u16,
    _parent: *const xpti::Event,
    event: *const xpti::Event,
    _instance: u64,
    data: *const c_void,
) {
    _ = panic::catch_unwind(|| {
        // SAFETY: these are the arguments of XPTI's call.
        if let Some(notification) = unsafe { Notification::read(kind, event, data) }
            && let Some(timeline) = Timeline::get()
        {
            buffers::record(timeline, notification);
        }
    });
}
