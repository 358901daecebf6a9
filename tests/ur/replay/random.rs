//! Random programs that repeat a run, and then leave it in every way. The host computes what each must give.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use level_zero_sys::{ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, ZE_RESULT_SUCCESS};
use proptest::prelude::*;
use ur_sys::*;

use super::*;
use crate::random_programs::seeded_runner;

/// Every launch also counts itself, in host memory. The second kernel can print, though it never does.
const KERNELS: &str = r#"
kernel void mix(global uint *to, global uint *from, uint value, volatile global uint *count) {
  size_t i = get_global_id(0);
  to[i] = to[i] * 3 + from[i] + value;
  if (i == 0) atomic_inc(count);
}
kernel void other(global uint *to, global uint *from, uint value, volatile global uint *count) {
  size_t i = get_global_id(0);
  to[i] = to[i] * 5 + from[i] + value;
  if (i == 0 && atomic_inc(count) == ~0u) printf("never\n");
}"#;
const FACTORS: [u32; 2] = [3, 5];
const WORDS: usize = 4;
/// The last is shared memory, which only a deviation uses.
const BUFFERS: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Op {
    Launch {
        kernel: usize,
        to: usize,
        from: usize,
        value: u32,
        items: usize,
    },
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Deviation {
    Argument,
    Kernel,
    Range,
    Shorter,
    Longer,
    KeptEvent,
    NewMemory,
    NewKernel,
    NewProgram,
    SharedMemory,
    NativeKernel,
    NativeQueue,
    SecondThread,
    Watch,
    Wait,
    Fault(u64),
}

#[derive(Clone, Debug)]
struct Program {
    flags: ur_queue_flags_t,
    with_events: bool,
    finishes: bool,
    run: Vec<Op>,
    /// For each step, where it deviates and how.
    steps: Vec<Option<(prop::sample::Index, Deviation)>>,
}

fn program() -> impl Strategy<Value = Program> {
    use Deviation::*;
    let buffer = || 0..BUFFERS - 1;
    let op = prop_oneof![
        30 => (0..2usize, buffer(), buffer(), 0..4u32)
            .prop_map(|(kernel, to, from, value)| Op::Launch { kernel, to, from, value, items: WORDS }),
        1 => (buffer(), 0..4u32).prop_map(|(to, value)| Op::Fill { to, value }),
        1 => buffer().prop_map(|to| Op::Copy { to, from: (to + 1) % (BUFFERS - 1) }),
        1 => Just(Op::HandOff),
    ];
    let usual = [
        Argument,
        Kernel,
        Range,
        Shorter,
        Longer,
        KeptEvent,
        NewMemory,
        NewKernel,
        SharedMemory,
        SecondThread,
        Watch,
        Wait,
    ];
    let deviation = prop_oneof![
        60 => prop::sample::select(usual.to_vec()),
        8 => (1..12u64).prop_map(Fault),
        3 => prop::sample::select(vec![NewProgram, NativeKernel, NativeQueue]),
    ];
    let steps =
        prop::collection::vec(prop::option::weighted(0.6, (any::<prop::sample::Index>(), deviation)), 4..10);
    let flags = prop::sample::select(vec![IN_ORDER, IN_ORDER, OUT_OF_ORDER]);
    (flags, any::<[bool; 2]>(), prop::collection::vec(op, 3..30), steps).prop_map(
        |(flags, [with_events, finishes], run, later)| {
            let steps = [None; 3].into_iter().chain(later).collect();
            Program { flags, with_events: with_events || flags == OUT_OF_ORDER, finishes, run, steps }
        },
    )
}

struct Run<'a> {
    t: &'a Fixture,
    program: &'a Program,
    has_alarm: bool,
    queues: [Queue; 2],
    kernels: [Kernel; 2],
    buffers: Vec<Usm<u32>>,
    count: Usm<u32>,
    /// The previous command's event, which orders an out-of-order queue.
    last: Option<Event>,
    /// Each with the number of launches up to it.
    kept: Vec<(Event, u32)>,
    expected: [[u32; WORDS]; BUFFERS],
    launches: u32,
}

