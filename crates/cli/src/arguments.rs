//! The command line, and its help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};

/// Runs SYCL programs on zeal, a Level Zero adapter for Intel GPUs, or on its CPU device
#[derive(Parser)]
#[command(name = "zeal", version, arg_required_else_help = true)]
#[command(after_help = "\
Examples:
  zeal run -- ./app              Run a SYCL program
  zeal run -- python solve.py    Run a dpnp or dpctl script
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
    /// status is 127 (not found), 126 (not executable) or 125 (anything else).
    #[command(after_help = "\
Examples:
  zeal run -- ./app --size 100
  zeal run --shuffle 1 -- ./app             Look for a forgotten dependency
  zeal run --leaks --stats -- ./app         List leaks, and count what was sent to the driver
  zeal run --trace app.json -- ./app        Record a timeline for Perfetto
  zeal run -- sycl-ls")]
    Run {
        #[command(flatten)]
        options: Options,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        #[arg(value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },

    /// Print shell exports that do what `zeal run` does
    #[command(after_help = "\
Examples:
  eval \"$(zeal env)\"
  eval \"$(zeal env --device cpu --stats)\"
  zeal env --device gpu > zeal.sh           For a job script to source")]
    Env {
        #[command(flatten)]
        options: Options,
    },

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
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Options {
    /// Where kernels run
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub device: Device,
    /// Use the CPU device, and run commands as late as allowed, in an order that the seed repeats
    #[arg(long, value_name = "SEED")]
    pub shuffle: Option<u64>,
    /// Check the parameters of every Level Zero call
    #[arg(long)]
    pub validate: bool,
    /// List the objects and allocations that are still alive at exit
    #[arg(long)]
    pub leaks: bool,
    /// Log every Level Zero call
    #[arg(long)]
    pub log_api: bool,
    /// Print counts of commands, driver calls and elided waits at exit
    #[arg(long)]
    pub stats: bool,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub trace: Option<PathBuf>,
}

#[derive(Args)]
pub struct InfoRequest {
    /// Which devices to show
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub device: Device,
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
