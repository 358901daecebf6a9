//! Times whole steps on Intel's driver, with kernels that take time and overlap, and stalls that cost.

use std::fs;

use crate::contender::Contender::{V2, Zeal};
use crate::figure::{Clock, Figure, Quantity};
use crate::race::{Heat, Race};
use crate::selection::{NEWEST, Selection};
use crate::server::{LLAMA, PACKAGES_RELEASE, Process, SYCL};

/// The shapes of `workloads/steps.hpp` that are tried with every number of launches and every stall.
const QUEUES: [&str; 3] = ["one_queue", "three_queues", "unordered_queue"];
/// Those that keep their last event. They are tried with 12 launches and the usual stall.
const KEPT_EVENT: [&str; 2] = ["watching_memory", "working_on_the_host"];
const LAUNCHES: [u32; 4] = [1, 4, 12, 400];
/// What a stall costs a real GPU is not known. The first is a guess.
const STALLS_US: [u32; 3] = [2, 0, 8];
/// The first steps are at least this many. They go on for this many launches, by when zeal has tried lists, or this long.
const FIRST_STEPS: u32 = 6;
const FIRST_LAUNCHES: u32 = 6000;
const FIRST_US: u32 = 40_000;
/// The steps before the first turn, and roughly how long a turn lasts if its steps are shorter.
const WARM_STEPS: u32 = 8;
const TURN_US: u32 = 3000;
/// About what a launch takes the host.
const LAUNCH_US: u32 = 4;

/// Steps of one shape, for which each length of kernel is a column.
struct Row {
    shape: &'static str,
    launches: u32,
    stall_us: u32,
}

impl Row {
    fn all(selection: &Selection, stalls: &[u32]) -> Vec<Self> {
        let mut rows = Vec::new();
        for (shapes, launches, stalls) in
            [(&QUEUES[..], &LAUNCHES[..], stalls), (&KEPT_EVENT, &[12], &stalls[..1])]
        {
            for &stall_us in Selection::or(&selection.stall_us, stalls) {
                for shape in selection.names(shapes) {
                    let launches = Selection::or(&selection.launches, launches).iter();
                    rows.extend(launches.map(|&launches| Self { shape, launches, stall_us }));
                }
            }
        }
        rows
    }

    fn title(&self) -> String {
        format!("{}/{}, stalls of {} µs", self.shape, self.launches, self.stall_us)
    }

    fn opening(&self, kernel_us: u32) -> String {
        format!("open {}/{}\n{}", self.shape, self.launches, device(kernel_us.into(), 0.0, self.stall_us))
    }

    fn steady(&self, kernel_us: u32) -> Heat {
        let steps = TURN_US / (self.launches * kernel_us.max(LAUNCH_US)).max(1);
        Heat {
            scenario: self.title(),
            opening: format!("{}\nsteps {WARM_STEPS} 0", self.opening(kernel_us)),
            // A short step is made first to warm the caches. In a long one they hardly matter.
            turn: format!("steps {} {}", steps.clamp(0, 3), steps.max(1)),
            turns: 5,
            quantities: vec![Quantity::Step { kernel_us }],
        }
    }

    fn first(&self, kernel_us: u32) -> Heat {
        let steps =
            (FIRST_LAUNCHES.min(FIRST_US / kernel_us.max(LAUNCH_US)) / self.launches).max(FIRST_STEPS);
        Heat {
            scenario: self.title(),
            opening: String::new(),
            turn: format!("{}\neach {steps}", self.opening(kernel_us)),
            turns: 3,
            quantities: vec![Quantity::FirstSteps { kernel_us }; steps as usize],
        }
    }
}

fn device(kernel_us: f64, group_us: f64, stall_us: u32) -> String {
    format!("device {:.0} {:.0} {}", kernel_us * 1e3, group_us * 1e3, stall_us * 1000)
}

pub fn steady(selection: &Selection) -> Vec<Figure> {
    grid(selection, &STALLS_US, Row::steady)
}

