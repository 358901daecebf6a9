//! Forecasts the length of a wait from the earlier waits for the same number of commands.
//!
//! A step may have several such waits, as when it launches three kernels and waits after each. Their lengths then
//! repeat with a period of three. So each period has a score, which rises when a wait is as long as the one a period
//! before, and falls faster when it is not. Lengths in a random order earn no period a score, and get no forecast.

use std::time::Duration;

use crate::policy::{MEDIUM_WAIT, SHORT_WAIT};

const LONGEST_PERIOD: usize = 8;
/// High enough that one odd wait leaves a forecast in place, and low enough that a broken pattern is soon given up.
const HIGHEST_SCORE: u8 = 16;
const PENALTY: u8 = 2;
/// Two lengths match if they differ by at most one part in this many.
const TOLERANCE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Forecast {
    /// It errs on the short side.
    pub length: Duration,
    /// From 1 up: roughly how many waits in a row have borne it out.
    pub confidence: u32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct History {
    /// In microseconds, newest first. Zero stands for no wait.
    lengths: [u32; 2 * LONGEST_PERIOD],
    /// For the periods from 1 up.
    scores: [u8; LONGEST_PERIOD],
}

impl History {
    pub fn add(&mut self, length: Duration) {
        let length = length.as_micros().try_into().unwrap_or(u32::MAX).max(1);
        for (score, earlier) in self.scores.iter_mut().zip(self.lengths) {
            *score = if earlier > 0 && matches(length, earlier) {
                HIGHEST_SCORE.min(*score + 1)
            } else {
                score.saturating_sub(PENALTY)
            };
        }
        self.lengths.rotate_right(1);
        self.lengths[0] = length;
    }

    pub fn has_long_wait(&self) -> bool {
        self.lengths[..LONGEST_PERIOD].iter().any(|&length| u128::from(length) > MEDIUM_WAIT.as_micros())
    }

    /// The shortest forecast of the periods with the best score. A period counts once its score exceeds its length.
    pub fn forecast(&self) -> Option<Forecast> {
        let best = usize::from(self.scores.into_iter().max()?);
        let mut periods = (1..=LONGEST_PERIOD).filter(|&period| usize::from(self.scores[period - 1]) == best);
        let first = periods.next().filter(|&period| best > period)?;
        let shorter_of_two = |period: usize| self.lengths[period - 1].min(self.lengths[2 * period - 1]);
        let length = periods.map(shorter_of_two).fold(shorter_of_two(first), u32::min);
        Some(Forecast { length: Duration::from_micros(length.into()), confidence: (best - first) as u32 })
    }
}

/// All short waits match each other, since they are treated alike.
fn matches(one: u32, other: u32) -> bool {
    let [one, other] = [one, other].map(|length| length.max(SHORT_WAIT.as_micros() as u32));
    one.abs_diff(other) <= one.min(other) / TOLERANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forecast(lengths: &[u64]) -> Option<u128> {
        let mut history = History::default();
        lengths.iter().for_each(|&length| history.add(Duration::from_micros(length)));
        history.forecast().map(|forecast| forecast.length.as_micros())
    }

    #[test]
    fn three_like_waits_give_a_forecast() {
        assert_eq!(forecast(&[5000, 5000]), None);
        assert_eq!(forecast(&[5000, 4900, 5100]), Some(4900));
        assert_eq!(forecast(&[5000, 1000, 3000, 8000, 2000]), None);
    }

    #[test]
    fn each_wait_of_a_step_has_its_own_forecast() {
        let steps = [5000, 50, 1000].repeat(4);
        assert_eq!([9, 10, 11].map(|count| forecast(&steps[..count])), [5000, 50, 1000].map(Some));
    }

    #[test]
    fn one_long_wait_changes_no_forecast() {
        assert_eq!(forecast(&[&[5000; 30][..], &[50_000]].concat()), Some(5000));
    }
}
