//! A module: a program built for one device.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use level_zero_sys::*;
use threading::{Mutex, rank};

use crate::api::Api;
use crate::descriptor::{Descriptor, enumerate, read_bytes, read_text};
use crate::{Context, Device, Error, Ownership, Raw, Result};

/// One input of a build.
pub struct Source<'a> {
    pub code: &'a [u8],
    pub options: &'a CStr,
    /// Specialization constants by id. The driver reads as many low bytes as the constant has.
    pub constants: &'a BTreeMap<u32, u64>,
}

/// The outcome of compiling or linking, and what the compiler said.
pub struct Build<T> {
    pub result: Result<T>,
    pub log: String,
}

/// A variable in a module's device memory.
pub struct Global {
    pub pointer: *mut c_void,
    pub size: usize,
}

pub struct Module {
    native: Arc<Native>,
    /// The modules whose code this one may call. Links can form a cycle, so they hold only the handles.
    linked: Mutex<Vec<Arc<Native>>, rank::Leaf>,
}

struct Native {
    raw: Raw<_ze_module_handle_t>,
    context: Arc<Context>,
    ownership: Ownership,
}

/// The arrays behind a `ze_module_constants_t`.
struct Constants {
    ids: Vec<u32>,
    values: Vec<*const c_void>,
}

impl Constants {
    fn of(source: &Source<'_>) -> Self {
        let (ids, values) =
            source.constants.iter().map(|(id, value)| (id, ptr::from_ref(value).cast::<c_void>())).unzip();
        Self { ids, values }
    }

    fn describe(&mut self) -> ze_module_constants_t {
        // The loader's log reads the first id even of an empty array, unless it is null.
        if self.ids.is_empty() {
            return ze_module_constants_t::default();
        }
        ze_module_constants_t {
            numConstants: self.ids.len() as u32,
            pConstantIds: self.ids.as_ptr(),
            pConstantValues: self.values.as_mut_ptr(),
        }
    }
}

/// Makes a call that may produce a build log, and reads and destroys that log.
fn logged(api: &Api, call: impl FnOnce(&mut ze_module_build_log_handle_t) -> Result<()>) -> Build<()> {
    let mut raw = ptr::null_mut();
    let result = call(&mut raw);
    if raw.is_null() {
        return Build { result, log: String::new() };
    }
    // SAFETY: the log is ours, and `read_text` passes null or room for `size` bytes.
    let log = read_text(|size, out| unsafe { call!(api, zeModuleBuildLogGetString(raw, size, out)) });
    // SAFETY: the log is ours, and is not used again.
    let _ = unsafe { call!(api, zeModuleBuildLogDestroy(raw)) };
    Build { result, log: log.unwrap_or_default() }
}

impl Module {
    /// Builds one module from `sources`, which all have this `format`. Imports may be left unresolved.
    pub fn build(
        context: &Arc<Context>,
        device: &Device,
        format: ze_module_format_t,
        sources: &[Source<'_>],
    ) -> Build<Arc<Self>> {
        if sources.len() != 1 && !device.driver.has_extension(ZE_MODULE_PROGRAM_EXP_NAME) {
            let error = Error::new(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, &"linking several modules");
            return Build { result: Err(error), log: String::new() };
        }
        let mut arrays: Vec<_> = sources.iter().map(Constants::of).collect();
        let described: Vec<_> = arrays.iter_mut().map(Constants::describe).collect();
        let mut constants: Vec<_> = described.iter().map(ptr::from_ref).collect();
        let sizes: Vec<_> = sources.iter().map(|source| source.code.len()).collect();
        let mut codes: Vec<_> = sources.iter().map(|source| source.code.as_ptr()).collect();
        let mut options: Vec<_> = sources.iter().map(|source| source.options.as_ptr()).collect();
        // The validation layer wants these filled even where the extension replaces them.
        let mut desc = ze_module_desc_t {
            format,
            inputSize: sizes[0],
            pInputModule: codes[0],
            pBuildFlags: options[0],
            pConstants: constants[0],
            ..Descriptor::new()
        };
        let several = ze_module_program_exp_desc_t {
            count: sources.len() as u32,
            inputSizes: sizes.as_ptr(),
            pInputModules: codes.as_mut_ptr(),
            pBuildFlags: options.as_mut_ptr(),
            pConstants: constants.as_mut_ptr(),
            ..Descriptor::new()
        };
        if sources.len() > 1 {
            desc.pNext = (&raw const several).cast();
        }
        let (api, mut raw) = (context.api(), ptr::null_mut());
        // SAFETY: everything that the descriptors point to is a local or borrowed from `sources`.
        let Build { result, log } = logged(api, |log| unsafe {
            call!(api, zeModuleCreate(context.raw(), device.raw(), &desc, &mut raw, log))
        });
        // SAFETY: the handle is new. Some drivers give one even on failure, and it is then destroyed here.
        let module = (!raw.is_null()).then(|| unsafe { Self::adopt(context, raw, Ownership::Owned) });
        let missing = Error::new(ZE_RESULT_ERROR_UNKNOWN, &"zeModuleCreate");
        Build { result: result.and(module.ok_or(missing)), log }
    }

    /// # Safety
    /// `raw` is a module of `context` that nobody else destroys while the result lives.
    pub unsafe fn adopt(context: &Arc<Context>, raw: ze_module_handle_t, ownership: Ownership) -> Arc<Self> {
        let native = Arc::new(Native { raw: Raw(raw), context: context.clone(), ownership });
        Arc::new(Self { native, linked: Mutex::default() })
    }

    pub fn raw(&self) -> ze_module_handle_t {
        self.native.raw.0
    }

    pub fn is_borrowed(&self) -> bool {
        self.native.ownership == Ownership::Borrowed
    }

    fn api(&self) -> &'static Api {
        self.native.context.api()
    }

