//! One figure, such as wall time, over the runs of both adapters.

use serde_json::{Value, json};

/// Student's t for a two-sided 95% interval, by degrees of freedom. Between rows the larger value serves.
#[rustfmt::skip]
const T_95: [(usize, f64); 15] = [
    (1, 12.706), (2, 4.303), (3, 3.182), (4, 2.776), (5, 2.571), (6, 2.447), (7, 2.365), (8, 2.306),
    (9, 2.262), (11, 2.201), (14, 2.145), (19, 2.093), (29, 2.045), (49, 2.010), (99, 1.984),
];

/// The values of at least two runs.
#[derive(Default)]
pub struct Sample(pub Vec<f64>);

impl Sample {
    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    pub fn deviation(&self) -> f64 {
        let mean = self.mean();
        (self.0.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (self.0.len() - 1) as f64).sqrt()
    }

    pub fn range(&self) -> [f64; 2] {
        [f64::min, f64::max].map(|pick| self.0.iter().copied().fold(self.0[0], pick))
    }

    fn to_json(&self) -> Value {
        let [min, max] = self.range();
        json!({ "mean": self.mean(), "stddev": self.deviation(), "min": min, "max": max, "runs": self.0 })
    }
}

/// Where zeal's figure lies, against Intel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Lower,
    Higher,
    NotShown,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Higher => "higher",
            Self::NotShown => "no difference shown",
        }
    }
}

/// The runs at one index were made one after the other.
#[derive(Default)]
pub struct Figure {
    pub intel: Sample,
    pub zeal: Sample,
}

impl Figure {
    pub fn add(&mut self, intel: f64, zeal: f64) {
        self.intel.0.push(intel);
        self.zeal.0.push(zeal);
    }

    /// The 95% interval of what zeal adds. Taking the runs in pairs cancels a machine that drifts.
    fn difference(&self) -> [f64; 2] {
        let pairs = Sample(self.zeal.0.iter().zip(&self.intel.0).map(|(zeal, intel)| zeal - intel).collect());
        let count = pairs.0.len();
        let (_, t) = T_95.into_iter().rfind(|&(freedom, _)| freedom < count).unwrap_or(T_95[0]);
        let margin = t * pairs.deviation() / (count as f64).sqrt();
        [pairs.mean() - margin, pairs.mean() + margin]
    }

    pub fn verdict(&self) -> Verdict {
        match self.difference() {
            [_, most] if most < 0.0 => Verdict::Lower,
            [least, _] if least > 0.0 => Verdict::Higher,
            _ => Verdict::NotShown,
        }
    }

    /// zeal's mean over Intel's, and its interval. There is none unless Intel's is above 0.
    pub fn ratio(&self) -> Option<(f64, [f64; 2])> {
        let intel = self.intel.mean();
        (intel > 0.0).then(|| (self.zeal.mean() / intel, self.difference().map(|end| 1.0 + end / intel)))
    }

    pub fn to_json(&self) -> Value {
        let (ratio, interval) = self.ratio().unzip();
        json!({
            "intel": self.intel.to_json(),
            "zeal": self.zeal.to_json(),
            "ratio": ratio,
            "ratio_interval": interval,
            "verdict": self.verdict().words(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figure(intel: &[f64], zeal: &[f64]) -> Figure {
        Figure { intel: Sample(intel.into()), zeal: Sample(zeal.into()) }
    }

    #[test]
    fn the_interval_is_that_of_a_paired_t_test() {
        // The differences are -1, -2 and -3: a mean of -2, and a margin of 4.303 / sqrt(3).
        let few = figure(&[10.0, 10.0, 10.0], &[9.0, 8.0, 7.0]);
        let (ratio, [least, most]) = few.ratio().unwrap();
        assert_eq!(format!("{ratio:.3} {least:.3} {most:.3}"), "0.800 0.552 1.048");
        assert_eq!(
            (few.verdict(), few.zeal.deviation(), few.zeal.range()),
            (Verdict::NotShown, 1.0, [7.0, 9.0])
        );
        assert_eq!(figure(&[10.0; 6], &[9.0, 8.0, 7.0, 9.0, 8.0, 7.0]).verdict(), Verdict::Lower);
    }

    #[test]
    fn drift_hides_no_difference_and_equal_figures_show_none() {
        assert_eq!(figure(&[10.0, 20.0, 30.0], &[11.0, 21.1, 30.9]).verdict(), Verdict::Higher);
        let zeros = figure(&[0.0; 2], &[0.0; 2]);
        assert_eq!((zeros.verdict(), zeros.ratio()), (Verdict::NotShown, None));
    }
}
