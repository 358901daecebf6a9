//! A queue, in order or not.

use std::sync::Arc;

use event_pool::{Event, Sender, WaitMode};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, Device, ImmediateOptions, Launch, List, Operation, Priority, Result};

use crate::context::{Engine, Fence, LaneKind, Shared};
use crate::host_task::HostTask;
use crate::in_order::InOrder;
use crate::lane::Lane;
use crate::out_of_order::OutOfOrder;
use crate::submission::{Signal, Submission};
use crate::submit::Mode;

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueOptions {
    /// A permission, which a batched queue does not use.
    pub out_of_order: bool,
    pub mode: Mode,
    pub priority: Priority,
    /// One engine of the device's compute group.
    pub engine: Option<u32>,
    pub copy_offload: bool,
}

enum Order {
    In(InOrder),
    OutOf(Box<OutOfOrder>),
}

/// Dropping a queue sends what it holds back. It waits only if its native list is known outside.
pub struct Queue {
    order: Order,
    kind: LaneKind,
    engine: Arc<Shared>,
}

/// Submits to a queue that is locked, so that no other thread's command can come between.
type Submit<'a> = dyn FnMut(&Submission<'_>) -> Result<Option<Event>> + 'a;

impl Queue {
    pub fn new(engine: &Engine, device: &'static Device, options: QueueOptions) -> Result<Self> {
        let QueueOptions { priority, copy_offload, .. } = options;
        let mode = match options.mode {
            Mode::Batched if device.capabilities.immediate_append.is_err() => Mode::Immediate,
            mode => mode,
        };
        let list = ImmediateOptions { in_order: true, priority, engine: options.engine, copy_offload };
        let kind = LaneKind { device, list, mode };
        let lane = engine.0.take_lane(kind)?;
        let order = if options.out_of_order && mode != Mode::Batched {
            Order::OutOf(Box::new(OutOfOrder::new(lane, kind)))
        } else {
            Order::In(InOrder { lane })
        };
        Ok(Self { order, kind, engine: engine.0.clone() })
    }

    /// An in-order queue on an immediate list that was made elsewhere, in order or not.
    pub fn adopt(engine: &Engine, device: &'static Device, list: List) -> Result<Self> {
        let lane = engine.0.add_lane(device, list, Mode::Immediate, None);
        let kind = LaneKind { device, list: ImmediateOptions::default(), mode: Mode::Immediate };
        Ok(Self { order: Order::In(InOrder { lane }), kind, engine: engine.0.clone() })
    }

    /// Leaves out the lane of joins, whose late signals may stand behind other queues' work.
    #[inline(always)]
    fn for_each_lane(&self, mut work: impl FnMut(&Arc<Lane>) -> Result<()>) -> Result<()> {
        match &self.order {
            Order::In(queue) => work(&queue.lane),
            Order::OutOf(queue) => queue.work_lanes().try_for_each(work),
        }
    }

    /// The lane of an in-order queue that is not batched.
    #[inline]
    pub(crate) fn immediate_lane(&self) -> Option<&Arc<Lane>> {
        match &self.order {
            Order::In(queue) if self.kind.mode != Mode::Batched => Some(&queue.lane),
            _ => None,
        }
    }

    fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        let (one, several) = match &self.order {
            Order::In(queue) => (Some(&queue.lane), None),
            Order::OutOf(queue) => (None, Some(queue.lanes())),
        };
        one.into_iter().chain(several.into_iter().flatten())
    }

    /// Gives the event that [`Submission::signal`] asks for. After a failure the queue is as it was, but
    /// for any steps that went before the one that failed.
    #[inline(always)]
    pub fn submit(&self, submission: &Submission<'_>) -> Result<Option<Event>> {
        let Submission { waits, steps, command, signal } = *submission;
        let in_order = matches!(self.order, Order::In(_));
        // Every arm runs the same code. The first four tell the compiler what it can leave out.
        match (command, waits, steps, signal) {
            (Command::Launch(launch), [], [], Signal::Nothing) => self.launch(launch).map(|()| None),
            (Command::Launch(launch), [], [], Signal::Event) => self.launch_with_event(launch),
            (Command::Operation(_), [], [], Signal::Nothing) if in_order => {
                self.submit_inlined(&Submission::of(command, signal))
            }
            (Command::Operation(Operation::Execute(_)), [], [], Signal::Event) if in_order => {
                self.submit_inlined(&Submission::of(command, signal))
            }
            _ => self.submit_parts(waits, steps, command, signal),
        }
    }

    #[inline(never)]
    fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        // No event was asked for, so there is none to drop.
        self.submit_inlined(&Submission::of(Command::Launch(launch), Signal::Nothing)).map(std::mem::forget)
    }

    #[inline(never)]
    fn launch_with_event(&self, launch: &Launch<'_>) -> Result<Option<Event>> {
        self.submit_inlined(&Submission::of(Command::Launch(launch), Signal::Event))
    }

    /// A function that is not inlined takes a submission in parts. Given a reference, the compiler would keep the
    /// whole of it in memory on every path, and no longer see which parts are constant.
    #[inline(never)]
    fn submit_parts(
        &self,
        waits: &[Event],
        steps: &[Operation],
        command: Command<'_>,
        signal: Signal<'_>,
    ) -> Result<Option<Event>> {
        self.submit_inlined(&Submission { waits, steps, command, signal })
    }

    #[inline(always)]
    fn submit_inlined(&self, submission: &Submission<'_>) -> Result<Option<Event>> {
        match &self.order {
            Order::In(queue) => queue.submit(&self.engine, submission),
            Order::OutOf(queue) => queue.lock(&self.engine).submit(submission),
        }
    }

    /// Whether all that a command with `waits` would follow has run, and the host sees what it wrote. An in-order queue
    /// does not know.
    pub fn follows_nothing(&self, waits: &[Event]) -> bool {
        matches!(&self.order, Order::OutOf(queue) if queue.lock(&self.engine).follows_nothing(waits))
    }

    /// Drops `value` once all that was submitted to this queue so far has run.
    pub fn keep(&self, value: Box<dyn Send>) {
        self.engine.in_flight.retired.push(Fence::of(self.lanes()), value);
    }

    /// Makes all later commands wait for `waits`, or for all earlier commands if there are none.
    #[inline(always)]
    pub fn barrier(&self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        match &self.order {
            Order::In(queue) => match self.engine.unless_met(&queue.lane, waits) {
                // As in `submit`, this arm only tells the compiler what is constant.
                [] if matches!(signal, Signal::Event) => queue.barrier(&self.engine, &[], Signal::Event),
                waits => queue.barrier(&self.engine, waits, signal),
            },
            Order::OutOf(queue) => queue.lock(&self.engine).barrier(waits, signal),
        }
    }

    /// As [`barrier`](Self::barrier), but later commands of an out-of-order queue do not wait.
    pub fn join(&self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        match &self.order {
            Order::In(_) => self.barrier(waits, signal),
            Order::OutOf(queue) if waits.is_empty() => queue.lock(&self.engine).join(signal),
            Order::OutOf(_) => self.submit_parts(waits, &[], Command::BARRIER, signal),
        }
    }

    /// Runs `task` on another thread, in its place among the queue's commands.
    pub fn host_task(
        &self,
        waits: &[Event],
        signal: Signal<'_>,
        task: Box<dyn FnOnce() + Send>,
    ) -> Result<Option<Event>> {
        self.engine.in_flight.flush_before_host_wait(None)?;
        let (provider, device) = (&self.engine.provider, self.kind.device);
        // These are pool events. Where the host does not see the device's cache, signalling one flushes it.
        let (ready, done) = (provider.pending(device, false)?, provider.foreign(provider.native(false)?));
        let signal_ready = ready.clone();
        let steps = [Operation::Late(Arc::new(move |list| list.append_signal(signal_ready.own_native())))];
        // With another thread's task or command between the two barriers, the two would overlap or deadlock.
        let event = self.while_locked(waits, |submit, waits| {
            let start = Submission { steps: &steps, ..Submission::barrier(waits, signal.own_event()) };
            let start = submit(&start)?.expect("an event was asked for");
            // A wait for a foreign event sends all that was held back.
            let event = submit(&Submission::barrier(&[start.clone(), done.clone()], signal))?;
            let lane =
                self.lanes().find(|lane| start.is_on(&lane.timeline)).expect("one of the lanes took it");
            event.as_ref().inspect(|event| event.begin_with(start));
            let (timeline, lane_tasks) = (lane.timeline.clone(), lane.host_tasks.clone());
            let posted = HostTask { ready, run: task, done: done.clone(), timeline, lane_tasks }.post();
            if posted.is_err() {
                // No thread will run the task, and the queue must not wait for it for ever.
                done.native().signal()?;
            }
            posted.map(|()| event)
        });
        self.keep(Box::new(steps));
        event
    }

    fn while_locked<R>(
        &self,
        waits: &[Event],
        work: impl FnOnce(&mut Submit<'_>, &[Event]) -> Result<R>,
    ) -> Result<R> {
        match &self.order {
            Order::In(InOrder { lane }) => self.engine.with_usable_waits(lane, waits, |waits| {
                let mut lane = lane.lock();
                work(&mut |submission| lane.submit(submission), waits)
            }),
            Order::OutOf(queue) => {
                let mut queue = queue.lock(&self.engine);
                work(&mut |submission| queue.submit(submission), waits)
            }
        }
    }

    /// Lets `append` put commands on the [native list](Self::export), after `waits` and `steps`.
    pub fn native_command(
        &self,
        waits: &[Event],
        steps: &[Operation],
        signal: Signal<'_>,
        append: impl FnOnce(),
    ) -> Result<Option<Event>> {
        self.export()?;
        let start = self
            .submit_parts(waits, steps, Command::BARRIER, signal.own_event())?
            .expect("an event was asked for");
        append();
        Ok(self.submit_parts(&[], &[], Command::BARRIER, signal)?.inspect(|event| event.begin_with(start)))
    }

    /// Hands the driver everything that is held back.
    pub fn flush(&self) -> Result<()> {
        self.for_each_lane(|lane| lane.send())
    }

    #[inline]
    pub fn finish(&self, mode: WaitMode) -> Result<()> {
        self.for_each_lane(|lane| lane.finish_with_barrier(mode))?;
        self.engine.in_flight.retired.reap(usize::MAX);
        Ok(())
    }

    /// Whether all that was submitted has run. Asking again flushes, so that polling makes progress.
    pub fn is_idle(&self) -> Result<bool> {
        let mut all_idle = true;
        self.for_each_lane(|lane| lane.is_idle_with_barrier().map(|idle| all_idle &= idle)).map(|()| all_idle)
    }

    /// Gives out an in-order immediate list that follows all work so far. Others may append to it unseen,
    /// so the queue then runs in order, holds nothing back, and always counts as busy.
    pub fn export(&self) -> Result<ze_command_list_handle_t> {
        if let Order::OutOf(queue) = &self.order {
            queue.lock(&self.engine).use_first_lane_only()?;
        }
        // Whoever gets the list may append a wait for the host.
        self.engine.in_flight.flush_before_host_wait(None)?;
        let lane = self.lanes().next().expect("a queue has a lane");
        let list = lane.export()?;
        lane.lock().append_folded_waits().map(|()| list)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.lanes().for_each(|lane| self.engine.put_lane(self.kind, lane));
    }
}
