//! The few UR calls that the checks make, on an adapter's first device.
//!
//! Each check is a process of its own, so only events, which are many, are ever released.

use std::ffi::{CStr, c_void};
use std::ptr::{self, null, null_mut};

use ur_layout::Release;
use ur_sys::*;

use super::array::{Affine, Array};
use crate::table::Table;

pub type Outcome<T = ()> = Result<T, String>;

const KERNEL: &[u8] = include_bytes!("affine.spv");
/// Keeps a kernel busy for milliseconds, which is time enough for a command that should wait to overtake it.
const SLOW_ROUNDS: u32 = 200_000;

macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        #[allow(non_snake_case)]
        struct Functions { $($name: Option<$type>,)* }

        impl Functions {
            fn new(table: &Table) -> Self {
                // SAFETY: each function is listed with its own type.
                unsafe { Self { $($name: table.find(stringify!($name)),)* } }
            }
        }
    };
}

functions! {
    urContextCreate: pfn::urContextCreate,
    urEnqueueEventsWaitWithBarrier: pfn::urEnqueueEventsWaitWithBarrier,
    urEnqueueHostTaskExp: pfn::urEnqueueHostTaskExp,
    // This and the two that set arguments are called on release 2025.3 only.
    urEnqueueKernelLaunch: v2025_3::urEnqueueKernelLaunch,
    urEnqueueKernelLaunchWithArgsExp: pfn::urEnqueueKernelLaunchWithArgsExp,
    urEnqueueUSMMemcpy: pfn::urEnqueueUSMMemcpy,
    urEventGetInfo: pfn::urEventGetInfo,
    urEventRelease: pfn::urEventRelease,
    urEventSetCallback: pfn::urEventSetCallback,
    urEventWait: pfn::urEventWait,
    urKernelCreate: pfn::urKernelCreate,
    urKernelSetArgPointer: v2026_1::urKernelSetArgPointer,
    urKernelSetArgValue: v2026_1::urKernelSetArgValue,
    urProgramBuild: pfn::urProgramBuild,
    urProgramCreateWithIL: pfn::urProgramCreateWithIL,
    urQueueCreate: pfn::urQueueCreate,
    urQueueFinish: pfn::urQueueFinish,
    urUSMDeviceAlloc: pfn::urUSMDeviceAlloc,
    urUSMHostAlloc: pfn::urUSMHostAlloc,
}

/// Calls a function, and returns from the caller if it fails. Needs an `unsafe` block.
macro_rules! call {
    ($functions:expr, $name:ident($($argument:expr),*)) => {
        match $functions.$name.map_or(UR_RESULT_ERROR_UNSUPPORTED_FEATURE, |function| function($($argument),*)) {
            UR_RESULT_SUCCESS => {}
            code => return Err(format!("{} failed with UR result {code}", stringify!($name))),
        }
    };
}

pub struct Gpu {
    ur: Functions,
    release: Release,
    device: ur_device_handle_t,
    context: ur_context_handle_t,
    kernel: ur_kernel_handle_t,
}

impl Gpu {
    pub fn open(table: &Table) -> Outcome<Self> {
        let (ur, platforms) =
            (Functions::new(table), table.platforms().map(|found| found.1).unwrap_or_default());
        let (mut context, mut program, mut kernel) = (null_mut(), null_mut(), null_mut());
        const NAME: &CStr = c"affine";
        // SAFETY: every handle is the adapter's own, and every output is a local.
        unsafe {
            let device = platforms.into_iter().flat_map(|platform| table.devices(platform)).next();
            let device = device.ok_or("the adapter found no device")?;
            call!(ur, urContextCreate(1, &device, null(), &mut context));
            call!(
                ur,
                urProgramCreateWithIL(context, KERNEL.as_ptr().cast(), KERNEL.len(), null(), &mut program)
            );
            call!(ur, urProgramBuild(context, program, c"".as_ptr()));
            call!(ur, urKernelCreate(program, NAME.as_ptr(), &mut kernel));
            Ok(Self { ur, release: table.release, device, context, kernel })
        }
    }

