//! Structures that set their own `stype`, and count-then-fill queries.

use std::ffi::c_char;
use std::ptr;

use level_zero_sys::*;

use crate::Result;

/// A structure that begins with `stype` and `pNext`.
pub(crate) trait Descriptor: Sized {
    /// All zero, but for its `stype`.
    fn new() -> Self;
}

macro_rules! descriptors {
    ($($structure:ident = $stype:ident,)*) => {
        $(impl Descriptor for $structure {
            fn new() -> Self {
                Self { stype: $stype, ..Default::default() }
            }
        })*
    };
}

descriptors! {
    ze_command_list_desc_t = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
    ze_command_queue_desc_t = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
    ze_command_queue_group_properties_t = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES,
    ze_context_desc_t = ZE_STRUCTURE_TYPE_CONTEXT_DESC,
    ze_device_cache_line_size_ext_t = ZE_STRUCTURE_TYPE_DEVICE_CACHELINE_SIZE_EXT,
    ze_device_cache_properties_t = ZE_STRUCTURE_TYPE_DEVICE_CACHE_PROPERTIES,
    ze_device_compute_properties_t = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES,
    ze_device_image_properties_t = ZE_STRUCTURE_TYPE_DEVICE_IMAGE_PROPERTIES,
    ze_device_ip_version_ext_t = ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT,
    ze_device_luid_ext_properties_t = ZE_STRUCTURE_TYPE_DEVICE_LUID_EXT_PROPERTIES,
    ze_device_memory_access_properties_t = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES,
    ze_device_memory_ext_properties_t = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_EXT_PROPERTIES,
    ze_device_memory_properties_t = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES,
    ze_device_module_properties_t = ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES,
    ze_device_pitched_alloc_exp_properties_t = ZE_STRUCTURE_TYPE_PITCHED_ALLOC_DEVICE_EXP_PROPERTIES,
    // With this type the timer's resolution is in ticks per second; with the older one it is rounded
    // to whole nanoseconds.
    ze_device_properties_t = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
    ze_device_usablemem_size_ext_properties_t = ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES,
    ze_device_vector_width_properties_ext_t = ZE_STRUCTURE_TYPE_DEVICE_VECTOR_WIDTH_PROPERTIES_EXT,
    ze_driver_properties_t = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES,
    ze_eu_count_ext_t = ZE_STRUCTURE_TYPE_EU_COUNT_EXT,
    ze_event_counter_based_desc_t = ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC,
    ze_event_desc_t = ZE_STRUCTURE_TYPE_EVENT_DESC,
    ze_event_pool_desc_t = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
    ze_intel_device_block_array_exp_properties_t = ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_PROPERTIES,
    ze_intel_xe_device_exp_properties_t = ZE_STRUCTURE_TYPE_INTEL_XE_DEVICE_EXP_PROPERTIES,
    ze_kernel_desc_t = ZE_STRUCTURE_TYPE_KERNEL_DESC,
    ze_kernel_max_group_size_properties_ext_t = ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES,
    ze_kernel_properties_t = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES,
    ze_module_desc_t = ZE_STRUCTURE_TYPE_MODULE_DESC,
    ze_module_program_exp_desc_t = ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC,
    ze_module_properties_t = ZE_STRUCTURE_TYPE_MODULE_PROPERTIES,
    ze_mutable_command_id_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC,
    ze_mutable_command_list_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC,
    ze_mutable_command_list_exp_properties_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES,
    ze_mutable_commands_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC,
    ze_mutable_global_offset_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GLOBAL_OFFSET_EXP_DESC,
    ze_mutable_group_count_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC,
    ze_mutable_group_size_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_GROUP_SIZE_EXP_DESC,
    ze_mutable_kernel_argument_exp_desc_t = ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC,
    ze_pci_ext_properties_t = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES,
    ze_pitched_alloc_2dimage_linear_pitch_exp_info_t = ZE_STRUCTURE_TYPE_PITCHED_ALLOC_2DIMAGE_LINEAR_PITCH_EXP_INFO,
    zes_freq_properties_t = ZES_STRUCTURE_TYPE_FREQ_PROPERTIES,
    zes_freq_state_t = ZES_STRUCTURE_TYPE_FREQ_STATE,
    zes_mem_properties_t = ZES_STRUCTURE_TYPE_MEM_PROPERTIES,
    zes_mem_state_t = ZES_STRUCTURE_TYPE_MEM_STATE,
    zes_power_properties_t = ZES_STRUCTURE_TYPE_POWER_PROPERTIES,
    zex_counter_based_event_desc_t = ZEX_STRUCTURE_COUNTER_BASED_EVENT_DESC,
    zex_intel_queue_copy_operations_offload_hint_exp_desc_t =
        ZEX_INTEL_STRUCTURE_TYPE_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_PROPERTIES,
    zex_kernel_register_file_size_exp_t = ZEX_STRUCTURE_KERNEL_REGISTER_FILE_SIZE_EXP,
}

