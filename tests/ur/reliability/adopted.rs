//! Native lists and events that are not what zeal would have made.

use std::ptr::{null, null_mut};
use std::thread;

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use crate::commands::*;

fn on_a_driver_that_describes_lists() -> Test {
    let is_old = test().setup().profile == Profile::Old;
    test().zeal_only().only_if(!is_old, "a driver of version 1.9")
}

fn immediate_list(t: &Fixture, device: ur_device_handle_t, ordinal: u32) -> ze_command_list_handle_t {
    let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
    let desc = ze_command_queue_desc_t { stype, ordinal, mode, ..Default::default() };
    // SAFETY: the handles are alive.
    out(|list| unsafe {
        Ze.zeCommandListCreateImmediate(native_context(t), native_device(device), &desc, list)
    })
}

/// Names no device.
fn give(t: &Fixture, list: ze_command_list_handle_t) -> Result<Queue, ur_result_t> {
    let properties = ur_queue_native_properties_t {
        stype: UR_STRUCTURE_TYPE_QUEUE_NATIVE_PROPERTIES,
        pNext: null_mut(),
        isNativeHandleOwned: true,
    };
    Queue::try_create(|out| {
        ur!(urQueueCreateWithNativeHandle(list as _, t.raw(), null_mut(), &properties, out))
    })
}

fn copy_ordinal(t: &Fixture) -> u32 {
    let stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;
    let (mut count, mut groups) =
        (8, [ze_command_queue_group_properties_t { stype, ..Default::default() }; 8]);
    // SAFETY: there is room for `count` groups.
    check(unsafe {
        Ze.zeDeviceGetCommandQueueGroupProperties(native_device(t.device), &mut count, groups.as_mut_ptr())
    });
    (0..count)
        .find(|&ordinal| groups[ordinal as usize].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE == 0)
        .unwrap_or_else(|| not_applicable("it needs a copy engine"))
}

#[test]
fn a_queue_on_a_copy_engine_refuses_kernels_and_graphs_and_goes_on_copying_and_filling() {
    on_a_driver_that_describes_lists().run(|t| {
        let queue = give(t, immediate_list(t, t.device, copy_ordinal(t))).unwrap();
        let (from, to, graph) = (t.host(&[0u32; 4]), t.host(&[0u32; 8]), t.command_buffer(true, false));
        graph.record(&t.empty(), &[]);
        graph.finalize();
        for command in [&t.empty() as &dyn Command, &t.set(&from, 1), &graph] {
            assert_eq!(queue.try_submit(command, &[], None), UR_RESULT_ERROR_INVALID_OPERATION);
            assert!(t.last_error().contains("copy engine"));
        }
        // Longer than any copy engine's own patterns.
        let pattern = (1..=8u32).flat_map(u32::to_ne_bytes).collect();
        queue.submit(&Fill { pattern, ..Fill::new(&to, 0) });
        queue.submit(&Fill::new(&from, 0x0102_0304));
        queue.submit(&Memcpy { to: to.raw(), from: from.raw(), size: from.size() / 2 });
        queue.finish();
        t.assert_data(&to, &[0x0102_0304, 0x0102_0304, 3, 4, 5, 6, 7, 8]);
        t.queue(IN_ORDER).event(&graph, &[]).wait();
    });
}

#[test]
fn a_regular_list_is_refused_and_stays_its_owners() {
    on_a_driver_that_describes_lists().run(|t| {
        let desc =
            ze_command_list_desc_t { stype: ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, ..Default::default() };
        // SAFETY: the handles are alive.
        let list = out(|list| unsafe {
            Ze.zeCommandListCreate(native_context(t), native_device(t.device), &desc, list)
        });
        assert_eq!(give(t, list).unwrap_err(), UR_RESULT_ERROR_UNSUPPORTED_FEATURE);
        assert!(t.last_error().contains("hNativeQueue is a regular"));
        // SAFETY: the list is still the test's own.
        check(unsafe { Ze.zeCommandListDestroy(list) });
    });
}

#[test]
fn a_list_that_comes_with_no_device_is_asked_for_its_own() {
    on_a_driver_that_describes_lists().devices(2, true).run(|t| {
        let queue = give(t, immediate_list(t, t.devices[1], 0)).unwrap();
        let device: ur_device_handle_t = info(|size, value, size_out| {
            ur!(urQueueGetInfo(queue.raw(), UR_QUEUE_INFO_DEVICE, size, value, size_out))
        });
        assert_eq!(device, t.devices[1]);
        queue.event(&t.empty(), &[]).wait();
    });
}

