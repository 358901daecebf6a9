//! The part of OpenCL's C interface that the device uses.

use std::ffi::{c_char, c_void};

use libloading::Library;

/// Any OpenCL object. They may all be used from any thread.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Id(usize);

impl Id {
    pub const NULL: Self = Self(0);

    /// It as a kernel's argument.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: it is one integer.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

/// `cl_image_desc`.
#[repr(C)]
pub struct ImageDescription {
    pub kind: u32,
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub layers: usize,
    /// Pitches, mipmap levels, samples and a buffer.
    pub unused: [usize; 4],
}

pub type Status = i32;
pub const SUCCESS: Status = 0;
pub const DEVICE_TYPE_CPU: u64 = 1 << 1;
pub const DEVICE_NAME: u32 = 0x102b;
pub const DRIVER_VERSION: u32 = 0x102d;
pub const QUEUE_PROPERTIES: u64 = 0x1093;
pub const QUEUE_THREAD_LOCAL_EXEC: u64 = 1 << 31;
pub const PROGRAM_BINARY_SIZES: u32 = 0x1165;
pub const PROGRAM_BINARIES: u32 = 0x1166;
pub const PROGRAM_BUILD_LOG: u32 = 0x1183;
pub const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
pub const KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE: u32 = 0x2033;

type Out = *mut c_void;
type In = *const c_void;
type Name = *const c_char;

macro_rules! functions {
    ($($table:ident { $($name:ident($($argument:ty),*) -> $result:ty;)* })*) => {$(
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $table {
            /// # Safety
            /// `find` gives null, or the OpenCL function of that name, which stays loaded.
            unsafe fn resolve(find: impl Fn(&std::ffi::CStr) -> In) -> Option<Self> {
                Some(Self {$($name: {
                    let address = find(&std::ffi::CString::new(stringify!($name)).ok()?);
                    // SAFETY: by this function's contract; the signatures are those of `CL/cl.h`.
                    unsafe {
                        std::mem::transmute::<In, Option<unsafe extern "C" fn($($argument),*) -> $result>>(address)
                    }?
                },)*})
            }
        }
    )*};
}

functions! {
    Core {
        clGetPlatformIDs(u32, *mut Id, *mut u32) -> Status;
        clGetDeviceIDs(Id, u64, u32, *mut Id, *mut u32) -> Status;
        clGetExtensionFunctionAddressForPlatform(Id, Name) -> In;
        clCreateContext(In, u32, *const Id, In, In, *mut Status) -> Id;
        clGetDeviceInfo(Id, u32, usize, Out, *mut usize) -> Status;
        clCreateCommandQueueWithProperties(Id, Id, *const u64, *mut Status) -> Id;
        clCreateProgramWithIL(Id, *const u8, usize, *mut Status) -> Id;
        clSetProgramSpecializationConstant(Id, u32, usize, *const u8) -> Status;
        clBuildProgram(Id, u32, *const Id, Name, In, In) -> Status;
        clCompileProgram(Id, u32, *const Id, Name, u32, In, In, In, In) -> Status;
        clLinkProgram(Id, u32, *const Id, Name, u32, *const Id, In, In, *mut Status) -> Id;
        clGetProgramBuildInfo(Id, Id, u32, usize, Out, *mut usize) -> Status;
        clGetProgramInfo(Id, u32, usize, Out, *mut usize) -> Status;
        clCreateProgramWithBinary(Id, u32, *const Id, *const usize, *const *const u8, Out, *mut Status) -> Id;
        clReleaseProgram(Id) -> Status;
        clCreateKernel(Id, Name, *mut Status) -> Id;
        clGetKernelWorkGroupInfo(Id, Id, u32, usize, *mut u64, *mut usize) -> Status;
        clGetKernelSubGroupInfo(Id, Id, u32, usize, *const usize, usize, *mut usize, *mut usize) -> Status;
        clSetKernelArg(Id, u32, usize, In) -> Status;
        clReleaseKernel(Id) -> Status;
        clEnqueueNDRangeKernel(Id, Id, u32, *const usize, *const usize, *const usize, u32, In, Out) -> Status;
        clFinish(Id) -> Status;
        clCreateImage(Id, u64, *const [u32; 2], *const ImageDescription, Out, *mut Status) -> Id;
        clReleaseMemObject(Id) -> Status;
        clCreateSampler(Id, u32, u32, u32, *mut Status) -> Id;
        clReleaseSampler(Id) -> Status;
    }
    Intel {
        clSetKernelArgMemPointerINTEL(Id, u32, In) -> Status;
        clGetDeviceGlobalVariablePointerINTEL(Id, Id, Name, *mut usize, *mut usize) -> Status;
        clGetDeviceFunctionPointerINTEL(Id, Id, Name, *mut u64) -> Status;
    }
}

impl Core {
    /// # Safety
    /// `library` is an OpenCL runtime or ICD loader.
    pub unsafe fn of(library: &'static Library) -> Option<Self> {
        // SAFETY: by this function's contract, and the library is never closed.
        unsafe {
            Self::resolve(|name| library.get::<In>(name.to_bytes_with_nul()).map_or(std::ptr::null(), |s| *s))
        }
    }
}

impl Intel {
    /// # Safety
    /// `platform` came from `core`.
    pub unsafe fn of(core: &Core, platform: Id) -> Option<Self> {
        // SAFETY: by this function's contract.
        unsafe {
            Self::resolve(|name| (core.clGetExtensionFunctionAddressForPlatform)(platform, name.as_ptr()))
        }
    }
}
