//! A program: SPIR-V or native binaries, and what has been built from them for each device.
//!
//! Level Zero has no separate compile step. Compiling only records the options, and linking hands all
//! the inputs to the driver at once, which also lets it optimise across them.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, c_void};
use std::sync::{Arc, OnceLock};

use level_zero::sys::*;
use level_zero::{Global, Module, Source};
use parking_lot::Mutex;
use ur_sys::*;

use super::context::distinct;
use super::{Context, Device, spirv};
use crate::abi::{Handle, Object, Ref};
use crate::config;
use crate::error::{Error, Result, ensure, error};
use crate::log::log;

/// Without it the compiler may use 32-bit offsets into an allocation.
const LARGE_ALLOCATIONS: &CStr = c"-ze-opt-greater-than-4GB-buffer-required";

pub struct Program {
    pub context: Ref<Context>,
    pub devices: Vec<&'static Handle<Device>>,
    pub il: Option<Arc<[u8]>>,
    constant_sizes: OnceLock<HashMap<u32, usize>>,
    constants: Mutex<BTreeMap<u32, u64>>,
    /// Locked before `constants`, and held while the compiler runs.
    targets: Mutex<Vec<Target>>,
}

impl Object for Program {
    type Opaque = ur_program_handle_t_;
    const ARGUMENT: &'static str = "hProgram";
    const WAITS_WHEN_DROPPED: bool = true;
}

/// The program as it stands for one native device.
#[derive(Clone)]
pub struct Target {
    pub device: &'static level_zero::Device,
    pub stage: Stage,
    pub options: CString,
    pub log: String,
    /// What a build starts from. The result of a link, or an adopted module, has nothing.
    code: Option<Arc<[u8]>>,
}

#[derive(Clone)]
pub enum Stage {
    Created,
    Compiled,
    Built(Arc<Module>),
    Failed,
}

/// Whether a build may leave imports for a later dynamic link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Imports {
    Resolved,
    Deferred,
}

/// A [`Source`] that borrows from no program.
struct Input {
    code: Arc<[u8]>,
    options: CString,
    constants: BTreeMap<u32, u64>,
}

fn join(options: &[&CStr]) -> CString {
    let parts: Vec<_> = options.iter().map(|part| part.to_bytes()).filter(|part| !part.is_empty()).collect();
    CString::new(parts.join(&b' ')).unwrap_or_default()
}

impl Target {
    fn new(device: &Device, code: Option<Arc<[u8]>>, stage: Stage) -> Self {
        Self { device: device.native, stage, options: CString::default(), log: String::new(), code }
    }

    pub fn module(&self) -> Option<&Arc<Module>> {
        if let Stage::Built(module) = &self.stage { Some(module) } else { None }
    }

    fn native_code(&self) -> Option<&[u8]> {
        self.code.as_deref().filter(|code| !spirv::is_spirv(code))
    }

    /// The native binary, which is empty if there is none yet.
    pub fn binary(&self) -> Result<Vec<u8>> {
        match self.module() {
            Some(module) => Ok(module.binary()?),
            None => Ok(self.native_code().unwrap_or_default().to_vec()),
        }
    }

    /// Builds `inputs` into this target. The compiler's refusal is reported as `refusal`.
    fn build(
        &mut self,
        context: &Context,
        inputs: &[Input],
        imports: Imports,
        refusal: ur_result_t,
    ) -> Result<()> {
        let format = if spirv::is_spirv(&inputs[0].code) {
            ZE_MODULE_FORMAT_IL_SPIRV
        } else {
            ZE_MODULE_FORMAT_NATIVE
        };
        let mut modules = inputs.iter().filter(|_| format == ZE_MODULE_FORMAT_IL_SPIRV);
        if let Some(flaw) = modules.find_map(|input| spirv::flaw(&input.code)) {
            (self.stage, self.log) = (Stage::Failed, format!("the SPIR-V is damaged: {flaw}"));
            return Err(Error::new(refusal, format_args!("{}", self.log)));
        }
        let sources: Vec<_> = inputs
            .iter()
            .map(|Input { code, options, constants }| Source { code, options, constants })
            .collect();
        log!(
            DEBUG,
            "building {} module(s) for {} with {:?}",
            inputs.len(),
            self.device.name(),
            inputs[0].options
        );
        let build = Module::build(&context.native, self.device, format, &sources);
        self.log = build.log;
        let result = build.result.and_then(|module| {
            // The driver accepts unresolved imports, expecting a dynamic link. Linking alone names them.
            if imports == Imports::Resolved && module.has_imports()? {
                let link = module.link(&[]);
                link.result.inspect_err(|_| self.log += &link.log)?;
            }
            Ok(module)
        });
        self.stage = result.clone().map_or(Stage::Failed, Stage::Built);
        result.map(drop).map_err(|cause| {
            if self.log.is_empty() {
                self.log = cause.to_string();
            }
            match cause.code() {
                ZE_RESULT_ERROR_MODULE_BUILD_FAILURE | ZE_RESULT_ERROR_MODULE_LINK_FAILURE => {
                    Error::new(refusal, format_args!("{cause}: {}", self.log))
                }
                _ => cause.into(),
            }
        })
    }
}

