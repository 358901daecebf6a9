//! Orders that must hold, and work that must not be held up.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;

use test_support::*;
use ur_sys::UR_EVENT_INFO_REFERENCE_COUNT;

use crate::commands::*;

#[test]
fn every_lane_waits_for_an_out_of_order_barrier() {
    test().shuffled(1).run(|t| {
        let (queue, source) = (t.queue(OUT_OF_ORDER), t.shared(&[0; 4]));
        let readers = [(); 9].map(|()| t.shared(&[0; 4]));
        queue.submit(&t.slow_set(&source, 7));
        queue.submit(&Barrier);
        readers.iter().for_each(|reader| queue.submit(&t.copy(reader, &source)));
        queue.finish();
        readers.iter().for_each(|reader| t.assert_data(reader, &[7; 4]));
    });
}

#[test]
fn nothing_passes_a_barrier_on_an_unsignalled_native_event() {
    test().run(|t| {
        for flags in QUEUE_KINDS {
            let (gate, queue, launch) = (Gate::new(t), t.queue(flags), t.empty());
            queue.after(&Barrier, &[&gate.event]);
            let events = [(); 6].map(|()| queue.event(&launch, &[]));
            queue.flush();
            t.settle();
            assert!(events.iter().all(|event| !event.is_complete()), "flags {flags}");
            gate.open();
            queue.finish();
            assert!(events.iter().all(Event::is_complete));
        }
    });
}

#[test]
fn an_empty_wait_list_covers_work_that_has_no_event() {
    test().shuffled(2).run(|t| {
        for flags in QUEUE_KINDS {
            for join in [&Barrier as &dyn Command, &EventsWait] {
                let (queue, targets) = (t.queue(flags), [(); 6].map(|()| t.host(&[0])));
                let held = t.hold();
                targets.iter().for_each(|target| queue.submit(&t.set(target, 5)));
                let joined = queue.event(join, &[]);
                assert!(!joined.is_complete());
                drop(held);
                joined.wait();
                targets.iter().for_each(|target| t.assert_data(target, &[5]));
            }
        }
    });
}

#[test]
fn a_barrier_on_another_queues_barrier_sees_its_result() {
    test().shuffled(3).run(|t| {
        for (first, second) in
            QUEUE_KINDS.into_iter().flat_map(|first| QUEUE_KINDS.map(|second| (first, second)))
        {
            let (first, second, data, copy) =
                (t.queue(first), t.queue(second), t.shared(&[0; 4]), t.host(&[0; 4]));
            first.submit(&t.set(&data, 9));
            second.after(&Barrier, &[&first.event(&Barrier, &[])]);
            second.event(&Memcpy::new(&copy, &data), &[]).wait();
            t.assert_data(&copy, &[9; 4]);
        }
    });
}

#[test]
fn a_folded_barriers_event_is_not_delayed_by_later_work() {
    test().run(|t| {
        for flags in QUEUE_KINDS {
            let (gate, first, second, launch) = (Gate::new(t), t.queue(IN_ORDER), t.queue(flags), t.empty());
            let held = t.hold();
            let barrier = second.event(&Barrier, &[&first.event(&launch, &[])]);
            second.after(&launch, &[&gate.event]);
            drop(held);
            barrier.wait();
            gate.open();
            second.finish();
        }
    });
}

#[test]
fn finish_and_the_empty_query_see_a_folded_barrier() {
    test().run(|t| {
        for flags in QUEUE_KINDS {
            let (gate, first, second) = (Gate::new(t), t.queue(IN_ORDER), t.queue(flags));
            let blocked = first.event(&t.empty(), &[&gate.event]);
            second.after(&Barrier, &[&blocked]);
            assert!(!is_empty(&second));
            gate.open();
            second.finish();
            assert!(blocked.is_complete() && is_empty(&second));
            first.finish();
        }
    });
}

#[test]
fn an_independent_branch_finishes_while_another_is_blocked() {
    // Intel's driver puts lists on one engine, where the mock runs them in the order of submission.
    test().bed(Bed::Cpu).run(|t| {
        let (gate, queue, launch) = (Gate::new(t), t.queue(OUT_OF_ORDER), t.empty());
        let blocked = queue.event(&launch, &[&gate.event]);
        let behind = queue.event(&launch, &[&blocked]);
        let free = [(); 12].map(|()| queue.event(&launch, &[]));
        Event::wait_all(&free.each_ref());
        assert!(!blocked.is_complete() && !behind.is_complete());
        gate.open();
        queue.finish();
    });
}

#[test]
fn a_batched_command_needs_no_flush() {
    test().run(|t| {
        let (batched, other, launch) = (t.queue(BATCHED), t.queue(IN_ORDER), t.empty());
        batched.event(&launch, &[]).wait();
        let polled = batched.event(&launch, &[]);
        assert!(eventually(|| polled.is_complete()));
        other.event(&launch, &[&batched.event(&launch, &[])]).wait();
        batched.submit(&launch);
        assert!(eventually(|| is_empty(&batched)));
    });
}

