//! One `urEnqueue*` call. Its command goes to the engine's queue, or to a graph while the queue is capturing,
//! and the caller then gets its event.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use command_buffer::{Action, Capture, Entry, Frontier, Wait};
use event_pool::{Event, WaitMode};
use level_zero::{Address, Command, List, MemoryKind, Operation, Place};
use queue::{Signal, Submission};
use ur_sys::*;

use super::flags::QueueFlags;
use super::memory::Position;
use super::plan::MAX_NATIVE_PATTERN;
use super::usm::{Purpose, Request};
use super::{Graph, Mem, Pool, Queue, Steps, Target, event};
use crate::abi::{Handle, Out};
use crate::error::{Result, ensure};

/// Commands whose call also does something on the host, which a replay would not do again.
const NOT_REPEATABLE: [ur_command_t; 6] = [
    UR_COMMAND_MEM_BUFFER_MAP,
    UR_COMMAND_MEM_UNMAP,
    UR_COMMAND_ENQUEUE_USM_DEVICE_ALLOC_EXP,
    UR_COMMAND_ENQUEUE_USM_SHARED_ALLOC_EXP,
    UR_COMMAND_ENQUEUE_USM_HOST_ALLOC_EXP,
    UR_COMMAND_ENQUEUE_USM_FREE_EXP,
];

/// The wait list and the output event with which every call ends.
pub struct Events<'a> {
    pub waits: &'a [Event],
    pub output: Option<Out<'a, ur_event_handle_t>>,
}

/// A call whose wait list has been checked.
pub struct Enqueue<'a> {
    pub queue: &'a Handle<Queue>,
    waits: &'a [Event],
    output: Option<Out<'a, ur_event_handle_t>>,
    /// Whether waits for its event sleep, even if those of the queue's other events do not.
    low_power: bool,
}

// The steps that all commands share.
impl<'a> Enqueue<'a> {
    /// A captured event in the wait list brings `queue` into that capture.
    #[inline(always)]
    pub fn new(queue: &'a Handle<Queue>, Events { waits, output }: Events<'a>) -> Result<Self> {
        event::check_waits(waits, &queue.context, |event| queue.fork_at(event))?;
        Ok(Self { queue, waits, output, low_power: false })
    }

    #[inline(always)]
    pub fn low_power_if(self, low_power: bool) -> Self {
        Self { low_power, ..self }
    }

    /// What the command signals. The caller may not want an event where one is `needed` to wait for.
    #[inline(always)]
    fn signal(&self, needed: bool) -> Signal<'static> {
        self.queue.signal(self.output.is_some() | needed | self.queue.blocking)
    }

    /// Gives `command` to the engine, after `steps`. [`finish`](Self::finish) has to follow.
    #[inline(always)]
    pub(super) fn send(
        &self,
        steps: Option<&mut Steps>,
        command: Command,
        blocking: bool,
    ) -> Result<Option<Event>> {
        // Asked first, this leads the commonest launch straight to its arm of the queue's `submit`.
        if matches!(command, Command::Launch(_))
            && self.waits.is_empty()
            && steps.is_none()
            && self.output.is_none()
            && !blocking
            && !self.queue.blocking
        {
            return Ok(self.queue.lanes.submit(&Submission::of(command, Signal::Nothing))?);
        }
        let (waits, signal) = (self.waits, self.signal(blocking));
        let before = steps.as_ref().map_or(&[][..], |steps| &steps.operations);
        let event = match command {
            Command::Operation(copy @ &Operation::Copy { to, from, size })
                if waits.is_empty()
                    && before.is_empty()
                    && self.queue.lanes.may_block_in_copy(to, from, size) =>
            {
                submit_possible_download(self.queue, copy, [to, from], signal)
            }
            _ => self.queue.lanes.submit(&Submission { waits, steps: before, command, signal }),
        };
        // The steps may be running even if the command failed.
        if let Some(keep) = steps.and_then(|steps| steps.keep.take()) {
            self.queue.lanes.keep(keep);
        }
        Ok(event?)
    }

    /// Waits if the call or the queue is blocking, then gives the caller its event.
    #[inline(always)]
    pub(super) fn finish(self, kind: ur_command_t, event: Option<Event>, blocking: bool) -> Result<()> {
        let Some(event) = event else { return Ok(()) };
        if blocking | self.queue.blocking {
            self.queue.wait_for(&event)?;
        }
        if let Some(output) = self.output {
            label(&event, self.queue, kind, self.low_power);
            output.write(event.into_raw().cast());
        }
        Ok(())
    }

    /// Records `entry` in `graph`, in place of sending it.
    #[cold]
    #[inline(never)]
    pub(super) fn capture(
        self,
        graph: &Graph,
        kind: ur_command_t,
        entry: Entry,
        blocking: bool,
    ) -> Result<()> {
        ensure!(
            !blocking && !NOT_REPEATABLE.contains(&kind),
            GRAPH_CAPTURE_UNSUPPORTED,
            "hQueue is capturing, so it cannot block, map, unmap, allocate or free"
        );
        let (stream, waits) = (self.queue.stream(), self.waits);
        self.record(graph, kind, |capture| capture.command(stream, entry, waits))
    }

    #[inline(always)]
    fn capture_wait(self, graph: &Graph, kind: ur_command_t, wait: Wait) -> Result<()> {
        let (stream, waits) = (self.queue.stream(), self.waits);
        black_box(self).record(graph, kind, move |capture| capture.wait(stream, wait, waits))
    }

    /// Lets `add` change the capture, and gives the caller an event that stands for the nodes that it returns.
    #[cold]
    #[inline(never)]
    fn record(
        self,
        graph: &Graph,
        kind: ur_command_t,
        add: impl FnOnce(&mut Capture) -> Frontier,
    ) -> Result<()> {
        let event = self.output.is_some().then(|| event::completed(&self.queue.context)).transpose()?;
        {
            let capture = &mut graph.contents.lock().capture;
            let frontier = add(capture);
            event.as_ref().inspect(|event| capture.name(event, frontier));
        }
        self.finish(kind, event.clone(), false)?;
        event.inspect(event::mark_captured);
        Ok(())
    }
}

