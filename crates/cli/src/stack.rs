//! Chooses what lies beneath the adapter: a Level Zero loader and a driver.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use level_zero::loader;

use crate::arguments::{Device, Profile, Target};
use crate::environment::{Environment, inherited, inherited_list_without, list_entry};
use crate::error::{Error, Result, note};
use crate::installation::{self, CPU_DEVICE, Installation};
use crate::search::{Loader, Places};
use crate::{links, probe, value, visibility};

const DRIVERS: &str = "ZE_ENABLE_ALT_DRIVERS";
pub const PROFILE: &str = "ZEAL_CPU_PROFILE";

pub struct Stack {
    pub environment: Environment,
    /// Never `Auto`.
    pub device: Device,
    /// Why `Auto` came to the CPU device.
    pub no_gpu: Option<Error>,
    /// Why the CPU device's own loader stands in for a real one.
    pub no_loader: Option<Error>,
}

impl Stack {
    pub fn new(installation: &Installation, places: &Places, target: Target) -> Result<Self> {
        if target.device == Device::Gpu && target.profile.is_some() {
            return Err(Error::new(
                "only the CPU device has profiles",
                "Leave out --profile or --device gpu.",
            ));
        }
        let mut environment = Environment::default();
        let found = places.named_loader()?.map_or_else(|| places.any_loader(), Ok);
        let no_loader = found.map(|found| choose_loader(&mut environment, found)).err();

        let mut no_gpu = None;
        if target.device != Device::Cpu && target.profile.is_none() {
            // An earlier `zeal env` may have chosen the CPU device, which passes for a GPU.
            environment.set_list(DRIVERS, inherited_list_without(DRIVERS, CPU_DEVICE));
            match no_loader.clone().map_or_else(|| probe::intel_gpu(&environment), Err) {
                Ok(()) => return Ok(Self { environment, device: Device::Gpu, no_gpu, no_loader }),
                Err(error) if target.device == Device::Gpu => return Err(error),
                Err(error) => no_gpu = Some(error),
            }
        }
        environment.set(DRIVERS, list_entry(&installation.library(CPU_DEVICE)?)?);
        if no_loader.is_some() {
            let folder = installation.cpu_loader()?;
            environment.set(loader::FOLDER_VARIABLE, &folder);
            environment.add_library_folder(folder);
        }
        if let Some(profile) = target.profile.or_else(inherited_profile) {
            choose_profile(&mut environment, profile);
        }
        Ok(Self { environment, device: Device::Cpu, no_gpu, no_loader })
    }

    /// Fails unless there is a real loader, with the `reason` for wanting one.
    pub fn require_loader(&self, reason: &str) -> Result<()> {
        match &self.no_loader {
            Some(error) => Err(Error::new(format!("{reason}\n{}", error.problem), &error.advice)),
            None => Ok(()),
        }
    }

    pub fn note_no_gpu(&self) {
        if self.no_gpu.is_some() {
            note("no Intel GPU found, so using the CPU device (`zeal info --device gpu` says why)");
        }
    }
}

/// It is for the device to warn of a name that it does not know.
fn inherited_profile() -> Option<Profile> {
    value::choice(setting::variable(PROFILE)?.to_str()?).ok()
}

pub fn choose_profile(environment: &mut Environment, profile: Profile) {
    environment.set(PROFILE, value::name(&profile));
    // conda's `sycl.conf` hides a Level Zero device that is no GPU. This also hides OpenCL's CPU device, which
    // would otherwise compete for the default selector.
    if profile == Profile::Cpu {
        environment.set_default(visibility::ALLOWLIST, "BackendName:level_zero");
    }
}

fn choose_loader(environment: &mut Environment, Loader { folder, preload }: Loader) {
    const PRELOAD: &str = "LD_PRELOAD";

    if let Some(folder) = folder {
        if let Some(links) = links::to_loader(&folder) {
            environment.add_library_folder(links);
        }
        environment.set(loader::FOLDER_VARIABLE, folder);
    } else if inherited(loader::FOLDER_VARIABLE).is_some_and(|old| installation::is_cpu_loader(old.as_ref()))
    {
        environment.remove(loader::FOLDER_VARIABLE);
    }
    if let Some(library) = preload {
        // The user's come first, as the host's address sanitizer demands.
        let theirs = inherited(PRELOAD).unwrap_or_default();
        let others = env::split_paths(&theirs).filter(|other| *other != library && *other != Path::new(""));
        let list: Vec<OsString> = others.chain([library.clone()]).map(OsString::from).collect();
        environment.set(PRELOAD, list.join(":".as_ref()));
    }
}
