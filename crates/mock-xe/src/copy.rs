//! Carries out the copy engine's linear copies.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use crate::command::Rows;
use crate::fault;
use crate::memory::AddressSpace;

/// Bounds the buffer that a copy goes through.
const LARGEST_PIECE: u64 = 1 << 20;

/// The driver protects the pages of shared memory that it migrates. That does not stop a GPU, nor this file.
static HOST_MEMORY: LazyLock<File> = LazyLock::new(|| {
    File::options().read(true).write(true).open("/proc/self/mem").expect("a process can open its own memory")
});

pub fn carry_out(rows: &Rows, memory: &AddressSpace) {
    let mut buffer = vec![0; rows.width.min(LARGEST_PIECE) as usize];
    for row in 0..rows.count {
        let mut done = 0;
        while done < rows.width {
            let (from, readable) = memory.locate(rows.from + row * rows.from_pitch + done);
            let (to, writable) = memory.locate(rows.to + row * rows.to_pitch + done);
            let length = (rows.width - done).min(readable).min(writable).min(LARGEST_PIECE);
            let piece = &mut buffer[..length as usize];
            let copied =
                HOST_MEMORY.read_exact_at(piece, from).and_then(|()| HOST_MEMORY.write_all_at(piece, to));
            copied.unwrap_or_else(|error| fault(format_args!("cannot copy {rows:x?}: {error}")));
            done += length;
        }
    }
}