/// Submits a copy that has no waits, and that the driver blocks in if it is from USM to pageable memory.
#[inline(never)]
fn submit_possible_download(
    queue: &Queue,
    copy: &Operation,
    [to, from]: [Address; 2],
    signal: Signal,
) -> level_zero::Result<Option<Event>> {
    let is_usm = |address| queue.context.usm.place_of(address).ok().map(|place| place.is_some());
    let mode = WaitMode::low_power_if(queue.flags.contains(QueueFlags::LOW_POWER));
    let submit = || queue.lanes.submit(&Submission::of(Command::Operation(copy), signal));
    queue.lanes.wait_if_download([to, from], is_usm, mode, submit)
}

/// Where a command that was [sent](Enqueue::send) stands. Its steps may be running even if it failed.
#[inline(always)]
pub(super) fn position_of(sent: &Result<Option<Event>>) -> Position {
    Position::of(sent.as_ref().ok().and_then(Option::as_ref))
}

#[inline(always)]
fn label(event: &Event, queue: &Handle<Queue>, kind: ur_command_t, low_power: bool) {
    let label = event.label();
    label.context.store(queue.context.raw().expose_provenance(), Relaxed);
    label.queue.store(queue.raw().expose_provenance(), Relaxed);
    label.command.store(kind, Relaxed);
    label.low_power.store(low_power | queue.flags.contains(QueueFlags::LOW_POWER), Relaxed);
}

