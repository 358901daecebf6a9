//! zeal: a Unified Runtime adapter written directly on Level Zero command lists.
//!
//! `api` meets the loader and reads each call's C arguments, and `object` does the work in safe Rust.
//! Both use the types of `abi`. `docs/architecture.md` has the whole picture.

// Entry points and their parameters keep the specification's names, which error messages repeat.
#![allow(non_snake_case)]

mod abi;
mod api;
mod config;
mod diagnostics;
mod error;
mod log;
#[forbid(unsafe_code)]
mod object;
