//! Modules and their build logs.

use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use level_zero_sys::*;

use super::device::Device;
use super::memory::{self, Allocation};
use super::object;
use super::usage::Usage;
use crate::config::CONFIG;
use crate::ffi::Handle;
use crate::mapping::{Mapping, PAGE};
use crate::native::Unit;
use crate::opencl::Program;
use crate::referee::Rule;
use crate::spirv::{self, Interface};
use crate::{INVALID, Result, schedule, sub_groups, unsupported};

/// A variable of this size stands for any global in no-op mode, where nothing reads or writes it.
const NOOP_GLOBAL_SIZE: usize = 1 << 20;

pub struct BuildLog(pub CString);
object!(BuildLog, _ze_module_build_log_handle_t, BuildLog);

pub struct Module {
    pub device: &'static Handle<Device>,
    pub units: Vec<Unit>,
    interfaces: Vec<Interface>,
    pub kernel_names: Vec<CString>,
    /// Empty until its imports are resolved. It holds `None` in no-op mode, which compiles nothing.
    program: OnceLock<Option<Arc<Program>>>,
    /// The sources and the outcome of the build whose sub-groups [span rows](sub_groups::span_rows).
    linear_units: OnceLock<Vec<Unit>>,
    linear_program: OnceLock<Result<Arc<Program>, String>>,
    pub live_kernels: AtomicUsize,
    /// The addresses and sizes of the globals that were asked for, which count as device memory.
    globals: DashMap<CString, (usize, usize)>,
    pub usage: Arc<Usage>,
}
object!(Module, _ze_module_handle_t, Module);

impl Module {
    /// The error is the build log.
    pub fn build(device: &Device, units: Vec<Unit>) -> Result<Self, String> {
        let interfaces =
            units.iter().map(|unit| spirv::parse(&unit.spirv).map_err(|error| error.to_string()));
        let interfaces = interfaces.collect::<Result<Vec<_>, _>>()?;
        if !CONFIG.noop {
            interfaces
                .iter()
                .try_for_each(|interface| unsupported::check_capabilities(&interface.capabilities))?;
        }
        let kernels = interfaces.iter().flat_map(|interface| &interface.kernels);
        let module = Self {
            device: device.handle(),
            kernel_names: kernels.filter_map(|kernel| CString::new(kernel.name.clone()).ok()).collect(),
            units,
            interfaces,
            program: OnceLock::new(),
            linear_units: OnceLock::new(),
            linear_program: OnceLock::new(),
            live_kernels: 0.into(),
            globals: DashMap::new(),
            usage: Usage::new(Rule::KernelInUse, "a module"),
        };
        match module.link(&[&module]) {
            // Sound code that lacks only its imports waits for a dynamic link.
            Err(_) if module.imports().next().is_some() => {
                schedule::while_building(|| Program::check(&module.units))?;
            }
            built => built?,
        }
        Ok(module)
    }

    fn link(&self, parts: &[&Self]) -> Result<(), String> {
        let build = || {
            let units = parts.iter().flat_map(|part| part.units.iter().zip(&part.interfaces));
            let units: Vec<_> =
                units.map(|(unit, interface)| sub_groups::with_sizes(unit, interface)).collect();
            let program = schedule::while_building(|| Program::build(&units))?;
            let mut interfaces = parts.iter().flat_map(|part| &part.interfaces);
            let mut kernels = interfaces.clone().flat_map(|interface| &interface.kernels);
            // A second build would have its own copy of each variable.
            if kernels.any(|kernel| kernel.effects.uses_sub_groups) && !interfaces.any(|it| it.has_variables)
            {
                self.linear_units.get_or_init(|| units.iter().map(sub_groups::linear).collect());
            }
            Ok::<_, String>(program)
        };
        let program = (!CONFIG.noop).then(build).transpose()?;
        self.program.get_or_init(|| program.map(Arc::new));
        Ok(())
    }

    fn exports(&self, name: &str) -> bool {
        self.interfaces.iter().any(|interface| interface.exports.iter().any(|export| export == name))
    }

    /// What it needs from other modules.
    fn imports(&self) -> impl Iterator<Item = &String> {
        let all = self.interfaces.iter().flat_map(|interface| &interface.imports);
        all.filter(|name| !spirv::is_built_in(name) && !self.exports(name))
    }

    pub fn is_linked(&self) -> bool {
        self.program.get().is_some()
    }

    /// Builds it together with those of `others` that it needs, directly or not.
    pub fn link_with(&self, others: &[Handle<Module>]) -> Result<(), String> {
        let mut parts = vec![self];
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            for name in part.imports() {
                if !parts.iter().any(|part| part.exports(name)) {
                    parts.extend(others.iter().map(|other| &**other).find(|other| other.exports(name)));
                }
            }
            next += 1;
        }
        self.link(&parts)
    }

    pub fn program(&self) -> Result<Option<&Arc<Program>>> {
        self.program.get().map(Option::as_ref).ok_or(ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED)
    }

    /// The build whose sub-groups span rows, which is made on first use. The error says why there is none.
    pub fn linear_program(&self) -> Result<Arc<Program>, String> {
        let units = self.linear_units.get().ok_or("its module has global variables")?;
        self.linear_program
            .get_or_init(|| schedule::while_building(|| Program::build(units)).map(Arc::new))
            .clone()
    }

    pub fn kernel(&self, name: &CStr) -> Option<&spirv::Kernel> {
        let mut kernels = self.interfaces.iter().flat_map(|interface| &interface.kernels);
        kernels.find(|kernel| kernel.name.as_bytes() == name.to_bytes())
    }

    pub fn has_function(&self, name: &CStr) -> bool {
        let mut functions = self.interfaces.iter().flat_map(|interface| &interface.functions);
        functions.any(|function| function.as_bytes() == name.to_bytes())
    }

    /// The address and the size of a global variable.
    pub fn global(&self, name: &CStr) -> Result<(usize, usize)> {
        self.globals.entry(name.into()).or_try_insert_with(|| self.register_global(name)).map(|place| *place)
    }

    fn register_global(&self, name: &CStr) -> Result<(usize, usize)> {
        let allocation =
            |(address, size)| Allocation::new(address, size, ZE_MEMORY_TYPE_DEVICE, Some(self.device));
        let place = if let Some(program) = self.program()? {
            let place = program.global(name).ok_or(INVALID)?;
            allocation(place).register(program.clone());
            place
        } else {
            let pages = Mapping::allocate(NOOP_GLOBAL_SIZE, PAGE)?;
            let place = (pages.address(), NOOP_GLOBAL_SIZE);
            allocation(place).register(pages);
            place
        };
        Ok(place)
    }

    pub fn destroy(&self) {
        self.usage.destroy();
        for global in &self.globals {
            // It fails only if the program freed the global, which leaves nothing to do.
            let _ = memory::free(global.value().0, "destroyed with its module");
        }
    }
}
