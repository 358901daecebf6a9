//! Works out the environment in which a program runs on zeal.
//!
//! It never touches `LD_LIBRARY_PATH`, so the program keeps its own SYCL runtime.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

use level_zero::loader::{self, Switch};

use crate::arguments::{Device, Options};
use crate::environment::{Environment, inherited, inherited_list_without, inherited_text, list_entry};
use crate::error::{Error, Result, note};
use crate::installation::{ADAPTER, ADAPTER_STEM, CPU_DEVICE, Installation, SUBSCRIBER};
use crate::program::Program;
use crate::search::{Loader, Places};
use crate::{probe, visibility};

const DRIVERS: &str = "ZE_ENABLE_ALT_DRIVERS";
const PROFILE: &str = "ZEAL_CPU_PROFILE";
/// The profile that reports type CPU, for which the sanitizer keeps its shadow memory on the host.
const CPU_PROFILE: &str = "cpu";

/// What every subcommand sets up: the adapter, a loader and a driver.
pub struct Stack {
    pub environment: Environment,
    /// Never `Auto`.
    pub device: Device,
    /// Why `Auto` came to the CPU device.
    pub no_gpu: Option<Error>,
}

impl Stack {
    pub fn new(installation: &Installation, places: &Places, wanted: Device) -> Result<Self> {
        let mut environment = Environment::default();
        choose_adapter(&mut environment, installation)?;
        choose_loader(&mut environment, places.loader()?);

        let mut no_gpu = None;
        if wanted != Device::Cpu {
            // An earlier `zeal env` may have chosen the CPU device, which passes for a GPU.
            environment.set_list(DRIVERS, inherited_list_without(DRIVERS, CPU_DEVICE));
            match probe::intel_gpu(&environment) {
                Ok(()) => return Ok(Self { environment, device: Device::Gpu, no_gpu }),
                Err(error) if wanted == Device::Gpu => return Err(error),
                Err(error) => no_gpu = Some(error),
            }
        }
        environment.set(DRIVERS, list_entry(&installation.library(CPU_DEVICE)?)?);
        if inherited_text(PROFILE).is_some_and(|profile| profile.trim().eq_ignore_ascii_case(CPU_PROFILE)) {
            show_cpu_type(&mut environment);
        }
        Ok(Self { environment, device: Device::Cpu, no_gpu })
    }
}

/// The environment for `zeal run`, or with no program for `zeal env`.
pub fn for_program(options: &Options, program: Option<&Program>) -> Result<Environment> {
    let wanted = match (options.device, options.shuffle) {
        (device, None) => device,
        (Device::Gpu, Some(_)) => {
            return Err(Error::new(
                "a GPU cannot shuffle its commands",
                "Leave out --shuffle or --device gpu.",
            ));
        }
        (_, Some(_)) => Device::Cpu,
    };
    let installation = Installation::find()?;
    let Stack { mut environment, device, no_gpu } = Stack::new(&installation, &Places::new(program), wanted)?;
    if no_gpu.is_some() {
        note("no Intel GPU found, so using the CPU device (`zeal info --device gpu` says why)");
    }
    if let Some(cause) = visibility::hides_every_device() {
        note(&format!("{cause}, so zeal will not be used"));
    }

    if device == Device::Cpu && inherited(PROFILE).is_none() && program.is_some_and(Program::is_sanitized) {
        environment.set(PROFILE, CPU_PROFILE);
        show_cpu_type(&mut environment);
    }
    if let Some(seed) = options.shuffle {
        environment.set("ZEAL_CPU_SHUFFLE", seed.to_string());
    }
    if options.stats {
        environment.set("ZEAL_STATS", "1");
    }
    if let Some(file) = &options.trace {
        add_timeline(&mut environment, &installation, file)?;
    }
    add_switches(&mut environment, options);
    Ok(environment)
}

fn choose_adapter(environment: &mut Environment, installation: &Installation) -> Result<()> {
    const FORCE_LOAD: &str = "UR_ADAPTERS_FORCE_LOAD";
    const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";

    let adapter = installation.adapter();
    // Searching keeps the other back ends, but the loader does not search once it has a forced list.
    if adapter.ends_with(ADAPTER) && inherited(FORCE_LOAD).is_none() {
        let theirs = inherited_list_without(SEARCH_PATH, ADAPTER_STEM);
        environment.set_list(SEARCH_PATH, [ur_list_entry(installation.folder())?].into_iter().chain(theirs));
    } else {
        let others = inherited_list_without(FORCE_LOAD, ADAPTER_STEM);
        environment.set_list(FORCE_LOAD, [ur_list_entry(&adapter)?].into_iter().chain(others));
    }
    // Otherwise Intel's legacy adapter takes the GPUs that are older than Battlemage.
    environment.set("SYCL_UR_USE_LEVEL_ZERO_V2", "1");
    Ok(())
}

fn choose_loader(environment: &mut Environment, Loader { folder, preload }: Loader) {
    const PRELOAD: &str = "LD_PRELOAD";

    if let Some(folder) = folder {
        environment.set(loader::FOLDER_VARIABLE, folder);
    }
    if let Some(library) = preload {
        // The user's come first, as the host's address sanitizer demands.
        let theirs = inherited(PRELOAD).unwrap_or_default();
        let others = env::split_paths(&theirs).filter(|other| *other != library && *other != Path::new(""));
        let list: Vec<OsString> = others.chain([library.clone()]).map(OsString::from).collect();
        environment.set(PRELOAD, list.join(":".as_ref()));
    }
}

/// The UR loader rejects a colon or a semicolon unless the entry is quoted.
fn ur_list_entry(path: &Path) -> Result<OsString> {
    let entry = list_entry(path)?;
    let quote = if entry.as_bytes().iter().any(|byte| b":;".contains(byte)) { "\"" } else { "" };
    Ok([quote.as_ref(), entry.as_os_str(), quote.as_ref()].into_iter().collect())
}

/// conda's `sycl.conf` hides a Level Zero device that is no GPU. This also hides OpenCL's CPU device, which
/// would otherwise compete for the default selector.
fn show_cpu_type(environment: &mut Environment) {
    environment.set_default(visibility::ALLOWLIST, "BackendName:level_zero");
}

fn add_timeline(environment: &mut Environment, installation: &Installation, file: &Path) -> Result<()> {
    const SUBSCRIBERS: &str = "XPTI_SUBSCRIBERS";

    environment.set(trace::VARIABLE, path::absolute(file).map_err(|cause| Error::bad_trace(file, &cause))?);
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
    }
    let bits = i64::from(options.log_api) | i64::from(options.validate) << 1;
    if bits != 0 {
        let earlier = inherited_text("UR_L0_DEBUG").and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        environment.set("UR_L0_DEBUG", (bits | earlier).to_string());
    }
}
