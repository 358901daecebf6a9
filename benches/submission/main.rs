//! What submitting work costs the host: zeal beside Intel's two adapters and raw Level Zero.
//!
//! Each contender is measured in processes of its own: this program again, or one that serves the requests of
//! `harness.cpp`. docs/performance.md gives the method.

mod callgrind;
mod chart;
mod contender;
mod failure;
mod figure;
mod host;
mod meter;
mod race;
mod raw;
mod report;
mod scenarios;
mod selection;
mod server;
mod statistics;
mod steps;
mod summary;
mod ur;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use clap::{Parser, ValueEnum};
use test_support::{artifacts, toolchain};

use meter::Meter;
use report::Report;
use selection::Selection;

/// Examples:
///   cargo bench -- host-instructions --only decode_step --with zeal,v2 --release 2026.2
///   cargo bench -- host-times replayed --only 'never_repeats*' --built target/release
///   cargo bench -- steps first-steps --only three_queues --launches 12 --kernel-us 5,30 --stall-us 2
///   cargo bench -- instructions --only launch --with direct,v2
#[derive(Parser)]
#[command(verbatim_doc_comment)]
struct Arguments {
    /// What to measure.
    #[arg(default_value = "times")]
    modes: Vec<Mode>,
    #[command(flatten)]
    selection: Selection,
    /// Use the libraries in this folder as they are, and build none. ZEAL_TEST_LIBRARY can name another adapter.
    #[arg(long, value_name = "FOLDER")]
    built: Option<PathBuf>,
    /// Replace the summary and the chart in docs/.
    #[arg(long)]
    publish: bool,
    /// Run one scenario in this process, whose environment the parent has set.
    #[arg(long, hide = true)]
    child: Option<String>,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Mode {
    /// Instructions of programs on Intel's driver with a device that keeps up, in steady state and at first.
    HostInstructions,
    /// The host's time for the same programs.
    HostTimes,
    /// The time of whole steps, with kernels that take time.
    Steps,
    /// The same for the first steps in a new context.
    FirstSteps,
    /// The processor time and wall time of steps that mostly wait.
    Waits,
    /// The share of launches that zeal replays.
    Replayed,
    /// Instructions and driver calls through the UR loader, on the no-op device.
    Instructions,
    /// Criterion's times for the same scenarios.
    Times,
}

fn main() -> ExitCode {
    let Arguments { modes, selection, built, publish, child, .. } = Arguments::parse();
    if let Some(folder) = built {
        // SAFETY: no other thread has started.
        unsafe { env::set_var("ZEAL_TEST_BUILT", folder) };
    }
    if let Some(name) = child {
        let contender = selection.with[0];
        let scenario = ur::scenario_of(contender, &name).expect("the parent names a scenario");
        (scenario.run)(&Meter::new(scenario.name, contender, modes[0] == Mode::Times));
        return ExitCode::SUCCESS;
    }

    let measure = |mode| match mode {
        Mode::HostInstructions => host::instructions(&selection),
        Mode::HostTimes => host::times(&selection),
        Mode::Replayed => host::replayed(&selection),
        Mode::Steps => steps::steady(&selection),
        Mode::FirstSteps => steps::first(&selection),
        Mode::Waits => steps::waits(&selection),
        Mode::Instructions => ur::instructions(&selection),
        Mode::Times => ur::times(&selection),
    };
    let mut report = Report(Vec::new());
    for mode in modes {
        let start = Instant::now();
        report.0.extend(measure(mode));
        eprintln!("{mode:?} took {} s", start.elapsed().as_secs());
    }
    if report.0.is_empty() {
        eprintln!("Nothing was measured. docs/performance.md has the scenarios and contenders of each mode.");
        return ExitCode::FAILURE;
    }

    let tables = report.tables() + "\n";
    print!("{tables}");
    let folder = artifacts::scratch("bench");
    fs::write(folder.join("tables.md"), tables).expect("the checkout is writable");
    eprintln!("The tables, the chart and the profiles for callgrind_annotate are in {}", folder.display());
    let page = summary::page(&report);
    let chart = chart::draw(&report);
    let failed = failure::all();
    for folder in [folder]
        .into_iter()
        .chain((publish && failed.is_empty()).then(|| toolchain::workspace().join("docs")))
    {
        fs::write(folder.join("benchmarks.md"), &page).expect("the checkout is writable");
        fs::write(folder.join("benchmarks.svg"), &chart).expect("the checkout is writable");
    }
    if !failed.is_empty() {
        eprintln!("These failed, so docs/ was left as it is: {}", failed.join("; "));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