// Memory, images and semaphores.
descriptors! {
    ze_device_external_memory_properties_t = ZE_STRUCTURE_TYPE_DEVICE_EXTERNAL_MEMORY_PROPERTIES,
    ze_device_mem_alloc_desc_t = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
    ze_device_p2p_properties_t = ZE_STRUCTURE_TYPE_DEVICE_P2P_PROPERTIES,
    ze_driver_ipc_properties_t = ZE_STRUCTURE_TYPE_DRIVER_IPC_PROPERTIES,
    ze_external_memmap_sysmem_ext_desc_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC,
    ze_external_memory_export_desc_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_DESC,
    ze_external_memory_export_fd_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD,
    ze_external_memory_import_fd_t = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD,
    ze_external_semaphore_ext_desc_t = ZE_STRUCTURE_TYPE_EXTERNAL_SEMAPHORE_EXT_DESC,
    ze_external_semaphore_fd_ext_desc_t = ZE_STRUCTURE_TYPE_EXTERNAL_SEMAPHORE_FD_EXT_DESC,
    ze_external_semaphore_signal_params_ext_t = ZE_STRUCTURE_TYPE_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_EXT,
    ze_external_semaphore_wait_params_ext_t = ZE_STRUCTURE_TYPE_EXTERNAL_SEMAPHORE_WAIT_PARAMS_EXT,
    ze_host_mem_alloc_desc_t = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
    ze_image_bindless_exp_desc_t = ZE_STRUCTURE_TYPE_BINDLESS_IMAGE_EXP_DESC,
    ze_image_desc_t = ZE_STRUCTURE_TYPE_IMAGE_DESC,
    ze_custom_pitch_exp_desc_t = ZE_STRUCTURE_TYPE_CUSTOM_PITCH_EXP_DESC,
    ze_image_pitched_exp_desc_t = ZE_STRUCTURE_TYPE_PITCHED_IMAGE_EXP_DESC,
    ze_memory_allocation_properties_t = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES,
    ze_physical_mem_desc_t = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC,
    ze_physical_mem_properties_t = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_PROPERTIES,
    ze_relaxed_allocation_limits_exp_desc_t = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
    ze_sampler_desc_t = ZE_STRUCTURE_TYPE_SAMPLER_DESC,
}

/// Asks `query` for a count, then for that many items, each of which starts as `initial`.
pub(crate) fn enumerate<T: Clone>(
    initial: T,
    query: impl Fn(*mut u32, *mut T) -> Result<()>,
) -> Result<Vec<T>> {
    let mut count = 0;
    query(&mut count, ptr::null_mut())?;
    let mut items = vec![initial; count as usize];
    if count > 0 {
        query(&mut count, items.as_mut_ptr())?;
    }
    items.truncate(count as usize);
    Ok(items)
}

/// Asks `query` for a size, then for that many bytes.
pub(crate) fn read_bytes(query: impl Fn(*mut usize, *mut u8) -> Result<()>) -> Result<Vec<u8>> {
    let mut size = 0;
    query(&mut size, ptr::null_mut())?;
    // One spare byte, because drivers disagree on whether a string's size counts its NUL.
    let mut bytes = vec![0; size + 1];
    if size > 0 {
        query(&mut size, bytes.as_mut_ptr())?;
    }
    bytes.truncate(size);
    Ok(bytes)
}

/// [`read_bytes`] for a string.
pub(crate) fn read_text(query: impl Fn(*mut usize, *mut c_char) -> Result<()>) -> Result<String> {
    read_bytes(|size, out| query(size, out.cast())).map(text)
}

/// The characters before the first NUL.
pub(crate) fn text(bytes: impl IntoIterator<Item = u8>) -> String {
    String::from_utf8_lossy(&bytes.into_iter().take_while(|&byte| byte != 0).collect::<Vec<_>>()).into_owned()
}