// The commands. A launch is in `launch`.
impl Enqueue<'_> {
    /// Submits `steps`, and waits for them if the call is `blocking`.
    #[inline(always)]
    pub fn submit(self, kind: ur_command_t, steps: Steps, blocking: bool) -> Result<()> {
        // Copying the call here lets it stay in registers on the paths that do not come this way.
        black_box(self).submit_using(kind, steps, blocking, &[])
    }

    /// The same for steps that use `memories`, which a graph has to keep alive.
    #[inline(never)]
    pub fn submit_using(
        self,
        kind: ur_command_t,
        mut steps: Steps,
        blocking: bool,
        memories: &[&Handle<Mem>],
    ) -> Result<()> {
        self.queue.prepare_for_work()?;
        if let Some(graph) = self.queue.capture() {
            self.capture(&graph, kind, steps.into_entry(), blocking)?;
            graph.uses.lock().add_memories(memories);
            return Ok(());
        }
        let last = steps.operations.pop().unwrap_or(Operation::Barrier);
        let event = self.send(Some(&mut steps), Command::Operation(&last), blocking);
        memories.iter().for_each(|memory| memory.note_use(position_of(&event)));
        self.finish(kind, event?, blocking)
    }

    /// The same for one operation that keeps nothing alive. It spares a copy or a fill the cost of [`Steps`].
    #[inline(always)]
    pub fn submit_one(self, kind: ur_command_t, operation: &Operation, blocking: bool) -> Result<()> {
        if self.queue.takes_slow_path() {
            return self.submit(kind, Steps::one(operation.clone()), blocking);
        }
        let event = self.send(None, Command::Operation(operation), blocking)?;
        self.finish(kind, event, blocking)
    }

    /// Whether an upload is better made as a fill, whose pattern is read from `from` during the call.
    ///
    /// Each of SYCL's reductions on an out-of-order queue uploads a counter from pageable memory. Where the driver stages
    /// that, it costs two or three times what a fill does. The source can be read early only if no pending work comes
    /// before the upload, since that work may write it.
    pub fn uploads_by_filling(&self, from: Address, size: usize) -> Result<bool> {
        let Self { queue, waits, .. } = *self;
        Ok(size.is_power_of_two()
            && size <= MAX_NATIVE_PATTERN
            && queue.device.native.stages_copies()
            && !queue.takes_slow_path()
            && queue.lanes.follows_nothing(waits)
            && queue.context.usm.place_of(from)?.is_none())
    }

    /// Later commands wait for the wait list, or for all earlier commands if it is empty.
    #[inline(always)]
    pub fn barrier(self) -> Result<()> {
        if let Some(graph) = self.queue.capture() {
            return self.capture_wait(&graph, UR_COMMAND_EVENTS_WAIT_WITH_BARRIER, Wait::Barrier);
        }
        let event = self.queue.lanes.barrier(self.waits, self.signal(false))?;
        self.finish(UR_COMMAND_EVENTS_WAIT_WITH_BARRIER, event, false)
    }

    /// As a barrier, but later commands of an out-of-order queue do not wait.
    #[inline(always)]
    pub fn join(self) -> Result<()> {
        if let Some(graph) = self.queue.capture() {
            return self.capture_wait(&graph, UR_COMMAND_EVENTS_WAIT, Wait::Join);
        }
        let event = self.queue.lanes.join(self.waits, self.signal(false))?;
        self.finish(UR_COMMAND_EVENTS_WAIT, event, false)
    }

    /// A barrier that signals the caller's own `event`. During a capture, the event stands for that place in the
    /// graph until it is signalled again.
    #[inline(always)]
    pub fn signal_reusable(self, event: &Event) -> Result<()> {
        let (queue, graph) = (self.queue, self.queue.capture());
        let own = event::context_of(event) == queue.context.raw().addr();
        ensure!(own, INVALID_EVENT, "*phEvent is of another context");
        let frontier = match &graph {
            Some(graph) => {
                ensure!(
                    !event.native().is_shared(),
                    GRAPH_CAPTURE_UNSUPPORTED,
                    "hQueue is capturing, so it cannot signal an event that another process may wait for"
                );
                Some(graph.contents.lock().capture.wait(queue.stream(), Wait::Barrier, self.waits))
            }
            None if event.needs_timer() => {
                let timer = queue.lanes.barrier(self.waits, Signal::TimedEvent)?;
                queue.lanes.barrier(timer.as_slice(), Signal::Reusable(event))?;
                timer.into_iter().for_each(|timer| event.set_timer(timer));
                None
            }
            None => queue.lanes.barrier(self.waits, Signal::Reusable(event)).map(|_| None)?,
        };
        if event::is_captured(event) {
            Graph::forget_event(event);
        }
        label(event, queue, UR_COMMAND_EVENTS_WAIT_WITH_BARRIER, false);
        if let Some((graph, frontier)) = graph.zip(frontier) {
            graph.contents.lock().capture.name(event, frontier);
            event::mark_captured(event);
        } else if queue.blocking {
            queue.wait_for(event)?;
        }
        Ok(())
    }

    pub fn timestamp(self, blocking: bool) -> Result<()> {
        ensure!(self.output.is_some(), INVALID_NULL_POINTER, "phEvent is null");
        self.queue.check_not_capturing("it cannot record a timestamp")?;
        let event = self.queue.lanes.join(self.waits, Signal::TimedEvent)?;
        self.finish(UR_COMMAND_TIMESTAMP_RECORDING_EXP, event, blocking)
    }

    pub fn host_task(self, task: impl Fn() + Send + Sync + 'static) -> Result<()> {
        if let Some(graph) = self.queue.capture() {
            let entry = Entry::new(Action::HostTask(Arc::new(task)));
            return self.capture(&graph, UR_COMMAND_HOST_TASK_EXP, entry, false);
        }
        let event = self.queue.lanes.host_task(self.waits, self.signal(false), Box::new(task))?;
        self.finish(UR_COMMAND_HOST_TASK_EXP, event, false)
    }

    /// Brings `memories` to the device, then lets `append` put commands on the queue's native list.
    pub fn native_command(self, memories: &[&Handle<Mem>], append: impl FnOnce()) -> Result<()> {
        let (queue, mut steps) = (self.queue, Steps::default());
        queue.prepare_for_work()?;
        queue.check_not_capturing("it cannot take a native command")?;
        for memory in memories {
            memory.argument(queue.target(), false, &mut steps)?;
            memory.note_use(Position::UNKNOWN);
        }
        let event = queue.lanes.native_command(self.waits, &steps.operations, self.signal(false), append);
        steps.keep.into_iter().for_each(|keep| queue.lanes.keep(keep));
        self.finish(UR_COMMAND_ENQUEUE_NATIVE_EXP, event?, false)
    }

    /// A wait for an external semaphore, or a signal of one. A late step is never held in a batch, so the
    /// other API does not depend on a flush of ours.
    pub fn semaphore(
        self,
        kind: ur_command_t,
        append: impl Fn(&mut List) -> level_zero::Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let mut steps = Steps::default();
        steps.push_late(append);
        self.queue.context.engine.flush_all()?;
        self.submit(kind, steps, false)
    }

    /// Runs a command buffer or an executable graph.
    #[inline(always)]
    pub fn replay(
        self,
        kind: ur_command_t,
        commands: &command_buffer::CommandBuffer,
        recorded_for: Target,
    ) -> Result<()> {
        let queue = self.queue;
        ensure!(
            *queue.context == *recorded_for.context && queue.device.native == recorded_for.device.native,
            INVALID_QUEUE,
            "hQueue is not of the context and the device that the commands were recorded for"
        );
        queue.prepare_for_work()?;
        queue.check_not_capturing("it cannot run a graph")?;
        // The buffer needs an event in any case, but a timed one only if the caller gets it.
        let signal = if self.output.is_some() { self.signal(true) } else { Signal::Event };
        let event = commands.replay(&queue.lanes, self.waits, signal)?;
        self.finish(kind, Some(event), false)
    }

    /// Allocates in the queue's order, from `pool` or else from the device's current pool.
    pub fn allocate(self, place: Place, pool: Option<&Handle<Pool>>, size: usize) -> Result<Address> {
        let Target { context, device } = self.queue.target();
        let kind = match place.kind {
            MemoryKind::Host => UR_COMMAND_ENQUEUE_USM_HOST_ALLOC_EXP,
            MemoryKind::Device => UR_COMMAND_ENQUEUE_USM_DEVICE_ALLOC_EXP,
            MemoryKind::Shared => UR_COMMAND_ENQUEUE_USM_SHARED_ALLOC_EXP,
        };
        let pool =
            pool.map_or_else(|| Ok(Pool::current_of(context, device).0), |pool| pool.id_in(context))?;
        let request =
            Request { pool, ..Request::new(place, size, Purpose::Stream(self.queue.in_order_id())) };
        let start = context.usm.allocate(&request)?;
        let undo = |_: &_| _ = context.usm.free_in_stream(start, context.engine.fence(), None);
        self.submit(kind, Steps::default(), false).inspect_err(undo).map(|()| start)
    }

    /// Frees in the queue's order.
    pub fn free(self, start: Address) -> Result<()> {
        let (queue, context) = (self.queue, &self.queue.context);
        context.usm.check_free(start)?;
        self.submit(UR_COMMAND_ENQUEUE_USM_FREE_EXP, Steps::default(), false)?;
        context.usm.free_in_stream(start, context.engine.fence(), queue.in_order_id())
    }
}
