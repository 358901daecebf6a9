//! A program: SPIR-V or native binaries, and what has been built from them for each device.
//!
//! Level Zero has no separate compile step. Compiling only records the options, and linking hands all
//! the inputs to the driver at once, which also lets it optimise across them.

mod build;
mod loan;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};

use level_zero::sys::*;
use level_zero::{Global, Module};
use threading::{Mutex, rank};
use ur_sys::*;

use self::build::{Build, Input};
pub use self::build::{Imports, Stage};
pub use self::loan::Loan;
use super::context::distinct;
use super::{Context, Device, spirv};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, ensure, error};

pub struct Program {
    pub context: Ref<Context>,
    pub devices: Vec<&'static Handle<Device>>,
    pub il: Option<Arc<[u8]>>,
    constant_sizes: OnceLock<HashMap<u32, usize>>,
    constants: Mutex<BTreeMap<u32, u64>, rank::Leaf>,
    /// Held while the compiler runs.
    builds: Mutex<Vec<Build>, rank::Program>,
    /// Set if its module is borrowed.
    pub loan: Option<Arc<Loan>>,
}

impl Object for Program {
    type Opaque = ur_program_handle_t_;
    const WAITS_WHEN_DROPPED: bool = true;
}

/// The place of the build that serves `device`: its own, or else its nearest ancestor's.
fn nearest(builds: &[Build], device: &Device, suits: impl Fn(&Build) -> bool) -> Option<usize> {
    device
        .lineage()
        .find_map(|device| builds.iter().position(|build| build.device == device.native && suits(build)))
}

