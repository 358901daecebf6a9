//! zeal's threads do not inherit the core and the scheduling policy of the thread that starts them.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, hint, mem, thread};

use test_support::*;

use crate::commands::*;

/// The calling thread's policy and cores.
fn placement() -> (i32, Vec<usize>) {
    // SAFETY: all zeros are an empty set, the call is given its size, and each number that is tested fits in it.
    unsafe {
        let mut set = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        let cores = (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set));
        (libc::sched_getscheduler(0), cores.collect())
    }
}

fn confine(thread: libc::pid_t, cores: &[usize]) {
    // SAFETY: all zeros are an empty set, and the call is given its size.
    let result = unsafe {
        let mut set = mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
        libc::sched_setaffinity(thread, size_of_val(&set), &set)
    };
    // Another thread may have ended meanwhile.
    assert!(result == 0 || thread != 0);
}

/// Pins the calling thread to its last core, gives it `SCHED_FIFO`, and says whether that is allowed. If not, it gets
/// `SCHED_BATCH`, which is inherited in the same way.
///
/// The threads that exist already move to the other cores. Some kernels would leave them behind the caller for good.
pub fn become_real_time() -> bool {
    let cores = placement().1;
    let (others, last) = cores.split_at(cores.len() - 1);
    for task in fs::read_dir("/proc/self/task").unwrap() {
        confine(task.unwrap().file_name().to_str().unwrap().parse().unwrap(), others);
    }
    confine(0, last);
    let set = |policy, sched_priority| {
        // SAFETY: the parameters are a local.
        unsafe { libc::sched_setscheduler(0, policy, &libc::sched_param { sched_priority }) == 0 }
    };
    let is_allowed = !others.is_empty() && set(libc::SCHED_FIFO, 1);
    assert!(is_allowed || set(libc::SCHED_BATCH, 0));
    is_allowed
}

/// `start` has zeal call a function once, while the caller is pinned and then spins until that has happened.
fn runs_beside_a_real_time_caller(start: impl FnOnce(Box<dyn Fn() + Send + Sync>) + Send) {
    let (process, seen) = (placement().1, Arc::new(OnceLock::new()));
    let caller = || {
        let (is_real_time, report) = (become_real_time(), seen.clone());
        let before = placement();
        start(Box::new(move || report.set(placement()).unwrap()));
        let end = Instant::now() + patience(Duration::from_secs(10));
        while seen.get().is_none() && Instant::now() < end {
            hint::spin_loop();
        }
        assert_eq!(placement(), before);
        (is_real_time, seen.get().cloned())
    };
    let (is_real_time, seen) = thread::scope(|scope| scope.spawn(caller).join().unwrap());
    let (policy, cores) = seen.expect("the function has run");
    assert_eq!(policy, libc::SCHED_OTHER);
    if process.len() > 1 {
        assert_eq!(cores, process[..process.len() - usize::from(is_real_time)]);
    }
}

#[test]
fn a_host_task_runs_while_a_pinned_real_time_caller_spins() {
    test().zeal_only().unshuffled().since(Release::V2026_0).run(|t| {
        let queue = t.queue(IN_ORDER);
        // The task has to outlive the call that submits it.
        runs_beside_a_real_time_caller(|report| queue.submit(Box::leak(Box::new(HostTask(report)))));
        queue.finish();
    });
}

#[test]
fn a_callback_runs_while_a_pinned_real_time_caller_spins() {
    test().zeal_only().unshuffled().run(|t| {
        let (queue, launch, held) = (t.queue(IN_ORDER), t.empty(), t.hold());
        let event = queue.event(&launch, &[]);
        runs_beside_a_real_time_caller(|report| {
            check(on_complete(&event, report));
            drop(held);
        });
        queue.finish();
        // The callback's thread drops the event a moment later, and the leak checker must not come first.
        t.settle();
    });
}