// SAFETY: one thread at a time uses it, and its handles belong to none.
unsafe impl Send for Run<'_> {}

/// A call that meets the one armed fault succeeds when it is made again.
fn retry(mut call: impl FnMut() -> ur_result_t) {
    if call() != UR_RESULT_SUCCESS {
        check(call());
    }
}

impl Run<'_> {
    fn enqueue(&mut self, command: &dyn Command, with_event: bool) {
        let waits: Vec<_> = self.last.iter().filter(|_| self.program.flags == OUT_OF_ORDER).collect();
        let mut event = std::ptr::null_mut();
        retry(|| self.queues[0].try_submit(command, &waits, with_event.then_some(&mut event)));
        self.last = with_event.then(|| Event::from_raw(event));
    }

    fn submit(&mut self, op: Op, with_event: bool) {
        let with_event = with_event || self.program.with_events;
        match op {
            Op::Launch { kernel, to, from, value, items } => {
                let arguments = [
                    (&self.buffers[to]).into(),
                    (&self.buffers[from]).into(),
                    value.into(),
                    (&self.count).into(),
                ];
                self.enqueue(&self.kernels[kernel].launch(items, arguments).local(&[1]), with_event);
                for item in 0..items {
                    let product = self.expected[to][item].wrapping_mul(FACTORS[kernel]);
                    self.expected[to][item] =
                        product.wrapping_add(self.expected[from][item]).wrapping_add(value);
                }
                self.launches += 1;
            }
            Op::Fill { to, value } => {
                self.enqueue(&Fill::new(&self.buffers[to], value), with_event);
                self.expected[to] = [value; WORDS];
            }
            Op::Copy { to, from } => {
                self.enqueue(&Memcpy::new(&self.buffers[to], &self.buffers[from]), with_event);
                self.expected[to] = self.expected[from];
            }
            Op::HandOff => {
                self.enqueue(&Barrier, true);
                let event = self.last.take().expect("one was asked for");
                self.queues.swap(0, 1);
                retry(|| self.queues[0].try_submit(&Barrier, &[&event], None));
            }
        }
    }

    fn finish(&self) {
        self.queues.iter().for_each(|queue| retry(|| ur!(urQueueFinish(queue.raw()))));
    }

    fn count(&self) -> u32 {
        // SAFETY: the word is aligned, and only ever changed atomically.
        unsafe { AtomicU32::from_ptr(self.count.ptr()) }.load(SeqCst)
    }

    /// Submits `op`, or something in its place. False ends the step.
    fn deviate(&mut self, op: Op, deviation: Deviation) -> bool {
        let Op::Launch { kernel, to, from, value, items } = op else { return true };
        let (t, mut op) = (self.t, op);
        match deviation {
            Deviation::Argument => op = Op::Launch { kernel, to, from, value: value + self.launches, items },
            Deviation::Kernel => op = Op::Launch { kernel: 1 - kernel, to, from, value, items },
            Deviation::Range => op = Op::Launch { kernel, to, from, value, items: items - 1 },
            Deviation::Shorter => return false,
            Deviation::Longer => self.submit(op, false),
            Deviation::NewMemory => {
                self.finish();
                self.buffers.remove(to);
                self.buffers.insert(to, t.device_memory(WORDS));
                self.submit(Op::Fill { to, value }, false);
            }
            Deviation::NewKernel | Deviation::NewProgram => {
                let program = if deviation == Deviation::NewProgram {
                    t.program(KERNELS)
                } else {
                    program_of(&self.kernels[kernel])
                };
                self.kernels[kernel] = program.kernel(["mix", "other"][kernel]);
            }
            Deviation::SharedMemory => {
                self.finish();
                self.buffers[BUFFERS - 1].set(0, self.launches);
                self.expected[BUFFERS - 1][0] = self.launches;
                op = Op::Launch { kernel, to, from: BUFFERS - 1, value, items };
            }
            Deviation::NativeKernel => {
                check(ur!(urKernelGetNativeHandle(self.kernels[kernel].raw(), &mut 0)))
            }
            Deviation::NativeQueue => _ = native_list(&self.queues[0]),
            Deviation::SecondThread => {
                let queue = self.queues[0].clone();
                thread::scope(|scope| {
                    scope.spawn(|| self.submit(op, false));
                    queue.flush();
                });
                return true;
            }
            Deviation::Watch if self.has_alarm => assert!(eventually(|| self.count() == self.launches)),
            Deviation::Wait => self.finish(),
            Deviation::Fault(nth) => t.control.fail(None, nth, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY),
            Deviation::KeptEvent | Deviation::Watch => {}
        }
        self.submit(op, deviation == Deviation::KeptEvent);
        if deviation == Deviation::KeptEvent {
            self.kept.extend(self.last.clone().map(|event| (event, self.launches)));
        }
        true
    }

    fn run(&mut self) -> Result<(), TestCaseError> {
        (0..BUFFERS - 1).for_each(|to| self.submit(Op::Fill { to, value: 0 }, false));
        for step in &self.program.steps {
            for (index, &op) in self.program.run.iter().enumerate() {
                match step.filter(|(at, _)| at.index(self.program.run.len()) == index) {
                    Some((_, deviation)) if !self.deviate(op, deviation) => break,
                    Some(_) => {}
                    None => self.submit(op, false),
                }
            }
            if self.program.finishes {
                self.finish();
            }
            self.t.control.fail(None, 0, ZE_RESULT_SUCCESS);
            for (event, launches) in std::mem::take(&mut self.kept) {
                event.wait();
                prop_assert!(self.count() >= launches, "a kept event completed before its launch");
            }
        }
        self.finish();
        prop_assert_eq!((self.count(), self.t.control.counter("unprinted")), (self.launches, 0));
        for (buffer, expected) in self.buffers.iter().zip(self.expected) {
            prop_assert_eq!(self.queues[0].read(buffer), expected);
        }
        Ok(())
    }
}

