//! What is never held, and the bounds on what holding may cost.

use std::time::Duration;
use std::{fs, thread};

use level_zero_sys::ze_result_t;

use super::*;

fn assert_direct<'a>(t: &Fixture, queue: &Queue, launches: impl IntoIterator<Item = &'a Launch>) {
    launches.into_iter().for_each(|launch| assert_eq!(t.calls_to(LAUNCH, || queue.submit(launch)), 1));
}

#[test]
fn a_few_launches_between_two_waits_are_never_held() {
    counting().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        for count in [1, 4] {
            for _ in 0..200 {
                assert_direct(t, &queue, &run_of(t, &data, count));
                queue.finish();
            }
        }
    });
}

#[test]
fn the_first_and_the_last_launch_of_a_step_are_not_held() {
    counting().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 30);
        warm(&queue, &run);
        let before = kernels(t);
        let _recorded = queue.event(&Barrier, &[]);
        assert_direct(t, &queue, &run[..1]);
        assert_eq!(encoded(t, || submit_all(&queue, &run[1..29])), 0);
        let _last = queue.event(&run[29], &[]);
        assert!(eventually(|| kernels(t) - before == 30));
        queue.finish();
    });
}

#[test]
fn direct_submission_and_a_bound_of_zero_hold_nothing() {
    for (name, value) in [("ZEAL_SUBMIT", " Direct "), ("ZEAL_HOLD_US", "0")] {
        counting().env(name, value).run(|t| {
            let queue = t.queue(IN_ORDER);
            assert_direct(t, &queue, std::iter::repeat_n(&t.empty(), 1000));
            queue.finish();
        });
    }
}

#[test]
fn a_mode_that_is_unknown_gets_a_warning_and_the_default() {
    let output = patient().env("ZEAL_SUBMIT", "pipelined").env("ZEAL_STATS", "1").output(|t| {
        warm(&t.queue(IN_ORDER), &run_of(t, &t.host(&[0]), 25));
    });
    if let Some(output) = output {
        assert!(
            output.stderr.contains(r#"ignoring ZEAL_SUBMIT="pipelined": expected auto or direct"#),
            "{output}"
        );
        assert!(launches_of(&output).replayed > 0);
    }
}

#[test]
fn a_device_that_is_the_limit_gets_direct_launches() {
    let test = by_default()
        .without_env("ZEAL_HOLD_US")
        .kernel_time(Duration::from_micros(100))
        .with_ring_that_stops();
    let launches = test.at_full_speed().holds(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        for _ in 0..15 {
            submit_all(&queue, std::iter::repeat_n(&launch, 400));
            queue.finish();
        }
    });
    assert!(launches.as_ref().is_none_or(|it| it.replayed + it.recorded < it.all / 4), "{launches:?}");
}

#[test]
fn pauses_at_chance_places_do_not_fill_the_cache() {
    counting().env("ZEAL_HOLD_US", "10000").at_full_speed().noop().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.device_memory(1));
        let run = run_of(t, &data, 150);
        for step in 0..WARM_STEPS as usize + 100 {
            for (index, launch) in run.iter().enumerate() {
                queue.submit(launch);
                if step >= WARM_STEPS as usize && index == 30 + step * 37 % 100 {
                    thread::sleep(Duration::from_millis(12));
                }
            }
            queue.finish();
        }
        assert!(t.control.calls(Some(APPEND_LISTS)) > 200);
        let lists = t.control.calls(Some("zeCommandListCreate"));
        assert!(lists <= 40, "{lists} lists were made");
    });
}

#[test]
fn the_lists_of_a_device_take_at_most_64_mib_and_idle_queues_give_theirs_up() {
    counting().noop().run(|t| {
        let (data, mut queues) = (t.device_memory::<u32>(1), Vec::new());
        for length in 25..125 {
            let (queue, run) = (t.queue(IN_ORDER), run_of(t, &data, length));
            let step = |_| (submit_all(&queue, &run), queue.finish()).1;
            assert!(encoded_in_steady_state(t, step) <= 4, "{length}");
            queues.push(queue);
        }
        let [made, destroyed] =
            ["zeCommandListCreate", "zeCommandListDestroy"].map(|it| t.control.calls(Some(it)));
        assert!(
            made - destroyed <= 40 && destroyed <= 10,
            "{made} lists were made and {destroyed} destroyed"
        );
    });
}

/// A full cache destroys one context's lists to make another's, and that must not wait for the device.
#[test]
fn a_list_gives_way_although_the_device_waits_for_the_program() {
    let test = patient().bed(Bed::Intel).env("UR_L0_DEBUG", "1").timeout(Duration::from_secs(60));
    let output = test.output(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.device_memory::<u32>(1));
        (25..70).for_each(|length| warm(&queue, &run_of(t, &data, length)));
        let other = Context::new(&t.devices);
        let (queue, launch, held) = (other.queue(IN_ORDER), other.empty(), t.hold());
        eprintln!("<held>");
        submit_all(&queue, std::iter::repeat_n(&launch, 1500));
        eprintln!("<held>");
        drop(held);
        queue.finish();
    });
    let while_held = output.as_ref().map(|output| output.stderr.split("<held>").nth(1).unwrap());
    assert!(while_held.is_none_or(|calls| calls.contains("zeCommandListDestroy(")));
}

/// The referee reports a list that is submitted while it is in flight.
#[test]
fn a_host_that_runs_far_ahead_loses_nothing() {
    patient().holds(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let (launch, held) = (t.add(&data, 1), (t.setup.bed != Bed::Gpu).then(|| t.hold()));
        submit_all(&queue, std::iter::repeat_n(&launch, 5000));
        drop(held);
        queue.finish();
        t.assert_data(&data, &[5000]);
        assert!(t.setup.bed == Bed::Gpu || kernels(t) == 5000);
    });
}

#[test]
fn an_idle_process_does_not_wake_the_alarm() {
    by_default().env("ZEAL_HOLD_US", "20000").at_full_speed().holds(|t| {
        let queue = t.queue(IN_ORDER);
        submit_all(&queue, std::iter::repeat_n(&t.empty(), 500));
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

/// Intel's PTI turns the loader's tracing layer on and off while the program runs.
#[test]
fn nothing_is_held_while_a_tool_traces_level_zero() {
    counting().env("ZE_ENABLE_TRACING_LAYER", "1").run(|t| {
        let queue = t.queue(IN_ORDER);
        assert_direct(t, &queue, std::iter::repeat_n(&t.empty(), 1000));
        queue.finish();
    });
    counting().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 25);
        // SAFETY: the loader is loaded already, and both functions have this type.
        let switch = |name: &str| unsafe {
            let loader = libloading::Library::new("libze_loader.so.1").unwrap();
            check(loader.get::<unsafe extern "C" fn() -> ze_result_t>(name.as_bytes()).unwrap()());
        };
        warm(&queue, &run);
        switch("zelEnableTracingLayer");
        assert_direct(t, &queue, &run);
        queue.finish();
        switch("zelDisableTracingLayer");
        assert!(encoded_in_steady_state(t, |_| (submit_all(&queue, &run), queue.finish()).1) <= 4);
    });
}
