//! The file: a JSON array with an event on each line, changed only under its lock.

use std::fs::File;
use std::io::{Error, Result};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub const SEPARATOR: &[u8] = b",\n";
/// The space at the end of the first line tells a timeline from other JSON arrays.
const OPENING: &[u8] = b"[ ";
const CLOSING: &[u8] = b"\n]\n";

/// Makes an empty timeline. It may replace an earlier one, but no other file.
pub fn create(path: &Path) -> Result<()> {
    let (file, _) = open(path)?;
    file.set_len(0)?;
    write_empty(&file)
}

/// Makes sure that there is a timeline to add to.
pub fn check(path: &Path) -> Result<()> {
    open(path).map(drop)
}

/// Adds events, each of which follows a [`SEPARATOR`].
pub fn append(path: &Path, events: &[u8]) -> Result<()> {
    let (file, end) = open(path)?;
    let events = if end == OPENING.len() as u64 { &events[1..] } else { events };
    file.write_all_at(&[events, CLOSING].concat(), end).inspect_err(|_| {
        // On a full disk, what was written before stays readable.
        _ = file.set_len(end).and_then(|()| file.write_all_at(CLOSING, end));
    })
}

/// The file, locked until it is dropped, and the place of its closing bracket.
fn open(path: &Path) -> Result<(File, u64)> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(Error::other("it is not a regular file"));
    }
    // SAFETY: the descriptor is open. Where the file system has no locks, one writer still works.
    while unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) } != 0
        && Error::last_os_error().raw_os_error() == Some(libc::EINTR)
    {}
    if file.metadata()?.len() == 0 {
        write_empty(&file)?;
    }
    let end = file.metadata()?.len().saturating_sub(CLOSING.len() as u64);
    if !(holds(&file, 0, &[OPENING, b"\n"].concat()) && holds(&file, end, CLOSING)) {
        return Err(Error::other("it holds something other than a timeline"));
    }
    Ok((file, end))
}

fn write_empty(file: &File) -> Result<()> {
    file.write_all_at(&[OPENING, CLOSING].concat(), 0)
}

fn holds(file: &File, offset: u64, expected: &[u8]) -> bool {
    let mut found = vec![0; expected.len()];
    file.read_exact_at(&mut found, offset).is_ok() && found == expected
}
