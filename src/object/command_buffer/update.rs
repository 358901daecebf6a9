//! Updates of recorded commands. A launch is changed on a draft, so a rejected update leaves nothing behind.

use command_buffer::{Action, Change, Outcome, SyncPoint};
use event_pool::Event;
use level_zero::{Geometry, Launch, Operation, OwnedCommand};
use smallvec::SmallVec;
use ur_sys::*;

use super::{CommandBuffer, RecordedCommand};
use crate::abi::{Handle, Ref};
use crate::error::{Result, ensure, error};
use crate::object::launch::{OwnedRange, StoredArguments, check_resources};
use crate::object::{Kernel, Steps, Target, Uses, event};

/// The caller's description of a change to one launch.
pub trait LaunchUpdate {
    fn command(&self) -> Result<&RecordedCommand>;
    /// Null if the kernel stays.
    fn new_kernel(&self) -> ur_kernel_handle_t;
    fn change_range(&self, range: &mut OwnedRange) -> Result<()>;
    /// Says whether it replaced a pointer to memory that the program can free unseen.
    fn change_arguments(&self, arguments: &mut StoredArguments) -> Result<bool>;
}

/// What an update can change.
pub struct LaunchSettings {
    /// An index among the kernels that the launch may have.
    kernel: usize,
    arguments: StoredArguments,
    range: OwnedRange,
    /// The objects among the arguments, if there are any.
    uses: Option<Box<Uses>>,
    /// As [`Change::replaced_unseen_memory`]. It stays set, because each list catches up in its own time.
    replaced_unseen_memory: bool,
}

impl LaunchSettings {
    pub fn new(kernel: usize, arguments: StoredArguments, range: OwnedRange) -> Self {
        Self { kernel, arguments, range, uses: None, replaced_unseen_memory: false }
    }

    /// Whether the driver can put these arguments into a recorded launch: it changes no image or sampler.
    #[inline]
    pub fn is_mutable(&self) -> bool {
        self.uses.as_ref().is_none_or(|uses| !uses.has_images_or_samplers())
    }

    fn apply(&mut self, kernels: &[Ref<Kernel>], update: &impl LaunchUpdate) -> Result<()> {
        let new_kernel = update.new_kernel();
        let swaps = !new_kernel.is_null() && new_kernel != kernels[self.kernel].raw();
        if swaps {
            let index = kernels.iter().position(|kernel| kernel.raw() == new_kernel);
            self.kernel = index.ok_or_else(|| error!(INVALID_VALUE, "hNewKernel is no alternative"))?;
            self.arguments = StoredArguments::new(kernels[self.kernel].argument_count);
        }
        update.change_range(&mut self.range)?;
        self.replaced_unseen_memory |= update.change_arguments(&mut self.arguments)?;
        ensure!(
            !swaps || self.arguments.is_complete(),
            INVALID_VALUE,
            "hNewKernel needs all of its arguments"
        );
        Ok(())
    }

    /// Checks the launch and takes references to its arguments. Writes it over `action`, whose memory it uses again, and
    /// returns what has to run before a replay.
    #[inline(always)]
    pub fn resolve(
        &mut self,
        kernels: &[Ref<Kernel>],
        on: Target,
        action: &mut Action,
    ) -> Result<Vec<Operation>> {
        let (kernel, mut prologue) = (kernels[self.kernel].on(on.device)?, Vec::new());
        if self.arguments.bindings().len() > 0 {
            self.uses.insert(Box::default()).add_arguments(self.arguments.bindings());
            let mut steps = Steps::default();
            self.arguments.set_object_values(&self.arguments.object_values(on, &mut steps)?);
            prologue = steps.into_prologue();
        }
        let mut geometry = Geometry::ONE_ITEM;
        if !self.range.borrow().split_into_groups(kernel, &mut geometry)? {
            *action = Action::BARRIER;
            return Ok(Vec::new());
        }
        let (arguments, local_bytes) = self.arguments.resolved();
        let launch = Launch { kernel, arguments, geometry: &geometry, cooperative: false };
        check_resources(&launch, local_bytes)?;
        match action {
            Action::Command(OwnedCommand::Launch(earlier)) => earlier.assign(&launch),
            _ => *action = Action::Command(OwnedCommand::Launch((&launch).into())),
        }
        Ok(prologue)
    }
}

/// A launch that can be updated.
pub struct RecordedLaunch {
    point: SyncPoint,
    kernels: Vec<Ref<Kernel>>,
    /// As the caller last described it.
    settings: Box<LaunchSettings>,
    /// What an update works on. Its memory is kept for the next.
    draft: Option<Box<LaunchSettings>>,
}

impl RecordedLaunch {
    pub fn new(point: SyncPoint, kernels: Vec<Ref<Kernel>>, settings: LaunchSettings) -> Self {
        Self { point, kernels, settings: Box::new(settings), draft: None }
    }

