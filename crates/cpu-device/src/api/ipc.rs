//! Sharing memory and events with other processes.

use std::os::fd::{FromRawFd, OwnedFd};

use super::prelude::*;
use crate::mapping::Mapping;
use crate::object::event::{Event, Kind, Pool};
use crate::object::memory::{self, Allocation};
use crate::object::shared_cells::SharedCells;
use crate::share::{IpcBytes, Purpose, Shared, Ticket, replaced_descriptor};

pub fn zeMemGetIpcHandle(_: Handle<Context>, address: usize, out: &mut ze_ipc_mem_handle_t) -> Result {
    let allocation =
        memory::find(address).filter(|found| found.kind != ZE_MEMORY_TYPE_SHARED).ok_or(INVALID)?;
    let source = allocation.source.clone().ok_or(INVALID)?;
    let handle = Shared { source, size: allocation.size, detail: allocation.kind }.encode(Purpose::Memory)?;
    let mut ticket = allocation.ticket.lock();
    let known = ticket.take().map_or_else(|| Ticket::new(handle), Ok)?;
    give(&mut out.data, ticket.insert(known).handle)
}

/// A handle's descriptor is closed with its allocation.
pub fn zeMemPutIpcHandle(_: Handle<Context>, _: ze_ipc_mem_handle_t) -> Result {
    Ok(())
}

pub fn zeMemOpenIpcHandle(
    _: Handle<Context>,
    device: Handle<Device>,
    handle: ze_ipc_mem_handle_t,
    _: ze_ipc_memory_flags_t,
    out: &mut *mut c_void,
) -> Result {
    let Shared { source, size, detail } = Shared::decode(&handle.data, Purpose::Memory)?;
    let mapping = Mapping::of(&source, size, super::memory::DEVICE_PAGE)?;
    let device = Some(&*device).filter(|_| detail == ZE_MEMORY_TYPE_DEVICE);
    *out = mapping.address() as _;
    Allocation { source: Some(source), ..Allocation::new(mapping.address(), size, detail, device) }
        .register(mapping);
    // Intel's driver has closed that of host memory since build 37435.
    if let Some(fd) = replaced_descriptor(&handle.data).filter(|_| device.is_none() && !CONFIG.profile.old) {
        // SAFETY: the caller gives it up with this call.
        drop(unsafe { OwnedFd::from_raw_fd(fd) });
    }
    Ok(())
}

pub fn zeMemCloseIpcHandle(context: Handle<Context>, address: usize) -> Result {
    super::zeMemFree(context, address)
}

pub fn zeEventPoolGetIpcHandle(pool: Handle<Pool>, out: &mut ze_ipc_event_pool_handle_t) -> Result {
    give(&mut out.data, pool.shared.as_ref().ok_or(INVALID)?.export(Purpose::EventPool, pool.flags)?)
}

pub fn zeEventPoolPutIpcHandle(_: Handle<Context>, _: ze_ipc_event_pool_handle_t) -> Result {
    Ok(())
}

pub fn zeEventPoolOpenIpcHandle(
    _: Handle<Context>,
    handle: ze_ipc_event_pool_handle_t,
    out: &mut ze_event_pool_handle_t,
) -> Result {
    let (cells, flags) = SharedCells::import(&handle.data, Purpose::EventPool)?;
    let taken = vec![false; cells.count()].into();
    create(out, Pool { flags, counter_flags: None, taken, shared: Some(cells) })
}

pub fn zeEventPoolCloseIpcHandle(pool: Handle<Pool>) -> Result {
    super::zeEventPoolDestroy(pool)
}

fn export_event(event: &Event) -> Result<IpcBytes> {
    let Kind::Counter(counter) = &event.kind else { return Err(INVALID) };
    counter.shared.as_ref().ok_or(INVALID)?.export(Purpose::Event, counter.flags)
}

fn import_event(bytes: &IpcBytes, out: &mut ze_event_handle_t) -> Result {
    let (cells, flags) = SharedCells::import(bytes, Purpose::Event)?;
    require(cells.count() == SharedCells::PER_EVENT, INVALID)?;
    create(out, Event::new(Kind::counter(flags, Some(cells)), false, 0, None))
}

pub fn zeEventCounterBasedGetIpcHandle(
    event: Handle<Event>,
    out: &mut ze_ipc_event_counter_based_handle_t,
) -> Result {
    give(&mut out.data, export_event(&event)?)
}

pub fn zeEventCounterBasedOpenIpcHandle(
    _: Handle<Context>,
    handle: ze_ipc_event_counter_based_handle_t,
    out: &mut ze_event_handle_t,
) -> Result {
    import_event(&handle.data, out)
}

pub fn zeEventCounterBasedCloseIpcHandle(event: Handle<Event>) -> Result {
    super::zeEventDestroy(event)
}

pub fn zexCounterBasedEventGetIpcHandle(
    event: Handle<Event>,
    out: &mut zex_ipc_counter_based_event_handle_t,
) -> Result {
    give(&mut out.data, export_event(&event)?)
}

pub fn zexCounterBasedEventOpenIpcHandle(
    _: Handle<Context>,
    handle: zex_ipc_counter_based_event_handle_t,
    out: &mut ze_event_handle_t,
) -> Result {
    import_event(&handle.data, out)
}

pub fn zexCounterBasedEventCloseIpcHandle(event: Handle<Event>) -> Result {
    super::zeEventDestroy(event)
}
