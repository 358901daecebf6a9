//! Allocations, the memory limit, and virtual memory.

use crate::rig::*;

const MIB: usize = 1 << 20;
const PAGE: usize = 64 << 10;

fn kind_of(rig: &Rig, words: Words) -> ze_memory_type_t {
    let mut properties =
        with!(ze_memory_allocation_properties_t, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
    ok!(zeMemGetAllocProperties(rig.context, words.0, &mut properties, null_mut()));
    properties.type_
}

fn free_memory(rig: &Rig) -> u64 {
    ok!(zesInit(0));
    let (driver, mut device) = (all(|count, out| ze!(zesDriverGet(count, out)))[0], null_mut());
    ok!(zesDriverGetDeviceByUuidExp(
        driver,
        zes_uuid_t { id: rig.properties().uuid.id },
        &mut device,
        &mut 0,
        &mut 0
    ));
    let modules = all(|count, out| ze!(zesDeviceEnumMemoryModules(device, count, out)));
    get!(zesMemoryGetState(modules[0])).free
}

#[test]
fn an_interior_pointer_finds_its_allocation_and_one_past_the_end_does_not() {
    device().noop().check(|rig| {
        let data = rig.words([0; 4]);
        let [inside, past] = [15, 16].map(|offset| Words(data.0.wrapping_byte_add(offset)));
        assert_eq!(
            [kind_of(rig, inside), kind_of(rig, past)],
            [ZE_MEMORY_TYPE_DEVICE, ZE_MEMORY_TYPE_UNKNOWN]
        );
        let mut base = null_mut();
        assert_eq!((get!(zeMemGetAddressRange(rig.context, inside.0, &mut base)), base), (16, data.0));
        assert_eq!(ze!(zeMemFree(rig.context, inside.0)), INVALID);
    });
}

#[test]
fn a_device_runs_out_of_memory_at_its_limit() {
    device().noop().env("ZEAL_CPU_MEMORY", "8M").check(|rig| {
        let most = rig.try_allocate(6 * MIB, null()).unwrap();
        assert_eq!(free_memory(rig), 2 * MIB as u64);
        assert_eq!(rig.try_allocate(3 * MIB, null()).err(), Some(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY));
        ok!(zeMemFree(rig.context, most.0));
        assert!(rig.try_allocate(8 * MIB, null()).is_ok());
    });
}

#[test]
fn more_than_4_gib_needs_relaxed_limits() {
    device().noop().check(|rig| {
        let mut relaxed = with!(ze_relaxed_allocation_limits_exp_desc_t, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, flags: 1);
        assert_eq!(rig.try_allocate(5 << 30, null()).err(), Some(ZE_RESULT_ERROR_UNSUPPORTED_SIZE));
        assert!(rig.try_allocate(5 << 30, link(&mut relaxed)).is_ok());
    });
}

#[test]
fn many_allocations_take_few_mappings() {
    device().noop().check(|rig| {
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let before = mappings();
        (0..2000).for_each(|_| _ = rig.try_allocate(4, null()).unwrap());
        assert!(mappings() < before + 100);
    });
}

#[test]
fn the_free_policies_wait_for_the_commands_or_let_them_finish() {
    device().shuffled(1).check(|rig| {
        for policy in [
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE,
            ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE,
        ] {
            let (list, to, from) = (rig.list(), rig.words([0]), rig.words([5]));
            check(list.try_copy(to, from, 4));
            let desc =
                with!(ze_memory_free_ext_desc_t, ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC, freePolicy: policy);
            ok!(zeMemFreeExt(rig.context, &desc, from.0));
            if policy == ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE {
                list.finish();
            }
            assert_eq!((to.get(), kind_of(rig, from)), ([5], ZE_MEMORY_TYPE_UNKNOWN));
        }
    });
}

#[test]
fn physical_memory_shows_through_each_mapping_and_commands_cross_them() {
    device().check(|rig| {
        let (list, read_write) = (rig.list(), ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
        let start = get!(zeVirtualMemReserve(rig.context, null(), 3 * PAGE));
        let at = |offset| Words(start.wrapping_byte_add(offset));
        let mut desc = with!(ze_physical_mem_desc_t, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, size: PAGE);
        let physical = get!(zePhysicalMemCreate(rig.context, rig.device, &mut desc));
        let map = |offset| ze!(zeVirtualMemMap(rig.context, at(offset).0, PAGE, physical, 0, read_write));
        assert_eq!([map(0), map(PAGE), map(PAGE), map(3 * PAGE)], [0, 0, INVALID, INVALID]);

        check(list.try_copy(at(PAGE - 4), rig.words([1, 2]), 8));
        list.finish();
        assert_eq!([at(2 * PAGE - 4).get(), at(0).get()], [[1], [2]]);
        breaks("out-of-bounds", || list.try_fill(at(0), &[0], 2 * PAGE + 1, NO_EVENT));

        ok!(zeVirtualMemSetAccessAttribute(rig.context, start, PAGE, ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY));
        let mut access = 0;
        assert_eq!(get!(zeVirtualMemGetAccessAttribute(rig.context, start, 2 * PAGE, &mut access)), PAGE);
        assert_eq!(access, ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY);

        let policy = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE;
        let later =
            with!(ze_memory_free_ext_desc_t, ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC, freePolicy: policy);
        assert_eq!(ze!(zeMemFree(rig.context, start)), INVALID);
        assert_eq!(ze!(zeMemFreeExt(rig.context, &later, start)), INVALID);
        ok!(zeVirtualMemUnmap(rig.context, start, PAGE));
        assert_eq!(
            [kind_of(rig, at(0)), kind_of(rig, at(PAGE))],
            [ZE_MEMORY_TYPE_UNKNOWN, ZE_MEMORY_TYPE_DEVICE]
        );
        ok!(zePhysicalMemDestroy(rig.context, physical));
        ok!(zeVirtualMemFree(rig.context, start, 3 * PAGE));

        assert_eq!(Control.counter("live_bytes"), 8);
    });
}

#[test]
fn ordinary_memory_can_be_filled_while_it_is_imported_or_mapped() {
    #[repr(align(4096))]
    struct Page(#[expect(dead_code, reason = "reached through a pointer")] [u8; 4096]);
    device().check(|rig| {
        let (list, mut page) = (rig.list(), Page([0; 4096]));
        let own = Words(link(&mut page));
        let function = |name: &std::ffi::CStr| get!(zeDriverGetExtensionFunctionAddress(rig.driver, name.as_ptr()));
        // SAFETY: these are the functions' types, and the page outlives its import.
        unsafe {
            let import: pfn::zexDriverImportExternalPointer = std::mem::transmute(function(c"zexDriverImportExternalPointer"));
            let release: pfn::zexDriverReleaseImportedPointer = std::mem::transmute(function(c"zexDriverReleaseImportedPointer"));
            assert_eq!(import(rig.driver, own.0, usize::MAX), INVALID);
            check(import(rig.driver, own.0, 4096));
            list.store(own, 1, NO_EVENT).finish();
            check(release(rig.driver, own.0));
        }
        assert_eq!((own.get(), list.try_fill(own, &[0], 4, NO_EVENT)), ([1], INVALID));

        let mut system = with!(ze_external_memmap_sysmem_ext_desc_t, ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC, pSystemMemory: own.0, size: 4096);
        let desc = with!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, pNext: link(&mut system));
        assert_eq!((get!(zeMemAllocHost(rig.context, &desc, 4096, 0)), kind_of(rig, own)), (own.0, ZE_MEMORY_TYPE_HOST));
        list.store(own, 2, NO_EVENT).finish();
        ok!(zeMemFree(rig.context, own.0));
        assert_eq!(own.get(), [2]);
    });
}
