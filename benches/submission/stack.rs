//! Measures whole programs on Intel's driver: the SYCL patterns and llama.cpp.

use std::fs;

use test_support::{Release, artifacts};

use crate::callgrind::{Profiles, in_parallel};
use crate::contender::Contender::{self, Caller, Control, Direct, Legacy, Pipelined, V2, Zeal};
use crate::report::{Figure, Quantity};
use crate::selection::{RELEASES, Run, Selection};
use crate::server::{LLAMA_RELEASE, Program, Server};
use crate::statistics::{Ratio, median};

pub const LLAMA: &str = "llama_token";
/// The workloads of `llama_token.py` and `stack.cpp`.
pub const PATTERNS: [&str; 15] = [
    LLAMA,
    "decode_step",
    "decode_changing",
    "solver_loop",
    "dynamics_step",
    "never_repeats",
    "never_repeats_later",
    "lone_launch",
    "launch",
    "launch_event",
    "same_queue_barrier",
    "stream_handoff",
    "unordered_chain",
    "unordered_barrier",
    "unordered_fork_join",
];
/// Those whose first steps are counted too.
const LEARNED: [&str; 6] =
    [LLAMA, "decode_step", "decode_changing", "solver_loop", "dynamics_step", "never_repeats"];
const SIMULATED: [&str; 4] = ["decode_step", "solver_loop", "dynamics_step", "lone_launch"];

/// As in `harness.cpp`.
pub const LEARNING_STEPS: u32 = 8;
/// llama.cpp changes some of its launches at the 256th.
pub const REPLAYED_STEPS: u32 = 300;
/// The turns of each set of processes. Where a process lies in memory moves its times by a few percent for
/// as long as it lives, so several sets tell more than many turns.
const TURNS: usize = 9;
/// Valgrind slows a program some fifty times, and would make zeal's usual bound end every run.
const HOLD_US: &str = "10000000";

/// Enough for a worker to empty its ring, as it would on a core of its own.
const PAUSES_FOR_WORKER: u32 = 20;

/// Processes that run the same patterns, one for each contender.
struct Field {
    program: Program,
    names: Vec<&'static str>,
    runs: Vec<Run>,
}

