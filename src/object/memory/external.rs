//! Memory and semaphores that are shared with other APIs. Each command on a semaphore holds a reference to it.

use level_zero::sys::ze_external_memory_type_flags_t;
use level_zero::{Address, Allocation, AllocationOptions, Place};
use ur_sys::*;

use crate::abi::Object;
use crate::error::{Result, ensure};
use crate::object::Target;
use crate::object::usm::{Role, is_alignment};

pub struct ExternalMemory(pub level_zero::ExternalMemory);

impl Object for ExternalMemory {
    type Opaque = ur_exp_external_mem_handle_t_;
}

pub struct ExternalSemaphore(pub level_zero::Semaphore);

impl Object for ExternalSemaphore {
    type Opaque = ur_exp_external_semaphore_handle_t_;
}

impl ExternalMemory {
    /// Makes `size` bytes at `offset` device memory of the context.
    pub fn map(&self, Target { context, device }: Target, offset: u64, size: u64) -> Result<Address> {
        let total = self.0.size as u64;
        let fits = (1..=total.saturating_sub(offset)).contains(&size);
        ensure!(
            fits,
            INVALID_VALUE,
            "{size} bytes at offset {offset} do not fit in the {total} of hExternalMem"
        );
        let memory = self.0.map(&context.native, device.native)?;
        memory.make_resident(device.native)?;
        let start = memory.start().offset(offset as usize);
        context.usm.add_foreign_on(device.native, Role::Mapped, start, memory)?;
        Ok(start)
    }
}

/// Device memory that can be exported as a handle of the type `export`.
pub fn allocate_exportable(
    on: Target,
    alignment: usize,
    size: usize,
    export: ze_external_memory_type_flags_t,
) -> Result<Address> {
    let (context, device) = (on.context, on.device.native);
    ensure!(is_alignment(alignment), UNSUPPORTED_ALIGNMENT, "alignment {alignment} is not a power of two");
    ensure!(size > 0, INVALID_USM_SIZE, "size is 0");
    let relaxed = size as u64 > device.properties.maxMemAllocSize;
    let options = AllocationOptions { alignment, relaxed, export };
    let allocate = || Ok(Allocation::new(&context.native, Place::on(device), size, options)?);
    let memory = context.usm.retry_when_full(allocate)?;
    memory.make_resident(device)?;
    let start = memory.start();
    context.usm.add_foreign_on(device, Role::Exportable, start, memory)?;
    Ok(start)
}
