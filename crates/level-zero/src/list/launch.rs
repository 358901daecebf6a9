//! The driver calls that append a launch.

use std::ptr;

use level_zero_sys::*;

use super::{List, Sync};
use crate::api::call_intercepted;
use crate::arguments::local_bytes;
use crate::kernel::Handle;
use crate::{ArgumentSize, Error, EventRef, Launch, Result};

const LAUNCH_WITH_ARGUMENTS: &&str = &"zeCommandListAppendLaunchKernelWithArguments";

impl Launch<'_> {
    /// Whether the call that takes an array of arguments can append it. That call reads one pointer for each
    /// of the kernel's arguments, however long the array is.
    #[inline(always)]
    fn fits_one_call(&self) -> bool {
        self.arguments.complete
            && self.arguments.values.len() == self.kernel.argument_count
            && !self.cooperative
    }
}

impl List {
    #[inline(always)]
    pub(super) fn append_launch(&mut self, launch: &Launch<'_>, sync: Sync<'_>) -> Result<()> {
        let mut handle = launch.kernel.lock(&mut self.kernel_slot)?;
        if handle.offset != launch.geometry.offset {
            self.set_offset(&mut handle, launch.geometry.offset)?;
        }
        match self.launch_directly {
            Some(function) if launch.fits_one_call() => Error::check(
                self.launch_with_arguments(function, &handle, launch, sync),
                LAUNCH_WITH_ARGUMENTS,
            ),
            _ => self.launch_indirectly(&handle, launch, sync.waits, sync.signal),
        }
    }

    #[inline(never)]
    fn launch_indirectly(
        &mut self,
        handle: &Handle,
        launch: &Launch<'_>,
        waits: &[EventRef<'_>],
        signal: Option<EventRef<'_>>,
    ) -> Result<()> {
        self.check_computes()?;
        let sync = Sync { waits, signal };
        match self.api.zeCommandListAppendLaunchKernelWithArguments {
            Some(function)
                if launch.fits_one_call() && self.device.capabilities.launch_with_arguments.is_ok() =>
            {
                let mut call = || self.launch_with_arguments(function, handle, launch, sync);
                Error::check(call_intercepted(LAUNCH_WITH_ARGUMENTS, &mut call), LAUNCH_WITH_ARGUMENTS)
            }
            _ => self.set_and_launch(handle, launch, sync),
        }
    }

    /// For a launch that [fits one call](Launch::fits_one_call).
    #[inline(always)]
    fn launch_with_arguments(
        &mut self,
        function: pfn::zeCommandListAppendLaunchKernelWithArguments,
        handle: &Handle,
        launch: &Launch<'_>,
        sync: Sync<'_>,
    ) -> ze_result_t {
        let [x, y, z] = launch.geometry.group_size;
        let size = ze_group_size_t { groupSizeX: x, groupSizeY: y, groupSizeZ: z };
        let (values, (signal, count, waits)) =
            (launch.arguments.values.as_ptr().cast_mut().cast(), sync.raw());
        // SAFETY: the list and the kernel's handle are locked, there is a readable value for each
        // argument, and `sync` borrows its events.
        unsafe {
            function(
                self.raw(),
                handle.raw.0,
                group_count(launch),
                size,
                values,
                ptr::null(),
                signal,
                count,
                waits,
            )
        }
    }

    #[cold]
    pub(super) fn set_offset(&self, handle: &mut Handle, offset: [u32; 3]) -> Result<()> {
        // SAFETY: the handle is alive and locked.
        unsafe {
            call!(self.api, zeKernelSetGlobalOffsetExp(handle.raw.0, offset[0], offset[1], offset[2]))
        }?;
        handle.offset = offset;
        Ok(())
    }

    /// Sets every argument, changed or not: setting a pointer also records its allocation, which may
    /// be a new one at the old address.
    #[inline(never)]
    pub(super) fn set_and_launch(
        &mut self,
        handle: &Handle,
        launch: &Launch<'_>,
        sync: Sync<'_>,
    ) -> Result<()> {
        let (api, list, kernel) = (self.api, self.raw(), handle.raw.0);
        for (index, (size, value)) in (0..).zip(launch.arguments.iter()) {
            let (size, value) = match size {
                ArgumentSize::UNSET => continue,
                ArgumentSize::LOCAL => (local_bytes(value), ptr::null()),
                _ => (value.len(), value.as_ptr().cast()),
            };
            // SAFETY: the handle is locked, and the value is null or has `size` bytes.
            unsafe { call!(api, zeKernelSetArgumentValue(kernel, index, size, value)) }?;
        }
        let ([x, y, z], groups) = (launch.geometry.group_size, group_count(launch));
        let (signal, count, waits) = sync.raw();
        // SAFETY: the list and the kernel's handle are locked, and `sync` borrows its events.
        unsafe {
            call!(api, zeKernelSetGroupSize(kernel, x, y, z))?;
            if launch.cooperative {
                call!(
                    api,
                    zeCommandListAppendLaunchCooperativeKernel(list, kernel, &groups, signal, count, waits)
                )
            } else {
                call!(api, zeCommandListAppendLaunchKernel(list, kernel, &groups, signal, count, waits))
            }
        }
    }
}

#[inline(always)]
fn group_count(launch: &Launch<'_>) -> ze_group_count_t {
    let [x, y, z] = launch.geometry.groups;
    ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z }
}
