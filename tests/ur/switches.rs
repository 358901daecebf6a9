//! The variables that are read at start-up, and the Level Zero loader's debugging switches.

use std::env;
use std::ptr::{null, null_mut};

use test_support::toolchain::LOADERS;
use test_support::*;
use ur_sys::*;

use crate::adapter::level_zero_platforms;
use crate::commands::{APPEND_LISTS, direct};

const LAYER: &str = "ZE_ENABLE_VALIDATION_LAYER";

fn warnings(output: &Output) -> Vec<&str> {
    output.stderr.lines().filter_map(|line| line.strip_prefix("zeal: ")).collect()
}

#[track_caller]
fn assert_warns_once(output: Option<Output>, words: &str) {
    if let Some(output) = output {
        assert!(matches!(warnings(&output)[..], [only] if only.contains(words)), "{output}");
    }
}

#[test]
fn a_value_that_cannot_be_read_gives_one_warning_and_the_default() {
    for name in [
        "UR_L0_LEAKS_DEBUG",
        "ZE_DEBUG",
        "UR_LOG_LEVEL_ZERO",
        "ZEAL_SUBMIT",
        "UR_L0_SERIALIZE",
        "ZE_SERIALIZE",
    ] {
        let output = direct().noop().env(name, "per\nhaps").output(|_| assert!(env::var_os(LAYER).is_none()));
        assert_warns_once(output, &format!("ignoring {name}=\"per\\nhaps\": expected "));
    }
}

#[test]
fn no_variable_changes_until_a_switch_asks_for_it_and_a_client_for_the_adapter() {
    let variables = || env::vars_os().collect::<Vec<_>>();
    direct().noop().run_bare(|| {
        let before = variables();
        drop(Fixture::new());
        assert_eq!(variables(), before);
    });
    direct().noop().env("UR_L0_DEBUG", "-1").env("ZEL_LOADER_LOGGING_LEVEL", "error").run_bare(|| {
        let before = variables();
        // SAFETY: takes no pointer but a null one.
        check(unsafe { Ur.urLoaderInit(0, null_mut()) });
        assert_eq!(variables(), before);
        assert_eq!(level_zero_platforms().len(), 1);
        assert_eq!([LAYER, "ZEL_LOADER_LOGGING_LEVEL"].map(|name| env::var(name).unwrap()), ["1", "error"]);
    });
}

#[test]
fn leaks_are_counted_by_the_loader_and_listed_by_the_adapter() {
    for loader in LOADERS {
        let test = direct().noop().loader(loader).env("UR_L0_LEAKS_DEBUG", " On ");
        if let Some(output) = test.clone().output(|t| drop(t.kernel("add"))) {
            assert!(
                output.to_string().contains("zeKernelCreate = 1") && warnings(&output).is_empty(),
                "{output}"
            );
        }
        let leak = |t: &Fixture| {
            std::mem::forget([t.ready_program().kernel("add"), t.ready_program().kernel("set")])
        };
        if let Some(output) = test.may_leak().output(leak) {
            let listed: Vec<_> =
                warnings(&output).iter().filter_map(|line| line.split(": ").nth(1)).collect();
            assert_eq!(listed, ["1 x UR Context", "2 x UR Kernel", "1 x UR Program"], "{output}");
            assert!(output.has_leak(), "{output}");
        }
    }
}

#[test]
fn the_loader_logs_calls_for_bit_1_and_validates_them_for_bit_2() {
    for loader in LOADERS {
        if let Some(output) = direct().noop().loader(loader).env("UR_L0_DEBUG", "1").output(|_| ()) {
            assert!(
                output.to_string().contains("zeContextCreate(") && warnings(&output).is_empty(),
                "{output}"
            );
        }
        direct().noop().loader(loader).env("ZE_DEBUG", "2").run(|t| {
            // SAFETY: the validation layer checks the null handle.
            let destroy = || assert_ne!(unsafe { Ze.zeContextDestroy(null_mut()) }, 0);
            assert_eq!(t.calls(destroy), 0);
        });
    }
}