    pub fn in_order_queue(&self) -> Outcome<Queue<'_>> {
        self.queue(0)
    }

    pub fn out_of_order_queue(&self) -> Outcome<Queue<'_>> {
        self.queue(UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE)
    }

    fn queue(&self, flags: ur_queue_flags_t) -> Outcome<Queue<'_>> {
        let properties =
            ur_queue_properties_t { stype: UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, pNext: null_mut(), flags };
        let mut raw = null_mut();
        // SAFETY: the handles are alive, and the rest are locals.
        unsafe { call!(self.ur, urQueueCreate(self.context, self.device, &properties, &mut raw)) };
        Ok(Queue { gpu: self, raw })
    }

    /// Host memory that kernels can use.
    pub fn host_array(&self, items: usize) -> Outcome<Array> {
        let mut pointer = null_mut();
        // SAFETY: the context is alive, and the memory is never freed.
        unsafe {
            call!(
                self.ur,
                urUSMHostAlloc(self.context, null(), null_mut(), items * size_of::<u32>(), &mut pointer)
            );
            let array = Array::new(pointer.cast(), items, true);
            array.renew(0).write();
            Ok(array)
        }
    }

    /// Device memory, with contents.
    pub fn device_array(&self, items: usize) -> Outcome<Array> {
        let (mut pointer, bytes) = (null_mut(), items * size_of::<u32>());
        // SAFETY: the handles are alive, and the memory is never freed.
        let array = unsafe {
            call!(
                self.ur,
                urUSMDeviceAlloc(self.context, self.device, null(), null_mut(), bytes, &mut pointer)
            );
            Array::new(pointer.cast(), items, false)
        };
        let queue = self.in_order_queue()?;
        queue.copy(&array, &self.host_array(items)?, &[])?;
        queue.finish().map(|()| array)
    }
}

pub struct Event<'a> {
    raw: ur_event_handle_t,
    ur: &'a Functions,
}

type Task = Box<dyn FnOnce() + Send>;

/// # Safety
/// `task` is a boxed [`Task`], which this takes over.
unsafe extern "C" fn run_task(task: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { Box::from_raw(task.cast::<Task>())() }
}

fn boxed(task: impl FnOnce() + Send + 'static) -> *mut c_void {
    Box::into_raw(Box::<Task>::new(Box::new(task))).cast()
}

impl Event<'_> {
    pub fn wait(&self) -> Outcome {
        // SAFETY: the event is alive.
        unsafe { call!(self.ur, urEventWait(1, &self.raw)) };
        Ok(())
    }

    pub fn is_complete(&self) -> Outcome<bool> {
        let mut status: ur_event_status_t = UR_EVENT_STATUS_QUEUED;
        let (name, size) = (UR_EVENT_INFO_COMMAND_EXECUTION_STATUS, size_of_val(&status));
        // SAFETY: the event is alive, and the output is a local of that size.
        unsafe { call!(self.ur, urEventGetInfo(self.raw, name, size, (&raw mut status).cast(), null_mut())) };
        Ok(status == UR_EVENT_STATUS_COMPLETE)
    }

    pub fn when_complete(&self, task: impl FnOnce() + Send + 'static) -> Outcome {
        unsafe extern "C" fn notify(_: ur_event_handle_t, _: ur_execution_info_t, task: *mut c_void) {
            // SAFETY: the adapter calls this once, with what it was given below.
            unsafe { run_task(task) }
        }
        // SAFETY: the event is alive.
        unsafe {
            call!(
                self.ur,
                urEventSetCallback(self.raw, UR_EXECUTION_INFO_COMPLETE, Some(notify), boxed(task))
            )
        };
        Ok(())
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the event's one reference.
        self.ur.urEventRelease.inspect(|release| _ = unsafe { release(self.raw) });
    }
}

pub struct Queue<'a> {
    gpu: &'a Gpu,
    raw: ur_queue_handle_t,
}

