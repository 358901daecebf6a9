//! `zeal check`, from an installed wheel.

use serde_json::Value;

use crate::*;

fn check(release: Release) -> Command {
    let mut command = installed(release);
    command.args(["check", "--device", "cpu", "--timeout", "100"]);
    command.env("ZEAL_CPU_CACHE", artifacts::scratch("cpu"));
    command
}

fn failures(report: &Value) -> Vec<&str> {
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["result"] != "ok");
    failed.map(|check| check["name"].as_str().unwrap()).collect()
}

#[test]
fn a_sound_device_passes_and_the_report_has_versions_but_no_paths() {
    let output = check(Release::V2026_2).args(["--profile", "integrated"]).succeed();
    let versions =
        ["(integrated profile)", "Driver             1.", "loader  1.33.1", "runtime       2026.2."];
    assert_has(&output.stdout, &versions);
    assert_has(
        &output.stdout,
        &["ZEAL_CPU_CACHE=PATH", "of Intel's", "nothing about a GPU", "No check failed"],
    );
    assert_has(
        &output.stdout,
        &["ok        replay of repeated launches: ", "use of a core", "ends late by", "with no device"],
    );
    assert!(!output.stdout.contains('/') && output.stderr.is_empty(), "{output}");
}

#[test]
fn each_way_to_misbehave_fails_the_check_that_is_about_it() {
    for (fault, profile, name) in [
        ("waits", "battlemage", "order between queues"),
        ("staging", "battlemage", "pageable uploads"),
        ("flushes", "arc", "cache flushes at waits"),
        ("replays", "battlemage", "replay of repeated launches"),
    ] {
        let mut command = check(Release::V2026_2);
        command
            .args(["--json", "--profile", profile])
            .envs([("ZEAL_CPU_BREAK", fault), ("ZEAL_CPU_SHUFFLE", "1")]);
        let report = json(&command.fail(1, &["does not work correctly"]));
        assert!(failures(&report).contains(&name) && report["passed"] == false, "{fault}: {report:#}");
    }
}

#[test]
fn it_needs_no_sycl_runtime_and_no_loader() {
    let mut command = bare(wheel::prefix().join("bin/zeal"));
    command.env("OCL_ICD_FILENAMES", toolchain::opencl()).env("ZEAL_CPU_CACHE", artifacts::scratch("cpu"));
    command.args(["check", "--device", "cpu", "--timeout", "100"]);
    let output = command.env("ZEAL_SUBMIT", "direct").succeed();
    assert_has(&output.stdout, &["untested  replay of repeated launches: none was replayed"]);
    assert_has(&output.stdout, &["Intel's adapter was not measured: no SYCL runtime", "No check failed"]);
}

#[test]
fn a_driver_that_hangs_ends_the_check() {
    // Opening a pipe that nobody writes never returns.
    let driver = empty_folder("hanging").join("libintelocl.so");
    Command::new("mkfifo").arg(&driver).succeed();
    let mut command = installed(Release::V2026_2);
    command.args(["check", "--device", "cpu", "--timeout", "1"]).env("OCL_ICD_FILENAMES", driver);
    command.fail(1, &["had not ended after 1 s"]);
}

#[test]
fn on_intels_driver_every_call_works_and_the_mocks_missing_results_are_noticed() {
    for release in [Release::V2025_3, Release::V2026_2] {
        let mut command = on_intels_driver(release, wheel::prefix().join("bin/zeal"));
        let report =
            json(&command.args(["check", "--device", "gpu", "--timeout", "100", "--json"]).fail(1, &[]));
        assert_has(report["device"]["name"].as_str().unwrap(), &["Intel"]);
        for check in report["checks"].as_array().unwrap() {
            assert_has(check["detail"].as_str().unwrap(), &["values are wrong"]);
        }
        for side in ["zeal", "intel"] {
            assert!(report["launch_microseconds"][side]["repeated"].is_f64(), "{report:#}");
            let wait = &report["wait"][side];
            assert!(wait["cpu_share"].is_f64() && wait["late_microseconds"].is_f64(), "{report:#}");
        }
    }
}

#[test]
fn the_committed_kernel_is_that_of_its_source() {
    let (folder, made) =
        (toolchain::workspace().join("crates/cli/src/check"), empty_folder("kernel").join("made"));
    Command::new(folder.join("regenerate.sh")).arg(&made).succeed();
    assert_eq!(fs::read(made).unwrap(), fs::read(folder.join("affine.spv")).unwrap());
}
