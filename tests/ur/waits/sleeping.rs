//! Every way to wait gives the core back, and behaves otherwise as a wait that spins.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use level_zero_sys::ZE_RESULT_ERROR_DEVICE_LOST;
use test_support::*;
use ur_sys::*;

use crate::commands::*;
use crate::events::{processor_time, time_of_adapters_threads};

const COPY: &str = "zeCommandListAppendMemoryCopy";
/// More than the driver copies with the processor.
const WORDS: usize = 1 << 18;

/// A tenth of a core, over the [pause] at its full length.
const LIMIT: Duration = Duration::from_millis(100);

/// How long the device is held: a second, or less in a brief run.
fn pause() -> Duration {
    Duration::from_millis(rounds(1000).max(200) as u64)
}

fn by_default() -> Test {
    test().zeal_only().without_env("ZEAL_WAIT")
}

/// With a driver that blocks in a download to pageable memory.
fn staging() -> Test {
    let test =
        if Bed::current() == Bed::Cpu { by_default().profile(Profile::Battlemage) } else { by_default() };
    test.env("ZEAL_SUBMIT", "auto")
}

/// How often the calling thread has given up its core to sleep.
fn sleeps() -> i64 {
    // SAFETY: all zeros are a valid value, and the output is a local.
    unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage.ru_nvcsw
    }
}

fn download(to: &mut [u32], from: &Usm<u32>) -> Memcpy {
    Memcpy { to: to.as_mut_ptr().cast(), from: from.raw(), size: from.size() }
}

/// A name, and a wait for a queue whose last command has the given event.
type Way<'a> = (&'a str, &'a (dyn Fn(&Queue, &Event) + Sync));

/// Holds the device while each way waits on a queue and a thread of its own.
fn assert_all_sleep(t: &Fixture, ways: &[Way]) {
    let launch = t.empty();
    let queues: Vec<_> = ways.iter().map(|_| t.queue(IN_ORDER)).collect();
    let (held, is_released) = (t.hold(), &AtomicBool::new(false));
    let events: Vec<_> = queues.iter().map(|queue| queue.event(&launch, &[])).collect();
    thread::scope(|scope| {
        for ((queue, event), (name, wait)) in queues.iter().zip(&events).zip(ways) {
            scope.spawn(move || {
                let before = sleeps();
                wait(queue, event);
                let (sleeps, spent) = (sleeps() - before, processor_time());
                assert!(is_released.load(SeqCst), "{name} did not wait");
                // On a busy machine a thread that spins gets little time too, but it does not sleep.
                assert!(is_under_tool() || (sleeps > 20 && spent < LIMIT), "{name}: {sleeps}, {spent:?}");
            });
        }
        thread::sleep(pause());
        is_released.store(true, SeqCst);
        drop(held);
    });
    queues.iter().for_each(Queue::finish);
}

#[test]
fn a_wait_of_a_second_takes_under_a_tenth_of_a_core() {
    by_default().run(|t| {
        let (buffer, graph, data) = (t.buffer(64), t.command_buffer(true, false), t.host(&[0u32; 2]));
        graph.record(&t.empty(), &[]);
        graph.finalize();
        let map = |queue: &Queue, _: &Event| {
            let (queue, buffer, flags, mut at) = (queue.raw(), buffer.raw(), UR_MAP_FLAG_READ, null_mut());
            check(ur!(urEnqueueMemBufferMap(
                queue,
                buffer,
                true,
                flags,
                0,
                64,
                0,
                null_mut(),
                null_mut(),
                &mut at
            )));
            check(ur!(urEnqueueMemUnmap(queue, buffer, at, 0, null_mut(), null_mut())));
        };
        let copy = |queue: &Queue, _: &Event| {
            let (to, from) = (data.raw(), data.ptr().wrapping_add(1).cast());
            check(ur!(urEnqueueUSMMemcpy(queue.raw(), true, to, from, 4, 0, null_mut(), null_mut())));
        };
        assert_all_sleep(
            t,
            &[
                ("a queue", &|queue, _| queue.finish()),
                ("an event", &|_, event| event.wait()),
                ("a graph", &|queue, _| queue.event(&graph, &[]).wait()),
                ("a host accessor", &map),
                ("a blocking copy", &copy),
            ],
        );
    });
}

