//! Each rule that makes holding and replaying safe, on a run that is being replayed.

use std::ptr::null;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use level_zero_sys::*;
use ur_sys::*;

use super::*;

/// The first launch goes at once, the next four are a segment, and the rest of these stay held.
const PART: usize = 12;

fn kernels(t: &Fixture) -> u64 {
    t.control.counter("kernels")
}

#[test]
fn whatever_could_observe_a_held_launch_sends_it() {
    replaying().since(Release::V2026_0).run(|t| {
        let (other, gate, task) = (t.queue(IN_ORDER), Gate::new(t), HostTask(Box::new(|| ())));
        gate.open();
        let (data, kernel) = (t.host(&[0]), t.ready_program().kernel("set"));
        type Observation<'a> = &'a dyn Fn(&Queue, &Event);
        let observations: [(&str, Observation<'_>); 10] = [
            ("flush", &|queue, _| queue.flush()),
            ("the empty query", &|queue, _| _ = is_empty(queue)),
            ("an event's status", &|_, event| _ = event.is_complete()),
            ("a callback", &|_, event| check(on_complete(event, || ()))),
            ("another queue's wait", &|_, event| other.after(&Barrier, &[event])),
            ("a wait for the host elsewhere", &|_, _| other.after(&Barrier, &[&gate.event])),
            ("a host task elsewhere", &|_, _| other.submit(&task)),
            ("a native event", &|_, event| check(ur!(urEventGetNativeHandle(event.raw(), &mut 0)))),
            ("a native kernel", &|_, _| check(ur!(urKernelGetNativeHandle(kernel.raw(), &mut 0)))),
            ("a native list", &|queue, _| _ = native_list(queue)),
        ];
        let (queue, run) = (t.queue(IN_ORDER), run_of(t, &data, 25));
        for (name, observe) in observations {
            warm(t, &queue, &run);
            let before = kernels(t);
            run[..PART - 1].iter().for_each(|launch| queue.submit(launch));
            let last = queue.event(&run[PART - 1], &[]);
            assert!(kernels(t) - before <= 5, "nothing was held for {name}");
            observe(&queue, &last);
            assert!(eventually(|| kernels(t) - before == PART as u64), "{name}");
            queue.finish();
        }
        other.finish();
    });
}

#[test]
fn a_program_that_only_watches_memory_sees_its_launches_run() {
    replaying().env("ZEAL_HOLD_US", "50000").unshuffled().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 25);
        for _ in 0..WARM_STEPS {
            run.iter().for_each(|launch| queue.submit(launch));
            queue.finish();
        }
        for _ in 0..4 {
            data.set(0, 0);
            run[..PART].iter().for_each(|launch| queue.submit(launch));
            assert!(eventually(|| data.get(0) == sum_to(PART as u32)));
            queue.finish();
        }
    });
}

#[test]
fn held_launches_are_sent_at_exit() {
    const PRINTS: &str = r#"kernel void say(uint n) { printf("launch %u\n", n); }"#;
    extern "C" fn wait_for_the_device() {
        assert!(eventually(|| Control.counter("kernels") == 25 * (WARM_STEPS as u64 + 1) + PART as u64));
    }
    replaying().unshuffled().may_leak().run_bare(|| {
        // SAFETY: the handler is a plain function. Having been registered first, it runs after the adapter's.
        unsafe { libc::atexit(wait_for_the_device) };
        let t = Fixture::new();
        let (queue, kernel) = (t.queue(IN_ORDER), t.program(PRINTS).kernel("say"));
        let run: Vec<_> = (0..25u32).map(|n| kernel.launch(1, [n.into()])).collect();
        warm(&t, &queue, &run);
        run[..PART].iter().for_each(|launch| queue.submit(launch));
        std::mem::forget((queue, kernel, run, t));
    });
}

/// If the kept event were signalled with the end of the segment, it would wait for the kernel that waits for the host.
#[test]
fn a_kept_event_is_not_delayed_by_the_launches_after_it() {
    replaying().unshuffled().run(|t| {
        let (queue, data, flag) = (t.queue(IN_ORDER), t.host(&[0]), t.host(&[1]));
        let mut run = run_of(t, &data, 25);
        run[20] = t.spin(&flag);
        warm(t, &queue, &run);
        for _ in 0..WARM_STEPS {
            flag.set(0, 0);
            data.set(0, 0);
            run[..PART].iter().for_each(|launch| queue.submit(launch));
            let kept = queue.event(&run[PART], &[]);
            run[PART + 1..].iter().for_each(|launch| queue.submit(launch));
            let in_time = eventually(|| kept.is_complete()) && data.get(0) >= sum_to(PART as u32 + 1);
            flag.set(0, 1);
            queue.finish();
            assert!(in_time);
        }
    });
}

/// The referee reports a list that is submitted while it is in flight.
#[test]
fn a_host_that_runs_far_ahead_loses_nothing() {
    replaying().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let (launch, held) = (t.add(&data, 1), t.hold());
        (0..1000).for_each(|_| queue.submit(&launch));
        drop(held);
        queue.finish();
        t.assert_data(&data, &[1000]);
    });
}

