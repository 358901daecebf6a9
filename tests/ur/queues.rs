//! Queues: their properties, their native lists, and their memory over a long life.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use crate::commands::*;

fn try_queue(t: &Fixture, flags: ur_queue_flags_t, index: Option<u32>) -> Result<Queue, ur_result_t> {
    let mut index = index.map(|index| ur_queue_index_properties_t {
        stype: UR_STRUCTURE_TYPE_QUEUE_INDEX_PROPERTIES,
        pNext: null_mut(),
        computeIndex: index,
    });
    let next = index.as_mut().map_or(null_mut(), |index| std::ptr::from_mut(index).cast());
    let properties = ur_queue_properties_t { stype: UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, pNext: next, flags };
    // SAFETY: the handles are alive.
    Queue::try_create(|out| unsafe { Ur.urQueueCreate(t.raw(), t.device, &properties, out) })
}

#[test]
fn each_priority_and_engine_has_lists_of_its_own() {
    test().zeal_only().run(|t| {
        let kinds = [
            (0, None),
            (UR_QUEUE_FLAG_PRIORITY_LOW, None),
            (UR_QUEUE_FLAG_PRIORITY_HIGH, None),
            (0, Some(0)),
        ];
        for (flags, index) in kinds {
            let use_one = || try_queue(t, flags, index).unwrap().event(&t.empty(), &[]).wait();
            if t.setup.bed == Bed::Cpu {
                assert_eq!(t.calls_to("zeCommandListCreateImmediate", use_one), 1);
            } else {
                assert_eq!(t.count("kernels", use_one), 1);
            }
        }
    });
}

#[test]
fn contradictory_properties_are_refused() {
    test().zeal_only().run(|t| {
        for (flags, index, error) in [
            (
                UR_QUEUE_FLAG_PRIORITY_LOW | UR_QUEUE_FLAG_PRIORITY_HIGH,
                None,
                UR_RESULT_ERROR_INVALID_QUEUE_PROPERTIES,
            ),
            (BATCHED | UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE, None, UR_RESULT_ERROR_INVALID_QUEUE_PROPERTIES),
            (1 << 30, None, UR_RESULT_ERROR_INVALID_ENUMERATION),
            (0, Some(1000), UR_RESULT_ERROR_INVALID_VALUE),
        ] {
            assert_eq!(try_queue(t, flags, index).unwrap_err(), error);
        }
    });
}

/// Appends `data[0] = value` to a list, behind the adapter's back.
fn fill_natively(list: ze_command_list_handle_t, data: &Usm<u32>, value: u32) {
    let pattern = std::ptr::from_ref(&value).cast();
    // SAFETY: the list and the memory are alive.
    check(unsafe {
        Ze.zeCommandListAppendMemoryFill(list, data.raw(), pattern, 4, 4, null_mut(), 0, null_mut())
    });
}

#[test]
fn an_adopted_list_works_as_a_queue_and_outlives_it() {
    test().zeal_only().shuffled(7).run(|t| {
        for (flags, owned) in [(ZE_COMMAND_QUEUE_FLAG_IN_ORDER, false), (0, false), (0, true)] {
            let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
            let desc = ze_command_queue_desc_t { stype, flags, mode, ..Default::default() };
            let properties = ur_queue_native_properties_t {
                stype: UR_STRUCTURE_TYPE_QUEUE_NATIVE_PROPERTIES,
                pNext: null_mut(),
                isNativeHandleOwned: owned,
            };
            // SAFETY: each call gets handles that are alive.
            let (list, queue) = unsafe {
                let device = native_device(t.device);
                let list =
                    out(|list| Ze.zeCommandListCreateImmediate(native_context(t), device, &desc, list));
                (
                    list,
                    Queue::create(|out| {
                        Ur.urQueueCreateWithNativeHandle(list as _, t.raw(), t.device, &properties, out)
                    }),
                )
            };
            let data = t.host(&[0]);
            assert_eq!(native_list(&queue), list);
            fill_natively(list, &data, 1);
            (0..3).for_each(|_| queue.submit(&t.affine(&data, &data, 2, 1)));
            queue.event(&Barrier, &[]).wait();
            t.assert_data(&data, &[15]);
            drop(queue);
            if !owned {
                fill_natively(list, &data, 2);
                // SAFETY: the list is still the test's own.
                unsafe {
                    check(Ze.zeCommandListHostSynchronize(list, u64::MAX));
                    check(Ze.zeCommandListDestroy(list));
                }
                t.assert_data(&data, &[2]);
            }
        }
    });
}

