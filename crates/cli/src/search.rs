//! Finds the libraries that are not zeal's: the Level Zero loader, the SYCL runtime and OpenCL.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use level_zero::loader;

use crate::environment::inherited;
use crate::error::{Error, Result};
use crate::program::{Binary, Program, lib_beside, on_path};
use crate::{installation, probe};

const CXX: &str = "libstdc++.so.6";
const HOW_TO_GET_A_LOADER: &str = "\
Install the package libze1 (Debian, Ubuntu), oneapi-level-zero (Fedora) or level-zero (conda-forge),
or name the loader's folder in ZEL_LIBRARY_PATH.";

/// The folders where a SYCL installation may be, likeliest first.
pub struct Places(Vec<PathBuf>);

/// A SYCL runtime.
pub struct Runtime {
    pub library: PathBuf,
    /// Intel builds each runtime with the compiler of its own release, which signs the file.
    pub release: Option<String>,
}

/// What it takes to have a Level Zero loader. Nothing, if the dynamic linker finds a usable one.
#[derive(Default)]
pub struct Loader {
    pub folder: Option<PathBuf>,
    /// The C++ library beside it, if the program's own is too old for it. A process has only one.
    pub preload: Option<PathBuf>,
}

impl Loader {
    fn try_in(folder: &Path, cxx: &Path) -> std::result::Result<Self, String> {
        let with = |preload| Self { folder: Some(folder.into()), preload };
        let Err(cause) = probe::loader(Some(folder), cxx) else { return Ok(with(None)) };
        // `LD_PRELOAD` has no way to escape its separators.
        let can_preload = |cxx: &PathBuf| cxx.exists() && !cxx.to_string_lossy().contains([' ', ':']);
        let newer = path::absolute(folder.join(CXX)).ok().filter(can_preload);
        newer.filter(|cxx| probe::loader(Some(folder), cxx).is_ok()).map(|cxx| with(Some(cxx))).ok_or(cause)
    }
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

    /// A Level Zero loader that works in the program's process.
    pub fn loader(&self) -> Result<Loader> {
        let own = self.sycl().map(|sycl| sycl.with_file_name(CXX)).filter(|cxx| cxx.exists());
        let cxx = own.unwrap_or_else(|| CXX.into());
        if let Some(folder) = inherited(loader::FOLDER_VARIABLE) {
            let advice = format!("{} is {folder:?}. Correct it, or unset it.", loader::FOLDER_VARIABLE);
            return Loader::try_in(folder.as_ref(), &cxx).map_err(|cause| Error::new(cause, advice));
        }
        // The system's may be too old, as that of Debian 12 is.
        let Err(cause) = probe::loader(None, &cxx) else { return Ok(Loader::default()) };
        let mut folders = self.0.iter().filter(|folder| folder.join(loader::FILE_NAME).exists());
        let usable = folders.find_map(|folder| Loader::try_in(folder, &cxx).ok());
        usable.ok_or_else(|| Error::new(cause, HOW_TO_GET_A_LOADER))
    }

    pub fn runtime(&self) -> Option<Runtime> {
        let library = self.sycl()?;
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

    fn sycl(&self) -> Option<PathBuf> {
        self.find(&["libsycl.so.9", "libsycl.so.8", "libsycl.so"])
    }

    fn find(&self, names: &[&str]) -> Option<PathBuf> {
        self.0.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|file| file.exists())
    }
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
