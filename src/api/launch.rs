//! Kernel launches, in the three forms that the releases have.

use std::ffi::c_void;
use std::{ptr, slice};

use command_buffer::{Action, Entry};
use level_zero::{Command, Launch};
use ur_sys::v2025_3::*;
use ur_sys::*;

use super::append_launch::hold_launch;
use super::argument::{array, chained, check_flags, output};
use super::enqueue::Enqueue;
use super::kernel_argument::{InPlace, read_stored};
use crate::abi::{Handle, Object, Release, entry};
use crate::error::{Result, ensure, error};
use crate::object::range::{self, Range};
use crate::object::{Graph, Kernel, Queue, Steps, Target};

/// # Safety
/// Each pointer is null or leads to `workDim` sizes that can be read during `'a`.
#[inline(always)]
pub unsafe fn read_range<'a>(
    workDim: u32,
    pGlobalWorkOffset: *const usize,
    pGlobalWorkSize: *const usize,
    pLocalWorkSize: *const usize,
) -> Result<Range<'a>> {
    ensure!((1..=3).contains(&workDim), INVALID_WORK_DIMENSION, "workDim is {}, not 1, 2 or 3", { workDim });
    ensure!(!pGlobalWorkSize.is_null(), INVALID_NULL_POINTER, "pGlobalWorkSize is null");
    // SAFETY: the caller's promise.
    let sizes = |sizes: *const usize| unsafe { slice::from_raw_parts(sizes, workDim as usize) };
    let optional = |pointer: *const usize| (!pointer.is_null()).then(|| sizes(pointer));
    Ok(Range {
        global: sizes(pGlobalWorkSize),
        local: optional(pLocalWorkSize),
        offset: optional(pGlobalWorkOffset),
    })
}

/// A launch as the caller describes it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub kernel: &'a Handle<Kernel>,
    pub range: Range<'a>,
    /// Any that are not here are those that the kernel keeps.
    pub arguments: &'a [ur_exp_kernel_arg_properties_t],
    pub cooperative: bool,
}

impl Request<'_> {
    /// Checks the launch, and lends it to `submit` with the steps that have to run before it.
    ///
    /// # Safety
    /// The arguments are as the specification describes them.
    #[inline(always)]
    pub unsafe fn resolve<R>(
        &self,
        target: Target<'_>,
        submit: impl FnOnce(Steps, Command<'_>) -> Result<R>,
    ) -> Result<R> {
        ensure!(*self.kernel.context == *target.context, INVALID_KERNEL, "hKernel is of another context");
        let kernel = self.kernel.on(target.device)?;
        let Some(geometry) = self.range.geometry(kernel)? else {
            return submit(Steps::default(), Command::BARRIER);
        };
        let (mut steps, mut in_place) = (Steps::default(), InPlace::new());
        let mut stored;
        // SAFETY: the caller's promise.
        let (arguments, local_bytes) = unsafe {
            match in_place.read(target, self.kernel.argument_count(), self.arguments, &mut steps)? {
                Some(resolved) => resolved,
                None => {
                    stored = self.kernel.arguments.lock();
                    read_stored(&mut stored, target, self.arguments, &mut steps)?
                }
            }
        };
        range::check_resources(kernel, &geometry, (arguments, local_bytes), self.cooperative)?;
        submit(steps, Command::Launch(&Launch { kernel, arguments, geometry, cooperative: self.cooperative }))
    }

    /// The launch in the form that a graph keeps.
    ///
    /// # Safety
    /// As for [`resolve`](Self::resolve).
    #[inline(never)]
    pub unsafe fn record(self, target: Target<'_>) -> Result<Entry> {
        let own = |steps: Steps, launch: Command<'_>| {
            Ok(Entry::with_prologue(Action::Command(launch.to_owned()), steps.into_prologue()))
        };
        // SAFETY: the caller's promise.
        unsafe { self.resolve(target, own) }
    }

    /// # Safety
    /// As for [`resolve`](Self::resolve).
    #[inline(always)]
    unsafe fn capture(self, call: Enqueue<'_>, graph: &Graph) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let entry = self.record(call.queue.target())?;
            call.capture(graph, UR_COMMAND_KERNEL_LAUNCH, entry, false)?;
            hold_launch(&mut graph.uses.lock(), self.kernel, self.arguments);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`resolve`](Self::resolve).
    #[inline(always)]
    unsafe fn enqueue(&self, call: Enqueue<'_>) -> Result<()> {
        if let Some(graph) = call.queue.capture() {
            // SAFETY: the caller's promise.
            return unsafe { self.capture(call, &graph) };
        }
        // SAFETY: the caller's promise.
        let event = unsafe {
            self.resolve(call.queue.target(), |steps, launch| {
                call.send(&steps.operations, launch, steps.keep, false)
            })
        }?;
        call.conclude(UR_COMMAND_KERNEL_LAUNCH, event, false)
    }
}

