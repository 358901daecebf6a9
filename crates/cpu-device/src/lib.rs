//! A Level Zero driver for the CPU that is asynchronous, and stricter than a GPU's driver.
//!
//! Imports run down this list:
//!
//! - `export` publishes the C functions. Each counts its call, injects faults and converts its arguments.
//! - `api` has one safe function for each entry point.
//! - `object` has the things behind the handles, and the commands that appends leave.
//! - `opencl` compiles and runs kernels, and `schedule` runs commands when their dependencies allow.
//! - `ffi` has the safe types of arguments and handles.
//! - `referee` reports misuse that Intel's driver punishes silently.
//! - `onemkl` and `unsupported` deal with code that only a GPU can run.

mod api;
mod clock;
mod config;
mod counters;
mod export;
mod faults;
mod ffi;
mod function;
mod mapping;
pub mod native;
mod object;
mod onemkl;
mod opencl;
mod profile;
mod referee;
mod schedule;
mod share;
pub mod spirv;
mod sub_groups;
mod unsupported;

/// The error is the code that the entry point returns.
type Result<T = (), E = level_zero_sys::ze_result_t> = std::result::Result<T, E>;

const INVALID: level_zero_sys::ze_result_t = level_zero_sys::ZE_RESULT_ERROR_INVALID_ARGUMENT;

/// Writes one line to stderr in one piece, so that other threads' output cannot split it.
fn say(message: impl std::fmt::Display) {
    use std::io::Write;
    // There is nobody left to tell if stderr is closed.
    let _ = std::io::stderr().write_all(format!("zeal-cpu: {message}\n").as_bytes());
}
