//! What is measured through the UR loader.

use std::ffi::c_void;
use std::fs;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use test_support::*;
use ur_sys::*;

use crate::meter::Meter;

/// Operations in a batch: enough to take in an adapter's periodic work.
pub const BATCH: usize = 1024;
/// Replays in a batch. The no-op device still walks each node.
const REPLAYS: usize = 16;
pub const ITEMS: usize = 1024;
pub const GROUP: usize = 64;

pub struct Scenario {
    pub name: &'static str,
    pub run: fn(&Meter),
    pub is_for_zeal_only: bool,
}

pub const fn scenario(name: &'static str, run: fn(&Meter)) -> Scenario {
    Scenario { name, run, is_for_zeal_only: false }
}

const fn zeal_only(name: &'static str, run: fn(&Meter)) -> Scenario {
    Scenario { name, run, is_for_zeal_only: true }
}

pub const ALL: &[Scenario] = &[
    scenario("launch", |m| launch(m, IN_ORDER)),
    scenario("launch_event", |m| launch_with_event(m, IN_ORDER)),
    scenario("unordered_launch", |m| launch(m, OUT_OF_ORDER)),
    scenario("unordered_launch_event", |m| launch_with_event(m, OUT_OF_ORDER)),
    scenario("batched_launch", |m| launch(m, BATCHED)),
    scenario("barrier", barrier),
    scenario("barrier_event", barrier_with_event),
    scenario("unordered_barrier", unordered_barrier),
    scenario("stream_handoff", stream_handoff),
    scenario("copy", copy),
    scenario("fill", fill),
    scenario("idle_finish", idle_finish),
    scenario("launch_finish", launch_and_finish),
    scenario("create_queue", create_queue),
    scenario("record_10", |m| record(m, 10)),
    scenario("record_10000", |m| record(m, 10_000)),
    scenario("finalize_10", |m| finalize(m, 10)),
    scenario("finalize_10000", |m| finalize(m, 10_000)),
    scenario("branched_10000", |m| branched(m, 10_000)),
    scenario("replay_10", |m| replay(m, 10)),
    scenario("update_10", |m| update(m, 10)),
    scenario("update_10000", |m| update(m, 10_000)),
    scenario("allocate_100", |m| allocate(m, 100)),
    scenario("allocate_100000", |m| allocate(m, 100_000)),
    scenario("allocate_busy", allocate_with_busy_queues),
    scenario("free_beside_100", |m| free_beside_queues(m, 100)),
    scenario("free_beside_1000", |m| free_beside_queues(m, 1000)),
    // Intel's adapters wait for a queue's work as it is released, and the device is held.
    zeal_only("drop_queue_100", |m| drop_queue_beside_others(m, 100)),
    zeal_only("drop_queue_1000", |m| drop_queue_beside_others(m, 1000)),
    scenario("kernels_100", |m| many_kernels(m, 100)),
    scenario("events_1000", |m| many_events(m, 1000)),
    scenario("queues_40", |m| many_queues(m, 40)),
    scenario("two_threads", |m| two_threads(&m.without_calls())),
    scenario("start", start),
];

/// A loaded adapter, and two arrays to work on.
pub struct Bench {
    pub arrays: [Usm<u32>; 2],
    pub t: Fixture,
}

impl Bench {
    pub fn new() -> Self {
        let t = Fixture::new();
        Self { arrays: [t.device_memory(ITEMS), t.device_memory(ITEMS)], t }
    }

    /// Two launches of a four-argument kernel that differ in every argument, to be used in turn.
    fn launches(&self) -> [Launch; 2] {
        let kernel = self.t.ready_program().kernel("affine");
        [0, 1].map(|turn| {
            let (to, from, number) = (&self.arrays[turn], &self.arrays[1 - turn], turn as u32);
            kernel.launch(ITEMS, [to.into(), from.into(), (number + 2).into(), number.into()]).local(&[GROUP])
        })
    }

