//! A Level Zero driver for the CPU that is asynchronous, and stricter than a GPU's driver.
//!
//! A call enters through `ffi`, which counts it, injects faults and turns its arguments into safe types.
//! `api` has one function per entry point, `object` the things behind the handles. An append becomes a
//! `command`, which `schedule` runs on a worker thread when its dependencies allow; kernels go to
//! `opencl`. Misuse that Intel's driver punishes silently is reported by the `referee`.

mod api;
mod clock;
mod command;
mod config;
mod control;
mod counters;
mod faults;
mod ffi;
mod mapping;
pub mod native;
mod object;
mod opencl;
mod profile;
mod referee;
mod schedule;
mod share;
pub mod spirv;

/// The error is the code that the entry point returns.
type Result<T = (), E = level_zero_sys::ze_result_t> = std::result::Result<T, E>;

const INVALID: level_zero_sys::ze_result_t = level_zero_sys::ZE_RESULT_ERROR_INVALID_ARGUMENT;

/// Writes one line to stderr in one piece, so that other threads' output cannot split it.
fn say(message: impl std::fmt::Display) {
    use std::io::Write;
    // There is nobody left to tell if stderr is closed.
    let _ = std::io::stderr().write_all(format!("zeal-cpu: {message}\n").as_bytes());
}
