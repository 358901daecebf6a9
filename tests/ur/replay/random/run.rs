//! Running a random program beside a model of its data.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use level_zero_sys::{ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, ZE_RESULT_SUCCESS};
use proptest::prelude::*;

use super::super::*;
use super::program::{ARRAYS, Changing, Deviation, Mix, Op, Program, Use};

/// Every launch also counts itself, in host memory. The second kernel can print, though it never does.
pub const KERNELS: &str = r#"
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
const NAMES: [&std::ffi::CStr; 2] = [c"mix", c"other"];
const FACTORS: [u32; 2] = [3, 5];
const WORDS: usize = 4;
const VIRTUAL: usize = 1;

pub struct Run<'a> {
    t: &'a Fixture,
    built: &'a test_support::Program,
    program: &'a Program,
    has_alarm: bool,
    /// The one in use, the other, and one that only waits for kept events.
    queues: [Queue; 3],
    kernels: [Kernel; 2],
    arrays: Vec<Usm<u32>>,
    mapped: &'a Virtual<'a>,
    expected: [[u32; WORDS]; ARRAYS],
    count: Usm<u32>,
    launches: u32,
    /// What forks work on: a value, a count and a zero. And what that value must be.
    side: (Usm<u32>, u32),
    /// The previous command's event, which orders an out-of-order queue.
    last: Option<Event>,
    last_fork: Option<Event>,
    /// Each with the number of launches up to it.
    kept: Vec<(Event, u32, Use)>,
    step: u32,
}

// SAFETY: one thread at a time uses it, and its handles belong to none.
unsafe impl Send for Run<'_> {}

/// A call that meets the one armed fault succeeds when it is made again.
fn retry(mut call: impl FnMut() -> ur_result_t) {
    if call() != UR_RESULT_SUCCESS {
        check(call());
    }
}

fn enqueue(queue: &Queue, command: &dyn Command, waits: &[&Event], with_event: bool) -> Option<Event> {
    let mut event = std::ptr::null_mut();
    retry(|| queue.try_submit(command, waits, with_event.then_some(&mut event)));
    with_event.then(|| Event::from_raw(event))
}

impl<'a> Run<'a> {
    pub fn new(
        t: &'a Fixture,
        built: &'a test_support::Program,
        mapped: &'a Virtual<'a>,
        program: &'a Program,
        has_alarm: bool,
    ) -> Self {
        // A batch is sent late by design, so on Intel's driver there is no order to compare.
        let flags = if program.flags == BATCHED && !t.has_data() { IN_ORDER } else { program.flags };
        Self {
            t,
            built,
            program,
            has_alarm: has_alarm && flags != BATCHED,
            queues: [(); 3].map(|()| t.queue(flags)),
            kernels: NAMES.map(|name| built.kernel(name.to_str().unwrap())),
            arrays: Vec::from_iter((0..ARRAYS).map(|index| Self::allocate(t, index))),
            mapped,
            expected: Default::default(),
            count: t.host(&[0, 0]),
            launches: 0,
            side: (t.host(&[0; 3]), 0),
            last: None,
            last_fork: None,
            kept: Vec::new(),
            step: 0,
        }
    }

    fn allocate(t: &Fixture, index: usize) -> Usm<u32> {
        if index == 0 { t.host(&[0; WORDS]) } else { t.device_memory(WORDS) }
    }

    fn array(&self, index: usize) -> *mut c_void {
        if index == VIRTUAL { self.mapped.start } else { self.arrays[index].raw() }
    }

    fn enqueue(&mut self, command: &dyn Command, with_event: bool) {
        let waits: Vec<_> = self.last.iter().filter(|_| self.program.flags == OUT_OF_ORDER).collect();
        self.last = enqueue(&self.queues[0], command, &waits, with_event || self.program.with_events);
    }

