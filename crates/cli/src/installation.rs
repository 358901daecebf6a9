//! zeal's own libraries.

use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use level_zero::loader;

use crate::error::{Error, Result};

/// Begins the file name of every Level Zero adapter, Intel's two included.
pub const ADAPTER_STEM: &str = "libur_adapter_level_zero";
/// The name that the UR loader searches for.
pub const ADAPTER: &str = "libur_adapter_level_zero_v2.so.0";
const ADAPTER_AS_BUILT: &str = "libur_adapter_level_zero_v2.so";
pub const CPU_DEVICE: &str = "libzeal_cpu.so";
pub const SUBSCRIBER: &str = "libzeal_xpti.so";
pub const TRACING_LAYER: &str = "libze_tracing_layer.so.1";
/// Holds the CPU device's own loader, apart from the rest because it has the real loader's file name.
const CPU_LOADER_FOLDER: &str = "cpu-loader";
const CPU_LOADER_AS_BUILT: &str = "libzeal_cpu_loader.so";

const FOLDER_VARIABLE: &str = "ZEAL_LIBRARY_DIR";

const HOW_TO_INSTALL: &str = "\
`cargo install` copies only this command, and not its libraries. In zeal's source folder, run one of:
  make install PREFIX=~/.local    then `cargo uninstall zeal`, and have ~/.local/bin on PATH
  pip install .                   into the Python environment that has your SYCL runtime
  cargo build --release --workspace && export ZEAL_LIBRARY_DIR=\"$PWD/target/release\"";

pub struct Installation {
    folder: PathBuf,
}

impl Installation {
    /// Looks beside the command, as in a checkout, and in `../lib/zeal`, as when installed.
    pub fn find() -> Result<Self> {
        let places: Vec<PathBuf> = match setting::variable(FOLDER_VARIABLE) {
            Some(folder) => path::absolute(folder).into_iter().collect(),
            None => {
                let beside = env::current_exe().ok().and_then(|command| Some(command.parent()?.to_owned()));
                beside.into_iter().chain(prefix().map(|prefix| prefix.join("lib/zeal"))).collect()
            }
        };
        let has_adapter =
            |folder: &&PathBuf| [ADAPTER, ADAPTER_AS_BUILT].iter().any(|n| folder.join(n).exists());
        match places.iter().find(has_adapter) {
            Some(folder) => Ok(Self { folder: folder.clone() }),
            None => {
                let places: Vec<_> = places.iter().map(|place| format!("{place:?}")).collect();
                Err(Error::new(format!("cannot find {ADAPTER} in {}", places.join(" or ")), HOW_TO_INSTALL))
            }
        }
    }

    /// The adapter, under the name that the loader searches for unless a checkout is read-only.
    pub fn adapter(&self) -> PathBuf {
        let searched = self.folder.join(ADAPTER);
        if fs::symlink_metadata(&searched).is_err() {
            _ = symlink(ADAPTER_AS_BUILT, &searched);
        }
        if searched.exists() { searched } else { self.folder.join(ADAPTER_AS_BUILT) }
    }

    /// The folder of the library that stands in for a Level Zero loader.
    pub fn cpu_loader(&self) -> Result<PathBuf> {
        let (folder, name) = (self.folder.join(CPU_LOADER_FOLDER), loader::FILE_NAME);
        if self.folder.join(CPU_LOADER_AS_BUILT).exists() {
            _ = fs::create_dir(&folder);
            // JAX links the layer too, and calls nothing in it.
            for name in [name, TRACING_LAYER] {
                _ = symlink(Path::new("..").join(CPU_LOADER_AS_BUILT), folder.join(name));
            }
        }
        self.library(&format!("{CPU_LOADER_FOLDER}/{name}")).map(|_| folder)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn library(&self, name: &str) -> Result<PathBuf> {
        Some(self.folder.join(name)).filter(|library| library.exists()).ok_or_else(|| {
            Error::new(
                format!("cannot find {name} in {:?}", self.folder),
                "Install zeal again or, in a checkout, run `cargo build --release --workspace`.",
            )
        })
    }
}

/// Whether `folder` is the [`cpu_loader`](Installation::cpu_loader) of this installation or another.
pub fn is_cpu_loader(folder: &Path) -> bool {
    folder.ends_with(CPU_LOADER_FOLDER) && is_zeal(folder)
}

/// Whether a file is in the folder of this installation or another.
pub fn is_zeal(file: &Path) -> bool {
    file.with_file_name(CPU_DEVICE).exists()
}

/// The folder above the command's: a Python environment, say.
pub fn prefix() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.ancestors().nth(2)?.to_owned())
}
