//! What every other test relies on: that each bed holds, counts and completes as it says.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use test_support::*;
use ur_sys::*;

use crate::commands::HostTask;

#[test]
fn a_launch_gives_the_right_data_on_every_kind_of_queue() {
    test().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, from, to) = (t.queue(flags), t.shared(&[1, 2, 3]), t.shared(&[0; 3]));
            queue.submit(&t.affine(&to, &from, 10, 5));
            queue.finish();
            t.assert_data(&to, &[15, 25, 35]);
        }
    });
}

#[test]
fn dependent_events_stay_pending_while_the_device_is_held() {
    test().run(|t| {
        let (first, second, data) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.host(&[0; 8]));
        let (set, add) = (t.set(&data, 4), t.add(&data, 3));
        let held = t.hold();
        let written = first.event(&set, &[]);
        let added = second.event(&add, &[&written]);
        t.settle();
        assert!(!written.is_complete() && !added.is_complete());
        drop(held);
        added.wait();
        assert!(written.is_complete());
        t.assert_data(&data, &[7; 8]);
    });
}

#[test]
fn as_many_kernels_are_reached_as_were_submitted() {
    test().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, launch) = (t.queue(flags), t.empty());
            let reached = t.count("kernels", || {
                (0..300).for_each(|_| queue.submit(&launch));
                queue.finish();
            });
            assert_eq!(reached, 300, "queue flags {flags:#x}");
        }
    });
}

#[test]
fn as_many_copies_are_reached_as_were_submitted() {
    test().run(|t| {
        let (queue, host, device) = (t.queue(IN_ORDER), t.host(&[7u32; 1024]), t.device_memory(1024));
        // Intel's driver may copy with a kernel of its own instead of the copy engine.
        let reached = || t.control.counter("copies") + t.control.counter("kernels");
        let before = reached();
        let held = t.hold();
        (0..5).for_each(|_| queue.submit(&Memcpy::new(&device, &host)));
        t.settle();
        assert_eq!(reached(), before);
        drop(held);
        queue.finish();
        assert_eq!(reached(), before + 5);
    });
}

#[test]
fn intels_driver_flushes_the_cache_for_a_finish_only_where_the_gpu_needs_it() {
    for (test, needs_it) in
        [(test().bed(Bed::Intel).without_env("AllowDcFlush"), false), (test().flushing(), true)]
    {
        test.run(|t| {
            let (queue, launch) = (t.queue(IN_ORDER), t.empty());
            let launch_and_finish = || {
                queue.submit(&launch);
                queue.finish();
            };
            launch_and_finish();
            let flushes = t.count("flushes", launch_and_finish);
            assert_eq!(flushes > 0, needs_it, "{flushes} flushes");
        });
    }
}

#[test]
fn a_kernel_can_spin_until_the_host_sets_a_flag() {
    test().data().run(|t| {
        let (queue, flag) = (t.queue(IN_ORDER), t.host(&[0]));
        let spun = queue.event(&t.spin(&flag), &[]);
        t.settle();
        assert!(!spun.is_complete());
        flag.set(0, 1);
        spun.wait();
    });
}

#[test]
fn the_adapters_heap_allocations_are_counted_and_the_tests_are_not() {
    test().zeal_only().run(|t| {
        // This comes first, because a queue may start a thread that allocates later.
        assert_eq!(t.allocations(|| drop(std::hint::black_box(vec![1; 100]))), 0);
        assert!(t.allocations(|| drop(t.queue(IN_ORDER))) > 0);
    });
}

#[test]
fn each_body_of_a_test_gets_its_own_environment() {
    for value in ["first", "second"] {
        let body = || println!("{value} body saw {}", std::env::var("ZEAL_TEST_PROBE").unwrap());
        if let Some(output) = test().env("ZEAL_TEST_PROBE", value).run_bare(body) {
            assert!(output.stdout.contains(&format!("{value} body saw {value}")), "{output}");
        }
    }
}

#[test]
fn a_recorded_list_is_reached_once_for_each_replay() {
    test().run(|t| {
        let (queue, data, graph) = (t.queue(IN_ORDER), t.shared(&[0; 8]), t.command_buffer(true, false));
        (0..4).for_each(|_| _ = graph.record(&t.add(&data, 1), &[]));
        graph.finalize();
        queue.submit(&t.set(&data, 0));
        queue.finish();
        let reached = t.count("kernels", || {
            (0..3).for_each(|_| queue.submit(&graph));
            queue.finish();
        });
        assert_eq!(reached, 12);
        t.assert_data(&data, &[12; 8]);
    });
}

