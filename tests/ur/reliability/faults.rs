//! Each driver call of a scenario fails in turn, in each way that a real one can.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use super::{assert_nothing_left, native_objects, pool_desc};
use crate::commands::*;

const FAULTS: [(ze_result_t, ur_result_t); 3] = [
    (ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY),
    (ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, UR_RESULT_ERROR_OUT_OF_HOST_MEMORY),
    (ZE_RESULT_ERROR_DEVICE_LOST, UR_RESULT_ERROR_DEVICE_LOST),
];
const UNTOUCHED: usize = 0x5eed;
const KERNELS: &str =
    "kernel void advance(global uint *data, uint factor) { data[0] = data[0] * factor + 1; }";

static TASK_RUNS: AtomicU32 = AtomicU32::new(0);

/// Ends a scenario, which then releases what it has.
struct Lost;

type Outcome<T = ()> = Result<T, Lost>;

/// One run of a scenario, in which one driver call fails.
struct Run<'a> {
    t: &'a Fixture,
    error: ur_result_t,
    failed: Cell<bool>,
    task: &'a HostTask<'a>,
}

/// Undoes something when a scenario ends.
struct Undo<F: Fn() -> ur_result_t>(F);

impl<F: Fn() -> ur_result_t> Drop for Undo<F> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            check(self.0());
        }
    }
}

impl Run<'_> {
    /// Makes a call, and makes it again if it fails. Nothing else can fail after that.
    #[track_caller]
    fn call(&self, mut call: impl FnMut() -> ur_result_t) -> Outcome {
        let result = call();
        if result != UR_RESULT_SUCCESS {
            assert_eq!(result, self.error, "{}", self.t.last_error());
            if result == UR_RESULT_ERROR_DEVICE_LOST {
                return Err(Lost);
            }
            assert!(!self.failed.replace(true), "one fault failed two calls: {}", self.t.last_error());
            assert_eq!(call(), UR_RESULT_SUCCESS, "the second try failed: {}", self.t.last_error());
        }
        Ok(())
    }

    /// The same for a call with an output, which a failure must leave alone.
    #[track_caller]
    fn make<T>(&self, mut call: impl FnMut(*mut *mut T) -> ur_result_t) -> Outcome<*mut T> {
        let mut output = UNTOUCHED as *mut T;
        self.call(|| {
            let result = call(&raw mut output);
            assert_eq!(output.addr() == UNTOUCHED, result != UR_RESULT_SUCCESS, "the output after {result}");
            result
        })?;
        Ok(output)
    }

    #[track_caller]
    fn own<T>(&self, call: impl FnMut(*mut *mut T) -> ur_result_t) -> Outcome<Owned<*mut T>>
    where
        *mut T: Handle,
    {
        self.make(call).map(Owned::from_raw)
    }

    #[track_caller]
    fn submit(&self, queue: &Queue, command: &impl Command, waits: &[&Event]) -> Outcome {
        self.call(|| queue.try_submit(command, waits, None))
    }

    #[track_caller]
    fn event(&self, queue: &Queue, command: &impl Command, waits: &[&Event]) -> Outcome<Event> {
        // SAFETY: `make` passes the address of a handle.
        self.own(|out: *mut ur_event_handle_t| queue.try_submit(command, waits, unsafe { out.as_mut() }))
    }

    /// Submits a command behind all earlier ones, whatever the kind of queue.
    #[track_caller]
    fn then(&self, queue: &Queue, command: &impl Command) -> Outcome {
        self.submit(queue, &Barrier, &[])?;
        self.submit(queue, command, &[])
    }

    #[track_caller]
    fn finish(&self, queue: &Queue) -> Outcome {
        self.call(|| ur!(urQueueFinish(queue.raw())))
    }

    fn context(&self) -> Outcome<Owned<ur_context_handle_t>> {
        let devices = &self.t.devices;
        self.own(|out| ur!(urContextCreate(devices.len() as u32, devices.as_ptr(), null(), out)))
    }

    fn queue(&self, context: ur_context_handle_t, device: usize, flags: ur_queue_flags_t) -> Outcome<Queue> {
        let properties =
            ur_queue_properties_t { stype: UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, pNext: null_mut(), flags };
        self.own(|out| ur!(urQueueCreate(context, self.t.devices[device], &properties, out)))
    }

    fn buffer(&self, context: ur_context_handle_t) -> Outcome<Buffer> {
        self.own(|out| ur!(urMemBufferCreate(context, UR_MEM_FLAG_READ_WRITE, 4, null(), out)))
    }

    fn kernel(&self, context: ur_context_handle_t) -> Outcome<Kernel> {
        let code = compile::spirv(KERNELS);
        let program = self
            .own(|out| ur!(urProgramCreateWithIL(context, code.as_ptr().cast(), code.len(), null(), out)))?;
        self.call(|| ur!(urProgramBuild(context, program.raw(), c"".as_ptr())))?;
        let kernel = self.own(|out| ur!(urKernelCreate(program.raw(), c"advance".as_ptr(), out)))?;
        Ok(kernel.into())
    }

    fn command_buffer(&self, context: ur_context_handle_t, launch: &Launch) -> Outcome<CommandBuffer> {
        let stype = UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC;
        let desc = ur_exp_command_buffer_desc_t { stype, isUpdatable: 1, ..Default::default() };
        let buffer = self.own(|out| ur!(urCommandBufferCreateExp(context, self.t.device, &desc, out)))?;
        // SAFETY: the buffer is alive, and the output is valid.
        let command = self.make(|out| unsafe { launch.append(buffer.raw(), &[], null_mut(), out) })?;
        self.call(|| ur!(urCommandBufferFinalizeExp(buffer.raw())))?;
        self.call(|| update_value(&buffer, command, 1, 7))?;
        Ok(buffer)
    }
}

