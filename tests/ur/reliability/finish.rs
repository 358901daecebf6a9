//! Finishing a queue: what it flushes, and what it must not wait for.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use level_zero_sys::ze_command_list_handle_t;
use test_support::*;

use crate::commands::*;

const LIST_WAIT: &str = "zeCommandListHostSynchronize";

/// Intel's adapter finishes a queue with one wait on its list, which is made here by hand.
#[test]
fn a_finish_flushes_no_more_often_than_one_wait_on_the_list() {
    for test in [test().profile(Profile::Arc), test().flushing()] {
        test.zeal_only().without_env("ZEAL_SUBMIT").run(|t| {
            let ([queue, exported], launch) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.empty());
            let list = native_list(&exported).addr();
            let flushes = |queue: &Queue, finish: &(dyn Fn() + Sync)| {
                t.count("flushes", || {
                    let held = t.hold();
                    queue.submit(&launch);
                    thread::scope(|scope| {
                        scope.spawn(finish);
                        t.settle();
                        drop(held);
                    });
                    t.settle();
                })
            };
            let by_hand = || {
                // SAFETY: the list is alive, and nothing is appended to it meanwhile.
                check(unsafe { Ze.zeCommandListHostSynchronize(list as ze_command_list_handle_t, u64::MAX) })
            };
            // The first round includes what a list's first submission does.
            let rounds =
                [(); 2].map(|()| [flushes(&queue, &|| queue.finish()), flushes(&exported, &by_hand)]);
            let [ours, theirs] = rounds[1];
            assert!((1..=theirs).contains(&ours), "{ours} against {theirs}");
        });
    }
}

#[test]
fn a_finish_shows_host_memory_and_does_not_wait_for_another_threads_later_work() {
    for driver in ["25.22", "26.27"] {
        test().zeal_only().profile(Profile::Arc).unshuffled().env("ZEAL_CPU_DRIVER", driver).run(|t| {
            let (gate, queue, data) = (Gate::new(t), t.queue(IN_ORDER), t.host(&[0]));
            let (set, held) = (t.set(&data, 5), t.hold());
            queue.submit(&set);
            thread::scope(|scope| {
                start_waiting(t, scope, || {
                    queue.finish();
                    let seen = data.get(0);
                    gate.open();
                    assert_eq!(seen, 5);
                });
                queue.after(&Barrier, &[&gate.event]);
                drop(held);
            });
            queue.finish();
        });
    }
}

#[test]
fn a_finish_does_not_wait_for_another_threads_download_that_is_blocked() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        let (queue, launch, held) = (t.queue(IN_ORDER), t.empty(), t.hold());
        let (data, mut target) = (t.device_memory::<u32>(1), 0u32);
        let download = Memcpy { to: (&raw mut target).cast(), from: data.raw(), size: 4 };
        queue.submit(&launch);
        t.control.stall(Some("zeCommandListAppendMemoryCopy"));
        thread::scope(|scope| {
            start_waiting(t, scope, || {
                queue.finish();
                t.control.stall(None);
            });
            scope.spawn(|| {
                assert!(eventually(|| t.control.counter("stalled") == 1));
                drop(held);
            });
            queue.submit(&download);
        });
        queue.finish();
    });
}

/// Lists share a hardware ring, so what a queue holds back has to be sent before another's wait for the host, however
/// long its own thread keeps it locked.
#[test]
fn a_host_task_is_not_submitted_past_a_queue_whose_thread_is_descheduled() {
    test().zeal_only().bed(Bed::Cpu).since(Release::V2026_0).run(|t| {
        for flags in [IN_ORDER, BATCHED] {
            let (queue, other, launch) = (t.queue(flags), t.queue(IN_ORDER), t.empty());
            let (task, submitted, held) = (HostTask(Box::new(|| ())), AtomicBool::new(false), t.hold());
            queue.submit(&launch);
            t.control.stall(Some(LIST_WAIT));
            thread::scope(|scope| {
                scope.spawn(|| is_empty(&queue));
                assert!(eventually(|| t.control.counter("stalled") == 1));
                scope.spawn(|| {
                    other.submit(&task);
                    submitted.store(true, SeqCst);
                });
                thread::sleep(Duration::from_millis(30));
                let overtook = submitted.load(SeqCst);
                t.control.stall(None);
                assert!(!overtook, "flags {flags}");
            });
            drop(held);
            queue.finish();
            other.finish();
        }
    });
}

