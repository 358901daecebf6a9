//! `urEnqueue*` for USM and device globals.

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;

use event_pool::Event;
use level_zero::{Address, Place};
use ur_sys::*;

use crate::abi::{Handle, Out};
use crate::error::{Result, check_flags, ensure};
use crate::object::plan::{self, offset_of};
use crate::object::{Enqueue, Events, Pool, Program, Queue, Steps};

type Properties<'a> = Option<&'a ur_exp_async_usm_alloc_properties_t>;

entry_points!(
    fn urEnqueueUSMMemcpy(
        hQueue: &Handle<Queue>,
        blocking: bool,
        pDst: Address,
        pSrc: Address,
        size: usize,
        events: Events,
    ) -> Result<()> {
        let (call, planner) = (Enqueue::new(hQueue, events)?, hQueue.planner());
        plan::check_copy(size)?;
        // A copy owns nothing, but the compiler cannot tell that once the queue has seen it.
        match planner.single_copy(pDst, pSrc, size).map(ManuallyDrop::new) {
            Some(copy) => call.submit_one(UR_COMMAND_USM_MEMCPY, &copy, blocking),
            None => call.submit(UR_COMMAND_USM_MEMCPY, planner.copy(pDst, pSrc, size)?, blocking),
        }
    }

    fn urEnqueueUSMFill(
        hQueue: &Handle<Queue>,
        pMem: Address,
        pPattern: &[u8],
        size: usize,
        events: Events,
    ) -> Result<()> {
        let (call, planner) = (Enqueue::new(hQueue, events)?, hQueue.planner());
        plan::check_fill(planner, (pMem, "pMem"), pPattern, size)?;
        match &planner.single_fill(pMem, pPattern, size) {
            Some(fill) => call.submit_one(UR_COMMAND_USM_FILL, fill, false),
            None => {
                call.submit(UR_COMMAND_USM_FILL, planner.fill(pMem, pPattern, size, Steps::default())?, false)
            }
        }
    }

    fn urEnqueueUSMPrefetch(
        hQueue: &Handle<Queue>,
        pMem: Address,
        size: usize,
        flags: ur_usm_migration_flags_t,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let steps = plan::prefetch(hQueue.target(), (pMem, "pMem"), size, flags)?;
        call.submit(UR_COMMAND_USM_PREFETCH, steps, false)
    }

    fn urEnqueueUSMAdvise(
        hQueue: &Handle<Queue>,
        pMem: Address,
        size: usize,
        advice: ur_usm_advice_flags_t,
        phEvent: Option<Out<ur_event_handle_t>>,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, Events { waits: &[], output: phEvent })?;
        let steps = plan::advise(hQueue.target(), (pMem, "pMem"), size, advice)?;
        call.submit(UR_COMMAND_USM_ADVISE, steps, false)
    }

    fn urEnqueueUSMFill2D(
        hQueue: &Handle<Queue>,
        pMem: Address,
        pitch: usize,
        pPattern: &[u8],
        width: usize,
        height: usize,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let to = plan::rows(hQueue.target(), (pMem, "pMem"), pitch, [width, height])?;
        plan::check_pattern(pPattern, offset_of([0, height, 0], [width, 0])?)?;
        call.submit(UR_COMMAND_USM_FILL_2D, hQueue.planner().fill_rows(to, pPattern, width, height)?, false)
    }

    fn urEnqueueUSMMemcpy2D(
        hQueue: &Handle<Queue>,
        blocking: bool,
        pDst: Address,
        dstPitch: usize,
        pSrc: Address,
        srcPitch: usize,
        width: usize,
        height: usize,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let to = plan::rows(hQueue.target(), (pDst, "pDst"), dstPitch, [width, height])?;
        let from = plan::rows(hQueue.target(), (pSrc, "pSrc"), srcPitch, [width, height])?;
        let steps = hQueue.planner().copy_rect(to, from, [width, height, 1])?;
        call.submit(UR_COMMAND_USM_MEMCPY_2D, steps, blocking)
    }

    fn urEnqueueDeviceGlobalVariableWrite(
        hQueue: &Handle<Queue>,
        hProgram: &Handle<Program>,
        name: &CStr,
        blockingWrite: bool,
        count: usize,
        offset: usize,
        pSrc: Address,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let steps = copy_global(hQueue, hProgram, name, count, offset, |global| (global, pSrc))?;
        call.submit(UR_COMMAND_DEVICE_GLOBAL_VARIABLE_WRITE, steps, blockingWrite)
    }

    fn urEnqueueDeviceGlobalVariableRead(
        hQueue: &Handle<Queue>,
        hProgram: &Handle<Program>,
        name: &CStr,
        blockingRead: bool,
        count: usize,
        offset: usize,
        pDst: Address,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        let steps = copy_global(hQueue, hProgram, name, count, offset, |global| (pDst, global))?;
        call.submit(UR_COMMAND_DEVICE_GLOBAL_VARIABLE_READ, steps, blockingRead)
    }

    fn urEnqueueUSMDeviceAllocExp(
        hQueue: &Handle<Queue>,
        pPool: Option<&Handle<Pool>>,
        size: usize,
        pProperties: Properties,
        waits: &[Event],
        ppMem: Out<*mut c_void>,
        phEvent: Option<Out<ur_event_handle_t>>,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, Events { waits, output: phEvent })?;
        allocate(call, Place::on(hQueue.device.native), pPool, size, pProperties, ppMem)
    }

    fn urEnqueueUSMSharedAllocExp(
        hQueue: &Handle<Queue>,
        pPool: Option<&Handle<Pool>>,
        size: usize,
        pProperties: Properties,
        waits: &[Event],
        ppMem: Out<*mut c_void>,
        phEvent: Option<Out<ur_event_handle_t>>,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, Events { waits, output: phEvent })?;
        allocate(call, Place::shared_with(hQueue.device.native), pPool, size, pProperties, ppMem)
    }

    fn urEnqueueUSMHostAllocExp(
        hQueue: &Handle<Queue>,
        pPool: Option<&Handle<Pool>>,
        size: usize,
        pProperties: Properties,
        waits: &[Event],
        ppMem: Out<*mut c_void>,
        phEvent: Option<Out<ur_event_handle_t>>,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, Events { waits, output: phEvent })?;
        allocate(call, Place::HOST, pPool, size, pProperties, ppMem)
    }

    fn urEnqueueUSMFreeExp(
        hQueue: &Handle<Queue>,
        pPool: ur_usm_pool_handle_t,
        pMem: Address,
        events: Events,
    ) -> Result<()> {
        Enqueue::new(hQueue, events)?.free(pMem)
    }
);

