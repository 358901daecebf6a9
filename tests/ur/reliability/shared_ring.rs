//! A barrier completes without the work that other queues are given after it, though they all share a hardware ring.
//!
//! Intel's driver shows this. On the CPU device no queue stands behind another.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use level_zero_sys::*;

use super::*;
use crate::commands::*;

fn brief() -> Test {
    // A GPU that has to flush its cache for the host does that behind all work, whatever the adapter.
    let test = test().without_env("AllowDcFlush").without_env("OverrideHwIpVersion");
    test.timeout(Duration::from_secs(40))
}

/// Runs `body` after a launch on another queue, behind which the ring stands still until `body` returns. A kernel that
/// spins for the program does that once its queue has a second command. The mock runs no kernel, so a wait on a native
/// list, which the adapter cannot see, stands for the spinning.
fn behind_later_work(t: &Fixture, body: impl FnOnce()) {
    let (later, gate) = (t.queue(IN_ORDER), Gate::new(t));
    let desc = ze_command_queue_desc_t { stype: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ..Default::default() };
    let (context, device) = (native_context(t), native_device(t.device));
    later.submit(&t.empty());
    later.flush();
    // SAFETY: the handles are alive, and the list is this function's own.
    unsafe {
        let list = out(|list| Ze.zeCommandListCreateImmediate(context, device, &desc, list));
        check(Ze.zeCommandListAppendBarrier(list, null_mut(), 1, &mut gate.native()));
        body();
        gate.open();
        check(Ze.zeCommandListHostSynchronize(list, u64::MAX));
        check(Ze.zeCommandListDestroy(list));
    }
    later.finish();
}

type Observation = fn(&Fixture, &Queue, Event);

/// Each returns once it has seen a barrier complete, by its event or by its queue.
const OBSERVATIONS: [(&str, Observation); 6] = [
    ("a wait", |_, _, barrier| barrier.wait()),
    ("a query", |_, _, barrier| assert!(eventually(|| barrier.is_complete()))),
    ("a callback", |t, _, barrier| {
        if t.setup.adapter != Adapter::Zeal {
            return;
        }
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        check(on_complete(&barrier, || HAS_RUN.store(true, SeqCst)));
        assert!(eventually(|| HAS_RUN.swap(false, SeqCst)));
    }),
    ("a finish", |_, queue, _kept| queue.finish()),
    ("a flush and a finish", |_, queue, barrier| {
        drop(barrier);
        queue.flush();
        queue.finish();
    }),
    ("an empty query", |_, queue, _kept| assert!(eventually(|| is_empty(queue)))),
];

#[test]
fn a_barrier_on_another_queues_event_completes_without_later_work() {
    brief().run(|t| {
        for flags in [IN_ORDER, OUT_OF_ORDER] {
            let (earlier, queue) = (t.queue(IN_ORDER), t.queue(flags));
            for (name, observe) in OBSERVATIONS {
                eprintln!("{name}, flags {flags}");
                let barrier = queue.event(&Barrier, &[&earlier.event(&t.empty(), &[])]);
                behind_later_work(t, || observe(t, &queue, barrier));
            }
        }
    });
}

#[test]
fn a_barrier_with_no_event_finishes_without_later_work_and_not_before_its_waits() {
    brief().run(|t| {
        for flags in [IN_ORDER, OUT_OF_ORDER] {
            let (earlier, queue, data) = (t.queue(IN_ORDER), t.queue(flags), t.host(&[0]));
            let (add, held) = (t.add(&data, 1), t.hold());
            queue.after(&Barrier, &[&earlier.event(&add, &[])]);
            drop(held);
            behind_later_work(t, || {
                queue.flush();
                queue.finish();
                t.assert_data(&data, &[1]);
                assert!(is_empty(&queue));
            });
            let held = t.hold();
            queue.after(&Barrier, &[&earlier.event(&add, &[])]);
            assert!(!is_empty(&queue) && !is_empty(&queue));
            drop(held);
            assert!(eventually(|| is_empty(&queue)));
            t.assert_data(&data, &[2]);
        }
    });
}

#[test]
fn a_barrier_that_joins_an_out_of_order_queue_completes_without_later_work() {
    brief().run(|t| {
        let (queue, launch) = (t.queue(OUT_OF_ORDER), t.empty());
        for (name, observe) in OBSERVATIONS {
            eprintln!("{name}");
            (0..3).for_each(|_| drop(queue.event(&launch, &[])));
            let barrier = queue.event(&Barrier, &[]);
            behind_later_work(t, || observe(t, &queue, barrier));
        }
    });
}

/// The copy engine has a ring of its own.
#[test]
fn another_ring_waits_for_a_barrier_without_later_work() {
    brief().run(|t| {
        let (copier, launch, from, to) =
            (t.queue(IN_ORDER), t.empty(), t.device_memory::<u32>(1), t.host(&[0u32]));
        let copy = Memcpy { to: to.raw(), from: from.raw(), size: 4 };
        copier.event(&copy, &[]).wait();
        let (in_order, unordered) = (t.queue(IN_ORDER), t.queue(OUT_OF_ORDER));
        for is_join in [false, true] {
            let launches = [(); 3].map(|()| unordered.event(&launch, &[]));
            let barrier = if is_join {
                unordered.event(&Barrier, &[])
            } else {
                in_order.event(&Barrier, &[&launches[0]])
            };
            behind_later_work(t, || copier.event(&copy, &[&barrier]).wait());
        }
    });
}
