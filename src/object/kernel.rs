//! A kernel: one native kernel for each device that its program was built for.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use level_zero::KernelSettings;
use level_zero::sys::*;
use ur_sys::*;

use super::launch::KernelArguments;
use super::{Context, Device, Program};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Error, Result, ensure, error};

pub struct Kernel {
    /// Each native kernel once. There is at least one.
    pub natives: Vec<Arc<level_zero::Kernel>>,
    /// The native kernel that serves each [`Device::index`].
    by_device: Box<[Option<Arc<level_zero::Kernel>>]>,
    /// The same, but empty if the program's [loan](Program::loan) has to hear of each launch.
    without_loan: Box<[Option<Arc<level_zero::Kernel>>]>,
    pub argument_count: usize,
    pub arguments: KernelArguments,
    pub program: Ref<Program>,
    pub context: Ref<Context>,
}

impl Object for Kernel {
    type Opaque = ur_kernel_handle_t_;
}

impl Kernel {
    pub fn new(program: &Handle<Program>, name: &CStr) -> Result<Ref<Self>> {
        let create = |(device, module)| {
            level_zero::Kernel::new(&module, device, name).map_err(|cause| match cause.code() {
                ZE_RESULT_ERROR_INVALID_KERNEL_NAME => {
                    error!(INVALID_KERNEL_NAME, "pKernelName {name:?} is not in hProgram")
                }
                _ => cause.into(),
            })
        };
        let natives = program.modules().into_iter().map(create).collect::<Result<Vec<_>>>()?;
        ensure!(!natives.is_empty(), INVALID_PROGRAM_EXECUTABLE, "hProgram is not built");
        let serving = |device: &Device| {
            device
                .lineage()
                .find_map(|device| natives.iter().find(|native| native.device == device.native))
                .cloned()
        };
        Ok(Self::assemble(program, natives.clone(), serving))
    }

    /// A native kernel does not say which device it was made for, so it serves all.
    pub fn adopt(program: &Handle<Program>, native: &Arc<level_zero::Kernel>) -> Ref<Self> {
        let serving = |device: &Device| program.context.check(device).is_ok().then(|| native.clone());
        Self::assemble(program, vec![native.clone()], serving)
    }

    fn assemble(
        program: &Handle<Program>,
        natives: Vec<Arc<level_zero::Kernel>>,
        serving: impl Fn(&Device) -> Option<Arc<level_zero::Kernel>>,
    ) -> Ref<Self> {
        let platform = program.context.devices[0].platform;
        let argument_count = natives[0].properties.numKernelArgs as usize;
        let by_device: Box<[_]> = platform.devices().iter().map(|device| serving(device)).collect();
        Ref::new(Self {
            without_loan: if program.loan.is_none() { by_device.clone() } else { Box::default() },
            by_device,
            argument_count,
            arguments: KernelArguments::new(argument_count),
            natives,
            program: program.to_ref(),
            context: program.context.clone(),
        })
    }

    /// The native kernel for `device`, which the caller knows to be of the kernel's platform.
    #[inline]
    pub fn on(&self, device: &Device) -> Result<&Arc<level_zero::Kernel>> {
        match self.by_device.get(device.index) {
            Some(Some(native)) => Ok(native),
            _ => Err(not_built()),
        }
    }

    /// The same, or `None` for an error and for a kernel of a borrowed module. One test thus serves a launch for both.
    #[inline]
    pub fn plainly_on(&self, device: &Device) -> Option<&Arc<level_zero::Kernel>> {
        self.without_loan.get(device.index)?.as_ref()
    }

    /// A new native kernel of the same code, which has none of the arguments of earlier launches.
    pub fn fresh_on(&self, device: &Device) -> Result<Arc<level_zero::Kernel>> {
        let native = self.on(device)?;
        let name = CString::new(native.name()?).unwrap_or_default();
        Ok(level_zero::Kernel::new(&self.program.module(device)?, native.device, &name)?)
    }

    /// Lets the kernel follow pointers that are not among its arguments. This cannot be undone.
    pub fn allow_indirect_access(&self) -> Result<()> {
        self.change_settings(KernelSettings::with_indirect_access)
    }

    pub fn set_cache_config(&self, flags: ze_cache_config_flags_t) -> Result<()> {
        self.change_settings(|settings| settings.with_cache_config(flags))
    }

    fn change_settings(&self, change: impl Fn(KernelSettings) -> KernelSettings) -> Result<()> {
        for native in self.natives.iter().filter(|native| change(native.settings()) != native.settings()) {
            // A launch that is held has to be encoded with the settings of its call.
            if native.was_held() {
                self.context.engine.flush_all()?;
            }
            native.change_settings(&change)?;
        }
        Ok(())
    }
}

#[cold]
#[inline(never)]
fn not_built() -> Error {
    error!(INVALID_DEVICE, "the program of hKernel is not built for this device")
}

impl Drop for Kernel {
    fn drop(&mut self) {
        (self.by_device, self.without_loan) = Default::default();
        let (natives, engine) = (std::mem::take(&mut self.natives), &self.context.engine);
        match &self.program.loan {
            Some(loan) => engine.retire(loan.keep(natives)),
            None => engine.retire(natives),
        }
    }
}
