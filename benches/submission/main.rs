//! What submitting work costs the host: zeal beside Intel's two adapters and raw Level Zero.
//!
//! Each contender is measured in processes of its own: this program again, `stack.cpp` or
//! `llama_token.py`.
//! docs/performance.md gives the method.

mod callgrind;
mod chart;
mod contender;
mod meter;
mod raw;
mod report;
mod scenarios;
mod selection;
mod server;
mod stack;
mod statistics;
mod ur;

use std::fs;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use test_support::{artifacts, toolchain};

use meter::Meter;
use report::{Quantity, Report};
use selection::Selection;

/// Examples:
///   cargo bench -- stack-instructions --only decode_step --with zeal,v2 --release 2026.2
///   cargo bench -- stack-times simulated --only 'decode_*'
///   cargo bench -- instructions --only launch --with direct,v2
#[derive(Parser)]
#[command(verbatim_doc_comment)]
struct Arguments {
    /// What to measure.
    #[arg(default_value = "times")]
    modes: Vec<Mode>,
    #[command(flatten)]
    selection: Selection,
    /// Replace the tables and the chart in docs/.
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
    /// Instructions of SYCL programs on Intel's driver, in steady state and in their first steps.
    StackInstructions,
    /// The host's time for the same programs.
    StackTimes,
    /// The time of whole steps, with kernels that take time.
    Simulated,
    /// The share of launches that zeal replays.
    Replayed,
    /// Instructions and driver calls through the UR loader, on the no-op device.
    Instructions,
    /// Criterion's times for the same scenarios.
    Times,
}

fn main() -> ExitCode {
    let Arguments { modes, selection, publish, child, .. } = Arguments::parse();
    if let Some(name) = child {
        let contender = selection.with[0];
        let scenario = ur::scenario_of(contender, &name).expect("the parent names a scenario");
        (scenario.run)(&Meter::new(scenario.name, contender, modes[0] == Mode::Times));
        return ExitCode::SUCCESS;
    }

    let measure = |mode| match mode {
        Mode::StackInstructions => stack::instructions(&selection),
        Mode::StackTimes => stack::times(&selection),
        Mode::Simulated => stack::simulated(&selection),
        Mode::Replayed => stack::replayed(&selection),
        Mode::Instructions => ur::instructions(&selection),
        Mode::Times => ur::times(&selection),
    };
    let report = Report(modes.into_iter().flat_map(measure).collect());
    if report.0.is_empty() {
        eprintln!("Nothing was measured. docs/performance.md has the scenarios and contenders of each mode.");
        return ExitCode::FAILURE;
    }

    println!("{}", report.tables(|_| true));
    let folder = artifacts::scratch("bench");
    eprintln!("The tables, the chart and the profiles for callgrind_annotate are in {}", folder.display());
    let page = format!(
        "# Benchmark results\n\nWritten by `make bench`. [Performance](performance.md) gives the method.\n{}\n",
        report.tables(Quantity::is_published)
    );
    let chart = chart::draw(&report);
    for folder in [folder].into_iter().chain(publish.then(|| toolchain::workspace().join("docs"))) {
        fs::write(folder.join("benchmarks.md"), &page).expect("the checkout is writable");
        fs::write(folder.join("benchmarks.svg"), &chart).expect("the checkout is writable");
    }
    ExitCode::SUCCESS
}