    /// `from` stands in for the launch's own source, with its contents.
    fn launch(&mut self, mix: Mix, from: Option<(*mut c_void, [u32; WORDS])>) {
        let Mix { kernel, to, mut value, changing, kept_for, .. } = mix;
        let (mut source, mut items, step) = (mix.from, WORDS, self.step as usize);
        match changing {
            Changing::Nothing => {}
            Changing::Value => value += self.step,
            Changing::Pointer => source = (source + step) % ARRAYS,
            Changing::Range => items = 1 + step % WORDS,
        }
        let (from, words) = from.unwrap_or((self.array(source), self.expected[source]));
        let arguments =
            [Arg::Pointer(self.array(to)), Arg::Pointer(from), value.into(), (&self.count).into()];
        self.enqueue(&self.kernels[kernel].launch(items, arguments).local(&[1]), kept_for.is_some());
        for (result, word) in self.expected[to][..items].iter_mut().zip(words) {
            *result = result.wrapping_mul(FACTORS[kernel]).wrapping_add(word).wrapping_add(value);
        }
        self.launches += 1;
        self.kept.extend(self.last.clone().zip(kept_for).map(|(event, used)| (event, self.launches, used)));
    }

    /// The event of all that the queue in use has been given.
    fn record(&mut self) -> Event {
        self.enqueue(&Barrier, true);
        self.last.clone().expect("one was asked for")
    }

    fn submit(&mut self, op: Op) {
        match op {
            Op::Launch(mix) => self.launch(mix, None),
            Op::Fill { to, value } => {
                self.enqueue(
                    &Fill { to: self.array(to), pattern: value.to_ne_bytes().into(), size: 4 * WORDS },
                    false,
                );
                self.expected[to] = [value; WORDS];
            }
            Op::Copy { to, from } => {
                self.enqueue(&Memcpy { to: self.array(to), from: self.array(from), size: 4 * WORDS }, false);
                self.expected[to] = self.expected[from];
            }
            Op::HandOff => {
                let event = self.record();
                self.queues.swap(0, 1);
                enqueue(&self.queues[0], &Barrier, &[&event], false);
            }
            Op::Fork(launches) => {
                let event = self.record();
                let word = |index| Arg::Pointer(self.side.0.ptr().wrapping_add(index).cast());
                for value in 0..launches {
                    let launch =
                        self.kernels[0].launch(1, [word(0), word(2), value.into(), word(1)]).local(&[1]);
                    let waits = Vec::from_iter([&event].into_iter().chain(&self.last_fork));
                    self.last_fork = enqueue(&self.queues[1], &launch, &waits, true);
                    self.side.1 = self.side.1.wrapping_mul(FACTORS[0]).wrapping_add(value);
                }
            }
            Op::Join => {
                if let Some(event) = self.last_fork.take() {
                    enqueue(&self.queues[0], &Barrier, &[&event], false);
                }
            }
        }
    }

    fn finish(&self) {
        self.queues.iter().for_each(|queue| retry(|| ur!(urQueueFinish(queue.raw()))));
    }

    fn count(&self) -> u32 {
        // SAFETY: the word is aligned, and only ever changed atomically.
        let count = unsafe { AtomicU32::from_ptr(self.count.ptr()) };
        if self.t.has_data() { count.load(SeqCst) } else { self.launches }
    }

    fn disarm(&self) {
        if self.t.setup.bed == Bed::Cpu {
            self.t.control.fail(None, 0, ZE_RESULT_SUCCESS);
        }
    }

