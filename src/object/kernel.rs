//! A kernel: one native kernel for each device that its program was built for.

use std::ffi::CStr;
use std::sync::Arc;

use level_zero::sys::*;
use spin::mutex::SpinMutex;
use spin::relax::Yield;
use ur_sys::*;

use super::{Context, Device, Program, StoredArguments};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Error, Result, ensure, error};

/// An array with more arguments than this is copied into the kernel. SYCL's kernels have a few dozen at most.
pub const MAX_IN_PLACE: usize = 64;

pub struct Kernel {
    /// Each native kernel once. There is at least one.
    pub natives: Vec<Arc<level_zero::Kernel>>,
    /// The native kernel that serves each [`Device::index`].
    by_device: Box<[Option<Arc<level_zero::Kernel>>]>,
    argument_count: usize,
    /// The same, or a length that no array has if that is above [`MAX_IN_PLACE`].
    in_place_count: usize,
    /// Taken for every argument, and SYCL has a lock of its own around it, so it is the cheapest kind.
    pub arguments: SpinMutex<StoredArguments, Yield>,
    pub program: Ref<Program>,
    pub context: Ref<Context>,
}

impl Object for Kernel {
    type Opaque = ur_kernel_handle_t_;
    const ARGUMENT: &'static str = "hKernel";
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
        Ref::new(Self {
            by_device: platform.devices().iter().map(|device| serving(device)).collect(),
            argument_count,
            in_place_count: if argument_count <= MAX_IN_PLACE { argument_count } else { usize::MAX },
            arguments: SpinMutex::new(StoredArguments::new(argument_count)),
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

    #[inline]
    pub fn argument_count(&self) -> usize {
        self.argument_count
    }

    /// Whether an array of `length` arguments has them all, and is short enough to be used where it lies.
    #[inline]
    pub fn takes_in_place(&self, length: usize) -> bool {
        length == self.in_place_count
    }

    /// Lets the kernel follow pointers that are not among its arguments. This cannot be undone.
    pub fn allow_indirect_access(&self) -> Result<()> {
        Ok(self.natives.iter().try_for_each(|native| native.allow_indirect_access())?)
    }

    pub fn set_cache_config(&self, flags: ze_cache_config_flags_t) -> Result<()> {
        Ok(self.natives.iter().try_for_each(|native| native.set_cache_config(flags))?)
    }

    /// How many groups can run at once if each also takes `local_bytes` of local memory.
    pub fn max_cooperative_groups(
        &self,
        device: &Device,
        group_size: [u32; 3],
        local_bytes: usize,
    ) -> Result<u32> {
        let native = self.on(device)?;
        let items = group_size.iter().fold(1u32, |items, &size| items.saturating_mul(size));
        ensure!(
            (1..=native.max_group_size).contains(&items),
            INVALID_WORK_GROUP_SIZE,
            "pLocalWorkSize is {group_size:?}, but a group of hKernel has 1 to {} items",
            native.max_group_size
        );
        let count = native.max_cooperative_groups(group_size)?;
        if local_bytes == 0 {
            return Ok(count);
        }
        // The driver knows nothing of memory that is only given at the launch.
        let per_group = local_bytes.saturating_add(native.properties.localMemSize as usize);
        let per_core = device.native.compute.maxSharedLocalMemory as usize / per_group;
        Ok(count.min((per_core as u32).saturating_mul(device.native.cores())))
    }
}

#[cold]
#[inline(never)]
fn not_built() -> Error {
    error!(INVALID_DEVICE, "the program of hKernel is not built for this device")
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.by_device = Box::default();
        self.context.engine.retire(std::mem::take(&mut self.natives));
    }
}