pub fn first(selection: &Selection) -> Vec<Figure> {
    grid(selection, &STALLS_US[..1], Row::first)
}

/// Each row has its own processes, since they keep all the contexts that they open.
fn grid(selection: &Selection, stalls: &[u32], heat: fn(&Row, u32) -> Heat) -> Vec<Figure> {
    let mut figures = Vec::new();
    for &release in selection.releases(&[NEWEST]) {
        let runs = selection.runs(release, &[Zeal, V2]);
        let race = Race { process: SYCL, tool: &[], runs: &runs, sets: selection.sets };
        for row in Row::all(selection, stalls) {
            figures
                .extend(race.run(&selection.kernel_us.iter().map(|&us| heat(&row, us)).collect::<Vec<_>>()));
        }
    }
    figures
}

/// A step that mostly waits.
struct Wait {
    name: &'static str,
    process: Process,
    workload: &'static str,
    kernel_us: f64,
    group_us: f64,
    /// How many steps come before the first turn, how many are in a turn, and the turns.
    pace: [u32; 3],
}

const fn kernels(name: &'static str, workload: &'static str, kernel_us: f64, pace: [u32; 3]) -> Wait {
    Wait { name, process: SYCL, workload, kernel_us, group_us: 0.0, pace }
}

const WAITS: [Wait; 8] = [
    kernels("400_kernels_of_30us", "one_queue/400", 30.0, [8, 4, 5]),
    kernels("one_kernel_of_5ms", "one_queue/1", 5e3, [8, 8, 5]),
    Wait { group_us: 500.0, ..kernels("random_500us_to_10ms", "random_lengths/1", 0.0, [8, 20, 3]) },
    Wait { group_us: 1e3, ..kernels("1ms_and_10ms_in_turns", "changing_lengths/1", 0.0, [24, 24, 3]) },
    kernels("one_kernel_of_1s", "one_queue/1", 1e6, [0, 1, 1]),
    kernels("one_kernel_of_50us", "one_queue/1", 50.0, [50, 200, 5]),
    kernels("one_kernel_of_250us", "one_queue/1", 250.0, [50, 50, 5]),
    // A token has some 800 kernels.
    Wait { process: LLAMA, ..kernels("llama_token_of_20ms", "llama_token", 24.5, [12, 4, 5]) },
];

pub fn waits(selection: &Selection) -> Vec<Figure> {
    let names = selection.names(&WAITS.map(|wait| wait.name));
    let mut figures = Vec::new();
    // The mock's thread stands for the GPU, so it keeps a core to itself when the program has only one.
    for tool in [Vec::new(), vec!["taskset".into(), "--cpu-list".into(), first_core()]] {
        let heat = |wait: &Wait| Heat {
            scenario: wait.name.into(),
            opening: format!(
                "open {}\n{}\nsteps {} 0",
                wait.workload,
                device(wait.kernel_us, wait.group_us, STALLS_US[0]),
                wait.pace[0]
            ),
            turn: format!("steps 0 {}", wait.pace[1]),
            turns: wait.pace[2],
            quantities: [Clock::Wall, Clock::Processor]
                .map(|clock| Quantity::Waiting { on_one_core: !tool.is_empty(), clock })
                .into(),
        };
        for (process, release) in [(SYCL, selection.releases(&[NEWEST])[0]), (LLAMA, PACKAGES_RELEASE)] {
            let chosen = WAITS.iter().filter(|wait| wait.process == process && names.contains(&wait.name));
            let runs = selection.runs(release, &[Zeal, V2]);
            let race = Race { process, tool: &tool, runs: &runs, sets: selection.sets };
            figures.extend(race.run(&chosen.map(heat).collect::<Vec<_>>()));
        }
    }
    figures
}

fn first_core() -> String {
    let status = fs::read_to_string("/proc/self/status").expect("a process can read its status");
    let cores =
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).expect("it lists its cores");
    cores.trim().chars().take_while(char::is_ascii_digit).collect()
}
