//! A context, its programs and the ready kernels.

use std::collections::HashMap;
use std::ptr::null;
use std::sync::{Mutex, OnceLock};

use ur_sys::*;

use crate::{Arg, Buffer, CommandBuffer, Kernel, Launch, Owned, Program, Ur, Usm, check, compile, info};

const READY_KERNELS: &str = include_str!("../../kernels.cl");

/// A UR context, and the maker of everything in it.
pub struct Context {
    /// The first device, which is used wherever none is named.
    pub device: ur_device_handle_t,
    pub devices: Vec<ur_device_handle_t>,
    // Dropped in this order.
    kernels: Mutex<HashMap<&'static str, Kernel>>,
    program: OnceLock<Program>,
    pub(super) handle: Owned<ur_context_handle_t>,
}

// SAFETY: UR handles may be used from any thread.
unsafe impl Sync for Context {}

impl Context {
    pub fn new(devices: &[ur_device_handle_t]) -> Self {
        let count = devices.len() as u32;
        // SAFETY: the array has `count` handles.
        let handle = Owned::create(|out| unsafe { Ur.urContextCreate(count, devices.as_ptr(), null(), out) });
        let (kernels, program) = Default::default();
        Self { device: devices[0], devices: devices.to_vec(), kernels, program, handle }
    }

    pub fn raw(&self) -> ur_context_handle_t {
        self.handle.raw()
    }

    pub(super) fn own(&self, device: ur_device_handle_t) -> ur_device_handle_t {
        *self.devices.iter().find(|&&own| own == device).expect("the device is in this context")
    }

    /// A property of the first device.
    #[track_caller]
    pub fn device_info<T: Default>(&self, name: ur_device_info_t) -> T {
        // SAFETY: the device is alive, and the output has the size given.
        info(|size, value, size_out| unsafe { Ur.urDeviceGetInfo(self.device, name, size, value, size_out) })
    }

    /// A buffer with unknown contents.
    pub fn buffer(&self, size: usize) -> Buffer {
        // SAFETY: the context is alive.
        Owned::create(|out| unsafe {
            Ur.urMemBufferCreate(self.raw(), UR_MEM_FLAG_READ_WRITE, size, null(), out)
        })
    }

    /// An empty command buffer for the first device.
    pub fn command_buffer(&self, in_order: bool, updatable: bool) -> CommandBuffer {
        let description = ur_exp_command_buffer_desc_t {
            stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC,
            isInOrder: in_order.into(),
            isUpdatable: updatable.into(),
            ..Default::default()
        };
        // SAFETY: the handles are alive.
        Owned::create(|out| unsafe {
            Ur.urCommandBufferCreateExp(self.raw(), self.device, &description, out)
        })
    }

    /// A program from SPIR-V, not yet built.
    pub fn unbuilt_program(&self, spirv: &[u8]) -> Program {
        // SAFETY: the module has the length given.
        Owned::create(|out| unsafe {
            Ur.urProgramCreateWithIL(self.raw(), spirv.as_ptr().cast(), spirv.len(), null(), out)
        })
    }

    /// A built program from OpenCL C.
    #[track_caller]
    pub fn program(&self, source: &str) -> Program {
        let program = self.unbuilt_program(&compile::spirv(source));
        // SAFETY: the handles are alive.
        check(unsafe { Ur.urProgramBuild(self.raw(), program.raw(), c"".as_ptr()) });
        program
    }

    /// The program of the ready kernels, built on first use.
    pub fn ready_program(&self) -> &Program {
        self.program.get_or_init(|| self.program(READY_KERNELS))
    }

    /// The context's one handle of a ready kernel.
    pub fn kernel(&self, name: &'static str) -> Kernel {
        let mut kernels = self.kernels.lock().expect("no kernel failed to build");
        kernels.entry(name).or_insert_with(|| self.ready_program().kernel(name)).clone()
    }

    /// Does nothing, and has no arguments.
    pub fn empty(&self) -> Launch {
        self.kernel("empty").launch(1, [])
    }

    /// `data[i] = value`
    pub fn set(&self, data: &Usm<u32>, value: u32) -> Launch {
        self.kernel("set").launch(data.len(), [data.into(), value.into()])
    }

    /// `data[i] += value`
    pub fn add(&self, data: &Usm<u32>, value: u32) -> Launch {
        self.kernel("add").launch(data.len(), [data.into(), value.into()])
    }

    /// `to[i] = from[i] * factor + offset`: four arguments, and a result that shows the order of launches.
    pub fn affine(&self, to: &Usm<u32>, from: &Usm<u32>, factor: u32, offset: u32) -> Launch {
        self.kernel("affine").launch(to.len(), [to.into(), from.into(), factor.into(), offset.into()])
    }

    /// `to[i] = from[i]`, by a kernel.
    pub fn copy(&self, to: &Usm<u32>, from: &Usm<u32>) -> Launch {
        self.affine(to, from, 1, 0)
    }

    /// `data[i] = value`, after some milliseconds of work in all.
    pub fn slow_set(&self, data: &Usm<u32>, value: u32) -> Launch {
        const TOTAL_ROUNDS: usize = 10_000_000;
        let rounds = Arg::from((TOTAL_ROUNDS / data.len()) as u32);
        self.kernel("slow_set").launch(data.len(), [data.into(), value.into(), rounds])
    }

    /// Runs until the host sets `flag[0]`, which must be [host memory](Self::host).
    pub fn spin(&self, flag: &Usm<u32>) -> Launch {
        self.kernel("spin").launch(1, [flag.into()])
    }
}