    pub fn has_imports(&self) -> Result<bool> {
        let mut properties = ze_module_properties_t::new();
        // SAFETY: the output is a local.
        unsafe { call!(self.api(), zeModuleGetProperties(self.raw(), &mut properties)) }?;
        Ok(properties.flags & ZE_MODULE_PROPERTY_FLAG_IMPORTS != 0)
    }

    /// Resolves the imports of this module and of `others` among them. Each then keeps the rest alive.
    pub fn link(&self, others: &[Arc<Self>]) -> Build<()> {
        // The specification forbids two links of one module at the same time.
        static LINKING: Mutex<(), rank::Linking> = Mutex::new(());
        let _linking = LINKING.lock();
        let modules = || [self].into_iter().chain(others.iter().map(Arc::as_ref));
        let mut handles: Vec<_> = modules().map(Self::raw).collect();
        // SAFETY: the array is a local, and its modules are alive.
        let build = logged(self.api(), |log| unsafe {
            call!(self.api(), zeModuleDynamicLink(handles.len() as u32, handles.as_mut_ptr(), log))
        });
        // A link that fails may still have resolved some imports.
        let mut all: Vec<_> = modules().flat_map(|module| module.linked.lock().clone()).collect();
        all.extend(modules().map(|module| module.native.clone()));
        all.sort_by_key(Arc::as_ptr);
        all.dedup_by_key(|native| Arc::as_ptr(native));
        modules().for_each(|module| module.linked.lock().clone_from(&all));
        build
    }

    pub fn binary(&self) -> Result<Vec<u8>> {
        // SAFETY: `read_bytes` passes null or room for `size` bytes.
        read_bytes(|size, out| unsafe { call!(self.api(), zeModuleGetNativeBinary(self.raw(), size, out)) })
    }

    pub fn kernel_names(&self) -> Result<Vec<&CStr>> {
        // SAFETY: `enumerate` passes room for `n` names.
        let names = enumerate(ptr::null(), |n, out| unsafe {
            call!(self.api(), zeModuleGetKernelNames(self.raw(), n, out))
        })?;
        // SAFETY: the names are strings that the module owns.
        Ok(names.into_iter().map(|name| unsafe { CStr::from_ptr(name) }).collect())
    }

    pub fn global(&self, name: &CStr) -> Result<Global> {
        let (mut pointer, mut size) = (ptr::null_mut(), 0);
        // SAFETY: the outputs are locals.
        unsafe {
            call!(self.api(), zeModuleGetGlobalPointer(self.raw(), name.as_ptr(), &mut size, &mut pointer))
        }?;
        Ok(Global { pointer, size })
    }

    pub fn function(&self, name: &CStr) -> Result<*mut c_void> {
        let mut pointer = ptr::null_mut();
        // SAFETY: the output is a local.
        unsafe { call!(self.api(), zeModuleGetFunctionPointer(self.raw(), name.as_ptr(), &mut pointer)) }?;
        Ok(pointer)
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            // SAFETY: its kernels, and the modules linked to it, hold it, so they are gone.
            let _ = unsafe { call!(self.context.api(), zeModuleDestroy(self.raw.0)) };
        }
    }
}
