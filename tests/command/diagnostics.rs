//! The sanitizer, and the loaders' layers and tools, over zeal.

use test_support::compile;

use crate::*;

fn sanitized(fault: &str) -> Output {
    let flags = ["-g", "-O0", "-Xarch_device", "-fsanitize=address", "-Wall", "-Wextra", "-Werror"];
    let program = compile::sycl_program(WITH_TOOLS, &["tests/sycl/sanitized.cpp"], &flags);
    let output = zeal_run(WITH_TOOLS, &[], program).arg(fault).finish();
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

#[test]
fn a_clean_program_is_valid_and_leaks_nothing() {
    for release in [Release::V2025_3, Release::V2026_2] {
        let output = smoke(release, &["--validate", "--leaks"]).succeed();
        assert_has(&format!("{output}"), &["zeContextCreate", "zeContextDestroy"]);
        assert!(!output.has_leak(), "{output}");
    }
}

#[test]
fn log_api_shows_the_drivers_calls() {
    let output = smoke(WITH_TOOLS, &["--log-api"]).succeed();
    assert_has(&output.stderr, &["zeModuleCreate", "zeCommandListAppendLaunchKernel"]);
}

#[test]
fn the_ur_loaders_layers_work() {
    for release in [Release::V2025_3, Release::V2026_2] {
        let mut command = smoke(release, &[]);
        command.env("UR_ENABLE_LAYERS", "UR_LAYER_FULL_VALIDATION,UR_LAYER_TRACING");
        let output = command.env("UR_LOG_TRACING", "level:info;output:stderr").succeed();
        assert_has(&output.stderr, &["urEnqueueKernelLaunch", "UR_RESULT_SUCCESS"]);
    }
}

#[test]
fn sycl_trace_works() {
    let mut command = zeal_run(WITH_TOOLS, &[], tool("sycl-trace"));
    let output = command.arg("--ur.call").arg(program::cases(WITH_TOOLS)).arg("smoke").succeed();
    assert_has(&output.stdout, &["(zeal ", "urEnqueueKernelLaunch", "passed: smoke"]);
}
