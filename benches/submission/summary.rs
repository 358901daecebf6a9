//! The page that is published: ratios to Intel's adapter, and only the extremes of each grid.
//!
//! A row, a column or a table for which nothing was measured is left out.

use test_support::Release;

use crate::contender::Contender::{self, Control, Direct, V2, Zeal};
use crate::figure::{Clock, Figure, Quantity, Run};
use crate::report::{Report, align, machine};
use crate::statistics::Ratio;

/// The figures that one row of a table is made from.
struct Row<'a> {
    report: &'a Report,
    figures: Vec<&'a Figure>,
}

/// A title, and how to make a row's cell.
type Column<'a> = (String, Box<dyn Fn(&Row) -> Option<String> + 'a>);

fn column<'a>(title: &str, cell: impl Fn(&Row) -> Option<String> + 'a) -> Column<'a> {
    (title.to_owned(), Box::new(cell))
}

/// A column for each release that was measured.
fn by_release(report: &Report, cell: fn(&Row, Release) -> Option<String>) -> Vec<Column<'static>> {
    let releases = report.distinct(|figure| figure.run.release).into_iter();
    releases.map(|release| column(release.name(), move |row| cell(row, release))).collect()
}

impl Row<'_> {
    fn of(&self, release: Release, contender: Contender, quantity: Quantity) -> Option<&Figure> {
        self.report.find(&self.figures[0].scenario, Run { release, contender }, quantity)
    }

    /// The figure on the newest release that has one.
    fn newest(&self, contender: Contender, quantity: Quantity) -> Option<&Figure> {
        Release::ALL.iter().rev().find_map(|&release| self.of(release, contender, quantity))
    }

    /// Intel's figure, on the newest release.
    fn intels(&self, quantity: Quantity) -> Option<String> {
        Some(quantity.format(self.newest(V2, quantity)?.value))
    }

    fn ratio(&self, figure: &Figure) -> Option<String> {
        match figure.ratio {
            Some(Ratio { median, low, high, .. }) => Some(format!("{median:.2} ±{:.2}", (high - low) / 2.0)),
            None => Some(format!("{:.2}", self.report.ratio(figure)?)),
        }
    }

    /// Those of zeal's figures that are wanted, from the best ratio to the worst.
    fn ranked(&self, wanted: impl Fn(&Figure) -> bool) -> Vec<&Figure> {
        let ratio = |figure: &Figure| figure.ratio.map(|ratio| ratio.median).or(self.report.ratio(figure));
        let zeals = self.figures.iter().filter(|figure| figure.run.contender == Zeal && wanted(figure));
        let mut ranked: Vec<_> = zeals.filter_map(|&figure| Some((ratio(figure)?, figure))).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, figure)| figure).collect()
    }

    /// The worst ratio of those figures, and where it was.
    fn worst(&self, wanted: impl Fn(&Figure) -> bool) -> Option<String> {
        let figure = self.ranked(wanted).pop()?;
        Some(format!("{} ({})", self.ratio(figure)?, figure.quantity.column()?))
    }
}

/// A step's name ends with its stalls' length, and those that differ only in that share a row.
fn row_name(figure: &Figure) -> &str {
    figure.scenario.split(',').next().unwrap_or_default()
}

/// A heading, a text, and a table with a row for each scenario that has a `wanted` figure.
fn section(
    report: &Report,
    (heading, text): (&str, &str),
    wanted: fn(Quantity) -> bool,
    columns: Vec<Column>,
) -> Option<String> {
    let mut rows: Vec<Row> = Vec::new();
    for figure in report.0.iter().filter(|figure| wanted(figure.quantity)) {
        match rows.iter_mut().find(|row| row_name(row.figures[0]) == row_name(figure)) {
            Some(row) => row.figures.push(figure),
            None => rows.push(Row { report, figures: vec![figure] }),
        }
    }
    let mut lines = vec![vec!["workload".to_owned()]];
    lines.extend(rows.iter().map(|row| vec![row_name(row.figures[0]).to_owned()]));
    for (title, cell) in columns.iter().filter(|(_, cell)| rows.iter().any(|row| cell(row).is_some())) {
        let cells = [title.clone()].into_iter().chain(rows.iter().map(|row| cell(row).unwrap_or_default()));
        lines.iter_mut().zip(cells).for_each(|(line, cell)| line.push(cell));
    }
    (lines[0].len() > 1).then(|| format!("\n## {heading}\n\n{text}\n\n{}", align(&lines)))
}

