//! Events: their lifetime, failures, times, callbacks and reuse.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use crate::commands::*;

const MOMENTS: [ur_profiling_info_t; 4] = [
    UR_PROFILING_INFO_COMMAND_QUEUED,
    UR_PROFILING_INFO_COMMAND_SUBMIT,
    UR_PROFILING_INFO_COMMAND_START,
    UR_PROFILING_INFO_COMMAND_END,
];

fn times(event: &Event) -> [u64; 4] {
    MOMENTS.map(|moment| event.time(moment))
}

fn try_wait(event: &Event) -> ur_result_t {
    // SAFETY: the event is alive.
    unsafe { Ur.urEventWait(1, &event.raw()) }
}

#[test]
fn an_event_knows_its_queue_context_and_command() {
    test().run(|t| {
        let queue = t.queue(IN_ORDER);
        for (command, kind) in [
            (&t.empty() as &dyn Command, UR_COMMAND_KERNEL_LAUNCH),
            (&Barrier, UR_COMMAND_EVENTS_WAIT_WITH_BARRIER),
            (&EventsWait, UR_COMMAND_EVENTS_WAIT),
            (&Tag, UR_COMMAND_TIMESTAMP_RECORDING_EXP),
        ] {
            let event = queue.event(command, &[]);
            let raw = event.raw();
            let ask = |name| {
                // SAFETY: the event is alive, and the output has the size given.
                move |size, value, size_out| unsafe { Ur.urEventGetInfo(raw, name, size, value, size_out) }
            };
            assert_eq!(info::<ur_queue_handle_t>(ask(UR_EVENT_INFO_COMMAND_QUEUE)), queue.raw());
            assert_eq!(info::<ur_context_handle_t>(ask(UR_EVENT_INFO_CONTEXT)), t.raw());
            assert_eq!(info::<ur_command_t>(ask(UR_EVENT_INFO_COMMAND_TYPE)), kind);
            event.wait();
        }
    });
}

#[test]
fn a_profiling_tag_has_one_time() {
    test().zeal_only().run(|t| {
        let (queue, held) = (t.queue(IN_ORDER), t.hold());
        queue.submit(&t.empty());
        let tag = queue.event(&Tag, &[]);
        t.settle();
        drop(held);
        tag.wait();
        assert_eq!(times(&tag), [tag.time(UR_PROFILING_INFO_COMMAND_END); 4]);
    });
}

#[test]
fn barriers_on_a_profiling_queue_bracket_a_kernel() {
    test().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, data) = (t.queue(flags | PROFILING), t.shared(&[0]));
            let events = [&Barrier as &dyn Command, &t.slow_set(&data, 1), &Barrier]
                .map(|command| queue.event(command, &[]));
            queue.finish();
            let [before, kernel, after] = events.each_ref().map(times);
            assert!([before, kernel, after].iter().all(|times| times[0] > 0 && times.is_sorted()));
            assert!(
                before[3] <= kernel[2] && (kernel[2] < kernel[3] || !t.has_data()) && kernel[3] <= after[3],
                "{before:?} {kernel:?} {after:?}"
            );
        }
    });
}

#[test]
fn a_held_back_command_is_submitted_later_than_it_is_queued() {
    counted().run(|t| {
        let queue = t.queue(BATCHED | PROFILING);
        let event = queue.event(&t.empty(), &[]);
        let pause = Instant::now();
        t.settle();
        let pause = pause.elapsed().as_nanos() as u64;
        queue.finish();
        let [queued, submitted, ..] = times(&event);
        assert!(submitted - queued >= pause * 9 / 10, "{queued} {submitted}");
        assert_eq!(times(&event), times(&event));
    });
}

#[test]
fn an_event_without_profiling_has_no_times() {
    test().run(|t| {
        let (event, mut time) = (t.queue(IN_ORDER).event(&Barrier, &[]), 0u64);
        // SAFETY: the event is alive, and the output has the size given.
        let result = unsafe {
            Ur.urEventGetProfilingInfo(event.raw(), MOMENTS[2], 8, (&raw mut time).cast(), null_mut())
        };
        assert_eq!(result, UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE);
        // SAFETY: the event is alive.
        let asked = unsafe { Ur.urEventGetProfilingInfo(event.raw(), MOMENTS[0], 8, null_mut(), null_mut()) };
        assert_eq!(asked, result);
    });
}

