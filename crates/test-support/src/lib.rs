//! Runs zeal's tests and benchmarks through the real loaders, on each test bed.
//!
//! A test says what it needs, and its body runs in a child process that has just that:
//!
//! ```no_run
//! use test_support::*;
//!
//! test().run(|t| {
//!     let (queue, data) = (t.queue(IN_ORDER), t.shared(&[1u32; 4]));
//!     let held = t.hold();
//!     let added = queue.event(&t.add(&data, 2), &[]);
//!     assert!(!added.is_complete());
//!     drop(held);
//!     added.wait();
//!     t.assert_data(&data, &[3; 4]);
//! });
//! ```
//!
//! What a test leaves open comes from the `ZEAL_TEST_*` variables: see [`Setup`].

pub mod artifacts;
mod choice;
mod comparison;
pub mod compile;
mod control;
mod dispatch;
mod ffi;
mod fixture;
mod heap;
mod process;
mod runner;
mod setup;
pub mod toolchain;
mod ur;

pub use choice::{Adapter, Bed, Profile, Release};
pub use comparison::{Agreement, DispatchLogs};
pub use control::{Control, Held};
pub use dispatch::{Dispatch, Word};
pub use ffi::{Ur, Ur2025, Ze, check, out};
pub use fixture::Fixture;
pub use process::{Output, execute, not_applicable};
pub use runner::{Test, is_under_tool, patience, rounds, test};
pub use setup::Setup;
pub use ur::*;
