//! Event pools and events.

use super::prelude::*;
use crate::object::event::{Event, Kind, Pool};
use crate::object::shared_cells::SharedCells;

pub fn zeEventPoolCreate(
    _: Handle<Context>,
    desc: &ze_event_pool_desc_t,
    _device_count: u32,
    _: Array<ze_device_handle_t>,
    out: &mut ze_event_pool_handle_t,
) -> Result {
    require(desc.count != 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
    let counter =
        Chain::of(desc).find::<ze_event_pool_counter_based_exp_desc_t>().filter(|_| !CONFIG.profile.old);
    // The two kinds of list have the same bits in the pool's flags as in an event's.
    let counter_flags = counter.map(|counter| counter.flags);
    let count = desc.count as usize;
    let is_shared = desc.flags & ZE_EVENT_POOL_FLAG_IPC != 0;
    require(!is_shared || counter_flags.is_none(), UNSUPPORTED)?;
    let shared = is_shared.then(|| SharedCells::new(count)).transpose()?;
    create(out, Pool { flags: desc.flags, counter_flags, taken: vec![false; count].into(), shared })
}

pub fn zeEventPoolDestroy(pool: Handle<Pool>) -> Result {
    if pool.taken.lock().contains(&true) {
        Rule::DestroyedTooEarly.report("an event pool was destroyed before its events");
    }
    pool.destroy()
}

pub fn zeEventPoolGetFlags(pool: Handle<Pool>, flags: &mut ze_event_pool_flags_t) -> Result {
    give(flags, pool.flags)
}

pub fn zeEventCreate(pool: Handle<Pool>, desc: &ze_event_desc_t, out: &mut ze_event_handle_t) -> Result {
    if std::mem::replace(pool.taken.lock().get_mut(desc.index as usize).ok_or(INVALID)?, true) {
        return Rule::EventMisused
            .refuse(INVALID, format_args!("two events have index {} of a pool", desc.index));
    }
    let cell = || pool.shared.as_ref().map_or_else(Default::default, |cells| cells.cell(desc.index as usize));
    let kind = pool.counter_flags.map_or_else(|| Kind::flag(cell()), |flags| Kind::counter(flags, None));
    let timestamps = ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP;
    create(out, Event::new(kind, pool.flags & timestamps != 0, desc.signal, Some((pool.share(), desc.index))))
}

fn counter_based(
    flags: ze_event_counter_based_flags_t,
    scope: ze_event_scope_flags_t,
    out: &mut ze_event_handle_t,
) -> Result {
    let timestamps =
        ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP | ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP;
    let (timestamps, is_shared) = (flags & timestamps != 0, flags & ZE_EVENT_COUNTER_BASED_FLAG_IPC != 0);
    require(!(timestamps && is_shared), INVALID)?;
    let shared = is_shared.then(|| SharedCells::new(SharedCells::PER_EVENT)).transpose()?;
    create(out, Event::new(Kind::counter(flags, shared), timestamps, scope, None))
}

pub fn zeEventCounterBasedCreate(
    _: Handle<Context>,
    _: Handle<Device>,
    desc: &ze_event_counter_based_desc_t,
    out: &mut ze_event_handle_t,
) -> Result {
    counter_based(desc.flags, desc.signal, out)
}

/// The extension's flags became the core's unchanged.
pub fn zexCounterBasedEventCreate2(
    _: Handle<Context>,
    _: Handle<Device>,
    desc: Option<&zex_counter_based_event_desc_t>,
    out: &mut ze_event_handle_t,
) -> Result {
    let default = (ZEX_COUNTER_BASED_EVENT_FLAG_HOST_VISIBLE, ZE_EVENT_SCOPE_FLAG_HOST);
    let (flags, scope) = desc.map_or(default, |desc| (desc.flags, desc.signalScope));
    counter_based(flags, scope, out)
}

pub fn zeEventGetCounterBasedFlags(
    event: Handle<Event>,
    flags: &mut ze_event_counter_based_flags_t,
) -> Result {
    give(flags, if let Kind::Counter(counter) = &event.kind { counter.flags } else { 0 })
}

pub fn zeEventDestroy(event: Handle<Event>) -> Result {
    Event::destroy(&event);
    event.destroy()
}

pub fn zeEventHostSignal(event: Handle<Event>) -> Result {
    event.host_signal()
}

pub fn zeEventHostReset(event: Handle<Event>) -> Result {
    event.host_reset()
}

pub fn zeEventHostSynchronize(event: Handle<Event>, timeout: u64) -> Result {
    event.synchronize(timeout)
}

pub fn zeEventQueryStatus(event: Handle<Event>) -> Result {
    event.query()
}

pub fn zeEventQueryKernelTimestamp(event: Handle<Event>, out: &mut ze_kernel_timestamp_result_t) -> Result {
    event.await_timestamps()?;
    give(out, event.recorded_stamps()?.get())
}
