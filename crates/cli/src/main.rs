//! The `zeal` command.

// Rust's own start-up ignores SIGPIPE and reopens closed streams. The program that `zeal run` becomes
// has to inherit both as they were.
#![cfg_attr(not(test), no_main)]

mod absence;
mod arguments;
mod check;
mod child;
mod compare;
mod console;
mod environment;
mod error;
mod info;
mod installation;
mod links;
mod metric;
mod plan;
mod probe;
mod program;
mod progress;
mod replay;
mod runtime;
mod scratch;
mod search;
mod stack;
mod table;
mod value;
mod visibility;
mod watcher;

use std::ffi::{OsString, c_int};
use std::os::unix::process::parent_id;
use std::process;

use clap::{CommandFactory, Parser};
use trace::usage::{self, Usage};

use arguments::{Action, Arguments, EnvRequest, Options};
use console::print;
use error::{Error, Result};
use program::Program;
use search::Places;

/// The status of `zeal run` when it fails before the program starts, as with `env` and `timeout`.
const RUN_FAILED: c_int = 125;

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn main() -> c_int {
    let (outcome, failure) = match Arguments::parse().action {
        Action::Run { options, command } => (run(&options, command), RUN_FAILED),
        Action::Env(request) => (env(request), 1),
        Action::Info(request) => (info::show(&request), 1),
        Action::Compare(request) => (compare::show(&request), RUN_FAILED),
        Action::Check(request) => (check::show(&request), 1),
        Action::Completions { shell } => (completions(shell), 1),
    };
    outcome.map_or_else(|error| error.report().unwrap_or(failure), |()| 0)
}

fn run(options: &Options, command: Vec<OsString>) -> Result<()> {
    let program = Program::find(command)?;
    let places = Places::new(Some(&program));
    let mut environment = plan::for_program(options, Some(&program), &places)?;
    if let Some(file) = &options.trace_file() {
        trace::create(file).map_err(|cause| Error::bad_trace(file, &cause))?;
    }
    // The watcher of an outer `zeal run` leaves this program to the new one.
    Usage::Used.report();
    let foreseen = absence::foreseen(places.runtime().as_ref());
    if let Ok(name) = watcher::start(process::id(), libc::STDERR_FILENO, foreseen) {
        environment.set(usage::VARIABLE, name);
    }
    environment.apply();
    let error = program.become_it();
    // That the program did not start is explanation enough.
    Usage::Used.report();
    Err(error)
}

fn env(EnvRequest { options, null, loaded_cxx, watch, program }: EnvRequest) -> Result<()> {
    let program = program.map(|name| Program::find(vec![name])).transpose()?;
    let places = Places::new(program.as_ref()).with_loaded_cxx(loaded_cxx);
    let mut environment = plan::for_program(&options, program.as_ref(), &places)?;
    if let Some(file) = &options.trace_file() {
        // A shell's programs all add to one timeline.
        let start = if program.is_some() { trace::create } else { trace::check };
        start(file).map_err(|cause| Error::bad_trace(file, &cause))?;
    }
    if let Some(stream) = watch
        && let Ok(name) = watcher::start(parent_id(), stream, absence::foreseen(places.runtime().as_ref()))
    {
        environment.set(usage::VARIABLE, name);
    }
    print(&if null { environment.to_entries() } else { environment.to_shell() })
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "zeal", &mut script);
    print(&script)
}
