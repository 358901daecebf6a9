//! A device, and the properties that submission depends on.

use std::ptr;
use std::sync::OnceLock;

use level_zero_sys::*;

use crate::descriptor::{Descriptor, enumerate};
use crate::{Capabilities, Driver, Error, Raw, Result};

pub struct Device {
    raw: Raw<_ze_device_handle_t>,
    pub driver: &'static Driver,
    pub parent: Option<&'static Device>,
    pub capabilities: Capabilities,
    pub properties: ze_device_properties_t,
    pub compute: ze_device_compute_properties_t,
    /// The engine group that runs kernels, and its place among the device's groups.
    pub compute_group: ze_command_queue_group_properties_t,
    pub compute_ordinal: u32,
    sub_devices: OnceLock<Vec<&'static Device>>,
}

// SAFETY: the only pointers besides the handle are the `pNext` of the properties, which are null.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl Device {
    pub(crate) fn new(
        driver: &'static Driver,
        raw: ze_device_handle_t,
        parent: Option<&'static Self>,
    ) -> Result<&'static Self> {
        let api = driver.api;
        let mut properties = ze_device_properties_t::new();
        let mut compute = ze_device_compute_properties_t::new();
        // SAFETY: the handle is the driver's, and every output is a local of the right size.
        let (groups, sub_devices) = unsafe {
            call!(api, zeDeviceGetProperties(raw, &mut properties))?;
            call!(api, zeDeviceGetComputeProperties(raw, &mut compute))?;
            let blank = ze_command_queue_group_properties_t::new();
            (
                enumerate(blank, |n, out| call!(api, zeDeviceGetCommandQueueGroupProperties(raw, n, out)))?,
                enumerate(ptr::null_mut(), |n, out| call!(api, zeDeviceGetSubDevices(raw, n, out)))?,
            )
        };
        let (compute_ordinal, compute_group) = (0..)
            .zip(groups)
            .find(|(_, group)| group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0)
            .ok_or(Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, &"looking for a compute engine"))?;
        let device: &'static Self = Box::leak(Box::new(Self {
            raw: Raw(raw),
            driver,
            parent,
            capabilities: Capabilities::detect(driver),
            properties,
            compute,
            compute_group,
            compute_ordinal,
            sub_devices: OnceLock::new(),
        }));
        let sub_devices =
            sub_devices.into_iter().map(|raw| Self::new(driver, raw, Some(device))).collect::<Result<_>>()?;
        device.sub_devices.get_or_init(|| sub_devices);
        Ok(device)
    }

    pub fn raw(&self) -> ze_device_handle_t {
        self.raw.0
    }

    pub fn sub_devices(&self) -> &[&'static Self] {
        self.sub_devices.get().map_or(&[], Vec::as_slice)
    }

    pub fn root(&'static self) -> &'static Self {
        self.parent.map_or(self, Self::root)
    }

    /// Whether this device can read and write memory that lives on `peer`.
    pub fn can_access(&'static self, peer: &'static Self) -> Result<bool> {
        if self.root() == peer.root() {
            return Ok(true);
        }
        let mut answer = 0;
        // SAFETY: both devices live for ever.
        unsafe { call!(self.driver.api, zeDeviceCanAccessPeer(self.raw(), peer.raw(), &mut answer)) }?;
        Ok(answer != 0)
    }

    /// The device's timer, in ticks. Only `timestampValidBits` of it count.
    pub fn ticks(&self) -> Result<u64> {
        let (mut host, mut device) = (0, 0);
        // SAFETY: both outputs are locals.
        unsafe { call!(self.driver.api, zeDeviceGetGlobalTimestamps(self.raw(), &mut host, &mut device)) }?;
        Ok(device)
    }
}
