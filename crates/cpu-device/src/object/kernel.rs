//! Kernels, and the launches that copy their state.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock};

use level_zero_sys::*;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::device::{EUS_PER_SUBSLICE, MAX_GROUP_SIZE, SUBSLICES_PER_SLICE, THREADS_PER_EU};
use super::image::{Image, Sampler};
use super::memory::{self, Allocation};
use super::module::Module;
use super::object;
use super::usage::Usage;
use crate::config::CONFIG;
use crate::ffi::{Array, Handle};
use crate::opencl::{self, Range, Value};
use crate::referee::Rule;
use crate::spirv::{self, Parameter};
use crate::{INVALID, Result, sub_groups, unsupported};

/// What Intel's GPUs mostly compile for; reported where nothing is compiled.
const NOOP_SUB_GROUP_SIZE: u32 = 16;
/// The bytes that all of a kernel's arguments may take.
pub const MAX_ARGUMENTS_SIZE: u32 = 2048;
/// The amounts of local memory, in KiB, that a GPU can give a group.
const LOCAL_MEMORY_SIZES: [usize; 11] = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128];

#[derive(Clone)]
pub enum Argument {
    Unset,
    /// As in Intel's driver, the allocation is the one that held the address when the argument was set.
    Pointer(usize, Option<Arc<Allocation>>),
    Local(usize),
    Bytes(SmallVec<[u8; 16]>),
    Image(Arc<Image>),
    Sampler(Arc<Sampler>),
}

/// What stays on a kernel's handle from one launch to the next.
#[derive(Clone)]
pub struct Settings {
    pub arguments: Vec<Argument>,
    pub group_size: [u32; 3],
    pub offset: [u32; 3],
}

pub struct Kernel {
    pub module: Arc<Module>,
    pub name: CString,
    pub signature: spirv::Kernel,
    /// `None` in no-op mode.
    code: Option<opencl::Kernel>,
    /// The same from the module's build whose sub-groups span rows.
    linear_code: OnceLock<Result<opencl::Kernel, String>>,
    has_warned: Once,
    settings: Mutex<Settings>,
    pub indirect_access: AtomicU32,
    pub usage: Arc<Usage>,
}
object!(Kernel, _ze_kernel_handle_t, Kernel);

impl Kernel {
    pub fn new(module: Arc<Module>, name: &CStr) -> Result<Self> {
        let program = module.program()?.cloned();
        let signature = module.kernel(name).ok_or(ZE_RESULT_ERROR_INVALID_KERNEL_NAME)?.clone();
        if program.is_some() {
            unsupported::check_kernel(name)?;
        }
        let largest =
            signature.required_group_size.unwrap_or([MAX_GROUP_SIZE, 1, 1]).map(|size| size as usize);
        let code = program.map(|program| opencl::Kernel::new(program, name, largest)).transpose();
        let code = code.map_err(|_| ZE_RESULT_ERROR_INVALID_KERNEL_NAME)?;
        let settings = Settings {
            arguments: vec![Argument::Unset; signature.parameters.len()],
            group_size: signature.required_group_size.unwrap_or([1; 3]),
            offset: [0; 3],
        };
        module.live_kernels.fetch_add(1, Relaxed);
        let (settings, usage) = (Mutex::new(settings), Usage::new(Rule::KernelInUse, "a kernel"));
        Ok(Self {
            module,
            name: name.into(),
            signature,
            code,
            linear_code: OnceLock::new(),
            has_warned: Once::new(),
            settings,
            indirect_access: 0.into(),
            usage,
        })
    }

    pub fn destroy(&self) {
        self.usage.destroy();
        self.module.live_kernels.fetch_sub(1, Relaxed);
    }

