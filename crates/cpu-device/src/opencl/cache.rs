//! Keeps the runtime's binaries between runs, a file for each.
//!
//! Processes share the folder without a lock: a file appears whole by a rename, carries a checksum, and may
//! be deleted at any time. Its modification time is that of its last use, and the oldest go first.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;
use std::{env, mem};

use parking_lot::Mutex;

use crate::config::{CONFIG, Cache};
use crate::mapping;
use crate::native::{self, Unit};

/// Part of every entry's name. It changes only when old entries must no longer be used.
const GENERATION: &str = "0.1.0";
/// An entry's name is this many hexadecimal digits. A file that is still being written has a suffix.
const NAME_LENGTH: usize = 32;
/// Trimming frees this share of the limit, so that the folder is not listed for every entry.
const SPARE_SHARE: u64 = 8;

/// What else decides the code: the runtime's variables, and the features of the processor, whose name in a
/// virtual machine may cover several generations. A runtime that has loaded one binary for an older
/// instruction set refuses all those for its own.
static TARGET: LazyLock<u64> = LazyLock::new(|| {
    let settings: BTreeMap<_, _> =
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CL_CONFIG_")).collect();
    let features = File::open("/proc/cpuinfo").ok().and_then(|file| {
        BufReader::new(file).lines().map_while(Result::ok).find(|line| line.starts_with("flags"))
    });
    let mut hasher = DefaultHasher::new();
    (settings, features).hash(&mut hasher);
    hasher.finish()
});

/// How many bytes this process may add before it has to trim again.
static ROOM: Mutex<u64> = Mutex::new(0);

pub struct Entry {
    cache: &'static Cache,
    name: String,
}

fn name(units: &[Unit], compiler: &str, target: u64) -> String {
    let (source, mut hasher) = (native::encode(units), DefaultHasher::new());
    (&source, compiler, target, GENERATION).hash(&mut hasher);
    format!("{:016x}{:016x}", hasher.finish(), native::checksum(&source))
}

impl Entry {
    /// `compiler` tells one runtime and processor from another.
    pub fn of(units: &[Unit], compiler: &str) -> Option<Self> {
        Some(Self { cache: CONFIG.cache.as_ref()?, name: name(units, compiler, *TARGET) })
    }

    fn path(&self) -> PathBuf {
        self.cache.folder.join(&self.name)
    }

    /// A damaged file counts as none: the runtime would run whatever is in it.
    pub fn read(&self) -> Option<Vec<u8>> {
        let (mut file, mut contents) = (File::open(self.path()).ok()?, Vec::new());
        file.read_to_end(&mut contents).ok()?;
        // A cache that is read-only is still of use.
        let _ = file.set_modified(SystemTime::now());
        let (binary, checksum) = contents.split_last_chunk()?;
        (native::checksum(binary).to_le_bytes() == *checksum).then(|| binary.to_vec())
    }

    /// A cache that cannot be written only costs time, so that is said once and is no error.
    pub fn write(&self, binary: &[u8]) {
        static HAS_WARNED: Mutex<bool> = Mutex::new(false);
        let contents = [binary, &native::checksum(binary).to_le_bytes()].concat();
        if let Err(error) = self.store(&contents)
            && !mem::replace(&mut HAS_WARNED.lock(), true)
        {
            let folder = &self.cache.folder;
            crate::say(format_args!(
                "cannot keep compiled kernels in {folder:?}: {}; set ZEAL_CPU_CACHE to another folder or to off",
                error.kind()
            ));
        }
    }

    fn store(&self, contents: &[u8]) -> io::Result<()> {
        let Cache { folder, limit } = self.cache;
        // The entries are code that this user's programs will run.
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let size = contents.len() as u64;
        if contents.len() > mapping::file_size_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if let &Some(limit) = limit {
            if size > limit {
                return Ok(());
            }
            let mut room = ROOM.lock();
            if *room < size {
                *room = size.max(limit / SPARE_SHARE);
                trim(folder, limit - *room)?;
            }
            *room -= size;
        }
        let mut partial = tempfile::Builder::new()
            .prefix(&format!("{}.", self.name))
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(folder)?;
        partial.write_all(contents)?;
        match partial.persist(self.path()) {
            // Another process has trimmed it away already.
            Err(failure) if failure.error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.map(drop).map_err(io::Error::from),
        }
    }
}

/// Whether a file is an entry, or what a process that was killed left of one. Nothing else is ever deleted.
fn is_ours(name: &OsStr) -> bool {
    let stem = Path::new(name).file_stem().unwrap_or_default().as_encoded_bytes();
    let suffix = Path::new(name).extension().map_or(&[][..], OsStr::as_encoded_bytes);
    let is_random = suffix.len() == 6 && suffix.iter().all(u8::is_ascii_alphanumeric);
    stem.len() == NAME_LENGTH && stem.iter().all(u8::is_ascii_hexdigit) && (suffix.is_empty() || is_random)
}

/// Deletes the entries that were used longest ago, until the rest take at most `most` bytes.
fn trim(folder: &Path, most: u64) -> io::Result<()> {
    let describe = |file: fs::DirEntry| {
        let about = file.metadata().ok().filter(|about| about.is_file() && is_ours(&file.file_name()))?;
        Some((about.modified().ok()?, about.len(), file.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort_unstable();
    let mut kept = 0;
    for (_, size, path) in entries.iter().rev() {
        kept += size;
        if kept > most {
            // Another process may have deleted it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn trimming_keeps_the_newest_entries_and_every_other_file() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |digit: &str| digit.repeat(NAME_LENGTH);
        let others = ["notes".into(), entry("a") + ".txt", entry("z")];
        let ours = [entry("0") + ".Ab12Cd", entry("1"), entry("2"), entry("3")];
        for (second, name) in (0..).zip(others.iter().chain(&ours)) {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        trim(folder.path(), 299).unwrap();
        let exists = |name: &String| folder.path().join(name).exists();
        assert!(others.iter().all(exists));
        assert_eq!(ours.each_ref().map(exists), [false, false, true, true]);
    }

    /// The name and the contents are those that version 0.1.0 gives.
    #[test]
    fn an_entry_of_the_first_release_is_found_and_read() {
        let unit = Unit { spirv: vec![1, 2, 3, 4], flags: "-g".into(), constants: vec![(7, vec![42])] };
        let folder = tempfile::tempdir().unwrap();
        fs::write(
            folder.path().join("37c36b9a466a4b66d58823a36ebf1363"),
            b"a\x8c\xec\x01\x86\x4c\xdc\x63\xaf",
        )
        .unwrap();
        let cache = Box::leak(Box::new(Cache { folder: folder.path().into(), limit: None }));
        assert_eq!(Entry { cache, name: name(&[unit], "a runtime", 5) }.read().unwrap(), b"a");
    }
}
