//! Allocating and freeing USM.

use std::collections::BTreeMap;
use std::thread;

use level_zero_sys::*;

use super::*;

fn aligned(align: u32) -> ur_usm_desc_t {
    ur_usm_desc_t { stype: UR_STRUCTURE_TYPE_USM_DESC, align, ..Default::default() }
}

#[test]
fn an_interior_pointer_tells_of_its_own_allocation() {
    test().zeal_only().run(|t| {
        let (_first, device, host, shared) = (
            t.device_memory::<u8>(100),
            t.device_memory::<u8>(100),
            t.host(&[0u8; 200]),
            t.shared(&[0u8; 300]),
        );
        let kinds = [
            (&device, UR_USM_TYPE_DEVICE, t.device),
            (&host, UR_USM_TYPE_HOST, null_mut()),
            (&shared, UR_USM_TYPE_SHARED, t.device),
        ];
        for (memory, kind, owner) in kinds {
            let inside = memory.raw().wrapping_byte_add(99);
            assert_eq!(allocation_info::<ur_usm_type_t>(t, inside, UR_USM_ALLOC_INFO_TYPE), kind);
            assert_eq!(allocation_info::<*mut c_void>(t, inside, UR_USM_ALLOC_INFO_BASE_PTR), memory.raw());
            assert_eq!(allocation_info::<usize>(t, inside, UR_USM_ALLOC_INFO_SIZE), memory.size());
            assert_eq!(allocation_info::<ur_device_handle_t>(t, inside, UR_USM_ALLOC_INFO_DEVICE), owner);
        }
        let freed = t.device_memory::<u8>(100).raw();
        for unknown in [freed, source(&bytes(8))] {
            assert_eq!(
                allocation_info::<ur_usm_type_t>(t, unknown, UR_USM_ALLOC_INFO_TYPE),
                UR_USM_TYPE_UNKNOWN
            );
        }
    });
}

#[test]
fn random_allocations_are_aligned_and_never_overlap() {
    test().noop().run(|t| {
        let (mut live, mut state) = (BTreeMap::new(), 1u64);
        let mut random = |limit: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize % limit
        };
        for _ in 0..rounds(6000) {
            if live.len() > random(200) {
                let start: usize = *live.keys().nth(random(live.len())).unwrap();
                live.remove(&start);
                free(t, start as _);
                continue;
            }
            let (bits, align) = (random(24), 1usize << random(17));
            let (size, desc) = (1 + random(1 << bits), aligned(align as u32));
            let start = match random(3) {
                0 => out(|out| ur!(urUSMHostAlloc(t.raw(), &desc, null_mut(), size, out))),
                1 => out(|out| ur!(urUSMSharedAlloc(t.raw(), t.device, &desc, null_mut(), size, out))),
                _ => out(|out| ur!(urUSMDeviceAlloc(t.raw(), t.device, &desc, null_mut(), size, out))),
            } as usize;
            assert_eq!(start % align, 0);
            assert!(live.range(..start + size).next_back().is_none_or(|(_, &end)| end <= start));
            live.insert(start, start + size);
        }
        live.into_keys().for_each(|start| free(t, start as _));
    });
}

#[test]
fn a_warm_allocation_and_its_free_call_nothing() {
    test().zeal_only().run(|t| {
        let round =
            || [64, 100 * KIB, 4 * MIB].into_iter().for_each(|size| free(t, allocate(t, null_mut(), size)));
        round();
        assert_eq!((t.calls(round), t.allocations(round)), (0, 0));
    });
}

#[test]
fn the_cache_shrinks_after_a_burst() {
    test().zeal_only().noop().run(|t| {
        let burst: Vec<_> = (0..200).map(|index| t.device_memory::<u8>(MIB + index * 10 * KIB)).collect();
        assert!(t.control.counter("live_bytes") > 300 * MIB as u64);
        drop(burst);
        assert!(t.control.counter("live_bytes") <= 64 * MIB as u64);
    });
}