/// The place of the target that serves `device`: its own, or else its nearest ancestor's.
fn nearest(targets: &[Target], device: &Device, suits: impl Fn(&Target) -> bool) -> Option<usize> {
    device
        .lineage()
        .find_map(|device| targets.iter().position(|target| target.device == device.native && suits(target)))
}

impl Program {
    fn new(
        context: &Handle<Context>,
        devices: &[&'static Handle<Device>],
        il: Option<Arc<[u8]>>,
        all_targets: impl Iterator<Item = Target>,
    ) -> Ref<Self> {
        let mut targets: Vec<Target> = Vec::new();
        for target in all_targets {
            if targets.iter().all(|known| known.device != target.device) {
                targets.push(target);
            }
        }
        Ref::new(Self {
            context: context.to_ref(),
            devices: distinct(devices),
            il,
            constant_sizes: OnceLock::new(),
            constants: Mutex::default(),
            targets: Mutex::new(targets),
        })
    }

    pub fn from_il(context: &Handle<Context>, il: &[u8]) -> Result<Ref<Self>> {
        ensure!(spirv::is_spirv(il), INVALID_BINARY, "pIL does not begin as SPIR-V does");
        let il = Some(Arc::from(il));
        let targets = context.devices.iter().map(|device| Target::new(device, il.clone(), Stage::Created));
        Ok(Self::new(context, &context.devices, il.clone(), targets))
    }

    /// An empty binary is what a program gives for a device that it was not built for.
    pub fn from_binaries(
        context: &Handle<Context>,
        devices: &[&'static Handle<Device>],
        binaries: &[&[u8]],
    ) -> Result<Ref<Self>> {
        devices.iter().try_for_each(|device| context.check(device))?;
        let targets = devices.iter().zip(binaries).map(|(device, &binary)| {
            Target::new(device, (!binary.is_empty()).then(|| binary.into()), Stage::Created)
        });
        Ok(Self::new(context, devices, None, targets))
    }

    /// A module does not say which device it was built for, so it is offered to all.
    pub fn adopt(context: &Handle<Context>, module: &Arc<Module>) -> Ref<Self> {
        let targets =
            context.devices.iter().map(|device| Target::new(device, None, Stage::Built(module.clone())));
        Self::new(context, &context.devices, None, targets)
    }

    /// Sets every constant, or none.
    pub fn set_constants(&self, values: &[(u32, &[u8])]) -> Result<()> {
        // In a native binary the values are already fixed.
        let Some(il) = &self.il else { return Ok(()) };
        let sizes = self.constant_sizes.get_or_init(|| spirv::constant_sizes(il));
        let widen = |&(id, value): &(u32, &[u8])| {
            let size = *sizes
                .get(&id)
                .ok_or_else(|| error!(INVALID_SPEC_ID, "pSpecConstants has the unknown id {id}"))?;
            let (given, mut bytes) = (value.len(), [0; size_of::<u64>()]);
            ensure!(
                given == size && size <= bytes.len(),
                INVALID_VALUE,
                "pSpecConstants gives {given} bytes for id {id}, which has {size}"
            );
            bytes[..size].copy_from_slice(value);
            Ok((id, u64::from_le_bytes(bytes)))
        };
        let widened = values.iter().map(widen).collect::<Result<Vec<_>>>()?;
        self.constants.lock().extend(widened);
        Ok(())
    }

    fn input(&self, code: Arc<[u8]>, options: &CStr) -> Input {
        let large = if config::get().relaxed_allocation_limits { LARGE_ALLOCATIONS } else { c"" };
        Input { code, options: join(&[options, large]), constants: self.constants.lock().clone() }
    }

    /// Runs `step` on the target of each device, with its code, and gives the first failure.
    fn advance(
        &self,
        devices: &[&'static Handle<Device>],
        step: impl Fn(&mut Target, Arc<[u8]>) -> Result<()>,
    ) -> Result<()> {
        devices.iter().try_for_each(|device| self.context.check(device))?;
        let mut targets = self.targets.lock();
        let mut advance = |device: &Device| {
            let index = nearest(&targets, device, |_| true);
            let index =
                index.ok_or_else(|| error!(INVALID_DEVICE, "hProgram was not made for this device"))?;
            let mut target = &mut targets[index];
            let Some(code) = target.code.clone() else {
                ensure!(target.module().is_some(), INVALID_PROGRAM, "hProgram has no code for this device");
                return Ok(());
            };
            // A sub-device gets a build of its own, with its own device globals.
            if target.device != device.native {
                let index = targets.len();
                targets.push(Target::new(device, Some(code.clone()), Stage::Created));
                target = &mut targets[index];
            }
            step(target, code)
        };
        // Every device is tried, because the caller goes on to read the log of each.
        devices.iter().map(|device| advance(device)).fold(Ok(()), Result::and)
    }

    /// A device for which the program is built already keeps that build: kernels may be using it.
    pub fn build(&self, devices: &[&'static Handle<Device>], options: &CStr, imports: Imports) -> Result<()> {
        self.advance(devices, |target, code| {
            if target.module().is_some() {
                return Ok(());
            }
            target.options = options.into();
            target.build(
                &self.context,
                &[self.input(code, options)],
                imports,
                UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE,
            )
        })
    }

    pub fn compile(&self, devices: &[&'static Handle<Device>], options: &CStr) -> Result<()> {
        self.advance(devices, |target, _| {
            ensure!(target.module().is_none(), INVALID_OPERATION, "hProgram is already built");
            ensure!(target.native_code().is_none(), INVALID_OPERATION, "hProgram is a native binary");
            (target.stage, target.options) = (Stage::Compiled, options.into());
            Ok(())
        })
    }

    fn link_input(&self, device: &Device, link_options: &CStr) -> Result<Input> {
        let targets = self.targets.lock();
        let linkable =
            |target: &Target| matches!(target.stage, Stage::Compiled) || target.native_code().is_some();
        let target = nearest(&targets, device, linkable).map(|index| &targets[index]);
        let Some(Target { code: Some(code), options, .. }) = target else {
            return Err(error!(
                INVALID_OPERATION,
                "phPrograms has a program that is not compiled for this device"
            ));
        };
        Ok(self.input(code.clone(), &join(&[options, link_options])))
    }

    /// Gives the new program, and whether linking succeeded: one that failed still holds the log.
    pub fn link(
        context: &Handle<Context>,
        devices: &[&'static Handle<Device>],
        programs: &[&Handle<Self>],
        options: &CStr,
        imports: Imports,
    ) -> Result<(Ref<Self>, Result<()>)> {
        check_context(context, programs)?;
        let (mut targets, mut outcome) = (Vec::<Target>::new(), Ok(()));
        for device in devices {
            context.check(device)?;
            if targets.iter().any(|target| target.device == device.native) {
                continue;
            }
            let inputs = programs
                .iter()
                .map(|program| program.link_input(device, options))
                .collect::<Result<Vec<_>>>()?;
            ensure!(
                inputs.iter().all(|input| spirv::is_spirv(&input.code) == spirv::is_spirv(&inputs[0].code)),
                UNSUPPORTED_FEATURE,
                "phPrograms mixes SPIR-V and native binaries, which Level Zero cannot link"
            );
            ensure!(
                inputs.len() > 1 || spirv::is_spirv(&inputs[0].code),
                INVALID_OPERATION,
                "phPrograms is one native binary, which is built and not linked"
            );
            let mut target = Target { options: options.into(), ..Target::new(device, None, Stage::Created) };
            match target.build(context, &inputs, imports, UR_RESULT_ERROR_PROGRAM_LINK_FAILURE) {
                Err(error) if error.code() != UR_RESULT_ERROR_PROGRAM_LINK_FAILURE => return Err(error),
                result => outcome = outcome.and(result),
            }
            targets.push(target);
        }
        Ok((Self::new(context, devices, None, targets.into_iter()), outcome))
    }

    /// Resolves, on each device, the imports that the builds of `programs` left open.
    pub fn link_dynamically(context: &Handle<Context>, programs: &[&Handle<Self>]) -> Result<()> {
        check_context(context, programs)?;
        let mut by_device = BTreeMap::<_, Vec<Arc<Module>>>::new();
        for program in programs {
            let built = program.modules();
            ensure!(!built.is_empty(), INVALID_PROGRAM, "phPrograms has a program that is not built");
            for (device, module) in built {
                let modules = by_device.entry(device.raw()).or_default();
                if !modules.iter().any(|known| Arc::ptr_eq(known, &module)) {
                    modules.push(module);
                }
            }
        }
        by_device.values().try_for_each(|modules| {
            let link = modules[0].link(&modules[1..]);
            link.result.map_err(|cause| match cause.code() {
                ZE_RESULT_ERROR_MODULE_LINK_FAILURE => error!(PROGRAM_LINK_FAILURE, "{cause}: {}", link.log),
                _ => cause.into(),
            })
        })
    }

    /// How the program stands for `device`. An ancestor's build serves until it has one of its own.
    pub fn target(&self, device: &Device) -> Result<Target> {
        self.context.check(device)?;
        let targets = self.targets.lock();
        let index = nearest(&targets, device, |target| !matches!(target.stage, Stage::Created))
            .or_else(|| nearest(&targets, device, |_| true));
        Ok(index.map_or_else(|| Target::new(device, None, Stage::Created), |index| targets[index].clone()))
    }

    /// Every build, with its device.
    pub fn modules(&self) -> Vec<(&'static level_zero::Device, Arc<Module>)> {
        self.targets
            .lock()
            .iter()
            .filter_map(|target| Some((target.device, target.module()?.clone())))
            .collect()
    }

    /// One build, for what is the same in all.
    pub fn any_module(&self) -> Result<(&'static level_zero::Device, Arc<Module>)> {
        self.modules()
            .into_iter()
            .next()
            .ok_or_else(|| error!(INVALID_PROGRAM_EXECUTABLE, "hProgram is not built"))
    }

    /// The build that runs on `device`.
    pub fn module(&self, device: &Device) -> Result<Arc<Module>> {
        let targets = self.targets.lock();
        let module = nearest(&targets, device, |target| target.module().is_some())
            .and_then(|index| targets[index].module());
        module
            .cloned()
            .ok_or_else(|| error!(INVALID_PROGRAM_EXECUTABLE, "hProgram is not built for this device"))
    }

    pub fn global(&self, device: &Device, name: &CStr) -> Result<Global> {
        self.module(device)?.global(name).map_err(|cause| match is_not_found(cause) {
            true => error!(INVALID_VALUE, "hProgram has no global variable {name:?}"),
            false => cause.into(),
        })
    }

    pub fn function(&self, device: &Device, name: &CStr) -> Result<*mut c_void> {
        let module = self.module(device)?;
        match module.function(name) {
            Err(cause) if is_not_found(cause) && module.kernel_names()?.contains(&name) => Err(error!(
                FUNCTION_ADDRESS_NOT_AVAILABLE,
                "pFunctionName {name:?} is a kernel, which has no address"
            )),
            Err(cause) if is_not_found(cause) => {
                Err(error!(INVALID_KERNEL_NAME, "pFunctionName {name:?} is not in hProgram"))
            }
            result => Ok(result?),
        }
    }
}

/// Drivers have several ways to say that a module lacks a symbol.
fn is_not_found(error: level_zero::Error) -> bool {
    matches!(
        error.code(),
        ZE_RESULT_ERROR_INVALID_ARGUMENT
            | ZE_RESULT_ERROR_INVALID_FUNCTION_NAME
            | ZE_RESULT_ERROR_INVALID_GLOBAL_NAME
            | ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
    )
}

fn check_context(context: &Handle<Context>, programs: &[&Handle<Program>]) -> Result<()> {
    ensure!(!programs.is_empty(), INVALID_SIZE, "count is 0");
    ensure!(
        programs.iter().all(|program| *program.context == *context),
        INVALID_PROGRAM,
        "phPrograms has a program of another context"
    );
    Ok(())
}

impl Drop for Program {
    fn drop(&mut self) {
        let (modules, engine) = (self.modules(), &self.context.engine);
        self.targets.get_mut().clear();
        // The program may destroy a module that it lent as soon as this returns, and its kernels must go first.
        if modules.iter().any(|(_, module)| module.is_borrowed() && Arc::strong_count(module) > 1) {
            let _ = engine.fence().wait();
            engine.reap();
        }
        // A copy in flight may use a global.
        if !modules.is_empty() {
            engine.retire(modules);
        }
    }
}
