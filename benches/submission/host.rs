//! What whole programs cost the host, on Intel's driver with a device that keeps up.

use std::fs;

use test_support::{Release, artifacts};

use crate::callgrind::{Profiles, in_parallel};
use crate::contender::Contender::{self, Control, Direct, V2, Zeal};
use crate::failure;
use crate::figure::{Figure, Quantity, Run};
use crate::race::{Heat, Race};
use crate::selection::{NEWEST, RELEASES, Selection};
use crate::server::{JAX, LLAMA, PACKAGES_RELEASE, Process, Program, SYCL, TORCH};

/// Every workload, with the process that it runs in. The slowest to count come first.
const WORKLOADS: [(Process, &[&str]); 12] = [
    (JAX, &["jax_training", "jax_loop"]),
    // Valgrind has room for only one of the address ranges that llama.cpp reserves.
    (LLAMA, &["llama_token"]),
    (Process { name: "llama-f16", ..LLAMA }, &["llama_f16_token"]),
    (Process { name: "llama-prompt", ..LLAMA }, &["llama_prompt"]),
    (TORCH, &["torch_eager", "torch_compile"]),
    (
        Process { name: "decode", ..SYCL },
        &[
            "decode_step",
            "decode_changing",
            "same_position",
            "step_number",
            "moving_pointers",
            "unused_word",
            "patched_beside_free",
            "random_numbers",
            "never_repeats",
            "never_repeats_later",
        ],
    ),
    (
        Process { name: "no-ring", variables: &[("EnableDirectSubmission", "0")], ..SYCL },
        &["never_repeats_no_ring"],
    ),
    // What Arc A reports: it can change a recorded launch's range and events, but not its arguments.
    (
        Process { name: "no-patching", variables: &[("OverrideCmdListUpdateCapability", "62")], ..SYCL },
        &["step_number_no_patching"],
    ),
    (
        Process { name: "styles", ..SYCL },
        &[
            "solver_loop",
            "virtual_memory_loop",
            "kept_events_loop",
            "native_loop",
            "pinned_copies_loop",
            "profiling_loop",
            "buffers_loop",
            "reduction_loop",
            "read_back_loop",
            "dynamics_step",
            "lone_launch",
        ],
    ),
    // Shared memory changes how an adapter treats the whole process.
    (Process { name: "after-shared", ..SYCL }, &["after_shared_loop"]),
    (Process { name: "beside-shared", ..SYCL }, &["fill_beside_shared", "copy_beside_shared"]),
    (
        Process { name: "queues", ..SYCL },
        &[
            "launch",
            "launch_event",
            "same_queue_barrier",
            "stream_handoff",
            "unordered_chain",
            "unordered_barrier",
            "unordered_fork_join",
        ],
    ),
];

/// Those whose first steps are counted too.
const LEARNED: [&str; 7] = [
    "llama_token",
    "decode_step",
    "step_number",
    "moving_pointers",
    "never_repeats",
    "solver_loop",
    "dynamics_step",
];
const LEARNING_STEPS: u32 = 8;
/// Valgrind slows a program some fifty times, and would make zeal's usual bound end every run.
const HOLD_US: &str = "10000000";
const TURNS: u32 = 7;

/// Processes that run the same workloads, one for each contender.
struct Field {
    process: Process,
    names: Vec<&'static str>,
    runs: Vec<Run>,
}

fn fields(selection: &Selection, releases: &[Release], contenders: &[Contender]) -> Vec<Field> {
    let mut fields = Vec::new();
    for (process, names) in WORKLOADS {
        let names = selection.names(names);
        // These start slowly, and other contenders would add little.
        let (releases, contenders) = match process.program {
            Program::Sycl => (selection.releases(releases), contenders),
            Program::Torch | Program::Llama | Program::Jax => (&[PACKAGES_RELEASE][..], &[Zeal, V2][..]),
        };
        let field =
            |&release| Field { process, names: names.clone(), runs: selection.runs(release, contenders) };
        fields.extend(releases.iter().map(field).filter(|field| !field.names.is_empty()));
    }
    fields
}

