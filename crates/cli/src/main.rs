//! The `zeal` command.

// Rust's own start-up ignores SIGPIPE and reopens closed streams. The program that `zeal run` becomes
// has to inherit both as they were.
#![cfg_attr(not(test), no_main)]

mod arguments;
mod check;
mod child;
mod compare;
mod environment;
mod error;
mod info;
mod installation;
mod plan;
mod probe;
mod program;
mod progress;
mod replay;
mod scratch;
mod search;
mod stack;
mod table;
mod value;
mod visibility;

use std::ffi::{OsString, c_int};
use std::io::{self, Write};

use clap::{CommandFactory, Parser};

use arguments::{Action, Arguments, EnvRequest, Options};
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
    let environment = plan::for_program(options, Some(&program), &Places::new(Some(&program)))?;
    if let Some(file) = &options.trace_file() {
        trace::create(file).map_err(|cause| Error::bad_trace(file, &cause))?;
    }
    environment.apply();
    Err(program.become_it())
}

fn env(EnvRequest { options, null, loaded_cxx, program }: EnvRequest) -> Result<()> {
    let program = program.map(|name| Program::find(vec![name])).transpose()?;
    let places = Places::new(program.as_ref()).with_loaded_cxx(loaded_cxx);
    let environment = plan::for_program(&options, program.as_ref(), &places)?;
    if let Some(file) = &options.trace_file() {
        // A shell's programs all add to one timeline.
        let start = if program.is_some() { trace::create } else { trace::check };
        start(file).map_err(|cause| Error::bad_trace(file, &cause))?;
    }
    print(&if null { environment.to_entries() } else { environment.to_shell() })
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "zeal", &mut script);
    print(&script)
}

fn print(text: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(text).and_then(|()| stdout.flush()).map_err(|cause| {
        Error::new(format!("cannot write the output: {cause}"), "Check where standard output goes.")
    })
}