#[test]
fn events_outlive_their_queue() {
    test().zeal_only().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, data, launch) = (t.queue(flags), t.host(&[0]), t.empty());
            let (set, add, held) = (t.set(&data, 2), t.add(&data, 1), t.hold());
            drop(queue.event(&Tag, &[]));
            let (written, tag) = (queue.event(&set, &[]), queue.event(&Tag, &[]));
            drop(queue);
            assert!(!written.is_complete() && !tag.is_complete());
            let next = t.queue(flags);
            let added = next.event(&add, &[&written, &tag]);
            drop(held);
            Event::wait_all(&[&written, &tag]);
            added.wait();
            next.submit(&launch);
            let later = next.event(&Tag, &[]);
            assert!(tag.time(MOMENTS[3]) <= later.time(MOMENTS[3]) && times(&tag).is_sorted());
            t.assert_data(&data, &[3]);
        }
    });
}

#[test]
fn a_failed_call_leaves_its_output_and_loses_no_folded_wait() {
    counted().shuffled(5).run(|t| {
        let (first, second, data) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.host(&[0]));
        let (launch, held) = (t.add(&data, 1), t.hold());
        second.after(&Barrier, &[&first.event(&t.set(&data, 5), &[])]);
        let mut live = None;
        for _ in 0..3 {
            let untouched = 0x5eed as ur_event_handle_t;
            let mut output = untouched;
            t.control.fail(Some(LAUNCH), 1, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
            assert_eq!(
                second.try_submit(&launch, &[], Some(&mut output)),
                UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
            );
            assert!(t.last_error().contains(LAUNCH));
            assert_eq!(output, untouched);
            assert_eq!(*live.get_or_insert(t.control.counter("live:event")), t.control.counter("live:event"));
        }
        assert_eq!(t.count("wait_events", || second.submit(&launch)), 1);
        drop(held);
        second.finish();
        t.assert_data(&data, &[6]);
    });
}

#[test]
fn a_lost_device_is_reported_by_every_wait_and_query() {
    for flags in QUEUE_KINDS {
        test().zeal_only().bed(Bed::Cpu).run(|t| {
            let (queue, launch) = (t.queue(flags), t.empty());
            let complete = queue.event(&launch, &[]);
            complete.wait();
            let pending = queue.event(&launch, &[&complete]);
            t.control.fail(None, 1, ZE_RESULT_ERROR_DEVICE_LOST);
            let mut answer = 0u32;
            let answer = (&raw mut answer).cast();
            for event in [&pending, &complete, &pending] {
                // SAFETY: the handles are alive, and the output has room for either answer.
                let results = unsafe {
                    [
                        Ur.urEventGetInfo(
                            event.raw(),
                            UR_EVENT_INFO_COMMAND_EXECUTION_STATUS,
                            4,
                            answer,
                            null_mut(),
                        ),
                        try_wait(event),
                        Ur.urQueueGetInfo(queue.raw(), UR_QUEUE_INFO_EMPTY, 1, answer, null_mut()),
                        Ur.urQueueFinish(queue.raw()),
                    ]
                };
                assert_eq!(results, [UR_RESULT_ERROR_DEVICE_LOST; 4]);
            }
        });
    }
}

#[test]
fn times_follow_the_host_across_wraps_of_a_32_bit_timer() {
    // At this rate the timer wraps every second or so, and a tick is no whole number of nanoseconds.
    let fast = test().zeal_only().profile(Profile::Max).unshuffled().env("ZEAL_CPU_CLOCK_RATE", "200");
    fast.env("ZEAL_CPU_CLOCK_WRAP", "1").run(|t| {
        let (queue, launch) = (t.queue(PROFILING), t.empty());
        let stamp = || {
            let (before, event) = (Instant::now(), queue.event(&launch, &[]));
            event.wait();
            (before, event, Instant::now())
        };
        let (origin_before, origin, origin_after) = stamp();
        let origin = times(&origin)[2];
        // Asked only at the end, several wraps after the first were stamped.
        let stamps = [50, 700, 1300, 400].map(|pause| {
            thread::sleep(Duration::from_millis(pause));
            stamp()
        });
        for (before, event, after) in stamps {
            let (times, slack) = (times(&event), Duration::from_millis(2));
            let elapsed = Duration::from_nanos(times[2] - origin);
            assert!(times.is_sorted(), "{times:?}");
            assert!(
                before - origin_after <= elapsed + slack && elapsed <= after - origin_before + slack,
                "{elapsed:?}"
            );
        }
    });
}

/// The time that this thread has spent on a processor.
pub fn processor_time() -> Duration {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap())
}

