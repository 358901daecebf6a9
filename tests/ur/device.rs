//! Devices: their properties, their parts and their clocks.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use crate::commands::{direct, native_device};

/// Every number that a release gives to a device query, and some that none does.
pub fn queries() -> impl Iterator<Item = ur_device_info_t> {
    [0, 0x1000, 0x2000, 0x4000, 0x6000, 0x7000, 0x8000, 0x9000]
        .into_iter()
        .flat_map(|first| first..first + 0xb0)
}

pub fn answer(device: ur_device_handle_t, name: ur_device_info_t) -> Result<Vec<u8>, ur_result_t> {
    // SAFETY: devices live as long as their adapter.
    info_bytes(|n, p, r| unsafe { Ur.urDeviceGetInfo(device, name, n, p, r) })
}

pub fn property<T: Default>(device: ur_device_handle_t, name: ur_device_info_t) -> T {
    // SAFETY: devices live as long as their adapter.
    info(|n, p, r| unsafe { Ur.urDeviceGetInfo(device, name, n, p, r) })
}

fn partition(
    device: ur_device_handle_t,
    type_: ur_device_partition_t,
    affinity_domain: u32,
) -> Vec<ur_device_handle_t> {
    let request =
        ur_device_partition_property_t { type_, value: ur_device_partition_value_t { affinity_domain } };
    let properties = ur_device_partition_properties_t {
        stype: UR_STRUCTURE_TYPE_DEVICE_PARTITION_PROPERTIES,
        pNext: null_mut(),
        pProperties: &request,
        PropCount: 1,
    };
    // SAFETY: the request is a local, and the outputs come from the helper.
    list(|count, items, total| unsafe { Ur.urDevicePartition(device, &properties, count, items, total) })
}

pub fn tiles(device: ur_device_handle_t) -> Vec<ur_device_handle_t> {
    partition(
        device,
        UR_DEVICE_PARTITION_BY_AFFINITY_DOMAIN,
        UR_DEVICE_AFFINITY_DOMAIN_FLAG_NEXT_PARTITIONABLE,
    )
}

pub fn slices(device: ur_device_handle_t) -> Vec<ur_device_handle_t> {
    partition(device, UR_DEVICE_PARTITION_BY_CSLICE, 0)
}

#[test]
fn properties_are_the_drivers() {
    test().run(|t| {
        let mut native =
            ze_device_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..Default::default() };
        let mut compute = ze_device_compute_properties_t {
            stype: ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES,
            ..Default::default()
        };
        // SAFETY: the outputs are locals, and the name is a string.
        let name = unsafe {
            check(Ze.zeDeviceGetProperties(native_device(t.device), &mut native));
            check(Ze.zeDeviceGetComputeProperties(native_device(t.device), &mut compute));
            CStr::from_ptr(native.name.as_ptr())
        };
        assert_eq!(answer(t.device, UR_DEVICE_INFO_NAME).unwrap(), name.to_bytes_with_nul());
        assert_eq!(t.device_info::<[u8; 16]>(UR_DEVICE_INFO_UUID), native.uuid.id);
        assert_eq!(t.device_info::<u64>(UR_DEVICE_INFO_MAX_MEM_ALLOC_SIZE), native.maxMemAllocSize);
        assert_eq!(
            t.device_info::<u64>(UR_DEVICE_INFO_LOCAL_MEM_SIZE),
            u64::from(compute.maxSharedLocalMemory)
        );
        assert_eq!(
            t.device_info::<usize>(UR_DEVICE_INFO_MAX_WORK_GROUP_SIZE),
            compute.maxTotalGroupSize as usize
        );
    });
}

#[test]
fn every_query_is_answered_or_refused_as_an_enumeration() {
    test().zeal_only().run(|t| {
        for name in queries() {
            let refusal = match name {
                ..=UR_DEVICE_INFO_ENQUEUE_HOST_TASK_SUPPORT_EXP => UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION,
                _ => UR_RESULT_ERROR_INVALID_ENUMERATION,
            };
            assert_eq!(answer(t.device, name).err().unwrap_or(refusal), refusal, "query {name:#x}");
        }
    });
}

