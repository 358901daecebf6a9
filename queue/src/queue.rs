//! A queue of any kind.

use std::sync::Arc;

use event_pool::{Event, Sender, WaitMode};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, Device, ImmediateOptions, Launch, List, Operation, Priority, Result};

use crate::cache::LaneKind;
use crate::engine::Shared;
use crate::host_task::HostTask;
use crate::lane::{Lane, Submit};
use crate::spread::Spread;
use crate::track::Sharing;
use crate::{Engine, Fence, Mode, Signal, Submission};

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

/// Dropping a queue sends what it holds back. It waits only if its native list is known outside.
pub struct Queue {
    first: Arc<Lane>,
    /// The schedule of an out-of-order queue, whose lanes include `first`.
    spread: Option<Box<Spread>>,
    kind: LaneKind,
    engine: Arc<Shared>,
}

impl Queue {
    pub fn new(engine: &Engine, device: &'static Device, options: QueueOptions) -> Result<Self> {
        let QueueOptions { priority, copy_offload, .. } = options;
        let mode = match options.mode {
            Mode::Batched if device.capabilities.immediate_append.is_err() => Mode::Direct,
            mode => mode,
        };
        let list = ImmediateOptions { in_order: true, priority, engine: options.engine, copy_offload };
        let kind = LaneKind { device, list, mode };
        let first = engine.0.take_lane(kind)?;
        let spread = (options.out_of_order && mode != Mode::Batched)
            .then(|| Box::new(Spread::new(first.clone(), kind)));
        Ok(Self { first, spread, kind, engine: engine.0.clone() })
    }

    /// An in-order queue on an immediate list that was made elsewhere, in order or not.
    pub fn adopt(engine: &Engine, device: &'static Device, list: List) -> Result<Self> {
        let first = engine.0.add_lane(device, list, Mode::Direct, Sharing::Adopted)?;
        let kind = LaneKind { device, list: ImmediateOptions::default(), mode: Mode::Direct };
        Ok(Self { first, spread: None, kind, engine: engine.0.clone() })
    }

