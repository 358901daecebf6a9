//! The fast paths that a device offers, decided once. Each has a fallback.

use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::{Driver, Settings, Version, loader};

/// On, or off for the reason given.
pub type Capability = Result<(), &'static str>;

/// Earlier builds of Intel's driver offer the call but mishandle its arguments.
const FIRST_DRIVER_THAT_LAUNCHES_WITH_ARGUMENTS: Version = Version([1, 14, 36035]);

/// Release 25.18. Earlier builds let an appended list overtake the commands before it, signal its event while
/// its last kernel still runs, or lose what its kernels print.
const FIRST_BUILD_THAT_APPENDS_LISTS: u32 = 33578;

/// Release 25.44. To patch a group count or an offset, earlier builds write three components even if the
/// kernel has room for fewer, and so overwrite the argument that lies next.
const FIRST_BUILD_THAT_PATCHES_RANGES: u32 = 36015;

/// Release 26.27. Later builds divide the cache between local memory and data by a launch's group count, and
/// do not divide it again when the count is patched. The kernel then runs with low occupancy.
const LAST_BUILD_THAT_PATCHES_COUNTS_WITH_LOCAL_MEMORY: u32 = 39122;

const RANGE: ze_mutable_command_exp_flags_t = ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE
    | ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET;

const NO_FUNCTION: &str = "the loader or the driver is too old";

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Without them, events come from pools and are reset before each use, and no command is held.
    pub counter_events: Capability,
    /// Without it, each argument is a driver call of its own.
    pub launch_with_arguments: Capability,
    /// Without it, nothing is batched, and a command buffer is replayed command by command.
    pub immediate_append: Capability,
    /// Whether a recorded launch's arguments can be patched.
    pub patch_arguments: Capability,
    /// Whether a recorded launch's group count, group size and offset can be patched.
    pub patch_range: Capability,
    /// Whether the group count can also be patched if the launch uses local memory.
    pub patch_count_with_local_memory: Capability,
    /// Whether a recorded launch can be given another kernel.
    pub swap_kernels: Capability,
    /// Arguments, range and kernel together. Without them, a command buffer is recorded again after an update.
    pub mutable_lists: Capability,
    /// Without it, copies run on the compute engine.
    pub copy_offload: Capability,
    /// Whether the driver moves shared memory between the host and this device by page protection. It then
    /// copies whole allocations when a command is submitted, and what another thread writes meanwhile is lost.
    pub migrates_shared_memory: bool,
}

fn require(condition: bool, otherwise: &'static str) -> Capability {
    if condition { Ok(()) } else { Err(otherwise) }
}

impl Capabilities {
    pub(crate) fn detect(driver: &Driver, device: ze_device_handle_t, is_integrated: bool) -> Self {
        let mutations = mutations(driver, device);
        let offers = |flags, otherwise| require(mutations? & flags == flags, otherwise);
        let patch_arguments = offers(
            ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS,
            "the device cannot change a recorded launch's arguments",
        );
        let patch_range = offers(RANGE, "the device cannot change a recorded launch's range").and(require(
            driver.build() >= FIRST_BUILD_THAT_PATCHES_RANGES,
            "the driver is older than 25.44",
        ));
        let swap_kernels = offers(
            ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION,
            "the device cannot change a recorded launch's kernel",
        )
        .and(require(driver.api.zeCommandListUpdateMutableCommandKernelsExp.is_some(), NO_FUNCTION));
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
            .and(require(driver.api.zeCommandListImmediateAppendCommandListsExp.is_some(), NO_FUNCTION))
            .and(require(driver.build() >= FIRST_BUILD_THAT_APPENDS_LISTS, "the driver is older than 25.18")),
            patch_arguments,
            patch_range,
            patch_count_with_local_memory: patch_range.and(require(
                driver.build() <= LAST_BUILD_THAT_PATCHES_COUNTS_WITH_LOCAL_MEMORY,
                "the driver would keep the occupancy that it chose for the recorded count",
            )),
            swap_kernels,
            mutable_lists: patch_arguments.and(patch_range).and(swap_kernels),
            copy_offload: require(
                driver.has_extension(ZEX_INTEL_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_NAME),
                "the driver has no copy offload",
            )
            .and(Settings::get().copy_offload),
            migrates_shared_memory: !is_integrated && !shares_memory_concurrently(driver, device),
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

/// What the device can change in a mutable list.
fn mutations(
    driver: &Driver,
    device: ze_device_handle_t,
) -> Result<ze_mutable_command_exp_flags_t, &'static str> {
    require(driver.has_extension(ZE_MUTABLE_COMMAND_LIST_EXP_NAME), "the driver has no mutable lists")?;
    let api = driver.api;
    require(
        api.zeCommandListGetNextCommandIdWithKernelsExp.is_some()
            && api.zeCommandListUpdateMutableCommandsExp.is_some(),
        NO_FUNCTION,
    )?;
    let mut offered = ze_mutable_command_list_exp_properties_t::new();
    let mut properties = ze_device_properties_t { pNext: (&raw mut offered).cast(), ..Descriptor::new() };
    // SAFETY: the handle is the driver's, and both structures are locals.
    let known = unsafe { call!(api, zeDeviceGetProperties(device, &mut properties)) };
    Ok(known.map_or(0, |()| offered.mutableCommandFlags))
}

/// Whether the host and the device can use shared memory at the same time, as when the kernel driver moves its pages.
fn shares_memory_concurrently(driver: &Driver, device: ze_device_handle_t) -> bool {
    let mut access = ze_device_memory_access_properties_t::new();
    // SAFETY: the handle is the driver's, and the output is a local.
    let known = unsafe { call!(driver.api, zeDeviceGetMemoryAccessProperties(device, &mut access)) };
    known.is_ok() && access.sharedSingleDeviceAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT != 0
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
