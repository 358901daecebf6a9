//! Appending synchronization, copies, fills and host functions.

use super::prelude::*;
use crate::config::Defect;
use crate::counters::{self, Work};
use crate::object::command::{Action, Command, Rows};
use crate::object::event::Event;
use crate::object::list::{Events, List};
use crate::object::memory;
use crate::object::staging::{self, Staged};
use crate::onemkl;
use crate::schedule::Order;

pub fn zeCommandListAppendBarrier(list: Handle<List>, signal: Signal, count: u32, waits: Waits) -> Result {
    // With a wait list, the specification makes a barrier wait for those events alone.
    let order = if count == 0 { Order::STRICT } else { Order::BEFORE };
    list.append_marker(order, Events::new(signal, count, waits))
}

pub fn zeCommandListAppendMemoryRangesBarrier(
    list: Handle<List>,
    _range_count: u32,
    _: Array<usize>,
    _: Array<*const c_void>,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    list.append_marker(Order::STRICT, Events::new(signal, count, waits))
}

pub fn zeCommandListAppendWaitOnEvents(list: Handle<List>, count: u32, waits: Waits) -> Result {
    list.append_marker(Order::BEFORE, Events::new(None, count, waits))
}

pub fn zeCommandListAppendSignalEvent(list: Handle<List>, event: Handle<Event>) -> Result {
    let order = if event.write_stalls() { Order::AFTER } else { Order::FREE };
    list.append_marker(order, Events::only(Some(event)))
}

pub fn zeCommandListAppendEventReset(list: Handle<List>, event: Handle<Event>) -> Result {
    let order = if event.write_stalls() { Order::STRICT } else { Order::BEFORE };
    list.append(order, &Events::only(None), |command| {
        command.uses.push(event.flag(INVALID, "appended reset")?.usage());
        give(&mut command.action, Action::Reset(event.share()))
    })
}

/// Notes that `command` touches a range of memory.
fn touch(command: &mut Command, address: usize, size: usize) -> Result {
    command.operands.extend(memory::access(address, size, command.card)?);
    Ok(())
}

/// Like [`touch`], for a range at `offset` from `base`, and gives its address. The check starts at `base`,
/// since an offset that leaves the allocation would otherwise pass for ordinary memory.
fn touch_at(command: &mut Command, base: usize, offset: usize, size: usize) -> Result<usize> {
    touch(command, base, offset.saturating_add(size))?;
    base.checked_add(offset).ok_or(INVALID)
}

pub fn zeCommandListAppendWriteGlobalTimestamp(
    list: Handle<List>,
    to: usize,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    list.append(Order::AFTER, &Events::new(signal, count, waits), |command| {
        touch(command, to, size_of::<u64>())?;
        give(&mut command.action, Action::WriteClock { to })
    })
}

pub fn zeCommandListAppendQueryKernelTimestamps(
    list: Handle<List>,
    event_count: u32,
    events: Array<ze_event_handle_t>,
    to: usize,
    offsets: Array<usize>,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    let size = size_of::<ze_kernel_timestamp_result_t>();
    let events = events.read(event_count as usize)?;
    let offsets = offsets.read(if offsets.is_null() { 0 } else { events.len() })?;
    list.append(Order::FREE, &Events::new(signal, count, waits), |command| {
        let place = |(index, &event)| {
            let to = touch_at(command, to, offsets.get(index).copied().unwrap_or(index * size), size)?;
            Ok((Handle::<Event>::check(event)?.recorded_stamps()?, to))
        };
        let places = events.iter().enumerate().map(place).collect::<Result<_>>()?;
        give(&mut command.action, Action::WriteStamps(places))
    })
}

pub(super) fn copy(command: &mut Command, to: Rows, from: Rows, extent: [usize; 3]) -> Result {
    touch(command, to.start, to.span(extent))?;
    touch(command, from.start, from.span(extent))?;
    give(&mut command.action, Action::Copy { to, from, extent })
}

pub fn zeCommandListAppendMemoryCopy(
    list: Handle<List>,
    to: usize,
    from: usize,
    size: usize,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    let may_stage = (count == 0 || CONFIG.has(Defect::Staging)) && list.queue().is_ok();
    let describe = move |command: &mut Command| {
        copy(command, Rows::single(to), Rows::single(from), [size, 1, 1])?;
        let Some(staged) = may_stage.then(|| staging::choose(to, from, size)).flatten() else {
            return Ok(());
        };
        counters::STAGED_COPIES.add(1);
        match staged {
            Staged::Download => give(&mut command.blocks, true),
            Staged::Upload => {
                // SAFETY: it is this call's source, which has `size` bytes.
                let bytes = unsafe { Array::field(from as *const u8) }.read(size)?.to_vec();
                give(&mut command.action, Action::Upload { to, bytes })
            }
        }
    };
    onemkl::redirect_new_libraries();
    list.append_work(Work::Copy, Events::new(signal, count, waits), describe)
}

