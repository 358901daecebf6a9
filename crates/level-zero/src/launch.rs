//! The description of a kernel launch.

use std::sync::Arc;

use crate::{ArgumentSize, ArgumentsRef, Kernel, PackedArguments};

/// The shape of a launch. Callers check it against the kernel's and the device's limits: the driver
/// advances a list's counter even when it rejects a launch, and every later wait then times out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub offset: [u32; 3],
}

impl Geometry {
    pub const ONE_ITEM: Self = Self { groups: [1; 3], group_size: [1; 3], offset: [0; 3] };
}

pub struct Launch<'a> {
    pub kernel: &'a Arc<Kernel>,
    /// As many as the kernel has.
    pub arguments: ArgumentsRef<'a>,
    pub geometry: &'a Geometry,
    pub cooperative: bool,
}

impl Launch<'_> {
    /// Whether a launch that was recorded with the range `recorded` can be patched to have this one's.
    pub fn can_patch_range_from(&self, recorded: &Geometry) -> bool {
        let capabilities = &self.kernel.device.capabilities;
        if self.geometry.groups != recorded.groups && self.uses_local_memory() {
            capabilities.patch_count_with_local_memory.is_ok()
        } else {
            self.geometry == recorded || capabilities.patch_range.is_ok()
        }
    }

    fn uses_local_memory(&self) -> bool {
        self.kernel.properties.localMemSize > 0
            || self.arguments.iter().any(|(size, _)| size == ArgumentSize::LOCAL)
    }
}

#[derive(Clone)]
pub struct OwnedLaunch {
    pub kernel: Arc<Kernel>,
    pub arguments: PackedArguments,
    pub geometry: Geometry,
    pub cooperative: bool,
}

impl From<&Launch<'_>> for OwnedLaunch {
    #[inline]
    fn from(launch: &Launch<'_>) -> Self {
        let Launch { kernel, arguments, geometry: &geometry, cooperative } = *launch;
        Self { kernel: kernel.clone(), arguments: arguments.into(), geometry, cooperative }
    }
}

impl OwnedLaunch {
    /// Becomes a copy of `launch`, in the memory that it has if that is enough.
    #[inline]
    pub fn assign(&mut self, launch: &Launch<'_>) {
        if !Arc::ptr_eq(&self.kernel, launch.kernel) {
            self.kernel = launch.kernel.clone();
        }
        self.arguments.assign(launch.arguments);
        (self.geometry, self.cooperative) = (*launch.geometry, launch.cooperative);
    }

    pub fn borrow(&self) -> Launch<'_> {
        let Self { ref kernel, ref arguments, ref geometry, cooperative } = *self;
        Launch { kernel, arguments: arguments.borrow(), geometry, cooperative }
    }
}
