//! The raw Unified Runtime ABI of release 2026.2, and what older releases declare differently.
#![no_std]
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::all)]

/// The pointer type of each function, under the function's own name.
pub mod pfn;
mod types;
/// Signatures that changed in 2026.0.
pub mod v2025_3;
/// Functions that 2026.2 removed.
pub mod v2026_1;

pub use types::*;
