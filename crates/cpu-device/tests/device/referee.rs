//! Each rule, broken on purpose.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::rig::*;

#[test]
fn a_destroyed_handle_or_one_of_another_kind_is_refused() {
    device().noop().check(|rig| {
        let event = rig.counter();
        ok!(zeEventDestroy(event));
        rig.counter();
        assert_eq!(breaks("bad-handle", || ze!(zeEventQueryStatus(event))), INVALID);
        assert_eq!(breaks("bad-handle", || ze!(zeEventDestroy(event))), INVALID);
        assert_eq!(breaks("bad-handle", || ze!(zeEventQueryStatus(rig.list().0.cast()))), INVALID);
    });
}

#[test]
fn a_regular_list_may_run_again_only_when_it_has_finished() {
    device().check(|rig| {
        let (list, regular) = (rig.list(), rig.regular().store(rig.words([0]), 1, NO_EVENT).close());
        list.run(regular, NO_EVENT).finish();
        let _held = Control.hold();
        list.run(regular, NO_EVENT);
        breaks("list-resubmitted", || list.run(regular, NO_EVENT));
    });
}

#[test]
fn a_regular_list_is_closed_for_running_and_open_for_appending() {
    device().noop().check(|rig| {
        let regular = rig.regular();
        assert_eq!(breaks("list-not-closed", || rig.list().try_run(regular, NO_EVENT)), INVALID);
        assert_eq!(breaks("list-closed", || regular.close().try_barrier(NO_EVENT, &[])), INVALID);
    });
}

#[test]
fn a_pending_regular_list_may_not_be_reset_or_destroyed() {
    device().check(|rig| {
        let (list, data) = (rig.list(), rig.words([0]));
        let regular = rig.regular().store(data, 1, NO_EVENT).close();
        let held = Control.hold();
        list.run(regular, NO_EVENT);
        breaks("list-in-use", || ok!(zeCommandListReset(regular.0)));
        breaks("list-in-use", || ok!(zeCommandListDestroy(regular.0)));
        drop(held);
        list.finish();
        assert_eq!(data.get(), [1]);
    });
}

#[test]
fn destroying_a_busy_immediate_list_is_reported_and_waits() {
    device().check(|rig| {
        let data = rig.words([0]);
        let list =
            rig.list().call(|| eventually(|| Control.counter("violations") > 0)).store(data, 1, NO_EVENT);
        breaks("list-in-use", || ok!(zeCommandListDestroy(list.0)));
        assert_eq!(data.get(), [1]);
    });
}

/// Has two threads repeat `call` until they have collided.
fn collide(rule: &str, call: impl Fn() + Sync) {
    let seen = AtomicBool::new(false);
    let repeat = || {
        while !seen.load(Relaxed) {
            (0..1000).for_each(|_| call());
            seen.fetch_or(Control.counter("violations") > 0, Relaxed);
        }
    };
    breaks(rule, || thread::scope(|scope| drop([scope.spawn(repeat), scope.spawn(repeat)])));
}

#[test]
fn two_threads_may_not_use_one_kernel_at_once() {
    device().check(|rig| {
        let kernel = rig.kernel("add").0 as usize;
        collide("kernel-shared", || _ = Kernel(kernel as _).with(1, 7u32));
    });
}

#[test]
fn two_threads_may_not_append_to_one_list_at_once() {
    device().check(|rig| {
        let list = rig.list().0 as usize;
        collide("list-shared", || _ = List(list as _).barrier(NO_EVENT, &[]));
    });
}

#[test]
fn a_copy_engine_takes_no_kernel_and_no_compute_list() {
    device().noop().check(|rig| {
        let copier = rig.list_on(1, IN_ORDER);
        assert_eq!(
            breaks("wrong-engine", || copier.try_launch(rig.kernel("in_fours"), NO_EVENT, &[])),
            INVALID
        );
        assert_ne!(
            breaks("wrong-engine", || copier.try_run(rig.regular().close(), NO_EVENT)),
            ZE_RESULT_SUCCESS
        );
    });
}

#[test]
fn a_new_counter_based_event_reads_complete_but_cannot_be_waited_on() {
    for test in [device(), device().noop()] {
        test.check(|rig| {
            let (list, event) = (rig.list(), rig.counter());
            assert!(is_done(event));
            assert_eq!(breaks("event-never-signalled", || list.try_barrier(NO_EVENT, &[event])), INVALID);
            rig.list().barrier(event, &[]);
            list.barrier(NO_EVENT, &[event]).finish();
        });
    }
}

