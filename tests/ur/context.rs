//! Contexts: their devices, their native handles and their end.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use crate::commands::direct;
use crate::device::{slices, tiles};

#[test]
fn contexts_of_a_card_with_its_parts_or_of_a_repeated_device_run_kernels_on_each() {
    test().zeal_only().profile(Profile::Max).run(|t| {
        let (card, tile) = (t.device, tiles(t.device));
        let slice = slices(tile[1]);
        for (devices, distinct) in [
            (vec![card, tile[0], tile[1]], 3),
            (vec![card, card], 1),
            (vec![tile[1], tile[0], tile[1]], 2),
            (vec![slice[0], slice[3]], 2),
        ] {
            let context = Context::new(&devices);
            assert_eq!(
                // SAFETY: the context is alive.
                info::<u32>(|n, p, r| unsafe {
                    Ur.urContextGetInfo(context.raw(), UR_CONTEXT_INFO_NUM_DEVICES, n, p, r)
                }),
                distinct
            );
            let data = context.host(&[0; 4]);
            for &device in &devices {
                context.queue_on(device, IN_ORDER).event(&context.add(&data, 1), &[]).wait();
            }
            t.assert_data(&data, &[devices.len() as u32; 4]);
        }
    });
}

#[test]
fn a_context_of_a_card_serves_its_tiles_but_not_the_other_way_round() {
    test().zeal_only().profile(Profile::Max).run(|t| {
        let tile = tiles(t.device)[1];
        let queue = |context: &Context, device| {
            // SAFETY: the handles are alive.
            Queue::try_create(|out| unsafe { Ur.urQueueCreate(context.raw(), device, null(), out) })
        };
        let data = t.host(&[1; 4]);
        queue(t, tile).unwrap().event(&t.add(&data, 1), &[]).wait();
        t.assert_data(&data, &[2; 4]);
        assert_eq!(queue(&Context::new(&[tile]), t.device).unwrap_err(), UR_RESULT_ERROR_INVALID_DEVICE);
    });
}

#[test]
fn deleters_run_once_when_the_last_user_of_the_context_goes() {
    static SUM: AtomicU32 = AtomicU32::new(0);
    extern "C" fn add(data: *mut c_void) {
        SUM.fetch_add(data.addr() as u32, SeqCst);
    }
    test().zeal_only().run(|t| {
        let context = Context::new(&t.devices);
        for amount in [1, 10] {
            // SAFETY: the deleter does not follow its pointer.
            check(unsafe { Ur.urContextSetExtendedDeleter(context.raw(), Some(add), amount as *mut c_void) });
        }
        let program = context.ready_program().clone();
        drop(context);
        assert_eq!(SUM.load(SeqCst), 0);
        drop(program);
        assert_eq!(SUM.load(SeqCst), 11);
    });
}

#[test]
fn an_adopted_context_is_destroyed_only_if_it_was_given() {
    test().noop().run(|t| {
        let desc = ze_context_desc_t { stype: ZE_STRUCTURE_TYPE_CONTEXT_DESC, ..Default::default() };
        // SAFETY: the handles are alive, and the native context is given away last.
        unsafe {
            let driver = out(|native| Ur.urPlatformGetNativeHandle(t.platform, native));
            let native = out(|context| Ze.zeContextCreate(driver as _, &desc, context)) as ur_native_handle_t;
            for owned in [false, true] {
                let properties = ur_context_native_properties_t {
                    stype: UR_STRUCTURE_TYPE_CONTEXT_NATIVE_PROPERTIES,
                    pNext: null_mut(),
                    isNativeHandleOwned: owned,
                };
                let context = Owned::create(|out| {
                    Ur.urContextCreateWithNativeHandle(native, t.adapter, 1, &t.device, &properties, out)
                });
                assert_eq!(out(|back| Ur.urContextGetNativeHandle(context.raw(), back)), native);
                assert_eq!(t.calls_to("zeContextDestroy", || drop(context)), u64::from(owned));
            }
        }
    });
}

#[test]
fn bad_arguments_make_no_context() {
    direct().run(|t| {
        let flags = ur_context_properties_t {
            stype: UR_STRUCTURE_TYPE_CONTEXT_PROPERTIES,
            pNext: null_mut(),
            flags: 4,
        };
        let devices = [t.device, null_mut()];
        for (count, devices, properties, code, argument) in [
            (0, devices.as_ptr(), null(), UR_RESULT_ERROR_INVALID_SIZE, "phDevices"),
            (1, null(), null(), UR_RESULT_ERROR_INVALID_NULL_POINTER, "phDevices"),
            (2, devices.as_ptr(), null(), UR_RESULT_ERROR_INVALID_NULL_HANDLE, "phDevices"),
            (1, devices.as_ptr(), &raw const flags, UR_RESULT_ERROR_INVALID_ENUMERATION, "flags"),
        ] {
            let mut context = null_mut();
            // SAFETY: each pointer is null or valid.
            assert_eq!(unsafe { Ur.urContextCreate(count, devices, properties, &mut context) }, code);
            assert!(context.is_null() && t.last_error().contains(argument), "{}", t.last_error());
        }
    });
}
