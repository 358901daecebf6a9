//! The fast paths that a device offers, decided once. Each has a fallback.

use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::{Driver, Settings, Version, loader};

/// On, or off for the reason given.
pub type Capability = Result<(), &'static str>;

/// Earlier builds of Intel's driver offer the call but mishandle its arguments.
const FIRST_DRIVER_THAT_LAUNCHES_WITH_ARGUMENTS: Version = Version([1, 14, 36035]);

/// What an update can change in a launch, besides its kernel.
pub(crate) const LAUNCH_SETTINGS: ze_mutable_command_exp_flags_t =
    ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS
        | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT
        | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE
        | ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET;

const NO_FUNCTION: &str = "the loader or the driver is too old";

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Without them, events come from pools and are reset before each use.
    pub counter_events: Capability,
    /// Without it, each argument is a driver call of its own.
    pub launch_with_arguments: Capability,
    /// Without it, nothing is batched, and a command buffer is replayed command by command.
    pub immediate_append: Capability,
    /// Without them, a command buffer is recorded again after an update.
    pub mutable_lists: Capability,
    /// Without it, copies run on the compute engine.
    pub copy_offload: Capability,
}

fn require(condition: bool, otherwise: &'static str) -> Capability {
    if condition { Ok(()) } else { Err(otherwise) }
}

impl Capabilities {
    pub(crate) fn detect(driver: &Driver, device: ze_device_handle_t) -> Self {
        Self {
            counter_events: require(
                driver.functions.zexCounterBasedEventCreate2.is_some()
                    || (driver.api_version() >= make_version(1, 15)
                        && driver.api.zeEventCounterBasedCreate.is_some()),
                "the driver cannot create counter-based events",
            )
            .and(counted_if_asked(driver)),
            launch_with_arguments: Settings::get().launch_with_arguments.and(launch_with_arguments(driver)),
            immediate_append: require(
                driver.has_extension(ZE_IMMEDIATE_COMMAND_LIST_APPEND_EXP_NAME),
                "the driver cannot append one list to another",
            )
            .and(require(driver.api.zeCommandListImmediateAppendCommandListsExp.is_some(), NO_FUNCTION)),
            mutable_lists: mutable_lists(driver, device),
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
            ("mutable lists", self.mutable_lists),
            ("copy offload", self.copy_offload),
        ]
    }
}

/// An old leak checker counts the destruction of counter-based events but not their creation, which hides leaks.
fn counted_if_asked(driver: &Driver) -> Capability {
    let counting = Settings::get().counts_leaks && loader::is_validating();
    let create = driver.functions.zexCounterBasedEventCreate2;
    require(
        !counting || create.is_some_and(|create| loader::validates(create as *const _)),
        "this loader's leak checker cannot count them",
    )
}

fn mutable_lists(driver: &Driver, device: ze_device_handle_t) -> Capability {
    require(driver.has_extension(ZE_MUTABLE_COMMAND_LIST_EXP_NAME), "the driver has no mutable lists")?;
    let api = driver.api;
    require(
        api.zeCommandListGetNextCommandIdWithKernelsExp.is_some()
            && api.zeCommandListUpdateMutableCommandKernelsExp.is_some()
            && api.zeCommandListUpdateMutableCommandsExp.is_some(),
        NO_FUNCTION,
    )?;
    let mut offered = ze_mutable_command_list_exp_properties_t::new();
    let mut properties = ze_device_properties_t { pNext: (&raw mut offered).cast(), ..Descriptor::new() };
    // SAFETY: the handle is the driver's, and both structures are locals.
    let known = unsafe { call!(api, zeDeviceGetProperties(device, &mut properties)) };
    let needed = LAUNCH_SETTINGS | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION;
    require(
        known.is_ok() && offered.mutableCommandFlags & needed == needed,
        "the device cannot change a recorded launch's arguments and kernel",
    )
}

fn launch_with_arguments(driver: &Driver) -> Capability {
    require(driver.api.zeCommandListAppendLaunchKernelWithArguments.is_some(), NO_FUNCTION)?;
    let version = driver.version_string().map(|text| Version::read(&text));
    require(
        driver.api_version() >= make_version(1, 14)
            && version.is_none_or(|version| version >= FIRST_DRIVER_THAT_LAUNCHES_WITH_ARGUMENTS),
        "the driver is older than 1.14.36035",
    )
}