fn programs(report: &Report) -> Option<String> {
    use Quantity::{HostTime, Instructions, Replayed};
    let mut text = "The cost of one round to the host, with a device that keeps up. Under each release are the\n\
                    instructions of all threads. The other columns are for the newest release that the workload runs on,\n\
                    and `direct` is the time with `ZEAL_SUBMIT=direct`."
        .to_owned();
    let controls =
        report.0.iter().filter(|figure| (figure.run.contender, figure.quantity) == (Control, HostTime));
    let controls = controls.filter_map(|figure| Some(figure.ratio?.median));
    if let Some((low, high)) = controls.clone().reduce(f64::min).zip(controls.reduce(f64::max)) {
        text += &format!(" Intel's adapter, timed against itself, read {low:.2} to {high:.2}.");
    }
    let mut columns = by_release(report, |row, release| row.ratio(row.of(release, Zeal, Instructions)?));
    columns.extend([
        column("time", |row| row.ratio(row.newest(Zeal, HostTime)?)),
        column("direct", |row| Some(format!("{:.2}", row.newest(Direct, HostTime)?.ratio?.median))),
        column("Intel's ns", |row| row.intels(HostTime)),
        column("replayed", |row| Some(Replayed.format(row.newest(Zeal, Replayed)?.value))),
    ]);
    section(
        report,
        ("Programs", &text),
        |quantity| matches!(quantity, Instructions | HostTime | Replayed),
        columns,
    )
}

fn below_loader(report: &Report) -> Option<String> {
    let text = "The same instructions, without those of the program and SYCL.";
    let columns =
        by_release(report, |row, release| row.ratio(row.of(release, Zeal, Quantity::BelowLoader)?));
    section(
        report,
        ("The adapter and the driver alone", text),
        |quantity| quantity == Quantity::BelowLoader,
        columns,
    )
}

fn learning(report: &Report) -> Option<String> {
    let text =
        "The instructions of the worst of a program's first steps, with that step's number in brackets.";
    let columns = by_release(report, |row, release| row.worst(|figure| figure.run.release == release));
    section(
        report,
        ("While zeal learns", text),
        |quantity| matches!(quantity, Quantity::Learning { .. }),
        columns,
    )
}

fn steps(report: &Report) -> Option<String> {
    let text = "The time of a step of N launches, written `NAME/N`: the best and the worst over all lengths of kernel\n\
                and of stall, with the kernel's length in brackets. Noise pushes such extremes away from 1.";
    let is_steady = |figure: &Figure| matches!(figure.quantity, Quantity::Step { .. });
    let columns = vec![
        column("best", |row| row.ratio(row.ranked(is_steady).first()?)),
        column("worst", |row| row.worst(is_steady)),
        column("worst of the first steps", |row| row.worst(|figure| !is_steady(figure))),
    ];
    let wanted = |quantity| matches!(quantity, Quantity::Step { .. } | Quantity::FirstSteps { .. });
    section(report, ("Whole steps", text), wanted, columns)
}

fn waits(report: &Report) -> Option<String> {
    let text = "Each is the worse of two runs: on all cores, and with the program confined to one.";
    // A percent matters here, so these have a third decimal.
    let worse = |wanted: Clock| {
        move |row: &Row| {
            let is_wanted = |figure: &Figure| matches!(figure.quantity, Quantity::Waiting { clock, .. } if clock == wanted);
            let Ratio { median, low, high, .. } = row.ranked(is_wanted).pop()?.ratio?;
            Some(format!("{median:.3} ±{:.3}", (high - low) / 2.0))
        }
    };
    let columns = vec![column("CPU time", worse(Clock::Processor)), column("wall time", worse(Clock::Wall))];
    section(
        report,
        ("Steps that mostly wait", text),
        |quantity| matches!(quantity, Quantity::Waiting { .. }),
        columns,
    )
}

fn operations(report: &Report) -> Option<String> {
    let text = "The instructions of the adapter and the two loaders, with `ZEAL_SUBMIT=direct`. In brackets is the\n\
                ratio to the better of Intel's v2 and legacy adapters.";
    let columns = by_release(report, |row, release| {
        Some(row.report.cell(row.of(release, Direct, Quantity::OwnInstructions)?))
    });
    section(report, ("One operation", text), |quantity| quantity == Quantity::OwnInstructions, columns)
}

pub fn page(report: &Report) -> String {
    let sections = [programs, below_loader, learning, steps, waits, operations];
    format!(
        "# Benchmark results\n\n\
         Written by `make bench` on {}, with no GPU. Figures are zeal's cost as a ratio to Intel's v2\n\
         adapter in the same run, so less is better. A time's ratio is a median, ± half its 95% interval.\n\
         [Performance](performance.md) gives the method and the workloads. The run also leaves every figure in\n\
         `target/release/test-support/bench/tables.md`.\n{}",
        machine(),
        sections.into_iter().filter_map(|section| section(report)).collect::<String>()
    )
}
