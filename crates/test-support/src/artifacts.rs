//! The workspace's own libraries and command, built on first use in the profile of the running test.
//!
//! `cargo test` builds only what a test links, and these are opened or started at run time. A build
//! that fails poisons its `LazyLock`, so the first test shows the error and the others fail at once.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::toolchain::workspace;

/// The adapter: the file that `ZEAL_TEST_LIBRARY` names, or else this checkout's.
pub fn adapter() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        named_by("ZEAL_TEST_LIBRARY").unwrap_or_else(|| library("libur_adapter_level_zero_v2.so"))
    });
    &PATH
}

/// A folder that holds only the adapter, under the name that the UR loader searches for.
pub(crate) fn adapter_folder() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = scratch("adapter");
        let link = folder.join("libur_adapter_level_zero_v2.so.0");
        // A checkout that was moved or copied has a link to the old one's adapter.
        if link.read_link().is_ok_and(|to| to != adapter()) {
            _ = fs::remove_file(&link);
        }
        let made = std::os::unix::fs::symlink(adapter(), &link);
        assert!(link.exists(), "cannot make {}: {made:?}", link.display());
        folder
    });
    &PATH
}

/// The CPU device.
pub fn cpu_device() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| library("libzeal_cpu.so"));
    &PATH
}

/// The mock kernel driver that goes under Intel's GPU driver.
pub(crate) fn mock_xe() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| library("libmock_xe.so"));
    &PATH
}

/// The `zeal` command, with its libraries beside it.
pub fn cli() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        adapter();
        build("--bins").join("zeal")
    });
    &PATH
}

/// A folder under `target/` for files that tests make.
pub fn scratch(name: &str) -> PathBuf {
    let folder = profile_folder().join("test-support").join(name);
    fs::create_dir_all(&folder).expect("target/ is writable");
    folder
}

/// The same, without what an earlier run left there.
pub fn empty_scratch(name: &str) -> PathBuf {
    fs::remove_dir_all(scratch(name)).expect("target/ is writable");
    scratch(name)
}

/// Writes an executable file. Another process does so, because a child that another thread is just
/// starting would hold this one's descriptor, and the file could not be run meanwhile.
pub fn write_program(path: &Path, contents: &[u8]) {
    let staged = path.with_extension("staged");
    fs::write(&staged, contents).expect("target/ is writable");
    let installed = Command::new("install").arg(&staged).arg(path).status();
    assert!(installed.is_ok_and(|status| status.success()), "cannot write {}", path.display());
    fs::remove_file(staged).expect("target/ is writable");
}

/// The running test or benchmark. On Intel's driver, the kernel would name the dynamic linker instead.
pub fn this_program() -> PathBuf {
    let name = env::args_os().next().expect("a program has a name");
    fs::canonicalize(name).or_else(|_| env::current_exe()).expect("the running program exists")
}

fn profile_folder() -> PathBuf {
    this_program().ancestors().nth(2).expect("tests run from target/PROFILE/deps").to_owned()
}

/// The path that a variable gives, from the checkout's top folder.
fn named_by(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).filter(|path| !path.is_empty())?;
    let found = workspace().join(&path).canonicalize();
    Some(found.unwrap_or_else(|error| panic!("{variable}={}: {error}", path.display())))
}

fn library(file: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| named_by("ZEAL_TEST_BUILT").unwrap_or_else(|| build("--lib")));
    FOLDER.join(file)
}

/// Builds one kind of target in the whole workspace, and gives the folder that holds them.
///
/// A shared library has one file name whatever the features of its dependencies, so each build that chose other
/// features would build it again. This one chooses those of `cargo test --workspace`: `--examples` selects no
/// target, but makes cargo count the development dependencies.
fn build(targets: &str) -> PathBuf {
    let folder = profile_folder();
    let profile = folder.file_name().and_then(|name| name.to_str()).expect("a profile has a name");
    let output = Command::new(env!("CARGO"))
        .current_dir(workspace())
        .args(["build", "--workspace", targets, "--examples"])
        .args(["--profile", if profile == "debug" { "dev" } else { profile }, "--target-dir"])
        .arg(folder.parent().expect("profiles are in target/"))
        .output()
        .expect("cargo starts");
    assert!(
        output.status.success(),
        "cannot build the workspace:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    folder
}
