//! Handles by which another process finds memory of this one.

use std::ffi::c_char;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use level_zero_sys::*;

use crate::mapping::{FILE_NAME, Source};
use crate::{INVALID, Result};

pub type IpcBytes = [c_char; ZE_MAX_IPC_HANDLE_SIZE as usize];

/// What a handle is for. The values are unlikely in anything else that a caller might pass.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Purpose {
    Memory = u64::from_le_bytes(*b"zeal mem"),
    EventPool = u64::from_le_bytes(*b"zealpool"),
    Event = u64::from_le_bytes(*b"zeal evt"),
}

/// The contents of a handle.
pub struct Shared {
    pub source: Source,
    pub size: usize,
    /// The memory's type, or the events' flags.
    pub detail: u32,
}

impl Shared {
    pub fn encode(&self, purpose: Purpose) -> Result<IpcBytes> {
        let Source { file, offset } = &self.source;
        let inode = file.metadata().map_err(|_| INVALID)?.ino();
        // The descriptor comes first, as in Intel's handles: some clients replace it with a local copy.
        // It comes last too, to tell when they have.
        let (descriptor, process) = (file.as_raw_fd() as u64, std::process::id().into());
        let words = [
            descriptor,
            process,
            inode,
            purpose as u64,
            *offset,
            self.size as u64,
            self.detail.into(),
            descriptor,
        ];
        Ok(std::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8] as c_char))
    }

    pub fn decode(bytes: &IpcBytes, purpose: Purpose) -> Result<Self> {
        let [descriptor, process, inode, found, offset, size, detail, _] = words(bytes);
        let places = [format!("/proc/self/fd/{descriptor}"), format!("/proc/{process}/fd/{descriptor}")];
        let file = places.iter().filter(|_| found == purpose as u64).find_map(|place| open(place, inode));
        let file = file.ok_or(INVALID)?;
        // Touching a mapping past the end of its file would be a bus error.
        let length = file.metadata().map_err(|_| INVALID)?.len();
        offset.checked_add(size).filter(|&end| size != 0 && end <= length).ok_or(INVALID)?;
        Ok(Self { source: Source { file: file.into(), offset }, size: size as usize, detail: detail as u32 })
    }
}

fn words(bytes: &IpcBytes) -> [u64; 8] {
    std::array::from_fn(|index| u64::from_le_bytes(std::array::from_fn(|at| bytes[index * 8 + at] as u8)))
}

/// The local copy that the caller has put in place of a handle's descriptor, if any.
pub fn replaced_descriptor(bytes: &IpcBytes) -> Option<RawFd> {
    let [descriptor, .., original] = words(bytes);
    (descriptor != original).then_some(descriptor as RawFd)
}

/// Opens a descriptor only if it is still the memory file that the handle was made from.
fn open(descriptor: &str, inode: u64) -> Option<File> {
    let name = fs::read_link(descriptor).ok()?;
    let is_ours = name.to_str()?.strip_prefix("/memfd:")?.starts_with(FILE_NAME.to_str().ok()?);
    let is_same = is_ours && fs::metadata(descriptor).ok()?.ino() == inode;
    is_same.then(|| File::options().read(true).write(true).open(descriptor).ok())?
}
