//! Notes the adapter behind each queue that the program makes. That an adapter is loaded proves nothing: the
//! runtime loads them all, and falls back to another without a word.

use std::ffi::{CStr, OsString, c_void};
use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;
use std::{env, mem, ptr};

use ur_sys::*;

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
    let Some((table, adapter)) =
        (unsafe { data.cast::<Call>().as_ref().and_then(|call| adapter_of_new_queue(call)) })
    else {
        return;
    };
    // SAFETY: the table is that of a live context.
    let mark =
        if unsafe { is_built_in_level_zero(table, adapter) } { trace::BUILT_IN_LEVEL_ZERO } else { "" };
    if let Some(Ok(mut file)) = FILE.as_ref().map(|path| File::options().append(true).open(path)) {
        _ = file.write_all(&[adapter.to_bytes(), mark.as_bytes(), b"\n"].concat());
    }
}

/// Its dispatch table, and the library that holds the table.
///
/// # Safety
/// The call is under way.
unsafe fn adapter_of_new_queue(call: &Call) -> Option<(*const c_void, &CStr)> {
    // SAFETY: one of the first two arguments is a live context. The first word of any UR handle points to its
    // adapter's dispatch table, which lies in that adapter's library.
    unsafe {
        let place = match CStr::from_ptr(call.name).to_bytes() {
            b"urQueueCreate" => 0,
            b"urQueueCreateWithNativeHandle" => 1,
            _ => return None,
        };
        let context = *(*call.arguments.add(place)).cast::<*const *const c_void>();
        let table = *context.as_ref()?;
        let mut library: libc::Dl_info = mem::zeroed();
        (libc::dladdr(table, &mut library) != 0).then(|| (table, CStr::from_ptr(library.dli_fname)))
    }
}

/// The first functions of a dispatch table, which are the same in every release that has adapters built in.
#[repr(C)]
struct AdapterFunctions {
    get: pfn::urAdapterGet,
    release: pfn::urAdapterRelease,
    retain_and_last_error: [*const c_void; 2],
    get_info: pfn::urAdapterGetInfo,
}

/// The name of a loader's file does not say which of its adapters this is, so the adapter is asked.
///
/// # Safety
/// `table` is the first word of a live handle, and lies in `library`.
unsafe fn is_built_in_level_zero(table: *const c_void, library: &CStr) -> bool {
    if library.to_string_lossy().rsplit('/').next().is_some_and(|file| file.starts_with("libur_adapter_")) {
        return false;
    }
    let (mut adapter, mut backend): (_, ur_backend_t) = (ptr::null_mut(), UR_BACKEND_UNKNOWN);
    // SAFETY: the caller's promise. Each output is a local of the size given.
    unsafe {
        let functions = &*table.cast::<AdapterFunctions>();
        if (functions.get)(1, &mut adapter, ptr::null_mut()) == UR_RESULT_SUCCESS {
            let (size, output) = (size_of_val(&backend), (&raw mut backend).cast());
            (functions.get_info)(adapter, UR_ADAPTER_INFO_BACKEND, size, output, ptr::null_mut());
            (functions.release)(adapter);
        }
    }
    backend == UR_BACKEND_LEVEL_ZERO
}
