//! What a kernel can be asked, away from the launch path.

use std::ptr;

use level_zero_sys::*;

use crate::arguments::local_bytes;
use crate::descriptor::{Descriptor, read_text, text};
use crate::{ArgumentSize, ArgumentsRef, Kernel, Result};

impl Kernel {
    pub fn name(&self) -> Result<String> {
        self.with_raw(|raw| {
            // SAFETY: the handle is locked, and `read_text` passes null or room for `size` bytes.
            read_text(|size, out| unsafe { call!(self.device.driver.api, zeKernelGetName(raw, size, out)) })
        })
    }

    /// The attributes of the kernel's source, such as `reqd_work_group_size(8,1,1)`.
    pub fn attributes(&self) -> Result<String> {
        let (api, mut size) = (self.device.driver.api, 0);
        self.with_raw(|raw| {
            // SAFETY: the handle is locked, and a null string asks for the size alone.
            unsafe { call!(api, zeKernelGetSourceAttributes(raw, &mut size, ptr::null_mut())) }?;
            let mut bytes = vec![0u8; size as usize + 1];
            // SAFETY: the handle is locked, and the buffer has room for `size` bytes.
            unsafe {
                call!(api, zeKernelGetSourceAttributes(raw, &mut size, &mut bytes.as_mut_ptr().cast()))
            }?;
            Ok(text(bytes))
        })
    }

    /// The registers of each hardware thread, if the driver tells.
    pub fn registers(&self) -> Result<Option<u32>> {
        let mut file = zex_kernel_register_file_size_exp_t::new();
        let mut properties = ze_kernel_properties_t { pNext: (&raw mut file).cast(), ..Descriptor::new() };
        // SAFETY: the handle is locked, and both outputs are locals.
        self.with_raw(|raw| unsafe {
            call!(self.device.driver.api, zeKernelGetProperties(raw, &mut properties))
        })?;
        Ok(Some(file.registerFileSize).filter(|&count| count > 0))
    }

    /// Runs `query` on the first handle, with the local arguments among `arguments` set. None of them may ask
    /// for more than the device has.
    fn with_local_arguments(
        &self,
        arguments: Option<ArgumentsRef<'_>>,
        query: impl FnOnce(ze_kernel_handle_t) -> Result<()>,
    ) -> Result<()> {
        let all = || (0..).zip(arguments.into_iter().flat_map(ArgumentsRef::iter));
        self.with_raw(|raw| {
            let set = |most: usize| {
                all().filter(|(_, (size, _))| *size == ArgumentSize::LOCAL).try_for_each(
                    |(index, (_, value))| {
                        let (api, bytes) = (self.device.driver.api, local_bytes(value).min(most));
                        // SAFETY: the handle is locked, and every launch sets its own arguments.
                        unsafe { call!(api, zeKernelSetArgumentValue(raw, index, bytes, ptr::null())) }
                    },
                )
            };
            let asked = set(usize::MAX).and_then(|()| query(raw));
            // The driver suggests no group size for a handle that is left with too much.
            asked.and(set(1))
        })
    }

    /// The local memory of a launch with `arguments`, as the driver lays it out. None of them may ask for
    /// more than the device has.
    pub fn local_bytes_with(&self, arguments: ArgumentsRef<'_>) -> Result<usize> {
        let (api, mut properties) = (self.device.driver.api, ze_kernel_properties_t::new());
        // SAFETY: the handle is locked, and the output is a local.
        self.with_local_arguments(Some(arguments), |raw| unsafe {
            call!(api, zeKernelGetProperties(raw, &mut properties))
        })?;
        Ok(properties.localMemSize as usize)
    }

    /// How many groups of this size can run at once, as those of a cooperative launch must.
    ///
    /// The driver counts the local arguments too: those among `arguments`, which must fit in the device, or
    /// else whatever the kernel last had.
    pub fn max_cooperative_groups(
        &self,
        [x, y, z]: [u32; 3],
        arguments: Option<ArgumentsRef<'_>>,
    ) -> Result<u32> {
        let (api, mut count) = (self.device.driver.api, 0);
        // SAFETY: the handle is locked, and every launch sets its own group size.
        self.with_local_arguments(arguments, |raw| unsafe {
            call!(api, zeKernelSetGroupSize(raw, x, y, z))?;
            call!(api, zeKernelSuggestMaxCooperativeGroupCount(raw, &mut count))
        })?;
        Ok(count)
    }
}