#[test]
fn a_counter_that_is_waited_for_needs_its_list_or_one_of_its_events() {
    device().check(|rig| {
        let (producer, gate, event) = (rig.list(), rig.flag(), rig.counter());
        let waiter = rig.list().barrier(NO_EVENT, &[gate]);
        producer.barrier(event, &[]);
        waiter.barrier(NO_EVENT, &[event]);
        ok!(zeCommandListDestroy(producer.0));
        breaks("counter-in-use", || ok!(zeEventDestroy(event)));
    });
}

#[test]
fn a_pool_event_needs_a_reset_between_signals() {
    for test in [device(), device().noop()] {
        test.check(|rig| {
            let (list, event) = (rig.list(), rig.flag());
            list.barrier(event, &[]).finish();
            ok!(zeEventHostReset(event));
            list.barrier(event, &[]);
            ok!(zeCommandListAppendEventReset(list.0, event));
            list.barrier(event, &[]).finish();
            breaks("event-not-reset", || list.barrier(event, &[]));
        });
    }
}

#[test]
fn replaying_a_list_without_resetting_its_events_is_reported() {
    device().noop().check(|rig| {
        let (list, regular) = (rig.list(), rig.regular().barrier(rig.flag(), &[]).close());
        list.run(regular, NO_EVENT).finish();
        breaks("event-not-reset", || list.run(regular, NO_EVENT));
    });
}

#[test]
fn a_pool_event_stays_as_it_is_until_its_waiters_have_run() {
    device().noop().check(|rig| {
        let (event, _held) = (rig.flag(), Control.hold());
        rig.list().barrier(NO_EVENT, &[event]);
        ok!(zeEventHostSignal(event));
        breaks("event-in-use", || ok!(zeEventHostReset(event)));
        breaks("event-in-use", || ok!(zeEventDestroy(event)));
    });
}

