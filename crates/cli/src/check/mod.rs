//! `zeal check`: tests on the user's own device what zeal assumes about GPUs, and gives a report to paste.

mod array;
mod cases;
mod gpu;
mod launch;
mod text;
mod wait;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use level_zero::{Driver, loader};
use regex_lite::Regex;
use serde_json::{Value, json};
use ur_layout::Release;

use crate::arguments::{CheckRequest, Device};
use crate::child::{self, Failure};
use crate::console::print;
use crate::environment::Environment;
use crate::error::{Error, Result, note};
use crate::installation::{ADAPTER, Installation};
use crate::progress::Progress;
use crate::replay::{self, Replay};
use crate::runtime::Runtime;
use crate::scratch::Scratch;
use crate::search::Places;
use crate::stack::Stack;
use crate::table::Table;
use crate::{absence, info, plan};
use cases::Case;
use gpu::{Gpu, Outcome};

/// The variables that can change what zeal or the driver does begin with one of these.
const SETTINGS: [&str; 5] = ["ZEAL_", "UR_L0_", "SYCL_UR_L0_", "ZE_", "NEO"];

type Job = fn(&Gpu) -> Outcome<Value>;

pub fn show(request: &CheckRequest) -> Result<()> {
    let (installation, places) = (Installation::find()?, Places::new(None));
    let stack = Stack::new(&installation, &places, request.target)?;
    stack.note_no_gpu();
    let mut environment = stack.environment.clone();
    let runtime = places.runtime();
    plan::choose_zeal(&mut environment, &installation, runtime.as_ref())?;
    if let Some(cause) = absence::foreseen(runtime.as_ref()) {
        note(&format!("{}, so your programs will not use zeal\n{}", cause.problem, cause.advice));
    }
    info::stand_in_for_runtime(&mut environment, &places, stack.device);
    let runner =
        Runner { environment, limit: Duration::from_secs(request.timeout), has_hung: Cell::new(false) };

    let zeal = installation.adapter();
    let device = runner.run("Finding the device", || describe_device(&zeal, stack.device));
    let device = device.map_err(|cause| Error::new(cause, "`zeal info` says what is missing."))?;
    let checks: Vec<_> = cases::ALL.iter().map(|case| runner.check(case, &zeal)).collect::<Result<_>>()?;
    let passed = checks.iter().all(|check| check["result"] == "ok" || check["result"] == "untested");

    let intel = intels_adapter(runtime.as_ref(), &stack);
    let release = intel.as_ref().map_or(Release::V2026_2, |(_, release)| *release);
    let on_both = |title, job| {
        let of_zeal = runner.measure(title, job, &zeal, release);
        (of_zeal, intel.clone().and_then(|(file, _)| runner.measure(title, job, &file, release)))
    };
    let (of_zeal, of_intel) =
        (0..launch::TURNS).map(|_| on_both("Measuring a launch", launch::measure as Job)).unzip();
    let waits = <[_; 2]>::from(on_both("Measuring a wait", wait::measure));
    let [zeals_wait, intels_wait] = waits.map(|wait| wait.unwrap_or_else(|cause| json!({ "error": cause })));

    let report = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "device": device,
        "sycl_runtime": runtime.and_then(|runtime| runtime.release),
        "linux": fs::read_to_string("/proc/sys/kernel/osrelease").ok().as_deref().map(str::trim),
        "settings": settings(),
        "checks": checks,
        "launch_microseconds": { "zeal": launch::best(of_zeal), "intel": launch::best(of_intel) },
        "wait": { "zeal": zeals_wait, "intel": intels_wait, "clock_late_microseconds": wait::lateness_on_the_clock() },
        "passed": passed,
    });
    print(if request.json { format!("{report:#}\n") } else { text::render(&report) }.as_bytes())?;
    let advice = "Please send us the report above, and keep Intel's adapter on this device until it passes.";
    if passed { Ok(()) } else { Err(Error::new("zeal does not work correctly on this device", advice)) }
}

/// Runs each job in a process of its own, so that a crash or a hang is a result like any other.
struct Runner {
    environment: Environment,
    limit: Duration,
    /// The device may then be stuck, and each further job would only use up its time.
    has_hung: Cell<bool>,
}

