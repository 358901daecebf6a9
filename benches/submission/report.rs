//! The figures, and the tables of them.

use std::collections::BTreeSet;
use std::{fs, thread};

use test_support::Release;

use crate::contender::Contender;
use crate::scenarios;
use crate::stack::{PATTERNS, REPLAYED_STEPS};
use crate::statistics::Ratio;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantity {
    /// Of all threads of a SYCL program, for a round in steady state.
    Instructions,
    /// The same in one of the first steps.
    Learning {
        step: u32,
    },
    /// The percentage of launches.
    Replayed,
    /// Nanoseconds for a round.
    HostTime,
    /// Nanoseconds for a step, if kernels take this long.
    Simulated {
        microseconds: u32,
    },
    /// Those of the adapter and both loaders: without the no-op device and the benchmark's loop.
    OwnInstructions,
    Calls,
    Nanoseconds,
    Kibibytes,
}

impl Quantity {
    /// Quantities with the same heading share a table.
    fn heading(self) -> String {
        match self {
            Self::Instructions => "Instructions for a round of a SYCL program".into(),
            Self::Learning { .. } => {
                "Instructions in each of the first steps, as a ratio to Intel's in that step".into()
            }
            Self::Replayed => format!("Launches replayed in {REPLAYED_STEPS} steps"),
            Self::HostTime => "The host's time for a round, in ns".into(),
            Self::Simulated { .. } => "Simulated: a whole step in µs, and its ratio to zeal, direct".into(),
            Self::OwnInstructions => "Instructions of the adapter and the loaders for an operation".into(),
            Self::Calls => "Driver calls for an operation".into(),
            Self::Nanoseconds => "Criterion's time for an operation, in ns".into(),
            Self::Kibibytes => "Memory, in KiB".into(),
        }
    }

    /// The rest are for those who work on zeal: tests guard the calls, and criterion's times are noisy.
    pub fn is_published(self) -> bool {
        self < Self::Calls
    }

    pub fn format(self, value: f64) -> String {
        match self {
            Self::Calls if value < 100.0 => format!("{value:.2}"),
            Self::Replayed => format!("{value:.1}%"),
            Self::Simulated { .. } if value < 1e5 => format!("{:.1}", value / 1e3),
            Self::Simulated { .. } => grouped(value / 1e3),
            _ => grouped(value),
        }
    }
}

fn grouped(value: f64) -> String {
    let digits = format!("{value:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub struct Figure {
    pub scenario: &'static str,
    pub release: Release,
    pub contender: Contender,
    pub quantity: Quantity,
    pub value: f64,
    /// Only a time that was taken in turns with another has one.
    pub ratio: Option<Ratio>,
}

/// Where a figure belongs.
#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    pub scenario: &'static str,
    pub release: Release,
    pub contender: Contender,
    pub quantity: Quantity,
}

pub struct Report(pub Vec<Figure>);

impl Report {
    /// The values of one field that occur, in order.
    pub fn distinct<T: Ord>(&self, field: impl Fn(&Figure) -> T) -> BTreeSet<T> {
        self.0.iter().map(field).collect()
    }

    pub fn find(&self, key: Key) -> Option<&Figure> {
        self.0.iter().find(|figure| figure.key() == key)
    }

    /// One of zeal's figures over the better of Intel's two.
    fn ratio(&self, figure: &Figure) -> Option<f64> {
        let intel =
            Contender::INTEL.map(|contender| Some(self.find(Key { contender, ..figure.key() })?.value));
        let best = intel.into_iter().flatten().min_by(f64::total_cmp)?;
        (figure.contender.is_ours() && best > 0.0).then(|| figure.value / best)
    }

    fn cell(&self, figure: &Figure) -> String {
        let value = figure.quantity.format(figure.value);
        match (figure.quantity, figure.ratio, self.ratio(figure)) {
            (Quantity::HostTime, Some(Ratio { median, low, high }), _) => {
                format!("{median:.2} [{low:.2}, {high:.2}]")
            }
            (_, Some(Ratio { median, low, high }), _) => format!("{median:.3} [{low:.3}, {high:.3}]"),
            (Quantity::Learning { .. }, _, Some(ratio)) => format!("{ratio:.2}"),
            (Quantity::Simulated { .. }, ..) | (_, None, None) => value,
            (_, None, Some(ratio)) => format!("{value} ({ratio:.2})"),
        }
    }

