//! The figures, and the table of them.

use std::collections::BTreeSet;
use std::{fs, thread};

use test_support::Release;

use crate::contender::Contender;
use crate::scenarios::{self, PATTERNS, WORKER};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Through the UR loader, on the no-op device.
    Adapter,
    /// A SYCL program on Intel's driver.
    Stack,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantity {
    /// Those of the adapter and both loaders: without the no-op device and the benchmark's loop.
    OwnInstructions,
    Instructions,
    Calls,
    Nanoseconds,
    Kibibytes,
}

impl Quantity {
    /// The quantity that a measuring process calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "calls" => Some(Self::Calls),
            "nanoseconds" => Some(Self::Nanoseconds),
            "kibibytes" => Some(Self::Kibibytes),
            _ => None,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::OwnInstructions => "own instructions",
            Self::Instructions => "all instructions",
            Self::Calls => "driver calls",
            Self::Nanoseconds => "ns",
            Self::Kibibytes => "KiB",
        }
    }

    pub fn format(self, value: f64) -> String {
        if self == Self::Calls && value < 100.0 {
            return format!("{value:.2}");
        }
        let digits = format!("{value:.0}");
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        groups.join(",")
    }
}

pub struct Figure {
    pub level: Level,
    pub scenario: String,
    pub release: Release,
    pub contender: Contender,
    pub quantity: Quantity,
    pub value: f64,
}

/// One scenario on one release.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub level: Level,
    pub scenario: &'a str,
    pub release: Release,
}

#[derive(Default)]
pub struct Report(Vec<Figure>);

impl Report {
    pub fn extend(&mut self, figures: Vec<Figure>) {
        self.0.extend(figures);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The values of one field that occur, in order.
    pub fn distinct<T: Ord>(&self, field: impl Fn(&Figure) -> T) -> BTreeSet<T> {
        self.0.iter().map(field).collect()
    }

    /// The median of what was measured, if anything was.
    pub fn value(&self, row: Row, contender: Contender, quantity: Quantity) -> Option<f64> {
        let wanted = (row.level, row.scenario, row.release, contender, quantity);
        let found =
            self.0.iter().filter(|f| (f.level, &*f.scenario, f.release, f.contender, f.quantity) == wanted);
        let mut values: Vec<_> = found.map(|figure| figure.value).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    }

    /// The ratio to the better of Intel's two adapters.
    fn ratio(&self, row: Row, contender: Contender, quantity: Quantity) -> Option<f64> {
        // Intel's adapters have no worker, so ours is compared with their whole launch.
        let theirs = if row.scenario == WORKER { Row { scenario: "launch", ..row } } else { row };
        let intel =
            [Contender::V2, Contender::Legacy].into_iter().filter_map(|c| self.value(theirs, c, quantity));
        Some(
            self.value(row, contender, quantity)?
                / intel.min_by(f64::total_cmp).filter(|&best| best > 0.0)?,
        )
    }

    /// A Markdown table with a column for each contender, and a line on the machine.
    pub fn table(&self) -> String {
        let contenders = self.distinct(|figure| figure.contender);
        let header =
            ["scenario", "release"].into_iter().chain(contenders.iter().map(|contender| contender.title()));
        let mut lines = vec![header.map(str::to_owned).collect::<Vec<_>>()];
        let adapter = scenarios::ALL.iter().map(|scenario| (Level::Adapter, scenario.name));
        let stack = PATTERNS.into_iter().chain([WORKER]).map(|name| (Level::Stack, name));
        let names: Vec<_> = adapter.chain(stack).collect();
        for (quantity, level) in self.distinct(|figure| (figure.quantity, figure.level)) {
            let place = if level == Level::Adapter { "UR, no-op device" } else { "SYCL, Intel's driver" };
            lines.push(vec![format!("**{place}: {}**", quantity.title())]);
            for &(_, scenario) in names.iter().filter(|&&(of, _)| of == level) {
                for release in self.distinct(|figure| figure.release) {
                    let row = Row { level, scenario, release };
                    let cells: Vec<_> = contenders.iter().map(|&who| self.cell(row, who, quantity)).collect();
                    if cells.iter().any(|cell| !cell.is_empty()) {
                        lines.push([vec![scenario.to_owned(), release.name().to_owned()], cells].concat());
                    }
                }
            }
        }
        format!(
            "{}\nIn brackets: the ratio to the better of Intel's adapters. Measured on {}.\n",
            align(&lines),
            machine()
        )
    }

    fn cell(&self, row: Row, contender: Contender, quantity: Quantity) -> String {
        let value =
            self.value(row, contender, quantity).map(|value| quantity.format(value)).unwrap_or_default();
        match self.ratio(row, contender, quantity).filter(|_| contender.is_ours()) {
            Some(ratio) => format!("{value} ({ratio:.2})"),
            None => value,
        }
    }
}

/// Lays out lines of cells, the first being the header, with all columns but the first to the right.
fn align(lines: &[Vec<String>]) -> String {
    let width = |column| lines.iter().filter_map(|line| line.get(column)).map(String::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    let rule = widths
        .iter()
        .enumerate()
        .map(|(column, &width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
    let format = |line: &Vec<String>| {
        let cells = widths.iter().enumerate().map(|(column, &width)| {
            let text = line.get(column).map_or("", String::as_str);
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