impl Runner {
    fn run(&self, title: &str, job: impl FnOnce() -> Outcome<Value>) -> Outcome<Value> {
        if self.has_hung.get() {
            return Err("an earlier step hung".into());
        }
        let _progress = Progress::show(title);
        let answer = child::run(self.limit, || {
            self.environment.apply();
            job().map(|value| value.to_string())
        });
        match answer {
            Ok(text) => text.parse().map_err(|_| "its answer was cut short".into()),
            Err(Failure::Said(cause)) => Err(without_folders(&cause)),
            Err(Failure::Crashed) => Err("it crashed".into()),
            Err(Failure::TimedOut) => {
                self.has_hung.set(true);
                Err(format!("it had not ended after {} s (--timeout)", self.limit.as_secs()))
            }
        }
    }

    fn check(&self, case: &Case, zeal: &Path) -> Result<Value> {
        let failure = if self.has_hung.get() { "not run" } else { "failed" };
        // Only this one is counted, so that the others take the paths of a program that nobody watches.
        let stats = (case.name == cases::REPLAY).then(Scratch::new).transpose()?;
        let mut counting = Environment::default();
        if let Some(file) = &stats {
            counting.set(replay::VARIABLE, file.path());
            // A busy machine then does not cut every run short.
            counting.set_default("ZEAL_HOLD_US", "100000");
        }
        let outcome = self.run(&format!("Checking {}", case.name), || {
            counting.apply();
            (case.run)(&Gpu::open(&Table::load(zeal, Release::V2026_2)?)?).map(|()| Value::Null)
        });
        let replay = stats.as_ref().map(Replay::read).transpose()?;
        let (result, detail) = match (outcome, &replay) {
            (Err(cause), _) => (failure, Some(cause)),
            (Ok(_), Some(Replay { replayed: 0, reasons, .. })) => {
                let cause = reasons.first().map_or("it is off", |(reason, _)| reason);
                ("untested", Some(format!("none was replayed: {cause}")))
            }
            (Ok(_), replay) => ("ok", replay.as_ref().map(Replay::to_string)),
        };
        Ok(
            json!({ "name": case.name, "result": result, "detail": detail, "replay": replay.map(|r| r.to_json()) }),
        )
    }

    fn measure(&self, title: &str, job: Job, adapter: &Path, release: Release) -> Outcome<Value> {
        self.run(title, || {
            // The loader goes first, as it may need a newer C++ library than Intel's adapter would bring.
            loader::check()?;
            job(&Gpu::open(&Table::load(adapter, release)?)?)
        })
    }
}

fn describe_device(zeal: &Path, chosen: Device) -> Outcome<Value> {
    let surveyed = info::adapter::survey(zeal);
    Driver::all()?;
    let mut devices = surveyed?.platforms.into_iter().flat_map(|platform| platform.devices);
    let device = devices.next().ok_or("the adapter found no device")?;
    let off = device.fast_paths.lines().filter_map(|line| line.split_once('\t'));
    Ok(json!({
        "name": device.properties["name"],
        "is_cpu_device": chosen == Device::Cpu,
        "driver_version": device.properties["driver_version"],
        "loader_version": loader::version().map(|version| version.to_string()),
        "fast_paths_off": off.map(|(name, reason)| format!("{name} ({reason})")).collect::<Value>(),
    }))
}

fn intels_adapter(runtime: Option<&Runtime>, stack: &Stack) -> Outcome<(PathBuf, Release)> {
    let runtime = runtime.ok_or("no SYCL runtime was found; activate its environment")?;
    let release = runtime.layout().ok_or("the SYCL runtime is not of a release that zeal knows")?;
    if stack.no_loader.is_some() {
        return Err("it needs a Level Zero loader".into());
    }
    Ok((runtime.beside(ADAPTER).ok_or("it is built into the SYCL runtime")?, release))
}

/// The user's own settings, less any value that may be a path.
fn settings() -> Vec<String> {
    let text = env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
    let ours = text.filter(|(name, _)| SETTINGS.iter().any(|prefix| name.starts_with(prefix)));
    let show = |(name, value): (String, String)| {
        format!(
            "{name}={}",
            if value.contains('/') { "PATH".into() } else { value.escape_debug().to_string() }
        )
    };
    let mut settings: Vec<_> = ours.map(show).collect();
    settings.sort();
    settings
}

/// Folders may name the user. The dynamic linker's messages have a colon after each path.
fn without_folders(message: &str) -> String {
    Regex::new("/[^:]*/").expect("the expression is valid").replace_all(message, "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_lose_their_folders() {
        let message = "/home/a b/lib/one.so: not found (required by /home/a b/two.so)";
        assert_eq!(without_folders(message), "one.so: not found (required by two.so)");
    }
}
