//! Shuffling finds missing dependencies, repeats itself, and still lets programs end.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::rig::*;

/// Enough for one draw more or less to change the order.
const ROUNDS: usize = 6;

/// The order in which three lists' host functions ran, when the host has `wait` finish each list in turn.
fn order(seed: u64, wait: fn(List)) -> Option<String> {
    let output = device().noop().env("ZEAL_CPU_SHUFFLE", seed.to_string()).run_bare(|| {
        let (rig, order) = (Rig::new(), Arc::new(Mutex::new(String::new())));
        for _ in 0..ROUNDS {
            let lists = ["abc", "ijk", "xyz"].map(|letters| {
                letters.chars().fold(rig.list(), |list, letter| {
                    let order = order.clone();
                    list.call(move || order.lock().unwrap().push(letter))
                })
            });
            lists.into_iter().for_each(wait);
        }
        println!("order: {}", order.lock().unwrap());
    })?;
    Some(output.stdout.split("order: ").nth(1).unwrap().trim().to_owned())
}

#[test]
fn each_seed_has_its_own_order_which_keeps_the_rules() {
    let orders: BTreeSet<_> =
        (0..12).filter_map(|seed| order(seed, List::finish).zip(order(seed, List::finish))).collect();
    for (order, again) in &orders {
        assert_eq!(order, again);
        for letters in ["abc", "ijk", "xyz"] {
            let own: String = order.chars().filter(|c| letters.contains(*c)).collect();
            assert_eq!(own, letters.repeat(ROUNDS));
        }
    }
    assert!(orders.is_empty() || orders.len() > 3, "{orders:?}");
}

/// An adapter's wait spins in slices and queries between its sleeps, and the clock decides how many of each it makes.
#[test]
fn the_order_is_the_same_however_a_wait_is_cut_into_calls() {
    fn cut<const LATER_TIMEOUT: u64>(list: List) {
        let mut timeout = 1;
        while ze!(zeCommandListHostSynchronize(list.0, timeout)) == ZE_RESULT_NOT_READY {
            timeout = LATER_TIMEOUT;
        }
    }
    for seed in 0..12 {
        let [whole, slices, queries] = [List::finish, cut::<1>, cut::<0>].map(|wait| order(seed, wait));
        assert_eq!((&slices, &queries), (&whole, &whole), "seed {seed}");
    }
}

#[test]
fn a_forgotten_dependency_gives_a_wrong_answer_and_a_stated_one_the_right_one() {
    for seed in 0..3 {
        device().shuffled(seed).check(|rig| {
            for (stated, expected) in [(true, 30), (false, 10)] {
                let (data, added) = (rig.words([1]), rig.counter());
                let (add, times) = (rig.add(data, 2), rig.kernel("times").with(0, data).with(1, 10u32));
                rig.list().launch(add, added, &[]);
                rig.list().launch(times, NO_EVENT, &[added][..stated.into()]).finish();
                assert_eq!(data.get(), [expected]);
            }
        });
    }
}

#[test]
fn polling_makes_progress() {
    device().shuffled(1).check(|rig| {
        let (data, event) = (rig.words([0]), rig.counter());
        rig.list().store(data, 1, event);
        let polls = std::iter::repeat_with(|| is_done(event)).take_while(|done| !done).count();
        assert!(polls < 10, "{polls}");
        assert_eq!(data.get(), [1]);
    });
}

#[test]
fn a_host_that_watches_memory_sees_progress() {
    device().shuffled(1).check(|rig| {
        let (list, flag) = (rig.list(), rig.words([0]));
        for round in 1..=20 {
            list.store(flag, round, NO_EVENT);
            eventually(|| flag.get() == [round]);
        }
    });
}

#[test]
fn a_program_that_never_waits_has_a_bounded_backlog() {
    device().noop().env("ZEAL_CPU_SHUFFLE", "1").check(|rig| {
        let (list, data) = (rig.list(), rig.words([0]));
        (0..5000).for_each(|value| _ = list.store(data, value, NO_EVENT));
        assert!(Control.counter("pending") <= 1024);
    });
}
