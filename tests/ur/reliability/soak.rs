//! Long runs with no queue wait. `make soak` sets `ZEAL_TEST_SOAK` to the number of commands.

use std::ptr::{null, null_mut};
use std::time::Duration;
use std::{env, fs};

use test_support::*;

use super::native_objects;
use crate::commands::*;

const COMMANDS_PER_ROUND: usize = 100;
/// By then zeal has made its first recorded lists.
const WARM_ROUNDS: usize = 64;
const MAX_GROWTH: usize = 1 << 20;
/// The C library maps a few blocks and thread stacks of its own, and lets them go again.
const SPARE_MAPPINGS: usize = 16;

/// A queue makes a list when it first needs one, which may be late. Intel's driver maps about 32 buffers for it.
const LATE_LISTS_MAPPINGS: usize = 4 * 32;

/// Intel's driver gives each list command buffers of a megabyte, and touches them page by page. With this mix
/// it has touched them all after 8 million commands.
const INTEL_WARM_UP: usize = 10_000_000;
/// Timing decides how soon the cache has its 40 lists, and with them the pages that Intel's driver touches in each.
const LATE_LISTS_RESIDENT: usize = 8 << 20;

/// What the process has, the driver included.
#[derive(Debug)]
struct Footprint {
    resident: usize,
    /// What `malloc` has given out.
    heap: usize,
    mappings: usize,
    /// On the CPU device.
    objects: u64,
}

fn footprint(t: &Fixture) -> Footprint {
    let status = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let kibibytes = |name| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    // SAFETY: it takes no argument.
    let heap = unsafe { libc::mallinfo2() };
    Footprint {
        heap: heap.uordblks + heap.hblkhd,
        // Without the pages of the libraries' code. A page that the mock maps a second time counts once.
        resident: (kibibytes("Pss_Anon:") + kibibytes("Pss_Shmem:")) << 10,
        mappings: fs::read_to_string("/proc/self/maps").unwrap().lines().count(),
        objects: if t.setup.bed == Bed::Cpu { native_objects(t).iter().map(|kind| kind.1).sum() } else { 0 },
    }
}

/// Every kind of command, on every kind of queue.
fn mixed(t: &Fixture, commands: usize) {
    let queues = [IN_ORDER, OUT_OF_ORDER, BATCHED, PROFILING].map(|flags| t.queue(flags));
    let (data, other, buffer) = (t.device_memory(6), t.device_memory(6), t.buffer(24));
    let (launch, copy, fill) = (t.add(&data, 1), Memcpy::new(&other, &data), Fill::new(&other, 1));
    let staged = Fill { pattern: vec![1, 2, 3], ..Fill::new(&other, 0) };
    let on_buffer = t.kernel("add").launch(6, [(&buffer).into(), 1u32.into()]);
    let (graph, task) = (t.command_buffer(true, false), HostTask(Box::new(|| {})));
    graph.record(&launch, &[]);
    graph.finalize();

    let mut latest = queues[0].event(&launch, &[]);
    assert_level(t, commands, |number| {
        // Keeps the host from running ahead of the device for ever.
        let earlier = latest.clone();
        for queue in &queues {
            queue.after(&Barrier, &[&latest]);
            (0..9).for_each(|_| queue.submit(&launch));
            for command in [&launch as &dyn Command, &copy, &fill, &on_buffer, &EventsWait] {
                queue.submit(command);
                latest = queue.event(command, &[&latest]);
            }
            queue.submit(&staged);
            let fresh = t.device_memory::<u32>(1 + number % 1000);
            queue.submit(&t.ready_program().kernel("set").launch(1, [(&fresh).into(), 0u32.into()]));
            let block = out(|out| {
                ur!(urEnqueueUSMDeviceAllocExp(
                    queue.raw(),
                    null_mut(),
                    64,
                    null(),
                    0,
                    null(),
                    out,
                    null_mut()
                ))
            });
            check(enqueue!(queue, urEnqueueUSMFreeExp(null_mut(), block)));
            latest = queue.event(&Barrier, &[]);
        }
        latest = t.queue(IN_ORDER).event(&graph, &[&latest]);
        latest =
            queues[number % 4].event(if number % 16 < 4 { &task as &dyn Command } else { &Tag }, &[&latest]);
        latest = queues[0].event(&Barrier, &[&latest]);
        latest = queues[1].event(&launch, &[&latest]);
        earlier.wait();
    });
    latest.wait();
}