impl Program {
    fn new(
        context: &Handle<Context>,
        devices: &[&'static Handle<Device>],
        il: Option<Arc<[u8]>>,
        all_builds: impl Iterator<Item = Build>,
    ) -> Ref<Self> {
        let mut builds: Vec<Build> = Vec::new();
        for build in all_builds {
            if builds.iter().all(|known| known.device != build.device) {
                builds.push(build);
            }
        }
        let is_borrowed = builds.iter().filter_map(Build::module).any(|module| module.is_borrowed());
        Ref::new(Self {
            loan: is_borrowed.then(Arc::default),
            context: context.to_ref(),
            devices: distinct(devices),
            il,
            constant_sizes: OnceLock::new(),
            constants: Mutex::default(),
            builds: Mutex::new(builds),
        })
    }

    pub fn from_il(context: &Handle<Context>, il: &[u8]) -> Result<Ref<Self>> {
        ensure!(spirv::is_spirv(il), INVALID_BINARY, "pIL does not begin as SPIR-V does");
        let il = Some(Arc::from(il));
        let builds = context.devices.iter().map(|device| Build::new(device, il.clone(), Stage::Created));
        Ok(Self::new(context, &context.devices, il.clone(), builds))
    }

    /// An empty binary is what a program gives for a device that it was not built for.
    pub fn from_binaries(
        context: &Handle<Context>,
        devices: &[&'static Handle<Device>],
        binaries: &[&[u8]],
    ) -> Result<Ref<Self>> {
        devices.iter().try_for_each(|device| context.check(device))?;
        let builds = devices.iter().zip(binaries).map(|(device, &binary)| {
            Build::new(device, (!binary.is_empty()).then(|| binary.into()), Stage::Created)
        });
        Ok(Self::new(context, devices, None, builds))
    }

    /// A module does not say which device it was built for, so it is offered to all.
    pub fn adopt(context: &Handle<Context>, module: &Arc<Module>) -> Ref<Self> {
        let builds =
            context.devices.iter().map(|device| Build::new(device, None, Stage::Built(module.clone())));
        Self::new(context, &context.devices, None, builds)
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

    fn input(&self, code: Arc<[u8]>, options: &[&CStr]) -> Input {
        Input::new(code, options, self.constants.lock().clone())
    }

    /// Runs `step` on the build of each device, with its code, and gives the first failure.
    fn advance(
        &self,
        devices: &[&'static Handle<Device>],
        step: impl Fn(&mut Build, Arc<[u8]>) -> Result<()>,
    ) -> Result<()> {
        devices.iter().try_for_each(|device| self.context.check(device))?;
        let mut builds = self.builds.lock();
        let mut advance = |device: &Device| {
            let index = nearest(&builds, device, |_| true);
            let index =
                index.ok_or_else(|| error!(INVALID_DEVICE, "hProgram was not made for this device"))?;
            let mut build = &mut builds[index];
            let Some(code) = build.code.clone() else {
                ensure!(build.module().is_some(), INVALID_PROGRAM, "hProgram has no code for this device");
                return Ok(());
            };
            // A sub-device gets a build of its own, with its own device globals.
            if build.device != device.native {
                let index = builds.len();
                builds.push(Build::new(device, Some(code.clone()), Stage::Created));
                build = &mut builds[index];
            }
            step(build, code)
        };
        // Every device is tried, because the caller goes on to read the log of each.
        devices.iter().map(|device| advance(device)).fold(Ok(()), Result::and)
    }

    /// A device for which the program is built already keeps that build: kernels may be using it.
    pub fn build(&self, devices: &[&'static Handle<Device>], options: &CStr, imports: Imports) -> Result<()> {
        self.advance(devices, |build, code| {
            if build.module().is_some() {
                return Ok(());
            }
            build.options = options.into();
            build.run(
                &self.context,
                &[self.input(code, &[options])],
                imports,
                UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE,
            )
        })
    }

    pub fn compile(&self, devices: &[&'static Handle<Device>], options: &CStr) -> Result<()> {
        self.advance(devices, |build, _| {
            ensure!(build.module().is_none(), INVALID_OPERATION, "hProgram is already built");
            ensure!(build.native_code().is_none(), INVALID_OPERATION, "hProgram is a native binary");
            (build.stage, build.options) = (Stage::Compiled, options.into());
            Ok(())
        })
    }

    fn link_input(&self, device: &Device, link_options: &CStr) -> Result<Input> {
        let builds = self.builds.lock();
        let linkable =
            |build: &Build| matches!(build.stage, Stage::Compiled) || build.native_code().is_some();
        let build = nearest(&builds, device, linkable).map(|index| &builds[index]);
        let Some(Build { code: Some(code), options, .. }) = build else {
            return Err(error!(
                INVALID_OPERATION,
                "phPrograms has a program that is not compiled for this device"
            ));
        };
        Ok(self.input(code.clone(), &[options, link_options]))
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
        let (mut builds, mut outcome) = (Vec::<Build>::new(), Ok(()));
        for device in devices {
            context.check(device)?;
            if builds.iter().any(|build| build.device == device.native) {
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
            let mut build = Build { options: options.into(), ..Build::new(device, None, Stage::Created) };
            match build.run(context, &inputs, imports, UR_RESULT_ERROR_PROGRAM_LINK_FAILURE) {
                Err(error) if error.code() != UR_RESULT_ERROR_PROGRAM_LINK_FAILURE => return Err(error),
                result => outcome = outcome.and(result),
            }
            builds.push(build);
        }
        Ok((Self::new(context, devices, None, builds.into_iter()), outcome))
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
    pub fn build_for(&self, device: &Device) -> Result<Build> {
        self.context.check(device)?;
        let builds = self.builds.lock();
        let index = nearest(&builds, device, |build| !matches!(build.stage, Stage::Created))
            .or_else(|| nearest(&builds, device, |_| true));
        Ok(index.map_or_else(|| Build::new(device, None, Stage::Created), |index| builds[index].clone()))
    }

    /// The native binary for each of the program's devices.
    pub fn binaries(&self) -> Result<Vec<Vec<u8>>> {
        self.devices.iter().map(|device| self.build_for(device)?.binary()).collect()
    }

    pub fn check_context(&self, context: &Handle<Context>) -> Result<()> {
        ensure!(
            *self.context == *context,
            INVALID_PROGRAM,
            "hProgram belongs to another context than hContext"
        );
        Ok(())
    }

    /// The module of every successful build, with its device.
    pub fn modules(&self) -> Vec<(&'static level_zero::Device, Arc<Module>)> {
        self.builds.lock().iter().filter_map(|build| Some((build.device, build.module()?.clone()))).collect()
    }

    /// Any one module, for questions whose answer is the same on all devices.
    pub fn any_module(&self) -> Result<(&'static level_zero::Device, Arc<Module>)> {
        self.modules()
            .into_iter()
            .next()
            .ok_or_else(|| error!(INVALID_PROGRAM_EXECUTABLE, "hProgram is not built"))
    }

    /// The build that runs on `device`.
    pub fn module(&self, device: &Device) -> Result<Arc<Module>> {
        let builds = self.builds.lock();
        let module = nearest(&builds, device, |build| build.module().is_some())
            .and_then(|index| builds[index].module());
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
        self.builds.get_mut().clear();
        if let Some(loan) = &self.loan {
            // All builds have the same module, and so has each kernel. The lists of a graph whose last replay failed, or a
            // thread that has just sent held launches, can still have one.
            if loan.end().is_err() || Arc::strong_count(&modules[0].1) > modules.len() {
                let _ = engine.fence().wait();
                engine.reap();
            }
        }
        // A copy in flight may use a global.
        if !modules.is_empty() {
            engine.retire(modules);
        }
    }
}
