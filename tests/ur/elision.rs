//! What the driver is asked to do, counted while the device is held so that every wait is still pending.

use test_support::*;

use crate::commands::*;

const WAIT: &str = "zeCommandListAppendWaitOnEvents";
const BARRIER: &str = "zeCommandListAppendBarrier";

/// Runs `round` until it is warm, then gives `count`'s measure of `rounds` more with the device held.
fn measure(
    t: &Fixture,
    queues: &[&Queue],
    rounds: u64,
    mut round: impl FnMut(),
    count: impl FnOnce(&mut dyn FnMut()) -> u64,
) -> u64 {
    let finish = || queues.iter().for_each(|queue| queue.finish());
    let held = t.hold();
    (0..8).for_each(|_| round());
    drop(held);
    finish();
    let held = t.hold();
    let counted = count(&mut || (0..rounds).for_each(|_| round()));
    drop(held);
    finish();
    counted
}

#[test]
fn a_barrier_on_its_own_queues_events_is_free_or_one_signal() {
    counted().run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        drop([(); 3].map(|()| queue.event(&launch, &[])));
        let held = t.hold();
        let (first, second) = (queue.event(&launch, &[]), queue.event(&launch, &[]));
        assert_eq!(t.calls(|| queue.after(&Barrier, &[&first, &second])), 0);
        assert_eq!(t.calls(|| queue.submit(&Barrier)), 0);
        let mut barrier = None;
        assert_eq!(t.calls(|| barrier = Some(queue.event(&Barrier, &[&second]))), 1);
        assert!(!barrier.unwrap().is_complete());
        drop(held);
    });
}

#[test]
fn a_warm_launch_is_one_driver_call_and_no_allocation() {
    for release in [Release::V2025_3, Release::V2026_2] {
        counted().release(release).run(|t| {
            const LAUNCHES: u64 = 1280;
            let data = t.device_memory(1);
            let launch = t.affine(&data, &data, 2, 3);
            for (flags, with_event) in
                [(IN_ORDER, false), (IN_ORDER, true), (OUT_OF_ORDER, false), (OUT_OF_ORDER, true)]
            {
                let queue = t.queue(flags);
                let round =
                    || if with_event { drop(queue.event(&launch, &[])) } else { queue.submit(&launch) };
                let mut allocations = 0;
                let calls = measure(t, &[&queue], LAUNCHES, round, |work| {
                    t.calls(|| allocations = t.allocations(work))
                });
                assert!(
                    (LAUNCHES..=LAUNCHES + 2 * LAUNCHES / 64).contains(&calls),
                    "{calls} calls, flags {flags}"
                );
                assert_eq!(allocations, 0, "flags {flags}");
            }
        });
    }
}

#[test]
fn a_hand_off_between_streams_sends_no_wait_of_its_own() {
    counted().run(|t| {
        let (first, second, launch) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.empty());
        let round = || {
            drop(first.event(&launch, &[]));
            drop(second.event(&Barrier, &[&first.event(&Barrier, &[])]));
            drop(second.event(&launch, &[]));
        };
        let queues = [&first, &second];
        assert_eq!(measure(t, &queues, 20, round, |work| t.calls_to(WAIT, work)), 0);
        assert_eq!(measure(t, &queues, 20, round, |work| t.calls_to(BARRIER, work)), 20);
        assert_eq!(measure(t, &queues, 20, round, |work| t.count("wait_events", work)), 20);
    });
}

#[test]
fn waits_that_are_implied_or_complete_are_dropped() {
    counted().run(|t| {
        let (first, second, launch) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.empty());
        let complete = first.event(&launch, &[]);
        first.event(&launch, &[]).wait();
        let held = t.hold();
        let passed = |waits: &[&Event]| t.count("wait_events", || second.after(&launch, waits));
        assert_eq!(passed(&[&complete]), 0);
        let [early, middle, late] = [(); 3].map(|()| first.event(&launch, &[]));
        assert_eq!(passed(&[&middle, &early, &middle]), 1);
        assert_eq!(passed(&[&early]), 0);
        assert_eq!(passed(&[&late]), 1);
        drop(held);
    });
}

#[test]
fn a_foreign_wait_is_appended_at_once_every_time() {
    counted().run(|t| {
        for flags in QUEUE_KINDS {
            let (gate, queue) = (Gate::new(t), t.queue(flags));
            gate.open();
            for _ in 0..2 {
                queue.finish();
                assert_eq!(t.count("wait_events", || queue.after(&Barrier, &[&gate.event])), 1);
            }
            queue.finish();
        }
    });
}

#[test]
fn an_out_of_order_chain_passes_no_wait() {
    counted().run(|t| {
        let (queue, launch) = (t.queue(OUT_OF_ORDER), t.empty());
        let mut previous = queue.event(&launch, &[]);
        let round = || previous = queue.event(&launch, &[&previous]);
        assert_eq!(measure(t, &[&queue], 100, round, |work| t.count("wait_events", work)), 0);
    });
}

