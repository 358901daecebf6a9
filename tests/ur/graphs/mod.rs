//! Command buffers and captured graphs.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use test_support::*;
use ur_sys::*;

use crate::commands::*;

/// Appends to a command buffer, and gives the [`Node`] or the error. The arguments are those between the
/// buffer and the wait lists.
macro_rules! append {
    ($graph:expr, $function:ident($($argument:expr),* $(,)?), $links:expr) => {
        $links.append(|(count, after), (events, waits), point, event, command| {
            ur!($function($graph.raw(), $($argument,)* count, after, events, waits, point, event, command))
        })
    };
}

mod appends;
mod capture;
mod driver_versions;
mod events;
mod lifetime;
mod native;
mod random;
mod replay;
mod update;

type SyncPoint = ur_exp_command_buffer_sync_point_t;
type CommandHandle = ur_exp_command_buffer_command_handle_t;

/// Whether a buffer is in order.
const ORDERS: [bool; 2] = [true, false];
/// How many copies of a buffer can be in flight.
const RING: u64 = 4;
/// A driver that changes lists in place, one that cannot, and one that cannot even submit them.
const DRIVERS: [Profile; 3] = [Profile::Battlemage, Profile::Arc, Profile::Old];

fn zeal() -> Test {
    test().zeal_only()
}

/// For a test of regular lists, which the oldest driver cannot submit.
fn with_lists() -> Test {
    let test = zeal();
    if test.setup().profile == Profile::Old { test.profile(Profile::Arc) } else { test }
}

/// What an append waits for, and which outputs it asks for.
#[derive(Default)]
struct Links<'a> {
    after: &'a [SyncPoint],
    waits: &'a [&'a Event],
    event: bool,
    handle: bool,
}

#[derive(Debug)]
struct Node {
    point: SyncPoint,
    event: Option<Event>,
    handle: CommandHandle,
}

fn after(after: &[SyncPoint]) -> Links<'_> {
    Links { after, ..Links::default() }
}

fn raw_events(events: &[&Event]) -> Vec<ur_event_handle_t> {
    events.iter().map(|event| event.raw()).collect()
}

impl Links<'_> {
    fn append(
        &self,
        call: impl FnOnce(
            (u32, *const SyncPoint),
            (u32, *const ur_event_handle_t),
            *mut SyncPoint,
            *mut ur_event_handle_t,
            *mut CommandHandle,
        ) -> ur_result_t,
    ) -> Result<Node, ur_result_t> {
        let (mut point, mut handle, waits) = (SyncPoint::MAX, null_mut(), raw_events(self.waits));
        let wanted = if self.handle { &raw mut handle } else { null_mut() };
        let call = |event| call(span(self.after), span(&waits), &raw mut point, event, wanted);
        let event = match self.event {
            true => Event::try_create(call).map(Some),
            false => Some(call(null_mut())).filter(|&code| code != UR_RESULT_SUCCESS).map_or(Ok(None), Err),
        };
        assert!(event.is_ok() || (point == SyncPoint::MAX && handle.is_null()), "a failure wrote an output");
        event.map(|event| Node { point, event, handle })
    }

    /// Appends a copy of all of `from`.
    fn copy(&self, graph: &CommandBuffer, to: &Usm<u32>, from: &Usm<u32>) -> Result<Node, ur_result_t> {
        append!(graph, urCommandBufferAppendUSMMemcpyExp(to.raw(), from.raw(), from.size()), self)
    }
}

/// A finalized buffer in which each command follows the one before.
fn chain(t: &Context, in_order: bool, commands: &[&dyn Record]) -> CommandBuffer {
    let graph = t.command_buffer(in_order, false);
    commands.iter().fold(None, |last, &command| Some(graph.record(command, last.as_slice())));
    graph.finalize();
    graph
}

/// A finalized, updatable buffer of one launch.
fn updatable(t: &Context, launch: &Launch) -> (CommandBuffer, CommandHandle) {
    let graph = t.command_buffer(true, true);
    let (_, handle) = graph.record_updatable(launch, &[]);
    graph.finalize();
    (graph, handle)
}

fn run(queue: &Queue, graph: &impl Command) {
    queue.submit(graph);
    queue.finish();
}

fn export(graph: &CommandBuffer) -> level_zero_sys::ze_command_list_handle_t {
    out(|list| ur!(urCommandBufferGetNativeHandleExp(graph.raw(), list))) as _
}

/// What an update does to one launch. What is empty stays as it is.
#[derive(Default)]
struct Change {
    handle: CommandHandle,
    kernel: ur_kernel_handle_t,
    arguments: Vec<(u32, Arg)>,
    global: Vec<usize>,
    local: Vec<usize>,
    offset: Vec<usize>,
}

