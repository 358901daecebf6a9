//! What a debug build accepts and refuses.

#![cfg(debug_assertions)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use threading::{Condvar, Mutex, MutexGuard, RwLock, rank};

fn refusal(work: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(work)).expect_err("the order is wrong").downcast().unwrap()
}

#[test]
fn an_earlier_rank_can_be_tried_but_not_waited_for() {
    let (contexts, lane) = (RwLock::<(), rank::Contexts>::default(), Mutex::<(), rank::Lane>::default());
    let schedule = Mutex::<(), rank::Schedule>::default();
    let held = lane.lock();
    assert!(schedule.try_lock().is_some());
    assert_eq!(
        refusal(|| drop(contexts.read())),
        "lock order: a Contexts lock is taken while a Lane lock is held"
    );
    drop(held);
    drop((schedule.lock(), contexts.write(), lane.lock()));
}

#[test]
fn locks_of_one_rank_nest_only_by_address() {
    let lanes: [Mutex<(), rank::Lane>; 2] = Default::default();
    refusal(|| drop((lanes[0].lock(), lanes[1].lock())));
    let handles: [Mutex<(), rank::KernelHandle>; 2] = Default::default();
    drop((handles[0].lock(), handles[1].lock()));
    refusal(|| drop((handles[1].lock(), handles[0].lock())));
    refusal(|| drop((handles[0].lock(), handles[0].lock())));
}

#[test]
fn an_unlocked_mutex_does_not_count_and_is_locked_again_in_order() {
    let (schedule, lane) = (Mutex::<(), rank::Schedule>::default(), Mutex::<(), rank::Lane>::default());
    let mut held = lane.lock();
    MutexGuard::unlocked(&mut held, || drop(schedule.lock()));
    refusal(|| drop(schedule.lock()));
    drop(held);
    refusal(|| {
        let (mut first, _second) = (schedule.lock(), lane.lock());
        Condvar::new().wait_for(&mut first, Duration::ZERO);
    });
}

#[test]
fn a_lock_works_in_the_destructor_of_a_thread_local() {
    static DROPS: Mutex<u32, rank::Leaf> = Mutex::new(0);
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            *DROPS.lock() += 1;
        }
    }
    thread_local!(static VALUE: Counted = const { Counted });
    threading::spawn("zeal-test", || VALUE.with(|_| drop(DROPS.lock()))).unwrap().join().unwrap();
    assert_eq!(*DROPS.lock(), 1);
}