    /// Submits the launch, or something in its place. False ends the step.
    fn deviate(&mut self, mut mix: Mix, deviation: Deviation) -> bool {
        let t = self.t;
        match deviation {
            Deviation::Argument => mix.value += self.launches,
            Deviation::Kernel => mix.kernel = 1 - mix.kernel,
            Deviation::Range => mix.changing = Changing::Range,
            Deviation::Shorter => return false,
            Deviation::Longer => self.launch(mix, None),
            Deviation::KeptEvent(used) => mix.kept_for = Some(used),
            Deviation::NewMemory => {
                self.finish();
                if mix.to == VIRTUAL {
                    self.mapped.remap();
                } else {
                    self.arrays.remove(mix.to);
                    self.arrays.insert(mix.to, Self::allocate(t, mix.to));
                }
                self.submit(Op::Fill { to: mix.to, value: mix.value });
            }
            Deviation::NewKernel => {
                // Intel's adapter destroys a kernel at once.
                if !t.has_data() {
                    self.finish();
                }
                self.kernels[mix.kernel] = self.built.kernel(NAMES[mix.kernel].to_str().unwrap())
            }
            Deviation::NativeKernel => {
                self.kernels[mix.kernel] = native_kernel(t, self.built, NAMES[mix.kernel]).0
            }
            Deviation::Outsider => {
                let (native, value) =
                    (out(|out| ur!(urKernelGetNativeHandle(self.kernels[mix.kernel].raw(), out))), 99u32);
                // SAFETY: the kernel is alive, and its third argument has this size.
                check(unsafe {
                    Ze.zeKernelSetArgumentValue(native as _, 2, 4, std::ptr::from_ref(&value).cast())
                });
            }
            Deviation::SharedMemory => {
                let words = [self.launches; WORDS];
                let shared = t.shared(&words);
                self.launch(mix, Some((shared.raw(), words)));
                (0..5).for_each(|_| self.launch(Mix { kept_for: None, ..mix }, None));
                self.finish();
                return true;
            }
            Deviation::NativeQueue => _ = native_list(&self.queues[0]),
            Deviation::SecondThread => {
                let queue = self.queues[0].clone();
                thread::scope(|scope| {
                    scope.spawn(|| self.launch(mix, None));
                    queue.flush();
                });
                return true;
            }
            Deviation::Watch if self.has_alarm => assert!(eventually(|| self.count() == self.launches)),
            Deviation::Wait => self.finish(),
            Deviation::Fault(nth) if t.setup.bed == Bed::Cpu => {
                t.control.fail(None, nth, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)
            }
            Deviation::Watch | Deviation::Fault(_) => {}
        }
        self.launch(mix, None);
        true
    }

    fn use_kept_events(&mut self, is_end: bool) -> Result<(), TestCaseError> {
        let (now, later): (Vec<_>, _) =
            std::mem::take(&mut self.kept).into_iter().partition(|kept| is_end || kept.2 != Use::Late);
        self.kept = later;
        let mut previous_start = 0;
        for (event, launches, used) in now {
            match used {
                Use::Query => prop_assert!(eventually(|| event.is_complete())),
                Use::HandOver => self.queues[2].event(&Barrier, &[&event]).wait(),
                Use::Wait | Use::Late => event.wait(),
            }
            prop_assert!(self.count() >= launches, "a kept event completed before its launch");
            if self.program.flags == PROFILING {
                let [start, end] =
                    [UR_PROFILING_INFO_COMMAND_START, UR_PROFILING_INFO_COMMAND_END].map(|it| event.time(it));
                prop_assert!(start <= end && previous_start <= start, "{previous_start}, {start}, {end}");
                previous_start = start;
            }
        }
        Ok(())
    }

    pub fn run(&mut self) -> Result<(), TestCaseError> {
        (0..ARRAYS).for_each(|to| self.submit(Op::Fill { to, value: 0 }));
        for step in &self.program.steps {
            for (index, &op) in self.program.ops.iter().enumerate() {
                match (op, step.filter(|(at, _)| at.index(self.program.ops.len()) == index)) {
                    (Op::Launch(mix), Some((_, deviation))) if !self.deviate(mix, deviation) => break,
                    (Op::Launch(_), Some(_)) => {}
                    _ => self.submit(op),
                }
            }
            self.disarm();
            self.use_kept_events(false)?;
            if self.program.finishes {
                self.finish();
            }
            self.step += 1;
        }
        self.finish();
        self.use_kept_events(true)?;
        let copy = self.t.host(&[0; WORDS]);
        for index in (0..ARRAYS).filter(|_| self.t.has_data()) {
            self.queues[0]
                .event(&Memcpy { to: copy.raw(), from: self.array(index), size: 4 * WORDS }, &[])
                .wait();
            prop_assert_eq!(copy.to_vec(), self.expected[index]);
        }
        prop_assert_eq!(self.count(), self.launches);
        prop_assert!(!self.t.has_data() || self.side.0.get(0) == self.side.1);
        prop_assert!(self.t.setup.bed != Bed::Cpu || self.t.control.counter("unprinted") == 0);
        Ok(())
    }
}
