//! What the adapter advertises. SYCL picks its path from these answers, so each is true only where
//! the entry points behind it work.

use ur_sys::*;

use super::Device;
use crate::error::Result;

pub const USM_COPY_2D: bool = true;
/// `urEnqueueUSMFill2D` works, but SYCL would call it with a pitch and a width in elements where it takes
/// bytes. Told this, SYCL uses a kernel of its own.
pub const USM_FILL_2D: bool = false;

pub fn launch_properties(device: &Device) -> ur_kernel_launch_properties_flags_t {
    let engines = device.native.compute_group.flags;
    let cooperative =
        engines & level_zero::sys::ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COOPERATIVE_KERNELS != 0;
    if cooperative { UR_KERNEL_LAUNCH_PROPERTIES_FLAG_COOPERATIVE } else { 0 }
}

/// All that there are, on every device: what a driver cannot change in place is recorded again.
pub const COMMAND_BUFFER_UPDATES: ur_device_command_buffer_update_capability_flags_t =
    !UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAGS_MASK;

/// The answer to [`ur_layout::ZEAL_DEVICE_INFO_FAST_PATHS`].
pub fn fast_paths(device: &Device) -> String {
    let config = crate::config::get();
    let own = [
        ("barrier and wait elision", config.elide.then_some(()).ok_or("ZEAL_ELIDE is off")),
        ("USM pooling", config.usm_limits.enabled.then_some(()).ok_or("the USM allocator is disabled")),
    ];
    let line = |(name, state)| match state {
        Ok(()) => format!("{name}\n"),
        Err(reason) => format!("{name}\t{reason}\n"),
    };
    device.native.capabilities.named().into_iter().chain(own).map(line).collect()
}

fn has_images(device: &Device) -> Result<bool> {
    Ok(device.native.image_limits()?.maxImageDims1D > 0)
}

/// None if `name` does not ask about a feature.
pub fn supported(device: &Device, name: ur_device_info_t) -> Result<Option<bool>> {
    Ok(Some(match name {
        // Programs.
        UR_DEVICE_INFO_PROGRAM_SET_SPECIALIZATION_CONSTANTS => true,
        UR_DEVICE_INFO_MULTI_DEVICE_COMPILE_SUPPORT_EXP => true,
        UR_DEVICE_INFO_DYNAMIC_LINK_SUPPORT_EXP => true,
        UR_DEVICE_INFO_GLOBAL_VARIABLE_SUPPORT => true,

        // Queues and events.
        UR_DEVICE_INFO_DEVICE_WAIT_SUPPORT_EXP => true,
        UR_DEVICE_INFO_ENQUEUE_HOST_TASK_SUPPORT_EXP => true,
        UR_DEVICE_INFO_ENQUEUE_NATIVE_COMMAND_SUPPORT_EXP => true,
        UR_DEVICE_INFO_LOW_POWER_EVENTS_SUPPORT_EXP => true,
        UR_DEVICE_INFO_PER_EVENT_PROFILING_SUPPORT_EXP => device.native.capabilities.counter_events.is_ok(),
        UR_DEVICE_INFO_REUSABLE_EVENTS_SUPPORT_EXP => device.native.capabilities.counter_events.is_ok(),
        UR_DEVICE_INFO_TIMESTAMP_RECORDING_SUPPORT_EXP => true,
        UR_DEVICE_INFO_IPC_EVENT_SUPPORT_EXP => level_zero::Event::can_share(device.native),

        // Graphs.
        UR_DEVICE_INFO_COMMAND_BUFFER_SUPPORT_EXP => true,
        UR_DEVICE_INFO_COMMAND_BUFFER_EVENT_SUPPORT_EXP => true,
        UR_DEVICE_INFO_GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP => true,

        // Memory.
        UR_DEVICE_INFO_USM_POOL_SUPPORT => true,
        UR_DEVICE_INFO_ASYNC_USM_ALLOCATIONS_SUPPORT_EXP => true,
        UR_DEVICE_INFO_USM_CONTEXT_MEMCPY_SUPPORT_EXP => true,
        UR_DEVICE_INFO_USM_HOST_ALLOC_REGISTER_SUPPORT_EXP => device.native.driver.can_register_memory(),
        UR_DEVICE_INFO_USM_P2P_SUPPORT_EXP => true,
        UR_DEVICE_INFO_VIRTUAL_MEMORY_SUPPORT => true,
        UR_DEVICE_INFO_IPC_MEMORY_SUPPORT_EXP => device.native.driver.can_share_memory(),
        UR_DEVICE_INFO_IPC_PHYSICAL_MEMORY_SUPPORT_EXP => device.native.driver.can_share_physical_memory(),
        UR_DEVICE_INFO_MEMORY_EXPORT_EXPORTABLE_DEVICE_MEM_EXP => device.native.can_export_memory(),
        UR_DEVICE_INFO_EXTERNAL_MEMORY_IMPORT_SUPPORT_EXP => device.native.can_import_memory(),
        UR_DEVICE_INFO_EXTERNAL_SEMAPHORE_IMPORT_SUPPORT_EXP => {
            device.native.driver.has_external_semaphores()
        }

        // Images.
        UR_DEVICE_INFO_IMAGE_SUPPORT => has_images(device)?,
        UR_DEVICE_INFO_IMAGE_ARRAY_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_IMAGES_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_IMAGES_1D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_IMAGES_2D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_1D_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_1D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_2D_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_2D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLED_IMAGE_FETCH_3D_SUPPORT_EXP => {
            device.native.driver.has_bindless_images() && has_images(device)?
        }

        // What Level Zero, or the hardware under it, does not offer.
        UR_DEVICE_INFO_KERNEL_SET_SPECIALIZATION_CONSTANTS
        | UR_DEVICE_INFO_ASYNC_BARRIER
        | UR_DEVICE_INFO_COMMAND_BUFFER_SUBGRAPH_SUPPORT_EXP
        | UR_DEVICE_INFO_MEM_CHANNEL_SUPPORT
        | UR_DEVICE_INFO_HOST_PIPE_READ_WRITE_SUPPORT
        | UR_DEVICE_INFO_IMAGE_SRGB
        | UR_DEVICE_INFO_BINDLESS_IMAGES_SHARED_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_IMAGES_GATHER_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLE_1D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_SAMPLE_2D_USM_SUPPORT_EXP
        | UR_DEVICE_INFO_BINDLESS_UNIQUE_ADDRESSING_PER_DIM_SUPPORT_EXP
        | UR_DEVICE_INFO_MIPMAP_SUPPORT_EXP
        | UR_DEVICE_INFO_MIPMAP_ANISOTROPY_SUPPORT_EXP
        | UR_DEVICE_INFO_MIPMAP_LEVEL_REFERENCE_SUPPORT_EXP
        | UR_DEVICE_INFO_CUBEMAP_SUPPORT_EXP
        | UR_DEVICE_INFO_CUBEMAP_SEAMLESS_FILTERING_SUPPORT_EXP => false,

        _ => return Ok(None),
    }))
}
