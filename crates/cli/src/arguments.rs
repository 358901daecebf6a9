//! The command line, and its help.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use setting::Place;

use crate::metric::Metric;
use crate::value;

/// Runs SYCL programs on zeal, a Level Zero adapter for Intel GPUs, or on its CPU device
#[derive(Parser)]
#[command(name = "zeal", version, arg_required_else_help = true)]
#[command(after_help = "\
Examples:
  zeal run -- ./app              Run a SYCL program
  zeal run -- python solve.py    Run a dpnp or dpctl script
  zeal compare -- ./app          See what zeal gains over Intel's adapter
  zeal check                     Test zeal on this machine's GPU
  zeal info                      Show the devices, or why there are none
  eval \"$(zeal env)\"             Use zeal for everything in this shell")]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a program on zeal
    ///
    /// The program keeps its own SYCL runtime, streams, signals and exit status. If it never starts, the
    /// status is 127 (not found), 126 (not executable) or 125 (anything else). If it ends and nothing
    /// ran on zeal, a note on standard error says why.
    #[command(after_help = "\
Examples:
  zeal run -- ./app --size 100
  zeal run --shuffle 1 -- ./app             Look for a forgotten dependency
  zeal run --leaks --stats -- ./app         List leaks, and count what was sent to the driver
  zeal run --trace app.json -- ./app        Record a timeline for Perfetto
  zeal run --profile max -- ./app           Have the CPU device pass for a GPU with two tiles
  mpiexec -n 2 zeal run -- ./app            Run each rank on zeal
  zeal run -- sycl-ls")]
    Run {
        #[command(flatten)]
        options: Options,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        #[arg(value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },

    /// Run a program in turns under Intel's adapter and under zeal, and compare time, memory and output
    ///
    /// The program gets no input, and its output is not shown. The status is 1 if it prints something else
    /// under zeal or fails under one adapter only, and 125 if there could be no comparison.
    #[command(after_help = "\
Examples:
  zeal compare -- ./app --size 100
  zeal compare --runs 20 --json -- python solve.py
  zeal compare --metric '([0-9.]+) tokens per second' -- ./chat")]
    Compare(CompareRequest),

    /// Test on this machine's device what zeal assumes about GPUs, and print a report to paste
    ///
    /// It needs no SYCL runtime, except to measure Intel's adapter. The status is 1 if a check fails.
    #[command(after_help = "\
Examples:
  zeal check
  ZE_AFFINITY_MASK=1 zeal check             Test the second GPU
  zeal check --json > check.json")]
    Check(CheckRequest),

    /// Print shell exports that do what `zeal run` does
    #[command(after_help = "\
Examples:
  eval \"$(zeal env)\"
  eval \"$(zeal env --device cpu --stats)\"
  zeal env --device gpu > zeal.sh           For a job script to source")]
    Env(EnvRequest),

    /// Show the platforms and devices that programs will find, and what is missing or hides them
    ///
    /// It needs no SYCL runtime. The status is 1 if there is no device.
    #[command(after_help = "\
Examples:
  zeal info
  zeal info --device gpu                    Why is my GPU not used?
  zeal info --json > devices.json")]
    Info(InfoRequest),

    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(zeal completions bash)
  zeal completions fish > ~/.config/fish/completions/zeal.fish")]
    Completions {
        #[arg(value_parser = value::named::<clap_complete::Shell>())]
        shell: clap_complete::Shell,
    },
}

/// The choice of a device.
#[derive(Args, Clone, Copy)]
pub struct Target {
    /// Where kernels run
    #[arg(long, value_enum, default_value_t, value_parser = value::named::<Device>())]
    pub device: Device,
    /// Use the CPU device, and have it pass for this kind of device
    #[arg(long, value_name = "NAME", value_parser = value::named::<Profile>())]
    pub profile: Option<Profile>,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub target: Target,
    /// Use the CPU device, and run commands as late as allowed, in an order that the seed repeats
    #[arg(long, value_name = "SEED", value_parser = value::read(|text| setting::number(text, 0u64..)))]
    pub shuffle: Option<u64>,
    /// Check the parameters of every Level Zero call
    #[arg(long)]
    pub validate: bool,
    /// List the objects and allocations that are still alive at exit, and where they were made
    #[arg(long)]
    pub leaks: bool,
    /// Log every Level Zero call
    #[arg(long)]
    pub log_api: bool,
    /// Print at exit where the time went: kernels, compiling, submitting, waits and copies
    #[arg(long)]
    pub stats: bool,
    /// Write a timeline that Perfetto opens. {rank} in its name stands for the MPI rank
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = value::place())]
    pub trace: Option<Place>,
}

impl Options {
    pub fn trace_file(&self) -> Option<PathBuf> {
        trace::file_at(self.trace.clone()?)
    }
}

#[derive(Args)]
pub struct EnvRequest {
    #[command(flatten)]
    pub options: Options,
    /// The rest serves `zeal.enable()`. This prints `NAME=VALUE`, or a name to remove, with a NUL after each.
    #[arg(long, hide = true)]
    pub null: bool,
    /// The C++ library of a program that is already running, and so cannot be given another.
    #[arg(long, hide = true)]
    pub loaded_cxx: Option<PathBuf>,
    /// A descriptor on which to say so if that program, which is the command's parent, ends and has not used zeal.
    #[arg(long, hide = true)]
    pub watch: Option<RawFd>,
    /// That program.
    #[arg(last = true, hide = true)]
    pub program: Option<OsString>,
}

#[derive(Args)]
pub struct CompareRequest {
    #[command(flatten)]
    pub target: Target,
    /// How many timed runs each adapter gets, after one to warm up
    #[arg(long, short, value_name = "N", default_value_t = 6)]
    #[arg(value_parser = value::read(|text| setting::number(text, 2..=1000usize)))]
    pub runs: usize,
    /// Also compare a number that the program prints: the first group in the last match
    #[arg(long, value_name = "REGEX", value_parser = value::read(Metric::parse))]
    pub metric: Option<Metric>,
    /// Print JSON, with every run's figures
    #[arg(long)]
    pub json: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct CheckRequest {
    #[command(flatten)]
    pub target: Target,
    /// How long one check may take before it counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value::read(|text| setting::number(text, 1..=3600u64)))]
    pub timeout: u64,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InfoRequest {
    #[command(flatten)]
    pub target: Target,
    /// Show every property
    #[arg(long, short)]
    pub verbose: bool,
    /// Print JSON, with every property
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Device {
    /// An Intel GPU if there is one, else the CPU device
    #[default]
    Auto,
    /// An Intel GPU, or an error
    Gpu,
    /// zeal's CPU device
    Cpu,
}

/// The CPU device's profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Profile {
    /// An Arc B-series GPU
    Battlemage,
    /// A Data Center GPU Max, with two tiles
    Max,
    /// An Arc A-series GPU
    Arc,
    /// An integrated GPU
    Integrated,
    /// An Arc A-series GPU with an old driver
    Old,
    /// A device of type CPU
    Cpu,
}
