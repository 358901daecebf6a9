//! Allocating and freeing memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use crate::mapping::{Mapping, PAGE};
use crate::object::memory::{self, Allocation};
use crate::schedule;

/// The page size of a GPU's own memory. Intel's driver aligns to it all that it does not pool.
pub(super) const DEVICE_PAGE: usize = 64 << 10;

fn allocate(
    kind: ze_memory_type_t,
    device: Option<&Device>,
    chain: Chain,
    size: usize,
    alignment: usize,
    out: &mut *mut c_void,
) -> Result {
    let relaxed = chain.find::<ze_relaxed_allocation_limits_exp_desc_t>().is_some()
        || chain.find::<ze_relaxed_allocation_limits_ext_desc_t>().is_some();
    let fits = relaxed || size as u64 <= CONFIG.profile.allocation_limit;
    require(size != 0 && fits, ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
    require(alignment == 0 || alignment.is_power_of_two(), ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT)?;
    let charge = device.map(|device| device.card.charge(size)).transpose()?;
    let mapping =
        Mapping::allocate(size, alignment.max(if size >= DEVICE_PAGE { DEVICE_PAGE } else { PAGE }))?;
    *out = mapping.address() as _;
    Allocation::new(mapping.address(), size, kind, device).register((mapping, charge));
    Ok(())
}

pub fn zeMemAllocDevice(
    _: Handle<Context>,
    desc: &ze_device_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    device: Handle<Device>,
    out: &mut *mut c_void,
) -> Result {
    allocate(ZE_MEMORY_TYPE_DEVICE, Some(&device), Chain::of(desc), size, alignment, out)
}

pub fn zeMemAllocShared(
    _: Handle<Context>,
    desc: &ze_device_mem_alloc_desc_t,
    _: &ze_host_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    device: Option<Handle<Device>>,
    out: &mut *mut c_void,
) -> Result {
    allocate(ZE_MEMORY_TYPE_SHARED, device.as_deref(), Chain::of(desc), size, alignment, out)
}

pub fn zeMemAllocHost(
    _: Handle<Context>,
    desc: &ze_host_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    out: &mut *mut c_void,
) -> Result {
    allocate(ZE_MEMORY_TYPE_HOST, None, Chain::of(desc), size, alignment, out)
}

pub fn zeMemFree(_: Handle<Context>, address: usize) -> Result {
    memory::find(address).ok_or(INVALID)?.usage.expect_idle("freed");
    memory::remove(address)
}

pub fn zeMemFreeExt(context: Handle<Context>, desc: &ze_memory_free_ext_desc_t, address: usize) -> Result {
    require(!CONFIG.profile.old, UNSUPPORTED)?;
    let allocation = memory::find(address).ok_or(INVALID)?;
    match desc.freePolicy {
        ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE => memory::remove(address),
        ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE => {
            let users = schedule::ends_of(|command| {
                command.usages().any(|used| Arc::ptr_eq(used, &allocation.usage))
            });
            // On a lost device there is nothing to wait for, and the memory still has to go.
            users.iter().for_each(|end| _ = schedule::wait(end, u64::MAX));
            memory::remove(address)
        }
        _ => zeMemFree(context, address),
    }
}

pub fn zeMemGetAllocProperties(
    _: Handle<Context>,
    address: usize,
    out: &mut ze_memory_allocation_properties_t,
    device: Option<&mut ze_device_handle_t>,
) -> Result {
    let allocation = memory::find(address);
    if let Some(device) = device {
        *device =
            allocation.as_ref().and_then(|found| found.device).map_or(std::ptr::null_mut(), Handle::raw);
    }
    let Some(allocation) = allocation else { return give(&mut out.type_, ZE_MEMORY_TYPE_UNKNOWN) };
    let page = if allocation.kind == ZE_MEMORY_TYPE_HOST { PAGE } else { DEVICE_PAGE };
    (out.type_, out.id, out.pageSize) = (allocation.kind, allocation.id, page as u64);
    Ok(())
}

pub fn zeMemGetAddressRange(
    _: Handle<Context>,
    address: usize,
    base: Option<&mut *mut c_void>,
    size: Option<&mut usize>,
) -> Result {
    let allocation = memory::find(address).ok_or(ZE_RESULT_ERROR_ADDRESS_NOT_FOUND)?;
    base.into_iter().for_each(|base| *base = allocation.base as _);
    size.into_iter().for_each(|size| *size = allocation.size);
    Ok(())
}

pub fn zeContextMakeMemoryResident(
    _: Handle<Context>,
    device: Handle<Device>,
    address: usize,
    _size: usize,
) -> Result {
    memory::find(address).ok_or(INVALID)?.check_reachable(device.card.index)?;
    device.card.residency_calls.fetch_add(1, Relaxed);
    Ok(())
}

pub fn zeContextEvictMemory(_: Handle<Context>, _: Handle<Device>, address: usize, _size: usize) -> Result {
    require(memory::find(address).is_some(), INVALID)
}
