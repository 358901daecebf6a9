//! Events. A handle is the engine's own event, whose first word is the dispatch table and whose label holds
//! what UR knows of it: its context, its queue and its kind of command.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use event_pool::{Event, Moment, Timeline, WaitMode};
use level_zero::EventOptions;
use ur_sys::*;

use super::{Context, Target, usm};
use crate::abi::{Handle, unknown_query};
use crate::error::{Result, ensure, error};

/// Marks a captured event in its label's context. No context's address has this bit, so the one comparison in
/// [`belongs`] finds both captured events and those of other contexts.
const CAPTURED: usize = 1;

/// The address of the event's context.
pub fn context_of(event: &Event) -> usize {
    event.label().context.load(Relaxed) & !CAPTURED
}

/// Whether the event is of `context`, and is not captured.
#[inline]
pub fn belongs(event: &Event, context: &Handle<Context>) -> bool {
    event.label().context.load(Relaxed) == context.raw().addr()
}

/// Marks an event as standing for a place in a graph, and not for work that runs.
pub fn mark_captured(event: &Event) {
    event.label().context.fetch_or(CAPTURED, Relaxed);
}

#[inline]
pub fn is_captured(event: &Event) -> bool {
    event.label().context.load(Relaxed) & CAPTURED != 0
}

#[inline]
pub fn check_not_captured(event: &Event) -> Result<()> {
    ensure!(
        !is_captured(event),
        GRAPH_INTERNAL_EVENT,
        "an event that was made or signalled during a capture only orders its graph"
    );
    Ok(())
}

/// Checks the wait list of a command of `context`. `on_captured` is called for each captured event.
#[inline(always)]
pub fn check_waits(
    waits: &[Event],
    context: &Handle<Context>,
    on_captured: impl Fn(&Event) -> Result<()>,
) -> Result<()> {
    let all_belong = match waits {
        [] => true,
        // Most lists have one event, which then needs no loop.
        [only] => belongs(only, context),
        _ => waits.iter().all(|event| belongs(event, context)),
    };
    if all_belong { Ok(()) } else { check_mixed_waits(waits, context, on_captured) }
}

#[cold]
#[inline(never)]
fn check_mixed_waits(
    waits: &[Event],
    context: &Handle<Context>,
    on_captured: impl Fn(&Event) -> Result<()>,
) -> Result<()> {
    let own = |event: &Event| context_of(event) == context.raw().addr();
    // The specification forbids events of other contexts, but Intel's adapters take them.
    let driver = context.native.driver;
    let usable = |event: &Event| {
        check_not_captured(event).is_ok()
            && event.device().is_none_or(|device| ptr::eq(device.driver, driver))
    };
    ensure!(
        waits.iter().all(|event| own(event) || usable(event)),
        INVALID_EVENT_WAIT_LIST,
        "phEventWaitList has an event of another platform, or of another context's graph"
    );
    let others = waits.iter().filter(|event| !own(event));
    others.filter_map(Event::timeline).for_each(Timeline::note_awaited_elsewhere);
    waits.iter().filter(|event| own(event) && !belongs(event, context)).try_for_each(on_captured)
}

/// Gives the caller an event that no command of ours made.
pub fn publish(event: Event, context: &Handle<Context>) -> ur_event_handle_t {
    publish_as(UR_COMMAND_EVENTS_WAIT_WITH_BARRIER, event, context)
}

/// Gives the caller the event of a command that is on no queue.
pub fn publish_as(kind: ur_command_t, event: Event, context: &Handle<Context>) -> ur_event_handle_t {
    event.label().context.store(context.raw().expose_provenance(), Relaxed);
    event.label().command.store(kind, Relaxed);
    event.into_raw().cast()
}

/// A new event that is complete already.
pub fn completed(context: &Context) -> Result<Event> {
    let events = context.engine.events();
    let native = events.native(false)?;
    native.signal()?;
    Ok(events.foreign(native))
}

/// A new event that barriers can signal again and again.
pub fn reusable(Target { context, device }: Target, options: EventOptions) -> Result<Event> {
    let (device, EventOptions { timed, shared }) = (device.native, options);
    device.capabilities.counter_events.map_err(|why| error!(UNSUPPORTED_FEATURE, "{why}"))?;
    ensure!(!(timed && shared), INVALID_VALUE, "pEventDesc asks for both profiling and IPC");
    ensure!(
        !shared || level_zero::Event::can_share(device),
        UNSUPPORTED_FEATURE,
        "the driver cannot share events"
    );
    let event = context.engine.events().reusable(device, options)?;
    if shared {
        // The driver refuses a wait for an event that was never signalled. Another process cannot know
        // whether this one has been, so it is signalled once now.
        let queue = queue::Queue::new(&context.engine, device, Default::default())?;
        queue.barrier(&[], queue::Signal::Reusable(&event))?;
        queue.finish(WaitMode::Configured)?;
    }
    Ok(event)
}

/// Gives up one of the caller's references.
#[inline(always)]
pub fn release(event: Event) {
    // The caller may destroy an adopted event's pool next, so the queues must stop holding the event.
    if event.timeline().is_none() && event.native().was_given() {
        queue::Engine::release_event(event);
    }
}

#[inline]
pub fn wait_for_all(events: &[Event]) -> Result<()> {
    // All are sent before any is waited for, so that they run side by side.
    events.iter().skip(1).try_for_each(Event::flush)?;
    for event in events {
        check_not_captured(event)?;
        event.wait_in(WaitMode::low_power_if(event.label().low_power.load(Relaxed)))?;
    }
    usm::reclaim_in(|context| events.iter().any(|event| context_of(event) == context));
    Ok(())
}

#[inline]
pub fn status(event: &Event) -> Result<ur_event_status_t> {
    check_not_captured(event)?;
    Ok(if event.is_complete()? { UR_EVENT_STATUS_COMPLETE } else { UR_EVENT_STATUS_SUBMITTED })
}

#[inline]
pub fn time(event: &Event, name: ur_profiling_info_t) -> Result<u64> {
    let moment = match name {
        UR_PROFILING_INFO_COMMAND_QUEUED => Moment::Queued,
        UR_PROFILING_INFO_COMMAND_SUBMIT => Moment::Submitted,
        UR_PROFILING_INFO_COMMAND_START => Moment::Started,
        UR_PROFILING_INFO_COMMAND_END | UR_PROFILING_INFO_COMMAND_COMPLETE => Moment::Ended,
        _ => return Err(unknown_query(name)),
    };
    // A profiling tag has one time, which is when the device reached it.
    let is_tag = event.label().command.load(Relaxed) == UR_COMMAND_TIMESTAMP_RECORDING_EXP;
    let moment = if is_tag { Moment::Ended } else { moment };
    // A captured reusable event would have the times of an earlier signal.
    let time =
        if is_captured(event) { None } else { event.timer().as_ref().unwrap_or(event).time(moment)? };
    time.ok_or_else(|| error!(PROFILING_INFO_NOT_AVAILABLE, "hEvent was made without profiling"))
}
