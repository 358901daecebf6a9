//! Compiles and runs kernels on Intel's OpenCL CPU runtime.

mod api;
mod find;
mod flags;
pub mod image;

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use libloading::Library;
use parking_lot::Mutex;

use self::api::*;
use crate::native::Unit;
use crate::schedule;

static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();
/// The runtime's own destructors are about to run, after which it must be left alone.
static EXITING: AtomicBool = AtomicBool::new(false);

struct Runtime {
    cl: Core,
    intel: Intel,
    device: Id,
    context: Id,
}

/// Starts the runtime, or says what to install. This has to happen in `zeInit`: whatever the program
/// constructs after that is then destroyed while the runtime still works.
pub fn start() -> bool {
    extern "C" fn at_exit() {
        schedule::drain();
        EXITING.store(true, SeqCst);
    }
    let runtime = RUNTIME.get_or_init(|| {
        let runtime = find::candidates().iter().find_map(|path| Runtime::open(path));
        match runtime {
            // SAFETY: the handler stays mapped, since this library is never unloaded.
            Some(_) => _ = unsafe { libc::atexit(at_exit) },
            None => crate::say(find::ADVICE),
        }
        runtime
    });
    runtime.is_some()
}

fn runtime() -> Result<&'static Runtime, String> {
    let runtime = RUNTIME.get().and_then(Option::as_ref).filter(|_| !EXITING.load(SeqCst));
    runtime.ok_or_else(|| "the OpenCL runtime has shut down".into())
}

fn check(what: &str, status: Status) -> Result<(), String> {
    if status == SUCCESS { Ok(()) } else { Err(format!("{what} failed with OpenCL error {status}")) }
}

/// Calls a function that returns an object and writes its status.
fn create(what: &str, call: impl FnOnce(*mut Status) -> Id) -> Result<Id, String> {
    let mut status = SUCCESS;
    let id = call(&mut status);
    check(what, status).map(|()| id)
}

impl Runtime {
    fn open(path: &Path) -> Option<Self> {
        // SAFETY: the candidates are OpenCL libraries. Each call gets places as large as it is told.
        unsafe {
            let cl = Core::of(Box::leak(Box::new(Library::new(path).ok()?)))?;
            let mut count = 0;
            (cl.clGetPlatformIDs)(0, null_mut(), &mut count);
            let mut platforms = vec![Id::NULL; count as usize];
            (cl.clGetPlatformIDs)(count, platforms.as_mut_ptr(), null_mut());
            let (intel, device) = platforms.into_iter().find_map(|platform| {
                let mut device = Id::NULL;
                check("", (cl.clGetDeviceIDs)(platform, DEVICE_TYPE_CPU, 1, &mut device, null_mut())).ok()?;
                Some((Intel::of(&cl, platform)?, device))
            })?;
            let context =
                create("", |status| (cl.clCreateContext)(null(), 1, &device, null(), null(), status));
            Some(Self { context: context.ok()?, cl, intel, device })
        }
    }

    /// The calling thread's queue. With one each, workers never wait for each other.
    fn queue(&self) -> Result<Id, String> {
        thread_local!(static QUEUE: Cell<Id> = const { Cell::new(Id::NULL) });
        if QUEUE.get() == Id::NULL {
            // SAFETY: the context and the device live for ever.
            QUEUE.set(create("making a queue", |status| unsafe {
                (self.cl.clCreateCommandQueueWithProperties)(self.context, self.device, null(), status)
            })?);
        }
        Ok(QUEUE.get())
    }
}

pub struct Program(Id);

