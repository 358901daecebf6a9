//! The pages behind allocations.
//!
//! Any allocation may later be shared with another process, so they all come from one sparse memory
//! file, each at the offset that equals its address. That needs no allocator and one descriptor, and the
//! kernel merges neighbouring mappings, which keeps a process far from its limit on them.

use std::ffi::{CStr, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{Arc, LazyLock};

use level_zero_sys::*;

use crate::{INVALID, Result};

pub const PAGE: usize = 4096;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// Linux hands out no higher address unless asked to.
const ADDRESS_SPACE: usize = 1 << 47;

pub const FILE_NAME: &CStr = c"zeal-cpu";

static ARENA: LazyLock<Result<Source>> = LazyLock::new(|| Source::new(ADDRESS_SPACE));

/// A place in a file of memory.
#[derive(Clone)]
pub struct Source {
    pub file: Arc<File>,
    pub offset: u64,
}

impl Source {
    /// The start of a new file of zeros.
    pub fn new(size: usize) -> Result<Self> {
        // SAFETY: the name is a C string.
        let descriptor = unsafe { libc::memfd_create(FILE_NAME.as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(size as u64).map_err(|_| ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)?;
        Ok(Self { file: Arc::new(file), offset: 0 })
    }
}

/// A range of whole pages that this driver owns, unmapped on drop.
pub struct Mapping {
    address: usize,
    size: usize,
    in_arena: bool,
}

impl Mapping {
    /// Inaccessible addresses, at `hint` if that is free. `alignment` is a power of two.
    pub fn reserve(hint: usize, size: usize, alignment: usize) -> Result<Self> {
        let exhausted = ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
        let size = size.checked_next_multiple_of(PAGE).ok_or(exhausted)?;
        let padded = size.checked_add(alignment.saturating_sub(PAGE)).ok_or(exhausted)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without MAP_FIXED, no existing mapping is touched.
        let start = unsafe { libc::mmap(hint as _, padded, libc::PROT_NONE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(exhausted);
        }
        let start = start as usize;
        let address = start.next_multiple_of(alignment);
        let piece = |address, end| Self { address, size: end - address, in_arena: false };
        drop([piece(start, address), piece(address + size, start + padded)]);
        Ok(piece(address, address + size))
    }

    /// Zeroed memory.
    pub fn allocate(size: usize, alignment: usize) -> Result<Self> {
        let mut mapping = Self::reserve(0, size, alignment)?;
        mapping.map(0, mapping.size, Some(&mapping.source(0)?), READ_WRITE)?;
        mapping.in_arena = true;
        Ok(mapping)
    }

    /// Memory that is, or will be, shared through a file.
    pub fn of(source: &Source, size: usize, alignment: usize) -> Result<Self> {
        let mapping = Self::reserve(0, size, alignment)?;
        mapping.map(0, mapping.size, Some(source), READ_WRITE)?;
        Ok(mapping)
    }

    /// Where the memory from `start` on lies, if it came from [`Self::allocate`].
    pub fn source(&self, start: usize) -> Result<Source> {
        Ok(Source { offset: (self.address + start) as u64, ..ARENA.clone()? })
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Puts part of a file, or with `None` nothing, behind part of this range.
    pub fn map(&self, start: usize, size: usize, source: Option<&Source>, protection: c_int) -> Result {
        if start.checked_add(size).is_none_or(|end| end > self.size) {
            return Err(INVALID);
        }
        let (flags, descriptor, offset) = match source {
            Some(Source { file, offset }) => (libc::MAP_SHARED, file.as_raw_fd(), *offset as i64),
            None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0),
        };
        let address = (self.address + start) as _;
        // SAFETY: the range that is replaced lies within this mapping.
        match unsafe { libc::mmap(address, size, protection, flags | libc::MAP_FIXED, descriptor, offset) } {
            libc::MAP_FAILED => Err(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY),
            _ => Ok(()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let (true, Ok(arena)) = (self.in_arena, &*ARENA) {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: this range of the file belongs to this mapping for as long as its addresses do.
            unsafe { libc::fallocate(arena.file.as_raw_fd(), mode, self.address as i64, self.size as i64) };
        }
        if self.size != 0 {
            // SAFETY: this mapping owns the range.
            unsafe { libc::munmap(self.address as _, self.size) };
        }
    }
}
