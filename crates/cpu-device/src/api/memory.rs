//! Allocating and freeing memory.

use std::fs::File;
use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use crate::mapping::{Mapping, PAGE, Source};
use crate::object::command::Command;
use crate::object::memory::{self, Allocation};
use crate::{onemkl, schedule};

/// The page size of a GPU's own memory. Intel's driver aligns to it all that it does not pool.
pub(super) const DEVICE_PAGE: usize = 64 << 10;

/// Either kind of descriptor is a file of memory here.
pub(super) const EXTERNAL_TYPES: ze_external_memory_type_flags_t =
    ZE_EXTERNAL_MEMORY_TYPE_FLAG_OPAQUE_FD | ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF;

fn allocate(
    kind: ze_memory_type_t,
    device: Option<&Device>,
    chain: Chain,
    size: usize,
    alignment: usize,
    out: &mut *mut c_void,
) -> Result {
    onemkl::redirect_new_libraries();
    let relaxed = chain.find::<ze_relaxed_allocation_limits_exp_desc_t>().is_some()
        || chain.find::<ze_relaxed_allocation_limits_ext_desc_t>().is_some();
    let fits = relaxed || size as u64 <= CONFIG.profile.allocation_limit;
    require(size != 0 && fits, ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
    require(alignment == 0 || alignment.is_power_of_two(), ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT)?;
    let charge = device.map(|device| device.card.charge(size)).transpose()?;
    let alignment = alignment.max(if size >= DEVICE_PAGE { DEVICE_PAGE } else { PAGE });
    let (mapping, source) = back(chain, size, alignment)?;
    *out = mapping.address() as _;
    let allocation = Allocation::new(mapping.address(), size, kind, device);
    Allocation { source, ..allocation }.register((mapping, charge));
    // Intel's driver has closed it since build 37833.
    if !CONFIG.profile.old {
        drop(take_import(chain));
    }
    Ok(())
}

/// Takes over the descriptor that [`back`] has imported from `chain`, if any.
pub(super) fn take_import(chain: Chain) -> Option<OwnedFd> {
    // SAFETY: it was found open, and a caller gives it up with a call that succeeds.
    chain.find::<ze_external_memory_import_fd_t>().map(|import| unsafe { OwnedFd::from_raw_fd(import.fd) })
}

/// New pages, or those that `chain` imports, and the file behind them if they have one.
pub(super) fn back(chain: Chain, size: usize, alignment: usize) -> Result<(Mapping, Option<Source>)> {
    Ok(match own_file(chain, size)? {
        Some(source) => (Mapping::of(&source, size, alignment)?, Some(source)),
        None => {
            let pages = Mapping::allocate(size, alignment)?;
            let source = pages.source();
            (pages, source)
        }
    })
}

/// The file behind an allocation that is imported, or is to be exported.
fn own_file(chain: Chain, size: usize) -> Result<Option<Source>> {
    let check = |flags| require(flags & EXTERNAL_TYPES != 0, ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION);
    if let Some(import) = chain.find::<ze_external_memory_import_fd_t>() {
        check(import.flags)?;
        require(import.fd >= 0, INVALID)?;
        // SAFETY: the descriptor is the caller's and stays open for this call; a closed one gives an error.
        let file = File::from(
            unsafe { BorrowedFd::borrow_raw(import.fd) }.try_clone_to_owned().map_err(|_| INVALID)?,
        );
        require(file.metadata().is_ok_and(|about| about.len() >= size as u64), INVALID)?;
        return Ok(Some(Source { file: Arc::new(file), offset: 0 }));
    }
    let Some(export) = chain.find::<ze_external_memory_export_desc_t>() else { return Ok(None) };
    check(export.flags)?;
    Source::new(size.checked_next_multiple_of(PAGE).ok_or(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)?).map(Some)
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

/// The end of a range of the program's own memory.
fn end_of(address: usize, size: usize) -> Result<usize> {
    address.checked_add(size).filter(|_| address != 0 && size != 0).ok_or(INVALID)
}

pub fn zeMemAllocHost(
    _: Handle<Context>,
    desc: &ze_host_mem_alloc_desc_t,
    size: usize,
    alignment: usize,
    out: &mut *mut c_void,
) -> Result {
    let Some(own) = Chain::of(desc).find::<ze_external_memmap_sysmem_ext_desc_t>() else {
        return allocate(ZE_MEMORY_TYPE_HOST, None, Chain::of(desc), size, alignment, out);
    };
    let (address, size) = (own.pSystemMemory as usize, own.size as usize);
    end_of(address, size)?;
    require((address | size) % PAGE == 0 && memory::find(address).is_none(), INVALID)?;
    Allocation::new(address, size, ZE_MEMORY_TYPE_HOST, None).register(());
    give(out, own.pSystemMemory)
}

/// The allocation that begins at `address`, unless it is mapped physical memory, which has to be unmapped.
fn freeable(address: usize) -> Result<Arc<Allocation>> {
    memory::find(address).filter(|found| found.base == address && !found.is_window).ok_or(INVALID)
}

pub fn zeMemFree(_: Handle<Context>, address: usize) -> Result {
    freeable(address)?;
    memory::free(address, "freed")
}

pub fn zeMemFreeExt(context: Handle<Context>, desc: &ze_memory_free_ext_desc_t, address: usize) -> Result {
    require(!CONFIG.profile.old, UNSUPPORTED)?;
    let allocation = freeable(address)?;
    match desc.freePolicy {
        ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE => memory::remove(address),
        ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE => {
            let users = schedule::ends_of(|command: &Command| {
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
    let mut unwanted = std::ptr::null_mut();
    let device = device.unwrap_or(&mut unwanted);
    let Some(allocation) = memory::find(address) else {
        (out.type_, *device) = (ZE_MEMORY_TYPE_UNKNOWN, std::ptr::null_mut());
        return Ok(());
    };
    if Chain::of(out).find::<ze_external_memory_export_fd_t>().is_some() {
        // Only an allocation with a file to itself starts at the file's beginning.
        let source = allocation.source.as_ref().filter(|source| source.offset == 0).ok_or(INVALID)?;
        let copy = source.file.try_clone().map_err(|_| ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)?;
        // The caller gets a descriptor of its own, so that closing it harms nothing here.
        Chain::of(out).answer(|export: &mut ze_external_memory_export_fd_t| export.fd = copy.into_raw_fd());
    }
    let page = if allocation.kind == ZE_MEMORY_TYPE_HOST { PAGE } else { DEVICE_PAGE };
    (out.type_, out.id, out.pageSize) = (allocation.kind, allocation.id, page as u64);
    give(device, allocation.device.map_or(std::ptr::null_mut(), Handle::raw))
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
    require(memory::is_known(address), INVALID)?;
    if let Some(allocation) = memory::find(address) {
        allocation.check_reachable(device.card.index)?;
        allocation.resident.fetch_or(1 << device.card.index, Relaxed);
    }
    device.card.residency_calls.fetch_add(1, Relaxed);
    Ok(())
}

pub fn zeContextEvictMemory(
    _: Handle<Context>,
    device: Handle<Device>,
    address: usize,
    _size: usize,
) -> Result {
    if let Some(allocation) = memory::find(address) {
        allocation.resident.fetch_and(!(1 << device.card.index), Relaxed);
    }
    require(memory::is_known(address), INVALID)
}

pub fn zexDriverImportExternalPointer(_: Handle<Driver>, address: usize, size: usize) -> Result {
    let end = end_of(address, size)?;
    let mut imports = memory::IMPORTS.write();
    match imports.range(..end).next_back() {
        Some((&base, &known)) if base <= address && end <= base + known => Ok(()),
        Some((&base, &known)) if base + known > address => Err(ZE_RESULT_ERROR_OVERLAPPING_REGIONS),
        _ => give(imports.entry(address).or_default(), size),
    }
}

pub fn zexDriverReleaseImportedPointer(_: Handle<Driver>, address: usize) -> Result {
    let base = memory::import_holding(address).ok_or(INVALID)?;
    require(memory::IMPORTS.write().remove(&base).is_some(), INVALID)
}

pub fn zexDriverGetHostPointerBaseAddress(
    _: Handle<Driver>,
    address: usize,
    base: &mut *mut c_void,
) -> Result {
    give(base, memory::import_holding(address).ok_or(INVALID)? as _)
}
