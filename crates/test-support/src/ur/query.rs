//! UR's two ways of answering a question.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use ur_sys::{UR_RESULT_SUCCESS, ur_result_t};

use crate::{check, out};

/// The items of a count-then-fill call, which is given the capacity, the array and the count's address.
#[track_caller]
pub fn list<T: Clone + Default>(mut call: impl FnMut(u32, *mut T, *mut u32) -> ur_result_t) -> Vec<T> {
    let count = out(|count| call(0, null_mut(), count));
    let mut items = vec![T::default(); count as usize];
    if count > 0 {
        check(call(count, items.as_mut_ptr(), null_mut()));
    }
    items
}

/// The answer to an info query, which is given the size, the value's address and the size's address.
#[inline]
#[track_caller]
pub fn info<T: Default>(query: impl FnOnce(usize, *mut c_void, *mut usize) -> ur_result_t) -> T {
    out(|value: *mut T| query(size_of::<T>(), value.cast(), null_mut()))
}

/// The answer to an info query of any size, or its error.
pub fn info_bytes(
    mut query: impl FnMut(usize, *mut c_void, *mut usize) -> ur_result_t,
) -> Result<Vec<u8>, ur_result_t> {
    let succeed = |result| if result == UR_RESULT_SUCCESS { Ok(()) } else { Err(result) };
    let mut size = 0;
    succeed(query(0, null_mut(), &raw mut size))?;
    // Words, because an adapter may write the answer as its own aligned type.
    let mut words = vec![0u64; size.div_ceil(size_of::<u64>())];
    if size > 0 {
        succeed(query(size, words.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(words.into_iter().flat_map(u64::to_ne_bytes).take(size).collect())
}

/// The answer to an info query that gives text.
#[track_caller]
pub fn info_string(query: impl FnMut(usize, *mut c_void, *mut usize) -> ur_result_t) -> String {
    let bytes = info_bytes(query).expect("the query succeeds");
    CStr::from_bytes_until_nul(&bytes).expect("the text ends with NUL").to_string_lossy().into_owned()
}
