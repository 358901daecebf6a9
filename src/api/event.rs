//! Events. A handle is the engine's own event, whose word 0 is the dispatch table.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

use event_pool::{Event, Moment, Timeline, WaitMode};
use level_zero::{EventOptions, Ownership};
use ur_sys::*;

use super::argument::{check_flags, input, output};
use super::reply::{Reply, unknown_query};
use crate::abi::{Handle, Object, entry};
use crate::error::{Result, ensure, error, null_handle, null_pointer};
use crate::object::{Context, Device};

/// Programs wait for a handful of events, or at a large join for some thousands.
const MAX_WAIT_LIST: u32 = 1 << 20;
/// A bit that no context's address has. In a label it makes the usual check of the context fail, so that
/// captured events cost other wait lists nothing.
const CAPTURED: usize = 1;

/// # Safety
/// `handle` is null or an event that stays alive while the result is used.
#[inline]
pub unsafe fn borrow(handle: &ur_event_handle_t) -> Result<&Event> {
    if handle.is_null() {
        return Err(null_handle("hEvent"));
    }
    // SAFETY: an `Event` has the layout of its handle, which is not null.
    Ok(unsafe { &*ptr::from_ref(handle).cast() })
}

/// # Safety
/// `list` leads to `count` handles, each null or an event that stays alive during `'a`.
#[inline]
unsafe fn borrow_all<'a>(count: u32, list: *const ur_event_handle_t) -> Result<&'a [Event]> {
    ensure!(
        count <= MAX_WAIT_LIST,
        INVALID_EVENT_WAIT_LIST,
        "phEventWaitList has more than {MAX_WAIT_LIST} events"
    );
    // SAFETY: the caller's promise; an `Event` has the layout of a handle that is not null.
    unsafe {
        let handles = slice::from_raw_parts(list, count as usize);
        ensure!(
            handles.iter().all(|handle| !handle.is_null()),
            INVALID_EVENT_WAIT_LIST,
            "phEventWaitList has a null"
        );
        Ok(slice::from_raw_parts(list.cast(), count as usize))
    }
}

/// The wait list of a command of `context`.
///
/// # Safety
/// The last two arguments are an entry point's own.
#[inline(always)]
pub unsafe fn wait_list<'a>(
    context: &Handle<Context>,
    count: u32,
    list: *const ur_event_handle_t,
) -> Result<&'a [Event]> {
    // SAFETY: the caller's promise.
    unsafe { wait_list_or(context, count, list, check_not_captured) }
}

/// As [`wait_list`], but `admit` decides about events that were made during a capture.
///
/// # Safety
/// As for [`wait_list`].
#[inline(always)]
pub unsafe fn wait_list_or<'a>(
    context: &Handle<Context>,
    count: u32,
    list: *const ur_event_handle_t,
    admit: impl Fn(&Event) -> Result<()>,
) -> Result<&'a [Event]> {
    // The specification wants a null list with a count of 0, but callers pass an empty vector's data.
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(
        !list.is_null(),
        INVALID_EVENT_WAIT_LIST,
        "phEventWaitList is null but numEventsInWaitList is not 0"
    );
    // SAFETY: the caller's promise.
    let events = unsafe { borrow_all(count, list) }?;
    if !events.iter().all(|event| belongs(event, context)) {
        admit_unusual(events, context, admit)?;
    }
    Ok(events)
}

#[cold]
#[inline(never)]
fn admit_unusual(
    events: &[Event],
    context: &Handle<Context>,
    admit: impl Fn(&Event) -> Result<()>,
) -> Result<()> {
    let own = |event: &Event| context_of(event) == context.raw().addr();
    // The specification forbids events of other contexts, but Intel's adapters take them.
    let driver = context.native.driver;
    let usable = |event: &Event| {
        check_not_captured(event).is_ok()
            && event.device().is_none_or(|device| ptr::eq(device.driver, driver))
    };
    ensure!(
        events.iter().all(|event| own(event) || usable(event)),
        INVALID_EVENT_WAIT_LIST,
        "phEventWaitList has an event of another platform, or of another context's graph"
    );
    let others = events.iter().filter(|event| !own(event));
    others.filter_map(Event::timeline).for_each(Timeline::note_awaited_elsewhere);
    events.iter().filter(|event| own(event) && !belongs(event, context)).try_for_each(admit)
}

fn context_of(event: &Event) -> usize {
    event.label().context.load(Relaxed) & !CAPTURED
}

/// Marks an event that stands for a place in a graph, and for nothing that runs.
pub fn mark_captured(event: &Event) {
    event.label().context.fetch_or(CAPTURED, Relaxed);
}

#[inline]
fn check_not_captured(event: &Event) -> Result<()> {
    let captured = event.label().context.load(Relaxed) & CAPTURED != 0;
    ensure!(!captured, GRAPH_INTERNAL_EVENT, "an event that was made during a capture only orders its graph");
    Ok(())
}

