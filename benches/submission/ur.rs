//! Measures the scenarios that go through the UR loader, each in a process of its own: this program again.

use std::time::Duration;

use test_support::{Bed, artifacts, execute};

use crate::callgrind::{Profiles, in_parallel};
use crate::contender::Contender;
use crate::failure;
use crate::figure::{Figure, Quantity, Run};
use crate::meter::MEASURED_FUNCTION;
use crate::raw;
use crate::scenarios::{self, Scenario};
use crate::selection::{RELEASES, Selection};

const CONTENDERS: [Contender; 4] = [Contender::Direct, Contender::V2, Contender::Legacy, Contender::Raw];
const TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// The contender's scenario of this name, if it has one.
pub fn scenario_of(contender: Contender, name: &str) -> Option<&'static Scenario> {
    let all = if contender == Contender::Raw { raw::ALL } else { scenarios::ALL };
    all.iter().find(|scenario| scenario.name == name && (contender.is_ours() || !scenario.is_for_zeal_only))
}

pub fn times(selection: &Selection) -> Vec<Figure> {
    let measure = |(name, run)| figures(run, name, &output(run, name, "times", &[]));
    jobs(selection).into_iter().flat_map(measure).collect()
}

pub fn instructions(selection: &Selection) -> Vec<Figure> {
    let count = |name, run: Run| {
        let profiles = Profiles::new(&run.name(name));
        let tool = profiles.tool(&["--collect-atstart=no", &format!("--toggle-collect={MEASURED_FUNCTION}")]);
        let output = output(run, name, "instructions", &tool);
        let mut figures = figures(run, name, &output);
        if let Some((_, operations)) = lines(&output).find(|&(quantity, _)| quantity == "operations") {
            figures.push(run.figure(
                name,
                Quantity::OwnInstructions,
                profiles.without_instruments() / operations,
            ));
        }
        figures
    };
    in_parallel(jobs(selection), |(name, run)| failure::contain(&run.name(name), || count(name, run)))
}

fn jobs(selection: &Selection) -> Vec<(&'static str, Run)> {
    let all: Vec<_> = scenarios::ALL.iter().map(|scenario| scenario.name).collect();
    let releases = selection.releases(&RELEASES).iter();
    let runs: Vec<_> = releases.flat_map(|&release| selection.runs(release, &CONTENDERS)).collect();
    let jobs = selection.names(&all).into_iter().flat_map(|name| runs.iter().map(move |&run| (name, run)));
    jobs.filter(|(name, run)| scenario_of(run.contender, name).is_some()).collect()
}

/// What a scenario's process printed. Intel's adapters cannot run every scenario, but zeal must.
fn output(run: Run, name: &str, mode: &str, tool: &[String]) -> String {
    eprintln!("measuring {}", run.name(name));
    let tool: Vec<_> = tool.iter().map(String::as_str).collect();
    let mut child =
        run.contender.setup(Bed::Cpu, run.release).command_under(&tool, artifacts::this_program());
    let output = execute(child.args([mode, "--child", name, "--with", &run.contender.name()]), TIMEOUT);
    if run.contender.is_ours() {
        output.assert_success();
    } else if !output.status.success() {
        let reason =
            output.stderr.lines().filter(|line| !line.is_empty()).take(2).collect::<Vec<_>>().join(" ");
        eprintln!("{} did not finish ({}): {reason}", run.name(name), output.status);
    }
    output.stdout
}

fn figures(run: Run, name: &'static str, output: &str) -> Vec<Figure> {
    let figure = |(quantity, value)| match quantity {
        "calls" => Some(run.figure(name, Quantity::Calls, value)),
        "nanoseconds" => Some(run.figure(name, Quantity::Nanoseconds, value)),
        "kibibytes" => Some(run.figure(name, Quantity::Kibibytes, value)),
        _ => None,
    };
    lines(output).filter_map(figure).collect()
}

/// The quantity and value of each `figure` line.
fn lines(output: &str) -> impl Iterator<Item = (&str, f64)> {
    output.lines().filter_map(|line| {
        let (quantity, value) = line.strip_prefix("figure ")?.split_once(' ')?;
        Some((quantity, value.parse().ok()?))
    })
}
