//! A kernel launch, from the caller's description to the engine's command.
//!
//! [`Request::prepare`] is the whole of it, from top to bottom. Queues, captures and command buffers all use it.
//! Intel's driver advances a list's counter even when it rejects a launch, and every later wait then hangs, so
//! whatever the driver would reject has to be refused here.

mod arguments;
mod range;
mod resources;

use std::hint::black_box;

use command_buffer::{Action, Entry};
use level_zero::{Command, Geometry, Launch};
use ur_sys::*;

pub use self::arguments::{KernelArguments, StoredArguments, value_of};
pub use self::range::{OwnedRange, Range, suggest_group_size};
pub use self::resources::{check_resources, max_cooperative_groups};
use super::{Enqueue, Kernel, Steps, Target, Uses};
use crate::abi::{Argument, ArgumentList, ArgumentTable, Handle};
use crate::error::{Result, ensure};

/// A launch as the caller describes it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub kernel: &'a Handle<Kernel>,
    pub range: Range<'a>,
    /// Any that are not here are those stored on the kernel.
    pub arguments: ArgumentList<'a>,
    pub cooperative: bool,
}

impl Request<'_> {
    /// Checks the launch and lends it to `use_it`. None if the range is empty, which SYCL allows.
    ///
    /// `steps` gets what brings the launch's buffers and images to the device. Few launches have any, and making
    /// `Steps` has a cost, so callers first try without. The result is then also None if they are needed.
    #[inline(always)]
    fn prepare<R>(
        self,
        on: Target,
        mut steps: Option<&mut Steps>,
        use_it: impl FnOnce(Command, Option<&mut Steps>) -> Result<R>,
    ) -> Result<Option<R>> {
        let Self { kernel, range, arguments: list, cooperative } = self;
        ensure!(*kernel.context == *on.context, INVALID_KERNEL, "hKernel is of another context");
        let native = kernel.on(on.device)?;

        let mut geometry = Geometry::ONE_ITEM;
        if !range.split_into_groups(native, &mut geometry)? {
            return Ok(None);
        }

        let mut table = ArgumentTable::new();
        let resolve = steps.as_deref_mut().map(|steps| move |binding| value_of(binding, on, steps));
        let given = if list.len() == kernel.argument_count { table.fill(list, resolve)? } else { None };

        let snapshot;
        let (arguments, local_bytes) = match (given, steps.as_deref_mut()) {
            // A list of all the arguments is used where it lies.
            (Some(given), _) => given,
            // Any other list changes the stored arguments.
            (None, Some(steps)) => {
                snapshot = kernel.arguments.resolve(list, on, steps)?;
                snapshot.resolved()
            }
            (None, None) => {
                snapshot = kernel.arguments.snapshot();
                if list.len() > 0 || snapshot.bindings().len() > 0 {
                    return Ok(None);
                }
                snapshot.resolved()
            }
        };

        let launch = Launch { kernel: native, arguments, geometry: &geometry, cooperative };
        check_resources(&launch, local_bytes)?;
        use_it(Command::Launch(&launch), steps).map(Some)
    }

    #[inline(always)]
    pub fn enqueue(self, call: Enqueue) -> Result<()> {
        if !self.cooperative
            && !call.queue.may_be_capturing()
            && let Some(event) = self.prepare(
                call.queue.target(),
                None,
                #[inline(always)]
                |launch, steps| call.send(steps, launch, false),
            )?
        {
            return call.finish(UR_COMMAND_KERNEL_LAUNCH, event, false);
        }
        // Copying the two here lets them stay in registers above.
        black_box(self).enqueue_with_steps(black_box(call))
    }

    #[cold]
    #[inline(never)]
    fn enqueue_with_steps(self, call: Enqueue) -> Result<()> {
        let on = call.queue.target();
        if let Some(graph) = call.queue.capture() {
            call.capture(&graph, UR_COMMAND_KERNEL_LAUNCH, self.to_entry(on)?, false)?;
            self.keep_alive(&mut graph.uses.lock());
            return Ok(());
        }
        match self
            .prepare(on, Some(&mut Steps::default()), |launch, steps| call.send(steps, launch, false))?
        {
            Some(event) => call.finish(UR_COMMAND_KERNEL_LAUNCH, event, false),
            // An empty launch still has its place in the queue.
            None => call.submit(UR_COMMAND_KERNEL_LAUNCH, Steps::default(), false),
        }
    }

    /// The launch in the form that a graph or a command buffer records.
    #[inline(always)]
    pub(super) fn to_entry(self, on: Target) -> Result<Entry> {
        match self.prepare(on, None, |launch, _| Ok(launch.to_owned()))? {
            Some(launch) => Ok(Entry::new(Action::Command(launch))),
            None => black_box(self).to_entry_with_steps(on),
        }
    }

    #[cold]
    #[inline(never)]
    fn to_entry_with_steps(self, on: Target) -> Result<Entry> {
        let mut steps = Steps::default();
        let launch = self.prepare(on, Some(&mut steps), |launch, _| Ok(launch.to_owned()))?;
        Ok(Entry::with_prologue(launch.map_or(Action::BARRIER, Action::Command), steps.into_prologue()))
    }

    /// Adds the kernel, and the objects among its arguments, to what a recording keeps alive.
    #[inline]
    pub(super) fn keep_alive(self, uses: &mut Uses) {
        uses.add_kernel(self.kernel);
        if self.arguments.len() < self.kernel.argument_count {
            uses.add_arguments(self.kernel.arguments.snapshot().bindings());
        } else if self.arguments.has_objects() {
            let object = |(_, argument)| {
                if let Ok(Argument::Object(binding)) = argument { Some(binding) } else { None }
            };
            uses.add_arguments(self.arguments.iter().filter_map(object));
        }
    }
}
