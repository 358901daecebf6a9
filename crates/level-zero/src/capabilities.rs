//! The fast paths that a device offers, decided once. Each has a fallback.

use level_zero_sys::*;

use crate::{Driver, Settings, Version};

/// On, or off for the reason given.
pub type Capability = Result<(), &'static str>;

/// Earlier builds of Intel's driver offer the call but mishandle its arguments.
const FIRST_DRIVER_THAT_LAUNCHES_WITH_ARGUMENTS: Version = Version([1, 14, 36035]);

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Without them, events come from pools and are reset before each use.
    pub counter_events: Capability,
    /// Without it, each argument is a driver call of its own.
    pub launch_with_arguments: Capability,
    /// Without it, nothing is batched, and a command buffer is replayed command by command.
    pub immediate_append: Capability,
    /// Without it, copies run on the compute engine.
    pub copy_offload: Capability,
}

fn require(condition: bool, otherwise: &'static str) -> Capability {
    if condition { Ok(()) } else { Err(otherwise) }
}

impl Capabilities {
    pub(crate) fn detect(driver: &Driver) -> Self {
        Self {
            counter_events: require(
                driver.functions.zexCounterBasedEventCreate2.is_some()
                    || (driver.api_version() >= make_version(1, 15)
                        && driver.api.zeEventCounterBasedCreate.is_some()),
                "the driver cannot create counter-based events",
            ),
            launch_with_arguments: Settings::get().launch_with_arguments.and(launch_with_arguments(driver)),
            immediate_append: require(
                driver.has_extension(ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME),
                "the driver cannot append one list to another",
            )
            .and(require(
                driver.api.zeCommandListImmediateAppendCommandListsExp.is_some(),
                "the loader is too old",
            )),
            copy_offload: require(
                driver.has_extension(ZEX_INTEL_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_NAME),
                "the driver has no copy offload",
            )
            .and(Settings::get().copy_offload),
        }
    }

    /// Every fast path, with its name for people.
    pub fn named(&self) -> Vec<(&'static str, Capability)> {
        vec![
            ("counter-based events", self.counter_events),
            ("launch with arguments", self.launch_with_arguments),
            ("lists appended to immediate lists", self.immediate_append),
            ("copy offload", self.copy_offload),
        ]
    }
}

fn launch_with_arguments(driver: &Driver) -> Capability {
    require(driver.api.zeCommandListAppendLaunchKernelWithArguments.is_some(), "the loader is too old")?;
    let version = driver.version_string().map(|text| Version::read(&text));
    require(
        driver.api_version() >= make_version(1, 14)
            && version.is_none_or(|version| version >= FIRST_DRIVER_THAT_LAUNCHES_WITH_ARGUMENTS),
        "the driver is older than 1.14.36035",
    )
}