/// The same from end to end. A signal stands in for the scheduler, and the task waits for the other queue's finish.
#[test]
fn a_finish_returns_while_a_later_host_task_waits_for_it() {
    extern "C" fn deschedule(_: i32) {
        thread::sleep(Duration::from_millis(30));
    }
    for (mode, flags) in [("auto", IN_ORDER), ("direct", BATCHED)] {
        test().zeal_only().since(Release::V2026_0).env("ZEAL_SUBMIT", mode).run(|t| {
            let (queue, other, launch) = (t.queue(flags), t.queue(IN_ORDER), t.empty());
            // SAFETY: the handler only sleeps.
            unsafe { libc::signal(libc::SIGUSR1, deschedule as *const () as usize) };
            for _ in 0..6 {
                let (polling, finished) = (AtomicBool::new(true), AtomicBool::new(false));
                let (in_time, poller) = (AtomicBool::new(false), OnceLock::new());
                let task = HostTask(Box::new(|| in_time.store(eventually(|| finished.load(SeqCst)), SeqCst)));
                let held = t.hold();
                queue.submit(&launch);
                thread::scope(|scope| {
                    scope.spawn(|| {
                        while polling.load(SeqCst) {
                            is_empty(&queue);
                            // SAFETY: it has no requirements.
                            poller.get_or_init(|| unsafe { libc::pthread_self() });
                        }
                        queue.finish();
                        finished.store(true, SeqCst);
                    });
                    poller.wait();
                    thread::sleep(Duration::from_millis(1));
                    // SAFETY: the thread runs until `polling` is cleared.
                    unsafe { libc::pthread_kill(*poller.wait(), libc::SIGUSR1) };
                    thread::sleep(Duration::from_millis(1));
                    other.submit(&task);
                    polling.store(false, SeqCst);
                    thread::sleep(Duration::from_millis(40));
                    drop(held);
                });
                other.finish();
                assert!(in_time.load(SeqCst));
            }
        });
    }
}

/// A query tells zeal that a command has run, and flushes nothing.
#[test]
fn finishing_a_barrier_on_a_command_that_has_run_shows_the_host_what_that_wrote() {
    test().zeal_only().profile(Profile::Arc).unshuffled().run(|t| {
        for flags in [IN_ORDER, OUT_OF_ORDER] {
            let (writer, queue, data) = (t.queue(IN_ORDER), t.queue(flags), t.host(&[0]));
            queue.finish();
            let written = writer.event(&t.set(&data, 7), &[]);
            assert!(eventually(
                || t.control.counter("unflushed_bytes") > 0 && t.control.counter("pending") == 0
            ));
            let held = t.hold();
            writer.submit(&t.empty());
            assert!(written.is_complete());
            queue.after(&Barrier, &[&written]);
            let seen = thread::scope(|scope| {
                // The flush is behind the writer's later work.
                scope.spawn(|| (thread::sleep(Duration::from_millis(50)), drop(held)));
                queue.finish();
                data.get(0)
            });
            assert_eq!(seen, 7, "flags {flags}");
            writer.finish();
        }
    });
}

/// The other thread's finish began before the barrier, and its wait, which is for a timed event, flushes nothing.
#[test]
fn another_threads_finish_leaves_such_a_barrier_its_flush() {
    test().zeal_only().profile(Profile::Arc).unshuffled().run(|t| {
        let ([writer, queue], timed, data) =
            ([(); 2].map(|()| t.queue(IN_ORDER)), t.queue(PROFILING), t.host(&[0]));
        let has_run = || t.control.counter("pending") == 0;
        queue.finish();
        queue.after(&Barrier, &[&timed.event(&t.empty(), &[])]);
        assert!(eventually(has_run));
        t.control.stall(Some("zeEventHostSynchronize"));
        let held = thread::scope(|scope| {
            scope.spawn(|| queue.finish());
            assert!(eventually(|| t.control.counter("stalled") == 1));
            let written = writer.event(&t.set(&data, 7), &[]);
            assert!(eventually(|| t.control.counter("unflushed_bytes") > 0 && has_run()));
            let held = t.hold();
            writer.submit(&t.empty());
            assert!(written.is_complete());
            queue.after(&Barrier, &[&written]);
            t.control.stall(None);
            held
        });
        let seen = thread::scope(|scope| {
            scope.spawn(|| (thread::sleep(Duration::from_millis(50)), drop(held)));
            queue.finish();
            data.get(0)
        });
        assert_eq!(seen, 7);
        writer.finish();
        timed.finish();
    });
}
