//! Reserving addresses, and mapping physical memory to them.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;

use super::memory::{DEVICE_PAGE, back, take_import};
use super::prelude::*;
use crate::mapping::{Mapping, PAGE, READ_WRITE, Source};
use crate::object::device::Charge;
use crate::object::memory::{self, Allocation};
use crate::object::object;

/// From this size on, Intel's driver uses pages of this size.
const LARGE_PAGE: usize = 2 << 20;

pub struct Physical {
    /// Owns the pages, which are used through other addresses.
    pages: Mapping,
    source: Source,
    size: usize,
    /// `None` for the host's memory.
    device: Option<&'static Handle<Device>>,
    _charge: Option<Charge>,
    /// Closed with the memory, as by Intel's driver.
    _imported: Option<OwnedFd>,
}
object!(Physical, _ze_physical_mem_handle_t, PhysicalMemory);

/// Physical memory behind part of a reservation. Dropping it leaves the addresses reserved.
struct Window {
    reservation: Arc<Mapping>,
    start: usize,
    size: usize,
    source: Source,
    _physical: Arc<Physical>,
}

impl Window {
    fn allow(&self, access: ze_memory_access_attribute_t) -> Result {
        let protection = match access {
            ZE_MEMORY_ACCESS_ATTRIBUTE_NONE => libc::PROT_NONE,
            ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY => libc::PROT_READ,
            ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE => READ_WRITE,
            _ => return Err(ZE_RESULT_ERROR_INVALID_ENUMERATION),
        };
        self.reservation.map(self.start, self.size, Some(&self.source), protection)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // If this fails the old pages stay visible, which harms nobody.
        let _ = self.reservation.map(self.start, self.size, None, libc::PROT_NONE);
    }
}

struct Reservation {
    addresses: Arc<Mapping>,
    size: usize,
    /// By address.
    windows: BTreeMap<usize, (Arc<Window>, ze_memory_access_attribute_t)>,
}

impl Reservation {
    /// The addresses of the windows that a range touches.
    fn overlapping(&self, address: usize, size: usize) -> Vec<usize> {
        let before_end = self.windows.range(..address + size).rev();
        before_end
            .take_while(|(base, (window, _))| *base + window.size > address)
            .map(|(&base, _)| base)
            .collect()
    }

    fn unmap(&mut self, address: usize, size: usize) -> Result {
        let bases = self.overlapping(address, size);
        let is_whole = |base: &usize| *base >= address && base + self.windows[base].0.size <= address + size;
        require(bases.iter().all(is_whole), INVALID)?;
        bases.into_iter().try_for_each(|base| {
            self.windows.remove(&base);
            memory::free(base, "unmapped")
        })
    }
}

static RESERVATIONS: Mutex<BTreeMap<usize, Reservation>> = Mutex::new(BTreeMap::new());

/// Acts on the reservation that holds a whole range.
fn within(address: usize, size: usize, act: impl FnOnce(&mut Reservation) -> Result) -> Result {
    require(size != 0, ZE_RESULT_ERROR_UNSUPPORTED_SIZE)?;
    let mut reservations = RESERVATIONS.lock();
    let (base, reservation) = reservations.range_mut(..=address).next_back().ok_or(INVALID)?;
    require((address - base).checked_add(size).is_some_and(|end| end <= reservation.size), INVALID)?;
    act(reservation)
}

fn page_size(size: usize) -> usize {
    if size >= LARGE_PAGE { LARGE_PAGE } else { DEVICE_PAGE }
}

fn require_pages(size: usize) -> Result {
    require(size != 0 && size.is_multiple_of(DEVICE_PAGE), ZE_RESULT_ERROR_UNSUPPORTED_SIZE)
}

pub fn zeVirtualMemQueryPageSize(
    _: Handle<Context>,
    _: Handle<Device>,
    size: usize,
    page: &mut usize,
) -> Result {
    give(page, page_size(size))
}

pub fn zeVirtualMemReserve(_: Handle<Context>, hint: usize, size: usize, out: &mut *mut c_void) -> Result {
    require_pages(size)?;
    let addresses = Arc::new(Mapping::reserve(hint, size, page_size(size))?);
    *out = addresses.address() as _;
    RESERVATIONS
        .lock()
        .insert(addresses.address(), Reservation { addresses, size, windows: BTreeMap::new() });
    Ok(())
}

