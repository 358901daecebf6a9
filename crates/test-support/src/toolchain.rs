//! Where Intel's tools and libraries are. `scripts/toolchain` fetches each on first use.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use crate::Release;

/// The oldest Level Zero loader that counts leaks and logs calls, and the newest.
pub const LOADERS: [&str; 2] = ["1.21.2", "1.33.1"];

/// The checkout's top folder.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}

/// The folder of everything fetched or compiled, which all checkouts share.
pub(crate) fn cache() -> PathBuf {
    // Each child of a test is told, which saves it starting the script.
    let told = env::var_os("ZEAL_CACHE").map(PathBuf::from).filter(|path| path.is_absolute());
    told.unwrap_or_else(|| locate(&["cache"]))
}

/// The prefix, with `lib/` and `include/`, of a SYCL runtime. That of 2025.3 has `bin/icpx` too.
pub fn runtime(release: Release) -> PathBuf {
    locate(&["runtime", release.name()])
}

/// The prefix of the UR loader of 2025.2, whose layout zeal does not serve.
pub fn unknown_ur() -> PathBuf {
    locate(&["unknown-ur"])
}

/// The library of Intel's OpenCL CPU runtime.
pub fn opencl() -> PathBuf {
    locate(&["opencl"])
}

/// The folder of a Level Zero loader: the given version, or the usual one.
pub fn loader(version: Option<&str>) -> PathBuf {
    locate(&["loader", version.unwrap_or_default()])
}

/// The folder of Intel's GPU driver, which also holds a loader and the C library that both need.
pub(crate) fn intel_driver() -> PathBuf {
    locate(&["intel-driver"])
}

/// The library of Intel's OpenCL driver for GPUs, which runs over the mock too.
pub fn intel_opencl() -> PathBuf {
    locate(&["intel-opencl"])
}

/// The Python of a virtual environment that has these packages, each with its version.
pub fn python(packages: &[&str]) -> PathBuf {
    locate(&[&["python"], packages].concat())
}

/// A Python that has llama.cpp with its SYCL back end, which needs the runtime of 2025.3.
pub fn llama_python() -> PathBuf {
    locate(&["llama"])
}

/// A Python that has JAX with its oneAPI plugin, which needs the runtime of 2025.3.
pub fn jax_python() -> PathBuf {
    locate(&["jax"])
}

/// The prefix, with `lib/` and `include/`, of the oneDNN that is built for the runtime of 2025.3.
pub fn onednn() -> PathBuf {
    locate(&["onednn"])
}

/// A small language model for llama.cpp, with weights of type `q4_0` or `f16`.
pub fn model(weights: &str) -> PathBuf {
    locate(&["model"]).join(format!("{weights}.gguf"))
}

/// A command that finds a release's SYCL runtime, a Level Zero loader and OpenCL, and nothing of zeal.
pub fn command(release: Release, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env("LD_LIBRARY_PATH", search_path([loader(None), runtime(release).join("lib")]));
    command.env("OCL_ICD_FILENAMES", opencl());
    command
}

pub(crate) fn search_path(folders: impl IntoIterator<Item = PathBuf>) -> std::ffi::OsString {
    env::join_paths(folders).expect("the dynamic linker cannot search a folder with a colon in its name")
}

fn locate(what: &[&str]) -> PathBuf {
    static FOUND: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let path = found.entry(what.join(" ")).or_insert_with_key(|name| {
        let output = Command::new(workspace().join("scripts/toolchain"))
            .args(what)
            .current_dir(workspace())
            .env_remove("LD_LIBRARY_PATH")
            .stderr(Stdio::inherit())
            .output()
            .expect("scripts/toolchain starts");
        assert!(output.status.success(), "`scripts/toolchain {name}` failed");
        String::from_utf8(output.stdout).expect("the path is UTF-8").trim_end().into()
    });
    path.clone()
}
