//! How a lane's commands reach the driver: one by one, or held for a moment and sent as one recorded list.
//!
//! Most of a launch's cost is the driver encoding and submitting it. Encoding it into a regular list costs half as much,
//! and submitting a list again costs less than one launch, however many it holds.
//!
//! # A worked example
//!
//! A program makes 100 launches and a wait, step after step. Launch 50 takes the step's number.
//!
//! - **At first** every launch goes directly, until that has saved enough to pay for a list ([`budget`]).
//! - **Then** the [`planner`] tries holding. Launch 1 still goes directly, since the device is idle. From launch 2 on, the
//!   [`guard`] passes each, and it joins the [`segment`] as a [`key`]. The [cutter](cut) ends a segment after about 20
//!   launches, and the next at launch 100, which goes directly. The [`cache`] has seen neither shape, so the [`executor`]
//!   records each into a scratch list and submits that.
//! - **In the next step** both shapes come again, and their [`recording`]s are kept.
//! - **In the one after**, the first segment equals its recording, which is submitted as it is. The second differs in
//!   launch 50, and is recorded once more so that this launch can be patched.
//! - **From then on** a step costs the driver two launches, two submissions and one patch.
//!
//! Meanwhile the planner compares when each list ends with when direct launches could have ended at best. If the lists are
//! late, the device is the limit, and launches go directly again. If the program stops in the middle of a segment, the
//! [`alarm`] sends it.
//!
//! # The rules
//!
//! 1. Holding cannot be observed. Commands reach a device in the order of the calls ([`device_holder`]), an event completes with its
//!    own command, and a command that the driver refuses stays held until callers have been told ([`holder`]).
//! 2. The device's work never gets longer. A list begins and ends only where the device would have drained anyway
//!    ([`order`]), and only while the planner has proof that it pays.
//! 3. Shape is matched, and arguments are data ([`key`]).

mod alarm;
mod budget;
mod cache;
mod cut;
mod device_holder;
mod direct;
mod entry;
mod executor;
mod guard;
mod holder;
mod immediate;
mod key;
mod order;
mod planner;
mod recording;
mod resources;
mod segment;
mod submitter;

pub(crate) use self::device_holder::{forget_context, prepare_for_shared_memory};
pub(crate) use self::direct::Direct;
pub(crate) use self::entry::{Entry, WaitList, Waits};
pub use self::submitter::Mode;
pub(crate) use self::submitter::{SubmitOptions, Submitter};

/// The same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config = Config { cases: 100, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
