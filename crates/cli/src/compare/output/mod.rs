//! Whether a program printed the same under both adapters.
//!
//! Times, addresses and the amount of progress that is shown differ from run to run. So Intel's runs are first
//! compared with each other, and zeal's must have only what those have in common:
//!
//! - no line of a [shape](mod@line) that none of them has, and a line of each shape that all of them have;
//! - as many lines of a shape, if they agree on how many. Such lines are *steady*;
//! - each number of the steady lines on which they agree;
//! - the steady lines in the same order, if they agree on one.
//!
//! A diff would hold both texts in memory. This reads each text twice, and keeps a table of fixed size.

mod line;
mod shapes;
mod texts;

use std::io;

use line::Line;
use shapes::{COLUMNS, Groups, Norm, Tally, fingerprints, tally};
pub use texts::{Keep, Texts};
use texts::{Reader, is_error};

/// The size of the table in which [`Judge::locate`] counts lines.
const COUNTERS: usize = 1 << 18;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Agreement {
    /// The lines of a run that were compared whole, those of which only some numbers were, and the rest.
    pub steady: usize,
    pub partly: usize,
    pub varying: usize,
    pub difference: Option<Difference>,
}

impl Agreement {
    /// None if nothing could be compared.
    pub fn agreed(&self) -> Option<bool> {
        (self.difference.is_some() || self.steady + self.partly > 0).then_some(self.difference.is_none())
    }

    /// Counts a line, given which of its [parts](Line::parts) were compared.
    fn count(&mut self, line: &Line, compared: &[bool]) {
        *match compared {
            [true, ..] if !line.has_time => &mut self.steady,
            [_, numbers @ ..] if numbers.contains(&true) => &mut self.partly,
            _ => &mut self.varying,
        } += 1;
    }
}

/// A place where a run of zeal's differs. A side has no line if only the other printed one.
#[derive(Debug, PartialEq, Eq)]
pub struct Difference {
    /// Counted from 1, in Intel's first run if that has the line.
    pub line: usize,
    pub intel: Option<String>,
    pub zeal: Option<String>,
}

impl Difference {
    fn between(intel: Option<&Line>, zeal: Option<&Line>) -> Self {
        let text = |line: &Line| String::from_utf8_lossy(&line.text).into_owned();
        Self {
            line: intel.or(zeal).map_or(1, |line| line.number),
            intel: intel.map(text),
            zeal: zeal.map(text),
        }
    }
}

/// There are at least two runs of Intel's.
pub fn compare(intel: &Texts, zeal: &Texts) -> io::Result<Agreement> {
    let mut judge = Judge::new(intel)?;
    let mut unordered = None;
    for (run, reader) in zeal.readers().enumerate() {
        if unordered.is_none() {
            unordered = judge.without_order(reader, zeal, run)?;
        }
    }
    let mut agreement = judge.in_order(zeal)?.map_or_else(|| judge.count_without_order(), Ok)?;
    agreement.difference = unordered.or(agreement.difference);
    Ok(agreement)
}

struct Judge<'a> {
    intel: &'a Texts,
    groups: Groups,
    norms: Vec<Norm>,
    /// Whether each of Intel's runs has a shape that no other has, as with a temporary file's name or sampled
    /// text. A new shape of zeal's then proves nothing, unless it reads as an error.
    invents_shapes: bool,
}

impl<'a> Judge<'a> {
    fn new(intel: &'a Texts) -> io::Result<Self> {
        let (mut groups, mut norms) = (Groups::default(), Vec::<Norm>::new());
        for (run, reader) in intel.readers().enumerate() {
            let tallies = tally(reader, &mut groups)?;
            if run == 0 {
                norms = tallies.into_iter().map(Norm::new).collect();
            } else {
                norms.iter_mut().zip(&tallies).for_each(|(norm, tally)| norm.add(run, tally));
            }
        }
        let has_its_own = |run| norms.iter().any(|norm| norm.runs == 1 && norm.last_run == run);
        let invents_shapes = (0..intel.readers().len()).all(has_its_own);
        Ok(Self { intel, groups, norms, invents_shapes })
    }

