//! `urKernelSetArg*`, which 2026.2 no longer has.

use std::ffi::c_void;

use ur_sys::*;

use crate::abi::{Argument, Handle};
use crate::error::Result;
use crate::object::Kernel;

entry_points!(
    #[releases(V2025_3..=V2026_1, v2026_1)]
    fn urKernelSetArgValue(
        hKernel: &Handle<Kernel>,
        argIndex: u32,
        argSize: usize,
        pProperties: *const ur_kernel_arg_value_properties_t,
        pArgValue: *const c_void,
    ) -> Result<()> {
        // SAFETY: the value is null or has `argSize` bytes.
        unsafe {
            let done = match argSize {
                _ if pArgValue.is_null() => false,
                4 => hKernel.arguments.overwrite::<4>(argIndex, *pArgValue.cast()),
                8 => hKernel.arguments.overwrite::<8>(argIndex, *pArgValue.cast()),
                _ => false,
            };
            if done { Ok(()) } else { set_value(hKernel, argIndex, argSize, pArgValue) }
        }
    }

    #[releases(V2025_3..=V2026_1, v2026_1)]
    fn urKernelSetArgPointer(
        hKernel: &Handle<Kernel>,
        argIndex: u32,
        pProperties: *const ur_kernel_arg_pointer_properties_t,
        pArgValue: *const c_void,
    ) -> Result<()> {
        let done = hKernel.arguments.overwrite(argIndex, pArgValue.expose_provenance().to_ne_bytes());
        if done { Ok(()) } else { set_pointer(hKernel, argIndex, pArgValue) }
    }

    #[releases(V2025_3..=V2026_1, v2026_1)]
    fn urKernelSetArgLocal(
        hKernel: &Handle<Kernel>,
        argIndex: u32,
        argSize: usize,
        pProperties: *const ur_kernel_arg_local_properties_t,
    ) -> Result<()> {
        hKernel.arguments.set(argIndex, Argument::Local(argSize))
    }

    #[releases(V2025_3..=V2026_1, v2026_1)]
    fn urKernelSetArgMemObj(
        hKernel: &Handle<Kernel>,
        argIndex: u32,
        pProperties: Option<&ur_kernel_arg_mem_obj_properties_t>,
        hArgValue: ur_mem_handle_t,
    ) -> Result<()> {
        let access = pProperties.map_or(0, |properties| properties.memoryAccess);
        // SAFETY: a program must keep an argument alive for as long as it launches with it.
        match unsafe { Argument::memory(hArgValue, access) }? {
            Argument::Object(binding) if hKernel.arguments.rebind(argIndex, binding) => Ok(()),
            argument => hKernel.arguments.set(argIndex, argument),
        }
    }

    #[releases(V2025_3..=V2026_1, v2026_1)]
    fn urKernelSetArgSampler(
        hKernel: &Handle<Kernel>,
        argIndex: u32,
        pProperties: *const ur_kernel_arg_sampler_properties_t,
        hArgValue: ur_sampler_handle_t,
    ) -> Result<()> {
        // SAFETY: as for a memory object.
        hKernel.arguments.set(argIndex, unsafe { Argument::sampler(hArgValue) }?)
    }
);

// These two are out of line so that the entry points need no stack frame when `overwrite` succeeds.

/// # Safety
/// `value` is null or has `size` bytes.
#[inline(never)]
unsafe fn set_value(kernel: &Kernel, index: u32, size: usize, value: *const c_void) -> Result<()> {
    // SAFETY: the value is copied before this returns.
    kernel.arguments.set(index, unsafe { Argument::value(value, size) }?)
}

#[inline(never)]
fn set_pointer(kernel: &Kernel, index: u32, pointer: *const c_void) -> Result<()> {
    kernel.arguments.set(index, Argument::pointer(&pointer))
}
