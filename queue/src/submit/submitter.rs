//! A lane's way to the driver.

use std::sync::Arc;
use std::time::Duration;

use event_pool::{Provider, Timeline, host_nanoseconds};
use level_zero::sys::ze_command_list_handle_t;
use level_zero::{Command, ImmediateOptions, Result};

use super::device_holder::DeviceHolder;
use super::direct::Direct;
use super::entry::{Entry, Waits};
use super::holder::{Holder, Outcome};
use super::immediate::ImmediateList;
use crate::observer::Observer;
use crate::obstacle::Obstacles;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// A command reaches the driver within [the bound on holding](crate::EngineOptions::hold).
    #[default]
    Immediate,
    /// Commands gather until there are enough for a list, or something could observe them.
    Batched,
}

pub(crate) struct SubmitOptions {
    pub mode: Mode,
    /// As [`EngineOptions::hold`](crate::EngineOptions::hold).
    pub hold: Duration,
    /// How the lane's list was made. `None` if that was elsewhere.
    pub list: Option<ImmediateOptions>,
    pub observer: Option<&'static dyn Observer>,
}

/// Direct submission is not boxed, so that a launch is inlined down to the driver call.
pub(crate) enum Submitter {
    Direct(Direct),
    Holding(Box<Holding>),
}

pub(crate) struct Holding {
    list: Arc<ImmediateList>,
    shared: &'static DeviceHolder,
    /// A batched lane has a holder of its own, which other lanes' commands leave alone.
    batch: Option<Box<Holder>>,
    /// Whether others append to the native list too.
    is_known_outside: bool,
    observer: Option<&'static dyn Observer>,
}

impl Submitter {
    pub fn new(
        direct: Direct,
        options: &SubmitOptions,
        timeline: &Arc<Timeline>,
        provider: &Arc<Provider>,
    ) -> Self {
        let (&SubmitOptions { mode, hold, list, observer }, device) = (options, timeline.device);
        let can_hold = device.capabilities.immediate_append.and(device.capabilities.counter_events).is_ok();
        let is_batched = can_hold && mode == Mode::Batched;
        if !is_batched {
            timeline.note_sent(Timeline::END);
        }
        if !is_batched && (!can_hold || hold.is_zero()) {
            return Self::Direct(direct);
        }
        timeline.time_progress();
        let (shared, is_known_outside) =
            (DeviceHolder::of(device, hold.as_nanos() as u64, observer), list.is_none());
        let list = Arc::new(ImmediateList::new(direct, list.unwrap_or_default(), timeline, provider));
        shared.resources.add(&list);
        let batch = is_batched.then(|| Box::new(Holder::new(&shared.resources, None, observer)));
        Self::Holding(Box::new(Holding { list, shared, batch, is_known_outside, observer }))
    }

    /// Takes the next command. After a failure it has not taken it, and has lost no earlier one.
    #[inline(always)]
    pub fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        match self {
            Self::Direct(direct) => direct.append(entry),
            // Building the entry anew here keeps it out of memory on the direct path.
            Self::Holding(holding) => holding.append(&Entry { ..*entry }),
        }
    }

    /// Hands the driver all that the lane holds back.
    pub fn send(&mut self) -> Result<()> {
        if let Self::Holding(holding) = self { holding.send() } else { Ok(()) }
    }

    /// Whether the lane holds commands that the alarm will send, if nothing else does.
    #[inline]
    pub fn will_send_soon(&self) -> bool {
        matches!(self, Self::Holding(holding) if holding.batch.is_none() && holding.list.timeline.is_holding())
    }

    /// Sends, and then waits up to `timeout` for all of the lane's commands to have run. Says whether they have.
    #[inline]
    pub fn is_idle_within(&mut self, timeout: Duration) -> Result<bool> {
        match self {
            Self::Direct(direct) => direct.list.is_idle_within(timeout),
            Self::Holding(holding) => {
                holding.send().and_then(|()| holding.list.lock().is_idle_within(timeout))
            }
        }
    }

    /// Sends, and then lends the immediate list with all of the lane's commands on it.
    pub fn with_direct<R>(&mut self, work: impl FnOnce(&mut Direct) -> Result<R>) -> Result<R> {
        match self {
            Self::Direct(direct) => work(direct),
            Self::Holding(holding) => {
                holding.send()?;
                let mut appender = holding.list.lock();
                appender.catch_up(holding.list.timeline.submitted() + 1)?;
                work(&mut appender.direct)
            }
        }
    }

    /// Gives out the native list, and holds nothing back from now on.
    pub fn export(&mut self) -> Result<ze_command_list_handle_t> {
        let list = self.with_direct(Direct::export)?;
        if let Self::Holding(holding) = self {
            (holding.is_known_outside, holding.batch) = (true, None);
            holding.list.timeline.note_sent(Timeline::END);
        }
        Ok(list)
    }

    /// Has the device's holder let go of a lane that takes no more commands.
    pub fn close(&mut self) {
        if let Self::Holding(holding) = self {
            if let Some(mut batch) = holding.batch.take() {
                batch.remove(&holding.list);
            }
            holding.shared.holder.lock().remove(&holding.list);
            holding.shared.resources.remove(&holding.list);
        }
    }
}

#[inline(never)]
fn offer(
    holder: &mut Holder,
    lane: &Arc<ImmediateList>,
    entry: &Entry<'_>,
    barred: Obstacles,
) -> Result<Outcome> {
    holder.offer(lane, entry, barred)
}

impl Holding {
    #[inline(never)]
    fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        let barred = Obstacles::NATIVE_QUEUE.when(self.is_known_outside || self.batch.is_some());
        let mut holder = self.shared.holder.lock();
        let mut outcome = match (entry.command, entry.waits.events) {
            _ if holder.lets_pass(&self.list, entry.point) => {
                Ok(Outcome::Direct { obstacles: Obstacles::SHORT, is_sampled: false })
            }
            // The last two arms run the same code. This one tells the compiler what the commonest command has no need of.
            (command @ Command::Launch(_), []) => {
                holder.offer(&self.list, &Entry { command, waits: Waits::NONE, ..*entry }, barred)
            }
            _ => offer(&mut holder, &self.list, entry, barred),
        }?;
        drop(holder);
        if let Some(batch) = &mut self.batch {
            outcome = offer(batch, &self.list, entry, Obstacles::empty())
                .inspect_err(|_| self.shared.holder.lock().note_failure(&self.list))?;
        }
        let Outcome::Direct { obstacles, is_sampled } = outcome else { return Ok(()) };
        if entry.is_gate(self.list.timeline.device) {
            self.shared.holder.lock().note_gate(&self.list, entry.point);
        }
        let start = is_sampled.then(host_nanoseconds);
        let appended = self.list.lock().append(entry);
        if let Err(error) = appended {
            self.shared.holder.lock().note_failure(&self.list);
            return Err(error);
        }
        if let Some(elapsed) = start.map(|start| host_nanoseconds() - start) {
            self.shared.holder.lock().planner.note_launch_time(elapsed);
        }
        if self.batch.is_some() {
            self.list.timeline.note_sent(entry.point);
        }
        self.observer.inspect(|observer| observer.sent_alone(entry.command, obstacles));
        Ok(())
    }

    #[inline]
    fn send(&mut self) -> Result<()> {
        match &mut self.batch {
            Some(batch) => batch.send_all(),
            None if self.list.timeline.is_holding() => self.shared.holder.lock().send_lane(&self.list),
            None => Ok(()),
        }
    }
}
