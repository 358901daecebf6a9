//! `ZEAL_STATS`.

use level_zero_sys::{ZE_STRUCTURE_TYPE_KERNEL_DESC, ze_kernel_desc_t};
use test_support::*;

use crate::commands::direct;

const HEADING: &str = "zeal: statistics of process";

/// With no other adapter, whose calls the driver would count too.
fn with_stats() -> Test {
    direct().env("ZEAL_STATS", "1").env("ZEAL_SUBMIT", "direct")
}

/// What follows `name` in the summary.
fn row<'a>(output: &'a Output, name: &str) -> &'a str {
    let rest = output.stderr.lines().find_map(|line| line.strip_prefix("  ")?.strip_prefix(name));
    rest.unwrap_or_else(|| panic!("there is no row for {name}\n{output}")).trim()
}

fn figure(output: &Output, name: &str) -> f64 {
    row(output, name).split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_known_program_has_exactly_its_figures() {
    let output = with_stats().profile(Profile::Battlemage).run_bare(|| {
        let t = Fixture::new();
        let (first, second, launch) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.empty());
        let [from, to] = [(); 2].map(|()| t.device_memory::<u32>(16));
        (0..10).for_each(|_| drop(first.event(&launch, &[])));
        let filled = first.event(&Fill::new(&from, 1), &[]);
        let copied = first.event(&Memcpy::new(&to, &from), &[&filled]);
        first.submit(&Barrier);
        second.after(&Barrier, &[&copied]);
        second.submit(&launch);
        let last = second.event(&launch, &[&filled]);
        last.wait();
        first.after(&launch, &[&last]);
        println!("calls: {}", t.control.calls(None));
        // Nothing is released, not even the adapter, and so the driver's count is final.
        std::mem::forget(((filled, copied, last), (first, second, launch), (from, to), t));
    });
    let Some(output) = output else { return };
    assert_eq!(output.stderr.matches(HEADING).count(), 1, "{output}");
    for (name, expected) in [
        ("commands", "15  (13 launches, 1 copies, 1 fills)"),
        ("barriers elided", "2  (0 sent)"),
        ("waits elided", "3  (1 on the same lane, 1 known complete, 1 implied)"),
        ("waits folded", "1  (2 sent in all)"),
        ("events recycled", "10  (3 made)"),
        ("pool hits", "1  (1 misses)"),
        ("bytes copied", "64 B  (64 B filled)"),
        ("most launches", ", of 1 kernels"),
    ] {
        assert_eq!(row(&output, name), expected, "{output}");
    }
    assert!(row(&output, "time waiting").ends_with(" ms  (1 waits)"), "{output}");
    assert!(row(&output, "driver calls").contains("(15 appends, "), "{output}");
    assert!(row(&output, "time compiling").ends_with(" ms  (1 builds)"), "{output}");
    let calls = figure(&output, "driver calls") + figure(&output, "driver queries");
    assert!(output.stdout.contains(&format!("calls: {calls}\n")), "{output}");
}

#[test]
fn polls_are_counted_apart() {
    let figures = |polls| {
        let output = with_stats().profile(Profile::Battlemage).env("POLLS", polls).output(|t| {
            let (queue, launch, held) = (t.queue(IN_ORDER), t.empty(), t.hold());
            let event = queue.event(&launch, &[]);
            (0..std::env::var("POLLS").unwrap().parse().unwrap()).for_each(|_| assert!(!event.is_complete()));
            drop(held);
            queue.finish();
        })?;
        Some(["driver calls", "driver queries"].map(|name| figure(&output, name)))
    };
    let Some(([calls, _], [calls_with_polls, queries])) = figures("1").zip(figures("1000")) else { return };
    assert!(calls_with_polls == calls && queries >= 1000.0, "{calls} {calls_with_polls} {queries}");
}

