//! The two sides of a comparison, and the proof that each ran on the adapter meant.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use trace::usage::{self, Usage};

use super::run::{self, Run};
use crate::absence::Listener;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::installation::{self, ADAPTER, ADAPTER_STEM, Installation};
use crate::plan;
use crate::program::Program;
use crate::replay::{self, Replay};
use crate::runtime::Runtime;
use crate::scratch::Scratch;

/// Enough of a failed program's standard error to show the cause.
const LINES_OF_FAILURE: usize = 10;

pub struct Side {
    is_zeal: bool,
    environment: Environment,
}

/// What the first run showed. It is not timed: it fills the caches, and is watched more closely.
pub struct WarmUp {
    pub run: Run,
    pub replay: Replay,
    pub usage: Usage,
    /// The files of the adapters on which the program made a queue, and whether each is for Level Zero.
    adapters: BTreeMap<PathBuf, bool>,
}

impl WarmUp {
    /// Whether the run failed, and not because zeal turned it away.
    pub fn failed_by_itself(&self) -> bool {
        !self.run.status.success() && !matches!(self.usage, Usage::Refused(_) | Usage::NoDevice(_))
    }
}

impl Side {
    /// Intel's side, then zeal's.
    pub fn both(
        stack: &Environment,
        installation: &Installation,
        runtime: Option<&Runtime>,
    ) -> Result<[Self; 2]> {
        let (mut intel, mut zeal) = (stack.clone(), stack.clone());
        plan::leave_zeal_out(&mut intel);
        plan::choose_zeal(&mut zeal, installation, runtime)?;
        Ok([Self { is_zeal: false, environment: intel }, Self { is_zeal: true, environment: zeal }])
    }

    pub fn name(&self) -> &'static str {
        if self.is_zeal { "zeal" } else { "Intel's adapter" }
    }

    pub fn run(&self, program: &Program) -> Result<Run> {
        run::once(program, &self.environment)
    }

    pub fn warm_up(&self, program: &Program, installation: &Installation) -> Result<WarmUp> {
        let (adapters, stats) = (Scratch::new()?, Scratch::new()?);
        let mut environment = self.environment.clone();
        plan::add_subscriber(&mut environment, installation)?;
        // This layer reports each call to the subscriber. With a second layer, release 2026.2 hangs.
        environment.set("UR_ENABLE_LAYERS", "UR_LAYER_TRACING");
        environment.set(trace::ADAPTERS_VARIABLE, adapters.path());
        environment.set(replay::VARIABLE, stats.path());
        let mut listener = Listener::new().map_err(|cause| {
            Error::new(
                format!("cannot listen to the adapter: {cause}"),
                "Check that you may make a Unix socket.",
            )
        })?;
        environment.set(usage::VARIABLE, &listener.name);
        let run = run::once(program, &environment)?;
        let adapter = |line: String| match line.strip_suffix(trace::BUILT_IN_LEVEL_ZERO) {
            Some(loader) => (loader.into(), true),
            None => (line.as_str().into(), file_name(line.as_ref()).starts_with(ADAPTER_STEM)),
        };
        Ok(WarmUp {
            run,
            replay: Replay::read(&stats)?,
            usage: listener.usage().clone(),
            adapters: adapters.lines()?.map(adapter).collect(),
        })
    }

    /// The file of the Level Zero adapter that the program used, if that was this side's and no other.
    pub fn adapter(&self, warm_up: &WarmUp) -> Result<PathBuf> {
        let used: Vec<_> = warm_up
            .adapters
            .iter()
            .filter_map(|(file, is_level_zero)| is_level_zero.then_some(file))
            .collect();
        let problem = |what: String| format!("the run that was meant for {} {what}", self.name());
        if let Some(other) = used.iter().find(|file| installation::is_zeal(file) != self.is_zeal) {
            let advice =
                "The program, or a script that starts it, chooses the adapter itself. Leave that to zeal.";
            return Err(Error::new(problem(format!("used {other:?}")), advice));
        }
        used.first().map(|&file| file.clone()).ok_or_else(|| match warm_up.adapters.keys().next() {
            Some(other) => Error::new(
                problem(format!("used {} and no Level Zero adapter", file_name(other))),
                format!(
                    "Have the program choose a Level Zero device, as ONEAPI_DEVICE_SELECTOR=level_zero:gpu does,\n\
                     and check that its SYCL runtime has Intel's {ADAPTER}."
                ),
            ),
            None => Error::new(
                problem("made no SYCL queue".into()),
                "Give a SYCL program, whose runtime has libxptifw.so and whose environment is not cleared.",
            ),
        })
    }

    /// What to say of a run that failed.
    pub fn failure(&self, run: &Run) -> Result<String> {
        let mut last = VecDeque::new();
        for line in run.stderr.lines()? {
            last.push_back(format!("\n| {line}"));
            last.drain(..last.len().saturating_sub(LINES_OF_FAILURE));
        }
        Ok(format!("the program failed under {} ({}){}", self.name(), run.status, String::from_iter(last)))
    }
}

pub fn file_name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
