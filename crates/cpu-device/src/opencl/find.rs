//! Where the OpenCL CPU runtime may be.

use std::env;
use std::path::{Path, PathBuf};

const RUNTIME: &str = "libintelocl.so";
const ICD_LOADER: &str = "libOpenCL.so.1";
/// Libraries that come in the same folder as the runtime, in oneAPI, conda and pip alike.
const NEIGHBOURS: [&str; 3] = ["libsycl.so", "libur_loader.so", "libze_loader.so"];

pub const ADVICE: &str = "no OpenCL CPU runtime found, so there is no CPU device. Install Intel's \
    (`pip install intel-opencl-rt`, or conda's `intel-opencl-rt`) beside the SYCL runtime, or set \
    OCL_ICD_FILENAMES to its libintelocl.so. It does not start from a path with a space in it";

/// The libraries to try, best first: the program's own runtime comes before the system's.
pub fn candidates() -> Vec<PathBuf> {
    let named = env::var_os("OCL_ICD_FILENAMES").unwrap_or_default();
    let mut found: Vec<_> = env::split_paths(&named).filter(|path| !path.as_os_str().is_empty()).collect();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    for neighbour in NEIGHBOURS {
        if let Some(folder) = folder_of(&maps, neighbour) {
            let places = [folder.join(RUNTIME), folder.join("intel-ocl-cpu").join(RUNTIME)];
            found.extend(places.into_iter().filter(|place| place.exists()));
        }
    }
    found.extend([ICD_LOADER, RUNTIME].map(PathBuf::from));
    found
}

/// The folder of the loaded library whose name begins with `prefix`.
fn folder_of<'a>(maps: &'a str, prefix: &str) -> Option<&'a Path> {
    let mut paths = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    paths
        .find(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix)))?
        .parent()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_found_in_a_folder_with_spaces() {
        let maps = "7f00-7f01 r--p 00000000 00:00 0 [heap]\n7f01-7f02 r-xp 00000000 08:01 42   /my env/lib/libsycl.so.8\n";
        assert_eq!(folder_of(maps, "libsycl.so"), Some(Path::new("/my env/lib")));
        assert_eq!(folder_of(maps, "libur_loader.so"), None);
    }
}