/// Whether the launch is cooperative. Scratch memory for a group needs nothing here, because SYCL also
/// passes it as a local argument.
///
/// # Safety
/// `properties` is an entry point's own.
#[inline(always)]
unsafe fn read_properties(properties: *const ur_kernel_launch_ext_properties_t) -> Result<bool> {
    // SAFETY: the caller's promise.
    let Some(properties) = (unsafe { properties.as_ref() }) else { return Ok(false) };
    check_flags(properties.flags, UR_KERNEL_LAUNCH_FLAGS_MASK, "launchPropList->flags")?;
    // SAFETY: the caller's promise.
    let cluster =
        unsafe { chained::<c_void>(properties.pNext, UR_STRUCTURE_TYPE_KERNEL_LAUNCH_CLUSTER_PROPERTY) };
    ensure!(
        cluster.is_none(),
        UNSUPPORTED_FEATURE,
        "launchPropList asks for clusters, which Level Zero lacks"
    );
    Ok(properties.flags & UR_KERNEL_LAUNCH_FLAG_COOPERATIVE != 0)
}

fn read_2025_properties(properties: &[ur_kernel_launch_property_t]) -> Result<bool> {
    properties.iter().try_fold(false, |cooperative, property| match property.id {
        // SAFETY: the id says which member of the union is in use.
        UR_KERNEL_LAUNCH_PROPERTY_ID_COOPERATIVE => Ok(unsafe { property.value.cooperative } != 0),
        UR_KERNEL_LAUNCH_PROPERTY_ID_IGNORE
        | UR_KERNEL_LAUNCH_PROPERTY_ID_WORK_GROUP_MEMORY
        | UR_KERNEL_LAUNCH_PROPERTY_ID_OPPORTUNISTIC_QUEUE_SERIALIZE => Ok(cooperative),
        UR_KERNEL_LAUNCH_PROPERTY_ID_CLUSTER_DIMENSION => {
            Err(error!(UNSUPPORTED_FEATURE, "launchPropList asks for clusters, which Level Zero lacks"))
        }
        unknown => Err(error!(INVALID_ENUMERATION, "launchPropList has the unknown id {unknown}")),
    })
}

unsafe extern "C" fn urEnqueueKernelLaunchWithArgsExp(
    hQueue: ur_queue_handle_t,
    hKernel: ur_kernel_handle_t,
    workDim: u32,
    pGlobalWorkOffset: *const usize,
    pGlobalWorkSize: *const usize,
    pLocalWorkSize: *const usize,
    numArgs: u32,
    pArgs: *const ur_exp_kernel_arg_properties_t,
    launchPropList: *const ur_kernel_launch_ext_properties_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let request = Request {
            kernel: Kernel::borrow(hKernel)?,
            range: read_range(workDim, pGlobalWorkOffset, pGlobalWorkSize, pLocalWorkSize)?,
            arguments: array(pArgs, numArgs as usize, "pArgs")?,
            cooperative: read_properties(launchPropList)?,
        };
        request.enqueue(call)
    })
}