#[test]
fn out_of_order_barriers_submit_nothing() {
    counted().run(|t| {
        let (queue, launch) = (t.queue(OUT_OF_ORDER), t.empty());
        let appends = |work: &mut dyn FnMut()| {
            let all = || [LAUNCH, BARRIER, WAIT].map(|name| t.control.calls(Some(name))).iter().sum::<u64>();
            let before = all();
            work();
            all() - before
        };
        for (launch_event, barrier_event) in [(true, true), (true, false), (false, true), (false, false)] {
            let submit = |command: &dyn Command, event| {
                if event { drop(queue.event(command, &[])) } else { queue.submit(command) }
            };
            let round = || {
                submit(&launch, launch_event);
                submit(&Barrier, barrier_event);
            };
            assert!(measure(t, &[&queue], 20, round, appends) <= 2 * 20, "{launch_event} {barrier_event}");
        }
        let fork_and_join = || {
            (0..3).for_each(|_| drop(queue.event(&launch, &[])));
            drop(queue.event(&Barrier, &[]));
        };
        assert_eq!(measure(t, &[&queue], 20, fork_and_join, appends), 3 * 20);

        // SYCL keeps the last barrier's event, and programs name it as a dependency.
        let mut last = queue.event(&Barrier, &[]);
        let with_the_event_kept = || {
            (0..3).for_each(|_| drop(queue.event(&launch, &[&last])));
            last = queue.event(&Barrier, &[]);
        };
        assert_eq!(measure(t, &[&queue], 20, with_the_event_kept, appends), 3 * 20);
        assert!(last.is_complete());
    });
}

#[test]
fn finish_asks_the_driver_only_after_new_work() {
    counted().run(|t| {
        let queue = t.queue(IN_ORDER);
        queue.event(&t.empty(), &[]).wait();
        // An event's wait does not print the device's output, so this one is still needed.
        assert!(t.calls_to("zeCommandListHostSynchronize", || queue.finish()) > 0);
        assert_eq!(t.calls(|| queue.finish()), 0);
        native_list(&queue);
        assert!(t.calls(|| queue.finish()) > 0);
    });
}

#[test]
fn completion_is_remembered() {
    counted().run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        let (early, late) = (queue.event(&launch, &[]), queue.event(&launch, &[]));
        late.wait();
        assert_eq!(t.calls(|| assert!(early.is_complete() && late.is_complete())), 0);
    });
}

#[test]
fn a_released_queues_list_serves_the_next() {
    counted().run(|t| {
        drop(t.queue(IN_ORDER));
        assert_eq!(t.calls(|| drop(t.queue(IN_ORDER))), 0);
    });
}

#[test]
fn a_batched_queue_submits_once_for_many_commands_and_never_blocks() {
    counted().run(|t| {
        let (queue, data) = (t.queue(BATCHED), t.host(&[0]));
        let (add, held) = (t.add(&data, 1), t.hold());
        let submissions = t.calls_to(APPEND_LISTS, || {
            (0..2000).for_each(|_| queue.submit(&add));
        });
        assert!((2..=2000 / 64).contains(&submissions), "{submissions}");
        drop(held);
        queue.finish();
        t.assert_data(&data, &[2000]);
        assert!(t.control.calls(Some("zeCommandListCreate")) <= 1 + submissions);
    });
}

#[test]
fn a_timing_tag_is_one_append_and_no_clock_query() {
    counted().run(|t| {
        let queue = t.queue(IN_ORDER);
        assert_eq!(measure(t, &[&queue], 10, || drop(queue.event(&Tag, &[])), |work| t.calls(work)), 10);
    });
}

#[test]
fn elision_can_be_turned_off() {
    counted().env("ZEAL_ELIDE", "0").run(|t| {
        let (first, second, launch) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.empty());
        let event = first.event(&launch, &[]);
        event.wait();
        assert_eq!(t.count("wait_events", || first.after(&launch, &[&event, &event])), 2);
        assert_eq!(t.calls_to(WAIT, || second.after(&Barrier, &[&event])), 1);
        second.finish();
        assert!(t.calls(|| second.finish()) > 0);
    });
}

#[test]
fn an_old_driver_gets_pool_events_and_arguments_one_by_one() {
    counted().profile(Profile::Old).run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.shared(&[1]));
        let launch = t.affine(&data, &data, 2, 1);
        let resets = t.calls_to("zeEventHostReset", || {
            for _ in 0..3 {
                assert_eq!(t.calls_to("zeKernelSetArgumentValue", || drop(queue.event(&launch, &[]))), 4);
                queue.finish();
            }
        });
        assert!(resets >= 2, "{resets}");
        t.assert_data(&data, &[15]);
    });
}
