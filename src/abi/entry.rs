//! The wrapper around every entry point, and the message that it keeps for `urAdapterGetLastError`.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ur_sys::*;

use crate::error::{Error, Result, error};
use crate::log::log;

thread_local! {
    static LAST_ERROR: RefCell<(CString, i32)> = RefCell::default();
}

/// Runs the body of an entry point. It stops panics, records a failure's message and gives the C result.
#[inline(always)]
pub fn entry(body: impl FnOnce() -> Result<()>) -> ur_result_t {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => UR_RESULT_SUCCESS,
        Ok(Err(error)) => record(error),
        Err(panic) => record_panic(panic),
    }
}

#[cold]
#[inline(never)]
fn record(error: Error) -> ur_result_t {
    let message = CString::new(error.message().replace('\0', "\\0")).unwrap_or_default();
    // The last calls of a process come after its thread-locals are gone. They keep their code.
    let _ = LAST_ERROR.try_with(|last| last.replace((message, error.native_code() as i32)));
    log!(ERROR, "{}", error.message());
    error.code()
}

#[cold]
#[inline(never)]
fn record_panic(panic: Box<dyn Any + Send>) -> ur_result_t {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    record(error!(UNKNOWN, "internal error: {}", text.unwrap_or("panic")))
}

/// This thread's last failure: its message, valid until the next one, and the driver's code or 0.
pub fn last_error() -> (*const c_char, i32) {
    LAST_ERROR.try_with(|last| (last.borrow().0.as_ptr(), last.borrow().1)).unwrap_or((c"".as_ptr(), 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        assert_eq!(entry(|| panic!("index {}", 3)), UR_RESULT_ERROR_UNKNOWN);
        LAST_ERROR.with_borrow(|last| assert_eq!(last.0.as_c_str(), c"internal error: index 3"));
    }
}
