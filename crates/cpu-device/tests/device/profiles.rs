//! What each profile offers.

use std::ffi::CStr;

use crate::rig::*;

fn extensions(rig: &Rig) -> Vec<String> {
    let found = all(|count, out| ze!(zeDriverGetExtensionProperties(rig.driver, count, out)));
    let name = |name: &[i8]| name.iter().take_while(|&&c| c != 0).map(|&c| c as u8 as char).collect();
    found.iter().map(|extension| name(&extension.name)).collect()
}

fn resolves(rig: &Rig, name: &CStr) -> bool {
    ze!(zeDriverGetExtensionFunctionAddress(rig.driver, name.as_ptr(), &mut null_mut())) == ZE_RESULT_SUCCESS
}

#[test]
fn profiles_differ_as_their_devices_do() {
    let (gpu, cpu, integrated) = (ZE_DEVICE_TYPE_GPU, ZE_DEVICE_TYPE_CPU, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED);
    for (profile, expected) in [
        (Profile::Battlemage, (gpu, 0, 64, 0, 0x7f)),
        (Profile::Max, (gpu, 0, 32, 2, 0x7f)),
        (Profile::Arc, (gpu, 0, 32, 0, 0x3e)),
        (Profile::Integrated, (gpu, integrated, 64, 0, 0x7f)),
        (Profile::Old, (gpu, 0, 32, 0, 0)),
        (Profile::Cpu, (cpu, 0, 64, 0, 0x7f)),
    ] {
        device().noop().profile(profile).check(|rig| {
            let mut mutable = with!(
                ze_mutable_command_list_exp_properties_t,
                ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES
            );
            let mut device =
                with!(ze_device_properties_t, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, pNext: link(&mut mutable));
            ok!(zeDeviceGetProperties(rig.device, &mut device));
            let tiles = all(|count, out| ze!(zeDeviceGetSubDevices(rig.device, count, out)));
            assert!(tiles.iter().all(|&tile| get!(zeDeviceGetRootDevice(tile)) == rig.device));
            let found = (
                device.type_,
                device.flags,
                device.kernelTimestampValidBits,
                tiles.len(),
                mutable.mutableCommandFlags,
            );
            assert_eq!((found, device.timerResolution), (expected, 52));
        });
    }
}

#[test]
fn the_old_driver_lacks_what_came_later() {
    let later = [
        c"zexCounterBasedEventCreate2",
        c"zeCommandListAppendHostFunction",
        c"zeCommandListAppendLaunchKernelWithArguments",
    ];
    device().noop().check(|rig| assert!(later.iter().all(|name| resolves(rig, name))));
    device().noop().profile(Profile::Old).check(|rig| {
        assert!(!later.iter().any(|name| resolves(rig, name)));
        assert_eq!(extensions(rig), ["ZE_experimental_global_offset", "ZE_experimental_module_program"]);
        assert_eq!(get!(zeDriverGetApiVersion(rig.driver)), ZE_API_VERSION_1_7);
        assert_eq!(rig.list().try_run(rig.regular().close(), NO_EVENT), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    });
}

#[test]
fn a_function_can_be_missing_from_an_extension_that_is_advertised() {
    let hidden = "zeCommandListImmediateAppendCommandListsExp, ZE_extension_eu_count";
    device().noop().env("ZEAL_CPU_HIDE", hidden).check(|rig| {
        let advertised = |name: &str| extensions(rig).iter().any(|found| found == name);
        assert!(
            advertised("ZE_experimental_immediate_command_list_append")
                && !advertised("ZE_extension_eu_count")
        );
        assert!(!resolves(rig, c"zeCommandListImmediateAppendCommandListsExp"));
        assert_eq!(rig.list().try_run(rig.regular().close(), NO_EVENT), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    });
}

#[test]
fn peers_share_memory_and_counters_and_residency_is_counted_for_each() {
    device().devices(2, true).check(|rig| {
        let (other, event, data) = (rig.on(1), rig.counter(), rig.words([1]));
        assert_eq!(get!(zeDeviceCanAccessPeer(rig.device, other.device)), 1);
        assert_ne!(rig.properties().uuid.id, other.properties().uuid.id);
        ok!(zeContextMakeMemoryResident(rig.context, other.device, data.0, 4));
        assert_eq!(["residency:0", "residency:1"].map(|name| Control.counter(name)), [0, 1]);
        rig.list().store(data, 5, event);
        other.list().launch(other.add(data, 2), NO_EVENT, &[event]).finish();
        assert_eq!(data.get(), [7]);
    });
}
