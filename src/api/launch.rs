//! Kernel launches, in the three forms that the releases have.

use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use command_buffer::{Action, Entry};
use event_pool::Event;
use level_zero::{Command, Geometry, Launch};
use queue::{Signal, Submission};
use ur_sys::v2025_3::*;
use ur_sys::*;

use super::append_launch::hold_launch;
use super::argument::{array, chained, check_flags, output};
use super::enqueue::Enqueue;
use super::kernel_argument::{InPlace, Resolved, read_stored};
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

impl<'a> Request<'a> {
    #[inline(always)]
    fn native_kernel(&self, target: Target<'_>) -> Result<&'a Arc<level_zero::Kernel>> {
        ensure!(*self.kernel.context == *target.context, INVALID_KERNEL, "hKernel is of another context");
        self.kernel.on(target.device)
    }

    /// The launch in the form that a graph keeps.
    ///
    /// # Safety
    /// The arguments are as the specification describes them.
    #[inline(never)]
    pub unsafe fn record(self, target: Target<'_>) -> Result<Entry> {
        let (kernel, mut geometry, mut in_place) =
            (self.native_kernel(target)?, Geometry::ONE_ITEM, InPlace::new());
        if !self.range.widen(&mut geometry, kernel)? {
            return Ok(Entry::new(Action::BARRIER));
        }
        let (geometry, cooperative) = (&geometry, self.cooperative);
        // SAFETY: the caller's promise.
        let resolved = unsafe { in_place.without_objects(self.kernel, self.arguments) };
        if let Some((arguments, local_bytes)) = resolved {
            let launch = Launch { kernel, arguments, geometry, cooperative };
            range::check_resources(&launch, local_bytes)?;
            return Ok(Entry::new(Action::Command(Command::Launch(&launch).to_owned())));
        }
        let own = |steps: Steps, launch: Command<'_>| {
            Ok(Entry::with_prologue(Action::Command(launch.to_owned()), steps.into_prologue()))
        };
        // SAFETY: the caller's promise.
        unsafe { with_steps(self.kernel, self.arguments, geometry, cooperative, target, own) }
    }

    /// # Safety
    /// As for [`record`](Self::record).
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

    /// Most launches name no memory object or sampler, and so need no steps. Those go straight to the queue.
    ///
    /// # Safety
    /// As for [`record`](Self::record).
    #[inline(always)]
    unsafe fn enqueue(self, call: Enqueue<'_>) -> Result<()> {
        if self.cooperative || call.queue.may_be_capturing() {
            // SAFETY: the caller's promise.
            return unsafe { self.enqueue_unusual(call) };
        }
        let (kernel, mut geometry) = (self.native_kernel(call.queue.target())?, Geometry::ONE_ITEM);
        if !self.range.widen(&mut geometry, kernel)? {
            return call.submit(UR_COMMAND_KERNEL_LAUNCH, Steps::default(), false);
        }
        let mut in_place = InPlace::new();
        // SAFETY: the caller's promise.
        let resolved = unsafe { in_place.without_objects(self.kernel, self.arguments) };
        if let Some(resolved) = resolved {
            let event = send(&call, kernel, &geometry, resolved)?;
            return call.conclude(UR_COMMAND_KERNEL_LAUNCH, event, false);
        }
        if self.arguments.is_empty() {
            let stored = self.kernel.arguments.lock();
            if stored.bound.is_empty() {
                let event =
                    send(&call, kernel, &geometry, (stored.native.borrow(), stored.native.local_bytes()))?;
                drop(stored);
                return call.conclude(UR_COMMAND_KERNEL_LAUNCH, event, false);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { enqueue_with_steps(call, self.kernel, self.arguments, &geometry, false) }
    }

    /// # Safety
    /// As for [`record`](Self::record).
    #[cold]
    #[inline(never)]
    unsafe fn enqueue_unusual(self, call: Enqueue<'_>) -> Result<()> {
        if let Some(graph) = call.queue.capture() {
            // SAFETY: the caller's promise.
            return unsafe { self.capture(call, &graph) };
        }
        let Some(geometry) = self.range.geometry(self.native_kernel(call.queue.target())?)? else {
            return call.submit(UR_COMMAND_KERNEL_LAUNCH, Steps::default(), false);
        };
        // SAFETY: the caller's promise.
        unsafe { enqueue_with_steps(call, self.kernel, self.arguments, &geometry, self.cooperative) }
    }
}

#[inline(always)]
fn send(
    call: &Enqueue<'_>,
    kernel: &Arc<level_zero::Kernel>,
    geometry: &Geometry,
    (arguments, local_bytes): Resolved<'_>,
) -> Result<Option<Event>> {
    let launch = &Launch { kernel, arguments, geometry, cooperative: false };
    range::check_local_memory(launch, local_bytes)?;
    // Asked here, the question leads straight to the queue's shortest path.
    if call.waits.is_empty() && !call.wants_event() && !call.queue.blocking {
        return Ok(call.queue.lanes.submit(&Submission::of(Command::Launch(launch), Signal::Nothing))?);
    }
    call.send(&[], Command::Launch(launch), None, false)
}

/// Lends `submit` a launch whose range has been checked, with the steps that its arguments need.
///
/// # Safety
/// `items` is as the specification describes it.
#[inline(always)]
unsafe fn with_steps<R>(
    kernel: &Kernel,
    items: &[ur_exp_kernel_arg_properties_t],
    geometry: &Geometry,
    cooperative: bool,
    target: Target<'_>,
    submit: impl FnOnce(Steps, Command<'_>) -> Result<R>,
) -> Result<R> {
    let (mut steps, mut in_place) = (Steps::default(), InPlace::new());
    let mut stored;
    // SAFETY: the caller's promise.
    let (arguments, local_bytes) = unsafe {
        match in_place.read(target, kernel, items, &mut steps)? {
            Some(resolved) => resolved,
            None => {
                stored = kernel.arguments.lock();
                read_stored(&mut stored, target, items, &mut steps)?
            }
        }
    };
    let launch = Launch { kernel: kernel.on(target.device)?, arguments, geometry, cooperative };
    range::check_resources(&launch, local_bytes)?;
    submit(steps, Command::Launch(&launch))
}

/// # Safety
/// As for [`with_steps`].
#[cold]
#[inline(never)]
unsafe fn enqueue_with_steps(
    call: Enqueue<'_>,
    kernel: &Kernel,
    items: &[ur_exp_kernel_arg_properties_t],
    geometry: &Geometry,
    cooperative: bool,
) -> Result<()> {
    let send = |steps: Steps, launch: Command<'_>| call.send(&steps.operations, launch, steps.keep, false);
    // SAFETY: the caller's promise.
    let event = unsafe { with_steps(kernel, items, geometry, cooperative, call.queue.target(), send) }?;
    call.conclude(UR_COMMAND_KERNEL_LAUNCH, event, false)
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
