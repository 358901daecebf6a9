//! What docs/reliability.md promises: under driver faults, bad input, threads, exits and long runs.

use std::ffi::c_void;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use test_support::*;
use ur_sys::*;

use crate::commands::eventually;

mod adopted;
mod assumptions;
mod bad_input;
mod exit;
mod faults;
mod finish;
mod hardware;
mod many_queues;
mod pageable;
mod polling;
mod script;
mod sequences;
mod shared_ring;
mod soak;
mod specification;
mod threads;

const KINDS: [&str; 11] = [
    "context",
    "command_list",
    "event_pool",
    "event",
    "module",
    "build_log",
    "kernel",
    "allocation",
    "image",
    "sampler",
    "physical_memory",
];

/// How many native objects of each kind the CPU device has.
fn native_objects(t: &Fixture) -> [(&'static str, u64); KINDS.len()] {
    KINDS.map(|kind| (kind, t.control.counter(&format!("live:{kind}"))))
}

/// The same bytes for the same test, shuffle seed and `number`.
fn random_bytes(t: &Fixture, number: usize, count: usize) -> Vec<u8> {
    let seed = [t.setup.shuffle.unwrap_or(0), number as u64, 0, 0].map(u64::to_le_bytes);
    let mut bytes = vec![0; count];
    TestRng::from_seed(RngAlgorithm::ChaCha, seed.as_flattened()).fill(&mut bytes[..]);
    bytes
}

/// Threads of the adapter let go of their events a moment after their work is seen to be done.
#[track_caller]
fn assert_nothing_left(t: &Fixture, before: [(&str, u64); KINDS.len()]) {
    eventually(|| native_objects(t) == before);
    assert_eq!(native_objects(t), before);
}

/// An entry point, straight from the table that each handle leads to, with no loader in between.
fn entry_point(t: &Fixture, name: &str) -> Option<*const c_void> {
    let release = ur_layout::Release::ALL.into_iter().find(|it| it.name() == t.setup.release.name())?;
    let slot = ur_layout::TABLES.iter().flat_map(|table| table.slots(release)).position(|it| it == name)?;
    // SAFETY: word 0 of a handle leads to a table in the release's layout.
    Some(unsafe { t.adapter.cast::<*const *const c_void>().read().add(slot).read() })
}

fn pool_desc() -> ur_usm_pool_desc_t {
    ur_usm_pool_desc_t { stype: UR_STRUCTURE_TYPE_USM_POOL_DESC, ..Default::default() }
}
