//! Notes the adapter behind each queue that the program makes. That an adapter is loaded proves nothing: the
//! runtime loads them all, and falls back to another without a word.

use std::ffi::{CStr, OsString, c_void};
use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::{env, mem};

use crate::xpti::{Call, Event};

pub const STREAM: &CStr = c"ur.call";

pub static FILE: LazyLock<Option<OsString>> = LazyLock::new(|| env::var_os(trace::ADAPTERS_VARIABLE));

pub unsafe extern "C" fn notify(
    _kind: u16,
    _parent: *const Event,
    _: *const Event,
    _instance: u64,
    data: *const c_void,
) {
    // SAFETY: the data of a call's event describe that call.
    let Some(adapter) = (unsafe { data.cast::<Call>().as_ref().and_then(|call| adapter_of_new_queue(call)) })
    else {
        return;
    };
    if let Some(Ok(mut file)) = FILE.as_ref().map(|path| File::options().append(true).open(path)) {
        _ = file.write_all(&[adapter.to_bytes(), b"\n"].concat());
    }
}

/// # Safety
/// The call is under way.
unsafe fn adapter_of_new_queue(call: &Call) -> Option<&CStr> {
    // SAFETY: one of the first two arguments is a live context. The first word of any UR handle points to its
    // adapter's dispatch table, which lies in that adapter's library.
    unsafe {
        let place = match CStr::from_ptr(call.name).to_bytes() {
            b"urQueueCreate" => 0,
            b"urQueueCreateWithNativeHandle" => 1,
            _ => return None,
        };
        let context = *(*call.arguments.add(place)).cast::<*const *const c_void>();
        let mut library: libc::Dl_info = mem::zeroed();
        (libc::dladdr(*context.as_ref()?, &mut library) != 0).then(|| CStr::from_ptr(library.dli_fname))
    }
}
