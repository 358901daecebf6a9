//! The loader library itself: where it is, its version, and its debugging switches.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, mem};

use level_zero_sys::*;

use crate::api::Api;

pub const FILE_NAME: &str = "libze_loader.so.1";
/// Names the loader's folder where the dynamic linker would not find it. Intel's adapters read it too.
pub const FOLDER_VARIABLE: &str = "ZEL_LIBRARY_PATH";

/// What to give `dlopen`.
pub(crate) fn name() -> PathBuf {
    Path::new(&env::var_os(FOLDER_VARIABLE).unwrap_or_default()).join(FILE_NAME)
}

/// The file that was loaded.
pub fn path() -> Option<PathBuf> {
    let function = Api::load().ok()?.zeInit?;
    // SAFETY: `Dl_info` is plain data, and its name lives as long as the loader, which is for ever.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        (libc::dladdr(function as *const _, &mut found) != 0)
            .then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

/// The loader's release, such as `[1, 33, 1]`. An old loader tells it only once it has started.
pub fn version() -> Option<[i32; 3]> {
    let api = Api::load().ok()?;
    let (mut loader, mut count) = (zel_component_version_t::default(), 1);
    // SAFETY: there is room for one component, and the loader lists itself first.
    unsafe {
        call!(api, zelGetLoaderVersion(&mut loader))
            .or_else(|_| call!(api, zelLoaderGetVersions(&mut count, &mut loader)))
            .ok()?;
    }
    let zel_version_t { major, minor, patch } = loader.component_lib_version;
    (major != 0).then_some([major, minor, patch])
}

/// Something that the loader's validation layer can do for every caller in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Leaks,
    Log,
    Validate,
}

impl Switch {
    /// The variables that turn it on, if they are set before the process first calls `zeInit`.
    pub fn variables(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let own: &[_] = match self {
            Self::Leaks => &[("ZEL_ENABLE_BASIC_LEAK_CHECKER", "1")],
            Self::Log => &[
                ("ZEL_ENABLE_LOADER_LOGGING", "1"),
                ("ZEL_LOADER_LOGGING_LEVEL", "trace"),
                ("ZEL_LOADER_LOG_CONSOLE", "1"),
                ("ZEL_LOADER_LOGGING_ENABLE_SUCCESS_PRINT", "1"),
            ],
            Self::Validate => &[("ZE_ENABLE_PARAMETER_VALIDATION", "1")],
        };
        own.iter().copied().chain([("ZE_ENABLE_VALIDATION_LAYER", "1")])
    }
}