/// The same for all of zeal's own threads together.
pub fn time_of_adapters_threads() -> Duration {
    let time = |task: std::path::PathBuf| {
        std::fs::read_to_string(task.join("comm"))
            .ok()
            .filter(|name| name.starts_with("zeal-") && !name.starts_with("zeal-cpu"))?;
        std::fs::read_to_string(task.join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    Duration::from_nanos(tasks.filter_map(|task| time(task.ok()?.path())).sum())
}

#[test]
fn a_low_power_wait_sleeps() {
    test().zeal_only().run(|t| {
        let pause = Duration::from_millis(rounds(2000) as u64).max(Duration::from_millis(300));
        let (gate, sleepy, plain) =
            (Gate::new(t), t.queue(UR_QUEUE_FLAG_LOW_POWER_EVENTS_SUPPORT_EXP), t.queue(IN_ORDER));
        let properties = ur_exp_enqueue_ext_properties_t {
            stype: UR_STRUCTURE_TYPE_EXP_ENQUEUE_EXT_PROPERTIES,
            pNext: null_mut(),
            flags: UR_EXP_ENQUEUE_EXT_FLAG_LOW_POWER_EVENTS_SUPPORT,
        };
        // SAFETY: the queue passes its own handles.
        let barrier = |queue, count, waits, event| unsafe {
            Ur.urEnqueueEventsWaitWithBarrierExt(queue, &properties, count, waits, event)
        };
        let events = [sleepy.event(&Barrier, &[&gate.event]), plain.event(&barrier, &[&gate.event])];
        let waits: [&(dyn Fn() + Sync); 3] =
            [&|| events[0].wait(), &|| events[1].wait(), &|| sleepy.finish()];
        thread::scope(|scope| {
            for wait in waits {
                scope.spawn(move || {
                    wait();
                    assert!(processor_time() < pause / 5, "{:?}", processor_time());
                });
            }
            thread::sleep(pause);
            gate.open();
        });
        plain.finish();
    });
}

#[test]
fn a_callback_runs_once_its_event_is_complete_and_may_call_back_in() {
    unsafe extern "C" fn report(event: ur_event_handle_t, _: ur_execution_info_t, sender: *mut c_void) {
        // SAFETY: the event is alive during the callback, which owns the sender.
        let (sender, status) = unsafe {
            let status = |size, value, size_out| {
                Ur.urEventGetInfo(event, UR_EVENT_INFO_COMMAND_EXECUTION_STATUS, size, value, size_out)
            };
            (Box::from_raw(sender.cast::<mpsc::Sender<ur_event_status_t>>()), info(status))
        };
        sender.send(status).unwrap();
    }
    test().zeal_only().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, launch, (sender, receiver)) =
                (t.queue(flags), t.empty(), mpsc::channel::<ur_event_status_t>());
            let watch = |event: &Event| {
                let sender = Box::into_raw(Box::new(sender.clone())).cast();
                // SAFETY: the event is alive, and the callback takes the sender.
                check(unsafe {
                    Ur.urEventSetCallback(event.raw(), UR_EXECUTION_INFO_COMPLETE, Some(report), sender)
                });
            };
            let held = t.hold();
            (0..3).for_each(|_| watch(&queue.event(&launch, &[])));
            t.settle();
            assert!(receiver.try_recv().is_err());
            drop(held);
            assert_eq!(receiver.iter().take(3).collect::<Vec<_>>(), [UR_EVENT_STATUS_COMPLETE; 3]);
            let complete = queue.event(&launch, &[]);
            complete.wait();
            watch(&complete);
            assert_eq!(receiver.try_recv(), Ok(UR_EVENT_STATUS_COMPLETE));
        }
    });
}

pub fn reusable(t: &Fixture, flags: ur_exp_event_flags_t) -> Event {
    try_reusable(t, flags).unwrap()
}

fn try_reusable(t: &Fixture, flags: ur_exp_event_flags_t) -> Result<Event, ur_result_t> {
    require(t, UR_DEVICE_INFO_REUSABLE_EVENTS_SUPPORT_EXP, "counter-based events");
    let desc = ur_exp_event_desc_t { stype: UR_STRUCTURE_TYPE_EXP_EVENT_DESC, pNext: null(), flags };
    // SAFETY: the handles are alive.
    Event::try_create(|out| unsafe { Ur.urEventCreateExp(t.raw(), t.device, &desc, out) })
}

pub fn signal(queue: &Queue, event: &Event) {
    let mut handle = event.raw();
    // SAFETY: the handles are alive.
    check(unsafe { Ur.urEnqueueEventsWaitWithBarrierExt(queue.raw(), null(), 0, null(), &mut handle) });
    assert_eq!(handle, event.raw());
}