impl<'a> Queue<'a> {
    /// Sets `to` to the step of that number applied to `from`.
    pub fn step(&self, to: &Array, from: &Array, number: u32, after: &[&Event]) -> Outcome<Event<'a>> {
        self.launch(to, from, Affine::numbered(number), 1, after)
    }

    pub fn slow_step(&self, to: &Array, from: &Array, after: &[&Event]) -> Outcome<Event<'a>> {
        self.launch(to, from, Affine::numbered(0), SLOW_ROUNDS, after)
    }

    /// A step whose time grows with `rounds`.
    pub fn long_step(&self, data: &Array, rounds: u32) -> Outcome<Event<'a>> {
        self.launch(data, data, Affine::numbered(0), rounds, &[])
    }

    fn launch(
        &self,
        to: &Array,
        from: &Array,
        step: Affine,
        rounds: u32,
        after: &[&Event],
    ) -> Outcome<Event<'a>> {
        assert_eq!(to.items, from.items);
        to.holds.set(from.holds.get().then(step.repeated(rounds)));
        let Gpu { ur, kernel, release, .. } = self.gpu;
        let (pointers, values) = ([to.pointer, from.pointer], [step.factor, step.offset, rounds]);
        let argument = |index: u32| {
            type Value = ur_exp_kernel_arg_value_t;
            let (type_, size, value) = match index as usize {
                index @ 0..2 => (
                    UR_EXP_KERNEL_ARG_TYPE_POINTER,
                    size_of::<usize>(),
                    Value { pointer: pointers[index].cast() },
                ),
                index => {
                    let value = ptr::from_ref(&values[index - 2]).cast();
                    (UR_EXP_KERNEL_ARG_TYPE_VALUE, size_of::<u32>(), Value { value })
                }
            };
            let stype = UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES;
            ur_exp_kernel_arg_properties_t { stype, pNext: null_mut(), type_, index, size, value }
        };
        let (arguments, origin, items) = ([0, 1, 2, 3, 4].map(argument), [0; 3], &to.items);
        // SAFETY: the handles are alive, the arguments are the kernel's, and each union is read as it was filled.
        self.submit(after, |count, waits, event| unsafe {
            if *release > Release::V2025_3 {
                call!(
                    ur,
                    urEnqueueKernelLaunchWithArgsExp(
                        self.raw,
                        *kernel,
                        1,
                        origin.as_ptr(),
                        items,
                        null(),
                        5,
                        arguments.as_ptr(),
                        null(),
                        count,
                        waits,
                        event
                    )
                );
                return Ok(());
            }
            for ur_exp_kernel_arg_properties_t { type_, index, size, value, .. } in arguments {
                if type_ == UR_EXP_KERNEL_ARG_TYPE_POINTER {
                    call!(ur, urKernelSetArgPointer(*kernel, index, null(), value.pointer));
                } else {
                    call!(ur, urKernelSetArgValue(*kernel, index, size, null(), value.value));
                }
            }
            call!(
                ur,
                urEnqueueKernelLaunch(
                    self.raw,
                    *kernel,
                    1,
                    origin.as_ptr(),
                    items,
                    null(),
                    0,
                    null(),
                    count,
                    waits,
                    event
                )
            );
            Ok(())
        })
    }

    pub fn copy(&self, to: &Array, from: &Array, after: &[&Event]) -> Outcome<Event<'a>> {
        assert_eq!(to.items, from.items);
        to.holds.set(from.holds.get());
        let (bytes, to, from) = (to.items * size_of::<u32>(), to.pointer.cast(), from.pointer.cast());
        // SAFETY: both arrays are that long, and are never freed.
        self.submit(after, |count, waits, event| unsafe {
            call!(self.gpu.ur, urEnqueueUSMMemcpy(self.raw, false, to, from, bytes, count, waits, event));
            Ok(())
        })
    }

    pub fn barrier(&self, after: &[&Event]) -> Outcome<Event<'a>> {
        // SAFETY: the queue is alive.
        self.submit(after, |count, waits, event| unsafe {
            call!(self.gpu.ur, urEnqueueEventsWaitWithBarrier(self.raw, count, waits, event));
            Ok(())
        })
    }

    pub fn host_task(&self, after: &[&Event], task: impl FnOnce() + Send + 'static) -> Outcome<Event<'a>> {
        // SAFETY: the queue is alive, and the adapter runs the task once.
        self.submit(after, |count, waits, event| unsafe {
            call!(
                self.gpu.ur,
                urEnqueueHostTaskExp(self.raw, Some(run_task), boxed(task), null(), count, waits, event)
            );
            Ok(())
        })
    }

    /// Gives `enqueue` a wait list, and a place for its event.
    fn submit(
        &self,
        after: &[&Event],
        enqueue: impl FnOnce(u32, *const ur_event_handle_t, *mut ur_event_handle_t) -> Outcome,
    ) -> Outcome<Event<'a>> {
        let (waits, mut raw): (Vec<_>, _) = (after.iter().map(|event| event.raw).collect(), null_mut());
        enqueue(waits.len() as u32, if waits.is_empty() { null() } else { waits.as_ptr() }, &mut raw)?;
        Ok(Event { raw, ur: &self.gpu.ur })
    }

    pub fn finish(&self) -> Outcome {
        // SAFETY: the queue is alive.
        unsafe { call!(self.gpu.ur, urQueueFinish(self.raw)) };
        Ok(())
    }

    /// Finishes the queue, and then looks at what a device array holds.
    pub fn verify(&self, array: &Array, when: &str) -> Outcome {
        self.finish()?;
        let copy = self.gpu.host_array(array.items)?;
        self.copy(&copy, array, &[])?;
        self.finish()?;
        copy.contents().verify(when)
    }
}