#[test]
fn the_xe_queries_have_the_numbers_of_each_release() {
    for (release, first) in [(Release::V2026_1, 133), (Release::V2026_2, 134)] {
        test().bed(Bed::Intel).release(release).run(|t| {
            let [stacks, regions, clusters, cores, units] =
                [0, 1, 2, 3, 4].map(|n| t.device_info::<u32>(first + n));
            assert_eq!(
                stacks * regions * clusters * cores * units,
                t.device_info::<u32>(UR_DEVICE_INFO_GPU_EU_COUNT)
            );
        });
    }
}

#[test]
fn a_bad_query_names_its_argument_and_writes_nothing() {
    direct().run(|t| {
        let (mut value, mut size) = (7u32, 7);
        let place = (&raw mut value).cast::<c_void>();
        for (device, room, place, code, argument) in [
            (null_mut(), 4, place, UR_RESULT_ERROR_INVALID_NULL_HANDLE, "hDevice"),
            (t.device, 3, place, UR_RESULT_ERROR_INVALID_SIZE, "propSize"),
            (t.device, 0, place, UR_RESULT_ERROR_INVALID_SIZE, "propSize"),
            (t.device, 4, null_mut(), UR_RESULT_ERROR_INVALID_NULL_POINTER, "pPropValue"),
        ] {
            assert_eq!(
                // SAFETY: each pointer is null or has the room stated.
                unsafe { Ur.urDeviceGetInfo(device, UR_DEVICE_INFO_VENDOR_ID, room, place, &mut size) },
                code
            );
            assert!(t.last_error().contains(argument), "{}", t.last_error());
        }
        assert_eq!((value, size), (7, 7));
    });
}

#[test]
fn devices_are_listed_by_type() {
    for (profile, kind) in [(Profile::Battlemage, UR_DEVICE_TYPE_GPU), (Profile::Cpu, UR_DEVICE_TYPE_CPU)] {
        test().zeal_only().noop().profile(profile).devices(3, true).run(|t| {
            let of = |kind| {
                // SAFETY: the outputs come from the helper.
                list(|count, items, total| unsafe { Ur.urDeviceGet(t.platform, kind, count, items, total) })
            };
            assert_eq!(
                (t.devices.len(), of(kind), of(UR_DEVICE_TYPE_DEFAULT)),
                (3, t.devices.clone(), vec![t.device])
            );
            assert!(of(UR_DEVICE_TYPE_FPGA).is_empty());
            let (mut room, mut total) = ([null_mut(); 3], 0);
            // SAFETY: there is room for more than is asked for.
            check(unsafe { Ur.urDeviceGet(t.platform, kind, 2, room.as_mut_ptr(), &mut total) });
            assert_eq!((room, total), ([t.devices[0], t.devices[1], null_mut()], 3));
        });
    }
}

#[test]
fn a_card_splits_into_tiles_and_a_tile_into_compute_slices() {
    test().noop().profile(Profile::Max).run(|t| {
        let (parts, units) =
            (tiles(t.device), |device| property::<u32>(device, UR_DEVICE_INFO_MAX_COMPUTE_UNITS));
        let engines = slices(parts[1]);
        assert_eq!([parts.len(), engines.len(), slices(t.device).len(), tiles(parts[0]).len()], [2, 4, 0, 0]);
        assert_eq!(property::<ur_device_handle_t>(parts[1], UR_DEVICE_INFO_PARENT_DEVICE), t.device);
        assert_eq!(property::<ur_device_handle_t>(engines[3], UR_DEVICE_INFO_PARENT_DEVICE), parts[1]);
        assert_eq!(units(engines[0]), units(parts[1]) / 4);
        assert_eq!(
            property::<[u32; 2]>(engines[0], UR_DEVICE_INFO_PARTITION_TYPE)[0],
            UR_DEVICE_PARTITION_BY_CSLICE
        );
        assert_eq!(answer(t.device, UR_DEVICE_INFO_PARTITION_TYPE), Ok(vec![]));

        let count = || property::<u32>(parts[0], UR_DEVICE_INFO_REFERENCE_COUNT);
        let before = count();
        // SAFETY: the native handle is the tile's.
        let again = Owned::create(|found| unsafe {
            Ur.urDeviceCreateWithNativeHandle(native_device(parts[0]) as _, t.adapter, null(), found)
        });
        assert_eq!(again.raw(), parts[0]);
        drop(again);
        assert!(t.setup.adapter != Adapter::Zeal || count() == before);
    });
}

