//! The shapes of program that are replayed, and the limits of what that may cost.

use std::time::Duration;
use std::{fs, thread};

use super::*;

const STEPS: u32 = WARM_STEPS as u32 + 1;

#[test]
fn a_run_is_replayed_with_or_without_events_in_a_few_growing_segments() {
    for mode in ["auto", "pipelined"] {
        replaying().env("ZEAL_SUBMIT", mode).run(|t| {
            for events in [false, true] {
                let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
                let run = run_of(t, &data, 200);
                let step = |_| {
                    if events {
                        drop(with_events(&queue, &run))
                    } else {
                        run.iter().for_each(|it| queue.submit(it))
                    }
                    queue.finish();
                };
                assert_eq!(
                    encoded_in_steady_state(t, step),
                    1,
                    "only the first launch finds the device idle"
                );
                // They have 4, 20, 100 and 75 launches. The markers of a lane with pool events can split them while it learns.
                let most = if mode == "pipelined" && events { 7 } else { 4 };
                assert!((4..=most).contains(&t.calls_to(APPEND_LISTS, || step(0))));
                t.assert_data(&data, &[(STEPS + 1) * sum_to(200)]);
            }
        });
    }
}

#[test]
fn no_kernel_is_lost_or_repeated_on_any_driver() {
    let output = on_any_bed().env("ZEAL_STATS", "1").output(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 100);
        let kernels = t.count("kernels", || {
            for step in 0..40 {
                drop(with_events(&queue, &run));
                if step % 4 == 3 {
                    queue.finish();
                }
            }
        });
        assert_eq!(kernels, 4000);
        t.assert_data(&data, &[40 * sum_to(100)]);
    });
    if let Some(output) = output.filter(|_| Profile::current() != Profile::Old) {
        let row = output.stderr.lines().find_map(|line| line.trim().strip_prefix("launches replayed"));
        let share: f64 = row.and_then(|row| row.trim().split('%').next()?.parse().ok()).expect("a share");
        assert!(share > 50.0, "{output}");
    }
}

#[test]
fn a_replayed_step_allocates_nothing() {
    replaying().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 60);
        let step = |_| {
            drop(with_events(&queue, &run));
            queue.finish();
        };
        encoded_in_steady_state(t, step);
        assert_eq!(t.allocations(|| step(0)), 0);
    });
}

#[test]
fn a_period_that_no_wait_marks_is_found() {
    replaying().noop().run(|t| {
        let (queue, [a, b]) = (t.queue(IN_ORDER), [(); 2].map(|()| t.device_memory::<u32>(1)));
        let swap = [t.copy(&a, &b), t.add(&a, 1), t.copy(&b, &a), t.add(&b, 1), t.empty()];
        let step = |_| swap.iter().cycle().take(500).for_each(|launch| queue.submit(launch));
        assert_eq!(encoded_in_steady_state(t, step), 0);
    });
}

#[test]
fn runs_that_alternate_and_begin_alike_are_all_replayed() {
    replaying().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let (common, endings) = (
            run_of(t, &data, 12),
            [100, 200, 300].map(|from| (from..from + 30).map(|n| t.add(&data, n)).collect::<Vec<_>>()),
        );
        let step = |_| {
            for ending in &endings {
                common.iter().chain(ending).for_each(|launch| queue.submit(launch));
                queue.finish();
            }
        };
        assert_eq!(encoded_in_steady_state(t, step), 3);
        t.assert_data(&data, &[STEPS * (3 * (sum_to(12) + sum_to(29)) + 30 * 600)]);
    });
}

#[test]
fn runs_between_hand_offs_are_replayed_with_their_fills_and_device_copies() {
    replaying().shuffled(8).run(|t| {
        let (queues, total) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]));
        let [filled, copied] = [(); 2].map(|()| t.device_memory::<u32>(1));
        let launches = [
            t.affine(&total, &total, 3, 0),
            t.add(&copied, 1),
            t.add(&total, 1),
            t.affine(&total, &copied, 1, 7),
        ];
        let step = || {
            for (queue, other) in [(&queues[0], &queues[1]), (&queues[1], &queues[0])] {
                queue.after(&Barrier, &[&other.event(&Barrier, &[])]);
                queue.submit(&Fill::new(&filled, 4));
                queue.submit(&Memcpy::new(&copied, &filled));
                launches.iter().for_each(|launch| queue.submit(launch));
            }
            queues[1].event(&Barrier, &[]).wait();
            t.assert_data(&total, &[12]);
        };
        (0..8).for_each(|_| step());
        // The second queue's fill finds its lane idle, so its first segment is short and leaves one launch over. The first
        // lane is never known to be idle.
        let appended = |name| t.calls_to(name, step);
        assert_eq!([appended(LAUNCH), appended("zeCommandListAppendMemoryFill")], [1, 1]);
    });
}

