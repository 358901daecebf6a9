//! Starts the processes that measure, and gathers their figures.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use clap::ValueEnum;
use test_support::{Bed, Release, artifacts, compile, execute};

use crate::callgrind::Profiles;
use crate::contender::Contender;
use crate::meter::MEASURED_FUNCTION;
use crate::raw;
use crate::report::{Figure, Level, Quantity, Report};
use crate::scenarios::{self, PATTERNS, Scenario, WORKER};

/// Where criterion cannot sample, contenders take turns this often, and the median counts.
const TURNS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// What the command line asks for. An empty list of names or contenders means all.
pub struct Selection {
    pub names: Vec<String>,
    pub contenders: Vec<Contender>,
    pub releases: Vec<Release>,
}

#[derive(Clone, Copy)]
struct Run {
    level: Level,
    release: Release,
    contender: Contender,
}

impl Selection {
    fn has(&self, name: &str) -> bool {
        let matches = |wanted: &String| {
            wanted.strip_suffix('*').map_or(wanted == name, |start| name.starts_with(start))
        };
        self.names.is_empty() || self.names.iter().any(matches)
    }

    fn runs(&self, level: Level) -> Vec<Run> {
        let contenders =
            if self.contenders.is_empty() { Contender::value_variants() } else { &self.contenders };
        let on = |&release| contenders.iter().map(move |&contender| Run { level, release, contender });
        self.releases.iter().flat_map(on).collect()
    }

    fn scenarios(&self) -> Vec<(&'static str, Run)> {
        let names = scenarios::ALL.iter().map(|scenario| scenario.name).filter(|name| self.has(name));
        let all = names.flat_map(|name| self.runs(Level::Adapter).into_iter().map(move |run| (name, run)));
        all.filter(|(name, run)| scenario_of(run.contender, name).is_some()).collect()
    }

    fn patterns(&self) -> (Vec<&'static str>, Vec<Run>) {
        let names: Vec<_> = PATTERNS.into_iter().filter(|name| self.has(name)).collect();
        let mut runs = self.runs(Level::Stack);
        runs.retain(|run| run.contender != Contender::Raw && !names.is_empty());
        (names, runs)
    }
}

/// The contender's scenario of this name, if it has one.
pub fn scenario_of(contender: Contender, name: &str) -> Option<&'static Scenario> {
    let all = match contender {
        Contender::Zeal | Contender::V2 | Contender::Legacy => scenarios::ALL,
        Contender::Raw => raw::ALL,
        Contender::Pipelined => &[],
    };
    all.iter().find(|scenario| scenario.name == name)
}

pub fn times(selection: &Selection, report: &mut Report) {
    for turn in 0..TURNS {
        for (name, run) in selection.scenarios() {
            if turn == 0 || name == scenarios::START {
                report.extend(run.figures(&run.scenario(name, "times", &[])));
            }
        }
    }
}

pub fn instructions(selection: &Selection, report: &mut Report) {
    report.extend(in_parallel(selection.scenarios(), |(name, run)| {
        let profiles = Profiles::new(&run.name(name));
        let tool = profiles.tool(&["--collect-atstart=no", &format!("--toggle-collect={MEASURED_FUNCTION}")]);
        let output = run.scenario(name, "instructions", &tool);
        let mut figures = run.figures(&output);
        if let Some((.., operations)) = lines(&output).find(|&(_, quantity, _)| quantity == "operations") {
            let part = profiles.parts().pop().expect("callgrind leaves one profile");
            let own = part.instructions - part.in_instruments;
            figures.push(run.figure(name, Quantity::OwnInstructions, own / operations));
            figures.push(run.figure(name, Quantity::Instructions, part.instructions / operations));
        }
        figures
    }));
}

pub fn stack_times(selection: &Selection, report: &mut Report) {
    let (names, runs) = selection.patterns();
    for run in (0..TURNS).flat_map(|_| &runs) {
        report.extend(run.figures(&run.stack(&names, &[])));
    }
}

pub fn stack_instructions(selection: &Selection, report: &mut Report) {
    let (mut names, runs) = selection.patterns();
    // Only its time says anything that `launch` does not.
    names.retain(|&name| name != "launch_to_completion");
    report.extend(in_parallel(runs, |run| {
        // A plain run fills the driver's cache of kernels, so that its compiler never runs under valgrind.
        run.stack(&names, &[]);
        let mut figures = run.count_patterns("stack", &names);
        figures.retain(|figure| figure.scenario != WORKER);
        // Callgrind gives other threads one total for a whole process.
        if run.contender == Contender::Pipelined && names.contains(&"launch") {
            figures.extend(run.count_patterns("worker", &["launch"]).pop_if(|last| last.scenario == WORKER));
        }
        figures
    }));
}

