//! What submitting work costs the host: zeal beside Intel's two adapters and raw Level Zero.
//!
//! Every figure comes from a process of its own, which is this program again or `stack.cpp`.
//! docs/performance.md gives the method.

mod callgrind;
mod chart;
mod contender;
mod meter;
mod raw;
mod report;
mod runs;
mod scenarios;

use std::fs;

use clap::{Parser, ValueEnum};
use test_support::{Release, artifacts, toolchain};

use contender::Contender;
use meter::Meter;
use report::Report;
use runs::Selection;

/// Examples:
///   cargo bench -- instructions --only launch --with zeal,v2 --release 2026.2
///   cargo bench -- stack-instructions --only 'unordered_*'
#[derive(Parser)]
#[command(verbatim_doc_comment)]
struct Arguments {
    /// What to measure.
    #[arg(default_value = "times")]
    modes: Vec<Mode>,
    /// Only these scenarios. A name may end in `*`.
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Only these contenders.
    #[arg(long, value_delimiter = ',')]
    with: Vec<Contender>,
    #[arg(long, value_delimiter = ',', default_value = "2025.3,2026.2", value_parser = release)]
    release: Vec<Release>,
    /// Replace the table and the chart in docs/.
    #[arg(long)]
    publish: bool,
    /// Run one scenario in this process, whose environment the parent has set.
    #[arg(long, hide = true)]
    child: Option<String>,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// Criterion's times through the UR loader, on the no-op device.
    Times,
    /// Instructions and driver calls for the same scenarios.
    Instructions,
    /// Times of SYCL patterns on Intel's driver.
    StackTimes,
    /// Instructions for the same patterns.
    StackInstructions,
}

fn release(name: &str) -> Result<Release, String> {
    let known = || Release::ALL.iter().copied();
    known().find(|release| release.name() == name).ok_or_else(|| {
        format!("expected one of {}", known().map(Release::name).collect::<Vec<_>>().join(", "))
    })
}

fn main() {
    let arguments = Arguments::parse();
    if let Some(name) = arguments.child {
        let scenario = runs::scenario_of(arguments.with[0], &name).expect("the parent names a scenario");
        return (scenario.run)(&Meter::new(
            scenario.name,
            arguments.with[0],
            arguments.modes[0] == Mode::Times,
        ));
    }

    let selection =
        Selection { names: arguments.only, contenders: arguments.with, releases: arguments.release };
    let mut report = Report::default();
    for mode in arguments.modes {
        match mode {
            Mode::Times => runs::times(&selection, &mut report),
            Mode::Instructions => runs::instructions(&selection, &mut report),
            Mode::StackTimes => runs::stack_times(&selection, &mut report),
            Mode::StackInstructions => runs::stack_instructions(&selection, &mut report),
        }
    }
    assert!(!report.is_empty(), "nothing was measured: no scenario matches, or none could run");

    let table = report.table();
    println!("{table}");
    let folder = artifacts::scratch("bench");
    eprintln!("The table, the chart and the profiles for callgrind_annotate are in {}", folder.display());
    let page = format!(
        "# Benchmark results\n\nWritten by `make bench`. [Performance](performance.md) gives the method.\n\n{table}"
    );
    let chart = chart::draw(&report);
    for folder in [folder].into_iter().chain(arguments.publish.then(|| toolchain::workspace().join("docs"))) {
        fs::write(folder.join("benchmarks.md"), &page).expect("the checkout is writable");
        fs::write(folder.join("benchmarks.svg"), &chart).expect("the checkout is writable");
    }
}
