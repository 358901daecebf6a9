//! Replays: their order, their cost in driver calls, and the ring of copies.

use std::thread;

use super::*;

/// Two branches between a first and a last launch. A replay makes `x` into `5 * (x + 1)`.
struct Diamond {
    graph: CommandBuffer,
    /// Host memory: Intel's driver migrates shared memory with a copy, and waits for that.
    arrays: [Usm<u32>; 3],
}

impl Diamond {
    const KERNELS: u64 = 4;

    fn new(t: &Context, in_order: bool) -> Self {
        const SUM: &str =
            "kernel void sum(global uint *to, global uint *a, global uint *b) { *to = *a + *b; }";
        let (graph, arrays) = (t.command_buffer(in_order, false), [0; 3].map(|value| t.host(&[value])));
        let [x, left, right] = &arrays;
        let top = graph.record(&t.add(x, 1), &[]);
        let sides =
            [(left, 2), (right, 3)].map(|(to, factor)| graph.record(&t.affine(to, x, factor, 0), &[top]));
        let sum = t.program(SUM).kernel("sum").launch(1, [x.into(), left.into(), right.into()]);
        graph.record(&sum, &[top, sides[0], sides[1]]);
        graph.finalize();
        Self { graph, arrays }
    }

    #[track_caller]
    fn assert_ran(&self, t: &Fixture, replays: u64) {
        t.assert_data(&self.arrays[0], &[(0..replays).fold(0u32, |x, _| (x + 1).wrapping_mul(5))]);
    }
}

#[test]
fn a_graph_that_adds_one_counts_its_replays_on_one_queue_and_on_two() {
    const REPLAYS: usize = 13;
    zeal().shuffled(5).run(|t| {
        for (in_order, kinds) in ORDERS.into_iter().flat_map(|order| [1, 2].map(|count| (order, count))) {
            for flags in QUEUE_KINDS {
                let (queues, data) = ([flags, IN_ORDER].map(|flags| t.queue(flags)), t.shared(&[0; 4]));
                let old = t.shared(&[0; 4]);
                // Replays that overlapped would read the same value, and lose a count.
                let graph = chain(t, in_order, &[&t.copy(&old, &data), &t.affine(&data, &old, 1, 1)]);
                (0..REPLAYS).for_each(|replay| queues[replay % kinds].submit(&graph));
                queues.iter().for_each(Queue::finish);
                t.assert_data(&data, &[REPLAYS as u32; 4]);
            }
        }
    });
}

#[test]
fn the_events_of_sync_points_are_reset_between_replays() {
    zeal().shuffled(6).run(|t| {
        let (queue, diamond) = (t.queue(IN_ORDER), Diamond::new(t, false));
        (0..6).for_each(|_| run(&queue, &diamond.graph));
        (0..10).for_each(|_| queue.submit(&diamond.graph));
        queue.finish();
        diamond.assert_ran(t, 16);
    });
}

#[test]
fn three_replays_return_while_the_device_is_held_and_none_is_lost() {
    zeal().run(|t| {
        for (in_order, flags) in ORDERS.into_iter().flat_map(|order| QUEUE_KINDS.map(|flags| (order, flags)))
        {
            let (queue, diamond) = (t.queue(flags), Diamond::new(t, in_order));
            let reached = t.count("kernels", || {
                let held = t.hold();
                let events = [(); 3].map(|()| queue.event(&diamond.graph, &[]));
                assert!(!events.iter().any(Event::is_complete));
                drop(held);
                queue.finish();
            });
            assert_eq!(reached, 3 * Diamond::KERNELS);
            diamond.assert_ran(t, 3);
        }
    });
}

#[test]
fn a_replay_keeps_its_place_among_commands_on_every_kind_of_queue() {
    zeal().shuffled(7).run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, other, data) = (t.queue(flags), t.queue(BATCHED), t.shared(&[0; 4]));
            let digit = |digit| t.affine(&data, &data, 10, digit);
            let (graph, empty) = (chain(t, false, &[&digit(2)]), chain(t, true, &[]));
            let replayed = queue.event(&graph, &[&other.event(&digit(1), &[])]);
            let third = other.event(&digit(3), &[&queue.event(&empty, &[&replayed])]);
            queue.after(&Barrier, &[&third]);
            queue.submit(&graph);
            queue.submit(&Barrier);
            queue.event(&digit(4), &[]).wait();
            t.assert_data(&data, &[12324; 4]);
            let kind: ur_command_t = info(|size, value, written| {
                ur!(urEventGetInfo(replayed.raw(), UR_EVENT_INFO_COMMAND_TYPE, size, value, written))
            });
            assert_eq!(kind, UR_COMMAND_ENQUEUE_COMMAND_BUFFER_EXP);
        }
    });
}

#[test]
fn a_replay_is_timed_on_a_profiling_queue() {
    zeal().data().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, data) = (t.queue(flags | PROFILING), t.shared(&[0; 4]));
            let graph = chain(t, true, &[&t.add(&data, 1), &t.add(&data, 1)]);
            let before = queue.event(&t.empty(), &[]);
            let replayed = queue.event(&graph, &[&before]);
            let later = queue.event(&t.empty(), &[&replayed]);
            let (start, end) = (UR_PROFILING_INFO_COMMAND_START, UR_PROFILING_INFO_COMMAND_END);
            later.wait();
            let submitted = replayed.time(UR_PROFILING_INFO_COMMAND_SUBMIT);
            assert!(submitted <= replayed.time(start) && replayed.time(start) < replayed.time(end));
        }
    });
}

