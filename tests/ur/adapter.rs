//! The adapter and its platform: when they are offered, what they say, and the log.

use std::ffi::{CStr, c_char, c_void};
use std::fs;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use test_support::*;
use ur_sys::*;

use crate::commands::direct;

fn platform_name(platform: ur_platform_handle_t) -> String {
    // SAFETY: platforms live as long as their adapter.
    info_string(|n, p, r| unsafe { Ur.urPlatformGetInfo(platform, UR_PLATFORM_INFO_NAME, n, p, r) })
}

/// Starts the UR loader, and gives the name of each Level Zero platform that it finds.
pub fn level_zero_platforms() -> Vec<String> {
    // SAFETY: each call gets handles from the one before, and outputs from the helpers.
    unsafe {
        check(Ur.urLoaderInit(0, null_mut()));
        let adapters = list(|count, items, total| Ur.urAdapterGet(count, items, total));
        let platforms = adapters
            .into_iter()
            .flat_map(|adapter| list(|n, items, total| Ur.urPlatformGet(adapter, n, items, total)));
        platforms.map(platform_name).filter(|name| name.contains("Level-Zero")).collect()
    }
}

/// Makes a call that fails with "hContext is null".
fn fail() {
    // SAFETY: a null handle is checked.
    assert_eq!(unsafe { Ur.urContextRetain(null_mut()) }, UR_RESULT_ERROR_INVALID_NULL_HANDLE);
}

#[test]
fn the_platform_describes_itself() {
    test().zeal_only().run(|t| {
        let name = format!(
            "Intel(R) oneAPI Unified Runtime over Level-Zero V2 (zeal {})",
            env!("CARGO_PKG_VERSION")
        );
        assert_eq!(platform_name(t.platform), name);
        // SAFETY: the handles are alive, and the outputs come from the helpers.
        unsafe {
            assert_eq!(
                info::<ur_adapter_handle_t>(|n, p, r| Ur.urPlatformGetInfo(
                    t.platform,
                    UR_PLATFORM_INFO_ADAPTER,
                    n,
                    p,
                    r
                )),
                t.adapter
            );
            assert_eq!(
                info::<u32>(|n, p, r| Ur.urAdapterGetInfo(t.adapter, UR_ADAPTER_INFO_VERSION, n, p, r)),
                2
            );
            let native = out(|native| Ur.urPlatformGetNativeHandle(t.platform, native));
            assert_eq!(
                out(|found| Ur.urPlatformCreateWithNativeHandle(native, t.adapter, null(), found)),
                t.platform
            );
            let option = out(|option| Ur.urPlatformGetBackendOption(t.platform, c"-O0".as_ptr(), option));
            assert_eq!(CStr::from_ptr(option), c"-ze-opt-disable");
            assert_eq!(
                Ur.urPlatformGetBackendOption(t.platform, c"-O9".as_ptr(), &mut null()),
                UR_RESULT_ERROR_INVALID_VALUE
            );
        }
    });
}

#[test]
fn the_adapter_counts_its_clients_and_can_be_loaded_again() {
    test().run_bare(|| {
        for _ in 0..2 {
            let t = Fixture::new();
            // SAFETY: the adapter is alive, and each reference is released once.
            unsafe {
                let count = || {
                    info::<u32>(|n, p, r| {
                        Ur.urAdapterGetInfo(t.adapter, UR_ADAPTER_INFO_REFERENCE_COUNT, n, p, r)
                    })
                };
                check(Ur.urAdapterRetain(t.adapter));
                assert_eq!(count(), 2);
                check(Ur.urAdapterRelease(t.adapter));
                assert_eq!(count(), 1);
            }
        }
    });
}

#[test]
fn beside_the_legacy_adapter_a_gpu_is_listed_exactly_once() {
    for (profile, choice, ours) in [
        (Profile::Battlemage, None, true),
        (Profile::Max, None, false),
        (Profile::Max, Some(("UR_LOADER_USE_LEVEL_ZERO_V2", "True")), true),
        (Profile::Battlemage, Some(("SYCL_UR_USE_LEVEL_ZERO_V2", "0")), false),
        // The legacy adapter does not know this word, and stays.
        (Profile::Battlemage, Some(("SYCL_UR_USE_LEVEL_ZERO_V2", "on")), false),
    ] {
        let test =
            test().zeal_only().noop().searched().profile(profile).without_env("SYCL_UR_USE_LEVEL_ZERO_V2");
        choice.iter().fold(test, |test, (name, value)| test.env(name, value)).run_bare(|| {
            let listed: Vec<_> = level_zero_platforms().iter().map(|name| name.contains("zeal")).collect();
            assert_eq!(listed, [ours], "{profile:?} {choice:?}");
        });
    }
}