#[test]
fn a_variable_offers_compute_slices_as_affinity_domains() {
    test().noop().profile(Profile::Max).env("UR_L0_EXPOSE_CSLICE_IN_AFFINITY_PARTITIONING", "1").run(|t| {
        let tile = tiles(t.device)[0];
        assert_eq!((tiles(tile).len(), tiles(tile)), (4, slices(tile)));
    });
}

#[test]
fn code_compiled_ahead_of_time_is_preferred_to_spirv() {
    test().run(|t| {
        let select = |targets: &[&CStr]| {
            let binary = |target: &&CStr| ur_device_binary_t {
                stype: UR_STRUCTURE_TYPE_DEVICE_BINARY,
                pNext: null(),
                pDeviceTargetSpec: target.as_ptr(),
            };
            let (binaries, mut index) = (targets.iter().map(binary).collect::<Vec<_>>(), 0);
            // SAFETY: the array has the length given.
            let result = unsafe {
                Ur.urDeviceSelectBinary(t.device, binaries.as_ptr(), binaries.len() as u32, &mut index)
            };
            if result == UR_RESULT_SUCCESS { Ok(index) } else { Err(result) }
        };
        assert_eq!(select(&[c"nvptx64", c"spir64", c"spir64_gen"]), Ok(2));
        assert_eq!(select(&[c"spir64_x86_64", c"spir64"]), Ok(1));
        assert_eq!(select(&[c"nvptx64"]), Err(UR_RESULT_ERROR_INVALID_BINARY));
    });
}

#[test]
fn free_memory_falls_by_what_is_allocated() {
    const SIZE: usize = 64 << 20;
    // Beside Intel's legacy adapter, that one would set ZES_ENABLE_SYSMAN.
    let test =
        direct().profile(Profile::Max).env("ZEAL_CPU_HIDE", "ZE_extension_device_usablemem_size_properties");
    test.clone().env("UR_L0_ENABLE_ZESINIT_DEFAULT", "0").run(|t| {
        assert_eq!(
            answer(t.device, UR_DEVICE_INFO_GLOBAL_MEM_FREE),
            Err(UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION)
        );
    });
    for way in ["UR_L0_ENABLE_ZESINIT_DEFAULT", "ZES_ENABLE_SYSMAN", "UR_L0_ENABLE_SYSMAN_ENV_DEFAULT"] {
        test.clone().env("UR_L0_ENABLE_ZESINIT_DEFAULT", "0").env(way, "1").run(|t| {
            let free = || t.device_info::<u64>(UR_DEVICE_INFO_GLOBAL_MEM_FREE);
            let before = free();
            let _memory = t.device_memory::<u8>(SIZE);
            assert_eq!(before - free(), SIZE as u64);
        });
    }
}

#[test]
fn both_clocks_advance_and_the_hosts_needs_no_driver_call() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        let now = || {
            let (mut device, mut host) = (0, 0);
            // SAFETY: the outputs are locals.
            check(unsafe { Ur.urDeviceGetGlobalTimestamps(t.device, &mut device, &mut host) });
            [device, host]
        };
        let (before, mut between) = (now(), 0);
        t.settle();
        assert_eq!(
            // SAFETY: the output is a local.
            t.calls(|| check(unsafe { Ur.urDeviceGetGlobalTimestamps(t.device, null_mut(), &mut between) })),
            0
        );
        let after = now();
        assert!(
            before[0] < after[0] && before[1] < between && between <= after[1],
            "{before:?} {between} {after:?}"
        );
    });
}

#[test]
fn a_listed_extension_whose_function_is_null_is_absent_and_the_rest_works() {
    let hidden = "zexCounterBasedEventCreate2,zeEventCounterBasedCreate,zeIntelGetDriverVersionString,\
                  zeCommandListImmediateAppendCommandListsExp,zeCommandListAppendLaunchKernelWithArguments,\
                  zeDevicePciGetPropertiesExt,zesInit";
    test().zeal_only().profile(Profile::Battlemage).env("ZEAL_CPU_HIDE", hidden).run(|t| {
        assert_eq!(
            answer(t.device, UR_DEVICE_INFO_PCI_ADDRESS),
            Err(UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION)
        );
        assert!(answer(t.device, UR_DEVICE_INFO_DRIVER_VERSION).unwrap().starts_with(b"1.15."));
        for flags in QUEUE_KINDS {
            let data = t.shared(&[1; 4]);
            t.queue(flags).event(&t.add(&data, 2), &[]).wait();
            t.assert_data(&data, &[3; 4]);
        }
    });
}
