//! Random programs on every kind of queue, checked against a model of what must follow what.
//!
//! Each piece of work stamps the time at which it ran. The model keeps, as bit sets, the work that each
//! command and event must follow. That checks one way: every required order holds. For the other way, some
//! commands wait for *gates* that only the host opens. Before the host waits for an event, it opens just the
//! gates that were in use when the event was made, so an event that waits for later work never completes.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use test_support::*;
use ur_sys::ur_queue_flags_t;

use crate::commands::*;

const STAMP: &str = "kernel void stamp(global uint *times, volatile global uint *clock, uint id) {
  times[id] = atomic_inc(clock);
}";
const NEVER: u32 = u32::MAX;
/// Steps are numbered from 0, and so are the bits of a [`Set`].
const MAX_STEPS: usize = 48;
type Set = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Launch,
    Copy,
    /// From pageable memory that host tasks write.
    Upload,
    /// To pageable memory.
    Download,
    HostTask,
    Replay,
    Barrier,
    EventsWait,
}

#[derive(Clone, Debug)]
enum Step {
    Submit { queue: Index, kind: Kind, waits: Vec<Index>, gated: bool, event: bool },
    DropEvent(Index),
    Wait(Index),
    Finish(Index),
    ExportQueue(Index),
    ReplaceQueue(Index),
}

fn step() -> impl Strategy<Value = Step> {
    let kind = prop_oneof![
        6 => Just(Kind::Launch), 2 => Just(Kind::Copy), 2 => Just(Kind::HostTask),
        1 => Just(Kind::Upload), 1 => Just(Kind::Download), 1 => Just(Kind::Replay),
        5 => Just(Kind::Barrier), 1 => Just(Kind::EventsWait),
    ];
    let (index, chance) = (any::<Index>, prop::bool::weighted);
    let submit = (index(), kind, prop::collection::vec(index(), 0..3), chance(0.1), chance(0.7))
        .prop_map(|(queue, kind, waits, gated, event)| Step::Submit { queue, kind, waits, gated, event });
    prop_oneof![
        60 => submit,
        16 => index().prop_map(Step::DropEvent),
        10 => index().prop_map(Step::Wait),
        2 => index().prop_map(Step::Finish),
        1 => index().prop_map(Step::ExportQueue),
        1 => index().prop_map(Step::ReplaceQueue),
    ]
}

fn program() -> impl Strategy<Value = (Vec<ur_queue_flags_t>, Vec<Step>)> {
    let kinds = [
        IN_ORDER,
        IN_ORDER,
        OUT_OF_ORDER,
        OUT_OF_ORDER,
        BATCHED,
        BATCHED | OUT_OF_ORDER,
        PROFILING,
        PROFILING | OUT_OF_ORDER,
    ];
    (
        prop::collection::vec(prop::sample::select(kinds.to_vec()), 1..=4),
        prop::collection::vec(step(), 1..MAX_STEPS),
    )
}

struct ModelQueue {
    queue: Queue,
    flags: ur_queue_flags_t,
    /// What its next command must follow, and all that it has been given.
    barrier: Set,
    all: Set,
}

struct ModelEvent {
    event: Event,
    follows: Set,
    step: usize,
}

struct Run<'a> {
    t: &'a Fixture,
    stamp: &'a Kernel,
    times: &'a Usm<u32>,
    clock: &'a Usm<u32>,
    tasks: &'a [HostTask<'a>],
    graphs: &'a [CommandBuffer],
    pageable: &'a Pageable,
    events: Vec<ModelEvent>,
    queues: Vec<ModelQueue>,
    /// Each piece of work, and what it must follow.
    work: Vec<(usize, Kind, Set)>,
    /// The gate of each gated step, and whether it is open.
    gates: Vec<(usize, Gate, bool)>,
}

/// A word for each step, so that the driver sees each address once and may stage it.
struct Pageable {
    /// The clock, as the latest host task left it.
    uploads: [AtomicU32; MAX_STEPS],
    downloads: [AtomicU32; MAX_STEPS],
}

fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..MAX_STEPS).filter(move |step| set >> step & 1 != 0)
}

