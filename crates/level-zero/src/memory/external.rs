//! Memory that another API, such as Vulkan, has exported.

use std::os::fd::{AsFd, OwnedFd};
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;

use super::fd::{duplicate, pass_to_driver};
use crate::descriptor::Descriptor;
use crate::{Allocation, Context, Device, Place, Result};

pub struct ExternalMemory {
    pub fd: OwnedFd,
    pub kind: ze_external_memory_type_flags_t,
    pub size: usize,
}

/// Up to this build, Intel's driver leaves open the descriptor of linear memory that it imports.
const LAST_BUILD_THAT_LEAVES_IT_OPEN: u32 = 37435;

impl ExternalMemory {
    /// Calls `import` with a duplicate of the descriptor, as [`pass_to_driver`] does.
    pub(crate) fn import_with<T>(
        &self,
        is_taken: bool,
        import: impl FnOnce(&ze_external_memory_import_fd_t) -> Result<T>,
    ) -> Result<T> {
        pass_to_driver(duplicate(self.fd.as_fd())?, is_taken, |fd| {
            import(&ze_external_memory_import_fd_t { flags: self.kind, fd, ..Descriptor::new() })
        })
    }

    /// Maps all of it as memory of `device`.
    pub fn map(&self, context: &Arc<Context>, device: &'static Device) -> Result<Allocation> {
        // SAFETY: the chain outlives the call.
        self.import_with(device.driver.build() > LAST_BUILD_THAT_LEAVES_IT_OPEN, |import| unsafe {
            Allocation::with_chain(context, Place::on(device), self.size, 0, ptr::from_ref(import).cast())
        })
    }
}
