//! Mutable command lists.

use std::ffi::c_void;

use crate::rig::*;

const EVERYTHING: u32 = 0x7f;

fn try_id(list: List, flags: u32, kernels: &[Kernel], id: &mut u64) -> ze_result_t {
    let desc =
        with!(ze_mutable_command_id_exp_desc_t, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC, flags: flags);
    let mut kernels: Vec<_> = kernels.iter().map(|kernel| kernel.0).collect();
    ze!(zeCommandListGetNextCommandIdWithKernelsExp(
        list.0,
        &desc,
        kernels.len() as u32,
        kernels.as_mut_ptr(),
        id
    ))
}

/// A closed list of one launch of the first kernel, and the launch's id.
fn recorded(rig: &Rig, flags: u32, kernels: &[Kernel], signal: Event, waits: &[Event]) -> (List, u64) {
    let (list, mut id) = (rig.mutable(), 0);
    check(try_id(list, flags, kernels, &mut id));
    (list.launch(kernels[0], signal, waits).close(), id)
}

fn update(list: List, changes: *const c_void) -> ze_result_t {
    let desc =
        with!(ze_mutable_commands_exp_desc_t, ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC, pNext: changes);
    ze!(zeCommandListUpdateMutableCommandsExp(list.0, &desc))
}

fn set_argument<T>(list: List, id: u64, index: u32, mut value: T) -> ze_result_t {
    let mut change = with!(ze_mutable_kernel_argument_exp_desc_t, ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC, commandId: id);
    (change.argIndex, change.argSize, change.pArgValue) = (index, size_of::<T>(), link(&mut value));
    update(list, link(&mut change))
}

fn set_sizes(list: List, id: u64, items: u32) -> ze_result_t {
    let mut size =
        with!(ze_mutable_group_size_exp_desc_t, ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC, commandId: id);
    [size.groupSizeX, size.groupSizeY, size.groupSizeZ] = [items, 1, 1];
    let mut count = with!(ze_mutable_group_count_exp_desc_t, ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC, commandId: id);
    (count.pNext, count.pGroupCount) = (link(&mut size), &ONE_GROUP);
    update(list, link(&mut count))
}

fn set_kernel(list: List, mut id: u64, mut kernel: Kernel) -> ze_result_t {
    ze!(zeCommandListUpdateMutableCommandKernelsExp(list.0, 1, &mut id, &mut kernel.0))
}

#[test]
fn arguments_sizes_and_the_kernel_can_change_between_runs() {
    device().check(|rig| {
        let (queue, data, times) = (rig.list(), rig.words([1, 1]), rig.kernel("times"));
        let (list, id) = recorded(rig, EVERYTHING, &[rig.add(data, 1), times], NO_EVENT, &[]);
        let run = || (queue.run(list.close(), NO_EVENT).finish(), data.get()).1;
        assert_eq!(run(), [2, 1]);
        assert_eq!([set_argument(list, id, 1, 10u32), set_sizes(list, id, 2)], [0; 2]);
        assert_eq!(run(), [12, 11]);

        check(set_kernel(list, id, times));
        assert_eq!(breaks("mutation", || ze!(zeCommandListClose(list.0))), INVALID);
        check(set_sizes(list, id, 1));
        assert_eq!(breaks("argument-unset", || ze!(zeCommandListClose(list.0))), INVALID);
        assert_eq!([set_argument(list, id, 0, data), set_argument(list, id, 1, 3u32)], [0; 2]);
        assert_eq!(run(), [36, 11]);
    });
}

#[test]
fn events_can_be_exchanged_for_as_many_of_the_same_kind() {
    for test in [device(), device().noop()] {
        test.check(|rig| {
            let [old_wait, old_signal, mut wait_for, signal] = [(); 4].map(|()| rig.flag());
            let (list, id) = recorded(rig, 0, &[rig.kernel("in_fours")], old_signal, &[old_wait]);
            let counter = rig.counter_with(ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE);
            breaks("mutation", || ze!(zeCommandListUpdateMutableCommandSignalEventExp(list.0, id, counter)));
            breaks("mutation", || {
                ze!(zeCommandListUpdateMutableCommandWaitEventsExp(list.0, id, 0, &mut wait_for))
            });
            ok!(zeCommandListUpdateMutableCommandSignalEventExp(list.0, id, signal));
            ok!(zeCommandListUpdateMutableCommandWaitEventsExp(list.0, id, 1, &mut wait_for));
            ok!(zeEventDestroy(old_wait));
            rig.list().run(list.close(), NO_EVENT);
            assert!(!is_done(signal));
            ok!(zeEventHostSignal(wait_for));
            wait(signal);
            assert!(!is_done(old_signal));
        });
    }
}

