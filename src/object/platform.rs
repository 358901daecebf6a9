//! A platform: one Level Zero driver and its devices. It lives as long as the process.

use std::sync::OnceLock;

use level_zero::Driver;
use level_zero::sys::*;
use ur_sys::*;

use super::Device;
use crate::abi::{Handle, Object, Ref};

pub struct Platform {
    pub native: &'static Driver,
    devices: OnceLock<Vec<&'static Handle<Device>>>,
}

impl Object for Platform {
    type Opaque = ur_platform_handle_t_;
}

impl Platform {
    /// oneDNN and others search it for "Intel" and "Level-Zero".
    pub const NAME: &str =
        concat!("Intel(R) oneAPI Unified Runtime over Level-Zero V2 (zeal ", env!("CARGO_PKG_VERSION"), ")");
    pub const VENDOR: &str = "Intel(R) Corporation";
    pub const PROFILE: &str = "FULL_PROFILE";
    /// The OpenCL extensions whose features every Level Zero device has.
    pub const EXTENSIONS: &str = "cl_khr_il_program cl_khr_subgroups cl_intel_subgroups cl_intel_subgroups_short cl_intel_required_subgroup_size ";

    pub fn new(native: &'static Driver) -> &'static Handle<Self> {
        let platform = Ref::new(Self { native, devices: OnceLock::new() }).leak();
        platform.devices.get_or_init(|| Device::discover(platform));
        platform
    }

    /// Every device, sub-devices and composite devices included, each at its [`Device::index`].
    pub fn devices(&self) -> &[&'static Handle<Device>] {
        self.devices.get().map_or(&[], Vec::as_slice)
    }

    /// The devices that the driver lists.
    pub fn roots(&self) -> impl Iterator<Item = &'static Handle<Device>> {
        self.native.devices().iter().filter_map(|native| self.find(native.raw()))
    }

    /// The device with this native handle. A tile comes before the compute slices that share its handle.
    pub fn find(&self, raw: ze_device_handle_t) -> Option<&'static Handle<Device>> {
        self.devices().iter().copied().find(|device| device.native.raw() == raw)
    }

    pub fn devices_of_type(&self, kind: ur_device_type_t) -> Vec<&'static Handle<Device>> {
        if kind == UR_DEVICE_TYPE_DEFAULT {
            // The first of the largest discrete devices, if there is one.
            let rank = |device: &&Handle<Device>| {
                (device.native.is_integrated(), std::cmp::Reverse(device.execution_units()))
            };
            return self.roots().min_by_key(rank).into_iter().collect();
        }
        self.roots().filter(|device| kind == UR_DEVICE_TYPE_ALL || kind == device.kind()).collect()
    }
}
