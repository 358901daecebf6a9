//! Kernel launches, in the three forms that the releases have. [`Request`] does the work of all three.

use std::ffi::c_void;

use ur_sys::v2025_3::*;
use ur_sys::*;

use crate::abi::{ArgumentList, Handle};
use crate::api::ffi::{Array, chained};
use crate::error::{Error, Result, check_flags, error};
use crate::object::launch::Request;
use crate::object::{Enqueue, Events, Kernel, Queue, Range};

entry_points!(
    fn urEnqueueKernelLaunchWithArgsExp(
        hQueue: &Handle<Queue>,
        hKernel: &Handle<Kernel>,
        range: Range,
        pArgs: ArgumentList,
        launchPropList: Option<&ur_kernel_launch_ext_properties_t>,
        events: Events,
    ) -> Result<()> {
        let call = Enqueue::new(hQueue, events)?;
        // SAFETY: the properties begin a chain.
        let cooperative = unsafe { is_cooperative(launchPropList) }?;
        Request { kernel: hKernel, range, arguments: pArgs, cooperative }.enqueue(call)
    }

    #[releases(V2026_0..=V2026_1, v2026_1)]
    fn urEnqueueKernelLaunch(
        hQueue: &Handle<Queue>,
        hKernel: &Handle<Kernel>,
        range: Range,
        launchPropList: Option<&ur_kernel_launch_ext_properties_t>,
        events: Events,
    ) -> Result<()> {
        // SAFETY: the properties begin a chain.
        let (arguments, cooperative) = (ArgumentList::default(), unsafe { is_cooperative(launchPropList) }?);
        Request { kernel: hKernel, range, arguments, cooperative }.enqueue(Enqueue::new(hQueue, events)?)
    }

    #[releases(V2025_3..=V2025_3, v2025_3)]
    fn urEnqueueKernelLaunch(
        hQueue: &Handle<Queue>,
        hKernel: &Handle<Kernel>,
        range: Range,
        launchPropList: Array<ur_kernel_launch_property_t>,
        events: Events,
    ) -> Result<()> {
        let (arguments, cooperative) =
            (ArgumentList::default(), is_cooperative_in_2025(launchPropList.get()?)?);
        Request { kernel: hKernel, range, arguments, cooperative }.enqueue(Enqueue::new(hQueue, events)?)
    }
);

#[cold]
fn no_clusters() -> Error {
    error!(UNSUPPORTED_FEATURE, "launchPropList asks for clusters, which Level Zero lacks")
}

/// Checks the properties of a launch. Scratch memory for a group needs nothing here, because SYCL also passes
/// it as a local argument.
///
/// # Safety
/// Their `pNext` is null or begins a chain that can be read.
#[inline(always)]
unsafe fn is_cooperative(properties: Option<&ur_kernel_launch_ext_properties_t>) -> Result<bool> {
    let Some(properties) = properties else { return Ok(false) };
    check_flags(properties.flags, UR_KERNEL_LAUNCH_FLAGS_MASK, "launchPropList->flags")?;
    // SAFETY: the structure itself is not read.
    match unsafe { chained::<c_void>(properties.pNext, UR_STRUCTURE_TYPE_KERNEL_LAUNCH_CLUSTER_PROPERTY) } {
        Some(_) => Err(no_clusters()),
        None => Ok(properties.flags & UR_KERNEL_LAUNCH_FLAG_COOPERATIVE != 0),
    }
}

#[inline(always)]
fn is_cooperative_in_2025(properties: &[ur_kernel_launch_property_t]) -> Result<bool> {
    properties.iter().try_fold(false, |cooperative, property| match property.id {
        // SAFETY: the id says which member of the union is in use.
        UR_KERNEL_LAUNCH_PROPERTY_ID_COOPERATIVE => Ok(unsafe { property.value.cooperative } != 0),
        UR_KERNEL_LAUNCH_PROPERTY_ID_IGNORE
        | UR_KERNEL_LAUNCH_PROPERTY_ID_WORK_GROUP_MEMORY
        | UR_KERNEL_LAUNCH_PROPERTY_ID_OPPORTUNISTIC_QUEUE_SERIALIZE => Ok(cooperative),
        UR_KERNEL_LAUNCH_PROPERTY_ID_CLUSTER_DIMENSION => Err(no_clusters()),
        unknown => Err(error!(INVALID_ENUMERATION, "launchPropList has the unknown id {unknown}")),
    })
}
