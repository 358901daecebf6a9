//! A command buffer: the engine's, with the objects that it keeps alive and what an update starts from.

use command_buffer::{Options, Span, SyncPoint};
use event_pool::Event;
use parking_lot::Mutex;
use ur_sys::*;

use super::range::Range;
use super::{Contents, Context, Device, Kernel, Mem, Queue, Sampler, StoredArguments, Target};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, ensure};

/// The objects that recorded commands use.
#[derive(Default)]
pub struct Uses {
    pub kernels: Vec<Ref<Kernel>>,
    pub memories: Vec<Ref<Mem>>,
    pub samplers: Vec<Ref<Sampler>>,
}

/// Adds `object` to `held`, unless it was added just before: a graph uses few objects many times.
#[inline]
pub fn hold<T: Object>(held: &mut Vec<Ref<T>>, object: &Handle<T>) {
    const LOOK_BACK: usize = 8;
    let is_last = held.last().is_some_and(|last| **last == *object);
    if !is_last && !held.iter().rev().take(LOOK_BACK).any(|other| **other == *object) {
        held.push(object.to_ref());
    }
}

/// A [`Range`] that outlives its call.
#[derive(Clone, Copy)]
pub struct OwnedRange {
    dimensions: usize,
    global: [usize; 3],
    local: Option<[usize; 3]>,
    offset: Option<[usize; 3]>,
}

impl From<Range<'_>> for OwnedRange {
    fn from(Range { global, local, offset }: Range<'_>) -> Self {
        let pad = |sizes: &[usize]| std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(0));
        Self { dimensions: global.len(), global: pad(global), local: local.map(pad), offset: offset.map(pad) }
    }
}

impl OwnedRange {
    pub fn borrow(&self) -> Range<'_> {
        Range {
            global: &self.global[..self.dimensions],
            local: self.local.as_ref().map(|sizes| &sizes[..self.dimensions]),
            offset: self.offset.as_ref().map(|sizes| &sizes[..self.dimensions]),
        }
    }
}

/// What an update can change.
pub struct LaunchSettings {
    /// A place among the kernels that the launch may have.
    pub kernel: usize,
    pub arguments: StoredArguments,
    pub range: OwnedRange,
    /// The objects among the arguments, if there are any.
    pub uses: Option<Box<Uses>>,
}

impl LaunchSettings {
    /// Whether the driver can put these arguments into a recorded launch: it changes no image or sampler.
    #[inline]
    pub fn is_mutable(&self) -> bool {
        let is_buffer = |memory: &Ref<Mem>| matches!(memory.contents, Contents::Buffer(_));
        self.uses.as_ref().is_none_or(|uses| uses.samplers.is_empty() && uses.memories.iter().all(is_buffer))
    }
}

/// A launch that can be updated.
pub struct RecordedLaunch {
    pub point: SyncPoint,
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

    /// Makes the draft a copy of the settings that holds nothing.
    #[inline]
    pub fn begin_draft(&mut self) {
        let LaunchSettings { kernel, ref arguments, range, .. } = *self.settings;
        match &mut self.draft {
            Some(draft) => {
                (draft.kernel, draft.range) = (kernel, range);
                draft.arguments.native.clone_from(&arguments.native);
                draft.arguments.bound.clone_from(&arguments.bound);
            }
            none => {
                *none =
                    Some(Box::new(LaunchSettings { kernel, arguments: arguments.clone(), range, uses: None }))
            }
        }
    }

    /// The draft that was [begun](Self::begin_draft), and the kernels that it may have.
    #[inline]
    pub fn draft(&mut self) -> (&mut LaunchSettings, &[Ref<Kernel>]) {
        (self.draft.as_mut().expect("a draft was begun"), &self.kernels)
    }

    /// Gives the objects that are no longer needed.
    #[inline]
    pub fn end_draft(&mut self, accepted: bool) -> Option<Box<Uses>> {
        let draft = self.draft.as_mut()?;
        if accepted {
            std::mem::swap(&mut self.settings, draft);
        }
        draft.uses.take()
    }
}

/// A command of an updatable buffer. It lives as long as the buffer, and holds no reference to it.
pub struct RecordedCommand {
    /// The address of the buffer's handle.
    pub buffer: usize,
    pub span: Span,
    pub wait_count: usize,
    /// The kind of command, if it was appended with an event.
    pub signals: Option<ur_command_t>,
}

impl Object for RecordedCommand {
    type Opaque = ur_exp_command_buffer_command_handle_t_;
    const ARGUMENT: &'static str = "hCommand";
}

pub struct CommandBuffer {
    // Before the context, whose last reference must also be the engine's.
    pub commands: command_buffer::CommandBuffer,
    pub uses: Mutex<Uses>,
    /// In the order of their points. Held while an update is made, and taken before the engine's lock.
    pub launches: Mutex<Vec<RecordedLaunch>>,
    handles: Mutex<Vec<Ref<RecordedCommand>>>,
    pub options: Options,
    pub profiling: bool,
    pub device: &'static Handle<Device>,
    pub context: Ref<Context>,
}

impl Object for CommandBuffer {
    type Opaque = ur_exp_command_buffer_handle_t_;
    const ARGUMENT: &'static str = "hCommandBuffer";
    const WAITS_WHEN_DROPPED: bool = true;
}

impl CommandBuffer {
    pub fn new(
        Target { context, device }: Target<'_>,
        options: Options,
        profiling: bool,
    ) -> Result<Ref<Self>> {
        context.check(device)?;
        let commands = command_buffer::CommandBuffer::new(&context.engine, device.native, options);
        let (uses, launches, handles) = Default::default();
        let context = context.to_ref();
        Ok(Ref::new(Self { commands, uses, launches, handles, options, profiling, device, context }))
    }

    pub fn target(&self) -> Target<'_> {
        Target { context: &self.context, device: self.device }
    }

    pub fn check_updatable(&self) -> Result<()> {
        ensure!(self.options.updatable, INVALID_OPERATION, "hCommandBuffer was not made updatable");
        Ok(())
    }

    /// An event for a command to signal in each replay.
    pub fn promise(&self) -> Result<Event> {
        Ok(self.context.engine.events().promised(self.device.native, self.profiling)?)
    }

    /// The same for a new command. It reads as complete, with no times, until the first replay.
    pub fn first_event(&self) -> Result<Event> {
        let event = self.promise()?;
        event.conceal_times();
        event.native().signal()?;
        Ok(event)
    }

    pub fn add_launch(&self, launch: RecordedLaunch) {
        let mut launches = self.launches.lock();
        let place = launches.partition_point(|other| other.point < launch.point);
        launches.insert(place, launch);
    }

    pub fn add_handle(&self, command: RecordedCommand) -> ur_exp_command_buffer_command_handle_t {
        let command = Ref::new(command);
        let raw = command.raw();
        self.handles.lock().push(command);
        raw
    }
}

impl Queue {
    /// Refuses commands that were recorded for another context or device.
    #[inline]
    pub fn check_replay(&self, recorded: Target<'_>) -> Result<()> {
        ensure!(
            *self.context == *recorded.context && self.device.native == recorded.device.native,
            INVALID_QUEUE,
            "hQueue is not of the context and the device that the commands were recorded for"
        );
        Ok(())
    }
}