    /// A command buffer of `nodes` launches in a chain, not yet finalized, and its first command.
    fn recorded(
        &self,
        nodes: usize,
        updatable: bool,
    ) -> (CommandBuffer, ur_exp_command_buffer_command_handle_t) {
        let (graph, launches) = (self.t.command_buffer(true, updatable), self.launches());
        let mut first = null_mut();
        for node in 0..nodes {
            match node {
                0 if updatable => first = graph.record_updatable(&launches[0], &[]).1,
                _ => _ = graph.record(&launches[node % 2], &[]),
            }
        }
        (graph, first)
    }
}

// `Queue`'s own methods collect their wait lists on the heap, which would be counted.

#[inline(always)]
fn submit(queue: &Queue, command: &impl Command, waits: &[ur_event_handle_t]) {
    // SAFETY: the handles are alive.
    check(unsafe { command.enqueue(queue.raw(), waits, null_mut()) });
}

#[inline(always)]
fn event(queue: &Queue, command: &impl Command, waits: &[ur_event_handle_t]) -> Event {
    // SAFETY: the handles are alive, and the output is valid.
    Event::create(|out| unsafe { command.enqueue(queue.raw(), waits, out) })
}

/// Measures an operation, which is given its number in the batch. The queues are idle as a batch begins.
fn repeat(meter: &Meter, queues: &[Queue], mut operation: impl FnMut(usize)) {
    let finish = || queues.iter().for_each(Queue::finish);
    meter.batches(BATCH, finish, |()| (0..BATCH).for_each(&mut operation));
    finish();
}

/// Measures an operation that is given one queue, and the launch whose turn it is.
fn on_queue(meter: &Meter, flags: ur_queue_flags_t, mut operation: impl FnMut(&Queue, &Launch)) {
    let bench = Bench::new();
    let (queues, launches) = ([bench.t.queue(flags)], bench.launches());
    repeat(meter, &queues, |i| operation(&queues[0], &launches[i % 2]));
}

fn launch(meter: &Meter, flags: ur_queue_flags_t) {
    on_queue(meter, flags, |queue, launch| submit(queue, launch, &[]));
}

/// The event's release is part of the operation.
fn launch_with_event(meter: &Meter, flags: ur_queue_flags_t) {
    on_queue(meter, flags, |queue, launch| drop(event(queue, launch, &[])));
}

fn launch_and_finish(meter: &Meter) {
    on_queue(meter, IN_ORDER, |queue, launch| {
        submit(queue, launch, &[]);
        queue.finish();
    });
}

fn idle_finish(meter: &Meter) {
    on_queue(meter, IN_ORDER, |queue, _| queue.finish());
}

/// A launch and a barrier.
fn unordered_barrier(meter: &Meter) {
    on_queue(meter, OUT_OF_ORDER, |queue, launch| {
        submit(queue, launch, &[]);
        drop(event(queue, &Barrier, &[]));
    });
}

fn barrier(meter: &Meter) {
    after_own_event(meter, |queue, waits| submit(queue, &Barrier, waits));
}

fn barrier_with_event(meter: &Meter) {
    after_own_event(meter, |queue, waits| drop(event(queue, &Barrier, waits)));
}

/// Measures an operation that waits on an event of its own queue, which nobody has seen complete.
fn after_own_event(meter: &Meter, operation: impl Fn(&Queue, &[ur_event_handle_t])) {
    let bench = Bench::new();
    let (queue, [launch, _]) = (bench.t.queue(IN_ORDER), bench.launches());
    let launched = || event(&queue, &launch, &[]);
    meter.batches(BATCH, launched, |launched| (0..BATCH).for_each(|_| operation(&queue, &[launched.raw()])));
    queue.finish();
}

/// A launch and a barrier on one queue, and a barrier on that and a launch on another.
fn stream_handoff(meter: &Meter) {
    let bench = Bench::new();
    let (queues, launches) = ([IN_ORDER; 2].map(|flags| bench.t.queue(flags)), bench.launches());
    repeat(meter, &queues, |_| {
        submit(&queues[0], &launches[0], &[]);
        let recorded = event(&queues[0], &Barrier, &[]);
        submit(&queues[1], &Barrier, &[recorded.raw()]);
        submit(&queues[1], &launches[1], &[]);
    });
}