#[test]
fn a_counter_based_event_has_no_reset_and_needs_the_right_list() {
    device().noop().check(|rig| {
        let (event, unsupported) = (rig.counter(), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
        let misused = |act: &dyn Fn() -> ze_result_t| breaks("event-misused", act);
        assert_eq!(misused(&|| ze!(zeEventHostSignal(event))), unsupported);
        assert_eq!(misused(&|| ze!(zeEventHostReset(event))), unsupported);
        assert_eq!(misused(&|| ze!(zeCommandListAppendEventReset(rig.list().0, event))), INVALID);
        assert_eq!(misused(&|| rig.list_on(0, 0).try_barrier(event, &[])), INVALID);
        assert_eq!(misused(&|| rig.regular().try_barrier(event, &[])), INVALID);
        assert_eq!(misused(&|| ze!(zeEventQueryKernelTimestamp(event, &mut Default::default()))), INVALID);
    });
}

#[test]
fn what_a_pending_launch_uses_may_not_be_destroyed_and_still_works() {
    device().check(|rig| {
        let (list, data, result) = (rig.list(), rig.words([1]), rig.words([0]));
        let (kernel, held) = (rig.add(data, 2), Control.hold());
        check(list.launch(kernel, NO_EVENT, &[]).try_copy(result, data, 4));
        breaks("memory-in-use", || ok!(zeMemFree(rig.context, data.0)));
        breaks("kernel-in-use", || ok!(zeKernelDestroy(kernel.0)));
        drop(held);
        list.finish();
        assert_eq!(result.get(), [3]);
    });
}

#[test]
fn a_pointer_argument_has_to_be_set_again_after_a_free() {
    device().check(|rig| {
        let (list, old) = (rig.list(), rig.words([1]));
        let kernel = rig.add(old, 2);
        let recorded = rig.regular().launch(kernel, NO_EVENT, &[]).close();
        ok!(zeMemFree(rig.context, old.0));
        let new = rig.words([5]);
        assert_eq!(breaks("used-after-destroy", || list.try_launch(kernel, NO_EVENT, &[])), INVALID);
        assert_eq!(breaks("used-after-destroy", || list.try_run(recorded, NO_EVENT)), INVALID);
        list.launch(kernel.with(0, new), NO_EVENT, &[]).finish();
        assert_eq!(new.get(), [7]);
    });
}

#[test]
fn a_recorded_launch_needs_its_kernel_and_its_module() {
    device().check(|rig| {
        let (list, module) = (rig.list(), rig.module(KERNELS));
        let kernels = [(); 2].map(|()| Kernel::of(module, "in_fours"));
        let [first, second] = kernels.map(|kernel| rig.regular().launch(kernel, NO_EVENT, &[]).close());
        ok!(zeKernelDestroy(kernels[0].0));
        assert_eq!(breaks("used-after-destroy", || list.try_run(first, NO_EVENT)), INVALID);
        list.run(second, NO_EVENT).finish();
        breaks("destroyed-too-early", || ok!(zeModuleDestroy(module)));
        assert_eq!(breaks("used-after-destroy", || list.try_run(second, NO_EVENT)), INVALID);
    });
}

#[test]
fn a_recorded_list_misses_its_allocation_even_if_the_address_comes_back() {
    device().check(|rig| {
        #[repr(align(4096))]
        struct Page(#[expect(dead_code)] [u8; 4096]);
        let page = link(Box::leak(Box::new(Page([0; 4096]))));
        let allocate = || {
            let mut own = with!(ze_external_memmap_sysmem_ext_desc_t, ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC, pSystemMemory: page, size: 4096);
            let desc = with!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, pNext: link(&mut own));
            Words(get!(zeMemAllocHost(rig.context, &desc, 4096, 0)))
        };
        let old = allocate();
        let lists = [rig.regular().launch(rig.add(old, 1), NO_EVENT, &[]), rig.regular().store(old, 1, NO_EVENT)];
        ok!(zeMemFree(rig.context, old.0));
        assert_eq!(allocate().0, old.0);
        for list in lists {
            assert_eq!(breaks("used-after-destroy", || rig.list().try_run(list.close(), NO_EVENT)), INVALID);
        }
    });
}

#[test]
fn a_module_a_pool_and_a_context_outlive_what_was_made_from_them() {
    device().noop().check(|rig| {
        let (module, pool) = (rig.module(KERNELS), rig.pool(0));
        let _children = (Kernel::of(module, "add"), Rig::event_in(pool));
        breaks("destroyed-too-early", || ok!(zeModuleDestroy(module)));
        breaks("destroyed-too-early", || ok!(zeEventPoolDestroy(pool)));
        let list = rig.list();
        ok!(zeContextDestroy(rig.context));
        breaks("destroyed-too-early", || ok!(zeCommandListDestroy(list.0)));
    });
}

#[test]
fn a_launch_needs_its_arguments_its_group_size_and_room() {
    device().profile(Profile::Arc).check(|rig| {
        let (list, kernel) = (rig.list(), rig.kernel("reverse").with(0, rig.words([0])));
        assert_eq!(breaks("argument-unset", || list.try_launch(kernel, NO_EVENT, &[])), INVALID);
        ok!(zeKernelSetArgumentValue(kernel.0, 1, (64 << 10) + 1, null()));
        let refusal = breaks("local-memory", || list.try_launch(kernel, NO_EVENT, &[]));
        assert_eq!(refusal, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
        ok!(zeKernelSetArgumentValue(kernel.0, 1, 64 << 10, null()));
        list.launch(kernel, NO_EVENT, &[]).finish();
        let refusal = breaks("group-size", || ze!(zeKernelSetGroupSize(rig.kernel("in_fours").0, 8, 1, 1)));
        assert_eq!(refusal, ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION);
    });
}

#[test]
fn a_fill_pattern_is_a_power_of_two_that_fits_the_engine_and_the_range() {
    device().check(|rig| {
        let (list, data) = (rig.list(), rig.words([0; 8]));
        for (list, pattern) in [(list, &[][..]), (list, &[1; 3]), (rig.list_on(1, IN_ORDER), &[1; 2])] {
            let refusal = breaks("fill-pattern", || list.try_fill(data, pattern, 12, NO_EVENT));
            assert_eq!(refusal, ZE_RESULT_ERROR_INVALID_SIZE);
        }
        breaks("fill-pattern", || list.try_fill(data, &[1; 8], 12, NO_EVENT));
        breaks("fill-pattern", || list.try_fill(Words(data.0.wrapping_byte_add(4)), &[1; 8], 8, NO_EVENT));
    });
}

#[test]
fn a_copy_stays_inside_its_allocation() {
    device().check(|rig| {
        let (small, large) = (rig.words([0; 2]), rig.words([0; 4]));
        assert_eq!(breaks("out-of-bounds", || rig.list().try_copy(small, large, 9)), INVALID);
        assert_eq!(breaks("out-of-bounds", || rig.list().try_copy(large, small, 9)), INVALID);
    });
}

#[test]
fn a_regions_origin_stays_inside_its_allocation() {
    device().check(|rig| {
        let (list, data) = (rig.list(), rig.words([1, 2]));
        let first = ze_copy_region_t { originX: 0, originY: 0, originZ: 0, width: 4, height: 1, depth: 1 };
        let copy = |to: &ze_copy_region_t, from: &ze_copy_region_t| {
            ze!(zeCommandListAppendMemoryCopyRegion(
                list.0,
                data.0,
                to,
                4,
                u32::MAX,
                data.0,
                from,
                4,
                u32::MAX,
                NO_EVENT,
                0,
                null_mut()
            ))
        };
        for [x, y, z] in [[8, 0, 0], [0, 2, 0], [0, 0, 1], [u32::MAX; 3]] {
            let outside = ze_copy_region_t { originX: x, originY: y, originZ: z, ..first };
            assert_eq!(breaks("out-of-bounds", || copy(&outside, &first)), INVALID);
            assert_eq!(breaks("out-of-bounds", || copy(&first, &outside)), INVALID);
        }
        check(copy(&ze_copy_region_t { originY: 1, ..first }, &first));
        list.finish();
        assert_eq!(data.get(), [1, 1]);
    });
}

#[test]
fn an_appended_query_needs_timestamps_and_room_for_them() {
    device().noop().check(|rig| {
        let (list, to) = (rig.list(), rig.words([0; 8]));
        let timed = Rig::event_in(rig.pool(ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP));
        let query = |mut event: Event, offset: usize| {
            ze!(zeCommandListAppendQueryKernelTimestamps(
                list.0,
                1,
                &mut event,
                to.0,
                &offset,
                NO_EVENT,
                0,
                null_mut()
            ))
        };
        check(query(timed, 0));
        assert_eq!(breaks("event-misused", || query(rig.flag(), 0)), INVALID);
        for offset in [32, usize::MAX] {
            assert_eq!(breaks("out-of-bounds", || query(timed, offset)), INVALID);
        }
    });
}

#[test]
fn without_peer_access_devices_share_only_pool_events() {
    device().devices(2, false).check(|rig| {
        let (other, counter, flag) = (rig.on(1), rig.counter(), rig.flag());
        let (list, mine, theirs) = (other.list(), other.words([0]), rig.words([1]));
        rig.list().barrier(counter, &[]).barrier(flag, &[]);
        assert_eq!(breaks("peer-event", || list.try_barrier(NO_EVENT, &[counter])), INVALID);
        assert_eq!(breaks("peer-memory", || list.try_copy(mine, theirs, 4)), INVALID);
        assert_eq!(breaks("peer-memory", || list.try_launch(other.add(theirs, 1), NO_EVENT, &[])), INVALID);
        list.barrier(NO_EVENT, &[flag]).finish();
    });
}

#[test]
fn a_pointer_inside_a_structure_needs_the_indirect_flag_or_residency() {
    let source =
        "typedef struct { uint value; global uint *to; } job; kernel void put(job j) { *j.to = j.value; }";
    device().check(|rig| {
        let (list, data) = (rig.list(), rig.words([0]));
        let kernel = Kernel::of(rig.module(source), "put").with(0, [7, data.0 as usize]);
        let launch = || list.launch(kernel, NO_EVENT, &[]).finish();
        ok!(zeContextMakeMemoryResident(rig.context, rig.device, data.0, 4));
        launch();
        ok!(zeContextEvictMemory(rig.context, rig.device, data.0, 4));
        ok!(zeKernelSetIndirectAccess(kernel.0, ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST));
        breaks("indirect-access", launch);
        ok!(zeKernelSetIndirectAccess(kernel.0, ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE));
        launch();
        assert_eq!(data.get(), [7]);
    });
}
