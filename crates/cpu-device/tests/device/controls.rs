//! Holding, counting, no-op mode and faults.

use std::thread;

use crate::rig::*;

const LOST: ze_result_t = ZE_RESULT_ERROR_DEVICE_LOST;

fn executed() -> [u64; 3] {
    ["kernels", "copies", "fills"].map(|name| Control.counter(name))
}

#[test]
fn a_held_device_starts_nothing_and_counts_what_it_then_runs() {
    for test in [device(), device().noop(), device().shuffled(1)] {
        test.check(|rig| {
            let (list, data, event) = (rig.list(), rig.words([0; 2]), rig.counter());
            let kernel = rig.add(data, 1);
            let regular = rig.regular().launch(kernel, NO_EVENT, &[]).launch(kernel, NO_EVENT, &[]);
            ok!(zeKernelSetIndirectAccess(kernel.0, ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE));
            let (held, calls) = (Control.hold(), Control.calls(None));
            check(list.store(data, 1, event).launch(kernel, NO_EVENT, &[event]).try_copy(data, data, 4));
            assert!(!is_done(event));
            assert_eq!((Control.calls(None) - calls, Control.calls(Some("zeEventQueryStatus"))), (4, 1));
            assert_eq!(
                (executed(), Control.counter("wait_events"), Control.counter("pending")),
                ([0; 3], 1, 3)
            );
            assert_eq!(
                Control.counter("last_launch_indirect_flags"),
                ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE.into()
            );
            drop(held);
            list.run(regular.close(), NO_EVENT).finish();
            assert_eq!(executed(), [3, 1, 1]);
        });
    }
}

#[test]
fn no_op_mode_completes_at_once_without_opencl_but_honours_host_signals() {
    device().noop().without_env("OCL_ICD_FILENAMES").check(|rig| {
        let (list, data, event, gate) = (rig.list(), rig.words([1]), rig.counter(), rig.flag());
        list.launch(rig.add(data, 2), event, &[]);
        assert!(is_done(event));
        list.launch(rig.add(data, 2), event, &[gate]);
        assert!(!is_done(event));
        ok!(zeEventHostSignal(gate));
        assert!(is_done(event));
        assert_eq!((data.get(), executed()), ([1], [2, 0, 0]));
        assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("libintelocl"));
    });
}

#[test]
fn live_objects_and_bytes_are_counted() {
    device().noop().check(|rig| {
        let live = || ["live:event", "live:allocation", "live_bytes"].map(|name| Control.counter(name));
        let (event, data) = (rig.counter(), rig.words([0; 3]));
        assert_eq!(live(), [1, 1, 12]);
        ok!(zeEventDestroy(event));
        ok!(zeMemFree(rig.context, data.0));
        assert_eq!(live(), [0; 3]);
    });
}

#[test]
fn the_nth_call_fails_once_and_does_nothing() {
    device().noop().check(|rig| {
        let (list, error) = (rig.list(), ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
        Control.fail(Some("zeMemAllocDevice"), 2, error);
        let allocate =
            || (list.finish(), rig.try_allocate(4, null()).err(), Control.counter("fault_pending"));
        assert_eq!(
            [allocate(), allocate(), allocate()],
            [((), None, 1), ((), Some(error), 0), ((), None, 0)]
        );
        assert_eq!(Control.counter("live:allocation"), 2);
        Control.fail(None, 1, error);
        assert_eq!(list.try_barrier(NO_EVENT, &[]), error);
    });
}

#[test]
fn a_lost_device_wakes_waiters_fails_every_query_and_can_be_cleaned_up() {
    device().check(|rig| {
        let (gate, data, event) = (rig.flag(), rig.words([0]), rig.counter());
        let list = rig.list().barrier(NO_EVENT, &[gate]).store(data, 1, event);
        let address = event as usize;
        let waiter = thread::spawn(move || ze!(zeEventHostSynchronize(address as _, FOR_EVER)));
        eventually(|| Control.calls(Some("zeEventHostSynchronize")) == 1);
        Control.fail(Some("zeContextGetStatus"), 1, LOST);
        assert_eq!([ze!(zeContextGetStatus(rig.context)), waiter.join().unwrap()], [LOST; 2]);
        assert_eq!([ze!(zeEventQueryStatus(event)), list.try_barrier(NO_EVENT, &[])], [LOST; 2]);
        assert_eq!(data.get(), [0]);
        ok!(zeCommandListDestroy(list.0));
        ok!(zeMemFree(rig.context, data.0));
        Control.fail(None, 0, 0);
        rig.list().barrier(event, &[]).finish();
    });
}

#[test]
fn a_variable_that_cannot_be_read_gives_one_warning_and_the_default() {
    let output = device().noop().env("ZEAL_CPU_DEVICES", "many").run_bare(|| {
        let rig = Rig::new();
        assert_eq!(all(|count, out| ze!(zeDeviceGet(rig.driver, count, out))).len(), 1);
    });
    let warning = r#"ignoring ZEAL_CPU_DEVICES="many": expected a whole number from 1 to 16"#;
    assert!(output.is_none_or(|output| output.stderr.matches(warning).count() == 1));
}

#[test]
fn variables_are_read_as_people_type_them() {
    let typed =
        [("PROFILE", " Arc "), ("MEMORY", "1.5 GB"), ("SHUFFLE", "off"), ("NOOP", "Yes"), ("CACHE", "OFF")];
    let test =
        typed.iter().fold(device(), |test, (name, value)| test.env(&format!("ZEAL_CPU_{name}"), value));
    let output = test.run_bare(|| {
        let properties = Rig::new().properties();
        assert_eq!((properties.deviceId, properties.maxMemAllocSize), (0x56a0, 3 << 29));
    });
    output.inspect(|output| assert!(!output.stderr.contains("ignoring"), "{}", output.stderr));
}

#[test]
fn the_device_works_under_the_loaders_layers_and_with_wrapped_handles() {
    let layers =
        ["ZE_ENABLE_VALIDATION_LAYER", "ZE_ENABLE_PARAMETER_VALIDATION", "ZE_ENABLE_LOADER_INTERCEPT"];
    layers.into_iter().fold(device(), |test, name| test.env(name, "1")).check(|rig| {
        let (data, event) = (rig.words([1]), rig.flag());
        rig.list().launch(rig.add(data, 2), event, &[]);
        wait(event);
        assert_eq!(data.get(), [3]);
    });
}

#[test]
fn in_no_op_mode_a_list_that_resets_its_own_events_replays_as_one_command() {
    device().noop().check(|rig| {
        let (list, regular, kernel) = (rig.list(), rig.regular(), rig.kernel("in_fours"));
        for event in (0..50).map(|_| rig.flag()) {
            regular.launch(kernel, event, &[]).launch(kernel, NO_EVENT, &[event]);
            ok!(zeCommandListAppendEventReset(regular.0, event));
        }
        let held = Control.hold();
        list.run(regular.close(), NO_EVENT);
        // The list itself, and what comes before and after every submission.
        assert_eq!(Control.counter("pending"), 3);
        drop(held);
        list.run(regular, NO_EVENT);
        assert_eq!(executed(), [200, 0, 0]);
    });
}
