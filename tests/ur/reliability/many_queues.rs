//! Costs that must follow the work, and not the number of queues.

use std::fs;
use std::sync::Barrier as Meeting;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use test_support::*;

use crate::commands::*;

fn threads_of_zeal() -> usize {
    let names = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("comm"));
    let is_adapters =
        |name: &String| ["zeal-w", "zeal-host", "zeal-sub"].iter().any(|it| name.starts_with(it));
    names.filter_map(|name| fs::read_to_string(name).ok()).filter(is_adapters).count()
}

#[test]
fn dropping_a_busy_queue_costs_the_same_however_many_were_dropped() {
    counted().run(|t| {
        let (launch, _held) = (t.empty(), t.hold());
        let calls = |count| t.calls(|| (0..count).for_each(|_| t.queue(IN_ORDER).submit(&launch)));
        let [_, after_100, _, after_1000] = [100, 10, 890, 10].map(calls);
        assert_eq!(after_100, after_1000);
    });
}

/// A fence that named every busy queue would not fit in itself, and so would allocate.
#[test]
fn a_free_does_not_visit_every_busy_queue() {
    counted().run(|t| {
        let allocations = |count| {
            let (launch, held) = (t.empty(), t.hold());
            let queues: Vec<_> = (0..count).map(|_| t.queue(IN_ORDER)).collect();
            queues.iter().for_each(|queue| queue.submit(&launch));
            let mut blocks: Vec<_> = (0..64).map(|_| t.device_memory::<u32>(1)).collect();
            blocks.truncate(60);
            let allocations = t.allocations(|| blocks.clear());
            drop(held);
            allocations
        };
        let counts = [100, 1000].map(allocations);
        assert!(counts.iter().all(|&count| count < 10), "{counts:?}");
    });
}

/// The referee reports memory that is given back while a pending launch uses it.
#[test]
fn a_free_waits_for_a_queue_that_has_long_been_quiet() {
    test().zeal_only().bed(Bed::Cpu).env("UR_L0_DISABLE_USM_ALLOCATOR", "1").shuffled(5).run(|t| {
        let queues: Vec<_> = QUEUE_KINDS.repeat(8).into_iter().map(|flags| t.queue(flags)).collect();
        let live = || t.control.counter("live:allocation");
        for _ in 0..3 {
            let (before, blocks) =
                (live(), queues.iter().map(|_| t.device_memory::<u32>(1)).collect::<Vec<_>>());
            let launches: Vec<_> = blocks.iter().map(|block| t.set(block, 1)).collect();
            let held = t.hold();
            queues.iter().zip(&launches).for_each(|(queue, launch)| queue.submit(launch));
            drop(blocks);
            assert_eq!(live(), before + queues.len() as u64);
            drop(held);
            // No queue is waited for, so only polling can tell that they have passed.
            assert!(eventually(|| {
                drop(t.device_memory::<u8>(1 << 20));
                live() <= before + 1
            }));
        }
    });
}

#[test]
fn the_host_tasks_of_many_queues_share_a_few_threads() {
    test().zeal_only().noop().since(Release::V2026_0).run(|t| {
        let runs = AtomicUsize::new(0);
        let (task, launch) = (HostTask(Box::new(|| _ = runs.fetch_add(1, SeqCst))), t.empty());
        let queues: Vec<_> = (0..500).map(|_| t.queue(IN_ORDER)).collect();
        for queue in &queues {
            queue.submit(&launch);
            queue.submit(&task);
        }
        // A worker that a loaded machine leaves waiting looks blocked, so there may be more than one for each core.
        let most = 40 + std::thread::available_parallelism().unwrap().get();
        assert!(threads_of_zeal() < most, "{} threads", threads_of_zeal());
        assert!(eventually(|| runs.load(SeqCst) == queues.len()));
    });
}

#[test]
fn host_tasks_that_wait_for_each_other_each_get_a_thread() {
    const TASKS: usize = 12;
    test().zeal_only().bed(Bed::Cpu).since(Release::V2026_0).run(|t| {
        let meeting = Meeting::new(TASKS);
        let task = HostTask(Box::new(|| _ = meeting.wait()));
        let queues = [(); TASKS].map(|()| t.queue(IN_ORDER));
        queues.iter().for_each(|queue| queue.submit(&task));
        queues.iter().for_each(Queue::finish);
        assert!(eventually(|| threads_of_zeal() == 1), "the extra threads end");
    });
}
