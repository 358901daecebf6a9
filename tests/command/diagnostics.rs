//! The sanitizer, leaks, logs, statistics, and the loaders' layers and tools, on SYCL programs.

use test_support::toolchain::LOADERS;

use crate::*;

fn sanitized(fault: &str) -> Output {
    let output = zeal_run(WITH_TOOLS, &[], program::sanitized()).arg(fault).finish();
    assert_has(&output.stdout, &["(zeal "]);
    output.assert_no_violation();
    output
}

#[test]
fn the_sanitizer_reports_function_file_and_line() {
    for (fault, function) in [("out-of-bounds", "store(int*"), ("use-after-free", "load(int const*")] {
        let mut lines = include_str!("../sycl/sanitized.cpp").lines();
        let line = lines.position(|line| line.ends_with(&format!("// {fault}"))).unwrap() + 1;
        let output = sanitized(fault);
        assert!(!output.status.success(), "{output}");
        assert_has(&output.stderr, &["DeviceSanitizer: ", fault, function, &format!("sanitized.cpp:{line}")]);
    }
}

#[test]
fn the_sanitizer_passes_a_correct_program() {
    let output = sanitized("none");
    output.assert_success();
    assert!(output.stdout.contains("result: 1") && !output.stderr.contains("ERROR"), "{output}");
}

fn smoke(release: Release, options: &[&str]) -> Command {
    let mut command = zeal_run(release, options, program::cases(release));
    command.args(["smoke", "buffers"]);
    command
}

/// The cases' program, on one version of the Level Zero loader.
fn on_loader(version: &str, release: Release, options: &[&str]) -> Command {
    let mut command = zeal_run(release, options, program::cases(release));
    command.env("ZEL_LIBRARY_PATH", toolchain::loader(Some(version)));
    command
}

#[test]
fn a_clean_program_is_valid_and_leaks_nothing() {
    for (loader, release) in LOADERS.into_iter().zip([Release::V2025_3, Release::V2026_2]) {
        let output =
            on_loader(loader, release, &["--validate", "--leaks"]).args(["smoke", "buffers"]).succeed();
        assert_has(&format!("{output}"), &["zeContextCreate = 1", "zeContextDestroy = 1"]);
        assert!(!output.has_leak() && !output.stderr.contains("zeal: "), "{output}");
    }
}

#[test]
fn leaked_memory_is_listed_whether_or_not_its_context_ends() {
    for cases in [&["leaked_memory"][..], &["leaked_memory", "leaked_objects"]] {
        let output = on_loader(LOADERS[1], WITH_TOOLS, &["--leaks"]).args(cases).succeed();
        assert_has(&output.stderr, &["1234 bytes of device memory", "100000000 bytes of host memory"]);
        assert_eq!(output.stderr.matches("never freed: 100001234 bytes").count(), 1, "{output}");
    }
}

#[test]
fn leaked_objects_are_listed_with_those_of_the_programs_own_calls() {
    for (loader, release) in LOADERS.into_iter().zip([Release::V2026_2, Release::V2025_3]) {
        let output = on_loader(loader, release, &["--leaks"]).arg("leaked_objects").succeed();
        assert_has(&output.stderr, &["leak: 1 x UR Queue", "leak: 1 x UR Context"]);
        let table = output.to_string();
        assert_has(table.lines().find(|line| line.contains("zeEventPoolDestroy")).unwrap(), &["LEAK = 1"]);
    }
}

#[test]
fn leaks_are_traced_to_the_lines_that_made_them() {
    let program =
        test_support::compile::sycl_program(WITH_TOOLS, &["tests/command/leaky.cpp"], &["-g", "-O1"]);
    let output = zeal_run(WITH_TOOLS, &["--leaks"], &program).succeed();
    for (made, marker) in [("3 made in scratch(", "// memory"), ("1 made in main", "// queue")] {
        let line = include_str!("leaky.cpp").lines().position(|line| line.ends_with(marker)).unwrap() + 1;
        let is_it = |text: &str| text.contains(made) && text.ends_with(&format!("leaky.cpp:{line}"));
        assert!(output.stderr.lines().any(is_it), "{made}\n{output}");
    }
    let output = zeal_run(WITH_TOOLS, &["--leaks"], program).env("ZEAL_LEAK_ORIGINS", "off").succeed();
    assert!(output.stderr.contains("never freed") && !output.stderr.contains("made in"), "{output}");
}

#[test]
fn log_api_shows_the_drivers_calls() {
    for loader in LOADERS {
        let output =
            on_loader(loader, WITH_TOOLS, &["--log-api"]).args(["smoke", "compile_and_link"]).succeed();
        assert_has(&output.stderr, &["zeModuleCreate", "zeCommandListAppendLaunchKernel"]);
    }
}

#[test]
fn an_old_loader_is_named_as_the_cause() {
    let output = on_loader("1.21.1", WITH_TOOLS, &["--leaks"]).arg("smoke").succeed();
    assert_has(&output.stderr, &["cannot count", "1.21.1, older than 1.21.2"]);

    let advice = ["loader is too old", "1.21.2"];
    on_loader("1.9.9", WITH_TOOLS, &[]).arg("smoke").fail(125, &advice);
    zeal(WITH_TOOLS).env("ZEL_LIBRARY_PATH", toolchain::loader(Some("1.9.9"))).arg("info").fail(1, &advice);
}

#[test]
fn the_adapters_log_names_the_device_and_each_build() {
    let output = smoke(WITH_TOOLS, &[]).env("UR_LOG_LEVEL_ZERO", "level:debug").succeed();
    assert_has(&output.stderr, &["<LEVEL_ZERO>[INFO]: found ", "<LEVEL_ZERO>[DEBUG]: building"]);
}

#[test]
fn stats_count_what_the_program_submitted() {
    for release in [Release::V2025_3, Release::V2026_2] {
        let output = zeal_run(release, &["--stats"], program::cases(release)).arg("two_queues").succeed();
        assert_has(&output.stderr, &["5  (5 launches)", "barriers elided", "pool hits", "time waiting"]);
        assert_has(
            &output.stderr,
            &["time compiling", "most launches", "append_digit(sycl::", "add --trace"],
        );
    }
}

#[test]
fn the_ur_loaders_tracing_layer_shows_each_call() {
    for release in [Release::V2025_3, Release::V2026_2] {
        let mut command = smoke(release, &[]);
        command.env("UR_ENABLE_LAYERS", "UR_LAYER_TRACING");
        let output = command.env("UR_LOG_TRACING", "level:info;output:stderr").succeed();
        assert_has(&output.stderr, &["urEnqueueKernelLaunch", "UR_RESULT_SUCCESS"]);
    }
}

#[test]
fn the_ur_loaders_validation_layer_tells_a_leak_from_none() {
    for release in [Release::V2025_3, Release::V2026_2] {
        let leaks = |case| {
            let mut command = zeal_run(release, &[], program::cases(release));
            command
                .env("UR_ENABLE_LAYERS", "UR_LAYER_FULL_VALIDATION")
                .env("UR_LOG_VALIDATION", "level:error");
            command.arg(case).succeed().stderr.contains("Retained 1 reference")
        };
        assert_eq!(["smoke", "leaked_objects"].map(leaks), [false, true], "{release:?}");
    }
}

#[test]
fn sycl_trace_works() {
    let mut command = zeal_run(WITH_TOOLS, &[], tool("sycl-trace"));
    let output = command.arg("--ur.call").arg(program::cases(WITH_TOOLS)).arg("smoke").succeed();
    assert_has(&output.stdout, &["(zeal ", "urEnqueueKernelLaunch", "passed: smoke"]);
}
