//! What an adapter relies on to replay a regular list.

use std::ffi::CStr;

use crate::rig::*;

fn base_address(rig: &Rig, kernel: Kernel) -> u64 {
    let function = get!(zeDriverGetExtensionFunctionAddress(rig.driver, c"zexKernelGetBaseAddress".as_ptr()));
    // SAFETY: it is the function of that name, and is given a kernel and a place for the answer.
    test_support::out(|out| unsafe {
        std::mem::transmute::<*mut std::ffi::c_void, pfn::zexKernelGetBaseAddress>(function)(kernel.0, out)
    })
}

#[test]
fn a_kernel_made_by_name_from_the_same_module_has_the_same_code_and_its_own_flags() {
    device().noop().check(|rig| {
        let (kernel, mut name) = (rig.kernel("add").indirect(ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST), [0u8; 8]);
        ok!(zeKernelGetName(kernel.0, &mut name.len(), name.as_mut_ptr().cast()));
        let twin = rig.kernel(CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap());
        assert_eq!(base_address(rig, twin), base_address(rig, kernel));
        for other in [rig.kernel("times"), Kernel::of(rig.module(KERNELS), "add")] {
            assert_ne!(base_address(rig, other), base_address(rig, kernel));
        }
        let flags = [kernel, twin].map(|it| get!(zeKernelGetIndirectAccess(it.0)));
        assert_eq!(flags, [ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST, 0]);
    });
}

#[test]
fn an_allocations_id_does_not_come_back_with_its_address() {
    device().noop().check(|rig| {
        let id = |address| {
            let mut about =
                with!(ze_memory_allocation_properties_t, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
            ok!(zeMemGetAllocProperties(rig.context, address, &mut about, null_mut()));
            (about.type_ != ZE_MEMORY_TYPE_UNKNOWN).then_some(about.id)
        };
        let size = 64 << 10;
        let mut desc = with!(ze_physical_mem_desc_t, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, size: size);
        let physical = get!(zePhysicalMemCreate(rig.context, rig.device, &mut desc));
        let reserved = get!(zeVirtualMemReserve(rig.context, null(), size));
        let mut seen = std::collections::HashSet::new();
        for _ in 0..2 {
            let data = rig.words([0]);
            ok!(zeVirtualMemMap(
                rig.context,
                reserved,
                size,
                physical,
                0,
                ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE
            ));
            assert!(seen.insert(id(data.0).unwrap()) && seen.insert(id(reserved).unwrap()));
            ok!(zeMemFree(rig.context, data.0));
            ok!(zeVirtualMemUnmap(rig.context, reserved, size));
            assert_eq!([id(data.0), id(reserved)], [None; 2]);
        }
    });
}

#[test]
fn a_timed_pool_event_in_a_list_has_new_times_after_each_reset() {
    for test in [device(), device().noop()] {
        test.check(|rig| {
            for list in [rig.regular(), rig.mutable(), rig.unordered()] {
                let (queue, event) =
                    (rig.list(), Rig::event_in(rig.pool(ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP)));
                list.launch(rig.kernel("in_fours"), event, &[]).close();
                let [first, second] = [(); 2].map(|()| {
                    let held = Control.hold();
                    queue.run(list, NO_EVENT);
                    assert_eq!(
                        ze!(zeEventQueryKernelTimestamp(event, &mut Default::default())),
                        ZE_RESULT_NOT_READY
                    );
                    drop(held);
                    queue.finish();
                    let times = get!(zeEventQueryKernelTimestamp(event)).global;
                    ok!(zeEventHostReset(event));
                    times
                });
                assert!(first.kernelStart < first.kernelEnd && first.kernelEnd <= second.kernelStart);
            }
        });
    }
}

#[test]
fn only_events_and_barriers_order_a_list_that_is_not_in_order() {
    device().check(|rig| {
        let ([gate, first, free, stored, cleared], data) = ([(); 5].map(|()| rig.flag()), rig.words([1]));
        ok!(zeEventHostSignal(cleared));
        let list = rig.unordered().launch(rig.add(data, 1), first, &[gate]);
        list.launch(rig.kernel("times").with(0, data).with(1, 3), NO_EVENT, &[first]);
        list.launch(rig.add(data, 10), free, &[]);
        // These events have no scope, so their signal and their reset wait for no kernel.
        ok!(zeCommandListAppendSignalEvent(list.0, stored));
        ok!(zeCommandListAppendEventReset(list.0, cleared));
        list.barrier(NO_EVENT, &[]).launch(rig.add(data, 100), NO_EVENT, &[]).close();
        let queue = rig.list().run(list, NO_EVENT);
        eventually(|| is_done(free) && is_done(stored) && !is_done(cleared));
        assert_eq!(data.get(), [11]);
        ok!(zeEventHostSignal(gate));
        queue.finish();
        assert_eq!(data.get(), [136]);
    });
}