    /// A Markdown table for each heading that has `wanted` figures, and a line on the machine.
    pub fn tables(&self, wanted: impl Fn(Quantity) -> bool) -> String {
        let mut shown: Vec<_> =
            self.0.iter().filter(|figure| wanted(figure.quantity) && figure.is_shown()).collect();
        shown.sort_by_key(|figure| figure.quantity);
        let section = |figures: &[&Figure]| {
            format!("## {}\n\n{}\n", figures[0].quantity.heading(), self.table(figures.to_vec()))
        };
        let sections = shown.chunk_by(|a, b| a.quantity.heading() == b.quantity.heading()).map(section);
        format!(
            "Measured on {}, with no GPU. Ratios are to the better of Intel's adapters, in the same run.\n\
             A time's ratio is a median, with its 95% interval in square brackets.\n\n{}",
            machine(),
            sections.collect::<String>().trim_end()
        )
    }

    fn table(&self, mut figures: Vec<&Figure>) -> String {
        figures.sort_by_key(|figure| figure.column_order());
        let mut columns: Vec<_> = figures.iter().map(|figure| figure.column()).collect();
        columns.dedup();
        figures.sort_by_key(|figure| figure.row_order());

        let header =
            figures[0].row().into_iter().map(|(title, _)| title.to_owned()).chain(columns.iter().cloned());
        let line = |row: &[&Figure]| {
            let cell = |column: &String| {
                row.iter().find(|figure| figure.column() == *column).map(|figure| self.cell(figure))
            };
            let cells = columns.iter().map(|column| cell(column).unwrap_or_default());
            row[0].row().into_iter().map(|(_, label)| label).chain(cells).collect()
        };
        let rows = figures.chunk_by(|a, b| a.row() == b.row()).map(line);
        align(&std::iter::once(header.collect()).chain(rows).collect::<Vec<_>>())
    }
}

impl Figure {
    fn key(&self) -> Key {
        Key {
            scenario: self.scenario,
            release: self.release,
            contender: self.contender,
            quantity: self.quantity,
        }
    }

    /// The first steps are columns, so only zeal's fit.
    fn is_shown(&self) -> bool {
        !matches!(self.quantity, Quantity::Learning { .. }) || self.contender == Contender::Zeal
    }

    /// The many scenarios of the UR loader have their releases side by side, to keep their table short.
    fn is_of_ur(&self) -> bool {
        self.quantity >= Quantity::OwnInstructions
    }

    /// The title and text of each label of its row.
    fn row(&self) -> Vec<(&'static str, String)> {
        if self.is_of_ur() {
            return vec![("scenario", self.scenario.to_owned())];
        }
        let mut labels =
            vec![("pattern", self.scenario.to_owned()), ("release", self.release.name().to_owned())];
        if let Quantity::Simulated { microseconds } = self.quantity {
            labels.push(("kernels", format!("{microseconds} µs")));
        }
        labels
    }

    fn row_order(&self) -> impl Ord + use<> {
        let place = match self.is_of_ur() {
            true => scenarios::ALL.iter().position(|scenario| scenario.name == self.scenario),
            false => PATTERNS.iter().position(|&name| name == self.scenario),
        };
        (place, self.release, self.quantity)
    }

    fn column(&self) -> String {
        match self.quantity {
            Quantity::Learning { step } => step.to_string(),
            _ if self.is_of_ur() => format!("{}, {}", self.contender.title(), self.release.name()),
            _ => self.contender.title().to_owned(),
        }
    }

    fn column_order(&self) -> impl Ord + use<> {
        (self.is_of_ur().then_some(self.release), self.contender, self.quantity)
    }
}

/// Lays out lines of cells, the first being the header, with all columns but the first to the right.
fn align(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(2, usize::max);
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    let rule = widths
        .iter()
        .enumerate()
        .map(|(column, &width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
    let format = |line: &Vec<String>| {
        let cells = line.iter().zip(&widths).enumerate().map(|(column, (text, &width))| {
            if column == 0 { format!("{text:<width$}") } else { format!("{text:>width$}") }
        });
        format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
    };
    [&lines[0], &rule.collect()].into_iter().chain(&lines[1..]).map(format).collect()
}

fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    format!("{cores} cores of {}", model.map_or("an unknown processor", |(_, model)| model))
}