#[test]
fn an_exchanged_wait_is_forgotten_and_the_signal_is_not() {
    device().noop().check(|rig| {
        // One event completes at once and so refers to no counter, and the other refers to its list's.
        let (producer, signal, mut instant, mut bound) =
            (rig.list(), rig.flag(), rig.counter(), rig.counter());
        rig.list().barrier(instant, &[]);
        let held = Control.hold();
        producer.barrier(bound, &[]);
        drop(held);

        let (list, id) = recorded(rig, 0, &[rig.kernel("in_fours")], signal, &[instant]);
        ok!(zeCommandListUpdateMutableCommandWaitEventsExp(list.0, id, 1, &mut bound));
        ok!(zeCommandListUpdateMutableCommandWaitEventsExp(list.0, id, 1, &mut instant));
        ok!(zeCommandListDestroy(producer.0));
        ok!(zeEventDestroy(bound));
        rig.list().run(list.close(), NO_EVENT).finish();
        ok!(zeEventDestroy(signal));
        assert_eq!(breaks("used-after-destroy", || rig.list().try_run(list, NO_EVENT)), INVALID);
    });
}

#[test]
fn an_update_needs_leave_an_idle_list_and_a_close() {
    device().noop().check(|rig| {
        let (queue, kernel) = (rig.list(), rig.kernel("add"));
        assert_eq!(breaks("mutation", || try_id(rig.regular(), 0, &[kernel], &mut 0)), INVALID);
        let (list, id) =
            recorded(rig, EVERYTHING & !ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT, &[kernel], NO_EVENT, &[]);
        assert_eq!(breaks("mutation", || set_sizes(list, id, 1)), INVALID);
        assert_eq!(breaks("mutation", || set_argument(list, id + 1, 1, 0u32)), INVALID);
        assert_eq!(breaks("mutation", || set_kernel(list, id, rig.kernel("times"))), INVALID);
        check(set_argument(list, id, 1, 0u32));
        assert_eq!(breaks("list-not-closed", || queue.try_run(list, NO_EVENT)), INVALID);
        let _held = Control.hold();
        queue.run(list.close(), NO_EVENT);
        breaks("list-in-use", || set_argument(list, id, 1, 0u32));
    });
}

#[test]
fn arc_changes_sizes_but_no_arguments() {
    device().profile(Profile::Arc).check(|rig| {
        let (old, new) = (rig.words([0, 0]), rig.words([0, 0]));
        let (list, id) = recorded(rig, 0, &[rig.add(old, 1)], NO_EVENT, &[]);
        check(set_sizes(list, id, 2));
        check(breaks("mutation", || set_argument(list, id, 0, new)));
        rig.list().run(list.close(), NO_EVENT).finish();
        assert_eq!([old.get(), new.get()], [[1, 1], [0, 0]]);
    });
}

#[test]
fn each_change_needs_its_own_flag() {
    device().noop().check(|rig| {
        let only = |flags| recorded(rig, flags, &[rig.kernel("add")], rig.flag(), &[]);
        let (list, id) = only(ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS);
        assert_eq!(breaks("mutation", || set_sizes(list, id, 1)), INVALID);
        let exchange = || ze!(zeCommandListUpdateMutableCommandSignalEventExp(list.0, id, rig.flag()));
        assert_eq!(breaks("mutation", exchange), INVALID);
        let (list, id) = only(ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT);
        assert_eq!(breaks("mutation", || set_argument(list, id, 1, 0u32)), INVALID);
        assert_eq!(breaks("mutation", || set_sizes(list, id, 1)), INVALID);
    });
}

#[test]
fn a_pointer_may_be_changed_only_while_its_old_allocation_lives() {
    device().check(|rig| {
        let [first, second, third] = [(); 3].map(|()| rig.words([0]));
        let (list, id) = recorded(rig, 0, &[rig.add(first, 1)], NO_EVENT, &[]);
        check(set_argument(list, id, 0, second));
        ok!(zeMemFree(rig.context, first.0));
        rig.list().run(list.close(), NO_EVENT).finish();
        ok!(zeMemFree(rig.context, second.0));
        breaks("mutation", || set_argument(list, id, 0, third));
    });
}