#[inline]
pub fn belongs(event: &Event, context: &Handle<Context>) -> bool {
    event.label().context.load(Relaxed) == context.raw().addr()
}

/// The reusable event that an output holds, if it holds one.
///
/// # Safety
/// `output` is null or can be read.
#[inline]
pub unsafe fn reusable_at(output: *const ur_event_handle_t) -> Option<Event> {
    if !Event::any_reusable() || output.is_null() {
        return None;
    }
    // SAFETY: the caller's promise. An output may hold anything at all, so it is used as a handle only if
    // it is that of a living reusable event.
    unsafe {
        let handle = output.read_volatile();
        Event::is_reusable_at(handle.addr()).then(|| borrow(&handle).ok().cloned())?
    }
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

/// An event with no command behind it.
pub fn complete(context: &Context) -> Result<Event> {
    let events = context.engine.events();
    let native = events.native(false)?;
    native.signal()?;
    Ok(events.foreign(native))
}

unsafe extern "C" fn urEventRetain(hEvent: ur_event_handle_t) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe { borrow(&hEvent) }.map(|event| _ = ManuallyDrop::new(event.clone())))
}

unsafe extern "C" fn urEventRelease(hEvent: ur_event_handle_t) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract, by which the caller gives up one reference.
        let event = unsafe { ptr::read(borrow(&hEvent)?) };
        // Whoever gave us an event may destroy its pool next.
        if event.native().was_given() {
            queue::Engine::let_go_of(event);
        }
        Ok(())
    })
}

unsafe extern "C" fn urEventWait(numEvents: u32, phEventWaitList: *const ur_event_handle_t) -> ur_result_t {
    entry(|| {
        ensure!(!phEventWaitList.is_null(), INVALID_NULL_POINTER, "phEventWaitList is null");
        ensure!(numEvents > 0, INVALID_VALUE, "numEvents is 0");
        // SAFETY: the entry point's contract.
        let events = unsafe { borrow_all(numEvents, phEventWaitList) }?;
        // All are sent before any is waited for, so that they run side by side.
        events[1..].iter().try_for_each(Event::flush)?;
        for event in events {
            check_not_captured(event)?;
            event.wait_in(WaitMode::low_power_if(event.label().low_power.load(Relaxed)))?;
        }
        Ok(())
    })
}

unsafe extern "C" fn urEventGetInfo(
    hEvent: ur_event_handle_t,
    propName: ur_event_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (event, reply) = unsafe { (borrow(&hEvent)?, Reply::new(propSize, pPropValue, pPropSizeRet)?) };
        match propName {
            UR_EVENT_INFO_COMMAND_QUEUE => reply.value::<usize>(event.label().queue.load(Relaxed)),
            UR_EVENT_INFO_CONTEXT => reply.value::<usize>(context_of(event)),
            UR_EVENT_INFO_COMMAND_TYPE => reply.value::<ur_command_t>(event.label().command.load(Relaxed)),
            UR_EVENT_INFO_COMMAND_EXECUTION_STATUS => {
                check_not_captured(event)?;
                reply.value::<ur_event_status_t>(match event.is_complete()? {
                    true => UR_EVENT_STATUS_COMPLETE,
                    false => UR_EVENT_STATUS_SUBMITTED,
                })
            }
            UR_EVENT_INFO_REFERENCE_COUNT => reply.value::<u32>(event.reference_count()),
            _ => Err(unknown_query(propName)),
        }
    })
}

unsafe extern "C" fn urEventGetProfilingInfo(
    hEvent: ur_event_handle_t,
    propName: ur_profiling_info_t,
    propSize: usize,
    pPropValue: *mut c_void,
    pPropSizeRet: *mut usize,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (event, reply) = unsafe { (borrow(&hEvent)?, Reply::new(propSize, pPropValue, pPropSizeRet)) };
        ensure!(pPropValue.is_null() || propSize > 0, INVALID_VALUE, "propSize is 0");
        // A tag is an instant on the host and an instant on the device.
        let tag = event.label().command.load(Relaxed) == UR_COMMAND_TIMESTAMP_RECORDING_EXP;
        let moment = match propName {
            UR_PROFILING_INFO_COMMAND_QUEUED if !tag => Moment::Queued,
            UR_PROFILING_INFO_COMMAND_QUEUED | UR_PROFILING_INFO_COMMAND_SUBMIT => Moment::Submitted,
            UR_PROFILING_INFO_COMMAND_START if !tag => Moment::Started,
            UR_PROFILING_INFO_COMMAND_START
            | UR_PROFILING_INFO_COMMAND_END
            | UR_PROFILING_INFO_COMMAND_COMPLETE => Moment::Ended,
            _ => return Err(unknown_query(propName)),
        };
        let time = event.time(moment)?;
        let time =
            time.ok_or_else(|| error!(PROFILING_INFO_NOT_AVAILABLE, "hEvent was made without profiling"))?;
        // Callers pass no output when they only ask whether there are times.
        reply?.value::<u64>(time)
    })
}

