//! `zeal compare`: runs a program in turns under its runtime's own adapter and under zeal.

mod figure;
mod output;
mod report;
mod run;
mod side;

use std::ffi::c_int;
use std::fs::File;

use serde_json::json;

use crate::absence;
use crate::arguments::CompareRequest;
use crate::console::print;
use crate::error::{Error, Result};
use crate::installation::Installation;
use crate::program::Program;
use crate::progress::Progress;
use crate::scratch::Scratch;
use crate::search::Places;
use crate::stack::Stack;
use figure::Figure;
use output::{Agreement, Keep, Texts};
use report::Report;
use run::Run;
use side::Side;

/// The exit status when the program does not behave the same under both adapters.
const DISAGREED: c_int = 1;

pub fn show(request: &CompareRequest) -> Result<()> {
    let report = compare(request).inspect_err(|error| {
        if request.json {
            _ = print(format!("{:#}\n", json!({ "error": error.to_json() })).as_bytes());
        }
    })?;
    let text = if request.json { format!("{:#}\n", report.to_json()) } else { report.to_string() };
    print(text.as_bytes())?;
    if report.differs() {
        return Err(Error::new("the output differs under zeal", HOW_TO_NARROW_DOWN).with_status(DISAGREED));
    }
    Ok(())
}

const HOW_TO_NARROW_DOWN: &str = "\
`zeal run --shuffle 1` looks for a missing dependency in the program, and `zeal check` tests zeal on this device.
If neither explains it, please report it.";

fn compare(request: &CompareRequest) -> Result<Report> {
    let program = Program::find(request.command.clone())?;
    let installation = Installation::find()?;
    let places = Places::new(Some(&program));
    let (stack, runtime) = (Stack::new(&installation, &places, request.target)?, places.runtime());
    stack.require_loader("Intel's adapter cannot run without a Level Zero loader")?;
    stack.note_no_gpu();
    let sides = Side::both(&stack.environment, &installation, runtime.as_ref())?;
    run::pass_on_signals();

    let warm_up = |side: &Side| {
        let _progress = Progress::show(&format!("Warming up under {}", side.name()));
        side.warm_up(&program, &installation)
    };
    let [intel, zeal] = [warm_up(&sides[0])?, warm_up(&sides[1])?];
    // A program that zeal could not serve may well have failed for that reason, so it is given first.
    let absence = absence::explain(&zeal.usage, absence::foreseen(runtime.as_ref()));
    if let Some(cause) = absence.filter(|_| intel.run.status.success() && !zeal.failed_by_itself()) {
        return Err(Error::new(format!("nothing ran on zeal: {}", cause.problem), cause.advice));
    }
    require_success(&sides, [&intel.run, &zeal.run])?;
    let adapters = [sides[0].adapter(&intel)?, sides[1].adapter(&zeal)?];
    // A pattern that does not match is better refused now.
    request.metric.as_ref().map(|metric| metric.of(&intel.run.stdout, &intel.run.stderr)).transpose()?;

    let [mut wall_time, mut cpu_time, mut peak_memory, mut printed]: [Figure; 4] = Default::default();
    let texts = |keep| Texts::new(keep).map_err(Scratch::error);
    let mut outputs = [texts(Keep::All)?, texts(Keep::All)?];
    let mut errors = [texts(Keep::Errors)?, texts(Keep::Errors)?];
    for turn in 0..request.runs {
        let run = |index: usize| {
            let _progress = Progress::show(&format!(
                "Run {} of {} under {}",
                turn + 1,
                request.runs,
                sides[index].name()
            ));
            sides[index].run(&program)
        };
        // Each side goes first in every other turn, in case that place is the better one.
        let mut runs = [run(turn % 2)?, run(1 - turn % 2)?];
        runs.rotate_left(turn % 2);
        require_success(&sides, runs.each_ref())?;
        let [intel, zeal] = &runs;
        wall_time.add(intel.wall_seconds, zeal.wall_seconds);
        cpu_time.add(intel.cpu_seconds, zeal.cpu_seconds);
        peak_memory.add(intel.peak_bytes, zeal.peak_bytes);
        if let Some(metric) = &request.metric {
            printed.add(metric.of(&intel.stdout, &intel.stderr)?, metric.of(&zeal.stdout, &zeal.stderr)?);
        }
        let streams = [&intel.stdout, &zeal.stdout, &intel.stderr, &zeal.stderr];
        for (texts, stream) in outputs.iter_mut().chain(&mut errors).zip(streams) {
            File::open(stream.path()).and_then(|file| texts.add(file)).map_err(Scratch::error)?;
        }
    }
    run::stop_passing_on_signals()?;
    let _progress = Progress::show("Comparing the output");
    Ok(Report {
        device: stack.device,
        adapters,
        wall_time,
        cpu_time,
        peak_memory,
        metric: request.metric.as_ref().map(|metric| (metric.as_str().to_owned(), printed)),
        output: compare_stream(&outputs)?,
        errors: compare_stream(&errors)?,
        replay: zeal.replay,
    })
}

/// The times of a run that failed mean nothing, so one ends the comparison.
fn require_success(sides: &[Side; 2], [intel, zeal]: [&Run; 2]) -> Result<()> {
    Err(match (intel.status.success(), zeal.status.success()) {
        (true, true) => return Ok(()),
        (true, false) => {
            let advice = format!("It succeeded under Intel's adapter.\n{HOW_TO_NARROW_DOWN}");
            Error::new(sides[1].failure(zeal)?, advice).with_status(DISAGREED)
        }
        (false, true) => {
            let advice = "It succeeded under zeal. Check that it runs without zeal, and that its SYCL runtime has \
                          Intel's adapter.";
            Error::new(sides[0].failure(intel)?, advice).with_status(DISAGREED)
        }
        (false, false) => {
            let advice = format!("It failed under zeal too ({}). Its standard input is empty.", zeal.status);
            Error::new(sides[0].failure(intel)?, advice)
        }
    })
}

/// Compares one stream of all the runs, which `texts` holds for Intel's adapter and for zeal.
fn compare_stream([intel, zeal]: &[Texts; 2]) -> Result<Agreement> {
    output::compare(intel, zeal).map_err(Scratch::error)
}
