//! The adapter, which starts Level Zero and holds the platforms. It lives as long as the process.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use level_zero::loader::{self, Switch, VALIDATION_VARIABLE};
use level_zero::{Driver, Settings, Version};
use ur_sys::*;

use super::{Platform, usm};
use crate::abi::{Handle, Object, Ref, census};
use crate::config::{self, Config};
use crate::diagnostics;
use crate::error::{Result, error, warn};
use crate::log::{self, log};

/// The first loader that counts leaks and logs calls.
const FIRST_LOADER_THAT_DIAGNOSES: Version = Version([1, 21, 2]);

pub struct Adapter {
    pub platforms: Vec<&'static Handle<Platform>>,
    /// The client's references, which may go to 0 and come back.
    clients: AtomicU32,
}

impl Object for Adapter {
    type Opaque = ur_adapter_handle_t_;
}

static ADAPTER: OnceLock<Option<&'static Handle<Adapter>>> = OnceLock::new();

impl Adapter {
    /// None until it has [started](Self::get_or_start).
    pub fn get() -> Option<&'static Handle<Self>> {
        *ADAPTER.get()?
    }

    /// None if there is no device to serve. SYCL sends interop calls to the first Level Zero adapter,
    /// so an empty one would shadow Intel's legacy adapter.
    ///
    /// The first call starts Level Zero, whose switches it sets with `set_variable`.
    pub fn get_or_start(set_variable: fn(&str, &str)) -> Option<&'static Handle<Self>> {
        *ADAPTER.get_or_init(|| {
            let config = config::get();
            log::start(&config.log);
            if config.leaks {
                census::start();
            }
            let drivers = start(config, set_variable)
                .inspect_err(|cause| log!(INFO, "offering no device: {cause}"))
                .inspect_err(|&cause| trace::usage::Usage::NoDevice(cause.into()).report())
                .ok()?;
            let platforms: Vec<_> = drivers.into_iter().map(Platform::new).collect();
            platforms.iter().flat_map(|platform| platform.roots()).for_each(|device| describe(device.native));
            Some(Ref::new(Self { platforms, clients: AtomicU32::new(0) }).leak())
        })
    }

    pub fn clients(&self) -> u32 {
        self.clients.load(Relaxed)
    }

    pub fn add_client(&self) {
        self.clients.fetch_add(1, Relaxed);
    }

    pub fn remove_client(&self) -> Result<()> {
        let before = self.clients.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        if before.map_err(|_| error!(INVALID_OPERATION, "hAdapter has no reference left to release"))? == 1 {
            self.finish();
        }
        Ok(())
    }

    /// Runs when the client lets go, which a SYCL program does last of all.
    fn finish(&self) {
        census::report();
        usm::report_leaked_contexts();
        // The callback's code may be unloaded next.
        log::set_callback(None);
    }
}

/// Starts Level Zero and gives the drivers to serve, or the reason for serving none.
fn start(config: &Config, set_variable: fn(&str, &str)) -> Result<Vec<&'static Driver>, &'static str> {
    if config.chosen == Some(false) {
        return Err(
            "SYCL_UR_USE_LEVEL_ZERO_V2 or UR_LOADER_USE_LEVEL_ZERO_V2 chooses Intel's legacy adapter",
        );
    }
    let sysman = config.sysman_with_core.then_some(("ZES_ENABLE_SYSMAN", "1"));
    let variables = switches(config).flat_map(Switch::variables).chain(sysman);
    variables
        .filter(|(name, _)| std::env::var_os(name).is_none())
        .for_each(|(name, value)| set_variable(name, value));
    settings(config).apply();
    event_pool::configure_waits(config.wait);
    diagnostics::start();
    loader::refusal().inspect(|cause| warn(cause));
    if let Some(cause) = loader::named_but_unusable() {
        warn(&format!("cannot open the Level Zero loader in {}: {cause}", loader::FOLDER_VARIABLE));
    }
    let drivers: Vec<_> =
        Driver::all()?.iter().copied().filter(|driver| !driver.devices().is_empty()).collect();
    let mut devices = drivers.iter().flat_map(|driver| driver.devices());
    if drivers.is_empty() {
        return Err("no Level Zero driver has a GPU");
    }
    if config.chosen.is_none() && !devices.any(|device| device.is_battlemage_or_later()) {
        return Err(
            "GPUs before Battlemage go to Intel's legacy adapter unless SYCL_UR_USE_LEVEL_ZERO_V2 is 1",
        );
    }
    switches(config).for_each(check);
    Ok(drivers)
}

fn switches(config: &Config) -> impl Iterator<Item = Switch> {
    let all =
        [(config.leaks, Switch::Leaks), (config.log_api, Switch::Log), (config.validate, Switch::Validate)];
    all.into_iter().filter_map(|(wanted, switch)| wanted.then_some(switch))
}

fn settings(config: &Config) -> Settings {
    let unless = |disabled, reason| if disabled { Err(reason) } else { Ok(()) };
    Settings {
        start_npus: config.init_all_drivers,
        counts_leaks: config.leaks,
        launch_with_arguments: unless(
            config.disable_launch_with_arguments,
            "UR_L0_V2_DISABLE_ZE_LAUNCH_KERNEL_WITH_ARGS is set",
        ),
        copy_offload: unless(config.disable_copy_offload, "UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD is set"),
    }
}

/// Warns if a switch that was asked for cannot work.
fn check(switch: Switch) {
    let too_old = loader::version()
        .filter(|version| switch != Switch::Validate && *version < FIRST_LOADER_THAT_DIAGNOSES);
    let cause = match (too_old, std::env::var(VALIDATION_VARIABLE)) {
        (Some(version), _) => {
            format!("the Level Zero loader is {version}, older than {FIRST_LOADER_THAT_DIAGNOSES}")
        }
        _ if loader::is_validating() => return,
        (_, Ok(value)) if value != "1" => format!("{VALIDATION_VARIABLE} is {value:?}"),
        _ if loader::version().is_none() => "that takes a Level Zero loader with layers".into(),
        _ if loader::was_present() => {
            "Level Zero was already started by the program, which `zeal run` avoids".into()
        }
        _ => "the Level Zero loader did not find libze_validation_layer.so.1".into(),
    };
    let effect = match switch {
        Switch::Leaks => "UR_L0_LEAKS_DEBUG cannot count Level Zero objects",
        Switch::Log => "UR_L0_DEBUG cannot log calls",
        Switch::Validate => "UR_L0_DEBUG cannot validate calls",
    };
    warn(&format!("{effect}: {cause}"));
}

fn describe(device: &level_zero::Device) {
    log!(INFO, "found {} with driver {}", device.name(), device.driver.version());
    for (name, capability) in device.capabilities.named() {
        match capability {
            Ok(()) => log!(DEBUG, "{name}: on"),
            Err(cause) => log!(INFO, "{name}: off, because {cause}"),
        }
    }
}
