//! `urEnqueue*` for USM and device globals.

use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;

use level_zero::{Address, Place};
use ur_sys::*;

use super::argument::{address, check_flags, output, string};
use super::enqueue::Enqueue;
use super::plan;
use crate::abi::{Object, entry};
use crate::error::{Result, ensure};
use crate::object::transfer::{Rect, offset_of, span_of};
use crate::object::usm::{Purpose, Request};
use crate::object::{Pool, Program, Queue, Steps, Target};

unsafe extern "C" fn urEnqueueUSMMemcpy(
    hQueue: ur_queue_handle_t,
    blocking: bool,
    pDst: *mut c_void,
    pSrc: *const c_void,
    size: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let ((to, from), planner) = (plan::copy_ends(pDst, pSrc, size)?, call.queue.planner());
        // A copy owns nothing, which the compiler cannot tell once the queue has seen it.
        match planner.plain_copy(to, from, size).map(ManuallyDrop::new) {
            Some(copy) => call.submit_one(UR_COMMAND_USM_MEMCPY, &copy, blocking),
            None => call.submit(UR_COMMAND_USM_MEMCPY, planner.copy(to, from, size)?, blocking),
        }
    })
}

unsafe extern "C" fn urEnqueueUSMFill(
    hQueue: ur_queue_handle_t,
    pMem: *mut c_void,
    patternSize: usize,
    pPattern: *const c_void,
    size: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let planner = call.queue.planner();
        let (to, pattern) = plan::fill_parts(planner, (pMem, "pMem"), pPattern, patternSize, size)?;
        match &planner.plain_fill(to, pattern, size) {
            Some(fill) => call.submit_one(UR_COMMAND_USM_FILL, fill, false),
            None => call.submit(
                UR_COMMAND_USM_FILL,
                plan::usm_fill(planner, (pMem, "pMem"), pPattern, patternSize, size)?,
                false,
            ),
        }
    })
}

unsafe extern "C" fn urEnqueueUSMPrefetch(
    hQueue: ur_queue_handle_t,
    pMem: *const c_void,
    size: usize,
    flags: ur_usm_migration_flags_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let steps = plan::usm_prefetch(call.queue.target(), (pMem, "pMem"), size, flags)?;
        call.submit(UR_COMMAND_USM_PREFETCH, steps, false)
    })
}

unsafe extern "C" fn urEnqueueUSMAdvise(
    hQueue: ur_queue_handle_t,
    pMem: *const c_void,
    size: usize,
    advice: ur_usm_advice_flags_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, 0, std::ptr::null(), phEvent)?;
        let steps = plan::usm_advise(call.queue.target(), (pMem, "pMem"), size, advice)?;
        call.submit(UR_COMMAND_USM_ADVISE, steps, false)
    })
}

/// Checks `height` rows of `width` bytes.
///
/// # Safety
/// The rows stay valid until the command has run.
unsafe fn rows(
    on: Target<'_>,
    start: *const c_void,
    pitch: usize,
    [width, height]: [usize; 2],
    name: &str,
) -> Result<Rect> {
    // SAFETY: the caller's promise.
    let rect = Rect::rows(unsafe { address(start, name) }?, pitch);
    ensure!(height > 0, INVALID_SIZE, "height is 0");
    ensure!(pitch >= width.max(1), INVALID_SIZE, "{name} has a pitch of {pitch} for a width of {width}");
    on.context.usm.check_range(rect.start, span_of([width, height, 1], rect.pitches)?, name).map(|()| rect)
}

unsafe extern "C" fn urEnqueueUSMFill2D(
    hQueue: ur_queue_handle_t,
    pMem: *mut c_void,
    pitch: usize,
    patternSize: usize,
    pPattern: *const c_void,
    width: usize,
    height: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let on = call.queue.target();
        let to = rows(on, pMem, pitch, [width, height], "pMem")?;
        let pattern = plan::pattern(pPattern, patternSize, offset_of([0, height, 0], [width, 0])?)?;
        let steps = call.queue.planner().fill_rows(to, pattern, width, height)?;
        call.submit(UR_COMMAND_USM_FILL_2D, steps, false)
    })
}

unsafe extern "C" fn urEnqueueUSMMemcpy2D(
    hQueue: ur_queue_handle_t,
    blocking: bool,
    pDst: *mut c_void,
    dstPitch: usize,
    pSrc: *const c_void,
    srcPitch: usize,
    width: usize,
    height: usize,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let on = call.queue.target();
        let to = rows(on, pDst, dstPitch, [width, height], "pDst")?;
        let from = rows(on, pSrc, srcPitch, [width, height], "pSrc")?;
        let steps = call.queue.planner().copy_rect(to, from, [width, height, 1])?;
        call.submit(UR_COMMAND_USM_MEMCPY_2D, steps, blocking)
    })
}

/// Plans a copy of `count` bytes at `offset` of a device global. `ends` is given their address, and says
/// where the copy goes to and comes from.
///
/// # Safety
/// The arguments are an entry point's own.
unsafe fn copy_global(
    queue: &Queue,
    hProgram: ur_program_handle_t,
    name: *const c_char,
    count: usize,
    offset: usize,
    ends: impl FnOnce(Address) -> (Address, Address),
) -> Result<Steps> {
    // SAFETY: the caller's promise.
    let (program, name) = unsafe { (Program::borrow(hProgram)?, string(name, "name")?) };
    ensure!(program.context == queue.context, INVALID_PROGRAM, "hProgram is of another context");
    let level_zero::Global { pointer, size } = program.global(queue.device, name)?;
    let fits = offset <= size && count <= size - offset;
    ensure!(
        fits,
        INVALID_VALUE,
        "count {count} at offset {offset} does not fit in the {size} bytes of {name:?}"
    );
    // SAFETY: a program's modules are retired behind the work in flight, and a graph keeps this one.
    let (to, from) = ends(unsafe { Address::new(pointer) }.offset(offset));
    let mut steps = queue.planner().copy(to, from, count)?;
    if queue.may_be_capturing() {
        steps.keep(program.module(queue.device)?);
    }
    Ok(steps)
}

