//! What the driver says of a list that was made elsewhere.

use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use crate::{Context, Device, List, Ownership, Result};

/// A driver from before version 1.9 says nothing, and the list then counts as immediate and for kernels.
pub struct ForeignList {
    raw: ze_command_list_handle_t,
    pub is_immediate: bool,
    /// Null if it is not known.
    pub device: ze_device_handle_t,
    ordinal: Option<u32>,
}

/// Whether a query was answered. It is no failure if the driver lacks it.
fn answered(result: Result<()>) -> Result<bool> {
    match result.map_err(|error| (error.code(), error)) {
        Ok(()) => Ok(true),
        // An old loader returns the second code for a function that the driver lacks.
        Err((ZE_RESULT_ERROR_UNSUPPORTED_FEATURE | ZE_RESULT_ERROR_UNINITIALIZED, _)) => Ok(false),
        Err((_, error)) => Err(error),
    }
}

impl ForeignList {
    /// # Safety
    /// `raw` is a list of `context`.
    pub unsafe fn ask(context: &Context, raw: ze_command_list_handle_t) -> Result<Self> {
        let (api, mut is_immediate, mut device, mut ordinal) = (context.api(), 1, ptr::null_mut(), 0);
        // SAFETY: the caller's promise, and the outputs are locals.
        let has_ordinal = unsafe {
            answered(call!(api, zeCommandListIsImmediate(raw, &mut is_immediate)))?;
            answered(call!(api, zeCommandListGetDeviceHandle(raw, &mut device)))?;
            answered(call!(api, zeCommandListGetOrdinal(raw, &mut ordinal)))?
        };
        Ok(Self { raw, is_immediate: is_immediate != 0, device, ordinal: has_ordinal.then_some(ordinal) })
    }

    /// The engine group that runs the list, which is one of `device`.
    pub fn group(&self, device: &'static Device) -> &'static ze_command_queue_group_properties_t {
        self.ordinal.and_then(|ordinal| device.groups.get(ordinal as usize)).unwrap_or(&device.compute_group)
    }

    /// # Safety
    /// The list is of `context` and `device`, and nobody else destroys it while the result lives.
    pub unsafe fn adopt(
        &self,
        context: &Arc<Context>,
        device: &'static Device,
        ownership: Ownership,
    ) -> List {
        // SAFETY: the caller's promise.
        let mut list = unsafe { List::adopt(context, device, self.raw, ownership) };
        if self.group(device).flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE == 0 {
            (list.only_copies, list.launch_directly) = (true, None);
        }
        list
    }
}