fn copy(meter: &Meter) {
    transfer(meter, |[to, from]| Memcpy::new(to, from));
}

fn fill(meter: &Meter) {
    transfer(meter, |[to, _]| Fill::new(to, 7));
}

fn transfer<C: Command>(meter: &Meter, describe: impl FnOnce(&[Usm<u32>; 2]) -> C) {
    let bench = Bench::new();
    let (queues, command) = ([bench.t.queue(IN_ORDER)], describe(&bench.arrays));
    repeat(meter, &queues, |_| submit(&queues[0], &command, &[]));
}

/// Creation, one launch and release: an adapter may put off the real work until the first command.
fn create_queue(meter: &Meter) {
    let bench = Bench::new();
    let launches = bench.launches();
    repeat(meter, &[], |i| submit(&bench.t.queue(IN_ORDER), &launches[i % 2], &[]));
}

/// For each node.
fn record(meter: &Meter, nodes: usize) {
    let bench = Bench::new();
    let launches = bench.launches();
    let empty = || bench.t.command_buffer(true, false);
    meter.batches(nodes, empty, |graph| {
        (0..nodes).for_each(|node| _ = graph.record(&launches[node % 2], &[]))
    });
}

/// For the whole buffer.
fn finalize(meter: &Meter, nodes: usize) {
    let bench = Bench::new();
    meter.batches(1, || bench.recorded(nodes, false).0, |graph| graph.finalize());
}

/// For each node of an out-of-order buffer with two branches: its recording, and its share of finalizing.
fn branched(meter: &Meter, nodes: usize) {
    let bench = Bench::new();
    let launches = bench.launches();
    meter.batches(
        nodes,
        || bench.t.command_buffer(false, false),
        |graph| {
            let mut ends = [None; 2];
            for branch in (0..nodes).map(|node| node % 2) {
                ends[branch] = Some(graph.record(&launches[branch], ends[branch].as_slice()));
            }
            graph.finalize();
        },
    );
}

fn replay(meter: &Meter, nodes: usize) {
    let bench = Bench::new();
    let (queue, (graph, _)) = (bench.t.queue(IN_ORDER), bench.recorded(nodes, false));
    graph.finalize();
    meter.batches(REPLAYS, || queue.finish(), |()| (0..REPLAYS).for_each(|_| submit(&queue, &graph, &[])));
    queue.finish();
}

/// A new value for one argument of one node, and a replay: an adapter may put off the work until then.
fn update(meter: &Meter, nodes: usize) {
    const OFFSET_ARGUMENT: u32 = 3;
    let bench = Bench::new();
    let (queue, (graph, command)) = (bench.t.queue(IN_ORDER), bench.recorded(nodes, true));
    graph.finalize();
    let update_and_replay = |value: u32| {
        check(update_value(&graph, command, OFFSET_ARGUMENT, value));
        submit(&queue, &graph, &[]);
    };
    meter.batches(REPLAYS, || queue.finish(), |()| (0..REPLAYS as u32).for_each(update_and_replay));
    queue.finish();
}

#[inline(always)]
fn allocate_and_free(t: &Fixture, size: usize) {
    let context = t.raw();
    // SAFETY: the handles are alive, and the block is freed once.
    unsafe {
        let block: *mut c_void =
            out(|out| Ur.urUSMDeviceAlloc(context, t.device, null(), null_mut(), size, out));
        check(Ur.urUSMFree(context, block));
    }
}

/// An allocation and its free, beside `live` others.
fn allocate(meter: &Meter, live: usize) {
    const SIZE: usize = 256;
    let t = Fixture::new();
    let _live: Vec<Usm<u8>> = (0..live).map(|_| t.device_memory(SIZE)).collect();
    repeat(meter, &[], |_| allocate_and_free(&t, SIZE));
}