/// Four runs of launches take turns. Their lists are patched at each step, and recorded again after an allocation.
fn repeating(t: &Fixture, commands: usize) {
    let (queue, data) = (t.queue(IN_ORDER), t.device_memory::<u32>(6));
    let round = |number: usize| {
        if number.is_multiple_of(32) {
            drop(t.device_memory::<u32>(6));
        }
        let value = |index: usize| {
            index + COMMANDS_PER_ROUND * if index % 25 == 10 { 4 + number } else { number % 4 }
        };
        let events =
            (0..COMMANDS_PER_ROUND).map(|index| queue.event(&t.add(&data, value(index) as u32), &[]));
        events.reduce(|_, event| event).unwrap().wait();
    };
    assert_level(t, commands, round);
    assert!(
        t.setup.bed != Bed::Cpu
            || t.control.calls(Some(APPEND_LISTS)) as usize > commands / COMMANDS_PER_ROUND / 2
    );
}

fn assert_level(t: &Fixture, commands: usize, mut round: impl FnMut(usize)) {
    (0..WARM_ROUNDS).for_each(&mut round);
    let fifth = commands / COMMANDS_PER_ROUND / 5;
    let [warm, .., end] = [1, 2, 3, 4, 5].map(|part| {
        (0..fifth).for_each(&mut round);
        let footprint = footprint(t);
        println!("after {} commands: {footprint:?}", part * fifth * COMMANDS_PER_ROUND);
        footprint
    });
    let spare = if t.setup.bed == Bed::Cpu { SPARE_MAPPINGS } else { SPARE_MAPPINGS + LATE_LISTS_MAPPINGS };
    assert!(end.heap < warm.heap + MAX_GROWTH && end.mappings <= warm.mappings + spare);
    let is_warm = t.setup.bed == Bed::Cpu || commands / 5 >= INTEL_WARM_UP;
    let growth = if t.setup.bed == Bed::Cpu { MAX_GROWTH } else { LATE_LISTS_RESIDENT };
    assert!(!is_warm || is_under_tool() || end.resident < warm.resident + growth);
    // Events are made as they are needed, so their number depends a little on how far the device lags.
    assert!(end.objects <= warm.objects + warm.objects / 2, "{warm:?} {end:?}");
}

fn soak(test: Test, work: fn(&Fixture, usize)) {
    let asked =
        env::var("ZEAL_TEST_SOAK").ok().map(|count| count.parse().expect("ZEAL_TEST_SOAK is a number"));
    let mut test = test.zeal_only().since(Release::V2026_0);
    if test.setup().bed == Bed::Cpu {
        test = test.noop();
    }
    if asked.is_some() {
        test = test.timeout(Duration::from_secs(3600));
    } else {
        // At the default bound, timing decides when lists are made, and a short run would take a late one for growth.
        test = test.env("ZEAL_HOLD_US", "1000000");
    }
    let output = test.output(|t| work(t, asked.unwrap_or(5000 + rounds(20_000))));
    output.inspect(|output| {
        output.stdout.lines().filter(|line| line.starts_with("after")).for_each(|line| println!("{line}"))
    });
}

#[test]
fn memory_mappings_and_native_objects_level_off() {
    soak(test(), mixed);
}

#[test]
fn memory_stays_level_under_replay() {
    let test = test()
        .env("ZEAL_SUBMIT", "auto")
        .env("ZEAL_HOLD_US", "1000000")
        .env("UR_L0_DISABLE_USM_ALLOCATOR", "1");
    soak(if test.setup().bed == Bed::Cpu { test.profile(Profile::Battlemage) } else { test }, repeating);
}

#[test]
fn a_batch_that_nobody_waits_for_does_not_keep_released_kernels_for_ever() {
    test().zeal_only().noop().run(|t| {
        let (forgotten, queue) = (t.queue(BATCHED), t.queue(IN_ORDER));
        forgotten.submit(&t.empty());
        (0..3000).for_each(|_| queue.submit(&t.ready_program().kernel("empty").launch(1, [])));
        assert!(t.control.counter("live:kernel") < 1500);
    });
}
