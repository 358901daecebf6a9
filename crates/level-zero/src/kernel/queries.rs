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

    /// The local memory of a launch with `arguments`, as the driver lays it out. None of them may ask for
    /// more than the device has.
    pub fn local_bytes_with(&self, arguments: ArgumentsRef<'_>) -> Result<usize> {
        let (api, mut properties) = (self.device.driver.api, ze_kernel_properties_t::new());
        let locals = || (0..).zip(arguments.iter()).filter(|(_, (size, _))| *size == ArgumentSize::LOCAL);
        self.with_raw(|raw| {
            let set = |most: usize| {
                locals().try_for_each(|(index, (_, value))| {
                    let bytes = local_bytes(value).min(most);
                    // SAFETY: the handle is locked, and every launch sets its own arguments.
                    unsafe { call!(api, zeKernelSetArgumentValue(raw, index, bytes, ptr::null())) }
                })
            };
            // SAFETY: the handle is locked, and the output is a local.
            let asked = set(usize::MAX)
                .and_then(|()| unsafe { call!(api, zeKernelGetProperties(raw, &mut properties)) });
            // The driver suggests no group size for a handle that is left with too much.
            asked.and(set(1))
        })?;
        Ok(properties.localMemSize as usize)
    }

    /// How many groups of this size can run at once, as those of a cooperative launch must.
    pub fn max_cooperative_groups(&self, [x, y, z]: [u32; 3]) -> Result<u32> {
        let (api, mut count) = (self.device.driver.api, 0);
        // SAFETY: the handle is locked, and every launch sets its own group size.
        self.with_raw(|raw| unsafe {
            call!(api, zeKernelSetGroupSize(raw, x, y, z))?;
            call!(api, zeKernelSuggestMaxCooperativeGroupCount(raw, &mut count))
        })?;
        Ok(count)
    }
}
