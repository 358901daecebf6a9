//! The optional kinds of memory that a device offers. The driver has to advertise each, and
//! the loader to have its functions.

use level_zero_sys::*;

use crate::descriptor::Descriptor;
use crate::{Device, Driver, Result};

impl Driver {
    pub fn can_import_pointers(&self) -> bool {
        let functions = &self.functions;
        functions.zexDriverImportExternalPointer.is_some()
            && functions.zexDriverReleaseImportedPointer.is_some()
    }

    pub fn can_register_memory(&self) -> bool {
        self.has_extension(ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME)
    }

    pub fn can_share_memory(&self) -> bool {
        let mut ipc = ze_driver_ipc_properties_t::new();
        // SAFETY: the output is a local.
        let known = unsafe { call!(self.api, zeDriverGetIpcProperties(self.raw(), &mut ipc)) };
        known.is_ok() && ipc.flags & ZE_IPC_PROPERTY_FLAG_MEMORY != 0
    }

    pub fn can_share_physical_memory(&self) -> bool {
        // Earlier builds pass over the descriptor to import, and give new memory.
        self.api_version() >= make_version(1, 15)
            && self.build() >= 38308
            && self.api.zePhysicalMemGetProperties.is_some()
    }

    pub fn has_bindless_images(&self) -> bool {
        self.has_extension(ZE_BINDLESS_IMAGE_EXP_NAME)
            && self.api.zeImageGetDeviceOffsetExp.is_some()
            && self.api.zeMemGetPitchFor2dImage.is_some()
    }

    pub fn has_external_semaphores(&self) -> bool {
        self.has_extension(ZE_EXTERNAL_SEMAPHORES_EXTENSION_NAME)
            && self.api.zeDeviceImportExternalSemaphoreExt.is_some()
    }
}

impl Device {
    pub fn can_import_memory(&self) -> bool {
        self.external_memory().is_ok_and(|types| types.memoryAllocationImportTypes != 0)
    }

    pub fn can_export_memory(&self) -> bool {
        self.external_memory().is_ok_and(|types| types.memoryAllocationExportTypes != 0)
    }

    fn external_memory(&self) -> Result<ze_device_external_memory_properties_t> {
        let mut properties = ze_device_external_memory_properties_t::new();
        // SAFETY: the output is a local.
        unsafe { call!(self.driver.api, zeDeviceGetExternalMemoryProperties(self.raw(), &mut properties)) }?;
        Ok(properties)
    }

    /// Whether this device's atomics work on memory that lives on `peer`.
    pub fn has_atomics_on(&self, peer: &Self) -> Result<bool> {
        let mut link = ze_device_p2p_properties_t::new();
        // SAFETY: the output is a local.
        unsafe { call!(self.driver.api, zeDeviceGetP2PProperties(self.raw(), peer.raw(), &mut link)) }?;
        Ok(link.flags & ZE_DEVICE_P2P_PROPERTY_FLAG_ATOMICS != 0)
    }
}
