//! Structures that set their own `stype`, and count-then-fill queries.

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
    ze_device_compute_properties_t = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES,
    // With this type the timer's resolution is in ticks per second; with the older one it is rounded
    // to whole nanoseconds.
    ze_device_properties_t = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
    ze_event_counter_based_desc_t = ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC,
    ze_event_desc_t = ZE_STRUCTURE_TYPE_EVENT_DESC,
    ze_event_pool_desc_t = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
    ze_kernel_desc_t = ZE_STRUCTURE_TYPE_KERNEL_DESC,
    ze_kernel_max_group_size_properties_ext_t = ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES,
    ze_kernel_properties_t = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES,
    zex_counter_based_event_desc_t = ZEX_STRUCTURE_COUNTER_BASED_EVENT_DESC,
    zex_intel_queue_copy_operations_offload_hint_exp_desc_t =
        ZEX_INTEL_STRUCTURE_TYPE_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_PROPERTIES,
}

/// Asks `query` for a count, then for that many items, each of which starts as `blank`.
pub(crate) fn enumerate<T: Clone>(
    blank: T,
    query: impl Fn(*mut u32, *mut T) -> Result<()>,
) -> Result<Vec<T>> {
    let mut count = 0;
    query(&mut count, ptr::null_mut())?;
    let mut items = vec![blank; count as usize];
    if count > 0 {
        query(&mut count, items.as_mut_ptr())?;
    }
    items.truncate(count as usize);
    Ok(items)
}