/// Runs `scenario` once for each of its driver calls and each fault. Briefly, it takes every seventh.
fn sweep(t: &Fixture, scenario: impl Fn(&Run<'_>) -> Outcome) {
    let task = HostTask(Box::new(|| _ = TASK_RUNS.fetch_add(1, SeqCst)));
    let (before, stride) = (native_objects(t), if rounds(2) == 2 { 1 } else { 7 });
    let trials = (1..).flat_map(|nth| FAULTS.map(|fault| (nth, fault)));
    for (nth, (fault, error)) in trials.skip(t.setup.shuffle.unwrap_or(0) as usize % stride).step_by(stride) {
        eprintln!("call {nth} fails with {fault:#x}");
        TASK_RUNS.store(0, SeqCst);
        t.control.fail(None, nth, fault);
        let outcome = scenario(&Run { t, error, failed: false.into(), task: &task });
        assert_nothing_left(t, before);
        let unreached = t.control.counter("fault_pending") == 1;
        t.control.fail(None, 0, fault);
        if unreached {
            return assert!(outcome.is_ok() && nth > 10);
        }
    }
}

fn every_kind_of_object(run: &Run<'_>) -> Outcome {
    let (owner, device) = (run.context()?, run.t.device);
    let context = owner.raw();
    let freed = |pointer: *mut c_void| (pointer, Undo(move || ur!(urUSMFree(context, pointer))));
    let pool = run.own(|out| ur!(urUSMPoolCreate(context, &mut pool_desc(), out)))?;
    let data = freed(run.make(|out| ur!(urUSMDeviceAlloc(context, device, null(), pool.raw(), 96, out)))?);
    let shared = freed(run.make(|out| ur!(urUSMSharedAlloc(context, device, null(), null_mut(), 96, out)))?);
    let host = freed(run.make(|out| ur!(urUSMHostAlloc(context, null(), null_mut(), 96, out)))?);
    let (queue, buffer, kernel) =
        (run.queue(context, 0, PROFILING)?, run.buffer(context)?, run.kernel(context)?);

    let format = ur_image_format_t {
        channelOrder: UR_IMAGE_CHANNEL_ORDER_R,
        channelType: UR_IMAGE_CHANNEL_TYPE_FLOAT,
    };
    let (stype, type_) = (UR_STRUCTURE_TYPE_IMAGE_DESC, UR_MEM_TYPE_IMAGE1D);
    let shape = ur_image_desc_t { stype, type_, width: 4, height: 1, depth: 1, ..Default::default() };
    let flags = UR_MEM_FLAG_READ_WRITE | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER;
    let _image = run.own(|out| ur!(urMemImageCreate(context, flags, &format, &shape, host.0, out)))?;
    let sampling = ur_sampler_desc_t { stype: UR_STRUCTURE_TYPE_SAMPLER_DESC, ..Default::default() };
    let _sampler = run.own(|out| ur!(urSamplerCreate(context, &sampling, out)))?;
    let _physical = run.own(|out| ur!(urPhysicalMemCreate(context, device, 2 << 20, null(), out)))?;

    let launch = kernel.launch(1, [(&buffer).into(), 3u32.into()]);
    let launched = run.event(&queue, &launch, &[])?;
    run.submit(&queue, &Fill { to: data.0, pattern: vec![1, 2, 3], size: 96 }, &[])?;
    run.submit(&queue, &command!(urEnqueueUSMPrefetch(shared.0, 96, 0)), &[])?;
    let mapped = run.make(|out| {
        ur!(urEnqueueMemBufferMap(
            queue.raw(),
            buffer.raw(),
            true,
            UR_MAP_FLAG_WRITE,
            0,
            4,
            0,
            null(),
            null_mut(),
            out
        ))
    })?;
    run.submit(&queue, &command!(urEnqueueMemUnmap(buffer.raw(), mapped)), &[])?;
    let streamed = run.make(|out| {
        ur!(urEnqueueUSMDeviceAllocExp(queue.raw(), null_mut(), 64, null(), 0, null(), out, null_mut()))
    })?;
    run.event(&queue, &command!(urEnqueueUSMFreeExp(null_mut(), streamed)), &[])?;
    run.event(&queue, &run.command_buffer(context, &launch)?, &[])?;
    run.event(&queue, run.task, &[&launched])?;
    let tag = run.event(&queue, &Tag, &[])?;
    run.call(|| on_complete(&tag, || {}))?;
    let mut time = 0u64;
    run.call(|| {
        let (name, time) = (UR_PROFILING_INFO_COMMAND_END, (&raw mut time).cast());
        ur!(urEventGetProfilingInfo(launched.raw(), name, size_of::<u64>(), time, null_mut()))
    })?;
    run.finish(&queue)?;
    assert_eq!(TASK_RUNS.load(SeqCst), 1);
    Ok(())
}

/// Each launch changes the result, and so does each order of two. Only barriers order the two queues.
fn hand_offs(run: &Run<'_>, kinds: [ur_queue_flags_t; 2]) -> Outcome {
    // Outlives the context, whose release waits for the copy into it.
    let mut result = 0u32;
    let (owner, last) = (run.context()?, run.t.devices.len() - 1);
    let (context, kernel) = (owner.raw(), run.kernel(owner.raw())?);
    let (one, other, buffer) =
        (run.queue(context, 0, kinds[0])?, run.queue(context, last, kinds[1])?, run.buffer(context)?);
    let step = |factor: u32| kernel.launch(1, [(&buffer).into(), factor.into()]);
    let zero = 0u32;
    let fill = command!(urEnqueueMemBufferFill(buffer.raw(), (&raw const zero).cast(), 4, 0, 4));
    run.submit(&one, &fill, &[])?;
    run.then(&one, &step(2))?;
    run.submit(&other, &Barrier, &[&run.event(&one, &Barrier, &[])?])?;
    run.submit(&other, &step(3), &[])?;
    let held = run.event(&one, &Barrier, &[&run.event(&other, &EventsWait, &[])?])?;
    let fifth = run.event(&one, &step(5), &[&held])?;
    run.submit(&other, &step(7), &[&fifth])?;
    let to = (&raw mut result).cast();
    run.then(&other, &command!(urEnqueueMemBufferRead(buffer.raw(), false, 0, 4, to)))?;
    run.finish(&other)?;
    run.finish(&one)?;
    assert_eq!(result, ((3 + 1) * 5 + 1) * 7 + 1);
    Ok(())
}

#[test]
fn every_kind_of_object_survives_every_fault() {
    test()
        .zeal_only()
        .noop()
        .since(Release::V2026_0)
        .without_env("ZEAL_SUBMIT")
        .run(|t| sweep(t, every_kind_of_object));
}

fn sweep_hand_offs(test: Test, kinds: [ur_queue_flags_t; 2]) {
    test.zeal_only().bed(Bed::Cpu).shuffled(31).run(|t| sweep(t, |run| hand_offs(run, kinds)));
}

#[test]
fn no_fault_loses_a_folded_wait_or_a_command() {
    sweep_hand_offs(test(), [IN_ORDER, OUT_OF_ORDER]);
}

#[test]
fn no_fault_loses_a_batched_wait_or_command() {
    sweep_hand_offs(test(), [BATCHED, BATCHED]);
}

#[test]
fn no_fault_loses_a_migration_between_devices() {
    sweep_hand_offs(test().devices(2, false), [IN_ORDER, IN_ORDER]);
}

/// Without peer access the other device makes the copy, which takes several driver calls. The program may free the
/// memory once it has waited for the queue, so that wait has to cover those that were made before one failed.
#[test]
fn a_wait_covers_a_copy_on_another_device_that_failed_half_way() {
    test().zeal_only().devices(2, false).shuffled(37).run(|t| {
        let [to, from] = [(); 2].map(|()| t.memory_on::<u32>(t.devices[1], 1024));
        for nth in 1.. {
            let queue = t.queue(IN_ORDER);
            queue.submit(&t.empty());
            queue.finish();
            t.control.fail(None, nth, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
            let result = queue.try_submit(&Memcpy::new(&to, &from), &[], None);
            t.control.fail(None, 0, ZE_RESULT_SUCCESS);
            queue.finish();
            assert_eq!(t.control.counter("pending"), 0, "call {nth} failed");
            if result == UR_RESULT_SUCCESS && nth > 8 {
                break;
            }
        }
    });
}
