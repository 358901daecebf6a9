//! Handles by which another process finds memory of this one.

use std::ffi::c_char;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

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
        // The last word keeps it too, in each half: to find the file, and to tell when they have.
        let (descriptor, process) = (file.as_raw_fd() as u64, std::process::id().into());
        let words = [
            descriptor,
            process,
            inode,
            purpose as u64,
            *offset,
            self.size as u64,
            self.detail.into(),
            descriptor << 32 | descriptor,
        ];
        Ok(std::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8] as c_char))
    }

    pub fn decode(bytes: &IpcBytes, purpose: Purpose) -> Result<Self> {
        let [local, process, inode, found, offset, size, detail, last] =
            words(&Ticket::redeem(bytes).unwrap_or(*bytes));
        let places = [format!("/proc/self/fd/{local}"), format!("/proc/{process}/fd/{}", last >> 32)];
        let file = places.iter().filter(|_| found == purpose as u64).find_map(|place| open(place, inode));
        let file = file.ok_or(INVALID)?;
        // Touching a mapping past the end of its file would be a bus error.
        let length = file.metadata().map_err(|_| INVALID)?.len();
        offset.checked_add(size).filter(|&end| size != 0 && end <= length).ok_or(INVALID)?;
        Ok(Self { source: Source { file: file.into(), offset }, size: size as usize, detail: detail as u32 })
    }
}

/// A handle whose descriptor is enough to find the memory, as with Intel's driver. oneCCL passes on nothing else.
/// Allocations share a file, so the descriptor is that of a small file which holds the rest of the handle.
pub struct Ticket {
    pub handle: IpcBytes,
    _file: Arc<File>,
}

impl Ticket {
    pub fn new(mut handle: IpcBytes) -> Result<Self> {
        let file = Source::new(handle.len())?.file;
        let descriptor = file.as_raw_fd().to_le_bytes().map(|byte| byte as c_char);
        for word in [0, 7] {
            handle[word * 8..][..descriptor.len()].copy_from_slice(&descriptor);
        }
        file.write_all_at(&handle.map(|byte| byte as u8), 0)
            .map_err(|_| ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)?;
        Ok(Self { handle, _file: file })
    }

    /// The whole handle, if `bytes` hold only the descriptor of a ticket.
    fn redeem(bytes: &IpcBytes) -> Option<IpcBytes> {
        let [descriptor, 0, 0, 0, 0, 0, 0, 0] = words(bytes) else { return None };
        let place = format!("/proc/self/fd/{descriptor}");
        let mut whole = [0; size_of::<IpcBytes>()];
        open(&place, fs::metadata(&place).ok()?.ino())?.read_exact_at(&mut whole, 0).ok()?;
        Some(whole.map(|byte| byte as c_char))
    }
}

fn words(bytes: &IpcBytes) -> [u64; 8] {
    std::array::from_fn(|index| u64::from_le_bytes(std::array::from_fn(|at| bytes[index * 8 + at] as u8)))
}

/// The local copy that the caller has put in place of a handle's descriptor, if any.
pub fn replaced_descriptor(bytes: &IpcBytes) -> Option<RawFd> {
    let [descriptor, .., last] = words(bytes);
    (descriptor as RawFd != last as RawFd).then_some(descriptor as RawFd)
}

/// Opens a descriptor only if it is still the memory file that the handle was made from.
fn open(descriptor: &str, inode: u64) -> Option<File> {
    let name = fs::read_link(descriptor).ok()?;
    let is_ours = name.to_str()?.strip_prefix("/memfd:")?.starts_with(FILE_NAME.to_str().ok()?);
    let is_same = is_ours && fs::metadata(descriptor).ok()?.ino() == inode;
    is_same.then(|| File::options().read(true).write(true).open(descriptor).ok())?
}
