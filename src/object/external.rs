//! Handles for what another API has exported. Each command on a semaphore holds a reference to it.

use ur_sys::*;

use crate::abi::Object;

pub struct ExternalMemory(pub level_zero::ExternalMemory);

impl Object for ExternalMemory {
    type Opaque = ur_exp_external_mem_handle_t_;
    const ARGUMENT: &'static str = "hExternalMem";
}

pub struct ExternalSemaphore(pub level_zero::Semaphore);

impl Object for ExternalSemaphore {
    type Opaque = ur_exp_external_semaphore_handle_t_;
    const ARGUMENT: &'static str = "hExternalSemaphore";
}
