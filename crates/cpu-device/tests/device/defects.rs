//! The ways in which the device can be wrong on purpose.

use crate::rig::*;

fn broken(defect: &str) -> test_support::Test {
    device().env("ZEAL_CPU_BREAK", defect)
}

#[test]
fn it_can_ignore_wait_lists() {
    broken("waits").check(|rig| {
        let data = rig.words([0]);
        rig.list().launch(rig.add(data, 1), NO_EVENT, &[rig.flag()]).finish();
        assert_eq!(data.get(), [1]);
    });
}

#[test]
fn it_can_fail_to_flush() {
    broken("flushes").check(|rig| {
        let data = rig.host_words([0]);
        rig.list().launch(rig.add(data, 1), NO_EVENT, &[]).finish();
        assert_eq!([data.get::<1>()[0].into(), Control.counter("kernels")], [0, 1]);
    });
}

#[test]
fn it_can_stage_a_copy_that_has_a_wait_list() {
    broken("staging").check(|rig| {
        let (to, from, event) = (rig.words([0]), Words::pageable(1), rig.flag());
        let list = rig.list().copy(to, from, &[event]);
        from.set([2]);
        ok!(zeEventHostSignal(event));
        list.finish();
        assert_eq!(to.get(), [1]);
    });
}

#[test]
fn it_can_lose_a_launch_of_a_list_that_runs_again() {
    broken("replays").check(|rig| {
        let data = rig.words([0]);
        let list = rig
            .regular()
            .launch(rig.add(data, 1), NO_EVENT, &[])
            .launch(rig.add(data, 10), NO_EVENT, &[])
            .close();
        (0..3).for_each(|_| rig.list().run(list, NO_EVENT).finish());
        assert_eq!(data.get(), [13]);
    });
}