pub fn zeVirtualMemFree(_: Handle<Context>, address: usize, size: usize) -> Result {
    let mut reservations = RESERVATIONS.lock();
    reservations.get_mut(&address).filter(|found| found.size == size).ok_or(INVALID)?.unmap(address, size)?;
    reservations.remove(&address);
    Ok(())
}

pub fn zePhysicalMemCreate(
    _: Handle<Context>,
    device: Handle<Device>,
    desc: &mut ze_physical_mem_desc_t,
    out: &mut ze_physical_mem_handle_t,
) -> Result {
    require_pages(desc.size)?;
    require(
        desc.size < LARGE_PAGE || desc.size.is_multiple_of(LARGE_PAGE),
        ZE_RESULT_ERROR_UNSUPPORTED_SIZE,
    )?;
    let device = (desc.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST == 0).then(|| device.handle());
    let charge = device.map(|device| device.card.charge(desc.size)).transpose()?;
    let (pages, source) = back(Chain::of(desc), desc.size, PAGE)?;
    let source = source.map_or_else(|| Source::new(desc.size), Ok)?;
    let _imported = take_import(Chain::of(desc));
    create(out, Physical { pages, source, size: desc.size, device, _charge: charge, _imported })
}

pub fn zePhysicalMemGetProperties(
    _: Handle<Context>,
    physical: Handle<Physical>,
    out: &mut ze_physical_mem_properties_t,
) -> Result {
    if Chain::of(out).find::<ze_external_memory_export_fd_t>().is_some() {
        require(physical.source.offset == 0, INVALID)?;
        // As with Intel's driver, the descriptor stays the memory's own.
        let fd = physical.source.file.as_raw_fd();
        Chain::of(out).answer(|export: &mut ze_external_memory_export_fd_t| export.fd = fd);
    }
    (out.id, out.size) = (physical.pages.address() as u64, physical.size as u64);
    Ok(())
}

pub fn zePhysicalMemDestroy(_: Handle<Context>, physical: Handle<Physical>) -> Result {
    physical.destroy()
}

pub fn zeVirtualMemMap(
    _: Handle<Context>,
    address: usize,
    size: usize,
    physical: Handle<Physical>,
    offset: usize,
    access: ze_memory_access_attribute_t,
) -> Result {
    require((address | size | offset).is_multiple_of(DEVICE_PAGE), ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT)?;
    require(offset.checked_add(size).is_some_and(|end| end <= physical.size), INVALID)?;
    within(address, size, |reservation| {
        require(reservation.overlapping(address, size).is_empty(), INVALID)?;
        let start = address - reservation.addresses.address();
        let source = Source { offset: physical.source.offset + offset as u64, ..physical.source.clone() };
        let window = Window {
            reservation: reservation.addresses.clone(),
            start,
            size,
            source,
            _physical: physical.share(),
        };
        window.allow(access)?;
        let kind = if physical.device.is_some() { ZE_MEMORY_TYPE_DEVICE } else { ZE_MEMORY_TYPE_HOST };
        let allocation = Allocation::new(address, size, kind, physical.device.map(|device| &**device));
        let window = Arc::new(window);
        Allocation { is_window: true, source: Some(window.source.clone()), ..allocation }
            .register(window.clone());
        reservation.windows.insert(address, (window, access));
        Ok(())
    })
}

pub fn zeVirtualMemUnmap(_: Handle<Context>, address: usize, size: usize) -> Result {
    within(address, size, |reservation| reservation.unmap(address, size))
}

pub fn zeVirtualMemSetAccessAttribute(
    _: Handle<Context>,
    address: usize,
    size: usize,
    access: ze_memory_access_attribute_t,
) -> Result {
    within(address, size, |reservation| {
        let bases = reservation.overlapping(address, size);
        let mut touched = reservation.windows.iter_mut().filter(|(base, _)| bases.contains(base));
        touched.try_for_each(|(_, (window, current))| window.allow(access).map(|()| *current = access))
    })
}

pub fn zeVirtualMemGetAccessAttribute(
    _: Handle<Context>,
    address: usize,
    size: usize,
    access: &mut ze_memory_access_attribute_t,
    alike: &mut usize,
) -> Result {
    within(address, size, |reservation| {
        (*access, *alike) = match reservation.overlapping(address, 1)[..] {
            [base] => {
                let (window, access) = &reservation.windows[&base];
                (*access, size.min(base + window.size - address))
            }
            _ => {
                let next = reservation.windows.range(address..).next();
                (ZE_MEMORY_ACCESS_ATTRIBUTE_NONE, next.map_or(size, |(base, _)| size.min(base - address)))
            }
        };
        Ok(())
    })
}
