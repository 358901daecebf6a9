//! The `zeal` command, as its users run it. These tests choose their own configuration.

mod diagnostics;
mod examples;
mod info;
mod installation;
#[path = "../sycl/program.rs"]
mod program;
mod run;
mod timeline;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use test_support::{Output, Release, artifacts, execute, toolchain};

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

/// A command whose environment has only `PATH`, and a cache with nothing in it.
fn bare(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", "/usr/bin:/bin").env("ZEAL_CACHE", "/no/such/folder");
    command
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