    #[inline]
    fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        std::iter::once(&self.first).chain(self.spread.iter().flat_map(|spread| spread.lanes().skip(1)))
    }

    /// Gives the event that [`Submission::signal`] asks for. After a failure the queue is as it was, but
    /// for any steps that went before the one that failed.
    #[inline(always)]
    pub fn submit(&self, submission: &Submission<'_>) -> Result<Option<Event>> {
        let Submission { waits, steps, command, signal } = *submission;
        match command {
            Command::Launch(launch) if waits.is_empty() && steps.is_empty() => match signal {
                Signal::Nothing => self.launch(launch).map(|()| None),
                Signal::Event => self.launch_with_event(launch),
                _ => self.submit_parts(waits, steps, command, signal),
            },
            Command::Operation(_) if waits.is_empty() && self.spread.is_none() => {
                self.first.submit(submission)
            }
            _ => self.submit_parts(waits, steps, command, signal),
        }
    }

    /// The two commonest submissions each get a copy of the code, with all that they cannot need left out.
    #[inline(never)]
    fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        match &self.spread {
            Some(spread) => spread.launch(&self.engine, launch),
            None => self.first.launch(launch),
        }
    }

    #[inline(never)]
    fn launch_with_event(&self, launch: &Launch<'_>) -> Result<Option<Event>> {
        self.route(&Submission::of(Command::Launch(launch), Signal::Event))
    }

    /// In parts, so that the shorter paths need not build a submission in memory.
    #[inline(never)]
    fn submit_parts(
        &self,
        waits: &[Event],
        steps: &[Operation],
        command: Command<'_>,
        signal: Signal<'_>,
    ) -> Result<Option<Event>> {
        self.route(&Submission { waits, steps, command, signal })
    }

    #[inline(always)]
    fn route(&self, submission: &Submission<'_>) -> Result<Option<Event>> {
        match &self.spread {
            Some(spread) => spread.submit(&self.engine, submission),
            None => self.engine.submit(&self.first, submission),
        }
    }

    fn schedule(
        &self,
        Submission { waits, steps, command, signal }: Submission<'_>,
    ) -> Result<Option<Event>> {
        self.submit_parts(waits, steps, command, signal)
    }

    /// Drops `value` once all that was submitted to this queue so far has run.
    pub fn keep(&self, value: Box<dyn Send>) {
        self.engine.ledger.retire_behind(Fence::of(self.lanes()), value);
    }

    /// Makes all later commands wait for `waits`, or for all earlier commands if there are none.
    #[inline(always)]
    pub fn barrier(&self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        let plain = if self.spread.is_none() { self.first.plain_barrier(waits, signal) } else { None };
        plain.unwrap_or_else(|| self.schedule_barrier(waits, signal))
    }

    #[inline(never)]
    fn schedule_barrier(&self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        match &self.spread {
            Some(spread) => spread.lock(&self.engine).barrier(waits, signal),
            None => self.engine.reaching(&self.first, waits, |waits| self.first.barrier(waits, signal)),
        }
    }

    /// As [`barrier`](Self::barrier), but later commands of an out-of-order queue do not wait.
    pub fn join(&self, waits: &[Event], signal: Signal<'_>) -> Result<Option<Event>> {
        match &self.spread {
            Some(spread) if waits.is_empty() => spread.lock(&self.engine).join(signal),
            Some(_) => self.schedule(Submission::barrier(waits, signal)),
            None => self.barrier(waits, signal),
        }
    }

    /// Runs `task` on another thread, in its place among the queue's commands.
    pub fn host_task(
        &self,
        waits: &[Event],
        signal: Signal<'_>,
        task: Box<dyn FnOnce() + Send>,
    ) -> Result<Option<Event>> {
        self.engine.send_ahead(None)?;
        let done = self.engine.provider.foreign(self.engine.provider.native(false)?);
        // Where the host does not see the device's cache, signalling a pool event flushes it.
        let flush = self.engine.provider.native(false)?;
        let flush = [Operation::Late(Arc::new(move |list| list.append_signal(&flush)))];
        // With another thread's task or command in between, the two would overlap, or each wait for the other.
        let place = |submit: &mut Submit<'_>, waits: &[Event]| {
            let ready =
                submit(&Submission { steps: &flush, ..Submission::barrier(waits, starting(signal)) })?
                    .expect("an event was asked for");
            // A wait for a foreign event sends all that was held back.
            let event = submit(&Submission::barrier(&[ready.clone(), done.clone()], signal))?;
            let lane = self.lanes().find(|lane| ready.is_on(&lane.timeline)).unwrap_or(&self.first);
            event.as_ref().inspect(|event| event.begin_with(ready.clone()));
            let posted = lane.host_worker.post(HostTask { ready, run: task, done: done.clone() });
            if posted.is_err() {
                // Nobody else will, and the queue must not wait for ever.
                done.native().signal()?;
            }
            posted.map(|()| event)
        };
        let event = match &self.spread {
            Some(spread) => {
                let mut scheduler = spread.lock(&self.engine);
                place(&mut |submission| scheduler.submit(submission), waits)
            }
            None => self
                .engine
                .reaching(&self.first, waits, |waits| self.first.together(|submit| place(submit, waits))),
        };
        self.keep(Box::new(flush));
        event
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
        let start = self.begin(waits, steps, signal)?;
        append();
        Ok(self.schedule(Submission::barrier(&[], signal))?.inspect(|event| event.begin_with(start)))
    }

    /// The event, sent, at which a command that the driver does not run for us may begin.
    fn begin(&self, waits: &[Event], steps: &[Operation], signal: Signal<'_>) -> Result<Event> {
        let signal = starting(signal);
        let event = self
            .schedule(Submission { steps, ..Submission::barrier(waits, signal) })?
            .expect("an event was asked for");
        event.flush().map(|()| event)
    }

    /// Hands the driver everything that is held back.
    pub fn flush(&self) -> Result<()> {
        self.lanes().try_for_each(|lane| lane.send())
    }

    #[inline]
    pub fn finish(&self, mode: WaitMode) -> Result<()> {
        match &self.spread {
            None => self.first.finish(mode)?,
            Some(spread) => spread.lanes().try_for_each(|lane| lane.finish(mode))?,
        }
        self.engine.ledger.reap(usize::MAX);
        Ok(())
    }

    /// Whether all that was submitted has run. It also flushes, so that polling makes progress.
    pub fn is_idle(&self) -> Result<bool> {
        match &self.spread {
            None => self.first.is_idle(),
            Some(spread) => spread.lanes().try_fold(true, |idle, lane| Ok(lane.is_idle()? && idle)),
        }
    }

    /// Gives out an in-order immediate list that follows all work so far. Others may append to it unseen,
    /// so the queue then runs in order, holds nothing back, and always counts as busy.
    pub fn export(&self) -> Result<ze_command_list_handle_t> {
        if let Some(spread) = &self.spread {
            spread.lock(&self.engine).narrow()?;
        }
        // Whoever gets the list may append a wait for the host.
        self.engine.send_ahead(None)?;
        self.first.export()
    }
}

/// What marks the start of a command that ends with `signal`.
fn starting(signal: Signal<'_>) -> Signal<'_> {
    if matches!(signal, Signal::TimedEvent) { signal } else { Signal::Event }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.lanes().for_each(|lane| self.engine.put_lane(self.kind, lane));
    }
}