impl Run {
    fn name(self, subject: &str) -> String {
        format!("{subject}-{}-{}", self.contender.name(), self.release.name())
    }

    fn figure(self, scenario: &str, quantity: Quantity, value: f64) -> Figure {
        let Self { level, release, contender } = self;
        Figure { level, scenario: scenario.to_owned(), release, contender, quantity, value }
    }

    fn figures(self, output: &str) -> Vec<Figure> {
        let figure = |(name, quantity, value)| Some(self.figure(name, Quantity::named(quantity)?, value));
        lines(output).filter_map(figure).collect()
    }

    fn scenario(self, name: &str, mode: &str, tool: &[String]) -> String {
        let mut child = self.command(Bed::Cpu, tool, artifacts::this_program());
        self.output(name, child.args([mode, "--child", name, "--with", &self.contender.name()]))
    }

    fn stack(self, names: &[&str], tool: &[String]) -> String {
        // The compiler's own system root lacks valgrind's header.
        let flags = ["-O2", "-Wall", "-Werror", "-idirafter", "/usr/include"];
        let program = compile::sycl_program(self.release, &["benches/stack.cpp"], &flags);
        self.output("stack", self.command(Bed::Intel, tool, program).args(names))
    }

    /// The calling thread's figure for each pattern, and last that of the adapter's own threads.
    fn count_patterns(self, subject: &str, names: &[&str]) -> Vec<Figure> {
        let profiles = Profiles::new(&self.name(subject));
        self.stack(names, &profiles.tool(&["--instr-atstart=no", "--separate-threads=yes"]));
        let (caller, others): (Vec<_>, Vec<_>) =
            profiles.parts().into_iter().partition(|part| part.on_main_thread);
        let (mut figures, mut all_rounds) = (Vec::new(), 0.0);
        for part in &caller {
            if let Some((name, rounds)) = part.label.as_ref().and_then(|label| label.split_once(' ')) {
                let rounds: f64 = rounds.parse().expect("a label ends in the number of rounds");
                figures.push(self.figure(name, Quantity::Instructions, part.instructions / rounds));
                all_rounds += rounds;
            }
        }
        let worker: f64 = others.iter().filter(|part| part.in_adapter).map(|part| part.instructions).sum();
        figures
            .extend((worker > 0.0).then(|| self.figure(WORKER, Quantity::Instructions, worker / all_rounds)));
        figures
    }

    fn command(self, bed: Bed, tool: &[String], program: PathBuf) -> Command {
        let tool: Vec<_> = tool.iter().map(String::as_str).collect();
        self.contender.setup(bed, self.release).command_under(&tool, program)
    }

    /// What a process printed. Intel's adapters cannot run every scenario, but zeal must.
    fn output(self, subject: &str, command: &mut Command) -> String {
        eprintln!("measuring {}", self.name(subject));
        let output = execute(command, TIMEOUT);
        if self.contender.is_ours() {
            output.assert_success();
        } else if !output.status.success() {
            let reason =
                output.stderr.lines().filter(|line| !line.is_empty()).take(2).collect::<Vec<_>>().join(" ");
            eprintln!("{} did not finish ({}): {reason}", self.name(subject), output.status);
        }
        output.stdout
    }
}

/// The scenario, quantity and value of each `figure` line.
fn lines(output: &str) -> impl Iterator<Item = (&str, &str, f64)> {
    output.lines().filter_map(|line| {
        let mut words = line.strip_prefix("figure ")?.split(' ');
        Some((words.next()?, words.next()?, words.next()?.parse().ok()?))
    })
}

/// Instruction counts do not depend on what else the machine does, so they use all its cores.
fn in_parallel<T: Send>(jobs: Vec<T>, work: impl Fn(T) -> Vec<Figure> + Sync) -> Vec<Figure> {
    let jobs = Mutex::new(jobs.into_iter());
    let next = || jobs.lock().expect("taking a job cannot panic").next();
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let spawn = |_| scope.spawn(|| std::iter::from_fn(next).flat_map(&work).collect::<Vec<_>>());
        let workers: Vec<_> = (0..cores).map(spawn).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a measurement failed")).collect()
    })
}
