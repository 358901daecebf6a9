//! An XPTI subscriber, for what the adapter cannot see. It adds to the timeline the buffers and accessors that
//! end in the SYCL runtime, and tells `zeal compare` which adapters a program uses.

mod adapters;
mod buffers;
mod xpti;

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::io::{self, Write};
use std::panic;

use trace::Timeline;
use xpti::Notification;

const BUFFER_STREAM: &CStr = c"sycl.experimental.buffer";

/// XPTI calls this as each stream starts.
#[unsafe(no_mangle)]
unsafe extern "C" fn xptiTraceInit(
    _major: c_uint,
    _minor: c_uint,
    _version: *const c_char,
    stream: *const c_char,
) {
    // SAFETY: XPTI passes the stream's name.
    let Some(stream) = (!stream.is_null()).then(|| unsafe { CStr::from_ptr(stream) }) else { return };
    let subscribe = |kinds, callback, loss| {
        if let Err(cause) = xpti::subscribe(stream, kinds, callback) {
            _ = writeln!(io::stderr(), "zeal: {loss}: {cause}");
        }
    };
    _ = panic::catch_unwind(|| {
        if stream == BUFFER_STREAM && Timeline::get().is_some() {
            subscribe(xpti::BUFFER_KINDS, notify, "the timeline will have no buffers or accessors");
        } else if stream == adapters::STREAM && adapters::FILE.is_some() {
            subscribe(xpti::CALL_KINDS, adapters::notify, "cannot tell which adapter is in use");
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
