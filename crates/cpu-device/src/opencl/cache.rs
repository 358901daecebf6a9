//! Keeps the runtime's binaries in the folder that `ZEAL_CPU_CACHE` names.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use crate::config::CONFIG;
use crate::native::{self, Unit};

/// What else decides the code: the runtime's variables, and the features of the processor, whose name in a
/// virtual machine may cover several generations. A runtime that has loaded one binary for an older
/// instruction set refuses all those for its own.
static TARGET: LazyLock<u64> = LazyLock::new(|| {
    let settings: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CL_CONFIG_")).collect();
    let features = fs::File::open("/proc/cpuinfo").ok().and_then(|file| {
        BufReader::new(file).lines().map_while(Result::ok).find(|line| line.starts_with("flags"))
    });
    let mut hasher = DefaultHasher::new();
    (settings, features).hash(&mut hasher);
    hasher.finish()
});

pub struct Entry(PathBuf);

impl Entry {
    /// `compiler` tells one runtime and processor from another.
    pub fn of(units: &[Unit], compiler: &str) -> Option<Self> {
        let folder = CONFIG.cache.as_ref()?;
        let (source, mut hasher) = (native::encode(units), DefaultHasher::new());
        (&source, compiler, *TARGET, env!("CARGO_PKG_VERSION")).hash(&mut hasher);
        Some(Self(folder.join(format!("{:016x}{:016x}", hasher.finish(), native::checksum(&source)))))
    }

    /// A damaged file counts as none: the runtime would run whatever is in it.
    pub fn read(&self) -> Option<Vec<u8>> {
        let contents = fs::read(&self.0).ok()?;
        let (binary, checksum) = contents.split_last_chunk()?;
        (native::checksum(binary).to_le_bytes() == *checksum).then(|| binary.to_vec())
    }

    /// Other processes see the whole file or none. A cache that cannot be written only costs time.
    pub fn write(&self, binary: &[u8]) {
        let partial = self.0.with_extension(std::process::id().to_string());
        let written = fs::create_dir_all(self.0.with_file_name(""))
            .and_then(|()| fs::write(&partial, [binary, &native::checksum(binary).to_le_bytes()].concat()))
            .and_then(|()| fs::rename(&partial, &self.0));
        if written.is_err() {
            let _ = fs::remove_file(partial);
        }
    }
}