/// Has a command of a queue with `flags` wait for an event that zeal owns, lets `see` that it has run, releases
/// the event and destroys its pool.
fn destroy_the_pool_of_a_given_event(t: &Fixture, flags: ur_queue_flags_t, see: impl Fn(&Event)) {
    let pool_desc = ze_event_pool_desc_t {
        stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
        flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
        count: 1,
        ..Default::default()
    };
    let desc = ze_event_desc_t { stype: ZE_STRUCTURE_TYPE_EVENT_DESC, ..Default::default() };
    let properties = ur_event_native_properties_t {
        stype: UR_STRUCTURE_TYPE_EVENT_NATIVE_PROPERTIES,
        pNext: null_mut(),
        isNativeHandleOwned: true,
    };
    // SAFETY: each call gets the handle that the one before made.
    let (pool, native) = unsafe {
        let pool = out(|pool| Ze.zeEventPoolCreate(native_context(t), &pool_desc, 0, null_mut(), pool));
        let native = out(|event| Ze.zeEventCreate(pool, &desc, event));
        check(Ze.zeEventHostSignal(native));
        (pool, native)
    };
    let given =
        Event::create(|out| ur!(urEventCreateWithNativeHandle(native as _, t.raw(), &properties, out)));
    let queue = t.queue(flags);
    see(&queue.event(&t.empty(), &[&given]));
    drop(given);
    // SAFETY: the pool is the test's own, and its event is gone.
    check(unsafe { Ze.zeEventPoolDestroy(pool) });
}

#[test]
fn a_given_event_is_destroyed_at_its_release_if_its_waiter_was_seen_to_run() {
    test().zeal_only().run(|t| {
        QUEUE_KINDS.into_iter().for_each(|flags| destroy_the_pool_of_a_given_event(t, flags, Event::wait));
    });
}

#[test]
fn a_given_event_is_destroyed_at_its_release_if_the_queue_of_its_waiter_is_idle() {
    counted().run(|t| {
        let (other, launch) = (t.queue(IN_ORDER), t.empty());
        destroy_the_pool_of_a_given_event(t, IN_ORDER, |waiter| other.event(&launch, &[waiter]).wait());
    });
}

#[test]
fn a_wait_for_the_device_leaves_alone_a_list_that_its_owner_destroyed_meanwhile() {
    counted().release(Release::V2026_2).run(|t| {
        let (first, list, device) = (t.queue(IN_ORDER), immediate_list(t, t.device, 0), t.device.addr());
        let lent = Queue::create(|out| {
            ur!(urQueueCreateWithNativeHandle(list as _, t.raw(), t.device, null(), out))
        });
        first.submit(&t.empty());
        t.control.stall(Some("zeCommandListHostSynchronize"));
        let waiter = thread::spawn(move || ur!(urDeviceWaitExp(device as _)));
        assert!(eventually(|| t.control.counter("stalled") == 1));
        drop(lent);
        // SAFETY: the list is still the test's own.
        check(unsafe { Ze.zeCommandListDestroy(list) });
        t.control.stall(None);
        check(waiter.join().unwrap());
    });
}

/// A migration on one thread and an offloaded copy on another deadlock Intel's driver.
#[test]
fn a_list_that_was_exported_offloads_no_copy_beside_shared_memory() {
    test().zeal_only().without_env("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD").run(|t| {
        let (queue, [to, from]) = (t.queue(IN_ORDER), [1, 2].map(|value| t.host(&[value; 64])));
        let middle = t.device_memory::<u32>(64);
        let list = native_list(&queue);
        let offloaded = |copy: Memcpy| t.count("copies", || queue.event(&copy, &[]).wait());
        let before = offloaded(Memcpy::new(&middle, &from));
        let _shared = t.shared(&[0u32]);
        queue.submit(&t.add(&middle, 5));
        let after = offloaded(Memcpy::new(&to, &middle));
        t.assert_data(&to, &[7; 64]);
        assert_eq!(native_list(&queue), list);
        assert!(t.setup.bed != Bed::Intel || [before, after] == [1, 0], "{before} and {after}");
    });
}
