//! `urDevice*`. The files beside this one have the adapter, platforms and peer access.

pub mod adapter;
pub mod peer;
pub mod platform;

use std::ffi::CStr;

use event_pool::{Clock, host_nanoseconds};
use ur_sys::*;

use super::ffi::{Array, Listing, native, slice_at};
use crate::abi::{Handle, Out, Released, Reply};
use crate::error::{Result, ensure, error};
use crate::object::{Adapter, Device, Platform, device};

entry_points!(
    fn urDeviceGet(
        hPlatform: &Handle<Platform>,
        DeviceType: ur_device_type_t,
        listing: Listing<Device>,
    ) -> Result<()> {
        let known = (UR_DEVICE_TYPE_DEFAULT..=UR_DEVICE_TYPE_CUSTOM).contains(&DeviceType);
        ensure!(known, INVALID_ENUMERATION, "DeviceType {DeviceType} is unknown");
        ensure!(listing.room == 0 || listing.array.is_some(), INVALID_NULL_POINTER, "phDevices is null");
        listing.fill(&hPlatform.devices_of_type(DeviceType)).map(drop)
    }

    fn urDeviceGetInfo(hDevice: &Handle<Device>, propName: ur_device_info_t, reply: Reply) -> Result<()> {
        device::info::answer(hDevice, propName, reply)
    }

    fn urDeviceRetain(hDevice: &Handle<Device>) -> Result<()> {
        retain(hDevice);
        Ok(())
    }

    fn urDeviceRelease(hDevice: Released<Device>) -> Result<()> {
        // The last reference is the platform's.
        if hDevice.reference_count() > 1 { hDevice.release() } else { Ok(()) }
    }

    fn urDevicePartition(
        hDevice: &Handle<Device>,
        pProperties: &ur_device_partition_properties_t,
        listing: Listing<Device>,
    ) -> Result<()> {
        ensure!(!pProperties.pProperties.is_null(), INVALID_NULL_POINTER, "pProperties->pProperties is null");
        // SAFETY: the structure gives the length of its array.
        let [request] = (unsafe { slice_at(pProperties.pProperties, pProperties.PropCount, "pProperties") })?
        else {
            return Err(error!(INVALID_VALUE, "pProperties must have exactly one property"));
        };
        // SAFETY: every member of the union is a `u32`.
        let parts = hDevice.partition(request.type_, unsafe { request.value.affinity_domain })?;
        let listing = Listing { array: listing.array.filter(|array| !array.is_empty()), ..listing };
        listing.fill(&parts)?.iter().for_each(|part| retain(part));
        Ok(())
    }

    fn urDeviceSelectBinary(
        hDevice: &Handle<Device>,
        pBinaries: Array<ur_device_binary_t>,
        pSelectedBinary: Out<u32>,
    ) -> Result<()> {
        let target = |&ur_device_binary_t { pDeviceTargetSpec, .. }| {
            ensure!(!pDeviceTargetSpec.is_null(), INVALID_NULL_POINTER, "pDeviceTargetSpec is null");
            // SAFETY: it is a string.
            Ok(unsafe { CStr::from_ptr(pDeviceTargetSpec) })
        };
        let targets = pBinaries.required()?.get()?.iter().map(target).collect::<Result<Vec<_>>>()?;
        ensure!(!targets.is_empty(), INVALID_SIZE, "NumBinaries is 0");
        let find = |wanted: &[u8]| targets.iter().position(|target| target.to_bytes_with_nul() == wanted);
        // Code compiled ahead of time comes first.
        let found =
            find(UR_DEVICE_BINARY_TARGET_SPIRV64_GEN).or_else(|| find(UR_DEVICE_BINARY_TARGET_SPIRV64));
        let index =
            found.ok_or_else(|| error!(INVALID_BINARY, "pBinaries has neither spir64_gen nor spir64"))?;
        pSelectedBinary.write(index as u32);
        Ok(())
    }

    fn urDeviceGetNativeHandle(
        hDevice: &Handle<Device>,
        phNativeDevice: Out<ur_native_handle_t>,
    ) -> Result<()> {
        phNativeDevice.write(hDevice.native.raw().expose_provenance());
        Ok(())
    }

    /// A native device is never destroyed, so its ownership does not matter.
    fn urDeviceCreateWithNativeHandle(
        hNativeDevice: ur_native_handle_t,
        hAdapter: &Handle<Adapter>,
        pProperties: *const ur_device_native_properties_t,
        phDevice: Out<ur_device_handle_t>,
    ) -> Result<()> {
        let raw = native(hNativeDevice, "hNativeDevice")?;
        let found = hAdapter.platforms.iter().find_map(|platform| platform.find(raw));
        let device =
            found.ok_or_else(|| error!(INVALID_VALUE, "hNativeDevice is not a device of this adapter"))?;
        retain(device);
        phDevice.write(device.raw());
        Ok(())
    }

    fn urDeviceGetGlobalTimestamps(
        hDevice: &Handle<Device>,
        pDeviceTimestamp: Option<Out<u64>>,
        pHostTimestamp: Option<Out<u64>>,
    ) -> Result<()> {
        // SYCL asks for the host's time alone at every profiled submission, and that needs no driver call.
        let host = match pDeviceTimestamp {
            Some(out) => {
                let now = Clock::of(hDevice.native).now()?;
                out.write(now.device);
                now.host
            }
            None => host_nanoseconds(),
        };
        pHostTimestamp.map(|out| out.write(host));
        Ok(())
    }

    fn urDeviceWaitExp(hDevice: &Handle<Device>) -> Result<()> {
        hDevice.finish()
    }
);

/// Only sub-devices are counted, as the specification says.
fn retain(device: &Handle<Device>) {
    if device.parent.is_some() {
        device.to_ref().into_raw();
    }
}