#[test]
fn kernels_are_ranked_by_launches_and_where_timed_by_device_time() {
    let file = artifacts::scratch("stats").join(format!("{}.json", std::process::id()));
    let output = with_stats().env("ZEAL_STATS_JSON", &file).output(|t| {
        let (plain, timed) = (t.queue(IN_ORDER), t.queue(ur_sys::UR_QUEUE_FLAG_PROFILING_ENABLE));
        let (data, empty) = (t.device_memory::<u32>(4), t.empty());
        (0..100).for_each(|_| drop(timed.event(&t.add(&data, 1), &[])));
        (0..200).for_each(|_| plain.submit(&empty));
        plain.finish();
        timed.finish();
    });
    let Some(output) = output else { return };
    let words = output.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("of 2 kernels 200 empty 100 add most device time "), "{output}");
    assert!(words.contains(" ms add (100 timed)") && !words.contains("empty ("), "{output}");

    let stats: serde_json::Value = std::fs::read_to_string(&file).unwrap().parse().unwrap();
    std::fs::remove_file(file).unwrap();
    let [add, empty] = &stats["kernels"].as_array().unwrap()[..] else { panic!("{stats}") };
    assert_eq!([&stats["launches"], &add["timed"], &empty["launches"]], [300, 100, 200], "{stats}");
    assert!(add["device_seconds"].is_f64() && empty["device_seconds"].is_null(), "{stats}");
}

#[test]
fn a_barrier_counts_once_however_many_lanes_follow_it() {
    let output = with_stats().output(|t| {
        let (queue, launch) = (t.queue(OUT_OF_ORDER), t.empty());
        let events = [(); 4].map(|()| queue.event(&launch, &[]));
        queue.submit(&Barrier);
        (0..4).for_each(|_| queue.submit(&launch));
        queue.finish();
        drop(events);
    });
    let Some(output) = output else { return };
    assert_eq!([figure(&output, "commands"), figure(&output, "barriers elided")], [8.0, 1.0], "{output}");
}

#[test]
fn waiting_counts_whether_it_spins_or_sleeps() {
    for flags in [IN_ORDER, ur_sys::UR_QUEUE_FLAG_LOW_POWER_EVENTS_SUPPORT_EXP] {
        let output = with_stats().output(|t| t.queue(flags).event(&t.empty(), &[]).wait());
        output.inspect(|output| assert!(row(output, "time waiting").ends_with("(1 waits)"), "{output}"));
    }
}

#[test]
fn a_blocking_download_behind_a_busy_device_counts_as_waiting_and_the_device_as_the_limit() {
    for policy in ["auto", "spin"] {
        let output = with_stats().env("ZEAL_WAIT", policy).output(|t| {
            let (queue, launch, data) = (t.queue(IN_ORDER), t.empty(), t.device_memory::<u32>(1024));
            let held = t.hold();
            queue.submit(&launch);
            std::thread::scope(|scope| {
                let download = scope.spawn(|| drop(queue.read(&data)));
                std::thread::sleep(std::time::Duration::from_millis(300));
                assert!(!download.is_finished());
                drop(held);
            });
        });
        let Some(output) = output.filter(|_| !is_under_tool()) else { continue };
        assert!(figure(&output, "time waiting") > figure(&output, "time submitting"), "{output}");
        assert!(row(&output, "limited by").starts_with("the device"), "{output}");
    }
}

#[test]
fn a_native_kernel_has_its_name() {
    let output = with_stats().output(|t| {
        let (program, data) = (t.ready_program(), t.device_memory::<u32>(2));
        for name in [c"add", c"set"] {
            let desc = ze_kernel_desc_t {
                stype: ZE_STRUCTURE_TYPE_KERNEL_DESC,
                pKernelName: name.as_ptr(),
                ..Default::default()
            };
            let properties = ur_sys::ur_kernel_native_properties_t {
                stype: ur_sys::UR_STRUCTURE_TYPE_KERNEL_NATIVE_PROPERTIES,
                pNext: std::ptr::null_mut(),
                isNativeHandleOwned: true,
            };
            // SAFETY: the handles are alive, and the native kernel is given away.
            let kernel = Kernel::from(unsafe {
                let module = out(|native| Ur.urProgramGetNativeHandle(program.raw(), native));
                let native = out(|kernel| Ze.zeKernelCreate(module as _, &desc, kernel)) as _;
                Owned::create(|out| {
                    Ur.urKernelCreateWithNativeHandle(native, t.raw(), program.raw(), &properties, out)
                })
            });
            t.queue(IN_ORDER).event(&kernel.launch(2, [(&data).into(), 3u32.into()]), &[]).wait();
        }
    });
    output.inspect(|output| {
        assert!(output.stderr.contains("1  add\n") && output.stderr.contains("1  set\n"), "{output}")
    });
}

#[test]
fn there_is_no_summary_unless_it_is_asked_for() {
    let output = test().zeal_only().env("ZEAL_STATS", "0").output(|t| t.queue(IN_ORDER).finish());
    output.inspect(|output| assert!(!output.stderr.contains(HEADING), "{output}"));
}
