//! The loader library itself: where it is, its version, and its debugging switches.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, mem, ptr};

use level_zero_sys::*;
use libloading::os::unix::{Library, RTLD_LAZY};

use crate::Version;
use crate::api::Api;
use crate::descriptor::text;

pub const FILE_NAME: &str = "libze_loader.so.1";
/// Names the loader's folder where the dynamic linker would not find it. Intel's adapters read it too.
pub const FOLDER_VARIABLE: &str = "ZEL_LIBRARY_PATH";
pub const VALIDATION_VARIABLE: &str = "ZE_ENABLE_VALIDATION_LAYER";

static WAS_PRESENT: AtomicBool = AtomicBool::new(false);

impl Api {
    /// Opens the loader, which then stays loaded: releases arrive until the process ends.
    pub fn load() -> Result<&'static Self, &'static str> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        let loaded = API.get_or_init(|| {
            let library: &Library = Box::leak(Box::new(open().map_err(|error| error.to_string())?));
            // SAFETY: each symbol is read as an address, and the loader exports it as the headers declare.
            Ok(unsafe {
                Self::resolve(|name| library.get(name.to_bytes_with_nul()).map_or(ptr::null_mut(), |s| *s))
            })
        });
        loaded.as_ref().map_err(String::as_str)
    }
}

fn open() -> Result<Library, libloading::Error> {
    // SAFETY: the loader's initialisers have no requirements.
    let open =
        |folder: &Path, flags| unsafe { Library::open(Some(folder.join(FILE_NAME)), RTLD_LAZY | flags) };
    let anywhere = Path::new("");
    // A second copy would not know the handles that the program has from the first.
    if let Ok(library) = open(anywhere, libc::RTLD_NOLOAD) {
        WAS_PRESENT.store(true, Relaxed);
        return Ok(library);
    }
    match setting::variable(FOLDER_VARIABLE) {
        Some(folder) => open(folder.as_ref(), 0),
        None => open(anywhere, 0)
            .or_else(|error| runtime_folder().and_then(|folder| open(&folder, 0).ok()).ok_or(error)),
    }
}

/// The folder of the program's SYCL runtime. Intel's adapters live there, and find a loader beside them.
fn runtime_folder() -> Option<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps.lines().find(|line| line.contains("/libur_loader.so") || line.contains("/libsycl.so"))?;
    Path::new(&line[line.find('/')?..]).parent().map(Path::to_owned)
}

/// Whether the process had the loader before we asked for it, and so may have started it.
pub fn was_present() -> bool {
    WAS_PRESENT.load(Relaxed)
}

/// Why the loader is too old to use, if it is: it lacks the newest call for which there is no fallback.
pub fn refusal() -> Option<&'static str> {
    Api::load().ok()?.zeCommandListHostSynchronize.is_none().then_some(
        "the Level Zero loader is too old: it lacks zeCommandListHostSynchronize. Install 1.21.2 or later",
    )
}

/// Says so if there is no loader, or it is too old. This does not start Level Zero.
pub fn check() -> Result<(), String> {
    Api::load().map_err(|cause| format!("no Level Zero loader: {cause}"))?;
    Ok(refusal().map_or(Ok(()), Err)?)
}

/// Why the loader that the user named cannot be opened, if it cannot.
pub fn named_but_unusable() -> Option<&'static str> {
    setting::variable(FOLDER_VARIABLE).and(Api::load().err())
}

/// Whether Level Zero was started with the validation layer, which every [`Switch`] needs.
pub fn is_validating() -> bool {
    // The loader, its two layers, and room to spare.
    let mut components = [zel_component_version_t::default(); 8];
    let mut count = components.len();
    let Ok(api) = Api::load() else { return false };
    // SAFETY: the array has room for `count` components.
    unsafe { call!(api, zelLoaderGetVersions(&mut count, components.as_mut_ptr())) }.is_ok()
        && components
            .iter()
            .any(|component| text(component.component_name.map(|c| c as u8)) == "validation layer")
}

/// Whether the validation layer stands in for a function that was found by name. Only newer ones do.
pub(crate) fn validates(function: *const c_void) -> bool {
    file_of(function).is_some_and(|file| file.to_string_lossy().contains("libze_validation_layer"))
}

/// The file that was loaded.
pub fn path() -> Option<PathBuf> {
    file_of(Api::load().ok()?.zeInit? as _)
}

/// The library that holds `address`, which is in the loader or in a driver.
pub(crate) fn file_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is plain data, and its name lives as long as the library, which is for ever.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut found) != 0)
            .then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}

/// The loader's release, such as 1.33.1. An old loader tells it only once it has started.
pub fn version() -> Option<Version> {
    let api = Api::load().ok()?;
    let (mut loader, mut count) = (zel_component_version_t::default(), 1);
    // SAFETY: there is room for one component, and the loader lists itself first.
    unsafe {
        call!(api, zelGetLoaderVersion(&mut loader))
            .or_else(|_| call!(api, zelLoaderGetVersions(&mut count, &mut loader)))
            .ok()?;
    }
    let zel_version_t { major, minor, patch } = loader.component_lib_version;
    (major != 0).then_some(Version([major, minor, patch].map(|part| part as u32)))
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
        own.iter().copied().chain([(VALIDATION_VARIABLE, "1")])
    }
}
