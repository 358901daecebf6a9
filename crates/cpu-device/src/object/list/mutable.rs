//! The launches of a regular list that were given an id, and the rules for changing them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use level_zero_sys::*;

use super::{Events, List, Mode, Recording};
use crate::config::CONFIG;
use crate::object::command::{Action, Command};
use crate::object::event::Kind;
use crate::object::kernel::{Argument, Kernel, Launch};
use crate::referee::Rule;
use crate::schedule::Point;
use crate::{INVALID, Result};

/// What an id stands for. Its number is its place in the recording, from 1.
pub(super) struct Mutable {
    allowed: ze_mutable_command_exp_flags_t,
    /// The kernels that it may be changed to.
    kernels: Vec<Arc<Kernel>>,
    /// `None` until the launch is appended.
    launch: Option<Recorded>,
    /// What has to be supplied again since its kernel was changed, besides the arguments.
    owed: ze_mutable_command_exp_flags_t,
    changed: bool,
}

struct Recorded {
    index: usize,
    shape: Shape,
}

/// Whether each of a command's events is counter-based and has timestamps. An update has to keep this.
#[derive(PartialEq)]
struct Shape {
    signal: Option<(bool, bool)>,
    waits: Vec<bool>,
}

impl Shape {
    fn of(events: &Events) -> Result<Self> {
        let is_counter = |kind: &Kind| matches!(kind, Kind::Counter(_));
        let signal = events.signal.as_ref().map(|event| (is_counter(&event.kind), event.timestamps));
        Ok(Self {
            signal,
            waits: events.waits()?.map(|event| Ok(is_counter(&event?.kind))).collect::<Result<_>>()?,
        })
    }
}

impl Recording {
    /// Whether an id was taken for the next launch.
    pub(super) fn expects_mutable(&self) -> bool {
        self.mutables.last().is_some_and(|mutable| mutable.launch.is_none())
    }

    /// Gives the id that is waiting, if any, to the launch that was just recorded.
    pub(super) fn claim_id(&mut self, events: &Events) -> Result {
        if let Some(Mutable { launch: launch @ None, .. }) = self.mutables.last_mut() {
            *launch = Some(Recorded { index: self.commands.len() - 1, shape: Shape::of(events)? });
        }
        Ok(())
    }

    /// Checks the launches that changed since the list was last closed.
    pub(super) fn check_mutations(&mut self) -> Result {
        for mutable in self.mutables.iter_mut().filter(|mutable| mutable.changed) {
            if mutable.owed != 0 {
                return Rule::Mutation.refuse(INVALID, "a kernel was changed without giving its sizes anew");
            }
            let command = mutable.launch.as_ref().map(|launch| &*self.commands[launch.index]);
            if let Some(Command { action: Action::Launch(launch), card, .. }) = command {
                launch.check(*card)?;
            }
            mutable.changed = false;
        }
        Ok(())
    }
}

impl List {
    pub fn is_mutable(&self) -> bool {
        matches!(self.mode, Mode::Regular { mutable: true, .. })
    }

    pub fn next_command_id(
        &self,
        flags: ze_mutable_command_exp_flags_t,
        kernels: Vec<Arc<Kernel>>,
    ) -> Result<u64> {
        let mut recording = self.recording();
        if !self.is_mutable() || recording.closed {
            return Rule::Mutation
                .refuse(INVALID, "a command id was asked of a list that is not mutable, or is closed");
        }
        let wanted = if flags == 0 { !ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION } else { flags };
        // Intel's driver accepts a change of arguments even on a device that does not offer it.
        let allowed = wanted & (CONFIG.profile.mutations | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS);
        recording.mutables.push(Mutable { allowed, kernels, launch: None, owed: 0, changed: false });
        Ok(recording.mutables.len() as u64)
    }

