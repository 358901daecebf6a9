//! Works out the environment in which a program runs on zeal.
//!
//! It adds nothing to `LD_LIBRARY_PATH` but a Level Zero loader, so the program keeps its own SYCL runtime.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use level_zero::loader::Switch;

use crate::absence;
use crate::arguments::{Device, Options, Profile};
use crate::environment::{Environment, inherited, inherited_list, inherited_list_without, list_entry};
use crate::error::{Error, Result, note};
use crate::installation::{self, ADAPTER, ADAPTER_STEM, Installation, SUBSCRIBER};
use crate::program::Program;
use crate::runtime::Runtime;
use crate::search::Places;
use crate::stack::{self, Stack};

const FORCE_LOAD: &str = "UR_ADAPTERS_FORCE_LOAD";
const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";

/// The environment for `zeal run`, or with no program for `zeal env`.
pub fn for_program(options: &Options, program: Option<&Program>, places: &Places) -> Result<Environment> {
    let mut target = options.target;
    if options.shuffle.is_some() {
        if target.device == Device::Gpu {
            return Err(Error::new(
                "a GPU cannot shuffle its commands",
                "Leave out --shuffle or --device gpu.",
            ));
        }
        target.device = Device::Cpu;
    }
    let installation = Installation::find()?;
    let stack = Stack::new(&installation, places, target)?;
    if options.validate || options.log_api {
        stack.require_loader("--validate and --log-api are done by the Level Zero loader")?;
    }
    stack.note_no_gpu();
    let runtime = places.runtime();
    if let Some(cause) = absence::foreseen(runtime.as_ref()) {
        note(&format!("{}, so zeal will not be used\n{}", cause.problem, cause.advice));
    }
    let Stack { mut environment, device, .. } = stack;
    choose_zeal(&mut environment, &installation, runtime.as_ref())?;

    let has_profile = target.profile.is_some() || setting::variable(stack::PROFILE).is_some();
    if device == Device::Cpu && !has_profile && program.is_some_and(Program::is_sanitized) {
        // The sanitizer then keeps its shadow memory on the host.
        stack::choose_profile(&mut environment, Profile::Cpu);
    }
    if let Some(seed) = options.shuffle {
        environment.set("ZEAL_CPU_SHUFFLE", seed.to_string());
        // Whether commands are held depends on timing, so with it a seed would not repeat its order.
        environment.set_default("ZEAL_SUBMIT", "direct");
    }
    if options.stats {
        environment.set("ZEAL_STATS", "1");
    }
    if let Some(file) = &options.trace_file() {
        add_timeline(&mut environment, &installation, file)?;
    } else if options.trace.is_some() {
        environment.remove(trace::VARIABLE);
    }
    add_switches(&mut environment, options);
    Ok(environment)
}

/// Has the loader of `runtime` take zeal in place of Intel's adapter.
pub fn choose_zeal(
    environment: &mut Environment,
    installation: &Installation,
    runtime: Option<&Runtime>,
) -> Result<()> {
    let adapter = installation.adapter();
    let is_forced = inherited(FORCE_LOAD).is_some();
    // Searching keeps the other back ends. But the loader does not search once it has a forced list, nor for
    // an adapter that it has built in.
    if adapter.ends_with(ADAPTER) && !is_forced && !runtime.is_some_and(Runtime::has_adapter_built_in) {
        let theirs = inherited_list_without(SEARCH_PATH, ADAPTER_STEM);
        environment.set_list(SEARCH_PATH, [ur_list_entry(installation.folder())?].into_iter().chain(theirs));
    } else {
        let mut others = inherited_list_without(FORCE_LOAD, ADAPTER_STEM);
        if let Some(runtime) = runtime.filter(|_| !is_forced) {
            others.extend(runtime.other_adapters().filter_map(|file| ur_list_entry(&file).ok()));
        }
        environment.set_list(FORCE_LOAD, [ur_list_entry(&adapter)?].into_iter().chain(others));
    }
    // Otherwise Intel's legacy adapter takes the GPUs that are older than Battlemage.
    environment.set("SYCL_UR_USE_LEVEL_ZERO_V2", "1");
    Ok(())
}

/// Undoes what an earlier `zeal env` or `zeal run` may have chosen.
pub fn leave_zeal_out(environment: &mut Environment) {
    for name in [FORCE_LOAD, SEARCH_PATH] {
        let is_zeal = |entry: &OsString| {
            let unquoted = entry.as_bytes().strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
            let path = Path::new(unquoted.map_or(entry.as_os_str(), OsStr::from_bytes));
            installation::is_zeal(&if name == SEARCH_PATH { path.join(ADAPTER) } else { path.into() })
        };
        let (ours, mut theirs): (Vec<_>, Vec<_>) = inherited_list(name).into_iter().partition(is_zeal);
        // What is left of a forced list would keep Intel's adapter out too.
        if name == FORCE_LOAD && !ours.is_empty() {
            theirs.clear();
        }
        environment.set_list(name, theirs);
    }
}

/// The UR loader rejects a colon or a semicolon unless the entry is quoted.
fn ur_list_entry(path: &Path) -> Result<OsString> {
    let entry = list_entry(path)?;
    let quote = if entry.as_bytes().iter().any(|byte| b":;".contains(byte)) { "\"" } else { "" };
    Ok([quote.as_ref(), entry.as_os_str(), quote.as_ref()].into_iter().collect())
}

fn add_timeline(environment: &mut Environment, installation: &Installation, file: &Path) -> Result<()> {
    environment.set(trace::VARIABLE, path::absolute(file).map_err(|cause| Error::bad_trace(file, &cause))?);
    add_subscriber(environment, installation)
}

pub fn add_subscriber(environment: &mut Environment, installation: &Installation) -> Result<()> {
    const SUBSCRIBERS: &str = "XPTI_SUBSCRIBERS";

    environment.set("XPTI_TRACE_ENABLE", "1");
    // With no folder, the SYCL runtime finds the dispatcher that lies beside it.
    environment.set_default("XPTI_FRAMEWORK_DISPATCHER", "libxptifw.so");
    let ours = list_entry(&installation.library(SUBSCRIBER)?)?;
    environment
        .set_list(SUBSCRIBERS, inherited_list_without(SUBSCRIBERS, SUBSCRIBER).into_iter().chain([ours]));
    Ok(())
}

/// Sets the loader's variables as well as the adapter's, since the program may start Level Zero first.
fn add_switches(environment: &mut Environment, options: &Options) {
    let switches = [
        (options.leaks, Switch::Leaks),
        (options.log_api, Switch::Log),
        (options.validate, Switch::Validate),
    ];
    for (name, value) in switches.into_iter().filter(|(on, _)| *on).flat_map(|(_, switch)| switch.variables())
    {
        environment.set_default(name, value);
    }
    if options.leaks {
        environment.set("UR_L0_LEAKS_DEBUG", "1");
        environment.set_default("ZEAL_LEAK_ORIGINS", "1");
    }
    let bits = u64::from(options.log_api) | u64::from(options.validate) << 1;
    if bits != 0 {
        let earlier = setting::read("UR_L0_DEBUG", setting::bits).unwrap_or(0);
        environment.set("UR_L0_DEBUG", (bits | earlier).cast_signed().to_string());
    }
}
