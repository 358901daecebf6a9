//! The pages behind allocations.
//!
//! Any allocation may later be shared with another process, so they all come from one sparse memory
//! file, each at the offset that equals its address. That needs no allocator and one descriptor, and the
//! kernel merges neighbouring mappings, which keeps a process far from its limit on them.
//!
//! `ulimit -f` limits files of memory too. Under such a limit the addresses are divided into spans, each with a
//! file of its own. Memory that fits in no file is private to the process.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{Arc, LazyLock, Weak};

use level_zero_sys::*;
use parking_lot::Mutex;

use crate::{INVALID, Result};

pub const PAGE: usize = 4096;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// Linux hands out no higher address unless asked to.
const ADDRESS_SPACE: usize = 1 << 47;

pub const FILE_NAME: &CStr = c"zeal-cpu";

/// With shorter spans, their files would use up the program's descriptors.
const SHORTEST_SPAN: usize = 64 << 20;

/// The size of the largest file that this process may make. Going past it is a fatal signal.
pub fn file_size_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the limit is a valid place.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur as usize
}

/// The place in a shared file for the pages at `address`, if they fit in one.
fn place_for(address: usize, size: usize) -> Option<Source> {
    // A file is twice as long as its span, so that memory which starts in the span may run on past its end.
    static SPAN: LazyLock<usize> = LazyLock::new(|| (file_size_limit() / 2 / PAGE * PAGE).min(ADDRESS_SPACE));
    static FILES: Mutex<BTreeMap<usize, Weak<File>>> = Mutex::new(BTreeMap::new());
    let span = Some(*SPAN).filter(|&span| span >= SHORTEST_SPAN)?;
    // Offset 0 is left to memory that has a file to itself.
    let offset = PAGE + address % span;
    if offset + size > 2 * span {
        return Source::new(size).ok();
    }
    let mut files = FILES.lock();
    let known = files.entry(address / span).or_default();
    let file = known.upgrade().or_else(|| Some(Source::new(2 * span).ok()?.file))?;
    *known = Arc::downgrade(&file);
    Some(Source { file, offset: offset as u64 })
}

/// A place in a file of memory.
#[derive(Clone)]
pub struct Source {
    pub file: Arc<File>,
    pub offset: u64,
}

impl Source {
    /// The start of a new file of zeros.
    pub fn new(size: usize) -> Result<Self> {
        if size > file_size_limit() {
            return Err(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
        }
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
    /// The part of a file that it owns, if it came from [`Self::allocate`] and fitted in one.
    place: Option<Source>,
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
        let piece = |address, end| Self { address, size: end - address, place: None };
        drop([piece(start, address), piece(address + size, start + padded)]);
        Ok(piece(address, address + size))
    }

    /// Zeroed memory.
    pub fn allocate(size: usize, alignment: usize) -> Result<Self> {
        let mut mapping = Self::reserve(0, size, alignment)?;
        mapping.place = place_for(mapping.address, mapping.size);
        mapping.map(0, mapping.size, mapping.place.as_ref(), READ_WRITE)?;
        Ok(mapping)
    }

    /// Memory that is, or will be, shared through a file.
    pub fn of(source: &Source, size: usize, alignment: usize) -> Result<Self> {
        let mapping = Self::reserve(0, size, alignment)?;
        mapping.map(0, mapping.size, Some(source), READ_WRITE)?;
        Ok(mapping)
    }

    /// Where another mapping can find the memory of [`Self::allocate`].
    pub fn source(&self) -> Option<Source> {
        self.place.clone()
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Puts part of a file, or with `None` private zeros, behind part of this range.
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
        if let Some(Source { file, offset }) = &self.place {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: this range of the file belongs to this mapping for as long as its addresses do.
            unsafe { libc::fallocate(file.as_raw_fd(), mode, *offset as i64, self.size as i64) };
        }
        if self.size != 0 {
            // SAFETY: this mapping owns the range.
            unsafe { libc::munmap(self.address as _, self.size) };
        }
    }
}