impl Run<'_> {
    fn time(&self, step: usize) -> u32 {
        self.times.get(step).min(self.pageable.downloads[step].load(SeqCst))
    }

    fn submit(
        &mut self,
        step: usize,
        queue: Index,
        kind: Kind,
        waits: &[Index],
        gated: bool,
        wants_event: bool,
    ) {
        let waits: Vec<_> =
            waits.iter().filter(|_| !self.events.is_empty()).map(|wait| wait.get(&self.events)).collect();
        let gate = gated.then(|| Gate::new(self.t));
        let handles: Vec<_> =
            waits.iter().map(|wait| &wait.event).chain(gate.as_ref().map(|gate| &gate.event)).collect();
        let queue = queue.get_mut(&mut self.queues);
        let joins = matches!(kind, Kind::Barrier | Kind::EventsWait);
        let earlier = if queue.flags & OUT_OF_ORDER == 0 || (joins && handles.is_empty()) {
            queue.all
        } else {
            queue.barrier
        };
        let mut follows = waits.iter().fold(earlier, |set, wait| set | wait.follows);

        let launch = self.stamp.launch(1, [self.times.into(), self.clock.into(), (step as u32).into()]);
        let copy = Memcpy { to: self.times.ptr().wrapping_add(step).cast(), from: self.clock.raw(), size: 4 };
        let upload = Memcpy { from: self.pageable.uploads[step].as_ptr().cast(), ..copy };
        let download = Memcpy { to: self.pageable.downloads[step].as_ptr().cast(), ..copy };
        let command: &dyn Command = match kind {
            Kind::Launch => &launch,
            Kind::Copy => &copy,
            Kind::Upload => &upload,
            Kind::Download => &download,
            Kind::Replay => &self.graphs[step],
            Kind::HostTask => &self.tasks[step],
            Kind::Barrier => &Barrier,
            Kind::EventsWait => &EventsWait,
        };
        let event = match wants_event {
            true => Some(queue.queue.event(command, &handles)),
            false => {
                queue.queue.after(command, &handles);
                None
            }
        };
        if !joins {
            self.work.push((step, kind, follows));
            follows |= 1 << step;
        }
        queue.all |= follows;
        queue.barrier |= if kind == Kind::Barrier { follows } else { 0 };
        self.events.extend(event.map(|event| ModelEvent { event, follows, step }));
        self.gates.extend(gate.map(|gate| (step, gate, false)));
    }

    /// Opens the gates of the steps up to `last`.
    fn open_gates(&mut self, last: usize) -> Result<(), TestCaseError> {
        for (step, gate, _) in self.gates.iter().filter(|(step, _, open)| *step <= last && !*open) {
            prop_assert_eq!(self.time(*step), NEVER, "step {} ran before its gate was opened", step);
            gate.open();
        }
        self.gates.iter_mut().for_each(|(step, _, open)| *open |= *step <= last);
        Ok(())
    }

    fn assert_ran(&self, work: Set) -> Result<(), TestCaseError> {
        for step in members(work) {
            prop_assert_ne!(self.time(step), NEVER, "step {} has not run", step);
        }
        Ok(())
    }

    fn step(&mut self, number: usize, step: &Step) -> Result<(), TestCaseError> {
        match *step {
            Step::Submit { queue, kind, ref waits, gated, event } => {
                self.submit(number, queue, kind, waits, gated, event)
            }
            Step::DropEvent(_) | Step::Wait(_) if self.events.is_empty() => {}
            // Mostly the newest, as that is what decides whether a barrier's event is ever signalled.
            Step::DropEvent(event) => {
                drop(self.events.remove(event.index(2 * self.events.len()).min(self.events.len() - 1)))
            }
            Step::Wait(event) => {
                self.open_gates(event.get(&self.events).step)?;
                let ModelEvent { event, follows, step } = event.get(&self.events);
                prop_assert!(
                    eventually(|| event.is_complete()),
                    "the event of step {} waits for later work",
                    step
                );
                self.assert_ran(*follows)?;
            }
            Step::Finish(queue) => {
                self.open_gates(number)?;
                queue.get(&self.queues).queue.finish();
                self.assert_ran(queue.get(&self.queues).all)?;
            }
            Step::ExportQueue(queue) => _ = native_list(&queue.get(&self.queues).queue),
            Step::ReplaceQueue(queue) => {
                // Releasing a queue whose list was exported waits for it.
                self.open_gates(number)?;
                let queue = queue.get_mut(&mut self.queues);
                *queue =
                    ModelQueue { queue: self.t.queue(queue.flags), flags: queue.flags, barrier: 0, all: 0 };
            }
        }
        Ok(())
    }

    fn check_order(&self) -> Result<(), TestCaseError> {
        for &(step, kind, follows) in &self.work {
            self.assert_ran(1 << step)?;
            for &(earlier, earlier_kind, _) in
                self.work.iter().filter(|(earlier, ..)| follows >> earlier & 1 != 0)
            {
                let ticks = matches!(earlier_kind, Kind::Launch | Kind::HostTask | Kind::Replay);
                let can_tell = kind != Kind::Upload || earlier_kind == Kind::HostTask;
                let in_order = !can_tell || self.time(earlier) + u32::from(ticks) <= self.time(step);
                prop_assert!(in_order, "step {} ran before step {}", step, earlier);
            }
        }
        Ok(())
    }
}

