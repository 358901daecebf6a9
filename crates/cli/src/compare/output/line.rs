//! A line of output, split into its fixed text and its numbers.
//!
//! In `step 3: sum=0x1f in 2.5 ms`, the numbers are `3` and `0x1f`, and `2.5 ms` is a time. The rest, with a
//! mark in place of each of those, is the line's *shape*. Lines that one `printf` writes have one shape.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

/// A number with one of these units, or with a rate such as `GB/s`, is a measure of time.
const TIME_UNITS: [&str; 18] = [
    "s",
    "ms",
    "us",
    "µs",
    "μs",
    "ns",
    "sec",
    "secs",
    "msec",
    "usec",
    "second",
    "seconds",
    "milliseconds",
    "microseconds",
    "nanoseconds",
    "fps",
    "gflops",
    "tflops",
];
const RATES: [&str; 3] = ["/s", "/sec", "/second"];

#[derive(Default)]
pub struct Line {
    /// Counted from 1.
    pub number: usize,
    /// Bytes, because output that is not text has to be the same too.
    pub text: Vec<u8>,
    pub shape: u64,
    /// Where each word that has a digit is, unless it is a time.
    numbers: Vec<Range<usize>>,
    pub has_time: bool,
}

impl Line {
    /// Works out the other fields from `text`.
    pub fn split(&mut self) {
        let (text, mut shape) = (&self.text[..], DefaultHasher::new());
        let (mut fixed_from, mut at) = (0, 0);
        self.numbers.clear();
        self.has_time = false;
        while let Some(digit) = text[at..].iter().position(u8::is_ascii_digit).map(|offset| at + offset) {
            let start = digit - text[at..digit].iter().rev().take_while(|&&byte| is_in_word(byte)).count();
            at = digit + text[digit..].iter().take_while(|&&byte| is_in_word(byte)).count();
            // The spaces that pad a number come and go with its width.
            shape.write(text[fixed_from..start].trim_ascii());
            match end_of_time(text, start..at) {
                Some(end) => (at, self.has_time) = (end, true),
                None => self.numbers.push(start..at),
            }
            shape.write_usize(self.numbers.len());
            fixed_from = at;
        }
        shape.write(text[fixed_from..].trim_ascii());
        self.shape = shape.finish();
    }

    /// What can be compared: the whole line unless it has a time, and then each number.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let whole = if self.has_time { &[][..] } else { &self.text };
        [whole].into_iter().chain(self.numbers.iter().map(|place| &self.text[place.clone()]))
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-')
}

/// Where the unit ends, if `word` is a number that a unit of time follows, with or without a space.
fn end_of_time(text: &[u8], word: Range<usize>) -> Option<usize> {
    let in_number = |byte: &&u8| byte.is_ascii_digit() || matches!(byte, b'.' | b'e' | b'+' | b'-');
    let after_number = word.start + text[word.clone()].iter().take_while(in_number).count();
    let start = after_number + usize::from(text.get(after_number) == Some(&b' '));
    let in_unit = |byte: &&u8| byte.is_ascii_alphabetic() || **byte == b'/' || !byte.is_ascii();
    let end = start + text[start..].iter().take_while(in_unit).count();
    let (unit, rest) = (&text[start..end], &text[end..]);
    // In `n=5 s=7`, the word names the next number.
    let is_label = matches!(rest.first(), Some(b'=' | b'0'..=b'9'));
    if after_number == word.start || unit.is_empty() || is_label {
        return None;
    }
    let is_time = TIME_UNITS.iter().any(|name| unit.eq_ignore_ascii_case(name.as_bytes()))
        || RATES.iter().any(|rate| unit.ends_with(rate.as_bytes()))
        || rest.starts_with(b" per second");
    is_time.then_some(end.max(word.end))
}

pub fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}
