//! Reads the values of variables and flags as people type them.
//!
//! Letter case and surrounding spaces never matter, and an empty variable counts as unset. Each reader
//! takes the text, and on failure says what it expected, so it serves both [`read`] and a flag's parser.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::{self, Write};
use std::ops::{Bound, RangeBounds};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::str::FromStr;

/// A value, or the words that follow "expected".
pub type Parsed<T> = Result<T, String>;

/// A variable's value without its surrounding spaces, unless that is empty. It need not be UTF-8.
pub fn variable(name: &str) -> Option<OsString> {
    let value = env::var_os(name)?;
    Some(trim(&value).to_owned()).filter(|value| !value.is_empty())
}

fn trim(value: &OsStr) -> &OsStr {
    OsStr::from_bytes(value.as_bytes().trim_ascii())
}

/// A variable's value. One that `parse` refuses gives a warning, and counts as unset.
pub fn read<T>(name: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Option<T> {
    let value = variable(name)?;
    let warn = |expected: &String| {
        // Unlike `eprintln!`, this does not panic when stderr is closed.
        let line = format!("zeal: ignoring {name}={value:?}: expected {expected}\n");
        _ = io::stderr().write_all(line.as_bytes());
    };
    parse(&value.to_string_lossy()).inspect_err(warn).ok()
}

/// The value that goes with one of some names.
pub fn choice<'a, T>(text: &str, choices: impl IntoIterator<Item = (&'a str, T)>) -> Parsed<T> {
    let mut names = Vec::new();
    for (name, value) in choices {
        if name.eq_ignore_ascii_case(text.trim()) {
            return Ok(value);
        }
        names.push(name);
    }
    let last = names.pop().unwrap_or_default();
    Err(if names.is_empty() { last.into() } else { format!("{} or {last}", names.join(", ")) })
}

fn on_or_off(text: &str) -> Option<bool> {
    let on = ["1", "true", "on", "yes"].map(|word| (word, true));
    let off = ["0", "false", "off", "no"].map(|word| (word, false));
    choice(text, on.into_iter().chain(off)).ok()
}

/// A mask in decimal or hexadecimal, or a word for on (1) or off (0). -1 sets every bit.
pub fn bits(text: &str) -> Parsed<u64> {
    let initial = || choice(text, [("t", true), ("y", true), ("f", false), ("n", false)]).ok();
    if let Some(on) = on_or_off(text).or_else(initial) {
        return Ok(on.into());
    }
    let text = text.trim().to_ascii_lowercase();
    let value = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
    value.map(|value| value as u64).map_err(|_| "a number".into())
}

/// On or off. As in Intel's adapters, any number but 0 means on.
pub fn flag(text: &str) -> Parsed<bool> {
    bits(text).map(|bits| bits != 0).map_err(|_| "1 or 0".into())
}

/// A number in `range`, whose ends are inclusive or open: `1..=16` or `0..`.
pub fn number<T: FromStr + PartialOrd + Display>(text: &str, range: impl RangeBounds<T>) -> Parsed<T> {
    text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let kind = if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number" };
        match (range.start_bound(), range.end_bound()) {
            (Bound::Included(least), Bound::Included(most)) => format!("{kind} from {least} to {most}"),
            (Bound::Included(least), _) => format!("{kind}, {least} or more"),
            _ => kind.into(),
        }
    })
}

/// A number of bytes. `1K`, `1KB` and `1KiB` are all 1,024, as is usual for memory.
pub fn size(text: &str) -> Parsed<u64> {
    let text = text.trim();
    let bytes = parse_size::Config::new().with_binary().parse_size(text.strip_prefix('+').unwrap_or(text));
    bytes.map_err(|_| "a size such as 4096, 256MB or 1.5G".into())
}

/// The entries of a comma-separated list, less the empty ones.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// Where something is kept, if at all. A file that is really called `off` is written `./off`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Off,
    /// A word for on, which asks for the usual place.
    Usual,
    At(PathBuf),
}

impl Place {
    pub fn new(value: &OsStr) -> Self {
        match value.to_str().and_then(on_or_off) {
            Some(true) => Self::Usual,
            Some(false) => Self::Off,
            None if trim(value).is_empty() => Self::Off,
            None => Self::At(trim(value).into()),
        }
    }

    /// The place that a variable names, if it is set.
    pub fn read(name: &str) -> Option<Self> {
        variable(name).map(|value| Self::new(&value))
    }

    /// The path, unless it is off.
    pub fn path(self, usual: impl FnOnce() -> Option<PathBuf>) -> Option<PathBuf> {
        match self {
            Self::Off => None,
            Self::Usual => usual(),
            Self::At(path) => Some(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_take_words_and_numbers() {
        for text in ["1", " TRUE ", "On", "yes", "Y", "2", "-1"] {
            assert_eq!(flag(text), Ok(true), "{text}");
        }
        for text in ["0", "False", " off\n", "NO", "n", "0x0"] {
            assert_eq!(flag(text), Ok(false), "{text}");
        }
        for text in ["maybe", "1 1", "0x", ""] {
            assert_eq!(flag(text), Err("1 or 0".into()), "{text}");
        }
        assert_eq!(["6", "0X10", "-1", "on"].map(bits), [Ok(6), Ok(16), Ok(u64::MAX), Ok(1)]);
    }

    #[test]
    fn every_unit_of_size_is_binary() {
        let sizes = [("4096", 4096), ("64k", 64 << 10), ("256MB", 256 << 20), (" 256 mb\t", 256 << 20)];
        for (text, bytes) in sizes.into_iter().chain([("1.5G", 3 << 29), ("1GiB", 1 << 30), ("+0", 0)]) {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "M", "-1", "1,5G", "12 apples", "99999999999999G"] {
            assert_eq!(size(text), Err("a size such as 4096, 256MB or 1.5G".into()), "{text}");
        }
    }

    #[test]
    fn a_refusal_lists_the_choices_or_gives_the_range() {
        let choices = [("auto", 0), ("direct", 1), ("spin", 2)];
        assert_eq!(choice(" Direct ", choices), Ok(1));
        assert_eq!(choice("fast", choices), Err("auto, direct or spin".into()));
        assert_eq!(number(" 16 ", 1..=16), Ok(16));
        assert_eq!(number("1.5", 1..=16), Err("a whole number from 1 to 16".into()));
        assert_eq!(number("NaN", 0.0..), Err("a number, 0 or more".into()));
        assert_eq!(list(" a, b ,,").collect::<Vec<_>>(), ["a", "b"]);
    }

    #[test]
    fn a_place_is_a_word_or_any_path() {
        let place = |bytes: &[u8]| Place::new(OsStr::from_bytes(bytes));
        assert_eq!([place(b"0"), place(b" OFF "), place(b"Yes")], [Place::Off, Place::Off, Place::Usual]);
        for path in [&b"./off"[..], b"t", b"42", b"My Trace.json", b"caf\xe9"] {
            assert_eq!(place(&[b" ", path, b"\n"].concat()), Place::At(OsStr::from_bytes(path).into()));
        }
    }
}
