//! What waits for what, and what does not.

use std::sync::mpsc;

use crate::rig::*;

/// Asserts that another list can run a kernel to its end.
fn assert_another_list_finishes(rig: &Rig) {
    let data = rig.words([1]);
    rig.list().launch(rig.add(data, 2), NO_EVENT, &[]).finish();
    assert_eq!(data.get(), [3]);
}

fn plain_and_shuffled(body: fn(&Rig)) {
    device().check(body);
    device().shuffled(1).check(body);
}

#[test]
fn a_list_that_waits_for_an_event_holds_up_no_other() {
    plain_and_shuffled(|rig| {
        let (gate, data) = (rig.flag(), rig.words([0]));
        let blocked = rig.list().barrier(NO_EVENT, &[gate]).store(data, 1, NO_EVENT);
        assert_another_list_finishes(rig);
        assert_eq!(ze!(zeCommandListHostSynchronize(blocked.0, 1_000_000)), ZE_RESULT_NOT_READY);
        assert_eq!(data.get(), [0]);
        ok!(zeEventHostSignal(gate));
        blocked.finish();
        assert_eq!(data.get(), [1]);
    });
}

#[test]
fn a_blocked_host_function_holds_up_no_other_list() {
    plain_and_shuffled(|rig| {
        let ((started, has_started), (go, may_go)) = (mpsc::channel(), mpsc::channel());
        let blocked = rig.list().call(move || started.send(()).map(|()| may_go.recv().unwrap()).unwrap());
        has_started.recv().unwrap();
        assert_another_list_finishes(rig);
        go.send(()).unwrap();
        blocked.finish();
    });
}

#[test]
fn spinning_kernels_hold_up_no_other_list() {
    plain_and_shuffled(|rig| {
        let spinners = [(); 3].map(|()| {
            let flags = rig.words([0, 0]);
            (rig.list().launch(rig.kernel("spin").with(0, flags), NO_EVENT, &[]), flags)
        });
        eventually(|| spinners.iter().all(|(_, flags)| flags.get() == [0, 1]));
        assert_another_list_finishes(rig);
        spinners.map(|(list, flags)| (list, flags.set([1]))).into_iter().for_each(|(list, _)| list.finish());
    });
}

#[test]
fn an_out_of_order_barrier_with_a_wait_list_covers_only_that_list() {
    plain_and_shuffled(|rig| {
        let (list, data) = (rig.list_on(0, 0), rig.words([0]));
        let [gate, stored, partial, full] = [(); 4].map(|()| rig.flag());
        list.launch(rig.add(data, 1), NO_EVENT, &[gate]).store(rig.words([0]), 1, stored);
        list.barrier(partial, &[stored]).barrier(full, &[]);
        wait(partial);
        assert!(!is_done(full));
        ok!(zeEventHostSignal(gate));
        wait(full);
        assert_eq!(data.get(), [1]);
    });
}

#[test]
fn a_wait_keeps_the_point_that_a_counter_based_event_had() {
    plain_and_shuffled(|rig| {
        let (gate, event, waited, data) = (rig.flag(), rig.counter(), rig.counter(), rig.words([1]));
        rig.list().launch(rig.add(data, 2), event, &[gate]);
        rig.list().launch(rig.kernel("times").with(0, data).with(1, 10u32), waited, &[event]);
        rig.list().barrier(event, &[]);
        assert!(is_done(event) && !is_done(waited));
        ok!(zeEventDestroy(event));
        ok!(zeEventHostSignal(gate));
        wait(waited);
        assert_eq!(data.get(), [30]);
    });
}

#[test]
fn an_event_in_a_regular_list_keeps_reading_complete_once_it_was_seen() {
    device().check(|rig| {
        let (list, event) = (rig.list(), rig.counter_with(ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE));
        let regular = rig.regular().store(rig.words([0]), 1, event).close();
        assert!(!is_done(event));
        list.run(regular, NO_EVENT).finish();
        let held = Control.hold();
        list.run(regular, NO_EVENT);
        assert!(!is_done(event));
        drop(held);
        list.finish();
        assert!(is_done(event));
        let _held = Control.hold();
        list.run(regular, NO_EVENT);
        assert!(is_done(event));
    });
}

#[test]
fn a_command_queue_runs_lists_in_order_and_signals_its_fence() {
    device().profile(Profile::Old).shuffled(2).check(|rig| {
        let desc = with!(ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
        let queue = get!(zeCommandQueueCreate(rig.context, rig.device, &desc));
        let fence = get!(zeFenceCreate(queue, &with!(ze_fence_desc_t, ZE_STRUCTURE_TYPE_FENCE_DESC)));
        let data = rig.words([1]);
        let kernels = [rig.add(data, 2), rig.kernel("times").with(0, data).with(1, 10u32)];
        let mut lists = kernels.map(|kernel| rig.regular().launch(kernel, NO_EVENT, &[]).close().0);
        for expected in [30, 320] {
            assert_eq!(ze!(zeFenceQueryStatus(fence)), ZE_RESULT_NOT_READY);
            ok!(zeCommandQueueExecuteCommandLists(queue, 2, lists.as_mut_ptr(), fence));
            ok!(zeFenceHostSynchronize(fence, FOR_EVER));
            assert_eq!(data.get(), [expected]);
            ok!(zeFenceReset(fence));
        }
    });
}

#[test]
fn a_synchronous_list_has_finished_when_the_append_returns() {
    plain_and_shuffled(|rig| {
        let mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
        let desc = with!(ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, mode: mode);
        let data = rig.words([1]);
        List(get!(zeCommandListCreateImmediate(rig.context, rig.device, &desc))).launch(
            rig.add(data, 2),
            NO_EVENT,
            &[],
        );
        assert_eq!(data.get(), [3]);
    });
}

#[test]
fn work_in_flight_runs_before_the_process_ends() {
    let output = device().shuffled(1).run_bare(|| {
        let rig = Rig::new();
        let module = rig.module(r#"kernel void greet(void) { printf("hello from %d\n", 42); }"#);
        rig.list().launch(Kernel::of(module, "greet"), NO_EVENT, &[]);
    });
    assert!(output.is_none_or(|output| output.stdout.contains("hello from 42\n")));
}
