//! A device, and the properties that submission depends on.

mod capabilities;
mod features;
mod properties;
mod sysman;

use std::ptr;
use std::sync::OnceLock;

use level_zero_sys::*;

pub use self::capabilities::{Capabilities, Capability};
pub use self::properties::{Cache, LinearImages, MemoryBank};
pub use self::sysman::Sysman;
use crate::descriptor::{Descriptor, enumerate};
use crate::{Driver, Error, Raw, Result};

/// Intel's PCI vendor id.
const INTEL: u32 = 0x8086;
/// The first IP version of the Xe2 generation, 20.1.0.
const BATTLEMAGE: u32 = 0x0500_4000;

/// The architecture and release of the GPUs that never need a cache flush: Max, Battlemage and Crescent Island.
const COHERENT_GPUS: [(u32, u32); 5] = [(12, 60), (12, 61), (20, 1), (20, 2), (35, 11)];

pub struct Device {
    raw: Raw<_ze_device_handle_t>,
    pub driver: &'static Driver,
    pub parent: Option<&'static Device>,
    pub capabilities: Capabilities,
    pub properties: ze_device_properties_t,
    pub compute: ze_device_compute_properties_t,
    pub(crate) groups: Vec<ze_command_queue_group_properties_t>,
    /// The engine group that runs kernels, and its place among the device's groups.
    pub compute_group: ze_command_queue_group_properties_t,
    pub compute_ordinal: u32,
    /// The hardware generation, or 0 if the driver does not say.
    pub ip_version: u32,
    sub_devices: OnceLock<Vec<&'static Device>>,
    composite: OnceLock<&'static Device>,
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
    /// The GPUs and CPUs of `driver`. Its other devices, such as NPUs, run no SYCL kernels.
    pub(crate) fn discover(driver: &'static Driver) -> Result<Vec<&'static Self>> {
        let mut devices: Vec<&'static Self> = Vec::new();
        // SAFETY: `enumerate` passes room for `n` handles.
        for raw in enumerate(ptr::null_mut(), |n, out| unsafe {
            call!(driver.api, zeDeviceGet(driver.raw(), n, out))
        })? {
            let mut properties = ze_device_properties_t::new();
            // SAFETY: the handle is the driver's, and the output is a local.
            unsafe { call!(driver.api, zeDeviceGetProperties(raw, &mut properties)) }?;
            if matches!(properties.type_, ZE_DEVICE_TYPE_GPU | ZE_DEVICE_TYPE_CPU) {
                let device = Self::new(driver, raw, None)?;
                device.find_sub_devices()?;
                device.find_composite(&devices)?;
                devices.push(device);
            }
        }
        Ok(devices)
    }

    fn new(
        driver: &'static Driver,
        raw: ze_device_handle_t,
        parent: Option<&'static Self>,
    ) -> Result<&'static Self> {
        let api = driver.api;
        let mut ip = ze_device_ip_version_ext_t::new();
        let mut properties = ze_device_properties_t { pNext: (&raw mut ip).cast(), ..Descriptor::new() };
        let mut compute = ze_device_compute_properties_t::new();
        // SAFETY: the handle is the driver's, and every output is a local of the right size.
        let groups = unsafe {
            call!(api, zeDeviceGetProperties(raw, &mut properties))?;
            call!(api, zeDeviceGetComputeProperties(raw, &mut compute))?;
            let initial = ze_command_queue_group_properties_t::new();
            enumerate(initial, |n, out| call!(api, zeDeviceGetCommandQueueGroupProperties(raw, n, out)))?
        };
        let (compute_ordinal, compute_group) = (0..)
            .zip(groups.iter().copied())
            .find(|(_, group)| group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0)
            .ok_or(Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, &"looking for a compute engine"))?;
        Ok(Box::leak(Box::new(Self {
            raw: Raw(raw),
            driver,
            parent,
            capabilities: Capabilities::detect(
                driver,
                raw,
                properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0,
            ),
            properties: ze_device_properties_t { pNext: ptr::null_mut(), ..properties },
            compute,
            groups,
            compute_group,
            compute_ordinal,
            ip_version: ip.ipVersion,
            sub_devices: OnceLock::new(),
            composite: OnceLock::new(),
        })))
    }

    fn find_sub_devices(&'static self) -> Result<()> {
        // SAFETY: `enumerate` passes room for `n` handles.
        let handles = enumerate(ptr::null_mut(), |n, out| unsafe {
            call!(self.driver.api, zeDeviceGetSubDevices(self.raw(), n, out))
        })?;
        let found =
            handles.into_iter().map(|raw| Self::new(self.driver, raw, Some(self))).collect::<Result<_>>()?;
        self.sub_devices.get_or_init(|| found).iter().try_for_each(|device| device.find_sub_devices())
    }

    /// `others` are the devices found so far, which may be tiles of the same card.
    fn find_composite(&self, others: &[&'static Self]) -> Result<()> {
        let mut raw = ptr::null_mut();
        // SAFETY: the output is a local.
        let found = unsafe { call!(self.driver.api, zeDeviceGetRootDevice(self.raw(), &mut raw)) };
        // A driver that lacks the call has no composite devices.
        if found.is_ok() && !raw.is_null() && raw != self.raw() {
            let known = others.iter().filter_map(|other| other.composite()).find(|card| card.raw() == raw);
            let card = known.map_or_else(|| Self::new(self.driver, raw, None), Ok)?;
            self.composite.get_or_init(|| card);
        }
        Ok(())
    }

    /// The whole card, where `ZE_FLAT_DEVICE_HIERARCHY=COMBINED` lists this tile of it as a device.
    pub fn composite(&self) -> Option<&'static Self> {
        self.composite.get().copied()
    }

    pub fn is_integrated(&self) -> bool {
        self.properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0
    }

    pub fn is_intel_gpu(&self) -> bool {
        self.properties.type_ == ZE_DEVICE_TYPE_GPU && self.properties.vendorId == INTEL
    }

    pub fn is_battlemage_or_later(&self) -> bool {
        self.is_intel_gpu() && self.ip_version >= BATTLEMAGE
    }

    /// Whether the device's writes to host memory can stay in its cache until that is flushed. The signal of a pool
    /// event flushes it. For a counter-based event, a wait does, and the flush runs behind all later work.
    pub fn needs_cache_flush(&self) -> bool {
        self.is_intel_gpu() && !COHERENT_GPUS.contains(&(self.ip_version >> 22, self.ip_version >> 14 & 0xff))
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

    /// Fails if the device has hung or been reset.
    pub fn status(&self) -> Result<()> {
        // SAFETY: the device lives for ever.
        unsafe { call!(self.driver.api, zeDeviceGetStatus(self.raw())) }
    }

    /// The device's timer, in ticks. Only `timestampValidBits` of it count.
    pub fn ticks(&self) -> Result<u64> {
        let (mut host, mut device) = (0, 0);
        // SAFETY: both outputs are locals.
        unsafe { call!(self.driver.api, zeDeviceGetGlobalTimestamps(self.raw(), &mut host, &mut device)) }?;
        Ok(device)
    }
}
