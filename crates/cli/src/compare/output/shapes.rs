//! What a run printed, summed up by the shape of its lines and with no regard to their order.

use std::collections::HashMap;
use std::io;

use super::line::{Line, hash};
use super::texts::Reader;

/// This many shapes are told apart, which bounds the memory. Any more share [`SHARED_GROUPS`] groups.
const MOST_SHAPES: usize = 1 << 13;
const SHARED_GROUPS: usize = 1 << 10;
/// How many of a line's parts have a sum of their own. The rest are added to the last.
pub const COLUMNS: usize = 16;

/// Gives each shape the number of its group, which is the same in every run.
#[derive(Default)]
pub struct Groups(HashMap<u64, usize>);

impl Groups {
    pub fn of(&mut self, line: &Line) -> usize {
        let next = SHARED_GROUPS + self.0.len();
        if self.0.len() < MOST_SHAPES {
            return *self.0.entry(line.shape).or_insert(next);
        }
        self.0.get(&line.shape).copied().unwrap_or(line.shape as usize % SHARED_GROUPS)
    }
}

/// The lines of one group in one run.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub lines: usize,
    /// The sum of their [`fingerprints`].
    pub sums: [u64; COLUMNS],
}

/// A hash of each part of the line.
pub fn fingerprints(line: &Line) -> [u64; COLUMNS] {
    let mut columns = [0u64; COLUMNS];
    for (index, part) in line.parts().enumerate() {
        let column = &mut columns[index.min(COLUMNS - 1)];
        *column = column.rotate_left(1).wrapping_add(hash(part) ^ line.shape);
    }
    columns
}

/// A tally for each group.
pub fn tally(mut run: Reader, groups: &mut Groups) -> io::Result<Vec<Tally>> {
    let (mut tallies, mut line) = (vec![Tally::default(); SHARED_GROUPS + MOST_SHAPES], Line::default());
    while run.next(&mut line)? {
        let tally = &mut tallies[groups.of(&line)];
        tally.lines += 1;
        tally.sums.iter_mut().zip(fingerprints(&line)).for_each(|(sum, part)| *sum = sum.wrapping_add(part));
    }
    Ok(tallies)
}

/// What all of Intel's runs have in common, for one group.
#[derive(Clone, Copy)]
pub struct Norm {
    pub first: Tally,
    /// How many runs have a line of it.
    pub runs: usize,
    /// Whether every run has as many lines of it.
    pub is_steady: bool,
    /// Whether every run has the same sum in a column.
    pub steady_columns: [bool; COLUMNS],
    /// The last run that has a line of it.
    pub last_run: usize,
}

impl Norm {
    pub fn new(first: Tally) -> Self {
        let runs = usize::from(first.lines > 0);
        Self { first, runs, is_steady: true, steady_columns: [true; COLUMNS], last_run: 0 }
    }

    pub fn add(&mut self, run: usize, tally: &Tally) {
        if tally.lines > 0 {
            (self.runs, self.last_run) = (self.runs + 1, run);
        }
        self.is_steady &= tally.lines == self.first.lines;
        for column in 0..COLUMNS {
            self.steady_columns[column] &= self.is_steady && tally.sums[column] == self.first.sums[column];
        }
    }
}