/// A launch on the next of four queues, which are never waited for, then an allocation and its free.
fn allocate_with_busy_queues(meter: &Meter) {
    const SIZE: usize = 64 << 10;
    let bench = Bench::new();
    let (queues, launches) = ([IN_ORDER; 4].map(|flags| bench.t.queue(flags)), bench.launches());
    let before = Control.counter("live_bytes");
    repeat(meter, &[], |i| {
        submit(&queues[i % 4], &launches[i % 2], &[]);
        allocate_and_free(&bench.t, SIZE);
    });
    meter.note_natively("kibibytes", (Control.counter("live_bytes") - before) as f64 / 1024.0);
    queues.iter().for_each(Queue::finish);
}

/// An allocation and its free, beside `count` queues that each have a launch pending.
fn free_beside_queues(meter: &Meter, count: usize) {
    const SIZE: usize = 256;
    let bench = Bench::new();
    let (queues, [launch, _]): (Vec<_>, _) =
        ((0..count).map(|_| bench.t.queue(IN_ORDER)).collect(), bench.launches());
    let make_busy = || {
        queues.iter().for_each(Queue::finish);
        let held = bench.t.hold();
        queues.iter().for_each(|queue| submit(queue, &launch, &[]));
        held
    };
    meter.batches(BATCH, make_busy, |_| (0..BATCH).for_each(|_| allocate_and_free(&bench.t, SIZE)));
    queues.iter().for_each(Queue::finish);
}

/// Creation, one launch and release, while `count` to twice as many released queues still have theirs pending.
fn drop_queue_beside_others(meter: &Meter, count: usize) {
    let bench = Bench::new();
    let [launch, _] = bench.launches();
    let drop_queues = || (0..count).for_each(|_| submit(&bench.t.queue(IN_ORDER), &launch, &[]));
    let make_busy = || {
        bench.t.settle();
        let held = bench.t.hold();
        drop_queues();
        held
    };
    meter.batches(count, make_busy, |_| drop_queues());
}

fn many_kernels(meter: &Meter, count: usize) {
    let bench = Bench::new();
    let queues = [bench.t.queue(IN_ORDER)];
    let launches: Vec<_> = (0..count).map(|_| bench.launches()).collect();
    repeat(meter, &queues, |i| submit(&queues[0], &launches[i % count][i / count % 2], &[]));
}

/// A launch whose event takes the place of the oldest of `count`.
fn many_events(meter: &Meter, count: usize) {
    let bench = Bench::new();
    let (queues, launches) = ([bench.t.queue(IN_ORDER)], bench.launches());
    let mut live: Vec<_> = (0..count).map(|_| event(&queues[0], &launches[0], &[])).collect();
    repeat(meter, &queues, |i| live[i % count] = event(&queues[0], &launches[i % 2], &[]));
}

fn many_queues(meter: &Meter, count: usize) {
    let bench = Bench::new();
    let (queues, launches): (Vec<_>, _) =
        ((0..count).map(|_| bench.t.queue(IN_ORDER)).collect(), bench.launches());
    repeat(meter, &queues, |i| submit(&queues[i % count], &launches[i % 2], &[]));
}

/// One thread's launch, while another launches on a queue of its own.
fn two_threads(meter: &Meter) {
    let (bench, done) = (Bench::new(), AtomicBool::new(false));
    let [(queue, launches), (other_queue, other_launches)] =
        [IN_ORDER; 2].map(|flags| (bench.t.queue(flags), bench.launches()));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                (0..BATCH).for_each(|i| submit(&other_queue, &other_launches[i % 2], &[]));
                other_queue.finish();
            }
        });
        repeat(meter, std::slice::from_ref(&queue), |i| submit(&queue, &launches[i % 2], &[]));
        done.store(true, Relaxed);
    });
}

/// From loading the UR loader to the end of the first launch.
fn start(meter: &Meter) {
    let _running = meter.once(|| {
        let bench = Bench::new();
        let queue = bench.t.queue(IN_ORDER);
        submit(&queue, &bench.launches()[0], &[]);
        queue.finish();
        (queue, bench)
    });
    let status = fs::read_to_string("/proc/self/status").expect("Linux describes each process");
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    meter.note_natively("kibibytes", resident.and_then(|size| size.parse().ok()).expect("it has a size"));
}
