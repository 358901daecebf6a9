//! Finds the libraries that are not zeal's: the Level Zero loader, the SYCL runtime and OpenCL.

use std::ffi::OsStr;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use level_zero::loader;

use crate::environment::inherited;
use crate::error::{Error, Result};
use crate::installation;
use crate::program::{Binary, Program};

/// The folders where a SYCL installation may be, likeliest first.
pub struct Places(Vec<PathBuf>);

/// A SYCL runtime.
pub struct Runtime {
    pub library: PathBuf,
    /// Intel builds each runtime with the compiler of its own release, which signs the file.
    pub release: Option<String>,
}

impl Places {
    pub fn new(program: Option<&Program>) -> Self {
        let mut folders = program.map(Program::library_folders).unwrap_or_default();
        folders.extend(inherited("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
        let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX", "CMPLR_ROOT"].into_iter().filter_map(inherited);
        folders.extend(prefixes.map(PathBuf::from).chain(installation::prefix()).map(|p| p.join("lib")));
        folders.extend(on_path("icpx".as_ref()).and_then(|icpx| lib_beside(&icpx.canonicalize().ok()?)));
        folders.extend(fetched_folders());
        Self(folders.into_iter().filter_map(|folder| path::absolute(folder).ok()).collect())
    }

    /// The folder to name in `ZEL_LIBRARY_PATH`. None if the dynamic linker finds a loader by itself.
    pub fn loader_folder(&self) -> Result<Option<PathBuf>> {
        if let Some(folder) = inherited(loader::FOLDER_VARIABLE) {
            return Path::new(&folder).join(loader::FILE_NAME).exists().then_some(None).ok_or_else(|| {
                Error::new(
                    format!(
                        "no Level Zero loader: {} is {folder:?}, which has no {}",
                        loader::FOLDER_VARIABLE,
                        loader::FILE_NAME
                    ),
                    "Correct the variable, or unset it.",
                )
            });
        }
        if crate::probe::linker_finds_loader() {
            return Ok(None);
        }
        self.0.iter().find(|folder| folder.join(loader::FILE_NAME).exists()).cloned().map(Some).ok_or_else(|| {
            Error::new(
                format!("no Level Zero loader: cannot find {}", loader::FILE_NAME),
                "Install the package libze1 (Debian, Ubuntu), oneapi-level-zero (Fedora) or level-zero (conda-forge),\n\
                 or name the loader's folder in ZEL_LIBRARY_PATH.",
            )
        })
    }

    pub fn runtime(&self) -> Option<Runtime> {
        let library = self.find(&["libsycl.so.9", "libsycl.so.8", "libsycl.so"])?;
        let release = Binary::open(&library).and_then(|mut binary| {
            let signatures = String::from_utf8_lossy(binary.section(".comment")?);
            Some(signatures.split_once("C++ Compiler ")?.1.split(' ').next()?.to_owned())
        });
        Some(Runtime { library, release })
    }

    /// Intel's OpenCL CPU runtime, on which the CPU device runs kernels.
    pub fn opencl(&self) -> Option<PathBuf> {
        self.find(&["libintelocl.so", "intel-ocl-cpu/libintelocl.so"])
    }

    fn find(&self, names: &[&str]) -> Option<PathBuf> {
        self.0.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|file| file.exists())
    }
}

pub fn on_path(name: &OsStr) -> Option<PathBuf> {
    // What `execvp` searches when there is no PATH.
    let folders = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// `PREFIX/lib`, for `PREFIX/bin/PROGRAM`.
pub fn lib_beside(program: &Path) -> Option<PathBuf> {
    Some(path::absolute(program).ok()?.ancestors().nth(2)?.join("lib"))
}

/// What `make demo` and `make test` fetched: the toolchain, then loaders from the newest down.
fn fetched_folders() -> Vec<PathBuf> {
    let user_cache =
        || inherited("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = inherited("ZEAL_CACHE").map(PathBuf::from).or_else(|| Some(user_cache()?.join("zeal")));
    let entries = cache.and_then(|cache| fs::read_dir(cache).ok()).into_iter().flatten().flatten();
    let mut ranked: Vec<_> = entries
        .filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let (kind, version) =
                name.split_once('-').filter(|(kind, _)| ["sycl", "loader"].contains(kind))?;
            let version: Option<Vec<u32>> = version.split('.').map(|part| part.parse().ok()).collect();
            Some((kind == "sycl", version?, entry.path().join("lib")))
        })
        .collect();
    ranked.sort();
    ranked.into_iter().rev().map(|(.., folder)| folder).collect()
}
