//! Keeps one failed measurement from losing all the others, which take many minutes.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;

static FAILED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The results of `measure`, or none if it panics.
pub fn contain<T>(subject: &str, measure: impl FnOnce() -> Vec<T>) -> Vec<T> {
    panic::catch_unwind(AssertUnwindSafe(measure)).unwrap_or_else(|_| {
        FAILED.lock().expect("nothing panics with the list locked").push(subject.to_owned());
        Vec::new()
    })
}

/// The subjects that have failed so far.
pub fn all() -> Vec<String> {
    FAILED.lock().expect("nothing panics with the list locked").clone()
}
