//! `urDevice*`.

use std::ffi::c_void;

use event_pool::{Clock, host_nanoseconds};
use ur_sys::*;

use super::argument::{array, input, native, optional_output, output, string};
use super::device_info;
use super::reply::{Reply, list};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure, error, null_pointer};
use crate::object::{Adapter, Device, Platform};

unsafe extern "C" fn urDeviceGet(
    hPlatform: ur_platform_handle_t,
    DeviceType: ur_device_type_t,
    NumEntries: u32,
    phDevices: *mut ur_device_handle_t,
    pNumDevices: *mut u32,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let platform = unsafe { Platform::borrow(hPlatform) }?;
        ensure!(
            (UR_DEVICE_TYPE_DEFAULT..=UR_DEVICE_TYPE_CUSTOM).contains(&DeviceType),
            INVALID_ENUMERATION,
            "DeviceType {DeviceType} is unknown"
        );
        ensure!(NumEntries == 0 || !phDevices.is_null(), INVALID_NULL_POINTER, "phDevices is null");
        let devices = platform.devices_of_type(DeviceType);
        // SAFETY: the entry point's contract.
        unsafe { list(&devices, NumEntries, phDevices, pNumDevices) }.map(drop)
    })
}

unsafe extern "C" fn urDeviceGetInfo(
    hDevice: ur_device_handle_t,
    propName: ur_device_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (device, reply) =
            unsafe { (Device::borrow(hDevice)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        device_info::answer(device, propName, reply)
    })
}

/// Only sub-devices are counted, as the specification says.
unsafe extern "C" fn urDeviceRetain(hDevice: ur_device_handle_t) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let device = unsafe { Device::borrow(hDevice) }?;
        if device.parent.is_some() {
            device.retain();
        }
        Ok(())
    })
}

unsafe extern "C" fn urDeviceRelease(hDevice: ur_device_handle_t) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let device = unsafe { Device::borrow(hDevice) }?;
        // The last reference is the platform's.
        if device.reference_count() > 1 {
            // SAFETY: the caller gives up a reference that `urDevicePartition` or `urDeviceRetain` gave it.
            drop(unsafe { Device::take(hDevice) });
        }
        Ok(())
    })
}

/// The sub-devices that a request gives: none, if the device cannot be split in that way.
fn partition(
    device: &Device,
    request: &[ur_device_partition_property_t],
) -> Result<Vec<&'static Handle<Device>>> {
    let [request] = request else {
        return Err(error!(INVALID_VALUE, "pProperties must have exactly one property"));
    };
    // SAFETY: every member of the union is a `u32`.
    let known = match (request.type_, unsafe { request.value.affinity_domain }) {
        (UR_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, domain) => matches!(
            domain,
            UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA | UR_DEVICE_AFFINITY_DOMAIN_FLAG_NEXT_PARTITIONABLE
        ),
        (kind, _) => kind == UR_DEVICE_PARTITION_BY_CSLICE,
    };
    ensure!(known, INVALID_VALUE, "pProperties asks for neither NUMA domains nor compute slices");
    Ok(if device.partitions().contains(&request.type_) { device.children() } else { Vec::new() })
}

unsafe extern "C" fn urDevicePartition(
    hDevice: ur_device_handle_t,
    pProperties: *const ur_device_partition_properties_t,
    NumDevices: u32,
    phSubDevices: *mut ur_device_handle_t,
    pNumDevicesRet: *mut u32,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (device, properties) = unsafe { (Device::borrow(hDevice)?, input(pProperties, "pProperties")?) };
        ensure!(!properties.pProperties.is_null(), INVALID_NULL_POINTER, "pProperties->pProperties is null");
        // SAFETY: the entry point's contract.
        let parts = partition(device, unsafe {
            array(properties.pProperties, properties.PropCount, "pProperties")
        }?)?;
        let out = if NumDevices == 0 { std::ptr::null_mut() } else { phSubDevices };
        // SAFETY: the entry point's contract.
        unsafe { list(&parts, NumDevices, out, pNumDevicesRet) }?.iter().for_each(|part| part.retain());
        Ok(())
    })
}

