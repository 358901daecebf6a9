//! scikit-learn-intelex and oneDNN.

use std::process::Command;

use serde_json::{Value, json};
use test_support::{Adapter, Bed, Profile, Release, Setup, artifacts, execute, toolchain};

use crate::{TIMEOUT, here, on_cpu_device, succeed};

const RELEASE: Release = Release::V2026_2;

fn onednn(bed: Bed, adapter: Adapter, profile: Profile) -> Command {
    let root = toolchain::python(&["onednn-devel==2026.1.0"]).ancestors().nth(2).unwrap().to_owned();
    let program = artifacts::scratch("clients").join(format!("onednn-{}-{}", bed.name(), profile.name()));
    let mut compiler = Command::new("g++");
    compiler
        .args(["-Wall", "-Wextra", "-Werror", "-isystem"])
        .arg(root.join("include"))
        .arg(here("onednn.cpp"));
    compiler
        .arg(root.join("lib/libdnnl.so.3"))
        .args(["-Wl,--disable-new-dtags", "-Xlinker", "-rpath", "-Xlinker"])
        .arg(root.join("lib"));
    succeed(compiler.arg("-o").arg(&program));
    Setup { bed, release: RELEASE, adapter, profile, search: false, ..Setup::current() }
        .command_under(&[], program)
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn scikit_learn_intelex_gives_numpys_answers_shuffled_or_not() {
    let python = toolchain::python(&["scikit-learn-intelex-gpu==2026.2.0", "dpnp==0.20.0"]);
    for options in [&[][..], &["--shuffle", "1"]] {
        let output = succeed(&mut on_cpu_device(RELEASE, options, &python, "sklearnex_checks.py"));
        let report: Value =
            serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("{error}\n{output}"));
        assert_eq!(report["checks"], json!({ "regression": true, "components": true, "clusters": true }));
    }
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn onednns_cpu_engine_is_right_with_the_cpu_profile() {
    let output = succeed(onednn(Bed::Cpu, Adapter::Zeal, Profile::Cpu).arg("cpu"));
    assert_eq!(output.stdout, "50 steps, 0 values wrong\n");
}

/// It wants a GPU that it can generate code for.
#[test]
#[ignore = "installs packages: make test-clients"]
fn onednns_gpu_engine_refuses_the_cpu_device_as_with_intels_adapter() {
    for adapter in [Adapter::Zeal, Adapter::IntelV2] {
        let output =
            execute(onednn(Bed::Cpu, adapter, Profile::Battlemage).env("ONEDNN_VERBOSE", "error"), TIMEOUT);
        assert!(
            output.stdout.contains("invalid gpu device") && output.stderr.contains("oneDNN failed"),
            "{output}"
        );
    }
}

/// Its values are wrong there, because no kernel executes.
#[test]
#[ignore = "installs packages: make test-clients"]
fn onednns_gpu_engine_runs_on_intels_driver_as_with_intels_adapter() {
    let [ours, theirs] = [Adapter::Zeal, Adapter::IntelV2].map(|adapter| {
        let mut program = onednn(Bed::Intel, adapter, Profile::Battlemage);
        succeed(program.env("OCL_ICD_FILENAMES", toolchain::intel_opencl()).env("ZEAL_STATS", "1"))
    });
    assert!(ours.stdout.starts_with("50 steps") && theirs.stdout.starts_with("50 steps"), "{ours}\n{theirs}");
    assert!(ours.stderr.contains("(100 launches"), "{ours}");
}
