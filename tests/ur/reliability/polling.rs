//! What a query of Intel's driver does not do: return at once for a timed kernel, and flush the GPU's cache.

use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use test_support::*;
use ur_sys::*;

use crate::commands::*;
use crate::events::{processor_time, time_of_adapters_threads};

/// Runs `body` on a GPU that needs no cache flush and on one that does, or once on a bed that has no profiles.
#[track_caller]
fn on_each_gpu(test: impl Fn() -> Test, body: impl Fn(&Fixture)) {
    match Bed::current() {
        Bed::Cpu => [Profile::Battlemage, Profile::Integrated]
            .into_iter()
            .for_each(|profile| test().zeal_only().profile(profile).run(&body)),
        Bed::Intel | Bed::Gpu => test().zeal_only().run(body),
    }
}

/// The CPU device counts the queries that block. In Intel's driver, one spins for five seconds.
#[track_caller]
fn assert_no_query_blocks(t: &Fixture, work: impl FnOnce()) {
    if t.setup.bed == Bed::Cpu {
        assert_eq!(t.count("blocked_queries", work), 0);
    } else {
        let spent = || processor_time() + time_of_adapters_threads();
        let before = spent();
        work();
        let spent = spent().saturating_sub(before);
        assert!(spent < Duration::from_millis(500), "{spent:?}");
    }
}

#[test]
fn a_pending_timed_kernel_can_be_polled_and_asked_when_it_was_submitted() {
    on_each_gpu(test, |t| {
        let (queue, launch, held) = (t.queue(PROFILING), t.empty(), t.hold());
        let (event, (sender, called)) = (queue.event(&launch, &[]), mpsc::channel());
        let mut submitted = 0;
        assert_no_query_blocks(t, || {
            assert!(!event.is_complete());
            submitted = event.time(UR_PROFILING_INFO_COMMAND_SUBMIT);
            check(on_complete(&event, move || sender.send(()).unwrap()));
            t.settle();
        });
        drop(held);
        called.recv().unwrap();
        assert!(submitted <= event.time(UR_PROFILING_INFO_COMMAND_START));
        // The callback's thread drops the event a moment later, and the leak checker must not come first.
        queue.finish();
        t.settle();
    });
}

#[test]
fn a_low_power_wait_for_a_timed_kernel_sleeps() {
    on_each_gpu(test, |t| {
        let queue = t.queue(PROFILING | UR_QUEUE_FLAG_LOW_POWER_EVENTS_SUPPORT_EXP);
        let (launch, held, pause) = (t.empty(), t.hold(), Duration::from_millis(500));
        let event = queue.event(&launch, &[]);
        thread::scope(|scope| {
            scope.spawn(|| {
                assert_no_query_blocks(t, || event.wait());
                assert!(is_under_tool() || processor_time() < pause / 10, "{:?}", processor_time());
            });
            thread::sleep(pause);
            drop(held);
        });
    });
}

#[test]
fn tracing_does_not_make_a_launch_wait_for_the_device() {
    let file = artifacts::scratch("trace").join(format!("held-{}.json", std::process::id()));
    on_each_gpu(
        || test().env("ZEAL_TRACE", &file),
        |t| {
            let (queue, launch, held) = (t.queue(IN_ORDER), t.empty(), t.hold());
            queue.submit(&launch);
            assert_no_query_blocks(t, || (0..300).for_each(|_| queue.submit(&launch)));
            drop(held);
            queue.finish();
        },
    );
    _ = fs::remove_file(file);
}

#[test]
fn a_callback_sees_the_host_memory_that_its_event_wrote() {
    test().zeal_only().profile(Profile::Integrated).run(|t| {
        for flags in QUEUE_KINDS.into_iter().chain([PROFILING]) {
            for is_complete_already in [false, true] {
                let (queue, data, (sender, seen)) = (t.queue(flags), t.host(&[0u32]), mpsc::channel());
                let (launch, held) = (t.set(&data, 7), (!is_complete_already).then(|| t.hold()));
                let (event, address) = (queue.event(&launch, &[]), data.ptr().expose_provenance());
                t.settle();
                // SAFETY: the memory outlives the callback.
                let read =
                    move || unsafe { std::ptr::with_exposed_provenance::<u32>(address).read_volatile() };
                check(on_complete(&event, move || sender.send(read()).unwrap()));
                drop(held);
                assert_eq!(seen.recv(), Ok(7), "queue flags {flags:#x}");
                queue.finish();
            }
        }
        t.settle();
    });
}

/// The flush must not queue behind the wait that the callback is to end.
#[test]
fn a_callback_runs_although_later_work_waits_for_it() {
    on_each_gpu(test, |t| {
        let (queue, gate, launch, (sender, called)) =
            (t.queue(IN_ORDER), Gate::new(t), t.empty(), mpsc::channel());
        let held = t.hold();
        let event = queue.event(&launch, &[]);
        queue.after(&launch, &[&gate.event]);
        check(on_complete(&event, move || sender.send(()).unwrap()));
        drop(held);
        called.recv().unwrap();
        assert!(event.is_complete());
        gate.open();
        queue.finish();
        t.settle();
    });
}

#[test]
fn a_program_that_polls_its_last_command_sees_the_host_memory_that_it_wrote() {
    test().zeal_only().profile(Profile::Integrated).run(|t| {
        for flags in QUEUE_KINDS.into_iter().chain([PROFILING]) {
            let (queue, data) = (t.queue(flags), t.host(&[0u32]));
            let event = queue.event(&t.set(&data, 7), &[]);
            assert!(eventually(|| event.is_complete()));
            assert_eq!(data.get(0), 7, "queue flags {flags:#x}");
        }
    });
}