#[test]
fn a_switch_that_cannot_work_says_why() {
    let test = direct().noop().env("UR_L0_LEAKS_DEBUG", "1");
    let started = test.clone().run_bare(|| {
        // SAFETY: takes no pointer.
        check(unsafe { Ze.zeInit(0) });
        drop(Fixture::new());
    });
    assert_warns_once(started, "already started by the program");
    assert_warns_once(test.clone().env(LAYER, "0").output(|_| ()), "ZE_ENABLE_VALIDATION_LAYER is \"0\"");
    assert_warns_once(test.loader("1.21.1").output(|_| ()), "is 1.21.1, older than 1.21.2");
}

#[test]
fn a_loader_too_old_to_use_is_refused() {
    let output = direct().noop().loader("1.9.9").run_bare(|| assert!(level_zero_platforms().is_empty()));
    assert_warns_once(output, "loader is too old");
}

#[test]
fn variables_turn_fast_paths_off() {
    let test = direct().noop().profile(Profile::Battlemage).env("UR_LOG_LEVEL_ZERO", "level:info");
    for (name, path) in [
        ("UR_L0_V2_DISABLE_ZE_LAUNCH_KERNEL_WITH_ARGS", "launch with arguments"),
        ("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD", "copy offload"),
    ] {
        if let Some(output) = test.clone().env(name, "yes").output(|_| ()) {
            let off: Vec<_> = output.stderr.lines().filter(|line| line.contains(": off")).collect();
            assert_eq!(off, [format!("<LEVEL_ZERO>[INFO]: {path}: off, because {name} is set")]);
        }
    }
}

#[test]
fn a_variable_makes_every_queue_batched() {
    for value in ["off", "on"] {
        let test = direct().profile(Profile::Battlemage).env("ZEAL_SUBMIT", "direct");
        test.env("UR_L0_V2_FORCE_BATCHED", value).run(|t| {
            let (queue, launch) = (t.queue(IN_ORDER), t.empty());
            let appended = t.calls_to(APPEND_LISTS, || {
                (0..20).for_each(|_| queue.submit(&launch));
                queue.finish();
            });
            assert_eq!(appended > 0, value == "on");
        });
    }
}

#[test]
fn a_variable_starts_npu_drivers_too() {
    use level_zero_sys::{ZE_INIT_FLAG_GPU_ONLY, ZE_INIT_FLAG_VPU_ONLY};
    for (value, flags) in [("0", ZE_INIT_FLAG_GPU_ONLY), ("1", ZE_INIT_FLAG_GPU_ONLY | ZE_INIT_FLAG_VPU_ONLY)]
    {
        direct().noop().env("UR_L0_INIT_ALL_DRIVERS", value).run(|t| {
            assert_eq!(t.control.counter("init_flags"), u64::from(flags));
        });
    }
}

#[test]
fn relaxed_limits_allow_allocations_as_large_as_the_device() {
    for name in ["UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS", "UR_L0_USE_RELAXED_ALLOCATION_LIMITS"] {
        let output = direct().env(name, "1").env("UR_LOG_LEVEL_ZERO", "debug").output(|t| {
            assert_eq!(
                t.device_info::<u64>(UR_DEVICE_INFO_MAX_MEM_ALLOC_SIZE),
                t.device_info::<u64>(UR_DEVICE_INFO_GLOBAL_MEM_SIZE)
            );
            t.ready_program();
        });
        assert!(
            output.is_none_or(|output| output.stderr.contains("-ze-opt-greater-than-4GB-buffer-required"))
        );
    }
}

#[test]
fn serialised_calls_go_on_while_another_thread_waits() {
    direct().env("UR_L0_SERIALIZE", "1").run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        let held = t.hold();
        queue.submit(&launch);
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| queue.finish());
            t.settle();
            // SAFETY: the device is alive.
            drop(Owned::create(|out| unsafe { Ur.urContextCreate(1, &t.device, null(), out) }));
            assert!(!waiter.is_finished());
            drop(held);
        });
    });
}
