//! Memory and events that two processes, or two allocations, share.

use std::env;
use std::ffi::c_char;
use std::process::Command;

use crate::rig::*;

/// Holds the handles in the second process.
const HANDLES: &str = "ZEAL_TEST_IPC_HANDLES";

fn export(rig: &Rig) {
    let (list, data, pool) = (rig.list(), rig.words([1]), rig.pool(ZE_EVENT_POOL_FLAG_IPC));
    let (answered, written) = (Rig::event_in(pool), rig.counter_with(ZE_EVENT_COUNTER_BASED_FLAG_IPC));
    let handles = [
        get!(zeMemGetIpcHandle(rig.context, data.0)).data,
        get!(zeEventPoolGetIpcHandle(pool)).data,
        get!(zeEventCounterBasedGetIpcHandle(written)).data,
    ];
    let text: Vec<_> = handles.as_flattened().iter().map(c_char::to_string).collect();
    list.launch(rig.add(data, 2), written, &[]).launch(rig.add(data, 4), NO_EVENT, &[answered]);
    let mut second = Command::new(env::current_exe().unwrap());
    assert!(second.args(env::args().skip(1)).env(HANDLES, text.join(",")).status().unwrap().success());
    list.finish();
    assert_eq!(data.get(), [34]);
}

fn import(rig: &Rig, text: &str) {
    let bytes: Vec<c_char> = text.split(',').map(|byte| byte.parse().unwrap()).collect();
    let &[memory, pool, event] = bytes.as_chunks().0 else { panic!("three handles were sent") };
    let data =
        Words(get!(zeMemOpenIpcHandle(rig.context, rig.device, ze_ipc_mem_handle_t { data: memory }, 0)));
    let pool = get!(zeEventPoolOpenIpcHandle(rig.context, ze_ipc_event_pool_handle_t { data: pool }));
    let written = get!(zeEventCounterBasedOpenIpcHandle(
        rig.context,
        ze_ipc_event_counter_based_handle_t { data: event }
    ));
    rig.list()
        .launch(rig.kernel("times").with(0, data).with(1, 10u32), Rig::event_in(pool), &[written])
        .finish();
    ok!(zeMemCloseIpcHandle(rig.context, data.0));
    ok!(zeEventCounterBasedCloseIpcHandle(written));
}

#[test]
fn two_processes_take_turns_on_one_allocation() {
    for test in [device(), device().shuffled(1)] {
        test.check(|rig| env::var(HANDLES).map_or_else(|_| export(rig), |text| import(rig, &text)));
    }
}

#[test]
fn a_handle_that_is_damaged_or_of_another_kind_is_refused() {
    device().noop().check(|rig| {
        let open = |data| {
            ze!(zeMemOpenIpcHandle(rig.context, rig.device, ze_ipc_mem_handle_t { data }, 0, &mut null_mut()))
        };
        let mut huge = get!(zeMemGetIpcHandle(rig.context, rig.words([0]).0)).data;
        huge[40..48].fill(-1);
        let of_a_pool = get!(zeEventPoolGetIpcHandle(rig.pool(ZE_EVENT_POOL_FLAG_IPC))).data;
        assert_eq!([[0; 64], huge, of_a_pool].map(open), [INVALID; 3]);
    });
}

#[test]
fn exported_memory_can_be_imported_and_outlives_its_first_allocation() {
    device().noop().check(|rig| {
        let flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD;
        let mut exportable = with!(ze_external_memory_export_desc_t, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC, flags: flags);
        let first = rig.try_allocate(8, link(&mut exportable)).unwrap().set([4, 2]);
        let mut export = with!(ze_external_memory_export_fd_t, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD, flags: flags);
        let mut properties = with!(ze_memory_allocation_properties_t, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES, pNext: link(&mut export));
        let mut owner = null_mut();
        assert_eq!(ze!(zeMemGetAllocProperties(rig.context, rig.words([0]).0, &mut properties, &mut owner)), INVALID);
        assert!(owner.is_null());
        ok!(zeMemGetAllocProperties(rig.context, first.0, &mut properties, null_mut()));
        let mut import = with!(ze_external_memory_import_fd_t, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD, flags: flags, fd: export.fd);
        assert_eq!(rig.try_allocate(1 << 20, link(&mut import)).err(), Some(INVALID));
        let second = rig.try_allocate(8, link(&mut import)).unwrap();
        ok!(zeMemFree(rig.context, first.0));
        assert_eq!(second.get(), [4, 2]);
    });
}

#[test]
fn a_copy_of_its_descriptor_stands_for_a_whole_handle() {
    device().noop().check(|rig| {
        for data in [rig.words([1]), rig.words([2])] {
            let whole = get!(zeMemGetIpcHandle(rig.context, data.0)).data;
            // SAFETY: it only copies a descriptor.
            let copy = unsafe { libc::dup(i32::from_ne_bytes(std::array::from_fn(|at| whole[at] as u8))) };
            let mut handle = ze_ipc_mem_handle_t::default();
            handle.data[..4].copy_from_slice(&copy.to_ne_bytes().map(|byte| byte as c_char));
            let opened = Words(get!(zeMemOpenIpcHandle(rig.context, rig.device, handle, 0)));
            assert_eq!(opened.get::<1>(), data.get());
        }
    });
}
