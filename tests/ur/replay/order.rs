//! Held commands reach the device in time, in the order of their calls, and without ending the overlap of queues.

use std::time::{Duration, Instant};

use super::*;
use crate::waits::threads::become_real_time;

#[test]
fn whatever_could_observe_a_held_launch_sends_it() {
    patient().since(Release::V2026_0).unshuffled().holds(|t| {
        let (other, gate, task) = (t.queue(IN_ORDER), Gate::new(t), HostTask(Box::new(|| ())));
        gate.open();
        let (data, kernel, pageable) = (t.host(&[0]), t.ready_program().kernel("add"), 0u32);
        let upload = Memcpy { to: data.raw(), from: std::ptr::from_ref(&pageable).cast(), size: 4 };
        let (name, value) = (UR_KERNEL_EXEC_INFO_CACHE_CONFIG, UR_KERNEL_CACHE_CONFIG_LARGE_DATA);
        type Observation<'a> = &'a dyn Fn(&Queue, &Event);
        let observations: [(&str, Observation<'_>); 12] = [
            ("flush", &|queue, _| queue.flush()),
            ("a repeated empty query", &|queue, _| _ = [is_empty(queue), is_empty(queue)]),
            ("an event's status", &|_, event| _ = event.is_complete()),
            ("a callback", &|_, event| check(on_complete(event, || ()))),
            ("another queue's copy", &|_, event| other.after(&upload, &[event])),
            ("a wait for the host elsewhere", &|_, _| other.after(&Barrier, &[&gate.event])),
            ("a host task elsewhere", &|_, _| other.submit(&task)),
            ("a native event", &|_, event| check(ur!(urEventGetNativeHandle(event.raw(), &mut 0)))),
            ("a kernel's cache", &|_, _| {
                check(ur!(urKernelSetExecInfo(
                    kernel.raw(),
                    name,
                    4,
                    null(),
                    std::ptr::from_ref(&value).cast()
                )))
            }),
            ("a kernel's indirect access", &|_, _| drop(with_indirect_access(kernel.clone()))),
            ("a native kernel", &|_, _| check(ur!(urKernelGetNativeHandle(kernel.raw(), &mut 0)))),
            ("a native list", &|queue, _| _ = native_list(queue)),
        ];
        let queue = t.queue(IN_ORDER);
        let run = Vec::from_iter((1..=25u32).map(|value| kernel.launch(1, [(&data).into(), value.into()])));
        for (name, observe) in observations {
            warm(&queue, &run);
            let before = kernels(t);
            observe(&queue, &hold_part(t, &queue, &run));
            assert!(eventually(|| kernels(t) - before >= PART as u64), "{name}");
            queue.finish();
            other.finish();
        }
    });
}

#[test]
fn a_program_that_only_watches_memory_sees_its_launches_run() {
    for test in [by_default().env("ZEAL_HOLD_US", "50000"), by_default().at_full_speed()] {
        coherent(test).unshuffled().holds(|t| {
            let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
            let (run, mut expected) = (run_of(t, &data, 25), 0);
            for step in 0..600 {
                let length = if step % 100 == 99 { PART } else { run.len() };
                submit_all(&queue, &run[..length]);
                expected += if t.has_data() { sum_to(length as u32).into() } else { length as u64 };
                assert!(
                    eventually(|| expected == if t.has_data() { data.get(0).into() } else { kernels(t) })
                );
                queue.finish();
            }
        });
    }
}

#[test]
fn a_real_time_thread_that_spins_on_its_core_sees_its_launches_run() {
    coherent(by_default()).env("ZEAL_HOLD_US", "20000").data().unshuffled().holds(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, PART as u32);
        let caller = || {
            let is_real_time = become_real_time();
            for step in 0..40 {
                data.set(0, 0);
                let submit = || submit_all(&queue, &run[..PART - step % 3]);
                if is_real_time && t.setup.bed == Bed::Cpu {
                    assert_eq!(
                        encoded(t, submit),
                        (PART - step % 3) as u64,
                        "the alarm could not be sure to run"
                    );
                } else {
                    submit();
                }
                let deadline = Instant::now() + patience(Duration::from_secs(20));
                while data.get(0) != sum_to((PART - step % 3) as u32) {
                    assert!(Instant::now() < deadline);
                }
            }
        };
        std::thread::scope(|scope| scope.spawn(caller).join().unwrap());
        warm(&queue, &run_of(t, &data, 25));
    });
}

#[test]
fn held_launches_are_sent_at_exit() {
    extern "C" fn wait_for_the_device() {
        assert!(eventually(|| Control.counter("kernels") == 25 * u64::from(WARM_STEPS) + PART as u64));
    }
    patient().bed(Bed::Cpu).unshuffled().may_leak().run_bare(|| {
        // SAFETY: the handler is a plain function. Having been registered first, it runs after the adapter's.
        unsafe { libc::atexit(wait_for_the_device) };
        let t = Fixture::new();
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(&t, &data, 25);
        warm(&queue, &run);
        std::mem::forget((hold_part(&t, &queue, &run), queue, data, run, t));
    });
}

