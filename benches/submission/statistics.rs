//! Medians, and how far they can be trusted.

/// The median ratio of paired times, and the interval that holds the true median with 95% confidence.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub median: f64,
    pub low: f64,
    pub high: f64,
    /// The median of the times that were divided by.
    pub reference: f64,
}

impl Ratio {
    /// The interval is that of the sign test, which assumes nothing about the shape of the noise: how many
    /// samples lie below the true median is binomial, with a standard deviation of half the root of their number.
    pub fn of_pairs(times: &[f64], references: &[f64]) -> Self {
        let mut ratios: Vec<_> =
            times.iter().zip(references).map(|(time, reference)| time / reference).collect();
        ratios.sort_by(f64::total_cmp);
        let count = ratios.len() as f64;
        let outside = ((count - 1.0 - 1.96 * count.sqrt()) / 2.0) as usize;
        Self {
            median: median(&ratios),
            low: ratios[outside],
            high: ratios[ratios.len() - 1 - outside],
            reference: median(references),
        }
    }
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