unsafe extern "C" fn launch_2026(
    hQueue: ur_queue_handle_t,
    hKernel: ur_kernel_handle_t,
    workDim: u32,
    pGlobalWorkOffset: *const usize,
    pGlobalWorkSize: *const usize,
    pLocalWorkSize: *const usize,
    launchPropList: *const ur_kernel_launch_ext_properties_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the two have the same contract.
    unsafe {
        urEnqueueKernelLaunchWithArgsExp(
            hQueue,
            hKernel,
            workDim,
            pGlobalWorkOffset,
            pGlobalWorkSize,
            pLocalWorkSize,
            0,
            ptr::null(),
            launchPropList,
            numEventsInWaitList,
            phEventWaitList,
            phEvent,
        )
    }
}

unsafe extern "C" fn launch_2025(
    hQueue: ur_queue_handle_t,
    hKernel: ur_kernel_handle_t,
    workDim: u32,
    pGlobalWorkOffset: *const usize,
    pGlobalWorkSize: *const usize,
    pLocalWorkSize: *const usize,
    numPropsInLaunchPropList: u32,
    launchPropList: *const ur_kernel_launch_property_t,
    numEventsInWaitList: u32,
    phEventWaitList: *const ur_event_handle_t,
    phEvent: *mut ur_event_handle_t,
) -> ur_result_t {
    // SAFETY: the entry point's contract.
    entry(|| unsafe {
        let call = Enqueue::read(hQueue, numEventsInWaitList, phEventWaitList, phEvent)?;
        let request = Request {
            kernel: Kernel::borrow(hKernel)?,
            range: read_range(workDim, pGlobalWorkOffset, pGlobalWorkSize, pLocalWorkSize)?,
            arguments: &[],
            cooperative: read_2025_properties(array(
                launchPropList,
                numPropsInLaunchPropList as usize,
                "launchPropList",
            )?)?,
        };
        request.enqueue(call)
    })
}

unsafe extern "C" fn urKernelGetSuggestedLocalWorkSize(
    hKernel: ur_kernel_handle_t,
    hQueue: ur_queue_handle_t,
    numWorkDim: u32,
    pGlobalWorkOffset: *const usize,
    pGlobalWorkSize: *const usize,
    pSuggestedLocalWorkSize: *mut usize,
) -> ur_result_t {
    // SAFETY: the entry point's contract, by which the output has room for `numWorkDim` sizes.
    entry(|| unsafe {
        let (kernel, queue) = (Kernel::borrow(hKernel)?, Queue::borrow(hQueue)?);
        let global = read_range(numWorkDim, pGlobalWorkOffset, pGlobalWorkSize, ptr::null())?.global;
        output(pSuggestedLocalWorkSize, "pSuggestedLocalWorkSize")?;
        let size = range::suggest_group_size(kernel.on(queue.device)?, global)?;
        pSuggestedLocalWorkSize.copy_from_nonoverlapping(size.as_ptr(), global.len());
        Ok(())
    })
}

/// The suggestion is the one that a launch with no group size would use, which no argument changes.
unsafe extern "C" fn urKernelGetSuggestedLocalWorkSizeWithArgs(
    hKernel: ur_kernel_handle_t,
    hQueue: ur_queue_handle_t,
    numWorkDim: u32,
    pGlobalWorkOffset: *const usize,
    pGlobalWorkSize: *const usize,
    _numArgs: u32,
    _pArgs: *const ur_exp_kernel_arg_properties_t,
    pSuggestedLocalWorkSize: *mut usize,
) -> ur_result_t {
    // SAFETY: the two have the same contract.
    unsafe {
        urKernelGetSuggestedLocalWorkSize(
            hKernel,
            hQueue,
            numWorkDim,
            pGlobalWorkOffset,
            pGlobalWorkSize,
            pSuggestedLocalWorkSize,
        )
    }
}

entries! {
    urEnqueueKernelLaunch = launch_2025: v2025_3::urEnqueueKernelLaunch, Release::V2025_3..=Release::V2025_3;
    urEnqueueKernelLaunch = launch_2026: v2026_1::urEnqueueKernelLaunch, Release::V2026_0..=Release::V2026_1;
    urEnqueueKernelLaunchWithArgsExp;
    urKernelGetSuggestedLocalWorkSize;
    urKernelGetSuggestedLocalWorkSizeWithArgs;
}