    fn reference(&self) -> Reader<'a> {
        self.intel.readers().next().expect("there is a run of Intel's")
    }

    /// Compares the tallies of one of zeal's runs with Intel's.
    fn without_order(&mut self, reader: Reader, zeal: &Texts, run: usize) -> io::Result<Option<Difference>> {
        let again = || zeal.readers().nth(run).expect("the run was just read");
        let (tallies, runs) = (tally(reader, &mut self.groups)?, self.intel.readers().len());
        let pairs = || self.norms.iter().zip(&tallies);
        let has_new_shape = pairs().any(|(norm, tally)| norm.runs == 0 && tally.lines > 0);
        let is_missing = |norm: &Norm, tally: &Tally| norm.runs == runs && tally.lines == 0;
        let wrong =
            pairs().enumerate().filter(|(_, (norm, _))| norm.runs > 0).find_map(|(group, (norm, tally))| {
                let is_wrong = |&column: &usize| {
                    norm.steady_columns[column] && tally.sums[column] != norm.first.sums[column]
                };
                let is_miscounted =
                    is_missing(norm, tally) || norm.is_steady && tally.lines != norm.first.lines;
                (0..COLUMNS).find(is_wrong).or(is_miscounted.then_some(0)).map(|column| (group, column))
            });
        let new = if has_new_shape { self.first_new_line(again())? } else { None };
        let [intel, zeal] = match wrong {
            Some((group, column)) => self.locate(group, column, again)?,
            None => [None, None],
        };
        // A line whose words changed is missing under its old shape, and new under another.
        let zeal = zeal.or(new);
        Ok((wrong.is_some() || zeal.is_some()).then(|| Difference::between(intel.as_ref(), zeal.as_ref())))
    }

    fn first_new_line(&mut self, run: Reader) -> io::Result<Option<Line>> {
        find(run, |line| {
            self.norms[self.groups.of(line)].runs == 0 && (!self.invents_shapes || is_error(&line.text))
        })
    }

    /// Of a group's lines, Intel's first whose column zeal's run lacks, and zeal's first that Intel's lacks.
    fn locate<'z>(
        &mut self,
        group: usize,
        column: usize,
        zeal: impl Fn() -> Reader<'z>,
    ) -> io::Result<[Option<Line>; 2]> {
        let (mut surplus, [first, second]) = (vec![0i64; COUNTERS], [self.reference(), self.reference()]);
        let mut counter = |line: &Line| {
            (self.groups.of(line) == group).then(|| fingerprints(line)[column] as usize % COUNTERS)
        };
        for (mut run, step) in [(first, 1), (zeal(), -1)] {
            let mut line = Line::default();
            while run.next(&mut line)? {
                counter(&line).inspect(|&index| surplus[index] += step);
            }
        }
        let mut first_with =
            |run, sign| find(run, |line| counter(line).is_some_and(|index| surplus[index].signum() == sign));
        Ok([first_with(second, 1)?, first_with(zeal(), -1)?])
    }

    /// Reads the next steady line.
    fn next_steady(&mut self, run: &mut Reader, line: &mut Line) -> io::Result<bool> {
        while run.next(line)? {
            let norm = &self.norms[self.groups.of(line)];
            if norm.is_steady && norm.runs > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Compares the steady lines of all runs, place by place. None if Intel's runs agree on no order.
    fn in_order(&mut self, zeal: &Texts) -> io::Result<Option<Agreement>> {
        let (mut reference, mut others) = (self.reference(), Vec::from_iter(self.intel.readers().skip(1)));
        let mut of_zeal: Vec<_> = zeal.readers().collect();
        let (mut expected, mut found, mut compared) = (Line::default(), Line::default(), Vec::new());
        let unsteady = self.norms.iter().filter(|norm| !norm.is_steady).map(|norm| norm.first.lines).sum();
        let mut agreement = Agreement { varying: unsteady, ..Agreement::default() };
        while self.next_steady(&mut reference, &mut expected)? {
            compared.clear();
            compared.extend(expected.parts().map(|_| true));
            for run in &mut others {
                if !self.next_steady(run, &mut found)? || found.shape != expected.shape {
                    return Ok(None);
                }
                let parts = compared.iter_mut().zip(expected.parts().zip(found.parts()));
                parts.for_each(|(compared, (expected, found))| *compared &= expected == found);
            }
            for run in &mut of_zeal {
                let has_line = self.next_steady(run, &mut found)?;
                let mut parts = compared.iter().zip(expected.parts().zip(found.parts()));
                let is_same = has_line
                    && found.shape == expected.shape
                    && parts.all(|(compared, (expected, found))| !compared || expected == found);
                if !is_same && agreement.difference.is_none() {
                    agreement.difference =
                        Some(Difference::between(Some(&expected), has_line.then_some(&found)));
                }
            }
            // A part that varies in this place may still have been compared as one of a column.
            compared
                .iter_mut()
                .zip(self.steady_columns(&expected))
                .for_each(|(part, column)| *part |= column);
            agreement.count(&expected, &compared);
        }
        Ok(Some(agreement))
    }

    /// For each part of a line, whether [`without_order`](Self::without_order) compared it.
    fn steady_columns(&mut self, line: &Line) -> impl Iterator<Item = bool> + use<> {
        let columns = self.norms[self.groups.of(line)].steady_columns;
        (0..line.parts().count()).map(move |part| columns[part.min(COLUMNS - 1)])
    }

    fn count_without_order(&mut self) -> io::Result<Agreement> {
        let (mut reference, mut line, mut agreement) =
            (self.reference(), Line::default(), Agreement::default());
        while reference.next(&mut line)? {
            agreement.count(&line, &Vec::from_iter(self.steady_columns(&line)));
        }
        Ok(agreement)
    }
}

fn find(mut run: Reader, mut is_wanted: impl FnMut(&Line) -> bool) -> io::Result<Option<Line>> {
    let mut line = Line::default();
    while run.next(&mut line)? {
        if is_wanted(&line) {
            return Ok(Some(line));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(keep: Keep, runs: [&[u8]; 2]) -> Texts {
        let mut texts = Texts::new(keep).unwrap();
        runs.into_iter().for_each(|run| texts.add(run).unwrap());
        texts
    }

    /// A `|` ends a line. The first of zeal's runs is like Intel's first.
    fn compared(keep: Keep, intel: [&str; 2], zeal: &str) -> Agreement {
        let [first, second, zeal] =
            [intel[0], intel[1], zeal].map(|text| text.replace('|', "\n").into_bytes());
        compare(&texts(keep, [&first, &second]), &texts(keep, [&first, &zeal])).unwrap()
    }

    #[test]
    fn only_what_intels_runs_agree_on_is_demanded_and_only_that_is_counted() {
        for (intel, zeal, counts) in [
            (["a|1ms|b", "a|2ms|b"], "a|3ms|b", [2, 0, 1]),
            (["a|b", "b|a"], "b|a", [2, 0, 0]),
            (["a|step 1|b", "a|step 1|step 2|b"], "a|step 1|step 2|step 3|b", [2, 0, 1]),
            (["sum 7 in 0.5 s", "sum 7 in 0.5 s"], "sum 7 in 400 ms", [0, 1, 0]),
            (["3.5 GB/s, 9 tokens per second"; 2], "4 GB/s, 12 tokens per second", [0, 0, 1]),
            (["n=7 at   0x1f", "n=7 at  0x2ab"], "n=7 at 0x3abc", [0, 1, 0]),
            (
                ["rank 0: 5 1.1|rank 1: 6 1.2", "rank 1: 6 1.3|rank 0: 5 1.4"],
                "rank 1: 6 1.5|rank 0: 5 1.6",
                [0, 2, 0],
            ),
            (["a|in tmpabc", "a|in tmpxyz"], "a|in tmpqrs", [1, 0, 1]),
            (["on Level-Zero, 1"; 2], "on Level-Zero V2 (zeal 0.1.0), 1", [1, 0, 0]),
            (["", ""], "", [0, 0, 0]),
        ] {
            let agreement = compared(Keep::All, intel, zeal);
            let [steady, partly, varying] = counts;
            assert_eq!(agreement, Agreement { steady, partly, varying, difference: None }, "{zeal}");
            assert_eq!(agreement.agreed(), (steady + partly > 0).then_some(true));
        }
    }

    #[test]
    fn a_line_that_is_changed_missing_added_or_moved_is_found() {
        for (intel, zeal, line, quoted) in [
            (["a|1ms|b", "a|2ms|b"], "a|3ms|c", 3, ["b", "c"]),
            (["a|b|c"; 2], "a|b", 3, ["c", ""]),
            (["a|b"; 2], "a|x|b", 2, ["", "x"]),
            (["a|b"; 2], "b|a", 1, ["a", "b"]),
            (["a|b", "b|a"], "a|a", 1, ["", "a"]),
            (["", ""], "x", 1, ["", "x"]),
            (["a 1|a 2|a 3"; 2], "a 1|a -2|a 3", 2, ["a 2", "a -2"]),
            (["5|0.31", "5|0.32"], "6|0.33", 1, ["5", "6"]),
            (["sum 42 in 3 ms", "sum 42 in 4 ms"], "sum 41 in 5 ms", 1, ["sum 42 in 3 ms", "sum 41 in 5 ms"]),
            (["n=5 s=7"; 2], "n=6 s=7", 1, ["n=5 s=7", "n=6 s=7"]),
            (["step 1", "step 1|step 2"], "step 1|ERROR: NaN in result", 2, ["", "ERROR: NaN in result"]),
            (["a|step 1", "a|step 1|step 2"], "a", 2, ["step 1", ""]),
            (["in tmpabc", "in tmpxyz"], "in tmpqrs|failed", 2, ["", "failed"]),
            (["r 0: 5|r 1: 6", "r 1: 6|r 0: 5"], "r 1: 7|r 0: 5", 2, ["r 1: 6", "r 1: 7"]),
        ] {
            let [intels, zeals] = quoted.map(|text| (!text.is_empty()).then(|| text.into()));
            let expected = Difference { line, intel: intels, zeal: zeals };
            assert_eq!(compared(Keep::All, intel, zeal).difference, Some(expected), "{zeal}");
        }
        let binary = compare(&texts(Keep::All, [&[0xfe]; 2]), &texts(Keep::All, [&[0xff]; 2]));
        assert_eq!(binary.unwrap().agreed(), Some(false));
    }

    #[test]
    fn of_standard_error_only_the_errors_count() {
        assert_eq!(compared(Keep::Errors, ["loading"; 2], "cached").agreed(), None);
        for error in ["ERROR: 3", "a ValueError", "check failed", "x is nan"] {
            let difference = compared(Keep::Errors, ["loading"; 2], &format!("loading|{error}")).difference;
            assert_eq!(difference, Some(Difference { line: 2, intel: None, zeal: Some(error.into()) }));
        }
    }

    #[test]
    fn more_shapes_than_the_table_holds_are_still_compared() {
        let word =
            |number: usize| String::from_iter(number.to_string().bytes().map(|digit| char::from(digit + 49)));
        let text =
            |wrong| Vec::from_iter((0..10_000).map(|n| word(if n == wrong { 77_777 } else { n }))).join("|");
        let right = text(usize::MAX);
        assert_eq!(compared(Keep::All, [&right; 2], &right).steady, 10_000);
        assert_eq!(compared(Keep::All, [&right; 2], &text(9_500)).agreed(), Some(false));
    }
}