#[test]
fn a_thread_can_submit_to_a_queue_that_another_waits_on() {
    test().run(|t| {
        for flags in QUEUE_KINDS {
            let (gate, queue, launch) = (Gate::new(t), t.queue(flags), t.empty());
            queue.after(&launch, &[&gate.event]);
            thread::scope(|scope| {
                scope.spawn(|| queue.finish());
                t.settle();
                let event = queue.event(&launch, &[]);
                assert!(!is_empty(&queue));
                gate.open();
                event.wait();
            });
            queue.finish();
        }
    });
}

#[test]
fn a_thread_can_submit_the_work_that_ends_anothers_wait() {
    // The kernel ends only once the fill has run beside it, which a shuffling device need not allow.
    test().zeal_only().bed(Bed::Cpu).unshuffled().run(|t| {
        let (queue, flag) = (t.queue(OUT_OF_ORDER), t.host(&[0]));
        let spun = queue.event(&t.spin(&flag), &[]);
        thread::scope(|scope| {
            start_waiting(t, scope, || queue.finish());
            queue.submit(&Fill::new(&flag, 1));
        });
        assert!(spun.is_complete());
        queue.finish();
    });
}

#[test]
fn devices_wait_for_each_other_with_or_without_peer_access() {
    for peer_access in [true, false] {
        test().zeal_only().devices(2, peer_access).shuffled(4).run(|t| {
            for flags in QUEUE_KINDS {
                let (queues, data) = ([0, 1].map(|index| t.queue_on(t.devices[index], flags)), t.host(&[0]));
                let mut previous = queues[0].event(&t.set(&data, 1), &[]);
                for queue in queues.iter().cycle().skip(1).take(5) {
                    queue.after(&Barrier, &[&previous]);
                    previous = queue.event(&t.affine(&data, &data, 2, 1), &[]);
                }
                previous.wait();
                t.assert_data(&data, &[63]);
            }
        });
    }
}

#[test]
fn a_host_task_keeps_its_place_and_may_call_back_into_the_adapter() {
    test().zeal_only().bed(Bed::Cpu).since(Release::V2026_0).run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, other, data, seen) =
                (t.queue(flags), t.queue(IN_ORDER), t.host(&[0]), AtomicU32::new(0));
            let task = HostTask(Box::new(|| {
                seen.store(data.get(0), SeqCst);
                other.event(&t.add(&data, 10), &[]).wait();
            }));
            let done = queue.event(&task, &[&queue.event(&t.set(&data, 3), &[])]);
            queue.event(&t.affine(&data, &data, 2, 0), &[&done]).wait();
            assert_eq!((seen.load(SeqCst), data.get(0)), (3, 26));
        }
    });
}

#[test]
fn serialize_2_makes_every_command_block() {
    test().zeal_only().env("UR_L0_SERIALIZE", "2").run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, data) = (t.queue(flags), t.host(&[0]));
            assert_eq!(t.count("kernels", || queue.submit(&t.slow_set(&data, 4))), 1);
            t.assert_data(&data, &[4]);
            queue.submit(&Fill::new(&data, 6));
            t.assert_data(&data, &[6]);
        }
    });
}

#[test]
fn a_device_wait_covers_every_queue_of_every_context() {
    test().zeal_only().since(Release::V2026_0).run(|t| {
        let second = Context::new(&t.devices);
        let queues = [(&t.context, BATCHED), (&t.context, OUT_OF_ORDER), (&second, IN_ORDER)];
        let work = queues.map(|(context, flags)| (context.queue(flags), context.empty()));
        let reached = t.count("kernels", || {
            work.iter().for_each(|(queue, launch)| queue.submit(launch));
            // SAFETY: the device is alive.
            check(unsafe { Ur.urDeviceWaitExp(t.device) });
        });
        assert_eq!(reached, 3);
    });
}