#[test]
fn work_appended_to_an_exported_list_keeps_its_place() {
    test().zeal_only().shuffled(8).run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, other, data) = (t.queue(flags), t.queue(IN_ORDER), t.host(&[0]));
            (0..5).for_each(|_| queue.submit(&t.set(&data, 1)));
            let list = native_list(&queue);
            fill_natively(list, &data, 2);
            queue.finish();
            t.assert_data(&data, &[2]);
            queue.after(&Barrier, &[&other.event(&t.set(&data, 3), &[])]);
            fill_natively(list, &data, 4);
            queue.submit(&t.add(&data, 1));
            queue.finish();
            t.assert_data(&data, &[5]);
        }
    });
}

#[test]
fn a_native_command_runs_between_its_waits_and_its_event() {
    unsafe extern "C" fn fill(queue: ur_queue_handle_t, data: *mut c_void) {
        // SAFETY: the test passes its memory, and the queue is alive.
        let (list, data) =
            unsafe { (out(|list| Ur.urQueueGetNativeHandle(queue, null_mut(), list)), &*data.cast()) };
        fill_natively(list as _, data, 7);
    }
    test().zeal_only().shuffled(9).run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, other, data) = (t.queue(flags | PROFILING), t.queue(IN_ORDER), t.host(&[0u32]));
            let argument = std::ptr::from_ref(&data).cast_mut().cast();
            // SAFETY: the queue passes its own handles.
            let native = |queue, count, waits, event| unsafe {
                Ur.urEnqueueNativeCommandExp(
                    queue,
                    Some(fill),
                    argument,
                    0,
                    null(),
                    null(),
                    count,
                    waits,
                    event,
                )
            };
            let filled = queue.event(&native, &[&other.event(&t.set(&data, 1), &[])]);
            other.event(&t.add(&data, 1), &[&filled]).wait();
            t.assert_data(&data, &[8]);
            assert!(
                filled.time(UR_PROFILING_INFO_COMMAND_START) < filled.time(UR_PROFILING_INFO_COMMAND_END)
            );
        }
    });
}

/// Runs `round` again and again with no wait on the queue, and checks that nothing keeps growing.
fn assert_levels_off(t: &Fixture, count: usize, mut round: impl FnMut(usize)) {
    let sample = || {
        let natives = ["event", "event_pool", "kernel", "command_list"]
            .map(|kind| t.control.counter(&format!("live:{kind}")));
        let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count() as u64;
        (natives.iter().sum::<u64>(), mappings, resident_bytes())
    };
    (0..5000).for_each(&mut round);
    let warm = sample();
    (0..count).for_each(&mut round);
    let end = sample();
    let (natives, bytes) = (300, 1 << 20);
    assert!(
        end.0 <= warm.0 + natives && end.1 <= warm.1 + 8 && (end.2 <= warm.2 + bytes || is_under_tool()),
        "{warm:?} grew to {end:?}"
    );
}

#[test]
fn launches_with_waits_on_events_only_level_off() {
    test().zeal_only().noop().run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        assert_levels_off(t, rounds(1_000_000), |_| queue.event(&launch, &[]).wait());
        let with_new_kernel = |_| queue.event(&t.ready_program().kernel("empty").launch(1, []), &[]).wait();
        assert_levels_off(t, rounds(50_000), with_new_kernel);
    });
}

#[test]
fn launches_with_no_event_level_off() {
    test().zeal_only().noop().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, launch) = (t.queue(flags), t.empty());
            assert_levels_off(t, rounds(100_000), |_| queue.submit(&launch));
            assert_levels_off(t, rounds(10_000), |_| {
                queue.submit(&t.ready_program().kernel("empty").launch(1, []))
            });
        }
    });
}

#[test]
fn barriers_whose_events_are_released_level_off() {
    test().zeal_only().noop().run(|t| {
        for flags in QUEUE_KINDS.into_iter().chain([PROFILING]) {
            let (first, second) = (t.queue(flags), t.queue(flags));
            assert_levels_off(t, rounds(40_000), |_| {
                drop(second.event(&Barrier, &[&first.event(&Barrier, &[])]))
            });
        }
    });
}

#[test]
fn cached_lists_and_events_shrink_after_a_burst() {
    counted().noop().run(|t| {
        let (queues, launch): (Vec<_>, _) = ((0..100).map(|_| t.queue(IN_ORDER)).collect(), t.empty());
        drop((0..10_000).map(|_| queues[99].event(&launch, &[])).collect::<Vec<_>>());
        assert!(t.control.counter("live:event") <= 2048);
        drop(queues);
        assert!(t.control.counter("live:command_list") <= 16);
    });
}