    #[inline]
    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        Rule::KernelShared.alone(&self.settings)
    }

    /// Like Intel's driver, it gives the arguments whole kibibytes.
    pub fn local_memory(&self, settings: &Settings) -> usize {
        let size = |argument: &Argument| if let Argument::Local(size) = argument { *size } else { 0 };
        let arguments = settings.arguments.iter().map(size).fold(0, usize::saturating_add);
        let own = self.code.as_ref().map_or(0, |code| code.local_memory);
        arguments.div_ceil(1024).saturating_mul(1024).saturating_add(own)
    }

    /// The most groups that a cooperative launch may have, with the group size and the local arguments that
    /// were last set.
    pub fn max_cooperative_groups(&self, settings: &Settings) -> u32 {
        // The OpenCL runtime runs groups one after another, so only a single one is sure to be resident.
        if !CONFIG.cooperative {
            return 1;
        }
        let threads = settings.group_size.iter().product::<u32>().div_ceil(self.sub_group_size().max(1));
        let by_threads = SUBSLICES_PER_SLICE * (EUS_PER_SUBSLICE * THREADS_PER_EU / threads);
        let local = self.local_memory(settings);
        let rounded = LOCAL_MEMORY_SIZES.into_iter().map(|kib| kib << 10).find(|&size| size >= local);
        let all = (SUBSLICES_PER_SLICE * CONFIG.profile.local_memory) as usize;
        let by_memory = if local == 0 { u32::MAX } else { (all / rounded.unwrap_or(local)) as u32 };
        (by_threads.min(by_memory) / CONFIG.profile.compute_engines).max(1)
    }

    pub fn sub_group_size(&self) -> u32 {
        let compiled = self.code.as_ref().map_or(NOOP_SUB_GROUP_SIZE, |code| code.sub_group_size);
        self.signature.required_sub_group_size.unwrap_or(compiled)
    }

    /// The code whose sub-groups are those of a GPU, for a launch with these settings.
    fn code_for(&self, settings: &Settings) -> Option<&opencl::Kernel> {
        let usual = self.code.as_ref()?;
        if !self.signature.effects.uses_sub_groups
            || !sub_groups::span_rows(settings.group_size, self.sub_group_size())
        {
            return Some(usual);
        }
        let group = settings.group_size.map(|size| size as usize);
        let make = || opencl::Kernel::new(self.module.linear_program()?, &self.name, group);
        let obstacle = match (settings.offset == [0; 3]).then(|| self.linear_code.get_or_init(make)) {
            Some(Ok(linear)) => return Some(linear),
            Some(Err(reason)) => reason,
            None => "it has a global offset",
        };
        self.has_warned.call_once(|| {
            crate::say(format_args!(
                "kernel {:?} starts a new sub-group with each row of its work-group, unlike on a GPU, because {obstacle}",
                self.name
            ));
        });
        Some(usual)
    }

    #[inline]
    pub fn parameter(&self, index: u32) -> Result<Parameter> {
        let parameter = self.signature.parameters.get(index as usize);
        parameter.copied().ok_or(ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX)
    }

    #[inline]
    pub fn check_group_size(&self, size: [u32; 3]) -> Result {
        let items = size.iter().fold(1u32, |product, &side| product.saturating_mul(side));
        if (1..=MAX_GROUP_SIZE).contains(&items)
            && self.signature.required_group_size.is_none_or(|r| r == size)
        {
            return Ok(());
        }
        self.refuse_group_size(size)
    }

    #[cold]
    fn refuse_group_size(&self, size: [u32; 3]) -> Result {
        let error = ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
        match self.signature.required_group_size {
            // Intel's driver refuses this once, and accepts it the second time.
            Some(required) => Rule::GroupSize
                .refuse(error, format_args!("{:?} requires {required:?}, not {size:?}", self.name)),
            None => Err(error),
        }
    }
}

impl Argument {
    /// Reads an argument as `zeKernelSetArgumentValue` gets it. A null value stands for zeros.
    pub fn read(parameter: Parameter, size: usize, value: &Array<u8>) -> Result<Self> {
        let padded = |length: usize| -> Result<SmallVec<[u8; 16]>> {
            if size == 0 && length != 0 || length > MAX_ARGUMENTS_SIZE as usize {
                return Err(ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE);
            }
            let mut bytes =
                SmallVec::from_slice(value.read(if value.is_null() { 0 } else { size.min(length) })?);
            bytes.resize(length, 0);
            Ok(bytes)
        };
        let word =
            || if value.is_null() { Ok(0) } else { padded(size_of::<usize>()).map(|bytes| address(&bytes)) };
        Ok(match parameter {
            Parameter::Local => Self::Local(size),
            Parameter::Value(length) => Self::Bytes(padded(length)?),
            Parameter::Pointer => word().map(|address| Self::Pointer(address, memory::find(address)))?,
            Parameter::Image => {
                let image = Handle::<Image>::check(word()? as _)?;
                image.for_kernels.as_ref().ok_or(ZE_RESULT_ERROR_UNSUPPORTED_IMAGE_FORMAT)?;
                Self::Image(image.share())
            }
            Parameter::Sampler => Self::Sampler(Handle::<Sampler>::check(word()? as _)?.share()),
        })
    }

    /// Reads an argument as `zeCommandListAppendLaunchKernelWithArguments` gets it: with no size.
    pub fn read_unsized(parameter: Parameter, value: &Array<u8>) -> Result<Self> {
        let size = match parameter {
            Parameter::Local => address(value.read(size_of::<usize>())?),
            Parameter::Value(length) => length,
            _ => size_of::<usize>(),
        };
        Self::read(parameter, size, value)
    }
}

