//! Reads the mock's log of the kernels that the GPU was given. `dispatch.rs` of `mock-xe` has the format.
//!
//! A test adds the lines `allocated ADDRESS SIZE` and `freed ADDRESS` for each [`Usm`](crate::Usm). With them an
//! address is known as a place in the program's n-th allocation, wherever an adapter put that.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fmt, process};

use crate::artifacts;
use crate::control::Control;

/// Names the file to which the mock appends from the start.
pub(crate) const LOG_VARIABLE: &str = "MOCK_XE_DISPATCHES";

/// A kernel as the GPU reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch {
    pub code_length: u64,
    /// A hash, which tells one process's kernels apart.
    pub code: u64,
    pub groups: [u64; 3],
    /// The words that describe one work-group: its size, execution mask, threads and local memory.
    pub group_shape: [u64; 3],
    /// All that the kernel is passed, in the compiler's order, with the offset and sizes if it reads them.
    pub arguments: Vec<Word>,
}

/// Eight bytes of a kernel's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word {
    pub value: u64,
    /// Whether the GPU has memory there.
    pub is_address: bool,
    /// Which of the test's allocations it points into, and how far.
    pub(crate) place: Option<(usize, u64)>,
}

impl Dispatch {
    /// Whether 4 aligned bytes of the arguments hold this number.
    pub fn has_value(&self, value: u32) -> bool {
        let halves = |word: &Word| [word.value as u32, (word.value >> 32) as u32];
        self.arguments.iter().filter(|word| !word.is_address).flat_map(halves).any(|half| half == value)
    }

    pub fn has_pointer<T>(&self, pointer: *const T) -> bool {
        self.arguments.iter().any(|word| word.value == pointer as u64)
    }
}

impl fmt::Display for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code_length, code, groups, group_shape, arguments } = self;
        write!(f, "code {code:016x} of {code_length} bytes, groups {groups:?} of shape {group_shape:x?}:")?;
        arguments.iter().try_for_each(|word| match word.place {
            Some((allocation, offset)) => write!(f, " allocation{allocation}+{offset:#x}"),
            None => write!(f, " {}{:x}", if word.is_address { "@" } else { "" }, word.value),
        })
    }
}

/// The test's living allocations by their address, each with its number and size.
#[derive(Default)]
struct Allocations {
    living: BTreeMap<u64, (usize, u64)>,
    made: usize,
}

impl Allocations {
    /// Takes in one line of a log, and gives it back if it is one of the program's kernels.
    fn read(&mut self, line: &str) -> Option<Dispatch> {
        let mut fields = line.split(' ');
        let kind = fields.next()?;
        let hexadecimal =
            |text: &str| u64::from_str_radix(text, 16).unwrap_or_else(|_| panic!("bad line: {line}"));
        let mut number = || hexadecimal(fields.next().unwrap_or_default());
        match kind {
            "allocated" => {
                self.living.insert(number(), (self.made, number()));
                self.made += 1;
            }
            "freed" => _ = self.living.remove(&number()),
            "driver" => {}
            _ => {
                let (code_length, code) = (number(), number());
                let [groups, group_shape] = [(); 2].map(|()| [(); 3].map(|()| number()));
                let word = |text: &str| {
                    let value = hexadecimal(text.trim_start_matches('@'));
                    Word { value, is_address: text.starts_with('@'), place: self.place_of(value) }
                };
                return Some(Dispatch {
                    code_length,
                    code,
                    groups,
                    group_shape,
                    arguments: fields.map(word).collect(),
                });
            }
        }
        None
    }

    fn place_of(&self, address: u64) -> Option<(usize, u64)> {
        let (start, &(number, size)) = self.living.range(..=address).next_back()?;
        (address - start < size).then_some((number, address - start))
    }
}

/// The program's kernels in a log, read a line at a time.
pub(crate) fn parse(log: impl BufRead) -> impl Iterator<Item = Dispatch> {
    let mut allocations = Allocations::default();
    log.lines().filter_map(move |line| allocations.read(&line.expect("the log is text")))
}

pub(crate) fn read(log: &Path) -> impl Iterator<Item = Dispatch> + use<> {
    parse(BufReader::new(File::open(log).unwrap_or_else(|error| panic!("{}: {error}", log.display()))))
}

/// The kernels that start during `work`.
pub(crate) fn during(work: impl FnOnce()) -> Vec<Dispatch> {
    assert!(env::var_os(LOG_VARIABLE).is_none(), "this body's kernels are logged for a comparison already");
    let log = artifacts::scratch("dispatches").join(process::id().to_string());
    // A failed test of the same process number may have left one.
    _ = fs::remove_file(&log);
    Control.log_dispatches(Some(&log));
    work();
    Control.log_dispatches(None);
    let dispatches = read(&log).collect();
    fs::remove_file(log).expect("target/ is writable");
    dispatches
}

pub(crate) fn note_allocation(address: u64, size: usize) {
    note(format_args!("allocated {address:x} {size:x}\n"));
}

pub(crate) fn note_free(address: u64) {
    note(format_args!("freed {address:x}\n"));
}

fn note(line: fmt::Arguments) {
    static LOG: LazyLock<Option<File>> = LazyLock::new(|| {
        let open = |path| File::options().create(true).append(true).open(path).expect("the log is writable");
        env::var_os(LOG_VARIABLE).map(open)
    });
    if let Some(mut log) = LOG.as_ref() {
        // One write, so that the mock's lines cannot come between its parts.
        log.write_all(line.to_string().as_bytes()).expect("the log is writable");
    }
}
