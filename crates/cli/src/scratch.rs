//! Temporary files that have no name, so that nothing is left behind however the command ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process;

use crate::error::{Error, Result};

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

    /// All of its lines, as text.
    pub fn lines(&self) -> Result<impl Iterator<Item = String>> {
        let lines = BufReader::new(File::open(self.path()).map_err(Self::error)?).split(b'\n');
        Ok(lines.map_while(io::Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned()))
    }
}