fn address(bytes: &[u8]) -> usize {
    bytes.try_into().map_or(0, usize::from_ne_bytes)
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub settings: Settings,
    pub groups: [u32; 3],
}

impl Launch {
    pub fn usages(&self) -> impl Iterator<Item = &Arc<Usage>> {
        let arguments = self.settings.arguments.iter().filter_map(|argument| match argument {
            Argument::Pointer(_, Some(allocation)) => Some(&allocation.usage),
            Argument::Image(image) => Some(&image.usage),
            _ => None,
        });
        arguments.chain([&self.kernel.usage, &self.kernel.module.usage])
    }

    /// The pointer arguments that lie in an allocation.
    pub fn pointers(&self) -> impl Iterator<Item = (usize, &Arc<Allocation>)> {
        self.settings.arguments.iter().filter_map(|argument| match argument {
            Argument::Pointer(address, Some(allocation)) => Some((*address, allocation)),
            _ => None,
        })
    }

    /// Checks it for a list of `card`.
    pub fn check(&self, card: u32) -> Result {
        let name = &self.kernel.name;
        let local = self.kernel.local_memory(&self.settings);
        for (index, argument) in self.settings.arguments.iter().enumerate() {
            match argument {
                Argument::Pointer(_, Some(allocation)) => allocation.check_reachable(card)?,
                Argument::Unset => {
                    let detail = format!("{name:?} was launched without argument {index}");
                    return Rule::ArgumentUnset.refuse(INVALID, detail);
                }
                _ => {}
            }
        }
        self.check_pointers_in_values(card);
        let limit = CONFIG.profile.local_memory as usize;
        if local > limit {
            let detail = format!("{name:?} needs {local} bytes of local memory, and there are {limit}");
            return Rule::LocalMemory.refuse(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, detail);
        }
        Ok(())
    }

    /// The allocations that words of its by-value arguments point to.
    pub fn allocations_in_values(&self) -> impl Iterator<Item = Arc<Allocation>> {
        let values = self.settings.arguments.iter().filter_map(|argument| match argument {
            Argument::Bytes(bytes) => Some(bytes.chunks_exact(size_of::<usize>())),
            _ => None,
        });
        values.flatten().map(address).filter_map(memory::find)
    }

    /// Reports a pointer inside a structure to memory that a GPU would not have in place.
    fn check_pointers_in_values(&self, card: u32) {
        let indirect = self.kernel.indirect_access.load(Relaxed);
        let is_argument = |found: &Allocation| self.usages().any(|usage| Arc::ptr_eq(usage, &found.usage));
        if self
            .allocations_in_values()
            .any(|found| !found.is_resident_for(card, indirect) && !is_argument(&found))
        {
            let name = &self.kernel.name;
            Rule::IndirectAccess
                .report(format_args!("{name:?} gets a pointer inside a value, without the flag for it"));
        }
    }

    /// # Safety
    /// The kernel may safely access memory through its arguments.
    pub unsafe fn run(&self) {
        let Some(code) = self.kernel.code_for(&self.settings).filter(|_| !self.groups.contains(&0)) else {
            return;
        };
        let group = self.settings.group_size.map(|size| size as usize);
        let global = std::array::from_fn(|axis| group[axis] * self.groups[axis] as usize);
        let range = Range { offset: self.settings.offset.map(|offset| offset as usize), global, group };
        let values = self.settings.arguments.iter().map(|argument| match argument {
            Argument::Unset => Value::Pointer(0),
            Argument::Pointer(address, _) => Value::Pointer(*address),
            Argument::Local(size) => Value::Local(*size),
            Argument::Bytes(bytes) => Value::Bytes(bytes),
            Argument::Image(image) => {
                Value::Bytes(image.for_kernels.as_ref().map_or(&[], |image| image.as_argument()))
            }
            Argument::Sampler(sampler) => {
                Value::Bytes(sampler.0.as_ref().map_or(&[], |sampler| sampler.as_argument()))
            }
        });
        // SAFETY: by this function's contract.
        match unsafe { code.run(values, &range) } {
            Ok(()) => {}
            Err(_) if opencl::has_shut_down() => {
                static SAID: Once = Once::new();
                SAID.call_once(|| crate::say("the program is exiting, so its pending kernels do not run"));
            }
            Err(error) => crate::say(format_args!("kernel {:?} did not run: {error}", self.kernel.name)),
        }
    }
}