#[test]
fn a_forced_adapter_never_stands_down() {
    direct().noop().profile(Profile::Max).env("SYCL_UR_USE_LEVEL_ZERO_V2", "0").run_bare(|| {
        assert_eq!(level_zero_platforms().len(), 1);
    });
}

#[test]
fn with_no_loader_or_no_driver_there_is_no_platform_and_the_log_says_why() {
    let nowhere = artifacts::scratch("nowhere");
    for (name, value, cause) in [
        ("ZEL_LIBRARY_PATH", nowhere.clone(), "no Level Zero loader"),
        ("ZE_ENABLE_ALT_DRIVERS", nowhere.join("driver.so"), "no Level Zero driver"),
    ] {
        for level in ["quiet", "info"] {
            let test = direct().noop().env(name, &value).env("UR_LOG_LEVEL_ZERO", level);
            if let Some(output) = test.run_bare(|| assert!(level_zero_platforms().is_empty())) {
                assert_eq!(output.stderr.contains(cause), level == "info", "{output}");
                // A loader that the user named is missed aloud.
                assert_eq!(output.stderr.contains("cannot open the Level"), name == "ZEL_LIBRARY_PATH");
            }
        }
    }
}

#[test]
fn the_last_error_belongs_to_its_thread_and_carries_the_drivers_code() {
    direct().noop().run(|t| {
        let lost = level_zero_sys::ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
        t.control.fail(Some("zeContextCreate"), 1, lost);
        let (mut context, mut message, mut code) = (null_mut(), null(), 0);
        // SAFETY: the handles are alive, and the outputs are locals.
        unsafe {
            assert_eq!(
                Ur.urContextCreate(1, &t.device, null(), &mut context),
                UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
            );
            std::thread::spawn(fail).join().unwrap();
            check(Ur.urAdapterGetLastError(t.adapter, &mut message, &mut code));
        }
        assert_eq!((context, code as u32), (null_mut(), lost));
        assert_eq!(t.last_error(), "zeContextCreate failed with ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY");
    });
}

#[test]
fn the_log_goes_to_a_file_at_the_level_asked_for() {
    let file = artifacts::scratch("log").join(format!("a log {}", std::process::id()));
    let setting = format!("level:INFO;flush:warning;output:file,{}", file.display());
    if direct().noop().env("UR_LOG_LEVEL_ZERO", setting).output(|_| fail()).is_some() {
        let log = fs::read_to_string(&file).unwrap();
        fs::remove_file(&file).unwrap();
        assert!(log.starts_with("<LEVEL_ZERO>[INFO]: found ") && !log.contains("[DEBUG]"), "{log}");
        assert!(log.ends_with("<LEVEL_ZERO>[ERROR]: hContext is null\n"), "{log}");
    }
}

#[test]
fn the_logger_callback_hears_what_reaches_its_level() {
    type Heard = Mutex<Vec<(ur_logger_level_t, String)>>;
    unsafe extern "C" fn hear(level: ur_logger_level_t, message: *const c_char, data: *mut c_void) {
        // SAFETY: the data is the test's list, and the message is a string.
        unsafe {
            (*data.cast::<Heard>())
                .lock()
                .unwrap()
                .push((level, CStr::from_ptr(message).to_string_lossy().into()))
        };
    }
    direct().noop().run(|t| {
        static HEARD: Heard = Mutex::new(Vec::new());
        // SAFETY: the list lives for ever.
        unsafe {
            check(Ur.urAdapterSetLoggerCallback(
                t.adapter,
                Some(hear),
                (&raw const HEARD).cast_mut().cast(),
                UR_LOGGER_LEVEL_WARN,
            ));
            fail();
            check(Ur.urAdapterSetLoggerCallbackLevel(t.adapter, UR_LOGGER_LEVEL_QUIET));
            fail();
            assert_eq!(Ur.urAdapterSetLoggerCallbackLevel(t.adapter, 9), UR_RESULT_ERROR_INVALID_ENUMERATION);
        }
        assert_eq!(
            *HEARD.lock().unwrap(),
            [(UR_LOGGER_LEVEL_ERROR, "<LEVEL_ZERO>[ERROR]: hContext is null\n".into())]
        );
    });
}
