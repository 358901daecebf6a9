//! OpenCL programs.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use super::api::*;
use super::compiler::Task;
use super::{Runtime, cache, check, create, flags, paired_math, query_text, runtime};
use crate::native::Unit;
use crate::unsupported;

pub struct Program(pub(super) Id);

impl Program {
    /// Compiles and links. The error is the build log.
    pub fn build(units: &[Unit]) -> Result<Self, String> {
        let entry = cache::Entry::of(units, &runtime()?.identity);
        if let Some(cached) = entry.as_ref().and_then(|entry| Self::from_binary(&entry.read()?).ok()) {
            return Ok(cached);
        }
        let binary = Task::Build.run(units)?;
        entry.inspect(|entry| entry.write(&binary));
        Self::from_binary(&binary)
    }

    /// Sees whether each unit compiles by itself.
    pub fn check(units: &[Unit]) -> Result<(), String> {
        Task::Check.run(units).map(drop)
    }

    fn from_binary(binary: &[u8]) -> Result<Self, String> {
        let Runtime { cl, device, context, .. } = runtime()?;
        // SAFETY: the pointer and the length are those of a slice.
        let program = Self(create("reading the binary", |status| unsafe {
            (cl.clCreateProgramWithBinary)(
                *context,
                1,
                device,
                &binary.len(),
                &binary.as_ptr(),
                null_mut(),
                status,
            )
        })?);
        program.built(c"")
    }

    fn built(self, options: &CStr) -> Result<Self, String> {
        let Runtime { cl, device, .. } = runtime()?;
        // SAFETY: the program is live and the options are a C string.
        let status = unsafe { (cl.clBuildProgram)(self.0, 1, device, options.as_ptr(), null(), null()) };
        self.logged("building", status)
    }

    pub(super) fn from_spirv(units: &[Unit]) -> Result<Self, String> {
        let Runtime { cl, device, context, .. } = runtime()?;
        if let [unit] = units {
            let (program, options) = Self::load(unit)?;
            return program.built(&options);
        }
        let objects = units.iter().map(Self::compile).collect::<Result<Vec<_>, _>>()?;
        let ids: Vec<_> = objects.iter().map(|object| object.0).collect();
        let (count, mut status) = (ids.len() as u32, SUCCESS);
        // SAFETY: `ids` holds `count` live programs.
        let linked = unsafe {
            (cl.clLinkProgram)(
                *context,
                1,
                device,
                c"".as_ptr(),
                count,
                ids.as_ptr(),
                null(),
                null(),
                &mut status,
            )
        };
        Self(linked).logged("linking", status)
    }

    /// Compiles without linking.
    pub(super) fn compile(unit: &Unit) -> Result<Self, String> {
        let Runtime { cl, device, .. } = runtime()?;
        let (program, options) = Self::load(unit)?;
        // SAFETY: the program is live and the options are a C string.
        let status = unsafe {
            (cl.clCompileProgram)(program.0, 1, device, options.as_ptr(), 0, null(), null(), null(), null())
        };
        program.logged("compiling", status)
    }

    fn load(unit: &Unit) -> Result<(Self, CString), String> {
        let Runtime { cl, context, .. } = runtime()?;
        let rewritten = paired_math::rewrite(&unit.spirv);
        let code = rewritten.as_ref().unwrap_or(&unit.spirv);
        // SAFETY: the pointer and the length are those of a slice.
        let program = Self(create("reading the SPIR-V", |status| unsafe {
            (cl.clCreateProgramWithIL)(*context, code.as_ptr(), code.len(), status)
        })?);
        for (id, value) in &unit.constants {
            // SAFETY: the pointer and the length are those of a slice.
            let status = unsafe {
                (cl.clSetProgramSpecializationConstant)(program.0, *id, value.len(), value.as_ptr())
            };
            check("setting a specialization constant", status)?;
        }
        Ok((program, CString::new(flags::translate(&unit.flags)).unwrap_or_default()))
    }

    fn logged(self, what: &str, status: Status) -> Result<Self, String> {
        let Err(failure) = check(what, status) else { return Ok(self) };
        let Runtime { cl, device, .. } = runtime()?;
        // SAFETY: the buffer is as long as the call is told. A null program only gives an error.
        let log = query_text(|size, out, needed| unsafe {
            (cl.clGetProgramBuildInfo)(self.0, *device, PROGRAM_BUILD_LOG, size, out, needed)
        });
        // Remarks are the optimizer's chatter, and would bury the error.
        let lines: Vec<_> = log.lines().filter(|line| !line.starts_with("remark: ")).collect();
        Err(unsupported::explain(format!("{failure}\n{}", lines.join("\n"))))
    }

    pub(super) fn binary(&self) -> Result<Vec<u8>, String> {
        let (cl, word, mut size) = (&runtime()?.cl, size_of::<usize>(), 0usize);
        // SAFETY: the program has one device, so each answer is one word; the buffer has the size given.
        unsafe {
            (cl.clGetProgramInfo)(self.0, PROGRAM_BINARY_SIZES, word, (&raw mut size).cast(), null_mut());
            let mut binary = vec![0u8; size];
            let mut place = binary.as_mut_ptr();
            let status =
                (cl.clGetProgramInfo)(self.0, PROGRAM_BINARIES, word, (&raw mut place).cast(), null_mut());
            check("saving the binary", status).map(|()| binary)
        }
    }

    /// The address and the size of a global variable.
    pub fn global(&self, name: &CStr) -> Option<(usize, usize)> {
        let Runtime { intel, device, .. } = runtime().ok()?;
        let (mut address, mut size) = (0, 0);
        // SAFETY: the program is live, and the outputs are valid places.
        let status = unsafe {
            (intel.clGetDeviceGlobalVariablePointerINTEL)(
                *device,
                self.0,
                name.as_ptr(),
                &mut size,
                &mut address,
            )
        };
        (status == SUCCESS && address != 0).then_some((address, size))
    }

    pub fn function(&self, name: &CStr) -> Option<usize> {
        let Runtime { intel, device, .. } = runtime().ok()?;
        let mut address = 0;
        // SAFETY: the program is live, and the output is a valid place.
        let status =
            unsafe { (intel.clGetDeviceFunctionPointerINTEL)(*device, self.0, name.as_ptr(), &mut address) };
        (status == SUCCESS && address != 0).then_some(address as usize)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if let Some(runtime) = runtime().ok().filter(|_| self.0 != Id::NULL) {
            // SAFETY: this is the program's only owner.
            unsafe { (runtime.cl.clReleaseProgram)(self.0) };
        }
    }
}