unsafe extern "C" fn urEnqueueDeviceGlobalVariableWrite(
    hQueue: ur_queue_handle_t,
    hProgram: ur_program_handle_t,
    name: *const c_char,
    blockingWrite: bool,
    count: usize,
    offset: usize,
    pSrc: *const c_void,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let from = address(pSrc, "pSrc")?;
        let steps = copy_global(call.queue, hProgram, name, count, offset, |global| (global, from))?;
        call.submit(UR_COMMAND_DEVICE_GLOBAL_VARIABLE_WRITE, steps, blockingWrite)
    })
}

unsafe extern "C" fn urEnqueueDeviceGlobalVariableRead(
    hQueue: ur_queue_handle_t,
    hProgram: ur_program_handle_t,
    name: *const c_char,
    blockingRead: bool,
    count: usize,
    offset: usize,
    pDst: *mut c_void,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let to = address(pDst, "pDst")?;
        let steps = copy_global(call.queue, hProgram, name, count, offset, |global| (to, global))?;
        call.submit(UR_COMMAND_DEVICE_GLOBAL_VARIABLE_READ, steps, blockingRead)
    })
}

/// The name of a queue whose later commands all follow its earlier ones.
fn stream(queue: &Queue) -> Option<u64> {
    queue.is_in_order().then(|| queue.id())
}

/// # Safety
/// The arguments are an entry point's own.
unsafe fn allocate_in_stream(
    call: Enqueue<'_>,
    kind: ur_command_t,
    pPool: ur_usm_pool_handle_t,
    size: usize,
    pProperties: *const ur_exp_async_usm_alloc_properties_t,
    ppMem: *mut *mut c_void,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (pool, properties, out) =
        unsafe { (Pool::optional(pPool), pProperties.as_ref(), output(ppMem, "ppMem")?) };
    let flags = properties.map_or(0, |properties| properties.flags);
    check_flags(flags, UR_EXP_ASYNC_USM_ALLOC_FLAGS_MASK, "pProperties->flags")?;
    let Target { context, device } = call.queue.target();
    let place = match kind {
        UR_COMMAND_ENQUEUE_USM_HOST_ALLOC_EXP => Place::HOST,
        UR_COMMAND_ENQUEUE_USM_SHARED_ALLOC_EXP => Place::shared_with(device.native),
        _ => Place::on(device.native),
    };
    let pool = pool.map_or_else(|| Ok(Pool::current_of(context, device).0), |pool| pool.id_in(context))?;
    let request = Request { pool, ..Request::new(place, size, Purpose::Stream(stream(call.queue))) };
    let start = context.usm.allocate(&request)?;
    let undo = |_: &_| _ = context.usm.free_in_stream(start, context.engine.fence(), None);
    call.submit(kind, Steps::default(), false).inspect_err(undo)?;
    out.write(start.pointer());
    Ok(())
}

/// The three kinds of memory have one signature.
macro_rules! stream_allocators {
    ($($name:ident = $kind:ident;)*) => {$(
        unsafe extern "C" fn $name(
            hQueue: ur_queue_handle_t,
            pPool: ur_usm_pool_handle_t,
            size: usize,
            pProperties: *const ur_exp_async_usm_alloc_properties_t,
            numEventsInWaitList: u32,
            phEventWaitList: *const ur_event_handle_t,
            ppMem: *mut *mut c_void,
            phEvent: *mut ur_event_handle_t,
        ) -> ur_result_t {
            // SAFETY: the entry point's contract.
            entry(|| unsafe {
                let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
                allocate_in_stream(call, $kind, pPool, size, pProperties, ppMem)
            })
        }
    )*};
}

stream_allocators! {
    urEnqueueUSMDeviceAllocExp = UR_COMMAND_ENQUEUE_USM_DEVICE_ALLOC_EXP;
    urEnqueueUSMSharedAllocExp = UR_COMMAND_ENQUEUE_USM_SHARED_ALLOC_EXP;
    urEnqueueUSMHostAllocExp = UR_COMMAND_ENQUEUE_USM_HOST_ALLOC_EXP;
}

unsafe extern "C" fn urEnqueueUSMFreeExp(
    hQueue: ur_queue_handle_t,
    _pPool: ur_usm_pool_handle_t,
    pMem: *mut c_void,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    entry(|| {
        // SAFETY: the entry point's contract.
        let (call, start) = unsafe {
            (Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?, address(pMem, "pMem")?)
        };
        let (queue, context) = (call.queue, &call.queue.context);
        context.usm.check_free(start)?;
        call.submit(UR_COMMAND_ENQUEUE_USM_FREE_EXP, Steps::default(), false)?;
        context.usm.free_in_stream(start, context.engine.fence(), stream(queue))
    })
}

entries! {
    urEnqueueUSMMemcpy;
    urEnqueueUSMFill;
    urEnqueueUSMPrefetch;
    urEnqueueUSMAdvise;
    urEnqueueUSMFill2D;
    urEnqueueUSMMemcpy2D;
    urEnqueueDeviceGlobalVariableWrite;
    urEnqueueDeviceGlobalVariableRead;
    urEnqueueUSMDeviceAllocExp;
    urEnqueueUSMSharedAllocExp;
    urEnqueueUSMHostAllocExp;
    urEnqueueUSMFreeExp;
}
