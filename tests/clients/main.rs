//! Real programs from the registries, installed and run as their users would. `make test-clients` runs them.
//!
//! A client is a module here, with the script that it runs beside it. It names its packages to
//! `toolchain::python`, which installs them on first use. CI runs the tests whose names begin with `quick`.

mod clusters;
mod dpnp;
mod libraries;
mod llama;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use test_support::{Adapter, Bed, Output, Release, Setup, artifacts, execute, toolchain};

/// A client compiles many kernels on its first run.
const TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// `zeal run --device cpu OPTIONS -- PYTHON SCRIPT`, for a script of this folder.
fn on_cpu_device(release: Release, options: &[&str], python: &Path, script: &str) -> Command {
    let mut command = toolchain::command(release, artifacts::cli());
    command.args(["run", "--device", "cpu"]).args(options).arg("--").arg(python);
    command.arg(here(script));
    command.env("ZEAL_CPU_CACHE", artifacts::scratch("clients"));
    command
}

/// The same script on Intel's driver, where kernels do not execute.
fn on_intels_driver(release: Release, adapter: Adapter, python: &Path, script: &str) -> Command {
    let setup = Setup { bed: Bed::Intel, release, adapter, search: false, ..Setup::current() };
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
