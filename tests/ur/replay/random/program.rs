//! The description of a random program.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use test_support::*;
use ur_sys::ur_queue_flags_t;

/// The first is in host memory and the second in virtual memory.
pub const ARRAYS: usize = 4;

/// What is different about a launch in each step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Changing {
    Nothing,
    Value,
    Pointer,
    Range,
}

/// What the program does with an event that it has kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Wait,
    Query,
    HandOver,
    /// It looks only at the end, and reads the times if there are any.
    Late,
}

#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub kernel: usize,
    pub to: usize,
    pub from: usize,
    pub value: u32,
    pub changing: Changing,
    pub kept_for: Option<Use>,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Launch(Mix),
    Fill {
        to: usize,
        value: u32,
    },
    Copy {
        to: usize,
        from: usize,
    },
    /// Goes on in the other queue.
    HandOff,
    /// Launches on the other queue, beside what follows.
    Fork(u32),
    Join,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deviation {
    Argument,
    Kernel,
    Range,
    Shorter,
    Longer,
    KeptEvent(Use),
    NewMemory,
    NewKernel,
    SharedMemory,
    NativeKernel,
    /// Sets an argument on a kernel's native handle.
    Outsider,
    NativeQueue,
    SecondThread,
    Watch,
    Wait,
    Fault(u64),
}

#[derive(Clone, Debug)]
pub struct Program {
    pub flags: ur_queue_flags_t,
    pub with_events: bool,
    pub finishes: bool,
    pub ops: Vec<Op>,
    /// For each step, where it deviates and how.
    pub steps: Vec<Option<(Index, Deviation)>>,
}

fn event_use() -> impl Strategy<Value = Use> {
    select(vec![Use::Wait, Use::Query, Use::HandOver, Use::Late])
}

fn op() -> impl Strategy<Value = Op> {
    let changing = prop_oneof![12 => Just(Changing::Nothing), 3 => select(vec![Changing::Value, Changing::Pointer, Changing::Range])];
    let launch =
        (0..2usize, 0..ARRAYS, 0..ARRAYS, 0..4u32, changing, prop::option::weighted(0.08, event_use()));
    prop_oneof![
        30 => launch.prop_map(|(kernel, to, from, value, changing, kept_for)| {
            Op::Launch(Mix { kernel, to, from, value, changing, kept_for })
        }),
        1 => (0..ARRAYS, 0..4u32).prop_map(|(to, value)| Op::Fill { to, value }),
        1 => (0..ARRAYS).prop_map(|to| Op::Copy { to, from: (to + 1) % ARRAYS }),
        1 => Just(Op::HandOff),
        1 => (1..4u32).prop_map(Op::Fork),
        3 => Just(Op::Join),
    ]
}

pub fn program() -> impl Strategy<Value = Program> {
    use Deviation::*;
    let usual = [
        Argument,
        Kernel,
        Range,
        Shorter,
        Longer,
        NewMemory,
        NewKernel,
        SharedMemory,
        SecondThread,
        Watch,
        Wait,
    ];
    let deviation = prop_oneof![
        55 => select(usual.to_vec()),
        8 => event_use().prop_map(KeptEvent),
        8 => (1..12u64).prop_map(Fault),
        8 => select(vec![NativeKernel, Outsider]),
        1 => Just(NativeQueue),
    ];
    let steps = prop::collection::vec(prop::option::weighted(0.5, (any::<Index>(), deviation)), 5..12);
    let flags = select(vec![IN_ORDER, IN_ORDER, IN_ORDER, PROFILING, OUT_OF_ORDER, BATCHED]);
    (flags, any::<bool>(), prop::bool::weighted(0.8), prop::collection::vec(op(), 6..40), steps).prop_map(
        |(flags, with_events, finishes, ops, later)| {
            let steps = [None; 5].into_iter().chain(later).collect();
            Program { flags, with_events: with_events || flags == OUT_OF_ORDER, finishes, ops, steps }
        },
    )
}