#[test]
fn a_replay_is_one_append_whatever_its_size() {
    counted().noop().run(|t| {
        for (flags, nodes) in QUEUE_KINDS.into_iter().flat_map(|flags| [(flags, 10), (flags, 1000)]) {
            let (queue, launch) = (t.queue(flags), t.empty());
            let graph = chain(t, true, &vec![&launch as &dyn Record; nodes]);
            (0..3).for_each(|_| run(&queue, &graph));
            let (mut calls, mut allocations) = (0, 0);
            let replay = || allocations = t.allocations(|| queue.submit(&graph));
            assert_eq!(t.calls_to(APPEND_LISTS, || calls = t.calls(replay)), 1);
            assert_eq!((calls, allocations), (1, 0), "{flags:#x}");
        }
    });
}

#[test]
fn only_edges_that_nothing_implies_cost_an_event() {
    counted().run(|t| {
        let launch = t.empty();
        let cost = |in_order, edges: &[&[SyncPoint]]| {
            let (graph, mut waits) = (t.command_buffer(in_order, false), 0);
            let record = || {
                edges.iter().for_each(|edges| _ = graph.record(&launch, edges));
                graph.finalize();
            };
            (t.count("live:event", || waits = t.count("wait_events", record)), waits)
        };
        let diamond: &[&[SyncPoint]] = &[&[], &[0], &[0], &[0, 1, 2]];
        assert_eq!(cost(true, diamond), (0, 0));
        assert_eq!(cost(false, diamond), (3, 4));
        assert_eq!(
            cost(false, &[&[], &[0], &[0, 1], &[1, 2, 0]]),
            (0, 0),
            "a chain needs only an in-order list"
        );
    });
}

#[test]
fn independent_branches_overlap() {
    // The first kernel ends only once the second has run.
    with_lists().bed(Bed::Cpu).unshuffled().run(|t| {
        let (queue, graph, flag) = (t.queue(IN_ORDER), t.command_buffer(false, false), t.host(&[0]));
        graph.record(&t.spin(&flag), &[]);
        graph.record(&Fill::new(&flag, 1), &[]);
        graph.finalize();
        run(&queue, &graph);
        assert_eq!(flag.get(0), 1);
    });
}

#[test]
fn copies_are_made_only_when_needed_and_a_full_ring_waits_with_no_lock_held() {
    counted().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
        let (graph, handle) = updatable(t, &t.add(&data, 1));
        let made = |work: &dyn Fn()| t.calls_to("zeCommandListCreate", work);
        assert_eq!(made(&|| (0..6).for_each(|_| run(&queue, &graph))), 0);

        let held = t.hold();
        assert_eq!(made(&|| (0..RING).for_each(|_| queue.submit(&graph))), RING - 1);
        thread::scope(|scope| {
            let calls = t.control.calls(None);
            scope.spawn(|| queue.submit(&graph));
            assert!(eventually(|| t.control.calls(None) > calls + 50), "it did not wait");
            queue.submit(&t.add(&data, 1000));
            update(&graph, argument(handle, 1, 100u32));
            drop(held);
        });
        assert_eq!(made(&|| (0..9).for_each(|_| queue.submit(&graph))), 0);
        queue.finish();
        assert_eq!(data.to_vec(), [6 + RING as u32 + 1000 + 10 * 100; 4]);
    });
}

#[test]
fn more_replays_than_lists_can_wait_for_the_caller() {
    zeal().timeout(std::time::Duration::from_secs(30)).run(|t| {
        let (queue, diamond, gate) = (t.queue(IN_ORDER), Diamond::new(t, false), Gate::new(t));
        let reached = t.count("kernels", || {
            queue.after(&Barrier, &[&gate.event]);
            (0..3 * RING).for_each(|_| queue.submit(&diamond.graph));
            gate.open();
            (0..2 * RING).for_each(|_| queue.submit(&diamond.graph));
            queue.finish();
        });
        assert_eq!(reached, 5 * RING * Diamond::KERNELS);
        diamond.assert_ran(t, 5 * RING);
    });
}

#[test]
fn threads_replay_and_update_one_buffer() {
    zeal().run(|t| {
        let (data, replays) = (t.shared(&[0; 4]), rounds(200));
        let (graph, handle) = updatable(t, &t.add(&data, 1));
        thread::scope(|scope| {
            for flags in [IN_ORDER, BATCHED, OUT_OF_ORDER] {
                let graph = &graph;
                scope.spawn(move || {
                    let queue = t.queue(flags);
                    (0..replays).for_each(|_| queue.submit(graph));
                    queue.finish();
                });
            }
            (0..replays).for_each(|_| update(&graph, argument(handle, 1, 1u32)));
        });
        t.assert_data(&data, &[3 * replays as u32; 4]);
    });
}

/// The mock's device memory is the process's own, so the resident set counts both kinds.
#[test]
fn a_copy_takes_little_memory_for_each_launch() {
    const LAUNCHES: usize = 4000;
    let output = zeal().bed(Bed::Intel).output(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0; 4]));
        let launch = t.affine(&data, &data, 1, 1);
        run(&queue, &chain(t, true, &[&launch]));
        let (empty, held) = (resident_bytes(), t.hold());
        let graph = chain(t, true, &vec![&launch as &dyn Record; LAUNCHES]);
        queue.submit(&graph);
        let one = resident_bytes();
        (1..RING).for_each(|_| queue.submit(&graph));
        let copy = (resident_bytes() - one) / LAUNCHES / (RING as usize - 1);
        drop(held);
        println!(
            "bytes for each launch: {} with one copy, {copy} for each further copy",
            (one - empty) / LAUNCHES
        );
        assert!(copy < 2048);
    });
    output.inspect(|output| println!("{}", output.stdout));
}
