//! Writes down each kernel as the GPU reads it, after all of the driver's patching.
//!
//! A line has the kernel's owner, the length and hash of its code, its group counts, three words that describe
//! a work-group, and then its arguments in words of 8 bytes. Numbers are hexadecimal, and `@` marks a word that
//! is a bound address:
//!
//! ```text
//! kernel 1f0 9c1e40a2b7d35f68 10 1 1 3f ffffffff 2 0 0 @ffff8001fff00000 7
//! ```
//!
//! The owner is `driver` for the kernels with which the driver copies and fills, and `kernel` for all others.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write as _;
use std::path::Path;
use std::slice;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use crate::command::Walker;
use crate::fault;
use crate::memory::AddressSpace;

/// The compiler pads a kernel with zeros, and no instruction is all zeros.
const END_OF_CODE: [u8; 16] = [0; 16];

/// The driver's library, which holds the code of the driver's own kernels.
static DRIVER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let path = setting::variable("ZE_ENABLE_ALT_DRIVERS").unwrap_or_default();
    fs::read(path).unwrap_or_else(|error| fault(format_args!("cannot read ZE_ENABLE_ALT_DRIVERS: {error}")))
});

/// The GPU addresses that a walker's offsets are added to.
#[derive(Clone, Copy, Default)]
pub struct Heaps {
    pub arguments: u64,
    pub code: u64,
}

pub struct DispatchLog {
    file: File,
    /// The code that was last seen at each address.
    known: HashMap<u64, Code>,
}

struct Code {
    /// With its `END_OF_CODE`.
    bytes: Vec<u8>,
    /// How its lines begin.
    description: String,
}

impl DispatchLog {
    pub fn open(path: &Path) -> Self {
        let file = File::options().create(true).append(true).open(path);
        let file = file.unwrap_or_else(|error| fault(format_args!("{}: {error}", path.display())));
        Self { file, known: HashMap::new() }
    }

    /// Writes the line at once: a test adds lines of its own, and may end without running exit handlers.
    pub fn record(&mut self, walker: &Walker, heaps: Heaps, memory: &AddressSpace) {
        let mut line = self.code_at(heaps.code + walker.code, memory).description.clone();
        for number in walker.groups.iter().chain(&walker.group_shape) {
            _ = write!(line, " {number:x}");
        }
        let in_heap = walker.heap_arguments.clone().step_by(size_of::<u64>());
        let in_heap = in_heap.map(|offset| memory.qword(heaps.arguments + offset).load(Relaxed));
        for word in walker.inline_arguments.into_iter().flatten().chain(in_heap) {
            _ = write!(line, " {}{word:x}", if memory.is_bound(word) { "@" } else { "" });
        }
        line.push('\n');
        let written = self.file.write_all(line.as_bytes());
        written.unwrap_or_else(|error| fault(format_args!("cannot log a kernel: {error}")));
    }

    fn code_at(&mut self, address: u64, memory: &AddressSpace) -> &Code {
        let (start, length) = memory.locate(address);
        // SAFETY: the range is bound, and only the kernel's own bytes are read, which do not change while it runs.
        let bytes = unsafe { slice::from_raw_parts(start as *const u8, length as usize) };
        let code = self.known.entry(address).or_insert_with(|| Code::new(bytes));
        if !bytes.starts_with(&code.bytes) {
            *code = Code::new(bytes);
        }
        code
    }
}

impl Code {
    fn new(bytes: &[u8]) -> Self {
        let length = END_OF_CODE.len()
            * bytes.chunks(END_OF_CODE.len()).take_while(|&chunk| chunk != END_OF_CODE).count();
        let (code, mut hasher) = (&bytes[..length], DefaultHasher::new());
        hasher.write(code);
        // SAFETY: both slices have the lengths given.
        let found =
            unsafe { libc::memmem(DRIVER.as_ptr().cast(), DRIVER.len(), code.as_ptr().cast(), length) };
        let owner = if found.is_null() || length == 0 { "kernel" } else { "driver" };
        Self {
            bytes: bytes[..bytes.len().min(length + END_OF_CODE.len())].to_vec(),
            description: format!("{owner} {length:x} {:x}", hasher.finish()),
        }
    }
}