unsafe extern "C" fn urDeviceSelectBinary(
    hDevice: ur_device_handle_t,
    pBinaries: *const ur_device_binary_t,
    NumBinaries: u32,
    pSelectedBinary: *mut u32,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (_, out) = unsafe { (Device::borrow(hDevice)?, output(pSelectedBinary, "pSelectedBinary")?) };
        if pBinaries.is_null() {
            return Err(null_pointer("pBinaries"));
        }
        ensure!(NumBinaries > 0, INVALID_SIZE, "NumBinaries is 0");
        // SAFETY: the entry point's contract.
        let targets = unsafe {
            array(pBinaries, NumBinaries as usize, "pBinaries")?
                .iter()
                .map(|binary| string(binary.pDeviceTargetSpec, "pDeviceTargetSpec"))
                .collect::<Result<Vec<_>>>()?
        };
        let find = |wanted: &[u8]| targets.iter().position(|target| target.to_bytes_with_nul() == wanted);
        // Code compiled ahead of time comes first.
        let found =
            find(UR_DEVICE_BINARY_TARGET_SPIRV64_GEN).or_else(|| find(UR_DEVICE_BINARY_TARGET_SPIRV64));
        out.write(
            found.ok_or_else(|| error!(INVALID_BINARY, "pBinaries has neither spir64_gen nor spir64"))?
                as u32,
        );
        Ok(())
    })
}

unsafe extern "C" fn urDeviceGetNativeHandle(
    hDevice: ur_device_handle_t,
    phNativeDevice: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (device, out) = unsafe { (Device::borrow(hDevice)?, output(phNativeDevice, "phNativeDevice")?) };
        out.write(device.native.raw().expose_provenance());
        Ok(())
    })
}

/// A native device is never destroyed, so its ownership does not matter.
unsafe extern "C" fn urDeviceCreateWithNativeHandle(
    hNativeDevice: ur_native_handle_t,
    hAdapter: ur_adapter_handle_t,
    _pProperties: *const ur_device_native_properties_t,
    phDevice: *mut ur_device_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (adapter, out) = unsafe { (Adapter::borrow(hAdapter)?, output(phDevice, "phDevice")?) };
        let raw = native(hNativeDevice, "hNativeDevice")?;
        let found = adapter.platforms.iter().find_map(|platform| platform.find(raw));
        let device =
            found.ok_or_else(|| error!(INVALID_VALUE, "hNativeDevice is not a device of this adapter"))?;
        if device.parent.is_some() {
            device.retain();
        }
        out.write(device.raw());
        Ok(())
    })
}

unsafe extern "C" fn urDeviceGetGlobalTimestamps(
    hDevice: ur_device_handle_t,
    pDeviceTimestamp: *mut u64,
    pHostTimestamp: *mut u64,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (device, device_out, host_out) = unsafe {
            (Device::borrow(hDevice)?, optional_output(pDeviceTimestamp), optional_output(pHostTimestamp))
        };
        // SYCL asks for the host's time alone at every profiled submission, and that needs no driver call.
        let host = match device_out {
            Some(device_out) => {
                let now = Clock::of(device.native).now()?;
                device_out.write(now.device);
                now.host
            }
            None => host_nanoseconds(),
        };
        if let Some(host_out) = host_out {
            host_out.write(host);
        }
        Ok(())
    })
}

entries! {
    urDeviceGet;
    urDeviceGetInfo;
    urDeviceRetain;
    urDeviceRelease;
    urDevicePartition;
    urDeviceSelectBinary;
    urDeviceGetNativeHandle;
    urDeviceCreateWithNativeHandle;
    urDeviceGetGlobalTimestamps;
}