pub fn zeCommandListAppendMemoryCopyFromContext(
    list: Handle<List>,
    to: usize,
    _: Handle<Context>,
    from: usize,
    size: usize,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    zeCommandListAppendMemoryCopy(list, to, from, size, signal, count, waits)
}

pub fn zeCommandListAppendMemoryCopyRegion(
    list: Handle<List>,
    to: usize,
    to_region: &ze_copy_region_t,
    to_pitch: u32,
    to_slice_pitch: u32,
    from: usize,
    from_region: &ze_copy_region_t,
    from_pitch: u32,
    from_slice_pitch: u32,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    // A depth of 0 stands for a copy in two dimensions, which ignores the slice pitch.
    let extent =
        |region: &ze_copy_region_t| [region.width, region.height, region.depth.max(1)].map(|n| n as usize);
    let rows =
        |command: &mut Command, base, region: &ze_copy_region_t, pitch: u32, slice_pitch: u32| -> Result<_> {
            let (pitch, slice_pitch) =
                (pitch as usize, if region.depth == 0 { 0 } else { slice_pitch as usize });
            let [x, y, z] = [region.originX, region.originY, region.originZ].map(|origin| origin as usize);
            let whole = Rows { start: base, pitch, slice_pitch };
            let (offset, size) = (whole.span([x, y + 1, z + 1]), whole.span(extent(region)));
            Ok(Rows { start: touch_at(command, base, offset, size)?, ..whole })
        };
    require(to != 0 && from != 0, ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
    require(extent(to_region) == extent(from_region), INVALID)?;
    list.append_work(Work::Copy, Events::new(signal, count, waits), |command| {
        let to = rows(command, to, to_region, to_pitch, to_slice_pitch)?;
        let from = rows(command, from, from_region, from_pitch, from_slice_pitch)?;
        give(&mut command.action, Action::Copy { to, from, extent: extent(to_region) })
    })
}

pub fn zeCommandListAppendMemoryFill(
    list: Handle<List>,
    to: usize,
    pattern: Array<u8>,
    pattern_size: usize,
    size: usize,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    if !pattern_size.is_power_of_two()
        || list.is_copy_only() && pattern_size > CONFIG.profile.copy_engine_pattern
    {
        let detail = format!("this engine cannot fill with a pattern of {pattern_size} bytes");
        return Rule::FillPattern.refuse(ZE_RESULT_ERROR_INVALID_SIZE, detail);
    }
    if (to | size) & (pattern_size - 1) != 0 {
        Rule::FillPattern
            .report(format_args!("{size} bytes at {to:#x} are not aligned to a pattern of {pattern_size}"));
    }
    list.append_work(Work::Fill, Events::new(signal, count, waits), |command| {
        require(memory::is_known(to), INVALID)?;
        touch(command, to, size)?;
        give(&mut command.action, Action::Fill { to, size, pattern: pattern.read(pattern_size)?.into() })
    })
}

/// A hint, which moves nothing.
pub fn zeCommandListAppendMemoryPrefetch(_: Handle<List>, address: usize, _size: usize) -> Result {
    require(memory::find(address).is_some(), INVALID)
}

pub fn zeCommandListAppendMemAdvise(
    list: Handle<List>,
    _: Handle<Device>,
    address: usize,
    size: usize,
    _: ze_memory_advice_t,
) -> Result {
    zeCommandListAppendMemoryPrefetch(list, address, size)
}

pub fn zeCommandListAppendHostFunction(
    list: Handle<List>,
    function: ze_host_function_callback_t,
    data: usize,
    _: Chain,
    signal: Signal,
    count: u32,
    waits: Waits,
) -> Result {
    let function = function.ok_or(ZE_RESULT_ERROR_INVALID_NULL_POINTER)?;
    // The engine stops until the host has run the function.
    list.append(Order::BEFORE, &Events::new(signal, count, waits), |command| {
        give(&mut command.action, Action::Call { function, data })
    })
}
