//! Temporary files that have no name, so that nothing is left behind however the command ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::{iter, process};

use crate::error::{Error, Result};

const LONGEST_LINE: u64 = 1 << 20;

pub struct Scratch(pub File);

impl Scratch {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().map(Self).map_err(Self::error)
    }

    pub fn error(cause: io::Error) -> Error {
        Error::new(format!("cannot use a temporary file: {cause}"), "Set TMPDIR to a folder that has room.")
    }

    /// A path by which other processes can open it while this one lives.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd()).into()
    }

    /// All of its lines, as text. One of more than [`LONGEST_LINE`] bytes comes in pieces.
    pub fn lines(&self) -> Result<impl Iterator<Item = String>> {
        let mut reader = BufReader::new(File::open(self.path()).map_err(Self::error)?);
        Ok(iter::from_fn(move || {
            let mut line = Vec::new();
            reader
                .by_ref()
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line)
                .ok()
                .filter(|&length| length > 0)?;
            Some(String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line)).into_owned())
        }))
    }
}
