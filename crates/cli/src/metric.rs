//! A figure that the program prints.

use regex_lite::Regex;
use setting::Parsed;

use crate::error::{Error, Result};
use crate::scratch::Scratch;

#[derive(Clone)]
pub struct Metric(Regex);

impl Metric {
    pub fn parse(text: &str) -> Parsed<Self> {
        Regex::new(text).map(Self).map_err(|cause| format!("a regular expression: {cause}"))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The number in the last match, on standard output or else on standard error.
    pub fn of(&self, stdout: &Scratch, stderr: &Scratch) -> Result<f64> {
        let advice = r"Put the number in parentheses, as in --metric '([0-9.]+) tokens per second'.";
        let last_in = |line: String| {
            let groups = self.0.captures_iter(&line).last()?;
            Some(groups.get(1).or(groups.get(0))?.as_str().trim().to_owned())
        };
        let last = stderr.lines()?.chain(stdout.lines()?).filter_map(last_in).last();
        let text =
            last.ok_or_else(|| Error::new("--metric matches no line that the program printed", advice))?;
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| Error::new(format!("--metric matched {text:?}, which is not a number"), advice))
    }
}