    /// Changes the part of a command that `aspect` names. The list then has to be closed again.
    fn mutate(
        &self,
        id: u64,
        aspect: ze_mutable_command_exp_flags_t,
        change: impl FnOnce(&mut Mutable, &mut Command, Point) -> Result,
    ) -> Result {
        self.usage.expect_idle("updated");
        let Recording { mutables, commands, closed, counter, digest, .. } = &mut *self.recording();
        let mutable = (id as usize).checked_sub(1).and_then(|index| mutables.get_mut(index));
        let Some((index, mutable)) =
            mutable.and_then(|mutable| Some((mutable.launch.as_ref()?.index, mutable)))
        else {
            return Rule::Mutation.refuse(INVALID, format_args!("no launch has the id {id}"));
        };
        if mutable.allowed & aspect == 0 {
            let detail = format!("change {aspect:#x} was not asked for with id {id}, or the device lacks it");
            return Rule::Mutation.refuse(INVALID, detail);
        }
        if CONFIG.profile.mutations & aspect == 0 {
            Rule::Mutation.report("an argument was changed, which this device does not offer");
        }
        change(mutable, Arc::make_mut(&mut commands[index]), counter.at(index as u64 + 1))?;
        mutable.owed &= !aspect;
        if aspect & (ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT | ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS) != 0
        {
            *digest = None;
        }
        (mutable.changed, *closed) = (true, false);
        Ok(())
    }

    /// In no-op mode there is no launch to change, and only the id is checked.
    pub fn mutate_launch(
        &self,
        id: u64,
        aspect: ze_mutable_command_exp_flags_t,
        change: impl FnOnce(&mut Launch) -> Result,
    ) -> Result {
        self.mutate(id, aspect, |_, command, _| match &mut command.action {
            Action::Launch(launch) => change(launch),
            _ => Ok(()),
        })
    }

    pub fn mutate_kernel(&self, id: u64, kernel: Arc<Kernel>) -> Result {
        let indirect = kernel.indirect_access.load(Relaxed);
        self.mutate(id, ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION, |mutable, command, _| {
            if !mutable.kernels.iter().any(|given| Arc::ptr_eq(given, &kernel)) {
                return Rule::Mutation
                    .refuse(INVALID, format_args!("{:?} was not given with id {id}", kernel.name));
            }
            mutable.owed = ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE;
            if let Action::Launch(launch) = &mut command.action {
                launch.settings.arguments = vec![Argument::Unset; kernel.signature.parameters.len()];
                launch.settings.offset = [0; 3];
                launch.kernel = kernel;
            }
            Ok(())
        })?;
        self.recording().indirect |= indirect;
        Ok(())
    }

    pub fn mutate_signal(&self, id: u64, events: &Events) -> Result {
        self.mutate(id, ZE_MUTABLE_COMMAND_EXP_FLAG_SIGNAL_EVENT, |mutable, command, place| {
            mutable.expect_shape(events, |old, new| old.signal == new.signal)?;
            let mut changed = command.clone();
            // A pool event's use comes last, after those of the waits.
            changed.pool_event.take().and_then(|_| changed.uses.pop());
            changed.marks.clear();
            changed.flushes = false;
            self.add_signal(&mut changed, events)?;
            if self.bind(events, &place) {
                changed.marks.push(place);
            }
            *command = changed;
            Ok(())
        })
    }

    pub fn mutate_waits(&self, id: u64, events: &Events) -> Result {
        self.mutate(id, ZE_MUTABLE_COMMAND_EXP_FLAG_WAIT_EVENTS, |mutable, command, _| {
            mutable.expect_shape(events, |old, new| old.waits == new.waits)?;
            let mut waiting = self.command(command.order);
            self.add_waits(&mut waiting, events)?;
            // Not every wait has a use, so only the signal's place is known: the last.
            waiting.uses.extend(command.pool_event.as_ref().and(command.uses.last()).cloned());
            (command.waits, command.uses) = (waiting.waits, waiting.uses);
            Ok(())
        })
    }
}

impl Mutable {
    fn expect_shape(&self, events: &Events, agree: impl FnOnce(&Shape, &Shape) -> bool) -> Result {
        let new = Shape::of(events)?;
        if self.launch.as_ref().is_some_and(|launch| agree(&launch.shape, &new)) {
            return Ok(());
        }
        Rule::Mutation.refuse(INVALID, "an update changes the number or the kind of a command's events")
    }
}