/// The referee reports a list that names a freed allocation or a destroyed kernel, even at the same address.
#[test]
fn a_list_is_recorded_again_after_its_memory_or_kernel_was_replaced() {
    replaying().env("UR_L0_DISABLE_USM_ALLOCATOR", "1").run(|t| {
        let (queue, mut addresses) = (t.queue(IN_ORDER), Vec::new());
        let kernels_before = (t.empty(), t.add(&t.host(&[0]), 0), t.control.counter("live:kernel")).2;
        for new_kernel in [false, false, false, true, true] {
            let data = t.host(&[0]);
            let kernel = if new_kernel {
                t.program(include_str!("../../../crates/test-support/kernels.cl")).kernel("add")
            } else {
                t.kernel("add")
            };
            let run: Vec<_> =
                (1..=25u32).map(|value| kernel.launch(1, [(&data).into(), value.into()])).collect();
            warm(t, &queue, &run);
            t.assert_data(&data, &[(WARM_STEPS as u32 + 1) * sum_to(25)]);
            addresses.push(data.raw());
        }
        assert!(addresses.windows(2).any(|pair| pair[0] == pair[1]), "no address came back");
        queue.finish();
        assert_eq!(t.control.counter("live:kernel"), kernels_before, "the cache keeps no kernel alive");
    });
}

#[test]
fn memory_and_a_kernel_may_be_released_while_their_launches_are_held() {
    replaying().env("UR_L0_DISABLE_USM_ALLOCATOR", "1").run(|t| {
        let (queue, result, scratch) = (t.queue(IN_ORDER), t.host(&[0]), t.host(&[6]));
        let kernel = t.ready_program().kernel("affine");
        let launch = |n: u32| kernel.launch(1, [(&result).into(), (&scratch).into(), 7u32.into(), n.into()]);
        let run: Vec<_> = (1..=25).map(launch).collect();
        warm(t, &queue, &run);
        run[..PART].iter().for_each(|launch| queue.submit(launch));
        drop((run, kernel, scratch));
        queue.finish();
        t.assert_data(&result, &[42 + PART as u32]);
    });
}

#[test]
fn launches_that_could_migrate_shared_memory_or_name_foreign_memory_are_not_held() {
    replaying().run(|t| {
        let (queue, host, indirect) = (t.queue(IN_ORDER), t.host(&[0]), t.ready_program().kernel("add"));
        let name = UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS;
        check(ur!(urKernelSetExecInfo(indirect.raw(), name, 1, null(), std::ptr::from_ref(&true).cast())));
        let run: Vec<_> =
            (1..=25u32).map(|value| indirect.launch(1, [(&host).into(), value.into()])).collect();
        warm(t, &queue, &run);

        let before = kernels(t);
        run[..PART].iter().for_each(|launch| queue.submit(launch));
        let shared = t.shared(&[0]);
        assert!(
            eventually(|| kernels(t) - before == PART as u64),
            "the first shared memory sends what is held"
        );

        let desc =
            ze_host_mem_alloc_desc_t { stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, ..Default::default() };
        // SAFETY: the context is alive, and the descriptor and the output are valid.
        let native = out(|memory| unsafe { Ze.zeMemAllocHost(native_context(t), &desc, 4, 4, memory) });
        let as_value = Arg::Value(native.addr().to_ne_bytes().to_vec());
        let foreign =
            (0..25u32).map(|value| t.kernel("set").launch(1, [as_value.clone(), value.into()])).collect();
        for run in [run, run_of(t, &shared, 25), foreign] {
            for launch in run.iter().cycle().take(25 * WARM_STEPS) {
                assert_eq!(t.calls_to(LAUNCH, || queue.submit(launch)), 1);
            }
            queue.finish();
        }
        // SAFETY: the queue has finished with it.
        check(unsafe { Ze.zeMemFree(native_context(t), native) });
    });
}

#[test]
fn waiting_for_a_replayed_launch_prints_its_output() {
    const PRINTS: &str = r#"kernel void say(uint n) { if (n == 99) printf("never\n"); }"#;
    replaying().run(|t| {
        let (queue, kernel) = (t.queue(IN_ORDER), t.program(PRINTS).kernel("say"));
        let run: Vec<_> = (0..25u32).map(|n| kernel.launch(1, [n.into()])).collect();
        warm(t, &queue, &run);
        assert!(t.calls_to(APPEND_LISTS, || with_events(&queue, &run).wait()) > 0);
        assert_eq!(t.control.counter("unprinted"), 0);
    });
}

#[test]
fn a_tool_that_traces_level_zero_and_a_timeline_see_every_launch() {
    let trace = artifacts::scratch("replay").join("trace.json");
    let traced = [("ZE_ENABLE_TRACING_LAYER", "1".as_ref()), ("ZEAL_TRACE", trace.as_os_str())];
    for (name, value) in traced {
        replaying().env(name, value).run(|t| {
            let (queue, launch) = (t.queue(IN_ORDER), t.empty());
            (0..200).for_each(|_| assert_eq!(t.calls_to(LAUNCH, || queue.submit(&launch)), 1));
            queue.finish();
        });
    }
}

