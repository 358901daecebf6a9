//! Which calls show the host what a kernel wrote, on the GPUs that need a cache flush.

use crate::rig::*;

fn arc(driver: &str) -> test_support::Test {
    device().profile(Profile::Arc).env("ZEAL_CPU_DRIVER", driver)
}

/// Whether the host sees a kernel's write after `then`, which is given the list and the kernel's event.
fn shows(rig: &Rig, signal: Event, then: impl FnOnce(List)) -> bool {
    let (list, data) = (rig.list(), rig.host_words([0]));
    list.launch(rig.add(data, 1), signal, &[]);
    eventually(|| Control.counter("pending") == 0);
    then(list);
    let is_shown = data.get() == [1];
    list.finish();
    assert_eq!(data.get(), [1]);
    is_shown
}

fn poll(event: Event) {
    eventually(|| is_done(event));
}

/// After a query of the kernel's event, a wait for it, a query of a later barrier, and a wait for that.
fn ways(rig: &Rig) -> [bool; 4] {
    let event = rig.counter();
    let behind_barrier =
        |ask: fn(Event)| shows(rig, NO_EVENT, |list| (list.barrier(event, &[]), ask(event)).1);
    [
        shows(rig, event, |_| poll(event)),
        shows(rig, event, |_| wait(event)),
        behind_barrier(poll),
        behind_barrier(wait),
    ]
}

#[test]
fn from_26_01_a_query_flushes_nothing() {
    for profile in [Profile::Arc, Profile::Integrated] {
        device().profile(profile).check(|rig| assert_eq!(ways(rig), [false, true, true, true]));
    }
}

#[test]
fn before_25_31_a_barrier_flushes_nothing() {
    arc("25.22").check(|rig| assert_eq!(ways(rig), [true, true, false, false]));
    arc("25.31").check(|rig| assert_eq!(ways(rig), [true, true, false, true]));
}

#[test]
fn the_flush_of_a_wait_runs_behind_later_work_whatever_the_timeout() {
    arc("26.27").check(|rig| {
        let (list, data, event, gate) = (rig.list(), rig.words([0]), rig.counter(), rig.flag());
        list.launch(rig.add(data, 1), event, &[]).launch(rig.add(data, 1), NO_EVENT, &[gate]);
        poll(event);
        std::thread::scope(|threads| {
            let event = event as usize;
            let waiter = threads.spawn(move || ze!(zeEventHostSynchronize(event as Event, 0)));
            eventually(|| Control.counter("flushes") == 1);
            std::thread::sleep(std::time::Duration::from_millis(20));
            assert!(!waiter.is_finished());
            ok!(zeEventHostSignal(gate));
            assert_eq!(waiter.join().unwrap(), ZE_RESULT_SUCCESS);
        });
        assert_eq!(data.get(), [2]);
    });
}

#[test]
fn an_integrated_gpus_list_seems_idle_behind_a_fill_that_flushes_until_the_next_submission() {
    device().profile(Profile::Integrated).check(|rig| {
        let desc = with!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC, signal: ZE_EVENT_SCOPE_FLAG_HOST);
        let (list, data, scoped) = (rig.list(), rig.words([0]), get!(zeEventCreate(rig.pool(0), &desc)));
        let held = Control.hold();
        ok!(zeCommandListAppendMemoryFill(list.0, data.0, c"".as_ptr().cast(), 1, 4, scoped, 0, null_mut()));
        assert_eq!(ze!(zeCommandListHostSynchronize(list.0, 0)), ZE_RESULT_SUCCESS);
        list.barrier(NO_EVENT, &[scoped]);
        assert_eq!(ze!(zeCommandListHostSynchronize(list.0, 0)), ZE_RESULT_NOT_READY);
        drop(held);
        list.finish();
    });
}

#[test]
fn battlemage_needs_no_flush() {
    device().check(|rig| assert_eq!((ways(rig), Control.counter("flushes")), ([true; 4], 0)));
}

#[test]
fn a_pool_event_flushes_if_it_has_a_scope() {
    arc("26.27").check(|rig| {
        let desc = with!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC, signal: ZE_EVENT_SCOPE_FLAG_HOST);
        let (plain, scoped) = (rig.flag(), get!(zeEventCreate(rig.pool(0), &desc)));
        assert_eq!([shows(rig, plain, |_| wait(plain)), shows(rig, scoped, |_| poll(scoped))], [false, true]);
    });
}

#[test]
fn the_device_sees_its_own_writes_and_an_execution_ends_with_a_flush() {
    arc("26.27").check(|rig| {
        let (list, data, event) = (rig.list(), rig.host_words([0]), rig.counter());
        let kernel = rig.add(data, 1);
        list.launch(kernel, NO_EVENT, &[]).run(rig.regular().launch(kernel, NO_EVENT, &[]).close(), event);
        poll(event);
        assert_eq!(data.get(), [2]);
    });
}

#[test]
fn atomics_go_past_the_cache_and_a_free_empties_it() {
    arc("26.27").check(|rig| {
        let (list, flags, event) = (rig.list(), rig.host_words([1, 0]), rig.counter());
        list.launch(rig.kernel("spin").with(0, flags), event, &[]);
        poll(event);
        assert_eq!(flags.get(), [1, 1]);
        list.launch(rig.add(flags, 1), event, &[]);
        poll(event);
        assert_eq!(Control.counter("unflushed_bytes"), 1);
        ok!(zeMemFree(rig.context, flags.0));
        assert_eq!(Control.counter("unflushed_bytes"), 0);
    });
}

#[test]
fn a_flush_is_submitted_only_behind_new_work() {
    arc("26.27").check(|rig| {
        let (list, kernel, marker) = (rig.list(), rig.add(rig.words([0]), 1), rig.counter());
        list.launch(kernel, NO_EVENT, &[]).finish();
        list.finish();
        assert_eq!(Control.counter("flushes"), 1);
        let held = Control.hold();
        list.launch(kernel, NO_EVENT, &[]);
        assert_eq!(ze!(zeCommandListHostSynchronize(list.0, 0)), ZE_RESULT_NOT_READY);
        list.barrier(marker, &[]);
        drop(held);
        wait(marker);
        list.finish();
        assert_eq!(Control.counter("flushes"), 1 + 3);
    });
}
