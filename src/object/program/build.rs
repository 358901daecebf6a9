//! The build of a program for one device.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use level_zero::sys::*;
use level_zero::{Module, Source};
use ur_sys::ur_result_t;

use crate::config;
use crate::error::{Error, Result};
use crate::log::log;
use crate::object::{Context, Device, spirv};

/// Without it the compiler may use 32-bit offsets into an allocation.
const LARGE_ALLOCATIONS: &CStr = c"-ze-opt-greater-than-4GB-buffer-required";

/// The program as it stands for one native device.
#[derive(Clone)]
pub struct Build {
    pub device: &'static level_zero::Device,
    pub stage: Stage,
    pub options: CString,
    pub log: String,
    /// What a build starts from. The result of a link, or an adopted module, has nothing.
    pub code: Option<Arc<[u8]>>,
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
pub struct Input {
    pub code: Arc<[u8]>,
    options: CString,
    constants: BTreeMap<u32, u64>,
}

impl Input {
    pub fn new(code: Arc<[u8]>, options: &[&CStr], constants: BTreeMap<u32, u64>) -> Self {
        let large = if config::get().relaxed_allocation_limits { LARGE_ALLOCATIONS } else { c"" };
        let parts =
            options.iter().chain([&large]).map(|part| part.to_bytes()).filter(|part| !part.is_empty());
        let options = CString::new(parts.collect::<Vec<_>>().join(&b' ')).unwrap_or_default();
        Self { code, options, constants }
    }
}

impl Build {
    pub fn new(device: &Device, code: Option<Arc<[u8]>>, stage: Stage) -> Self {
        Self { device: device.native, stage, options: CString::default(), log: String::new(), code }
    }

    pub fn module(&self) -> Option<&Arc<Module>> {
        if let Stage::Built(module) = &self.stage { Some(module) } else { None }
    }

    pub fn native_code(&self) -> Option<&[u8]> {
        self.code.as_deref().filter(|code| !spirv::is_spirv(code))
    }

    /// The native binary, which is empty if there is none yet.
    pub fn binary(&self) -> Result<Vec<u8>> {
        match self.module() {
            Some(module) => Ok(module.binary()?),
            None => Ok(self.native_code().unwrap_or_default().to_vec()),
        }
    }

    /// Has the driver compile `inputs`. The compiler's refusal is reported as `refusal`.
    pub fn run(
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
        let outcome = Module::build(&context.native, self.device, format, &sources);
        self.log = outcome.log;
        let result = outcome.result.and_then(|module| {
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