/// Intel's PTI turns the loader's tracing layer on and off while the program runs.
#[test]
fn replay_pauses_while_the_tracing_layer_is_on() {
    replaying().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 25);
        // SAFETY: the loader is loaded already, and both functions have this type.
        let switch = |name: &str| unsafe {
            let loader = libloading::Library::new("libze_loader.so.1").unwrap();
            check(loader.get::<unsafe extern "C" fn() -> ze_result_t>(name.as_bytes()).unwrap()());
        };
        warm(t, &queue, &run);
        switch("zelEnableTracingLayer");
        run.iter().for_each(|launch| assert_eq!(t.calls_to(LAUNCH, || queue.submit(launch)), 1));
        queue.finish();
        switch("zelDisableTracingLayer");
        warm(t, &queue, &run);
    });
}

/// The fault moves through learning, recording and replaying. Each launch changes the result, and so does their order.
#[test]
fn no_failure_of_a_driver_call_loses_or_repeats_a_launch() {
    static FAILURES: AtomicU32 = AtomicU32::new(0);
    fn twice_at_most(mut call: impl FnMut() -> ur_result_t) {
        if call() != UR_RESULT_SUCCESS {
            FAILURES.fetch_add(1, SeqCst);
            check(call());
        }
    }
    replaying().shuffled(12).run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let stride = if rounds(2) == 2 { 1 } else { 7 };
        for nth in (1..).step_by(stride) {
            let offsets = (0..9).map(|index| 10 * nth as u32 + index);
            let run: Vec<_> = offsets.clone().map(|offset| t.affine(&data, &data, 3, offset)).collect();
            let mut expected = data.get(0);
            t.control.fail(None, nth, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
            for length in [9, 9, 9, 9, 8, 9] {
                run[..length].iter().for_each(|launch| twice_at_most(|| queue.try_submit(launch, &[], None)));
                twice_at_most(|| ur!(urQueueFinish(queue.raw())));
                expected = offsets
                    .clone()
                    .take(length)
                    .fold(expected, |it, offset| it.wrapping_mul(3).wrapping_add(offset));
                assert_eq!(data.get(0), expected, "call {nth} failed");
            }
            if t.control.counter("fault_pending") == 1 {
                t.control.fail(None, 0, ZE_RESULT_SUCCESS);
                break;
            }
        }
        assert!(FAILURES.load(SeqCst) > 0 && t.control.calls(Some(APPEND_LISTS)) > 0);
    });
}

#[test]
fn a_held_launch_that_is_refused_twice_is_reported_and_the_queue_goes_on() {
    replaying().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 25);
        warm(t, &queue, &run);
        data.set(0, 0);
        run[..PART].iter().for_each(|launch| queue.submit(launch));
        for _ in 0..2 {
            t.control.fail(Some(LAUNCH), 1, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
            assert_eq!(ur!(urQueueFinish(queue.raw())), UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
        }
        queue.finish();
        assert_eq!(data.get(0), sum_to(PART as u32) - 6, "only the first held launch is lost");
    });
}

/// The signal arrives while the thread has the lane locked, with launches held.
#[test]
fn a_signal_handler_can_exit_in_the_middle_of_a_segment() {
    extern "C" fn leave(_: i32) {
        // SAFETY: programs do this, and the adapter has to allow it.
        unsafe { libc::exit(7) }
    }
    // The handler ends a child of this test's process, so that the test itself goes on.
    if std::env::var_os("EXITS_IN_HANDLER").is_none() {
        replaying().run_bare(|| {
            let mut child = std::process::Command::new(artifacts::this_program());
            let status = child.args(std::env::args_os().skip(1)).env("EXITS_IN_HANDLER", "1").status();
            assert_eq!(status.unwrap().code(), Some(7));
        });
        return;
    }
    let t = &Fixture::new();
    let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
    let run = run_of(t, &data, 25);
    warm(t, &queue, &run);
    // SAFETY: the handler has the right type, and the thread lives until the process ends.
    let thread =
        unsafe { (libc::signal(libc::SIGUSR1, leave as *const () as usize), libc::pthread_self()).1 };
    run[..PART].iter().for_each(|launch| queue.submit(launch));
    t.control.stall(Some(LAUNCH));
    std::thread::spawn(move || {
        assert!(eventually(|| Control.counter("stalled") == 1));
        // SAFETY: as above.
        unsafe { libc::pthread_kill(thread, libc::SIGUSR1) };
    });
    queue.flush();
}

#[test]
fn a_lost_device_is_reported_though_launches_are_held() {
    replaying().may_leak().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 25);
        warm(t, &queue, &run);
        run[..PART].iter().for_each(|launch| queue.submit(launch));
        t.control.fail(Some(LAUNCH), 1, ZE_RESULT_ERROR_DEVICE_LOST);
        (0..2).for_each(|_| assert_eq!(ur!(urQueueFinish(queue.raw())), UR_RESULT_ERROR_DEVICE_LOST));
    });
}