#[test]
fn timestamps_follow_the_order_of_commands() {
    test().run(|t| {
        let (queue, data) = (t.queue(PROFILING), t.device_memory(64));
        let events = [queue.event(&t.set(&data, 1), &[]), queue.event(&Fill::new(&data, 2), &[])];
        queue.finish();
        let bounds = [UR_PROFILING_INFO_COMMAND_START, UR_PROFILING_INFO_COMMAND_END];
        let times: Vec<_> = events.iter().flat_map(|event| bounds.map(|bound| event.time(bound))).collect();
        assert!(times[0] > 0 && times.is_sorted(), "{times:?}");
    });
}

#[test]
fn a_host_task_runs_only_once_the_device_is_released() {
    test().since(Release::V2026_2).run(|t| {
        let (queue, launch, ran) = (t.queue(IN_ORDER), t.empty(), AtomicBool::new(false));
        let (task, held) = (HostTask(Box::new(|| ran.store(true, SeqCst))), t.hold());
        queue.submit(&launch);
        queue.submit(&task);
        t.settle();
        assert!(!ran.load(SeqCst));
        drop(held);
        queue.finish();
        assert!(ran.load(SeqCst));
    });
}

#[test]
fn the_loaders_leak_checker_sees_a_forgotten_object() {
    let output = test().bed(Bed::Intel).may_leak().output(|t| {
        let module = t.program("kernel void forgotten(void) {}");
        std::mem::forget(module.kernel("forgotten"));
    });
    if let Some(output) = output {
        assert!(output.has_leak(), "{output}");
    }
}

#[test]
fn intels_driver_simulates_other_products() {
    // The major part of the IP version is 20 on the mock's Battlemage.
    for (product, major) in [("pvc", 12), ("dg2", 12), ("ptl", 30)] {
        test().simulating(product).run_bare(|| {
            let platform = Platform::load();
            // SAFETY: the device is alive, and the output has the size given.
            let version: u32 = info(|size, value, size_out| unsafe {
                Ur.urDeviceGetInfo(platform.devices[0], UR_DEVICE_INFO_IP_VERSION, size, value, size_out)
            });
            assert_eq!(version >> 22, major);
        });
    }
}

/// Long enough that the host submits the next kernel first, once the device is let go.
const KERNEL_TIME: Duration = Duration::from_millis(2);

/// With the driver's ring and without it.
fn either_way_to_submit(test: Test) -> [Test; 2] {
    [test.clone(), test.without_ring()]
}

#[test]
fn the_mock_reads_out_each_kernels_code_range_and_arguments() {
    for test in either_way_to_submit(test().bed(Bed::Intel)) {
        test.run(|t| {
            let (queue, small, large) = (t.queue(IN_ORDER), t.device_memory(64), t.device_memory(1 << 20));
            let other = t.device_memory::<u32>(1 << 20);
            let seen = t.dispatches(|| {
                queue.submit(&t.set(&small, 0x1111).local(&[32]));
                queue.submit(&Fill::new(&large, 1));
                queue.submit(&Memcpy::new(&other, &large));
                queue.submit(&t.add(&large, 0x2222).local(&[64]));
                queue.submit(&t.set(&small, 0x3333).local(&[16]));
                queue.finish();
            });
            let [first, second, third] = &seen[..] else { panic!("{seen:#x?}") };
            assert!(first.code == third.code && first.code != second.code);
            assert_eq!([first, second, third].map(|kernel| kernel.groups[0]), [2, 1 << 14, 4]);
            assert!(first.has_value(0x1111) && second.has_value(0x2222) && third.has_value(0x3333));
            assert!(first.has_pointer(small.ptr()) && second.has_pointer(large.ptr()), "{first}\n{second}");
        });
    }
}

#[test]
fn a_kernel_takes_its_time_on_the_mock_and_signals_when_it_ends() {
    for test in either_way_to_submit(test().kernel_time(KERNEL_TIME)) {
        test.run(|t| {
            let (queue, data) = (t.queue(PROFILING), t.device_memory(64));
            t.control.set_group_time(KERNEL_TIME);
            for groups in [1, 4] {
                let (launch, start) = (t.set(&data, 1).local(&[64 / groups]), Instant::now());
                let event = queue.event(&launch, &[]);
                event.wait();
                let expected = KERNEL_TIME * (1 + groups as u32);
                assert!(start.elapsed() >= expected);
                let took =
                    event.time(UR_PROFILING_INFO_COMMAND_END) - event.time(UR_PROFILING_INFO_COMMAND_START);
                assert!(took as f64 > 0.99 * expected.as_nanos() as f64, "{took} ns");
            }
        });
    }
}