#[test]
fn one_threads_launches_on_two_queues_reach_the_device_in_its_order() {
    let program = |t: &Fixture| {
        let ([a, b], data) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.device_memory(1));
        let run = run_of(t, &data, 25);
        for length in [25; WARM_STEPS as usize].into_iter().chain([13; 40]) {
            for (index, launch) in run[..length].iter().enumerate() {
                (if index == 6 && length == 13 { &b } else { &a }).submit(launch);
            }
            a.finish();
            b.finish();
        }
    };
    for test in [patient(), by_default()] {
        test.same_dispatches(program);
    }
    patient().holds(program);
}

#[test]
fn queues_that_take_turns_keep_their_overlap() {
    // A GPU that flushes after each launch has no overlap to keep.
    let test = patient().without_env("AllowDcFlush").without_env("OverrideHwIpVersion");
    test.kernel_time(Duration::from_micros(50)).holds(|t| {
        let (queues, launch) = ([(); 3].map(|()| t.queue(IN_ORDER)), t.empty());
        warm(&queues[0], &run_of(t, &t.host(&[0]), 25));
        let step = |launches: usize| {
            let held = t.hold();
            queues.iter().cycle().take(launches).for_each(|queue| queue.submit(&launch));
            drop(held);
            queues.iter().for_each(Queue::finish);
        };
        (0..8).for_each(|_| step(90));
        assert_eq!(t.count("stalls", || step(90)), t.count("stalls", || step(3)));
        assert!(t.count("overlaps", || step(90)) >= 60);
    });
}

/// A list begins with a stall, which would never end behind the resident kernel on a ring that the queues share.
#[test]
fn no_list_is_put_behind_another_queues_kernel_that_waits_for_the_program() {
    counting().unshuffled().run(|t| {
        let ([resident, queue], data, flag) =
            ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]), t.host(&[0]));
        let run = run_of(t, &data, 25);
        warm(&queue, &run);
        resident.submit(&t.spin(&flag));
        let lists = t.calls_to(APPEND_LISTS, || (0..8).for_each(|_| submit_all(&queue, &run)));
        flag.set(0, 1);
        queue.finish();
        assert_eq!(lists, 0);
        // Nobody waits for the resident kernel's queue, and zeal finds it idle.
        assert!(eventually(|| t.calls_to(APPEND_LISTS, || warm(&queue, &run)) > 0));
    });
}

/// The far queue's launches run in a list that the near queue submits, before a kernel that waits for the host.
#[test]
fn a_queue_finishes_without_the_later_launches_of_the_list_that_carries_it() {
    patient().data().unshuffled().holds(|t| {
        let ([near, far], data, flag) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]), t.host(&[0]));
        let (run, spin) = (run_of(t, &data, 8), t.spin(&flag));
        for step in 0..30 {
            submit_all(&far, &run);
            near.after(&Barrier, &[&far.event(&Barrier, &[])]);
            submit_all(&near, [&spin].into_iter().chain(&run));
            near.flush();
            if step % 2 == 0 {
                far.finish();
            } else {
                far.event(&Barrier, &[]).wait();
            }
            t.assert_data(&data, &[(2 * step + 1) * sum_to(8)]);
            flag.set(0, 1);
            near.finish();
            flag.set(0, 0);
        }
    });
}

/// zeal does not see what the program appends to a native list, so only the barrier's event stands for that.
#[test]
fn a_wait_for_the_barrier_of_an_exported_queue_covers_its_native_commands() {
    coherent(patient()).data().holds(|t| {
        let ([exported, queue], data) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]));
        let (run, list, gate) = (run_of(t, &data, 25), native_list(&exported), Gate::new(t));
        warm(&queue, &run);
        submit_all(&queue, &run[..PART]);
        // SAFETY: the list and the event are alive, and no other thread uses the queue.
        check(unsafe { Ze.zeCommandListAppendWaitOnEvents(list, 1, &mut gate.native()) });
        let native_work = exported.event(&Barrier, &[]);
        queue.after(&run[PART], &[&native_work]);
        submit_all(&queue, &run[PART + 1..]);
        queue.flush();
        let before_wait = WARM_STEPS * sum_to(25) + sum_to(PART as u32);
        assert!(eventually(|| data.get(0) >= before_wait));
        std::thread::sleep(Duration::from_millis(50));
        let seen = data.get(0);
        gate.open();
        queue.finish();
        exported.finish();
        assert_eq!(seen, before_wait);
    });
}

/// The other queue's launch depends on nothing. In one list with the gated launches it would wait for the gate too.
#[test]
fn a_launch_is_not_put_in_a_list_behind_another_queues_wait_for_the_program() {
    counting().unshuffled().run(|t| {
        let ([gated, free], data, own) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]), t.host(&[0]));
        let run = run_of(t, &data, 25);
        warm(&gated, &run);
        let gate = Gate::new(t);
        gated.after(&run[0], &[&gate.event]);
        submit_all(&gated, &run[1..8]);
        let independent = free.event(&t.set(&own, 1), &[]);
        gated.after(&run[8], &[&independent]);
        submit_all(&gated, &run[9..]);
        let has_run = eventually(|| independent.is_complete());
        gate.open();
        gated.finish();
        assert!(has_run);
        t.assert_data(&data, &[(WARM_STEPS + 1) * sum_to(25)]);
    });
}