unsafe extern "C" fn urEventSetCallback(
    hEvent: ur_event_handle_t,
    execStatus: ur_execution_info_t,
    pfnNotify: ur_event_callback_t,
    pUserData: *mut c_void,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let event = unsafe { borrow(&hEvent) }?;
        check_not_captured(event)?;
        let (notify, data) =
            (pfnNotify.ok_or_else(|| null_pointer("pfnNotify"))?, pUserData.expose_provenance());
        // SAFETY: the caller asked for exactly this call, on any thread.
        let callback = move |event: &Event| unsafe {
            notify(event.as_raw().cast(), execStatus, ptr::with_exposed_provenance_mut(data))
        };
        match execStatus {
            UR_EXECUTION_INFO_SUBMITTED => Ok(event.flush().map(|()| callback(event))?),
            // The driver does not tell when a command starts. Once it is complete, it has.
            UR_EXECUTION_INFO_RUNNING | UR_EXECUTION_INFO_COMPLETE => Ok(event.on_complete(callback)?),
            UR_EXECUTION_INFO_QUEUED => Err(error!(UNSUPPORTED_ENUMERATION, "execStatus cannot be QUEUED")),
            _ => Err(error!(INVALID_ENUMERATION, "execStatus {execStatus} is unknown")),
        }
    })
}

unsafe extern "C" fn urEventGetNativeHandle(
    hEvent: ur_event_handle_t,
    phNativeEvent: *mut ur_native_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (event, out) = unsafe { (borrow(&hEvent)?, output(phNativeEvent, "phNativeEvent")?) };
        check_not_captured(event)?;
        event.flush()?;
        out.write(event.native().raw().expose_provenance());
        Ok(())
    })
}

unsafe extern "C" fn urEventCreateWithNativeHandle(
    hNativeEvent: ur_native_handle_t,
    hContext: ur_context_handle_t,
    pProperties: *const ur_event_native_properties_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, out, properties) =
            unsafe { (Context::borrow(hContext)?, output(phEvent, "phEvent")?, pProperties.as_ref()) };
        let event = if hNativeEvent == 0 {
            // SYCL asks so for an event that has no command behind it.
            complete(context)?
        } else {
            let ownership = Ownership::owned_if(properties.is_some_and(|p| p.isNativeHandleOwned));
            let raw = ptr::with_exposed_provenance_mut(hNativeEvent);
            // SAFETY: the entry point's contract.
            context
                .engine
                .events()
                .foreign(unsafe { level_zero::Event::adopt(&context.native, raw, ownership) })
        };
        out.write(publish(event, context));
        Ok(())
    })
}

unsafe extern "C" fn urEventCreateExp(
    hContext: ur_context_handle_t,
    hDevice: ur_device_handle_t,
    pEventDesc: *const ur_exp_event_desc_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (context, device, desc, out) = unsafe {
            (
                Context::borrow(hContext)?,
                Device::borrow(hDevice)?,
                input(pEventDesc, "pEventDesc")?,
                output(phEvent, "phEvent")?,
            )
        };
        check_flags(desc.flags, UR_EXP_EVENT_FLAGS_MASK, "pEventDesc->flags")?;
        context.check(device)?;
        device.native.capabilities.counter_events.map_err(|why| error!(UNSUPPORTED_FEATURE, "{why}"))?;
        let timed = desc.flags & UR_EXP_EVENT_FLAG_ENABLE_PROFILING != 0;
        let shared = desc.flags & UR_EXP_EVENT_FLAG_IPC_EXP != 0;
        ensure!(!(timed && shared), INVALID_VALUE, "pEventDesc asks for both profiling and IPC");
        ensure!(
            !shared || level_zero::Event::can_share(device.native),
            UNSUPPORTED_FEATURE,
            "the driver cannot share events"
        );
        let event = context.engine.events().reusable(device.native, EventOptions { timed, shared })?;
        if shared {
            // The driver refuses a wait for an event that was never signalled, and another process cannot
            // know that this one has not been.
            let queue = queue::Queue::new(&context.engine, device.native, Default::default())?;
            queue.barrier(&[], queue::Signal::Reusable(&event))?;
            queue.finish(WaitMode::Spin)?;
        }
        out.write(publish(event, context));
        Ok(())
    })
}

entries! {
    urEventCreateExp;
    urEventCreateWithNativeHandle;
    urEventGetInfo;
    urEventGetNativeHandle;
    urEventGetProfilingInfo;
    urEventRelease;
    urEventRetain;
    urEventSetCallback;
    urEventWait;
}
