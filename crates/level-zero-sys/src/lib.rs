//! The raw Level Zero ABI, with Intel's driver extensions. It links to nothing.
#![no_std]
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::all)]

/// The pointer type of each function, under the function's own name.
pub mod pfn;
mod types;

pub use types::*;

/// Packs a version as the `ZE_MAKE_VERSION` macro does.
pub const fn make_version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}
