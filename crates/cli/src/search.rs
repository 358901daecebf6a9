//! Finds the libraries that are not zeal's: the Level Zero loader, the SYCL runtime and OpenCL.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use level_zero::loader;

use crate::environment::inherited;
use crate::error::{Error, Result};
use crate::program::{Program, lib_beside, on_path};
use crate::runtime::Runtime;
use crate::{installation, links, probe};

const CXX: &str = "libstdc++.so.6";
const HOW_TO_GET_A_LOADER: &str = "\
Install level-zero (conda-forge), libze1 (Debian 13, Ubuntu 24.04 and later) or oneapi-level-zero (Fedora),
or name the loader's folder in ZEL_LIBRARY_PATH.";

/// Where a SYCL installation may be.
pub struct Places {
    /// The likeliest comes first.
    folders: Vec<PathBuf>,
    /// The SYCL runtime that the program itself links, which need not be in the likeliest folder.
    linked_sycl: Option<PathBuf>,
    loaded_cxx: Option<PathBuf>,
}

/// What it takes to have a Level Zero loader. Nothing, if the dynamic linker finds a usable one.
#[derive(Default)]
pub struct Loader {
    pub folder: Option<PathBuf>,
    /// The C++ library beside it, if the program's own is too old for it. A process has only one.
    pub preload: Option<PathBuf>,
}

impl Places {
    pub fn new(program: Option<&Program>) -> Self {
        let library_path: Vec<_> = inherited("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
        let linked_sycl = program.and_then(|program| program.linked_library("libsycl.so", &library_path));
        let mut folders = program.map(Program::library_folders).unwrap_or_default();
        folders.extend(library_path);
        let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX", "CMPLR_ROOT"].into_iter().filter_map(inherited);
        folders.extend(prefixes.map(PathBuf::from).chain(installation::prefix()).map(|p| p.join("lib")));
        folders.extend(on_path("icpx".as_ref()).and_then(|icpx| lib_beside(&icpx.canonicalize().ok()?)));
        folders.extend(fetched_folders());
        let folders = folders.into_iter().filter_map(|folder| path::absolute(folder).ok()).collect();
        Self { folders, linked_sycl, loaded_cxx: None }
    }

    /// For a program that is already running, and may have a C++ library.
    pub fn with_loaded_cxx(self, loaded_cxx: Option<PathBuf>) -> Self {
        Self { loaded_cxx, ..self }
    }

    /// The Level Zero loader that the user named, if any.
    pub fn named_loader(&self) -> Result<Option<Loader>> {
        let named = setting::variable(loader::FOLDER_VARIABLE).map(PathBuf::from);
        // That one is what an earlier `zeal env` settled for.
        let Some(folder) = named.filter(|folder| !installation::is_cpu_loader(folder)) else {
            return Ok(None);
        };
        let advice = format!("{} is {folder:?}. Correct it, or unset it.", loader::FOLDER_VARIABLE);
        self.loader_in(&folder).map(Some).map_err(|cause| Error::new(cause, advice))
    }

    /// A Level Zero loader that works in the program's process.
    pub fn any_loader(&self) -> Result<Loader> {
        // The system's may be too old, as that of Debian 12 is.
        let Err(cause) = probe::loader(None, &self.cxx()) else { return Ok(Loader::default()) };
        let mut folders = self.folders.iter().filter(|folder| folder.join(loader::FILE_NAME).exists());
        let usable = folders.find_map(|folder| self.loader_in(folder).ok());
        usable.ok_or_else(|| Error::new(cause, HOW_TO_GET_A_LOADER))
    }

    fn loader_in(&self, folder: &Path) -> std::result::Result<Loader, String> {
        let with = |preload| Loader { folder: Some(folder.into()), preload };
        let Err(cause) = probe::loader(Some(folder), &self.cxx()) else { return Ok(with(None)) };
        // `LD_PRELOAD` has no way to escape its separators.
        let can_preload = |cxx: &PathBuf| {
            self.loaded_cxx.is_none() && cxx.exists() && !cxx.to_string_lossy().contains([' ', ':'])
        };
        let newer = path::absolute(folder.join(CXX)).ok().filter(can_preload);
        newer.filter(|cxx| probe::loader(Some(folder), cxx).is_ok()).map(|cxx| with(Some(cxx))).ok_or(cause)
    }

    /// The C++ library that the program will have.
    fn cxx(&self) -> PathBuf {
        let beside_runtime = || self.sycl().map(|sycl| sycl.with_file_name(CXX)).filter(|cxx| cxx.exists());
        self.loaded_cxx.clone().or_else(beside_runtime).unwrap_or_else(|| CXX.into())
    }

    pub fn runtime(&self) -> Option<Runtime> {
        self.sycl().map(Runtime::at)
    }

    /// Intel's OpenCL CPU runtime, on which the CPU device runs kernels.
    pub fn opencl(&self) -> Option<PathBuf> {
        self.find(&["libintelocl.so", "intel-ocl-cpu/libintelocl.so"])
    }

    fn sycl(&self) -> Option<PathBuf> {
        self.linked_sycl.clone().or_else(|| self.find(&["libsycl.so.9", "libsycl.so.8", "libsycl.so"]))
    }

    fn find(&self, names: &[&str]) -> Option<PathBuf> {
        self.folders
            .iter()
            .flat_map(|folder| names.iter().map(|name| folder.join(name)))
            .find(|file| file.exists())
    }
}

/// What `make demo` and `make test` fetched: the toolchain, then loaders from the newest down.
fn fetched_folders() -> Vec<PathBuf> {
    let entries = links::cache().and_then(|cache| fs::read_dir(cache).ok()).into_iter().flatten().flatten();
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