fn argument(handle: CommandHandle, index: u32, value: impl Into<Arg>) -> Change {
    Change { handle, arguments: vec![(index, value.into())], ..Change::default() }
}

/// A change's arguments, in UR's three lists.
#[derive(Default)]
struct NewArguments {
    memories: Vec<ur_exp_command_buffer_update_memobj_arg_desc_t>,
    pointers: Vec<ur_exp_command_buffer_update_pointer_arg_desc_t>,
    values: Vec<ur_exp_command_buffer_update_value_arg_desc_t>,
}

impl Change {
    fn new_arguments(&self) -> NewArguments {
        let mut new = NewArguments::default();
        for &(index, ref argument) in &self.arguments {
            let value = |size, value: *const c_void| ur_exp_command_buffer_update_value_arg_desc_t {
                stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_VALUE_ARG_DESC,
                argIndex: index,
                argSize: size,
                pNewValueArg: value,
                ..Default::default()
            };
            match argument {
                Arg::Value(bytes) => new.values.push(value(bytes.len(), bytes.as_ptr().cast())),
                Arg::Local(size) => new.values.push(value(*size, null())),
                Arg::Pointer(pointer) => new.pointers.push(ur_exp_command_buffer_update_pointer_arg_desc_t {
                    stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_POINTER_ARG_DESC,
                    argIndex: index,
                    pNewPointerArg: std::ptr::from_ref(pointer).cast(),
                    ..Default::default()
                }),
                Arg::Buffer(memory, _) => new.memories.push(ur_exp_command_buffer_update_memobj_arg_desc_t {
                    stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_MEMOBJ_ARG_DESC,
                    argIndex: index,
                    hNewMemObjArg: *memory,
                    ..Default::default()
                }),
                Arg::Sampler(_) => panic!("UR cannot update a sampler"),
            }
        }
        new
    }

    fn describe(&self, new: &NewArguments) -> ur_exp_command_buffer_update_kernel_launch_desc_t {
        let sizes = |sizes: &[usize]| span(sizes).1.cast_mut();
        ur_exp_command_buffer_update_kernel_launch_desc_t {
            stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC,
            pNext: null(),
            hCommand: self.handle,
            hNewKernel: self.kernel,
            numNewMemObjArgs: new.memories.len() as u32,
            numNewPointerArgs: new.pointers.len() as u32,
            numNewValueArgs: new.values.len() as u32,
            newWorkDim: self.global.len().max(1) as u32,
            pNewMemObjArgList: span(&new.memories).1,
            pNewPointerArgList: span(&new.pointers).1,
            pNewValueArgList: span(&new.values).1,
            pNewGlobalWorkOffset: sizes(&self.offset),
            pNewGlobalWorkSize: sizes(&self.global),
            pNewLocalWorkSize: sizes(&self.local),
        }
    }
}

fn try_update(graph: &CommandBuffer, changes: &[Change]) -> ur_result_t {
    let lists: Vec<_> = changes.iter().map(Change::new_arguments).collect();
    let updates: Vec<_> = changes.iter().zip(&lists).map(|(change, new)| change.describe(new)).collect();
    ur!(urCommandBufferUpdateKernelLaunchExp(graph.raw(), updates.len() as u32, updates.as_ptr()))
}

#[track_caller]
fn update(graph: &CommandBuffer, change: Change) {
    check(try_update(graph, &[change]));
}

/// What a queue captured.
struct Graph(ur_exp_graph_handle_t);

struct Executable(ur_exp_executable_graph_handle_t);

impl Graph {
    fn capture(queue: &Queue, submit: impl FnOnce()) -> Self {
        check(ur!(urQueueBeginGraphCaptureExp(queue.raw())));
        submit();
        Self(out(|graph| ur!(urQueueEndGraphCaptureExp(queue.raw(), graph))))
    }

    fn instantiate(&self) -> Executable {
        Executable(out(|executable| ur!(urGraphInstantiateGraphExp(self.0, executable))))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            check(ur!(urGraphDestroyExp(self.0)));
        }
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            check(ur!(urGraphExecutableGraphDestroyExp(self.0)));
        }
    }
}

impl Command for Executable {
    unsafe fn enqueue(
        &self,
        queue: ur_queue_handle_t,
        waits: &[ur_event_handle_t],
        event: *mut ur_event_handle_t,
    ) -> ur_result_t {
        let (count, waits) = span(waits);
        ur!(urEnqueueGraphExp(queue, self.0, count, waits, event))
    }
}
