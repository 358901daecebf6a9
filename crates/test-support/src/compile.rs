//! Compiles SYCL programs and test kernels, once for each content.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Release;
use crate::toolchain::{self, workspace};

const IMAGE_SHIM: &str = "crates/test-support/image_shim.cpp";

/// Builds a SYCL program for a release. Paths are relative to the checkout; `flags` go to `icpx`.
///
/// The program has no run path: start it with [`Test::run_program`](crate::Test::run_program) or
/// [`toolchain::command`].
pub fn sycl_program(release: Release, sources: &[&str], flags: &[&str]) -> PathBuf {
    // A program runs on later runtimes of the same major version. 2026.2 gets its own build all the
    // same, because its headers submit by a shorter route.
    let headers = if release == Release::V2026_1 { Release::V2026_0 } else { release };
    let shim = (headers != Release::V2025_3).then_some(IMAGE_SHIM);
    let mut texts = BTreeMap::new();
    for source in sources.iter().copied().chain(shim) {
        read_with_includes(Path::new(source), &mut texts);
    }
    let stem = Path::new(sources[0]).file_stem().expect("a source has a name").to_string_lossy();
    cached(&format!("{stem}-{}", headers.name()), (&texts, flags), |output| {
        let mut icpx = compiler("icpx");
        icpx.arg("-fsycl").args(sources).args(flags).arg("-o").arg(output);
        if let Some(shim) = shim {
            let runtime = toolchain::runtime(headers);
            icpx.arg(shim).arg("-isystem").arg(runtime.join("include"));
            icpx.arg("-nolibsycl").arg(runtime.join("lib/libsycl.so.9"));
            icpx.arg(format!("-Wl,-rpath-link,{}", runtime.join("lib").display()));
            icpx.arg("-Wl,--wrap=__sycl_register_lib,--wrap=__sycl_unregister_lib");
        }
        finish(icpx);
    })
}

/// Builds a SYCL program for 2025.3 that uses [oneDNN](toolchain::onednn), whose `lib/` it then has to find.
pub fn onednn_program(sources: &[&str], flags: &[&str]) -> PathBuf {
    let [headers, libraries] = [("-isystem", "include"), ("-L", "lib")]
        .map(|(flag, folder)| format!("{flag}{}", toolchain::onednn().join(folder).display()));
    // What oneDNN itself needs is in the runtime's folder.
    let onednn = [&headers, &libraries, "-ldnnl", "-Wl,--allow-shlib-undefined"];
    sycl_program(Release::V2025_3, sources, &[flags, &onednn].concat())
}

/// Compiles OpenCL C 3.0 to SPIR-V, in a fraction of a second.
pub fn spirv(source: &str) -> Vec<u8> {
    let module = cached("kernels", source, |output| {
        let (text, bitcode) = (output.with_extension("cl"), output.with_extension("bc"));
        fs::write(&text, source).expect("the cache is writable");
        let mut icx = compiler("icx");
        icx.args(["--no-default-config", "-target", "spir64", "-cl-std=CL3.0", "-O2", "-emit-llvm", "-c"]);
        icx.args(["-Wall", "-Werror", "-x", "cl"]).arg(&text).arg("-o").arg(&bitcode);
        finish(icx);
        let mut translator = compiler("compiler/llvm-spirv");
        translator.arg(&bitcode).arg("-o").arg(output);
        finish(translator);
    });
    fs::read(module).expect("the cache is readable")
}

/// The file in the cache for `key`, which `make` writes if no process has yet.
fn cached(name: &str, key: impl Hash, make: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let folder = toolchain::cache().join(format!("compiled/{name}-{:016x}", hasher.finish()));
    let file = folder.join(name);
    if !file.exists() {
        fs::create_dir_all(&folder).expect("the cache is writable");
        let lock = File::open(&folder).expect("the cache is readable");
        // SAFETY: the descriptor is open until `lock` is dropped, which also unlocks it.
        assert_eq!(unsafe { libc::flock(lock.as_raw_fd(), libc::LOCK_EX) }, 0, "cannot lock the cache");
        if !file.exists() {
            let partial = folder.join("partial");
            make(&partial);
            fs::rename(partial, &file).expect("the cache is writable");
        }
    }
    file
}

fn read_with_includes(path: &Path, texts: &mut BTreeMap<PathBuf, String>) {
    let full = workspace().join(path).canonicalize().unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    let name = full.strip_prefix(workspace()).unwrap_or(&full);
    let text = fs::read_to_string(&full).expect("a source is text");
    if texts.insert(name.to_owned(), text.clone()).is_none() {
        for header in text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next()) {
            read_with_includes(&full.with_file_name(header), texts);
        }
    }
}

fn compiler(tool: &str) -> Command {
    let mut command = Command::new(toolchain::runtime(Release::V2025_3).join("bin").join(tool));
    command.current_dir(workspace()).env_remove("LD_LIBRARY_PATH");
    command
}

fn finish(mut command: Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}