#[test]
fn kernels_overlap_on_the_mock_unless_a_semaphore_or_a_stall_parts_them() {
    // Where the driver flushes caches it parts a queue's kernels by barriers, which hold up all queues.
    let test = test().kernel_time(KERNEL_TIME).without_env("AllowDcFlush").without_env("OverrideHwIpVersion");
    test.env("ZEAL_SUBMIT", "direct").run(|t| {
        let (queues, launch) = ([t.queue(IN_ORDER), t.queue(IN_ORDER)], t.empty());
        let list = t.command_buffer(true, false);
        list.record(&launch, &[]);
        list.finalize();
        let step = |second: &Queue, command: &dyn Command| {
            let held = t.hold();
            queues[0].submit(&launch);
            second.submit(command);
            drop(held);
            queues.iter().for_each(Queue::finish);
        };
        queues.iter().for_each(|queue| {
            [&launch as &dyn Command, &list].iter().for_each(|&command| {
                queue.submit(command);
                queue.finish();
            })
        });
        step(&queues[1], &launch);
        assert_eq!(t.count("overlaps", || step(&queues[1], &launch)), 1);
        assert_eq!(t.count("overlaps", || step(&queues[0], &launch)), 0);
        assert_eq!(t.count("stalls", || step(&queues[0], &launch)), 0);
        assert_eq!(t.count("overlaps", || step(&queues[1], &list)), 0);

        t.control.set_stall_time(10 * KERNEL_TIME);
        let start = Instant::now();
        assert!(t.count("stalls", || step(&queues[1], &list)) >= 2);
        assert!(start.elapsed() >= 20 * KERNEL_TIME);
    });
}

#[test]
fn a_mock_that_keeps_up_has_run_each_kernel_when_the_driver_returns() {
    for test in either_way_to_submit(test().bed(Bed::Intel).env("ZEAL_SUBMIT", "direct")) {
        test.run(|t| {
            let (queue, launch, _lockstep) = (t.queue(IN_ORDER), t.empty(), t.control.keep_up());
            for _ in 0..100 {
                assert_eq!(t.count("kernels", || queue.submit(&launch)), 1);
            }
            queue.finish();
        });
    }
}

#[test]
fn shared_memory_migrates_on_a_mock_that_copies() {
    for test in either_way_to_submit(test().copying().without_env("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD")) {
        test.run(|t| {
            let values: Vec<u32> = (0..1 << 16).collect();
            let (queue, device) = (t.queue(IN_ORDER), t.device_memory(values.len()));
            let (from, to) = (t.host(&values), t.host(&vec![7; values.len()]));
            queue.submit(&Memcpy::new(&device, &from));
            queue.submit(&Memcpy::new(&to, &device));
            queue.finish();
            assert!(to.to_vec() == values);

            let shared = t.shared(&values);
            let copies = t.count("copies", || {
                queue.submit(&t.add(&shared, 0));
                queue.finish();
                assert!(shared.to_vec() == values);
            });
            assert!(copies >= 2, "{copies} copies");
        });
    }
}

#[test]
fn both_adapters_give_the_gpu_the_same_kernels_for_steps_that_repeat() {
    const STEPS: u32 = 12;
    let agreement = test().env("ZEAL_HOLD_US", "1000000").same_dispatches(|t| {
        let (queue, data, host) = (t.queue(IN_ORDER), t.device_memory(256), t.host(&[0; 256]));
        for step in 0..STEPS {
            let scratch = t.device_memory(256);
            for index in 0..40 {
                queue.submit(&t.affine(&data, &data, index, if index == 7 { step } else { 1 }));
            }
            queue.submit(&Fill::new(&data, 0));
            queue.submit(&t.copy(&scratch, &data));
            queue.submit(&Memcpy::new(&host, &scratch));
            queue.finish();
        }
    });
    assert!(agreement.is_none_or(|agreement| agreement.kernels == 41 * STEPS as usize), "{agreement:?}");
}

#[test]
fn the_comparison_of_dispatches_catches_a_patch_that_is_left_out() {
    for is_left_out in [false, true] {
        // Intel's adapter launches directly. zeal patches a recorded list, or sends it with the old argument.
        let logs = test().dispatch_logs(|t| {
            let (queue, data, list) = (t.queue(IN_ORDER), t.device_memory(64), t.command_buffer(true, true));
            let (_, command) = list.record_updatable(&t.set(&data, 0), &[]);
            list.finalize();
            for step in 0..4u32 {
                if t.setup.adapter != Adapter::Zeal {
                    queue.submit(&t.set(&data, step));
                } else {
                    if !(is_left_out && step == 2) {
                        check(update_value(&list, command, 1, step));
                    }
                    queue.submit(&list);
                }
                queue.finish();
            }
        });
        match logs.map(|logs| (logs.compare(), logs)) {
            Some((Err(difference), logs)) if is_left_out => {
                assert!(difference.starts_with("kernel 2 differs in word "), "{difference}");
                logs.delete();
            }
            Some((verdict, _)) => {
                assert!(!is_left_out && verdict == Ok(Agreement { kernels: 4 }), "{verdict:?}")
            }
            None => {}
        }
    }
}
