//! Unmodified SYCL programs, on whichever release, adapter and bed `ZEAL_TEST_*` chooses.
//!
//! A `CASE` in one of the headers here checks its own answers. Starting the runtime costs more than a case
//! does, so one process runs all those of a header, but for the few that have a test to themselves.

mod program;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use test_support::*;

/// The cases that have a test to themselves.
const APART: &[&str] =
    &["device_assert_fails", "device_printf", "device_stream", "natively_recorded_graph", "static_objects"];
/// The cases that Intel's v2 adapter refuses, gets wrong or hangs on. In a graph with branches it signals
/// the last commands' events again with no reset, which the referee reports. On 2025.3 its out-of-order
/// barrier does not hold back every list.
const ZEAL_ONLY: &[&str] = &[
    "batched_queues_need_no_flush",
    "explicit_graph",
    "native_commands",
    "recorded_graph",
    "rejected_launches",
    "submit_times",
    "unordered_barriers",
];
const TIMEOUT: Duration = Duration::from_secs(120);

#[track_caller]
fn run(test: Test, cases: &[&str]) -> Option<Output> {
    let (release, ours) = (test.setup().release, test.setup().adapter == Adapter::Zeal);
    let output = test.run_program(program::cases(release), cases)?;
    assert_eq!(output.stdout.contains("Level-Zero V2 (zeal "), ours, "the wrong adapter ran\n{output}");
    for case in cases {
        assert!(output.stdout.contains(&format!("passed: {case}\n")), "{case} did not finish\n{output}");
    }
    Some(output)
}

#[track_caller]
fn run_header(header: &str) {
    let cases = header.lines().filter_map(|line| line.strip_prefix("CASE(")?.split(')').next());
    let cases: Vec<_> = cases.filter(|case| !APART.contains(case) && !ZEAL_ONLY.contains(case)).collect();
    assert!(!cases.is_empty(), "the header has no case");
    run(test(), &cases);
}

#[test]
fn memory() {
    run_header(include_str!("memory.hpp"));
}

#[test]
fn accessors() {
    run_header(include_str!("accessors.hpp"));
}

#[test]
fn kernels() {
    run_header(include_str!("kernels.hpp"));
}

#[test]
fn queues() {
    run_header(include_str!("queues.hpp"));
}

#[test]
fn events() {
    run_header(include_str!("events.hpp"));
}

#[test]
fn graphs() {
    run_header(include_str!("graphs.hpp"));
}

#[test]
fn a_graph_is_recorded_by_capturing_its_queues() {
    run(test().zeal_only().since(Release::V2026_2), &["natively_recorded_graph"]);
}

#[test]
fn interop() {
    run_header(include_str!("interop.hpp"));
}

#[test]
fn what_intels_adapter_gets_wrong() {
    run(test().zeal_only(), ZEAL_ONLY);
}

#[test]
fn static_objects_are_released_at_exit() {
    // These releases come after the loader has begun to close, so its leak checker misses them under any adapter.
    if let Some(output) = run(test().may_leak(), &["static_objects"]) {
        assert!(output.stdout.contains("static objects released"), "{output}");
    }
}

#[test]
fn kernels_print() {
    if let Some(output) = run(test().data(), &["device_printf", "device_stream"]) {
        for line in ["item 0 says 42\n", "item 1 says 42\n", "streamed 42\n"] {
            assert!(output.stdout.contains(line), "{output}");
        }
    }
}

#[test]
fn a_failed_assert_names_its_place_and_aborts() {
    if let Some(mut command) = test().data().command(program::cases(Release::current())) {
        let output = execute(command.arg("device_assert_fails"), TIMEOUT);
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output}");
        for words in ["kernels.hpp:", "global id: [3,0,0]", "past the limit"] {
            assert!(output.stderr.contains(words), "{output}");
        }
    }
}

#[test]
fn bad_spirv_is_a_build_failure_with_a_log() {
    const MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();
    const HEADER_BYTES: usize = 20;

    let original = program::cases(Release::current());
    let mut bytes = fs::read(&original).unwrap();
    let modules: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&MAGIC)).collect();
    for module in modules {
        // The first instruction gets an opcode that does not exist. That crashes Intel's GPU compiler, under
        // any adapter, so there it also gets a length of 0, which zeal refuses itself.
        let length = if test().setup().bed == Bed::Cpu { 2 } else { 0 };
        bytes[module + HEADER_BYTES..][..4].copy_from_slice(&[0xff, 0xff, length, 0]);
    }
    let damaged = artifacts::scratch("sycl").join(format!("damaged-{}", std::process::id()));
    artifacts::write_program(&damaged, &bytes);

    if let Some(mut command) = test().command(&damaged) {
        let output = execute(command.arg("smoke"), TIMEOUT);
        assert_eq!(output.status.code(), Some(1), "{output}");
        let log =
            output.stderr.split_once("Build program log for").and_then(|(_, rest)| rest.split_once(":\n"));
        assert!(log.is_some_and(|(_, log)| log.contains(char::is_alphabetic)), "{output}");
    }
    fs::remove_file(damaged).unwrap();
}

#[test]
fn with_no_driver_sycl_sees_no_device() {
    let test = test().zeal_only().bed(Bed::Cpu).env("ZE_ENABLE_ALT_DRIVERS", "/no/such/driver.so");
    assert_no_device(test);
}

#[test]
fn with_no_loader_sycl_sees_no_device() {
    assert_no_device(test().zeal_only().bed(Bed::Cpu).env("ZEL_LIBRARY_PATH", "/no/such/folder"));
}

fn assert_no_device(test: Test) {
    if let Some(mut command) = test.command(program::cases(Release::current())) {
        let output = execute(&mut command, TIMEOUT);
        assert_eq!(output.status.code(), Some(1), "{output}");
        assert!(output.stderr.contains("SYCL exception: No device of requested type"), "{output}");
    }
}

#[test]
fn the_sanitizers_own_calls_succeed_on_intels_driver() {
    let test = test().zeal_only().bed(Bed::Intel).only_if(Release::current() == Release::V2025_3, "2025.3");
    // The layer keeps a context until after the loader has counted.
    let test = test.may_leak().env("UR_LOG_LEVEL_ZERO", "level:error");
    let Some(output) = test.run_program(program::sanitized(), &["none"]) else { return };
    // These fail under any adapter: the layer asks for an optional variable, and frees its shadow memory twice.
    let expected = ["__AsanDeviceGlobalMetadata", "zeVirtualMemFree"];
    let errors: Vec<_> = output.stderr.lines().filter(|line| line.contains("ERROR")).collect();
    assert!(
        errors.len() == 2 && errors.iter().zip(expected).all(|(line, word)| line.contains(word)),
        "{output}"
    );
}

#[test]
fn zeal_info_finds_a_gpu_on_intels_driver() {
    // Under the driver's own dynamic linker, the command cannot tell where it is.
    let test = test().zeal_only().bed(Bed::Intel).env("ZEAL_LIBRARY_DIR", artifacts::cli().parent().unwrap());
    if let Some(output) = test.run_program(artifacts::cli(), &["info"]) {
        assert!(output.stdout.contains("[level_zero:0] Intel(R) Arc(TM) B580"), "{output}");
        assert!(output.stdout.contains("on   counter-based events"), "{output}");
    }
}
