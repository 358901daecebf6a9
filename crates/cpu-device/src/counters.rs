//! What the device counts for tests and benchmarks.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::function::Function;

/// Enough that two busy threads seldom share one.
const SHARD_BITS: u32 = 4;

#[repr(align(64))]
struct Shard(AtomicU64);

/// A count that threads raise without sharing a cache line, which would show in an adapter's scaling.
pub struct Counter([Shard; 1 << SHARD_BITS]);

impl Counter {
    const fn new() -> Self {
        Self([const { Shard(AtomicU64::new(0)) }; 1 << SHARD_BITS])
    }

    #[inline]
    pub fn add(&self, amount: u64) {
        // A stack address tells threads apart for a fraction of what a thread-local costs in a `.so`.
        // Stacks are a power of two apart, so their megabyte goes through a Fibonacci hash.
        let local = 0u8;
        let megabyte = ((&raw const local).addr() >> 20) as u32;
        let shard = megabyte.wrapping_mul(0x9e37_79b9) >> (u32::BITS - SHARD_BITS);
        self.0[shard as usize].0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.iter().map(|shard| shard.0.load(Relaxed)).sum()
    }
}

/// The kinds of command that are counted when they execute.
#[derive(Clone, Copy)]
pub enum Work {
    Kernel,
    Copy,
    Fill,
}

/// A count for each kind of [`Work`].
pub type Tally = [u64; 3];

impl Work {
    pub fn tally(self) -> Tally {
        std::array::from_fn(|kind| u64::from(kind == self as usize))
    }

    #[inline]
    pub fn counter(self) -> &'static Counter {
        &EXECUTED[self as usize]
    }
}

pub fn add_executed(tally: &Tally) {
    EXECUTED.iter().zip(tally).for_each(|(counter, &count)| counter.add(count));
}

static EXECUTED: [Counter; 3] = [const { Counter::new() }; 3];
pub static CALLS: [Counter; Function::ALL.len()] = [const { Counter::new() }; Function::ALL.len()];
pub static WAIT_EVENTS: Counter = Counter::new();
pub static FLUSHES: Counter = Counter::new();
pub static STAGED_COPIES: Counter = Counter::new();
pub static MIGRATIONS: Counter = Counter::new();
pub static BLOCKED_QUERIES: Counter = Counter::new();
pub static UNPRINTED: AtomicU64 = AtomicU64::new(0);
pub static INIT_FLAGS: AtomicU32 = AtomicU32::new(0);
pub static LAST_INDIRECT_FLAGS: AtomicU32 = AtomicU32::new(0);