impl Program {
    /// Compiles and links. The error is the build log.
    pub fn build(units: &[Unit]) -> Result<Self, String> {
        let Runtime { cl, device, context, .. } = runtime()?;
        if let [unit] = units {
            let (program, options) = Self::load(unit)?;
            // SAFETY: the program is live and the options are a C string.
            let status =
                unsafe { (cl.clBuildProgram)(program.0, 1, device, options.as_ptr(), null(), null()) };
            return program.logged("building", status);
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
    pub fn compile(unit: &Unit) -> Result<Self, String> {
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
        // SAFETY: the pointer and the length are those of a slice.
        let program = Self(create("reading the SPIR-V", |status| unsafe {
            (cl.clCreateProgramWithIL)(*context, unit.spirv.as_ptr(), unit.spirv.len(), status)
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
        let mut size = 0;
        // SAFETY: the buffer is as long as the first call said. A null program only gives an error.
        let log = unsafe {
            (cl.clGetProgramBuildInfo)(self.0, *device, PROGRAM_BUILD_LOG, 0, null_mut(), &mut size);
            let mut log = vec![0u8; size];
            (cl.clGetProgramBuildInfo)(
                self.0,
                *device,
                PROGRAM_BUILD_LOG,
                size,
                log.as_mut_ptr().cast(),
                null_mut(),
            );
            log
        };
        Err(format!("{failure}\n{}", String::from_utf8_lossy(&log).trim_end_matches('\0')))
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

pub enum Value<'a> {
    Pointer(usize),
    Local(usize),
    Bytes(&'a [u8]),
}

/// Work-items in each dimension.
pub struct Range {
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub group: [usize; 3],
}

pub struct Kernel {
    /// Locked from the first argument to the enqueue, which copies them.
    id: Mutex<Id>,
    /// Bytes of local memory that it declares itself.
    pub local_memory: usize,
    pub sub_group_size: u32,
    _program: Arc<Program>,
}

impl Kernel {
    /// `group` is a work-group size that the kernel allows.
    pub fn new(program: Arc<Program>, name: &CStr, group: [usize; 3]) -> Result<Self, String> {
        let Runtime { cl, device, .. } = runtime()?;
        let (mut local_memory, mut sub_group_size) = (0u64, 0usize);
        // SAFETY: the program is live, and each output is as large as its call is told.
        let id = unsafe {
            let id =
                create("making a kernel", |status| (cl.clCreateKernel)(program.0, name.as_ptr(), status))?;
            let (query, size) = (KERNEL_LOCAL_MEM_SIZE, size_of::<u64>());
            (cl.clGetKernelWorkGroupInfo)(id, *device, query, size, &mut local_memory, null_mut());
            let (query, input) = (KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, size_of_val(&group));
            (cl.clGetKernelSubGroupInfo)(
                id,
                *device,
                query,
                input,
                group.as_ptr(),
                size,
                &mut sub_group_size,
                null_mut(),
            );
            id
        };
        let (local_memory, sub_group_size) = (local_memory as usize, sub_group_size.max(1) as u32);
        Ok(Self { id: Mutex::new(id), local_memory, sub_group_size, _program: program })
    }

    /// Runs it to its end.
    ///
    /// # Safety
    /// The kernel may safely access memory through these arguments.
    pub unsafe fn run<'a>(
        &self,
        arguments: impl Iterator<Item = Value<'a>>,
        range: &Range,
    ) -> Result<(), String> {
        let runtime @ Runtime { cl, intel, .. } = runtime()?;
        let queue = runtime.queue()?;
        let kernel = self.id.lock();
        for (index, value) in (0..).zip(arguments) {
            // SAFETY: the kernel is live and locked, and bytes come with their length.
            check("setting an argument", unsafe {
                match value {
                    Value::Pointer(address) => {
                        (intel.clSetKernelArgMemPointerINTEL)(*kernel, index, address as _)
                    }
                    // OpenCL refuses the empty local array that Level Zero allows.
                    Value::Local(size) => (cl.clSetKernelArg)(*kernel, index, size.max(1), null()),
                    Value::Bytes(bytes) => {
                        (cl.clSetKernelArg)(*kernel, index, bytes.len(), bytes.as_ptr().cast())
                    }
                }
            })?;
        }
        let [offset, global, group] =
            [&range.offset, &range.global, &range.group].map(|sizes| sizes.as_ptr());
        // SAFETY: by this function's contract; the ranges have three dimensions.
        unsafe {
            let status =
                (cl.clEnqueueNDRangeKernel)(queue, *kernel, 3, offset, global, group, 0, null(), null_mut());
            drop(kernel);
            check("launching", status)?;
            check("running", (cl.clFinish)(queue))
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if let Ok(runtime) = runtime() {
            // SAFETY: this is the kernel's only owner.
            unsafe { (runtime.cl.clReleaseKernel)(*self.id.get_mut()) };
        }
    }
}
