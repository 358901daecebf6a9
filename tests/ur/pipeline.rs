//! What pipelined submission costs. That it changes no meaning is shown by running the whole suite in it.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use test_support::*;

use crate::commands::*;

/// With no replay in front of the worker.
fn pipelined() -> Test {
    counted().env("ZEAL_SUBMIT", "pipelined").env("ZEAL_HOLD_US", "0")
}

/// The one worker of a process with one queue.
struct Worker(PathBuf);

impl Worker {
    /// Waits until it is asleep.
    fn asleep() -> Self {
        let is_worker =
            |task: &PathBuf| fs::read_to_string(task.join("comm")).is_ok_and(|name| name == "zeal-worker\n");
        let find =
            || fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path()).find(is_worker);
        assert!(eventually(|| find().is_some()));
        let worker = Self(find().unwrap());
        assert!(eventually(|| worker.status("State").starts_with('S')));
        worker
    }

    fn status(&self, field: &str) -> String {
        let status = fs::read_to_string(self.0.join("status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t")).unwrap().to_owned()
    }

    fn sleeps(&self) -> u64 {
        self.status("voluntary_ctxt_switches").parse().unwrap()
    }
}

#[test]
fn an_idle_worker_never_wakes() {
    pipelined().run(|t| {
        let queue = t.queue(IN_ORDER);
        queue.submit(&t.empty());
        queue.finish();
        let worker = Worker::asleep();
        // It may have been asleep on a lock, on its way to rest. One that polled would never keep still.
        assert!(eventually(|| {
            let before = worker.sleeps();
            thread::sleep(Duration::from_millis(100));
            worker.sleeps() == before && worker.status("State").starts_with('S')
        }));
    });
}

#[test]
fn the_caller_appends_nothing_and_a_backlog_goes_into_one_list() {
    const BACKLOG: u64 = 50;
    pipelined().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let launch = t.add(&data, 1);
        t.control.stall(Some(LAUNCH));
        queue.submit(&launch);
        assert!(eventually(|| t.control.counter("stalled") == 1), "the worker takes a launch unasked");
        assert_eq!(t.calls_to(LAUNCH, || (0..BACKLOG).for_each(|_| queue.submit(&launch))), 0);
        let batches = t.calls_to(APPEND_LISTS, || {
            t.control.stall(None);
            queue.finish();
        });
        assert_eq!(batches, 1);
        t.assert_data(&data, &[BACKLOG as u32 + 1]);
    });
}

#[test]
fn hand_offs_cost_the_driver_calls_of_direct_submission() {
    pipelined().run(|t| {
        let ([first, second], data) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]));
        let (launch, other) = (t.add(&data, 1), t.empty());
        let hand_offs = |count| {
            for _ in 0..count {
                second.after(&Barrier, &[&first.event(&launch, &[])]);
                second.submit(&other);
            }
        };
        hand_offs(4);
        second.finish();
        let held = t.hold();
        assert_eq!(t.calls(|| hand_offs(20)), 2 * 20, "pool events would have to be made or reset");
        drop(held);
        second.finish();
        t.assert_data(&data, &[24]);
    });
}
