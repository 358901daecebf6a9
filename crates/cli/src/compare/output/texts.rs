//! What each run printed on one stream. It waits in a file and is read a line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use memchr::memmem;
use regex_lite::Regex;

use super::line::Line;

/// A longer line is compared in pieces of this size.
const LONGEST_LINE: u64 = 256 << 10;
/// There is a buffer for each run, and there may be 2,000 runs.
const BUFFER_BYTES: usize = 4 << 10;

/// A line of standard error is an error if one of its words begins with one of these.
const ERROR_STEMS: [&str; 13] = [
    "err",
    "fail",
    "fatal",
    "exception",
    "abort",
    "assert",
    "invalid",
    "wrong",
    "mismatch",
    "violation",
    "cannot",
    "panic",
    "traceback",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    All,
    /// Standard error also has logs and progress bars, which are no part of a program's result.
    Errors,
}

/// The runs share one file, so that they take one descriptor. They must not wait in memory, because Linux counts
/// this process's memory towards the peak of each program that it starts.
pub struct Texts {
    file: File,
    keep: Keep,
    places: Vec<Range<u64>>,
}

impl Texts {
    pub fn new(keep: Keep) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, keep, places: Vec::new() })
    }

    pub fn add(&mut self, mut printed: impl Read) -> io::Result<()> {
        let start = self.file.stream_position()?;
        let length = io::copy(&mut printed, &mut self.file)?;
        self.places.push(start..start + length);
        Ok(())
    }

    /// A reader for each run.
    pub fn readers(&self) -> impl ExactSizeIterator<Item = Reader<'_>> {
        self.places.iter().map(|place| Reader {
            bytes: BufReader::with_capacity(BUFFER_BYTES, Section { file: &self.file, left: place.clone() }),
            keep: self.keep,
            lines_ended: 0,
        })
    }
}

struct Section<'a> {
    file: &'a File,
    left: Range<u64>,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len().min((self.left.end - self.left.start) as usize);
        let length = self.file.read_at(&mut buffer[..room], self.left.start)?;
        self.left.start += length as u64;
        Ok(length)
    }
}

pub struct Reader<'a> {
    bytes: BufReader<Section<'a>>,
    keep: Keep,
    lines_ended: usize,
}

impl Reader<'_> {
    /// Puts the next line in `line`. False at the end.
    pub fn next(&mut self, line: &mut Line) -> io::Result<bool> {
        loop {
            line.text.clear();
            line.number = self.lines_ended + 1;
            if self.bytes.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line.text)? == 0 {
                return Ok(false);
            }
            self.lines_ended += usize::from(line.text.pop_if(|last| *last == b'\n').is_some());
            if self.keep == Keep::All || is_error(&line.text) {
                drop_adapters_name(&mut line.text);
                line.split();
                return Ok(true);
            }
        }
    }
}

/// Whether a line reads as an error. Python's names end in the word, as `ValueError` does.
pub fn is_error(text: &[u8]) -> bool {
    text.split(|byte| !byte.is_ascii_alphabetic()).any(|word| {
        let begins_with = |stem: &&str| {
            word.get(..stem.len()).is_some_and(|head| head.eq_ignore_ascii_case(stem.as_bytes()))
        };
        ERROR_STEMS.iter().any(begins_with) || word.ends_with(b"Error") || word.eq_ignore_ascii_case(b"nan")
    })
}

/// Removes the part of the platform's name that tells the adapters apart.
fn drop_adapters_name(text: &mut Vec<u8>) {
    static V2: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new("Level-Zero V2"));
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"Level-Zero V2( \(zeal [^)]*\))?").expect("the expression is valid"));
    if V2.find(text).is_some()
        && let Ok(naming) = str::from_utf8(text)
    {
        *text = NAME.replace_all(naming, "Level-Zero").as_bytes().into();
    }
}