fn program_of(kernel: &Kernel) -> test_support::Program {
    let raw =
        info::<usize>(|n, p, r| ur!(urKernelGetInfo(kernel.raw(), UR_KERNEL_INFO_PROGRAM, n, p, r))) as _;
    check(ur!(urProgramRetain(raw)));
    Owned::from_raw(raw)
}

fn check_programs(t: &Fixture, count: usize) {
    let (built, has_alarm) =
        (t.program(KERNELS), std::env::var("ZEAL_HOLD_US").is_ok_and(|it| it != NO_ALARM));
    let outcome = seeded_runner(t, count).run(&program(), |program| {
        let buffers = (1..BUFFERS).map(|_| t.device_memory(WORDS)).chain([t.shared(&[0; WORDS])]).collect();
        let (queues, kernels) =
            ([(); 2].map(|()| t.queue(program.flags)), ["mix", "other"].map(|it| built.kernel(it)));
        let (count, (last, kept, expected, launches)) = (t.host(&[0]), Default::default());
        Run {
            t,
            program: &program,
            has_alarm,
            queues,
            kernels,
            buffers,
            count,
            last,
            kept,
            expected,
            launches,
        }
        .run()
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(t.control.calls(Some(APPEND_LISTS)) > count as u64, "too little was replayed to show anything");
}

/// Each allocation is the driver's own, so that a freed one is really gone.
fn unpooled() -> Test {
    replaying().env("UR_L0_DISABLE_USM_ALLOCATOR", "1")
}

#[test]
fn programs_that_repeat_and_then_deviate_get_what_they_asked_for() {
    unpooled().shuffled(16).run(|t| check_programs(t, rounds(300)));
}

#[test]
fn the_same_holds_while_the_alarm_rings() {
    let test = unpooled().env("ZEAL_HOLD_US", "2000").at_full_speed().unshuffled();
    test.run(|t| check_programs(t, rounds(100).max(15)));
}
