//! Kernel launches, through the entry points that each release's SYCL runtime uses.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};

use ur_sys::*;

use super::command::span;
use crate::ffi::c_string;
use crate::{Buffer, Command, Owned, Program, Record, Release, Ur, Ur2025, Usm};

/// A kernel handle. Clones share it.
#[derive(Clone)]
pub struct Kernel(Arc<Shared>);

struct Shared {
    handle: Owned<ur_kernel_handle_t>,
    /// Held from the first argument set to the launch, as SYCL's runtime does.
    arguments: Mutex<()>,
}

impl Program {
    /// A new handle of one of the program's kernels.
    #[track_caller]
    pub fn kernel(&self, name: &str) -> Kernel {
        let name = c_string(name);
        // SAFETY: the program is alive, and the name outlives the call.
        Owned::create(|out| unsafe { Ur.urKernelCreate(self.raw(), name.as_ptr(), out) }).into()
    }
}

impl From<Owned<ur_kernel_handle_t>> for Kernel {
    fn from(handle: Owned<ur_kernel_handle_t>) -> Self {
        Self(Arc::new(Shared { handle, arguments: Mutex::new(()) }))
    }
}

impl Kernel {
    #[inline]
    pub fn raw(&self) -> ur_kernel_handle_t {
        self.0.handle.raw()
    }

    /// Describes a launch of `items` work-items in one dimension, with a group size left to the adapter.
    pub fn launch(&self, items: usize, arguments: impl IntoIterator<Item = Arg>) -> Launch {
        let values: Vec<Arg> = arguments.into_iter().collect();
        let arguments = values.iter().zip(0..).map(|(value, index)| value.describe(index)).collect();
        Launch {
            kernel: self.clone(),
            global: vec![items],
            local: Vec::new(),
            offset: Vec::new(),
            alternatives: Vec::new(),
            release: Release::current(),
            arguments,
            _values: values,
        }
    }
}

/// A kernel argument. Numbers, `&Usm` and `&Buffer` convert into one.
#[derive(Clone)]
pub enum Arg {
    Value(Vec<u8>),
    Pointer(*const c_void),
    /// This many bytes of local memory.
    Local(usize),
    Buffer(ur_mem_handle_t, ur_mem_flags_t),
    Sampler(ur_sampler_handle_t),
}

macro_rules! values {
    ($($type:ty),*) => {$(
        impl From<$type> for Arg {
            fn from(value: $type) -> Self {
                Self::Value(value.to_ne_bytes().to_vec())
            }
        }
    )*};
}

values!(u8, u32);

impl<T> From<&Usm<T>> for Arg {
    fn from(memory: &Usm<T>) -> Self {
        Self::Pointer(memory.raw())
    }
}

impl From<&Buffer> for Arg {
    fn from(buffer: &Buffer) -> Self {
        Self::Buffer(buffer.raw(), UR_MEM_FLAG_READ_WRITE)
    }
}

impl Arg {
    /// The argument as UR takes it. A value's bytes are borrowed.
    fn describe(&self, index: u32) -> ur_exp_kernel_arg_properties_t {
        type Value = ur_exp_kernel_arg_value_t;
        let word = size_of::<usize>();
        let (type_, size, value) = match *self {
            Self::Value(ref bytes) => {
                (UR_EXP_KERNEL_ARG_TYPE_VALUE, bytes.len(), Value { value: bytes.as_ptr().cast() })
            }
            Self::Pointer(pointer) => (UR_EXP_KERNEL_ARG_TYPE_POINTER, word, Value { pointer }),
            Self::Local(size) => (UR_EXP_KERNEL_ARG_TYPE_LOCAL, size, Value::default()),
            Self::Buffer(memory, flags) => {
                let tuple = ur_exp_kernel_arg_mem_obj_tuple_t { hMem: memory, flags };
                (UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ, word, Value { memObjTuple: tuple })
            }
            Self::Sampler(sampler) => (UR_EXP_KERNEL_ARG_TYPE_SAMPLER, word, Value { sampler }),
        };
        let stype = UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES;
        ur_exp_kernel_arg_properties_t { stype, pNext: null_mut(), type_, index, size, value }
    }
}

/// A kernel with its arguments and range, which can be submitted or recorded any number of times.
pub struct Launch {
    kernel: Kernel,
    global: Vec<usize>,
    local: Vec<usize>,
    offset: Vec<usize>,
    alternatives: Vec<ur_kernel_handle_t>,
    release: Release,
    arguments: Vec<ur_exp_kernel_arg_properties_t>,
    /// Owns the bytes that `arguments` points to.
    _values: Vec<Arg>,
}

// SAFETY: its pointers are to its own bytes, to USM and to UR objects, none of which belongs to a thread.
unsafe impl Send for Launch {}
// SAFETY: submitting only reads it.
unsafe impl Sync for Launch {}

impl Launch {
    /// Replaces the global size, whose length is the number of dimensions.
    pub fn global(self, size: &[usize]) -> Self {
        Self { global: size.to_vec(), ..self }
    }

    pub fn local(self, size: &[usize]) -> Self {
        Self { local: size.to_vec(), ..self }
    }