/// Below and above the pooling limit.
#[test]
fn a_fill_survives_the_kernel_that_still_writes_freed_memory() {
    test().zeal_only().run(|t| {
        for (words, with_event) in [(256, true), (256, false), (2 * MIB, true), (2 * MIB, false)] {
            let (first, second, old) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.device_memory::<u32>(words));
            let write = t.kernel("set").launch(256, [(&old).into(), 1u32.into()]);
            let held = t.hold();
            if with_event {
                drop(first.event(&write, &[]))
            } else {
                first.submit(&write)
            }
            let address = old.raw();
            drop(old);
            let new = t.device_memory::<u32>(words);
            assert_ne!(new.raw(), address);
            second.submit(&Fill::new(&new, 2));
            drop(held);
            first.finish();
            assert_read(t, &read_memory(&second, new.raw(), 256), &[2u32; 256]);
        }
    });
}

#[test]
fn frees_behind_a_queue_that_is_never_waited_for_come_back() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        let queue = t.queue(IN_ORDER);
        for _ in 0..rounds(400).max(100) {
            let scratch = t.device_memory::<u32>(2 * MIB);
            queue.submit(&t.kernel("set").launch(1, [(&scratch).into(), 1u32.into()]));
            drop(scratch);
            assert!(t.control.counter("live_bytes") < 300 * MIB as u64);
        }
    });
}

#[test]
fn a_full_device_first_gets_back_cached_and_quarantined_memory() {
    test().zeal_only().bed(Bed::Cpu).env("ZEAL_CPU_MEMORY", "64M").run(|t| {
        let (queue, other) = (t.queue(IN_ORDER), Context::new(&t.devices));
        drop((0..8).map(|_| other.device_memory::<u8>(3 * MIB)).collect::<Vec<_>>());
        let busy = t.device_memory::<u32>(6 * MIB);
        let write = t.kernel("set").launch(1, [(&busy).into(), 1u32.into()]);
        let held = t.hold();
        queue.submit(&write);
        drop(busy);
        let large = thread::scope(|scope| {
            let waiter = scope.spawn(|| t.device_memory::<u8>(60 * MIB));
            t.settle();
            assert!(!waiter.is_finished());
            drop(held);
            waiter.join().unwrap()
        });
        let mut untouched = large.raw();
        let result = ur!(urUSMDeviceAlloc(t.raw(), t.device, null(), null_mut(), 30 * MIB, &mut untouched));
        assert_eq!((result, untouched), (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, large.raw()));
    });
}