fn fields(
    selection: &Selection,
    patterns: &[&'static str],
    releases: &[Release],
    contenders: &[Contender],
) -> Vec<Field> {
    let (llama, patterns): (Vec<_>, Vec<_>) =
        selection.names(&PATTERNS, patterns).into_iter().partition(|&name| name == LLAMA);
    let field = |program, names: &[_], release| Field {
        program,
        names: names.to_vec(),
        runs: selection.runs(release, contenders),
    };
    let mut fields = vec![field(Program::Llama, &llama, LLAMA_RELEASE)];
    // llama.cpp's start is slow under valgrind, and other contenders would add little.
    fields[0]
        .runs
        .retain(|run| !selection.with.is_empty() || [Zeal, Direct, V2, Control].contains(&run.contender));
    fields.extend(
        selection.releases(releases).iter().map(|&release| field(Program::Patterns, &patterns, release)),
    );
    fields.retain(|field| !field.names.is_empty() && !field.runs.is_empty());
    fields
}

pub fn instructions(selection: &Selection) -> Vec<Figure> {
    let fields = fields(selection, &PATTERNS, &RELEASES, &[Zeal, Direct, Pipelined, Caller, V2, Legacy]);
    let jobs = fields.iter().flat_map(|field| field.runs.iter().map(move |&run| (field, run)));
    in_parallel(jobs.collect(), |(field, run)| field.count(run))
}

pub fn times(selection: &Selection) -> Vec<Figure> {
    let fields =
        fields(selection, &PATTERNS, &RELEASES[1..], &[Zeal, Direct, Pipelined, V2, Control, Legacy]);
    let time = |field: &Field| {
        let requests = field.names.iter().map(|&name| (name, Quantity::HostTime, format!("time {name}")));
        field.race(selection.sets, requests.collect(), &Contender::INTEL)
    };
    fields.iter().flat_map(time).collect()
}

pub fn simulated(selection: &Selection) -> Vec<Figure> {
    let contenders =
        if selection.with.is_empty() { &[Zeal, Direct][..] } else { &[Zeal, Direct, Pipelined, V2, Legacy] };
    let simulate = |field: &Field| {
        let request = |name, microseconds: u32| {
            (
                name,
                Quantity::Simulated { microseconds },
                format!("simulate {name} {}", u64::from(microseconds) * 1000),
            )
        };
        let requests =
            field.names.iter().flat_map(|&name| selection.kernel_us.iter().map(move |&us| request(name, us)));
        field.race(selection.sets, requests.collect(), &[Direct])
    };
    fields(selection, &SIMULATED, &RELEASES[1..], contenders).iter().flat_map(simulate).collect()
}

/// The share of launches that zeal's own statistics say were replayed, with its usual bound on holding them.
pub fn replayed(selection: &Selection) -> Vec<Figure> {
    let mut figures = Vec::new();
    for field in fields(selection, &[LLAMA], &RELEASES[1..], &[Zeal]) {
        for name in field.names {
            let run = field.runs[0];
            eprintln!("measuring {}", run.name(name));
            let file = artifacts::empty_scratch(&format!("bench/{}", run.name(name))).join("stats.json");
            let mut server = field.program.start(run, &[], &[("ZEAL_STATS_JSON", file.as_os_str())]);
            server.ask(&format!("run {name} {REPLAYED_STEPS}"));
            server.finish();
            let stats: serde_json::Value =
                serde_json::from_slice(&fs::read(file).expect("zeal writes its statistics"))
                    .expect("they are JSON");
            let count = |name: &str| stats[name].as_f64().expect("they count launches");
            figures.push(run.figure(
                name,
                Quantity::Replayed,
                100.0 * count("launches_replayed") / count("launches"),
            ));
        }
    }
    figures
}

impl Field {
    fn count(&self, run: Run) -> Vec<Figure> {
        let subject = run.name(self.program.name());
        eprintln!("measuring {subject}");
        // A plain run fills the driver's cache of kernels, so that its compiler never runs under valgrind.
        let mut plain = self.program.start(run, &[], &[]);
        self.names.iter().for_each(|name| _ = plain.ask(&format!("run {name} 0")));
        plain.finish();

        let profiles = Profiles::new(&subject);
        let threads =
            if run.contender == Caller { "--separate-threads=yes" } else { "--separate-threads=no" };
        // The toggle turns counting off inside the function only if it is followed by the next option.
        let options = ["--toggle-collect=mock_xe_catch_up", "--collect-atstart=yes", threads];
        let mut server =
            self.program.start(run, &profiles.tool(&options), &[("ZEAL_HOLD_US", HOLD_US.as_ref())]);
        let pauses = if run.contender == Caller { PAUSES_FOR_WORKER } else { 0 };
        let mut dumps = Vec::new();
        for &name in &self.names {
            if LEARNED.contains(&name) && [Zeal, V2, Legacy].contains(&run.contender) {
                let rounds = server.ask(&format!("learn {name}"));
                let dump = |step| (name, format!("{name}.step{step}"), Quantity::Learning { step }, rounds);
                dumps.extend((1..=LEARNING_STEPS).map(dump));
            }
            let rounds = server.ask(&format!("count {name} {pauses}"));
            dumps.push((name, format!("{name}.steady"), Quantity::Instructions, rounds));
        }
        server.finish();
        let totals = profiles.name_dumps();
        dumps
            .into_iter()
            .map(|(name, label, quantity, rounds)| run.figure(name, quantity, totals[&label] / rounds))
            .collect()
    }

    /// Times each request with all contenders alive and taking turns. A ratio is taken within each turn, to
    /// the faster of the `references`, so that a machine whose speed drifts slows both of its sides.
    fn race(
        &self,
        sets: u32,
        requests: Vec<(&'static str, Quantity, String)>,
        references: &[Contender],
    ) -> Vec<Figure> {
        // For each request and contender, the time of each turn.
        let mut times = vec![vec![Vec::new(); self.runs.len()]; requests.len()];
        for set in 0..sets {
            eprintln!("timing {}, set {} of {sets}", self.program.name(), set + 1);
            let mut servers: Vec<_> =
                self.runs.iter().map(|&run| self.program.start(run, &[], &[])).collect();
            for ((name, _, request), times) in requests.iter().zip(&mut times) {
                // No process may still be starting or compiling while another is timed.
                servers.iter_mut().for_each(|server| _ = server.ask(&format!("run {name} 0")));
                for turn in 0..TURNS {
                    let mut order: Vec<_> = servers.iter_mut().zip(times.iter_mut()).collect();
                    // Each contender comes as often before another as after it.
                    if (turn + set as usize) % 2 == 1 {
                        order.reverse();
                    }
                    order.into_iter().for_each(|(server, times)| times.push(server.ask(request)));
                }
            }
            servers.into_iter().for_each(Server::finish);
        }
        let compare =
            |(&(name, quantity, _), times): (_, Vec<_>)| self.compare(name, quantity, &times, references);
        requests.iter().zip(times).flat_map(compare).collect()
    }

    fn compare(
        &self,
        name: &'static str,
        quantity: Quantity,
        times: &[Vec<f64>],
        references: &[Contender],
    ) -> Vec<Figure> {
        let fastest = |among: &[Contender]| {
            let candidates = self.runs.iter().zip(times).filter(|(run, _)| among.contains(&run.contender));
            candidates.map(|(_, times)| times).min_by(|a, b| median(a).total_cmp(&median(b)))
        };
        let figure = |(run, times): (&Run, &Vec<f64>)| {
            let reference = match run.contender {
                Control => fastest(&[V2]),
                contender if references.contains(&contender) => None,
                _ => fastest(references),
            };
            let ratio = reference.map(|reference| Ratio::of_pairs(times, reference));
            Figure { ratio, ..run.figure(name, quantity, median(times)) }
        };
        self.runs.iter().zip(times).map(figure).collect()
    }
}
