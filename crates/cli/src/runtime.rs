//! A SYCL runtime: its release, and how its loader finds adapters.

use std::path::PathBuf;

use ur_layout::Release;

use crate::error::Error;
use crate::installation::ADAPTER;
use crate::program::Binary;

/// The adapters of the back ends other than Level Zero.
const OTHER_BACK_ENDS: [&str; 5] = ["opencl", "cuda", "hip", "native_cpu", "offload"];

pub struct Runtime {
    pub library: PathBuf,
    /// Intel builds each runtime with the compiler of its own release, which signs the file.
    pub release: Option<String>,
}

impl Runtime {
    pub fn at(library: PathBuf) -> Self {
        let release = Binary::open(&library).and_then(|mut binary| {
            let signatures = String::from_utf8_lossy(binary.section(".comment")?);
            Some(signatures.split_once("C++ Compiler ")?.1.split(' ').next()?.to_owned())
        });
        Self { library, release }
    }

    /// The layout of its dispatch table, if zeal knows the release.
    pub fn layout(&self) -> Option<Release> {
        self.release.as_ref()?.parse().ok()
    }

    /// Says so if it is older than every release that zeal serves. A newer one is not judged by its number:
    /// zeal serves it if its dispatch table is unchanged, and otherwise the adapter itself says that it cannot.
    pub fn too_old(&self) -> Option<Error> {
        let numbers =
            |release: &str| release.split('.').map(|n| n.parse().ok()).collect::<Option<Vec<u32>>>();
        let (release, oldest) = (self.release.as_ref()?, Release::ALL[0].name());
        (numbers(release)? < numbers(oldest)?).then(|| {
            let library = &self.library;
            Error::new(
                format!("the SYCL runtime {library:?} is release {release}, and zeal cannot serve one before {oldest}"),
                format!(
                    "Install {oldest}, which also runs programs built for earlier 2025 releases:\n\
                     pip install 'dpcpp-cpp-rt=={oldest}.*' 'intel-sycl-rt=={oldest}.*'"
                ),
            )
        })
    }

    /// Whether Intel's adapter is linked into its loader, which then ignores any file of that name unless
    /// it is force-loaded. Releases that are too old have no such adapter at all.
    pub fn has_adapter_built_in(&self) -> bool {
        self.beside(ADAPTER).is_none() && self.too_old().is_none()
    }

    /// The adapters of other back ends that it has as files.
    pub fn other_adapters(&self) -> impl Iterator<Item = PathBuf> {
        OTHER_BACK_ENDS.iter().filter_map(|name| self.beside(&format!("libur_adapter_{name}.so.0")))
    }

    /// A file in the library's folder or, if the library is a link, in that of its target.
    pub fn beside(&self, name: &str) -> Option<PathBuf> {
        let libraries = [self.library.clone()].into_iter().chain(self.library.canonicalize());
        libraries.map(|library| library.with_file_name(name)).find(|file| file.exists())
    }
}