#[test]
fn a_failure_to_make_memory_resident_leaks_nothing() {
    test().zeal_only().noop().run(|t| {
        let before = t.control.counter("live:allocation");
        t.control.fail(Some("zeContextMakeMemoryResident"), 1, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
        drop(t.device_memory::<u8>(8 * MIB));
        assert_eq!([t.control.counter("fault_pending"), t.control.counter("live:allocation")], [0, before]);
    });
}

#[test]
fn an_allocation_may_exceed_the_devices_stated_maximum() {
    test().profile(Profile::Arc).run(|t| {
        let size = t.device_info::<u64>(UR_DEVICE_INFO_MAX_MEM_ALLOC_SIZE) as usize + MIB;
        let (queue, huge) = (t.queue(IN_ORDER), t.device_memory::<u8>(size));
        assert!(size > 4000 * MIB);
        let end = huge.raw().wrapping_byte_add(size - 64);
        write_memory(&queue, end, &bytes(64));
        assert_eq!(read_memory::<u8>(&queue, end, 64), bytes(64));
    });
}

#[test]
fn eight_threads_allocate_fill_and_free_on_shared_queues() {
    test().data().run(|t| {
        let queues = [t.queue(IN_ORDER), t.queue(IN_ORDER)];
        thread::scope(|scope| {
            for id in 0..8 {
                let queue = &queues[id as usize % 2];
                scope.spawn(move || {
                    for round in 0..rounds(200) {
                        let [kept, dropped] = [(); 2].map(|()| t.device_memory::<u32>(64 << (round % 5)));
                        queue.submit(&Fill::new(&kept, id));
                        queue.submit(&Fill::new(&dropped, 99));
                        drop(dropped);
                        assert_read(t, &read_memory(queue, kept.raw(), kept.len()), &vec![id; kept.len()]);
                    }
                });
            }
        });
    });
}

#[test]
fn bad_allocations_and_frees_are_refused() {
    test().zeal_only().run(|t| {
        let (memory, other, mut pointer) = (t.device_memory::<u8>(64), Context::new(&t.devices), null_mut());
        let mut try_allocate = |desc: ur_usm_desc_t, size| {
            ur!(urUSMDeviceAlloc(t.raw(), t.device, &desc, null_mut(), size, &mut pointer))
        };
        for size in [0, usize::MAX] {
            assert_refused(t, try_allocate(aligned(0), size), UR_RESULT_ERROR_INVALID_USM_SIZE, "size");
        }
        assert_refused(t, try_allocate(aligned(48), 8), UR_RESULT_ERROR_INVALID_VALUE, "align");
        let hinted = ur_usm_desc_t { hints: 1 << 30, ..aligned(0) };
        assert_refused(t, try_allocate(hinted, 8), UR_RESULT_ERROR_INVALID_ENUMERATION, "hints");
        assert!(pointer.is_null());
        let result = ur!(urUSMHostAlloc(t.raw(), null(), null_mut(), 8, null_mut()));
        assert_refused(t, result, UR_RESULT_ERROR_INVALID_NULL_POINTER, "ppMem");
        assert_refused(t, ur!(urUSMFree(t.raw(), null_mut())), UR_RESULT_ERROR_INVALID_NULL_POINTER, "pMem");

        let (buffer, freed) = (t.buffer(64), t.host(&[0u8]).raw());
        let of_buffer = out(|out| ur!(urMemGetNativeHandle(buffer.raw(), t.device, out))) as *mut c_void;
        let foreign = other.device_memory::<u8>(64);
        for bad in [memory.raw().wrapping_byte_add(8), freed, source(&bytes(8)), of_buffer, foreign.raw()] {
            assert_refused(t, ur!(urUSMFree(t.raw(), bad)), UR_RESULT_ERROR_INVALID_MEM_OBJECT, "pMem");
        }
    });
}

#[test]
fn variables_turn_pooling_off_or_limit_it() {
    let cases = [
        ("UR_L0_DISABLE_USM_ALLOCATOR", "on", [3, 3]),
        ("SYCL_PI_LEVEL_ZERO_DISABLE_USM_ALLOCATOR", " True", [3, 3]),
        ("UR_L0_USM_ALLOCATOR", "0", [3, 3]),
        ("UR_L0_USM_ALLOCATOR", "1;;device:1K", [1, 3]),
        ("UR_L0_USM_ALLOCATOR", "1;0", [3, 3]),
        ("UR_L0_USM_ALLOCATOR", "1;32M;host:0", [1, 1]),
    ];
    for (name, value, expected) in cases {
        test().zeal_only().noop().env(name, value).run(|t| {
            let thrice = |size| (0..3).for_each(|_| drop(t.device_memory::<u8>(size)));
            assert_eq!([KIB, 2 * KIB].map(|size| t.calls_to("zeMemAllocDevice", || thrice(size))), expected);
        });
    }
}

#[test]
fn leaked_usm_is_listed_with_its_sizes() {
    let traced = test().zeal_only().env("UR_L0_LEAKS_DEBUG", "1").env("UR_L0_USM_ALLOCATOR_TRACE", "1");
    let output = traced.output(|t| {
        allocate(t, null_mut(), 1234);
        out(|out| ur!(urUSMHostAlloc(t.raw(), null(), null_mut(), 66, out)));
        drop((t.device_memory::<u8>(700), t.buffer(1)));
    });
    for line in
        ["1300 bytes in 2 allocation", "1234 bytes of device memory", "66 bytes of host", "2001 bytes in use"]
    {
        output.iter().for_each(|output| assert!(output.stderr.contains(line), "{output}"));
    }
}