fn allocate(
    call: Enqueue,
    place: Place,
    pool: Option<&Handle<Pool>>,
    size: usize,
    properties: Properties,
    out: Out<*mut c_void>,
) -> Result<()> {
    let flags = properties.map_or(0, |properties| properties.flags);
    check_flags(flags, UR_EXP_ASYNC_USM_ALLOC_FLAGS_MASK, "pProperties->flags")?;
    out.write(call.allocate(place, pool, size)?.pointer());
    Ok(())
}

/// Plans a copy of `count` bytes at `offset` of a device global. `ends` gets their address, and returns the
/// copy's destination and source.
fn copy_global(
    queue: &Queue,
    program: &Program,
    name: &CStr,
    count: usize,
    offset: usize,
    ends: impl FnOnce(Address) -> (Address, Address),
) -> Result<Steps> {
    ensure!(program.context == queue.context, INVALID_PROGRAM, "hProgram is of another context");
    let level_zero::Global { pointer, size } = program.global(queue.device, name)?;
    let fits = offset <= size && count <= size - offset;
    ensure!(
        fits,
        INVALID_VALUE,
        "count {count} at offset {offset} does not fit in the {size} bytes of {name:?}"
    );
    // SAFETY: a program's modules are destroyed only after the work in flight, and a graph keeps this one.
    let (to, from) = ends(unsafe { Address::new(pointer) }.offset(offset));
    let mut steps = queue.planner().copy(to, from, count)?;
    if queue.capture().is_some() {
        steps.keep(program.module(queue.device)?);
    }
    Ok(steps)
}
