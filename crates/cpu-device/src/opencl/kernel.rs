//! OpenCL kernels.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use parking_lot::Mutex;

use super::api::*;
use super::{Program, Runtime, check, create, runtime};

/// Up to this many work-items, waking the runtime's threads usually costs more than it saves.
const SMALL_KERNEL: usize = 1024;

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
    program: Arc<Program>,
    name: CString,
    /// Instances that are not running. One is taken from the first argument to the end of a run.
    idle: Mutex<Vec<Instance>>,
    /// Bytes of local memory that it declares itself.
    pub local_memory: usize,
    pub sub_group_size: u32,
}

struct Instance(Id);

impl Instance {
    fn new(program: &Program, name: &CStr) -> Result<Self, String> {
        let cl = &runtime()?.cl;
        // SAFETY: the program is live.
        create("making a kernel", |status| unsafe { (cl.clCreateKernel)(program.0, name.as_ptr(), status) })
            .map(Self)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: this is the kernel's only owner.
        let _ = runtime().map(|runtime| unsafe { (runtime.cl.clReleaseKernel)(self.0) });
    }
}

impl Kernel {
    /// `group` is a work-group size that the kernel allows.
    pub fn new(program: Arc<Program>, name: &CStr, group: [usize; 3]) -> Result<Self, String> {
        let Runtime { cl, device, .. } = runtime()?;
        let (first, mut local_memory, mut sub_group_size) = (Instance::new(&program, name)?, 0u64, 0usize);
        // SAFETY: the kernel is live, and each output is as large as its call is told.
        unsafe {
            let (query, size) = (KERNEL_LOCAL_MEM_SIZE, size_of::<u64>());
            (cl.clGetKernelWorkGroupInfo)(first.0, *device, query, size, &mut local_memory, null_mut());
            let (query, input, out) =
                (KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, size_of_val(&group), &mut sub_group_size);
            (cl.clGetKernelSubGroupInfo)(
                first.0,
                *device,
                query,
                input,
                group.as_ptr(),
                size,
                out,
                null_mut(),
            );
        }
        let (local_memory, sub_group_size) = (local_memory as usize, sub_group_size.max(1) as u32);
        Ok(Self { program, name: name.into(), idle: Mutex::new(vec![first]), local_memory, sub_group_size })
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
        let idle = self.idle.lock().pop();
        let kernel = idle.map_or_else(|| Instance::new(&self.program, &self.name), Ok)?;
        for (index, value) in (0..).zip(arguments) {
            // SAFETY: the kernel is live and ours alone, and bytes come with their length.
            check("setting an argument", unsafe {
                match value {
                    Value::Pointer(address) => {
                        (intel.clSetKernelArgMemPointerINTEL)(kernel.0, index, address as _)
                    }
                    // OpenCL refuses the empty local array that Level Zero allows.
                    Value::Local(size) => (cl.clSetKernelArg)(kernel.0, index, size.max(1), null()),
                    Value::Bytes(bytes) => {
                        (cl.clSetKernelArg)(kernel.0, index, bytes.len(), bytes.as_ptr().cast())
                    }
                }
            })?;
        }
        let [offset, global, group] =
            [&range.offset, &range.global, &range.group].map(|sizes| sizes.as_ptr());
        let is_large =
            range.global.iter().fold(1usize, |items, &side| items.saturating_mul(side)) > SMALL_KERNEL;
        // SAFETY: by this function's contract; the ranges have three dimensions.
        runtime.with_queue(is_large, |queue| unsafe {
            check(
                "launching",
                (cl.clEnqueueNDRangeKernel)(queue, kernel.0, 3, offset, global, group, 0, null(), null_mut()),
            )?;
            check("running", (cl.clFinish)(queue))
        })?;
        self.idle.lock().push(kernel);
        Ok(())
    }
}