/// Draws `count` cases from the device's shuffle seed.
pub fn seeded_runner(t: &Fixture, count: usize) -> TestRunner {
    let config = Config {
        cases: count as u32,
        failure_persistence: None,
        max_shrink_time: 60_000,
        ..Config::default()
    };
    let seed = [t.setup.shuffle.unwrap_or(0) as u8; 32];
    TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &seed))
}

fn check_programs(t: &Fixture, count: usize) {
    let (stamp, times, clock) =
        (t.program(STAMP).kernel("stamp"), t.host(&[NEVER; MAX_STEPS]), t.host(&[0u32]));
    // SAFETY: the clock is aligned, outlives the tasks, and is only ever changed atomically.
    let (ticks, times, clock) = (unsafe { AtomicU32::from_ptr(clock.ptr()) }, &times, &clock);
    let words = || [const { AtomicU32::new(0) }; MAX_STEPS];
    let pageable = &Pageable { uploads: words(), downloads: words() };
    let task = |step| {
        HostTask(Box::new(move || {
            times.set(step, ticks.fetch_add(1, SeqCst));
            pageable.uploads.iter().for_each(|word| _ = word.fetch_max(times.get(step) + 1, SeqCst));
        }))
    };
    let graph = |step: usize| {
        let graph = t.command_buffer(true, false);
        graph.record(&stamp.launch(1, [times.into(), clock.into(), (step as u32).into()]), &[]);
        graph.finalize();
        graph
    };
    let graphs: Vec<_> = (0..MAX_STEPS).map(graph).collect();
    let tasks: Vec<_> = (0..MAX_STEPS).map(task).collect();

    let outcome = seeded_runner(t, count).run(&program(), |(kinds, steps)| {
        (0..MAX_STEPS).for_each(|step| times.set(step, NEVER));
        pageable.downloads.iter().for_each(|word| word.store(NEVER, SeqCst));
        let queues = kinds
            .iter()
            .map(|&flags| ModelQueue { queue: t.queue(flags), flags, barrier: 0, all: 0 })
            .collect();
        let (events, work, gates) = Default::default();
        let mut run = Run {
            t,
            stamp: &stamp,
            times,
            clock,
            tasks: &tasks,
            graphs: &graphs,
            pageable,
            events,
            queues,
            work,
            gates,
        };
        let result = steps.iter().enumerate().try_for_each(|(number, step)| run.step(number, step));
        run.gates.iter().filter(|(.., open)| !open).for_each(|(_, gate, _)| gate.open());
        // SAFETY: the device is alive.
        check(unsafe { Ur.urDeviceWaitExp(t.device) });
        result.and_then(|()| run.check_order())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn shuffled() -> Test {
    test().zeal_only().bed(Bed::Cpu).since(Release::V2026_0).shuffled(11)
}

#[test]
fn required_orders_hold_and_no_event_waits_for_later_work() {
    shuffled().run(|t| check_programs(t, rounds(2000)));
}

#[test]
fn the_same_holds_when_commands_are_held_for_long() {
    shuffled()
        .env("ZEAL_SUBMIT", "auto")
        .env("ZEAL_HOLD_US", "20000")
        .run(|t| check_programs(t, rounds(400)));
}

#[test]
fn the_same_holds_with_elision_off() {
    shuffled().env("ZEAL_ELIDE", "0").run(|t| check_programs(t, rounds(200)));
}