#[test]
fn a_reusable_event_stands_for_its_latest_barrier() {
    test().zeal_only().since(Release::V2026_2).shuffled(6).run(|t| {
        let (event, consumer, data) =
            (reusable(t, UR_EXP_EVENT_FLAG_ENABLE_PROFILING), t.queue(IN_ORDER), t.host(&[0]));
        assert!(event.is_complete());
        consumer.after(&Barrier, &[&event]);
        let mut last_end = 0;
        for (flags, value) in QUEUE_KINDS.into_iter().zip(1..) {
            let (producer, set, add, held) =
                (t.queue(flags), t.set(&data, value), t.add(&data, 10), t.hold());
            producer.submit(&set);
            signal(&producer, &event);
            assert!(!event.is_complete());
            consumer.after(&add, &[&event]);
            drop(held);
            consumer.finish();
            t.assert_data(&data, &[value + 10]);
            assert!(std::mem::replace(&mut last_end, event.time(MOMENTS[3])) < last_end);
        }
        // Any other content of the output is overwritten, as ever.
        let mut garbage = 0x5eed as ur_event_handle_t;
        // SAFETY: the queue is alive, and the new event is released once.
        unsafe {
            check(Ur.urEnqueueEventsWaitWithBarrierExt(consumer.raw(), null(), 0, null(), &mut garbage));
            check(Ur.urEventRelease(garbage));
        }
    });
}

#[test]
fn an_event_opened_through_its_ipc_handle_follows_the_original() {
    test().zeal_only().since(Release::V2026_2).run(|t| {
        require(t, UR_DEVICE_INFO_IPC_EVENT_SUPPORT_EXP, "IPC of events");
        let (plain, event) = (reusable(t, 0), reusable(t, UR_EXP_EVENT_FLAG_IPC_EXP));
        let (mut data, mut size) = (null_mut(), 0);
        let both = try_reusable(t, UR_EXP_EVENT_FLAG_IPC_EXP | UR_EXP_EVENT_FLAG_ENABLE_PROFILING);
        assert_eq!(both.unwrap_err(), UR_RESULT_ERROR_INVALID_VALUE);
        // SAFETY: the handles are alive, and the data is used until it is put back.
        let opened = unsafe {
            assert_eq!(
                Ur.urIPCGetEventHandleExp(plain.raw(), &mut data, &mut size),
                UR_RESULT_ERROR_INVALID_EVENT
            );
            if t.setup.bed == Bed::Intel {
                not_applicable("the mock exports no memory");
            }
            check(Ur.urIPCGetEventHandleExp(event.raw(), &mut data, &mut size));
            let open = |size| Event::try_create(|out| Ur.urIPCOpenEventHandleExp(t.raw(), data, size, out));
            assert_eq!(open(size - 1).unwrap_err(), UR_RESULT_ERROR_INVALID_VALUE);
            let opened = open(size).unwrap();
            check(Ur.urIPCPutEventHandleExp(t.raw(), data));
            opened
        };
        let (gate, producer, consumer) = (Gate::new(t), t.queue(IN_ORDER), t.queue(IN_ORDER));
        consumer.event(&Barrier, &[&opened]).wait();
        producer.after(&t.empty(), &[&gate.event]);
        signal(&producer, &event);
        let behind = consumer.event(&t.empty(), &[&opened]);
        t.settle();
        assert!(!opened.is_complete() && !behind.is_complete());
        gate.open();
        behind.wait();
        producer.finish();
    });
}

#[test]
fn a_native_event_that_is_reset_is_waited_for_again() {
    test().run(|t| {
        let (gate, queue, launch) = (Gate::new(t), t.queue(IN_ORDER), t.empty());
        for _ in 0..2 {
            let event = queue.event(&launch, &[&gate.event]);
            t.settle();
            assert!(!event.is_complete() && !gate.event.is_complete());
            gate.open();
            gate.event.wait();
            queue.finish();
            gate.close();
        }
    });
}

#[test]
fn a_folded_barriers_native_event_is_signalled() {
    test().run(|t| {
        let (first, second, launch) = (t.queue(BATCHED), t.queue(IN_ORDER), t.empty());
        let held = t.hold();
        let barrier = second.event(&Barrier, &[&first.event(&launch, &[])]);
        // SAFETY: the event is alive, and so is its native event.
        unsafe {
            let native = out(|native| Ur.urEventGetNativeHandle(barrier.raw(), native)) as ze_event_handle_t;
            assert_eq!(Ze.zeEventQueryStatus(native), ZE_RESULT_NOT_READY);
            drop(held);
            check(Ze.zeEventHostSynchronize(native, u64::MAX));
        }
    });
}

#[test]
fn bad_wait_lists_are_refused_by_name() {
    test().zeal_only().run(|t| {
        let queue = t.queue(IN_ORDER);
        let event = queue.event(&Barrier, &[]);
        for (count, list) in [(1, null()), (1, &null_mut() as *const _), (u32::MAX, &event.raw())] {
            // SAFETY: the queue is alive, and no list is read beyond its one item.
            let result = unsafe { Ur.urEnqueueEventsWait(queue.raw(), count, list, null_mut()) };
            assert_eq!(result, UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST);
            assert!(t.last_error().contains("phEventWaitList"));
        }
    });
}
