//! dpnp and oneMKL give NumPy's answers on the CPU device, or say why they cannot.

use std::process::Command;

use serde_json::Value;
use test_support::{Release, execute, toolchain};

use crate::{TIMEOUT, on_cpu_device, succeed};

fn dpnp(checks: &[&str]) -> Command {
    let python = toolchain::python(&["dpnp==0.20.0"]);
    let mut command = on_cpu_device(Release::V2026_2, &[], &python, "dpnp_checks.py");
    command.args(checks);
    command
}

/// Asserts that each check was right on zeal's device, and gives whether that passed for a GPU.
#[track_caller]
fn is_right_on_a_gpu(command: &mut Command) -> bool {
    let output = succeed(command);
    let report: Value =
        serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}\n{output}"));
    assert!(report["device"].as_str().is_some_and(|name| name.starts_with("zeal CPU device")), "{output}");
    let checks = report["checks"].as_object().expect("the script lists its checks");
    assert!(!checks.is_empty() && checks.values().all(|check| check["right"] == true), "{output}");
    report["is_gpu"] == true
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn quick_transforms_linear_algebra_and_random_numbers_are_right_on_a_device_that_is_a_gpu() {
    assert!(is_right_on_a_gpu(&mut dpnp(&[])));
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn they_are_right_under_shuffling_and_with_the_cpu_profile() {
    assert!(is_right_on_a_gpu(dpnp(&[]).env("ZEAL_CPU_SHUFFLE", "1")));
    assert!(!is_right_on_a_gpu(dpnp(&[]).env("ZEAL_CPU_PROFILE", "cpu")));
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn onemkls_code_for_gpus_fails_with_the_cause_and_the_way_round() {
    for (check, cause) in [("cholesky", "oneMKL's Cholesky for GPUs"), ("fft", "oneMKL's FFT for GPUs")] {
        let output = execute(dpnp(&[check]).env("ZEAL_CPU_ONEMKL", "gpu"), TIMEOUT);
        let explains = |line: &str| line.contains(cause) && line.contains("--profile cpu");
        assert!(output.stdout.is_empty() && output.stderr.lines().any(explains), "{output}");
    }
}
