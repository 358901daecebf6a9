//! The events of commands that ran inside a list.

use super::*;

/// An event that was signalled with the end of its list would wait for the kernel that waits for the host.
#[test]
fn a_kept_event_is_not_delayed_by_the_launches_after_it() {
    // Where a wait has to flush the device's cache, the driver does that behind all later work, under any adapter.
    let test = coherent(patient());
    test.data().unshuffled().replays(40, |t| {
        let ([queue, other], data, flag, copy) =
            ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]), t.host(&[0]), t.host(&[0]));
        let mut run = run_of(t, &data, 18);
        run[14] = t.spin(&flag);
        for step in 0..60 {
            flag.set(0, 0);
            data.set(0, 0);
            submit_all(&queue, &run[..8]);
            let kept = queue.event(&run[8], &[]);
            submit_all(&queue, &run[9..]);
            match step % 4 {
                0 => assert!(eventually(|| kept.is_complete())),
                1 => kept.wait(),
                2 => {
                    let native = out(|native| ur!(urEventGetNativeHandle(kept.raw(), native)));
                    // SAFETY: the event is alive.
                    check(unsafe { Ze.zeEventHostSynchronize(native as _, u64::MAX) });
                }
                // Where queues share a ring, another queue's command stands behind the whole step under any adapter.
                _ if t.setup.bed == Bed::Cpu => other.event(&Memcpy::new(&copy, &data), &[&kept]).wait(),
                _ => kept.wait(),
            }
            let seen = data.get(0);
            flag.set(0, 1);
            queue.finish();
            other.finish();
            assert!(seen >= sum_to(9), "step {step}");
        }
    });
}

#[test]
fn an_event_stays_complete_while_its_list_runs_again() {
    patient().replays(50, |t| {
        let ([queue, other], data) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]));
        let (run, mut earlier) = (run_of(t, &data, 25), Vec::<Event>::new());
        for step in 0..60 {
            let held = (t.setup.bed != Bed::Gpu).then(|| t.hold());
            let events = Vec::from_iter(run.iter().map(|launch| queue.event(launch, &[])));
            assert!(held.is_none() || t.setup.shuffle.is_some() || !events[5].is_complete());
            assert!(earlier.iter().all(Event::is_complete));
            if let Some(event) = earlier.get(5).filter(|_| step % 8 == 0) {
                let native = out(|native| ur!(urEventGetNativeHandle(event.raw(), native)));
                // SAFETY: the event is alive.
                check(unsafe { Ze.zeEventQueryStatus(native as _) });
                other.after(&Barrier, &[event]);
            }
            drop(held);
            queue.finish();
            other.finish();
            earlier = events;
        }
    });
}

#[test]
fn each_launch_of_a_profiling_queue_keeps_its_own_times() {
    patient().replays(60, |t| {
        let (queue, data) = (t.queue(PROFILING), t.host(&[0]));
        let (run, mut events) = (run_of(t, &data, 25), Vec::new());
        for _ in 0..40 {
            events.extend(run.iter().map(|launch| queue.event(launch, &[])));
            queue.finish();
        }
        // They are read long after their lists have run again.
        let moments = [
            UR_PROFILING_INFO_COMMAND_SUBMIT,
            UR_PROFILING_INFO_COMMAND_START,
            UR_PROFILING_INFO_COMMAND_END,
        ];
        let times = Vec::from_iter(events.iter().map(|event| moments.map(|moment| event.time(moment))));
        assert!(times.iter().all(|times| times.is_sorted()));
        assert!(times.is_sorted_by_key(|times| times[1]));
        assert!(times.iter().zip(&times[25..]).all(|(earlier, later)| earlier[2] < later[1]));
        assert!(!t.has_data() || times.windows(2).filter(|pair| pair[0][1] < pair[1][1]).count() > 900);
    });
}

#[test]
fn a_timeline_leaves_replay_on() {
    let trace = artifacts::scratch("replay").join("trace.json");
    patient().env("ZEAL_TRACE", &trace).replays(30, |t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        (0..2).for_each(|_| warm(&queue, &run_of(t, &data, 25)));
    });
}

#[test]
fn waiting_for_a_replayed_launch_prints_its_output() {
    const PRINTS: &str = r#"kernel void say(uint n) { if (n == 99) printf("never\n"); }"#;
    counting().run(|t| {
        let (queue, kernel) = (t.queue(IN_ORDER), t.program(PRINTS).kernel("say"));
        let run: Vec<_> = (0..25u32).map(|n| kernel.launch(1, [n.into()])).collect();
        warm(&queue, &run);
        assert!(t.calls_to(APPEND_LISTS, || with_events(&queue, &run).wait()) > 0);
        assert_eq!(t.control.counter("unprinted"), 0);
    });
}