#[test]
fn the_first_launch_after_a_wait_is_not_held_behind_a_barrier_either() {
    replaying().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 30);
        for _ in 0..STEPS {
            let _recorded = queue.event(&Barrier, &[]);
            assert_eq!(t.calls_to(LAUNCH, || queue.submit(&run[0])), 1);
            run[1..].iter().for_each(|launch| queue.submit(launch));
            queue.finish();
        }
        t.assert_data(&data, &[STEPS * sum_to(30)]);
    });
}

#[test]
fn the_lanes_of_an_out_of_order_queue_replay_too() {
    replaying().shuffled(9).run(|t| {
        let (queue, data) = (t.queue(OUT_OF_ORDER), [(); 2].map(|()| t.host(&[0])));
        let chains = data.each_ref().map(|data| run_of(t, data, 40));
        let step = |_| {
            let held = t.hold();
            let mut last = [0, 1].map(|chain| queue.event(&chains[chain][0], &[]));
            for (index, chain) in (1..40).flat_map(|index| [(index, 0), (index, 1)]) {
                last[chain] = queue.event(&chains[chain][index], &[&last[chain]]);
            }
            drop(held);
            queue.finish();
        };
        assert_eq!(encoded_in_steady_state(t, step), 2);
        data.iter().for_each(|data| t.assert_data(data, &[STEPS * sum_to(40)]));
    });
}

/// An Arc A cannot patch a launch, and so gets those between the replayed parts.
#[test]
fn launches_that_change_at_each_step_are_patched_or_leave_the_rest_replayed() {
    for (profile, encoded) in [(Profile::Battlemage, 1), (Profile::Arc, 4 + 10)] {
        replaying().profile(profile).run(|t| {
            let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
            let run = run_of(t, &data, 184);
            let step = |step| {
                for (index, launch) in (0..).zip(&run) {
                    queue.submit(launch);
                    if index % 18 == 3 && index < 180 {
                        queue.submit(&t.add(&data, 1000 * (step + 1) + index));
                    }
                }
                queue.finish();
            };
            assert_eq!(encoded_in_steady_state(t, step), encoded);
            t.assert_data(&data, &[STEPS * (sum_to(184) + 840) + 10_000 * sum_to(STEPS)]);
        });
    }
}

#[test]
fn a_loop_with_a_time_step_and_a_range_that_grows_is_patched() {
    replaying().run(|t| {
        let (queue, data, wide) = (t.queue(IN_ORDER), t.host(&[0]), t.host(&[0; 4000]));
        let (fixed, mut expected, mut round) = (run_of(t, &data, 3), 0u32, 0);
        let step = |_| {
            // A segment can come twice in a step. Whether it then needs a second list must not depend on the device's speed.
            let held = t.hold();
            for _ in 0..50 {
                round += 1;
                fixed.iter().for_each(|launch| queue.submit(launch));
                queue.submit(&t.affine(&data, &data, 3, round));
                queue.submit(&t.add(&wide, 1).global(&[round as usize]).local(&[1]));
                expected = expected.wrapping_add(sum_to(3)).wrapping_mul(3).wrapping_add(round);
            }
            drop(held);
            queue.finish();
        };
        assert!(encoded_in_steady_state(t, step) <= 5);
        t.assert_data(&data, &[expected]);
        assert!((0..4000).all(|item| wide.get(item) == round.saturating_sub(item as u32)));
    });
}

#[test]
fn a_launch_that_varies_is_still_patched_when_its_values_come_again() {
    replaying().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.device_memory(1));
        let (mut run, steps) = (run_of(t, &data, 100), 20);
        let mut step = |number: u32| {
            run[50] = t.add(&data, 1000 + number % steps);
            run.iter().for_each(|launch| queue.submit(launch));
            queue.finish();
        };
        (WARM_STEPS as u32 + 1..steps + WARM_STEPS as u32 + 1).for_each(&mut step);
        assert!(encoded_in_steady_state(t, |number| step(number + 10)) <= 3);
    });
}