#[test]
fn the_events_of_many_joins_each_cover_their_own_branches_and_no_later_ones() {
    const JOINS: usize = 20;
    test().zeal_only().run(|t| {
        let (gate, queue) = (Gate::new(t), t.queue(OUT_OF_ORDER));
        let branches = [(); 3].map(|()| t.host(&[0]));
        let held = t.hold();
        let join = |_| {
            branches.iter().for_each(|data| queue.submit(&t.add(data, 1)));
            queue.event(&Barrier, &[])
        };
        let joins: Vec<_> = (0..JOINS).map(join).collect();
        branches.iter().for_each(|data| queue.after(&t.add(data, 1), &[&gate.event]));
        let last = queue.event(&Barrier, &[]);
        drop(held);
        joins.iter().rev().for_each(Event::wait);
        branches.iter().for_each(|data| t.assert_data(data, &[JOINS as u32]));
        let references =
            || info::<u32>(|n, p, r| ur!(urEventGetInfo(last.raw(), UR_EVENT_INFO_REFERENCE_COUNT, n, p, r)));
        let (before_callback, (sender, called)) = (references(), mpsc::channel());
        check(on_complete(&last, move || sender.send(()).unwrap()));
        t.settle();
        assert!(!last.is_complete() && called.try_recv().is_err());
        gate.open();
        called.recv().unwrap();
        queue.finish();
        assert!(last.is_complete());
        // The callback's thread lets go a moment later, and the leak checker must not come first.
        assert!(eventually(|| references() <= before_callback));
    });
}

/// Intel's driver puts all the immediate lists of an engine in one ring, where a wait holds up what follows.
#[test]
fn a_folded_barrier_is_not_delayed_by_another_queues_wait_for_the_host() {
    test().zeal_only().run(|t| {
        let (gate, [first, second, third]) = (Gate::new(t), [(); 3].map(|()| t.queue(IN_ORDER)));
        let (launch, held) = (t.empty(), t.hold());
        let barrier = second.event(&Barrier, &[&first.event(&launch, &[])]);
        third.after(&launch, &[&gate.event]);
        drop(held);
        let passed = eventually(|| barrier.is_complete());
        gate.open();
        third.finish();
        assert!(passed);
    });
}

/// Contexts share that ring too.
#[test]
fn a_folded_barrier_is_not_delayed_by_another_contexts_wait_for_the_host() {
    test().zeal_only().run(|t| {
        let other = Context::new(&t.devices);
        let (gate, gated, [first, second]) =
            (Gate::new(t), t.queue(IN_ORDER), [(); 2].map(|()| other.queue(IN_ORDER)));
        let (ours, theirs, held) = (t.empty(), other.empty(), t.hold());
        let barrier = second.event(&Barrier, &[&first.event(&theirs, &[])]);
        gated.after(&ours, &[&gate.event]);
        drop(held);
        let passed = eventually(|| barrier.is_complete());
        gate.open();
        gated.finish();
        assert!(passed);
    });
}

#[test]
fn neither_a_batch_nor_a_finish_is_delayed_by_a_later_wait_for_the_host() {
    test().zeal_only().run(|t| {
        for flags in QUEUE_KINDS.into_iter().chain([PROFILING]) {
            let (gate, gated, queue, launch) = (Gate::new(t), t.queue(IN_ORDER), t.queue(flags), t.empty());
            let (held, _event) = (t.hold(), queue.event(&launch, &[]));
            gated.after(&launch, &[&gate.event]);
            let finished = thread::scope(|scope| {
                let finish = scope.spawn(|| queue.finish());
                t.settle();
                drop(held);
                let finished = eventually(|| finish.is_finished());
                gate.open();
                finished
            });
            gated.finish();
            assert!(finished, "flags {flags:#x}");
        }
    });
}

/// After a kernel, Intel's driver has the list itself wait for the pool event, which must not be reset meanwhile.
#[test]
fn a_pool_event_is_not_recycled_until_the_next_command_has_run() {
    counted().profile(Profile::Old).run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        (0..200).fold(None, |last, _| {
            let event = queue.event(&launch, &[]);
            assert_ne!(Some(event.raw()), last);
            event.wait();
            Some(event.raw())
        });
    });
}

/// A migration on one thread and an offloaded copy on another deadlock Intel's driver.
#[test]
fn a_queue_keeps_its_order_and_leaves_the_copy_engine_once_there_is_shared_memory() {
    test().zeal_only().shuffled(3).run(|t| {
        let (queues, host, device) =
            (QUEUE_KINDS.map(|flags| t.queue(flags)), t.host(&[1u32; 4]), t.device_memory::<u32>(4));
        let copy = Memcpy { to: device.raw(), from: host.raw(), size: host.size() };
        let offloaded = || t.count("copies", || queues[0].event(&copy, &[]).wait());
        let (before, held) = (offloaded(), t.hold());
        let data = queues.each_ref().map(|_| t.host(&[1u32; 4]));
        let added = [0, 1, 2, 3].map(|at| queues[at].event(&t.add(&data[at], 2), &[]));
        let _shared = t.shared(&[0u32]);
        (0..4).for_each(|at| queues[at].after(&t.affine(&data[at], &data[at], 10, 0), &[&added[at]]));
        drop(held);
        queues.iter().for_each(Queue::finish);
        data.iter().for_each(|data| t.assert_data(data, &[30; 4]));
        if Bed::current() == Bed::Intel {
            assert_eq!([before, offloaded()], [1, 0]);
        }
    });
}