    /// Makes the draft a copy of the settings, with no references to objects.
    #[inline]
    fn begin_draft(&mut self) {
        let LaunchSettings { kernel, ref arguments, range, replaced_unseen_memory, .. } = *self.settings;
        let draft =
            self.draft.get_or_insert_with(|| Box::new(LaunchSettings::new(kernel, arguments.clone(), range)));
        (draft.kernel, draft.range, draft.replaced_unseen_memory) = (kernel, range, replaced_unseen_memory);
        draft.arguments.assign(arguments);
    }

    /// The draft that was [begun](Self::begin_draft), and the kernels that it may have.
    #[inline]
    fn draft(&mut self) -> (&mut LaunchSettings, &[Ref<Kernel>]) {
        (self.draft.as_mut().expect("a draft was begun"), &self.kernels)
    }

    /// Returns the references that are no longer needed.
    #[inline]
    fn end_draft(&mut self, accepted: bool) -> Option<Box<Uses>> {
        let draft = self.draft.as_mut()?;
        if accepted {
            std::mem::swap(&mut self.settings, draft);
        }
        draft.uses.take()
    }
}

/// A buffer's launches that can be updated.
#[derive(Default)]
pub struct RecordedLaunches {
    /// In the order of their points.
    all: Vec<RecordedLaunch>,
    /// What updates hand to the engine, which leaves the launches that they replace here for their memory. Those are
    /// never run, and own nothing but a kernel that `all` has too.
    changes: Vec<Change>,
}

impl RecordedLaunches {
    pub fn add(&mut self, launch: RecordedLaunch) {
        let place = self.all.partition_point(|other| other.point < launch.point);
        self.all.insert(place, launch);
    }
}

/// Indices among a buffer's launches, in order.
type Drafted = SmallVec<[usize; 4]>;

impl Handle<CommandBuffer> {
    /// Makes all of `updates`, or none.
    pub fn update_launches(&self, updates: impl Iterator<Item: LaunchUpdate> + Clone) -> Result<()> {
        self.check_updatable()?;
        while let Outcome::InFlight(replay) = self.try_update(updates.clone())? {
            replay.wait()?;
        }
        Ok(())
    }

    fn try_update(&self, updates: impl Iterator<Item: LaunchUpdate>) -> Result<Outcome> {
        // Destroying an object may wait for the device, so `released` is dropped after the lock.
        let (mut released, mut drafted) = (Vec::new(), Drafted::new());
        let mut launches = self.launches.lock();
        let outcome = self.propose(&mut launches, &mut drafted, updates);
        for &index in &drafted {
            if let Some(uses) = launches.all[index].end_draft(matches!(outcome, Ok(Outcome::Made))) {
                released.push(uses);
            }
        }
        if !matches!(outcome, Ok(Outcome::Made)) {
            // Their prologues would keep buffers alive.
            launches.changes.clear();
        }
        outcome
    }

    /// Drafts the launches that `updates` name, noting them in `drafted`, and hands the drafts to the engine.
    #[inline(always)]
    fn propose(
        &self,
        RecordedLaunches { all: launches, changes }: &mut RecordedLaunches,
        drafted: &mut Drafted,
        updates: impl Iterator<Item: LaunchUpdate>,
    ) -> Result<Outcome> {
        for update in updates {
            let command = update.command()?;
            let index = launches.binary_search_by_key(&command.span.last, |launch| launch.point).ok();
            let index = index.filter(|_| command.buffer == self.raw().addr()).ok_or_else(|| {
                error!(INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP, "hCommand is no launch of hCommandBuffer")
            })?;
            if let Err(place) = drafted.binary_search(&index) {
                drafted.insert(place, index);
                launches[index].begin_draft();
            }
            let (draft, kernels) = launches[index].draft();
            draft.apply(kernels, &update)?;
        }
        while changes.len() < drafted.len() {
            changes.push(Change::default());
        }
        let changes = &mut changes[..drafted.len()];
        for (&index, change) in drafted.iter().zip(&mut *changes) {
            change.point = launches[index].point;
            let (draft, kernels) = launches[index].draft();
            change.prologue = draft.resolve(kernels, self.target(), &mut change.action)?;
            change.mutable = draft.is_mutable();
            change.replaced_unseen_memory = draft.replaced_unseen_memory;
        }
        Ok(self.commands.update(changes)?)
    }

    /// Gives the caller a new event, which `command` signals from the next replay on.
    pub fn update_signal(&self, command: &RecordedCommand) -> Result<ur_event_handle_t> {
        let kind = command
            .signals
            .ok_or_else(|| error!(INVALID_OPERATION, "hCommand was appended with no event"))?;
        let event = self.commands.next_signal(command.span.last, self.new_event()?)?;
        Ok(event::publish_as(kind, event, &self.context))
    }

    pub fn update_waits(&self, command: &RecordedCommand, waits: &[Event]) -> Result<()> {
        event::check_waits(waits, &self.context, event::check_not_captured)?;
        let (given, expected) = (waits.len(), command.wait_count);
        ensure!(
            given == expected,
            INVALID_EVENT_WAIT_LIST,
            "numEventsInWaitList is {given}, but hCommand was appended with {expected}"
        );
        Ok(self.commands.update_waits(command.span.first, waits.to_vec())?)
    }
}
