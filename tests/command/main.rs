//! The `zeal` command, as its users run it. These tests choose their own configuration.

mod absence;
mod check;
mod compare;
mod diagnostics;
mod examples;
mod info;
mod installation;
#[path = "../sycl/program.rs"]
mod program;
mod ranks;
mod run;
mod stats;
mod timeline;
mod values;
mod wheel;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use test_support::{Bed, Output, Release, Setup, artifacts, execute, toolchain};

/// The release that has a compiler, `sycl-ls`, `sycl-trace` and a sanitizer that works.
const WITH_TOOLS: Release = Release::V2025_3;
/// Hides the machine's own drivers, so that a test of having no GPU also passes beside one.
const NO_DRIVER: (&str, &str) = ("ZE_ENABLE_ALT_DRIVERS", "/no/such/driver.so");

/// The command, where a user has set up a SYCL runtime.
fn zeal(release: Release) -> Command {
    toolchain::command(release, artifacts::cli())
}

/// `zeal run --device cpu OPTIONS -- PROGRAM`
fn zeal_run(release: Release, options: &[&str], program: impl AsRef<OsStr>) -> Command {
    let mut command = zeal(release);
    command.args(["run", "--device", "cpu"]).args(options).arg("--").arg(program);
    command
}

/// A command whose environment has only `PATH`, and a cache that cannot exist.
fn bare(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", "/usr/bin:/bin").env("ZEAL_CACHE", "/dev/null/cache");
    command
}

/// The command of the installed wheel, with the SYCL runtime of a release.
fn installed(release: Release) -> Command {
    toolchain::command(release, wheel::prefix().join("bin/zeal"))
}

/// `zeal run --device cpu OPTIONS -- PROGRAM`, from the installed wheel.
fn installed_run(release: Release, options: &[&str], program: impl AsRef<OsStr>) -> Command {
    let mut command = installed(release);
    command.args(["run", "--device", "cpu"]).args(options).arg("--").arg(program);
    command.env("ZEAL_CPU_CACHE", artifacts::scratch("cpu"));
    command
}

/// What starts `program` on Intel's driver over the mock, with no adapter chosen.
fn on_intels_driver(release: Release, program: impl AsRef<Path>) -> Command {
    let setup = Setup { bed: Bed::Intel, release, ..Setup::current() };
    let mut command = setup.command_under(&[], program);
    command.env_remove("UR_ADAPTERS_FORCE_LOAD").env_remove("SYCL_UR_USE_LEVEL_ZERO_V2");
    // The driver needs its own dynamic linker, which the command would take for its own file.
    command.env("ZEAL_LIBRARY_DIR", wheel::prefix().join("lib/zeal"));
    command
}

/// The program of `habits.cpp`, for [`WITH_TOOLS`].
fn habits() -> PathBuf {
    let flags = ["-O0", "-Wall", "-Werror", "-Wno-deprecated-declarations"];
    test_support::compile::sycl_program(WITH_TOOLS, &["tests/command/habits.cpp"], &flags)
}

fn json(output: &Output) -> serde_json::Value {
    output.stdout.parse().unwrap_or_else(|_| panic!("expected JSON\n{output}"))
}

fn tool(name: &str) -> PathBuf {
    toolchain::runtime(WITH_TOOLS).join("bin").join(name)
}

fn empty_folder(name: &str) -> PathBuf {
    artifacts::empty_scratch(&format!("command/{name}"))
}

trait Run {
    fn finish(&mut self) -> Output;

    #[track_caller]
    fn succeed(&mut self) -> Output {
        let output = self.finish();
        output.assert_success();
        output
    }

    /// Checks the exit status, and that stderr has each of `words`.
    #[track_caller]
    fn fail(&mut self, status: i32, words: &[&str]) -> Output {
        let output = self.finish();
        assert_eq!(output.status.code(), Some(status), "{output}");
        assert_has(&output.stderr, words);
        output
    }
}

impl Run for Command {
    fn finish(&mut self) -> Output {
        execute(self, Duration::from_secs(120))
    }
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "expected {word:?} in:\n{text}");
    }
}