#[test]
fn so_does_a_download_in_which_the_driver_would_spin() {
    staging().run(|t| {
        let data = t.device_memory::<u32>(WORDS);
        let wait = |queue: &Queue, _: &Event| {
            let mut target = vec![0; WORDS];
            queue.event(&download(&mut target, &data), &[]).wait();
        };
        assert_all_sleep(t, &[("a download", &wait)]);
    });
}

#[test]
fn so_do_the_threads_that_watch_for_host_tasks_and_callbacks() {
    by_default().since(Release::V2026_0).run(|t| {
        let (queue, launch, task, held) = (t.queue(IN_ORDER), t.empty(), HostTask(Box::new(|| ())), t.hold());
        let (sender, called) = mpsc::channel();
        check(on_complete(&queue.event(&launch, &[]), move || sender.send(()).unwrap()));
        queue.submit(&task);
        thread::sleep(pause());
        let spent = time_of_adapters_threads();
        drop(held);
        called.recv().unwrap();
        queue.finish();
        t.settle();
        assert!(is_under_tool() || spent < LIMIT, "{spent:?}");
    });
}

#[test]
fn the_variable_chooses_whether_a_wait_sleeps() {
    for (value, must_sleep) in [(" Spin", false), ("SLEEP", true), ("auto", true)] {
        // The CPU device's own waits sleep.
        test().zeal_only().bed(Bed::Intel).env("ZEAL_WAIT", value).run(|t| {
            let (queue, launch, held) = (t.queue(IN_ORDER), t.empty(), t.hold());
            let event = queue.event(&launch, &[]);
            thread::scope(|scope| {
                scope.spawn(|| {
                    let before = sleeps();
                    event.wait();
                    assert_eq!(sleeps() - before > 10, must_sleep, "{value}");
                });
                thread::sleep(pause() / 2);
                drop(held);
            });
        });
    }
}

#[test]
fn a_wait_for_work_that_is_over_is_one_driver_call() {
    counted().noop().run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        let event = queue.event(&launch, &[]);
        assert_eq!(t.calls(|| event.wait()), 1);
    });
}

#[test]
fn a_signal_is_handled_and_neither_ends_a_wait_nor_finds_the_thread_changed() {
    static HANDLED: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: i32) {
        HANDLED.fetch_add(1, SeqCst);
    }
    by_default().run(|t| {
        let (queue, launch, held, waiter) = (t.queue(IN_ORDER), t.empty(), t.hold(), OnceLock::new());
        let event = queue.event(&launch, &[]);
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGUSR1, count as *const () as usize) };
        thread::scope(|scope| {
            // SAFETY: none of these calls takes a pointer.
            let waiting = scope.spawn(|| unsafe {
                libc::prctl(libc::PR_SET_TIMERSLACK, 123_000);
                waiter.get_or_init(|| libc::pthread_self());
                event.wait();
                assert_eq!(libc::prctl(libc::PR_GET_TIMERSLACK), 123_000);
            });
            for sent in 1..=5 {
                thread::sleep(Duration::from_millis(5));
                // SAFETY: the thread has not been joined.
                unsafe { libc::pthread_kill(*waiter.wait(), libc::SIGUSR1) };
                assert!(eventually(|| HANDLED.load(SeqCst) == sent));
            }
            assert!(!waiting.is_finished());
            drop(held);
        });
    });
}

#[test]
fn a_device_that_hangs_ends_a_sleeping_wait() {
    for way in ["queue", "event", "adopted event", "download"].into_iter().take(rounds(4).max(1)) {
        staging().bed(Bed::Cpu).run(|t| {
            let (queue, gate, held) = (t.queue(IN_ORDER), Gate::new(t), t.hold());
            let (event, data, mut target) =
                (queue.event(&t.empty(), &[]), t.device_memory(WORDS), vec![0; WORDS]);
            let Memcpy { to, from, size } = download(&mut target, &data);
            t.control.fail(Some("zeDeviceGetStatus"), 1, ZE_RESULT_ERROR_DEVICE_LOST);
            let result = match way {
                "event" => ur!(urEventWait(1, &event.raw())),
                "adopted event" => ur!(urEventWait(1, &gate.event.raw())),
                "queue" => ur!(urQueueFinish(queue.raw())),
                _ => ur!(urEnqueueUSMMemcpy(queue.raw(), false, to, from, size, 0, null_mut(), null_mut())),
            };
            drop(held);
            assert_eq!(result, UR_RESULT_ERROR_DEVICE_LOST, "{way}");
        });
    }
}