pub fn instructions(selection: &Selection) -> Vec<Figure> {
    let fields = fields(selection, &RELEASES, &[Zeal, Direct, V2]);
    let jobs = fields.iter().flat_map(|field| field.runs.iter().map(move |&run| (field, run)));
    in_parallel(jobs.collect(), |(field, run)| {
        failure::contain(&run.name(field.process.name), || field.count(run))
    })
}

pub fn times(selection: &Selection) -> Vec<Figure> {
    let time = |field: &Field| {
        // Python and oneDNN start slowly, so one set of processes takes all the turns.
        let sets = if field.process.program == Program::Sycl { selection.sets } else { 1 };
        let heat = |name: &&str| Heat {
            scenario: name.to_string(),
            opening: format!("open {name}"),
            turn: "time".into(),
            turns: TURNS * selection.sets / sets,
            quantities: vec![Quantity::HostTime],
        };
        let race = Race { process: field.process, tool: &[], runs: &field.runs, sets };
        race.run(&field.names.iter().map(heat).collect::<Vec<_>>())
    };
    fields(selection, &[NEWEST], &[Zeal, Direct, V2, Control]).iter().flat_map(time).collect()
}

/// The share of launches that zeal's own statistics say were replayed, with its usual bound on holding them.
pub fn replayed(selection: &Selection) -> Vec<Figure> {
    let mut figures = Vec::new();
    for field in fields(selection, &[NEWEST], &[Zeal]) {
        for &run in field.runs.iter().filter(|run| run.contender == Zeal) {
            let share = |name: &&str| {
                failure::contain(&run.name(name), || vec![field.share(run, name, selection.steps)])
            };
            figures.extend(field.names.iter().flat_map(share));
        }
    }
    figures
}

impl Field {
    fn share(&self, run: Run, name: &str, steps: u32) -> Figure {
        eprintln!("measuring {}", run.name(name));
        let file = artifacts::empty_scratch(&format!("bench/{}", run.name(name))).join("stats.json");
        let mut server = self.process.start(run, &[], &[("ZEAL_STATS_JSON", file.as_os_str())]);
        server.ask(&format!("open {name}\nrepeat {steps}"));
        server.finish();
        let stats = fs::read(file).expect("zeal writes its statistics");
        let stats: serde_json::Value = serde_json::from_slice(&stats).expect("they are JSON");
        let count = |name: &str| stats[name].as_f64().expect("they count launches");
        run.figure(name, Quantity::Replayed, 100.0 * count("launches_replayed") / count("launches"))
    }

    fn count(&self, run: Run) -> Vec<Figure> {
        let subject = run.name(self.process.name);
        eprintln!("measuring {subject}");
        // A plain run fills the driver's cache of kernels, so that its compiler never runs under valgrind.
        let mut plain = self.process.start(run, &[], &[]);
        self.names.iter().for_each(|name| _ = plain.ask(&format!("open {name}\nrepeat 1")));
        plain.finish();

        let profiles = Profiles::new(&subject);
        // The toggle turns counting off inside the function only if it is followed by the next option.
        let tool = profiles.tool(&["--toggle-collect=mock_xe_catch_up", "--collect-atstart=yes"]);
        let mut server = self.process.start(run, &tool, &[("ZEAL_HOLD_US", HOLD_US.as_ref())]);
        let mut dumps = Vec::new();
        for &name in &self.names {
            server.ask(&format!("open {name}"));
            if LEARNED.contains(&name) && run.contender != Direct {
                let rounds = server.ask(&format!("learn {LEARNING_STEPS}"))[0];
                let dump = |step| (name, format!("{name}.step{step}"), Quantity::Learning { step }, rounds);
                dumps.extend((1..=LEARNING_STEPS).map(dump));
            }
            dumps.push((name, format!("{name}.steady"), Quantity::Instructions, server.ask("count")[0]));
        }
        server.finish();

        let (costs, mut figures) = (profiles.name_dumps(), Vec::new());
        for (name, label, quantity, rounds) in dumps {
            figures.push(run.figure(name, quantity, costs[&label].without_mock / rounds));
            // Most of these programs' instructions are their own.
            if quantity == Quantity::Instructions && self.process.program != Program::Sycl {
                figures.push(run.figure(name, Quantity::BelowLoader, costs[&label].below_loader / rounds));
            }
        }
        figures
    }
}
