//! Physical memory, which the program maps into address ranges of its own.

use std::sync::Arc;

use level_zero::PhysicalMemory;
use ur_sys::*;

use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, ensure};
use crate::object::{Context, Device, Target};

pub struct PhysicalMem {
    pub native: Arc<PhysicalMemory>,
    pub device: &'static Handle<Device>,
    pub size: usize,
    pub flags: ur_physical_mem_flags_t,
    pub context: Ref<Context>,
}

impl Object for PhysicalMem {
    type Opaque = ur_physical_mem_handle_t_;
}

impl PhysicalMem {
    pub fn new(on: Target<'_>, size: usize, flags: ur_physical_mem_flags_t) -> Result<Ref<Self>> {
        let (context, device) = (&on.context.native, on.device.native);
        let page = context.page_size(device, 1)?;
        ensure!(
            size > 0 && size.is_multiple_of(page),
            INVALID_SIZE,
            "size {size} is not a number of pages of {page} bytes"
        );
        let exportable = flags & UR_PHYSICAL_MEM_FLAG_ENABLE_IPC != 0;
        let native =
            on.context.usm.retry_when_full(|| Ok(PhysicalMemory::new(context, device, size, exportable)?))?;
        Ok(Self::wrap(on, native, size, flags))
    }

    pub fn wrap(
        on: Target<'_>,
        native: PhysicalMemory,
        size: usize,
        flags: ur_physical_mem_flags_t,
    ) -> Ref<Self> {
        Ref::new(Self {
            native: Arc::new(native),
            device: on.device,
            size,
            flags,
            context: on.context.to_ref(),
        })
    }
}

impl Drop for PhysicalMem {
    fn drop(&mut self) {
        self.context.retire_memory(self.native.clone(), self.size);
    }
}