/// The driver's own flush would run behind the later work, which waits for the waiting thread.
#[test]
fn a_sleeping_wait_shows_host_memory_and_does_not_wait_for_another_threads_later_work() {
    for profile in [Profile::Arc, Profile::Integrated] {
        by_default().profile(profile).unshuffled().run(|t| {
            let (gate, queue, data) = (Gate::new(t), t.queue(IN_ORDER), t.host(&[0]));
            let (set, held) = (t.set(&data, 5), t.hold());
            let event = queue.event(&set, &[]);
            thread::scope(|scope| {
                start_waiting(t, scope, || {
                    event.wait();
                    let seen = data.get(0);
                    gate.open();
                    assert_eq!(seen, 5);
                });
                t.settle();
                queue.after(&Barrier, &[&gate.event]);
                drop(held);
            });
            queue.finish();
        });
    }
}

/// Starts a download on a thread of its own, and returns when that is waiting for the queue's earlier work.
fn start_download<'scope>(
    t: &Fixture,
    scope: &'scope thread::Scope<'scope, '_>,
    submit: impl FnOnce() + Send + 'scope,
) {
    let queries = || t.control.calls(Some("zeEventQueryStatus"));
    let before = queries();
    scope.spawn(submit);
    assert!(eventually(|| queries() > before + 1));
}

#[test]
fn a_download_that_sleeps_leaves_its_queue_unlocked_and_gets_its_data() {
    staging().bed(Bed::Cpu).run(|t| {
        let (queue, data, mut target) = (t.queue(IN_ORDER), t.host(&vec![0; WORDS]), vec![0; WORDS]);
        let (set, held) = (t.set(&data, 7), t.hold());
        queue.submit(&set);
        thread::scope(|scope| {
            start_download(t, scope, || queue.submit(&download(&mut target, &data)));
            assert!(!is_empty(&queue));
            drop(held);
        });
        queue.finish();
        assert_eq!(target[0], 7);
    });
}

/// The driver pins memory that it sees again, and then does not block.
#[test]
fn a_download_that_the_driver_would_not_block_in_goes_to_it_at_once() {
    staging().bed(Bed::Cpu).run(|t| {
        let (queue, data, mut host) = (t.queue(IN_ORDER), t.device_memory::<u32>(WORDS), vec![0; WORDS]);
        let (launch, other, held) = (t.empty(), t.host(&vec![0; WORDS]), t.hold());
        queue.submit(&Memcpy { to: data.raw(), from: host.as_ptr().cast(), size: data.size() });
        for copy in [download(&mut host, &data), Memcpy::new(&other, &data)] {
            queue.submit(&launch);
            assert_eq!(t.calls_to("zeEventQueryStatus", || queue.submit(&copy)), 0);
        }
        drop(held);
        queue.finish();
    });
}

/// On a shared ring, the download would stand behind a host task that may be waiting for it.
#[test]
fn a_download_that_sleeps_is_not_overtaken_by_a_wait_for_the_host() {
    staging().bed(Bed::Cpu).since(Release::V2026_0).run(|t| {
        let ([first, second], data) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.device_memory::<u32>(WORDS));
        let (task, launch, mut target, held) =
            (HostTask(Box::new(|| ())), t.empty(), vec![0; WORDS], t.hold());
        first.submit(&launch);
        thread::scope(|scope| {
            start_download(t, scope, || first.submit(&download(&mut target, &data)));
            second.submit(&task);
            // The download's thread may be between raising its flag and calling the driver.
            t.settle();
            let copies = t.control.calls(Some(COPY));
            drop(held);
            assert_eq!(copies, 1);
        });
        first.finish();
        second.finish();
    });
}
