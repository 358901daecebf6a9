//! The full tables, with every figure.

use std::collections::BTreeSet;
use std::{fs, thread};

use crate::contender::Contender;
use crate::figure::{Figure, Quantity, Run};
use crate::statistics::Ratio;

/// Rows come in the order in which they were first measured.
pub struct Report(pub Vec<Figure>);

impl Report {
    /// The values of one field that occur, in order.
    pub fn distinct<T: Ord>(&self, field: impl Fn(&Figure) -> T) -> BTreeSet<T> {
        self.0.iter().map(field).collect()
    }

    pub fn find(&self, scenario: &str, run: Run, quantity: Quantity) -> Option<&Figure> {
        self.0
            .iter()
            .find(|figure| (&*figure.scenario, figure.run, figure.quantity) == (scenario, run, quantity))
    }

    /// One of zeal's figures over the better of Intel's.
    pub fn ratio(&self, figure: &Figure) -> Option<f64> {
        let of = |contender| {
            Some(self.find(&figure.scenario, Run { contender, ..figure.run }, figure.quantity)?.value)
        };
        let best = Contender::INTEL.into_iter().filter_map(of).min_by(f64::total_cmp)?;
        (figure.run.contender.is_ours() && best > 0.0).then(|| figure.value / best)
    }

    pub fn cell(&self, figure: &Figure) -> String {
        let value = figure.quantity.format(figure.value);
        match (figure.quantity, figure.ratio, self.ratio(figure)) {
            (Quantity::HostTime, Some(Ratio { median, low, high, .. }), _) => {
                format!("{median:.2} [{low:.2}, {high:.2}]")
            }
            (quantity, Some(Ratio { median, low, high, reference }), _) => {
                format!("{median:.3} ±{:.3} ({})", (high - low) / 2.0, quantity.format(reference))
            }
            (Quantity::Learning { .. }, _, Some(ratio)) => format!("{ratio:.2}"),
            (_, None, None) => value,
            (_, None, Some(ratio)) => format!("{value} ({ratio:.2})"),
        }
    }

    /// Where the columns are quantities, Intel's v2 adapter shows only in the others' ratios.
    fn is_shown(&self, figure: &Figure) -> bool {
        figure.quantity.column().is_none()
            || figure.run.contender != Contender::V2
            || self.distinct(|figure| figure.run.contender).len() == 1
    }

    /// A Markdown table for each heading, and a line on the machine.
    pub fn tables(&self) -> String {
        let mut shown: Vec<_> = self.0.iter().filter(|figure| self.is_shown(figure)).collect();
        shown.sort_by_key(|figure| figure.quantity);
        let section = |figures: &[&Figure]| {
            format!("## {}\n\n{}\n", figures[0].quantity.heading(), self.table(figures.to_vec()))
        };
        let sections = shown.chunk_by(|a, b| a.quantity.heading() == b.quantity.heading()).map(section);
        format!(
            "Measured on {}, with no GPU. Ratios are to Intel's v2 adapter in the same run, or to its legacy\n\
             adapter where a table shows that to be better. A time's ratio is a median, with its 95% interval.\n\n{}",
            machine(),
            sections.collect::<String>().trim_end()
        )
    }

    fn table(&self, mut figures: Vec<&Figure>) -> String {
        figures.sort_by_key(|figure| column(figure));
        let mut columns: Vec<_> = figures.iter().map(|figure| column(figure).1).collect();
        columns.dedup();
        let place = |figure: &Figure| {
            let is_in_row = |other: &Figure| {
                other.scenario == figure.scenario && other.quantity.heading() == figure.quantity.heading()
            };
            self.0.iter().position(is_in_row)
        };
        figures.sort_by_cached_key(|figure| (place(figure), labels(figure)));

        let header =
            labels(figures[0]).into_iter().map(|(title, _)| title.to_owned()).chain(columns.iter().cloned());
        let line = |row: &[&Figure]| {
            let cell = |title: &String| {
                row.iter().find(|figure| column(figure).1 == *title).map(|figure| self.cell(figure))
            };
            let cells = columns.iter().map(|title| cell(title).unwrap_or_default());
            labels(row[0]).into_iter().map(|(_, label)| label).chain(cells).collect()
        };
        let rows = figures.chunk_by(|a, b| labels(a) == labels(b)).map(line);
        align(&std::iter::once(header.collect()).chain(rows).collect::<Vec<_>>())
    }
}

/// The title and text of each label of a figure's row.
fn labels(figure: &Figure) -> Vec<(&'static str, String)> {
    let Figure { scenario, run, quantity, .. } = figure;
    let mut labels = vec![(if quantity.is_of_ur() { "scenario" } else { "workload" }, scenario.clone())];
    // The many scenarios of the UR loader have their releases side by side, to keep their table short.
    if !quantity.is_of_ur() {
        labels.push(("release", run.release.name().to_owned()));
    }
    if quantity.column().is_some() {
        labels.push(("adapter", run.contender.title().to_owned()));
    }
    labels
}

/// The place and the title of a figure's column.
fn column(&Figure { run, quantity, .. }: &Figure) -> (impl Ord + use<>, String) {
    let title = quantity.column().unwrap_or_else(|| match quantity.is_of_ur() {
        true => format!("{}, {}", run.contender.title(), run.release.name()),
        false => run.contender.title().to_owned(),
    });
    ((quantity, quantity.is_of_ur().then_some(run.release), run.contender), title)
}

/// Lays out lines of cells, the first being the header, with all columns but the first to the right.
pub fn align(lines: &[Vec<String>]) -> String {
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

pub fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    format!("{cores} cores of {}", model.map_or("an unknown processor", |(_, model)| model))
}
