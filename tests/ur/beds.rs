//! What every other test relies on: that each bed holds, counts and completes as it says.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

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