    pub fn offset(self, offset: &[usize]) -> Self {
        Self { offset: offset.to_vec(), ..self }
    }

    /// The kernels that an update of the recorded command may switch to.
    pub fn alternatives(self, kernels: &[&Kernel]) -> Self {
        Self { alternatives: kernels.iter().map(|kernel| kernel.raw()).collect(), ..self }
    }

    /// The dimensions, offset, global size and group size, as UR takes them.
    #[inline]
    fn range(&self) -> (u32, *const usize, *const usize, *const usize) {
        // SYCL's runtime always passes an offset, and Intel's adapters rely on that.
        static ORIGIN: [usize; 3] = [0; 3];
        let offset = if self.offset.is_empty() { ORIGIN.as_ptr() } else { self.offset.as_ptr() };
        (self.global.len() as u32, offset, self.global.as_ptr(), span(&self.local).1)
    }

    /// Sets the arguments on the kernel one by one, and then makes the call that uses them.
    #[inline]
    fn with_arguments_set(&self, call: impl FnOnce() -> ur_result_t) -> ur_result_t {
        let _guard = self.kernel.0.arguments.lock().unwrap_or_else(PoisonError::into_inner);
        let mut results = self.arguments.iter().map(|argument| self.set(argument));
        results.find(|&result| result != UR_RESULT_SUCCESS).unwrap_or_else(call)
    }

    #[inline]
    fn set(&self, argument: &ur_exp_kernel_arg_properties_t) -> ur_result_t {
        let &ur_exp_kernel_arg_properties_t { index, size, value, type_, .. } = argument;
        let kernel = self.kernel.raw();
        // SAFETY: the kernel is alive, and `describe` filled the member of the union that the type names.
        unsafe {
            match type_ {
                UR_EXP_KERNEL_ARG_TYPE_VALUE => {
                    Ur.urKernelSetArgValue(kernel, index, size, null(), value.value)
                }
                UR_EXP_KERNEL_ARG_TYPE_POINTER => {
                    Ur.urKernelSetArgPointer(kernel, index, null(), value.pointer)
                }
                UR_EXP_KERNEL_ARG_TYPE_LOCAL => Ur.urKernelSetArgLocal(kernel, index, size, null()),
                UR_EXP_KERNEL_ARG_TYPE_SAMPLER => {
                    Ur.urKernelSetArgSampler(kernel, index, null(), value.sampler)
                }
                _ => {
                    let access = ur_kernel_arg_mem_obj_properties_t {
                        stype: UR_STRUCTURE_TYPE_KERNEL_ARG_MEM_OBJ_PROPERTIES,
                        pNext: null_mut(),
                        memoryAccess: value.memObjTuple.flags,
                    };
                    Ur.urKernelSetArgMemObj(kernel, index, &access, value.memObjTuple.hMem)
                }
            }
        }
    }
}

impl Command for Launch {
    #[inline]
    #[rustfmt::skip]
    unsafe fn enqueue(
        &self,
        queue: ur_queue_handle_t,
        waits: &[ur_event_handle_t],
        event: *mut ur_event_handle_t,
    ) -> ur_result_t {
        let (kernel, (dimensions, offset, global, local)) = (self.kernel.raw(), self.range());
        let ((argument_count, arguments), (wait_count, waits)) = (span(&self.arguments), span(waits));
        // SAFETY: the caller vouches for the handles, and each array is as long as its count.
        unsafe {
            if self.release == Release::V2025_3 {
                return self.with_arguments_set(|| Ur2025.urEnqueueKernelLaunch(
                    queue, kernel, dimensions, offset, global, local, 0, null(), wait_count, waits, event,
                ));
            }
            Ur.urEnqueueKernelLaunchWithArgsExp(
                queue, kernel, dimensions, offset, global, local, argument_count, arguments, null(),
                wait_count, waits, event,
            )
        }
    }
}

impl Record for Launch {
    #[rustfmt::skip]
    unsafe fn append(
        &self,
        buffer: ur_exp_command_buffer_handle_t,
        after: &[ur_exp_command_buffer_sync_point_t],
        point: *mut ur_exp_command_buffer_sync_point_t,
        command: *mut ur_exp_command_buffer_command_handle_t,
    ) -> ur_result_t {
        let (kernel, (dimensions, offset, global, local)) = (self.kernel.raw(), self.range());
        let ((argument_count, arguments), (after_count, after)) = (span(&self.arguments), span(after));
        let (other_count, others) = span(&self.alternatives);
        // SAFETY: the caller vouches for the handles, and each array is as long as its count.
        unsafe {
            if self.release < Release::V2026_2 {
                return self.with_arguments_set(|| Ur.urCommandBufferAppendKernelLaunchExp(
                    buffer, kernel, dimensions, offset, global, local, other_count, others.cast_mut(),
                    after_count, after, 0, null(), point, null_mut(), command,
                ));
            }
            Ur.urCommandBufferAppendKernelLaunchWithArgsExp(
                buffer, kernel, dimensions, offset, global, local, argument_count, arguments,
                other_count, others.cast_mut(), after_count, after, 0, null(), point, null_mut(), command,
            )
        }
    }
}
