//! Real programs from the registries, installed and run as their users would. `make test-clients` runs them.
//!
//! A client is a module here, with the script that it runs beside it. It names its packages to
//! `toolchain::python`, which installs them on first use. CI runs the tests whose names begin with `quick`.

mod clusters;
mod dpnp;
mod jax;
mod libraries;
mod llama;
mod torch;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use test_support::{Adapter, Bed, DispatchLogs, Output, Release, Setup, artifacts, execute, toolchain};

/// A client compiles many kernels on its first run.
const TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// On a busy machine the usual bound would cut runs short, and decide how much is replayed.
const PATIENT: (&str, &str) = ("ZEAL_HOLD_US", "1000000");

/// `zeal run --device cpu OPTIONS -- PYTHON SCRIPT`, for a script of this folder.
fn on_cpu_device(release: Release, options: &[&str], python: &Path, script: &str) -> Command {
    let mut command = toolchain::command(release, artifacts::cli());
    // Packages such as oneDNN put their libraries beside the Python.
    let own = python.ancestors().nth(2).expect("a Python is in bin/").join("lib");
    let folders = [toolchain::loader(None), toolchain::runtime(release).join("lib"), own];
    command.env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
    command.args(["run", "--device", "cpu"]).args(options).arg("--").arg(python);
    command.arg(here(script));
    command.env("ZEAL_CPU_CACHE", artifacts::scratch("clients"));
    command
}

/// The same script on Intel's driver, where kernels do not execute.
fn on_intels_driver(release: Release, adapter: Adapter, python: &Path, script: &str) -> Command {
    let setup =
        Setup { bed: Bed::Intel, release, adapter, search: false, ..Setup::current() }.for_python(python);
    let mut command = setup.command_under(&[], python);
    command.arg(here(script));
    command
}

fn here(script: &str) -> PathBuf {
    toolchain::workspace().join("tests/clients").join(script)
}

/// Runs a command, which must succeed with no report of the referee.
#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = execute(command, TIMEOUT);
    output.assert_success();
    output
}

fn test_name() -> String {
    std::thread::current().name().expect("a test's thread has its name").replace("::", "-")
}

/// Like [`succeed`], and also gives the share of the launches that zeal replayed.
#[track_caller]
fn succeed_replaying(command: &mut Command) -> (Output, f64) {
    let file = artifacts::empty_scratch(&test_name()).join("stats.json");
    let output = succeed(command.env("ZEAL_SUBMIT", "auto").envs([PATIENT]).env("ZEAL_STATS_JSON", &file));
    let stats: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let count = |name: &str| stats[name].as_f64().unwrap();
    (output, count("launches_replayed") / count("launches"))
}

/// Asserts that a program on Intel's driver gives the GPU the same kernels under both adapters. Gives their number,
/// and the share that zeal replayed.
#[track_caller]
fn same_dispatches(program: impl Fn(Adapter) -> Command) -> (usize, f64) {
    let logs = DispatchLogs::new(&test_name());
    let preload = artifacts::scratch("clients").join(format!("allocations-{}.so", test_name()));
    let mut compiler = Command::new("g++");
    compiler.args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]).arg(here("allocations.cpp"));
    succeed(compiler.arg("-o").arg(&preload));
    let logged = |adapter| {
        let mut command = program(adapter);
        // oneDNN generates its kernels with Intel's OpenCL driver.
        command.env("OCL_ICD_FILENAMES", toolchain::intel_opencl());
        command.env("LD_PRELOAD", &preload).envs([logs.variable(adapter)]);
        command
    };
    let (_, replayed) = succeed_replaying(&mut logged(Adapter::Zeal));
    succeed(&mut logged(Adapter::IntelV2));
    let kernels = logs.assert_same().kernels;
    println!("{kernels} kernels agree, and {:.1}% of the launches were replayed", 100.0 * replayed);
    (kernels, replayed)
}
