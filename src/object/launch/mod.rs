//! A kernel launch, from the caller's description to the engine's command.
//!
//! [`Request::prepare`] is the whole of it, from top to bottom. Queues, captures and command buffers all use it.
//! Intel's driver advances a list's counter even when it rejects a launch, and every later wait then hangs, so
//! whatever the driver would reject has to be refused here.

mod arguments;
mod range;
mod resources;

use command_buffer::{Action, Entry};
use level_zero::{Command, Geometry, Launch};
use ur_sys::*;

pub use self::arguments::{KernelArguments, StoredArguments, value_of};
pub use self::range::{OwnedRange, Range, suggest_group_size};
pub use self::resources::{check_resources, max_cooperative_groups};
use super::{Enqueue, Graph, Kernel, Steps, Target, Uses};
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
    /// Checks the launch and lends it to `use_it`, with the steps that bring its buffers and images to the
    /// device. None if the range is empty, which SYCL allows.
    #[inline(always)]
    fn prepare<R>(
        self,
        on: Target,
        use_it: impl FnOnce(Command, Option<&mut Steps>) -> Result<R>,
    ) -> Result<Option<R>> {
        let Self { kernel, range, arguments: list, cooperative } = self;
        ensure!(*kernel.context == *on.context, INVALID_KERNEL, "hKernel is of another context");
        let native = kernel.on(on.device)?;

        let mut geometry = Geometry::ONE_ITEM;
        if !range.split_into_groups(native, &mut geometry)? {
            return Ok(None);
        }

        // A list of all the arguments is used where it lies. Any other changes the stored arguments, of which
        // the launch then takes a snapshot.
        let mut table = ArgumentTable::new();
        let (mut given, mut steps) = (None, None);
        let snapshot;
        if list.len() == kernel.argument_count {
            given = table.fill(list, |binding| value_of(binding, on, steps.get_or_insert_default()))?;
        }
        let (arguments, local_bytes) = match given {
            Some(given) => given,
            None => {
                snapshot = kernel.arguments.for_launch(list, on, &mut steps)?;
                snapshot.resolved()
            }
        };

        let launch = Launch { kernel: native, arguments, geometry: &geometry, cooperative };
        check_resources(&launch, local_bytes)?;
        use_it(Command::Launch(&launch), steps.as_mut()).map(Some)
    }

    #[inline(always)]
    pub fn enqueue(self, call: Enqueue) -> Result<()> {
        if let Some(graph) = call.queue.capture() {
            return Self { ..self }.capture(call, &graph);
        }
        let sent = self.prepare(
            call.queue.target(),
            #[inline(always)]
            |launch, steps| call.send(steps, launch, false),
        )?;
        match sent {
            Some(event) => call.finish(UR_COMMAND_KERNEL_LAUNCH, event, false),
            // An empty launch still has its place in the queue.
            None => call.submit(UR_COMMAND_KERNEL_LAUNCH, Steps::default(), false),
        }
    }

    #[inline(always)]
    fn capture(self, call: Enqueue, graph: &Graph) -> Result<()> {
        let entry = self.to_entry(call.queue.target())?;
        call.capture(graph, UR_COMMAND_KERNEL_LAUNCH, entry, false)?;
        self.keep_alive(&mut graph.uses.lock());
        Ok(())
    }

    /// The launch in the form that a graph or a command buffer records.
    #[inline(never)]
    pub(super) fn to_entry(self, on: Target) -> Result<Entry> {
        let entry = self.prepare(on, |launch, steps| {
            let action = Action::Command(launch.to_owned());
            Ok(match steps {
                Some(steps) => Entry::with_prologue(action, std::mem::take(steps).into_prologue()),
                None => Entry::new(action),
            })
        })?;
        Ok(entry.unwrap_or_else(|| Entry::new(Action::BARRIER)))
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
