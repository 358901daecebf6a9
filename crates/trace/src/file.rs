//! The file: a JSON array with an event on each line, changed only under its lock.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Error, Result, Seek, Write};
use std::mem;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::event::rank_of;
use crate::rank::{self, Rank};

pub const SEPARATOR: &[u8] = b",\n";
/// The space at the end of the first line tells a timeline from other JSON arrays.
const OPENING: &[u8] = b"[ ";
const CLOSING: &[u8] = b"\n]\n";

/// Removes what an earlier run left, before a program writes to the file or files that `pattern` names. It
/// changes no file that is not a timeline.
pub fn create(pattern: &Path) -> Result<()> {
    let path = rank::own_file(pattern);
    match Rank::get() {
        Some(rank) => make_room_for(&path, rank),
        // The program may be a launcher, whose ranks would add to their earlier files.
        None => [path].into_iter().chain(rank::existing_files(pattern)).try_for_each(|path| empty(&path)),
    }
}

fn empty(path: &Path) -> Result<()> {
    let (file, _) = open(path)?;
    file.set_len(0)?;
    write_empty(&file)
}

/// The job's other ranks may share the file, and may have started or even ended long before this one. Nothing
/// tells their events from those of an earlier job, so each rank removes only its own, and those that belong
/// to no rank of the job.
fn make_room_for(path: &Path, rank: Rank) -> Result<()> {
    let is_anothers = |number: u32| number != rank.number && rank.count.is_none_or(|count| number < count);
    let (file, _) = open(path)?;
    // The events that stay move towards the start of the file, so writing never overtakes reading.
    let mut writer = BufWriter::new(File::options().write(true).open(path)?);
    writer.write_all(OPENING)?;
    let mut separator = &SEPARATOR[1..];
    for line in BufReader::new(&file).split(b'\n') {
        let line = line?;
        let event = line.strip_suffix(b",").unwrap_or(&line);
        if rank_of(event).is_some_and(is_anothers) {
            writer.write_all(mem::replace(&mut separator, SEPARATOR))?;
            writer.write_all(event)?;
        }
    }
    writer.write_all(CLOSING)?;
    file.set_len(writer.stream_position()?)
}

/// Makes sure that there is a timeline for this process to add to.
pub fn check(pattern: &Path) -> Result<()> {
    open(&rank::own_file(pattern)).map(drop)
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