#[test]
fn pauses_at_chance_places_do_not_fill_the_cache() {
    replaying().env("ZEAL_HOLD_US", "4000").at_full_speed().noop().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.device_memory(1));
        let run = run_of(t, &data, 150);
        for step in 0..400 {
            for (index, launch) in run.iter().enumerate() {
                queue.submit(launch);
                if step >= WARM_STEPS && index == 30 + step * 37 % 100 {
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
            }
            queue.finish();
        }
        assert!(t.control.calls(Some(APPEND_LISTS)) > 400);
        let lists = t.control.calls(Some("zeCommandListCreate"));
        assert!(lists < 64, "{lists} lists were made");
    });
}

#[test]
fn allocating_and_freeing_other_memory_keeps_the_lists() {
    replaying().env("UR_L0_DISABLE_USM_ALLOCATOR", "1").run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 25);
        let step = |_| {
            drop(t.device_memory::<u32>(1));
            run.iter().for_each(|launch| queue.submit(launch));
            queue.finish();
        };
        assert_eq!(encoded_in_steady_state(t, step), 1);
    });
}

#[test]
fn a_list_that_is_patched_is_recorded_again_after_memory_has_changed() {
    replaying().env("UR_L0_DISABLE_USM_ALLOCATOR", "1").run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 24);
        for step in 0..10 {
            let target = t.host(&[0]);
            run[..10].iter().for_each(|launch| queue.submit(launch));
            queue.submit(&t.set(&target, step));
            run[10..].iter().for_each(|launch| queue.submit(launch));
            let lists = t.calls_to(APPEND_LISTS, || queue.finish());
            assert_eq!((target.get(0), data.get(0), lists), (step, (step + 1) * sum_to(24), 0));
        }
        assert!(t.control.calls(Some("zeCommandListReset")) > 0);
    });
}

#[test]
fn a_lone_launch_and_one_that_finds_the_device_idle_are_never_held() {
    replaying().run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        for _ in 0..20 {
            assert_eq!(t.calls_to(LAUNCH, || queue.submit(&launch)), 1);
            queue.finish();
        }
    });
}

#[test]
fn direct_submission_and_a_bound_of_zero_hold_nothing() {
    for (name, value) in [("ZEAL_SUBMIT", " Direct "), ("ZEAL_HOLD_US", "0")] {
        replaying().env(name, value).run(|t| {
            let (queue, launch) = (t.queue(IN_ORDER), t.empty());
            (0..200).for_each(|_| assert_eq!(t.calls_to(LAUNCH, || queue.submit(&launch)), 1));
            queue.finish();
        });
    }
}

#[test]
fn the_cache_of_lists_is_bounded() {
    replaying().noop().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.device_memory::<u32>(1));
        for first in (0..400).map(|run| 10 * run) {
            let run: Vec<_> = (first..first + 5).map(|value| t.add(&data, value)).collect();
            for _ in 0..4 {
                run.iter().for_each(|launch| queue.submit(launch));
                queue.finish();
            }
        }
        assert_eq!(
            t.control.counter("live:command_list"),
            1 + 128,
            "the immediate list, and the lane's limit"
        );
    });
}

#[test]
fn lists_go_with_their_queue_and_when_the_device_is_full() {
    replaying().run(|t| {
        let (data, lists) = (t.host(&[0]), || t.control.counter("live:command_list"));
        let run = run_of(t, &data, 200);
        for is_full in [false, true] {
            let queue = t.queue(IN_ORDER);
            let before = lists();
            warm(t, &queue, &run);
            assert!(lists() > before);
            if is_full {
                t.control.fail(
                    Some("zeMemAllocDevice"),
                    1,
                    level_zero_sys::ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY,
                );
                drop(t.device_memory::<u8>(1 << 30));
            } else {
                drop(queue);
            }
            assert!(lists() <= before);
        }
    });
}

#[test]
fn an_idle_process_does_not_wake_the_alarm() {
    replaying().env("ZEAL_HOLD_US", "20000").at_full_speed().noop().run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        (0..500).for_each(|_| queue.submit(&launch));
        queue.finish();
        let switches = || {
            let tasks =
                fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("status"));
            let status =
                tasks.filter_map(|it| fs::read_to_string(it).ok()).find(|it| it.contains("zeal-alarm"))?;
            status.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).map(str::to_owned)
        };
        assert!(eventually(|| {
            let before = switches();
            thread::sleep(Duration::from_millis(200));
            before.is_some() && switches() == before
        }));
    });
}
