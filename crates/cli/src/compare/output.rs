//! Whether a program printed the same under both adapters.
//!
//! Times and addresses differ from run to run, so Intel's adapter is first compared with itself. A line is
//! *steady* if each of its runs prints it equally often. zeal's runs must have the steady lines, in the same
//! order if Intel's runs agree on one, and as many lines in all if Intel's runs agree on that.

use std::collections::HashMap;

use regex_lite::Regex;

#[derive(Debug, PartialEq, Eq)]
pub struct Agreement {
    /// How many lines of a run were compared, and how many were not because they vary.
    pub steady: usize,
    pub varying: usize,
    pub difference: Option<Difference>,
}

/// The first place where a run of zeal's differs. A side has no line if its output ended before.
#[derive(Debug, PartialEq, Eq)]
pub struct Difference {
    /// Counted from 1.
    pub line: usize,
    pub intel: Option<String>,
    pub zeal: Option<String>,
}

/// Each text is the output of one run. There is at least one of Intel's.
pub fn compare(intel: &[Vec<u8>], zeal: &[Vec<u8>]) -> Agreement {
    let (intel, zeal): (Vec<_>, Vec<_>) =
        (intel.iter().map(|text| lines(text)).collect(), zeal.iter().map(|text| lines(text)).collect());
    let mut steady = counts(&intel[0]);
    for other in intel[1..].iter().map(|run| counts(run)) {
        steady.retain(|line, count| other.get(line) == Some(count));
    }
    let is_steady = |line: &&Line| steady.contains_key(&line[..]);
    let has_one_order =
        intel.iter().all(|run| run.iter().filter(is_steady).eq(intel[0].iter().filter(is_steady)));
    let has_one_length = intel.iter().all(|run| run.len() == intel[0].len());

    let first_difference = |run: &Vec<Line>| {
        let (found, mut in_order) = (counts(run), run.iter().filter(is_steady));
        let mut is_wrong = |line: &Line| {
            if has_one_order {
                in_order.next() != Some(line)
            } else {
                found.get(&line[..]) != steady.get(&line[..])
            }
        };
        let wrong = intel[0].iter().position(|line| is_steady(&line) && is_wrong(line));
        let first_unequal = || run.iter().zip(&intel[0]).take_while(|(a, b)| a == b || !is_steady(b)).count();
        let index = wrong.or_else(|| (has_one_length && run.len() != intel[0].len()).then(first_unequal))?;
        let text = |run: &[Line]| run.get(index).map(|line| String::from_utf8_lossy(line).into_owned());
        Some(Difference { line: index + 1, intel: text(&intel[0]), zeal: text(run) })
    };
    let compared = steady.values().sum();
    Agreement {
        steady: compared,
        varying: intel[0].len() - compared,
        difference: zeal.iter().find_map(first_difference),
    }
}

/// Bytes, because output that is not text has to be the same too.
type Line = Vec<u8>;

/// The lines, less the part of the platform's name that tells the adapters apart.
fn lines(text: &[u8]) -> Vec<Line> {
    let adapter = Regex::new(r"Level-Zero V2( \(zeal [^)]*\))?").expect("the expression is valid");
    let line = |line: &[u8]| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let naming = str::from_utf8(line).ok().filter(|text| text.contains("Level-Zero V2"));
        naming.map_or_else(|| line.into(), |text| adapter.replace_all(text, "Level-Zero").as_bytes().into())
    };
    text.split_inclusive(|&byte| byte == b'\n').map(line).collect()
}

fn counts(lines: &[Line]) -> HashMap<&[u8], usize> {
    let mut counts = HashMap::new();
    lines.iter().for_each(|line| *counts.entry(&line[..]).or_default() += 1);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line at which they differ, where each word is a line.
    fn differs(intel: [&str; 2], zeal: &str) -> Option<usize> {
        let text = |words: &str| words.replace(' ', "\n").into_bytes();
        compare(&intel.map(text), &[text(intel[0]), text(zeal)]).difference.map(|difference| difference.line)
    }

    #[test]
    fn only_what_intels_runs_agree_on_is_demanded() {
        assert_eq!(differs(["a 1ms b", "a 2ms b"], "a 3ms b"), None);
        assert_eq!(differs(["a b", "b a"], "b a"), None);
        assert_eq!(differs(["a . b", "a . . b"], "a . . . b"), None);
        assert_eq!(differs(["", ""], ""), None);
    }

    #[test]
    fn a_line_that_is_changed_missing_added_or_moved_is_found() {
        assert_eq!(differs(["a 1ms b", "a 2ms b"], "a 3ms c"), Some(3));
        assert_eq!(differs(["a b c", "a b c"], "a b"), Some(3));
        assert_eq!(differs(["a b", "a b"], "a x b"), Some(2));
        assert_eq!(differs(["a b", "a b"], "b a"), Some(1));
        assert_eq!(differs(["a b", "b a"], "a a"), Some(1));
        assert_eq!(differs(["", ""], "x"), Some(1));
        assert!(compare(&[vec![0xfe], vec![0xfe]], &[vec![0xff]]).difference.is_some());
    }

    #[test]
    fn the_platforms_name_is_no_difference() {
        let [legacy, zeal] = ["on Level-Zero, 1\n", "on Level-Zero V2 (zeal 0.1.0), 1\n"].map(Vec::from);
        let agreement = compare(&[legacy.clone(), legacy], &[zeal]);
        assert_eq!(agreement, Agreement { steady: 1, varying: 0, difference: None });
    }
}
