//! A kernel launch, from the caller's description to the engine's command.
//!
//! [`Request::prepare`] is the whole of it, from top to bottom. Queues, captures and command buffers all use it.
//! Intel's driver advances a list's counter even when it rejects a launch, and every later wait then hangs, so
//! whatever the driver would reject has to be refused here.

mod arguments;
mod objects;
mod range;
mod resources;

// A closure can have an attribute only where it is an argument.
use std::convert::identity as inlined;
use std::hint::black_box;

use command_buffer::{Action, Entry};
use level_zero::{Command, Geometry, Launch};
use ur_sys::*;

pub use self::arguments::{KernelArguments, StoredArguments};
pub use self::objects::Objects;
pub use self::range::{OwnedRange, Range, suggest_group_size};
pub use self::resources::{check_resources, max_cooperative_groups};
use super::{Enqueue, Kernel, Steps, Target, Uses};
use crate::abi::{Argument, ArgumentList, ArgumentTable, Handle, Resolved, Unowned};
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
    /// Checks the launch and lends it to `use_it`. `otherwise` is called instead if the range is empty, which
    /// SYCL allows. Whichever is called gets `call`.
    ///
    /// `objects` gets the launch's buffers and images. Few launches have any, and making
    /// `Objects` has a cost, so callers first try without. `otherwise` is then also called if they are needed.
    #[inline(always)]
    fn prepare<C, R>(
        self,
        on: Target,
        mut objects: Option<&mut Objects>,
        call: C,
        use_it: impl FnOnce(C, Command, Option<&mut Objects>) -> Result<R>,
        otherwise: impl FnOnce(C) -> Result<R>,
    ) -> Result<R> {
        let Self { kernel, range, arguments: list, cooperative } = self;
        ensure!(*kernel.context == *on.context, INVALID_KERNEL, "hKernel is of another context");
        let native = kernel.on(on.device)?;

        let mut geometry = Geometry::ONE_ITEM;
        if !range.split_into_groups(native, &mut geometry)? {
            return otherwise(call);
        }

        let launch_with = inlined(
            #[inline(always)]
            |call, (arguments, local_bytes): Resolved, objects: Option<&mut Objects>| {
                let launch = Launch { kernel: native, arguments, geometry: &geometry, cooperative };
                check_resources(&launch, local_bytes)?;
                use_it(call, Command::Launch(&launch), objects)
            },
        );

        // A list of all the arguments is used where it lies.
        if list.len() == kernel.argument_count {
            let mut table = ArgumentTable::new();
            let resolve = objects.as_deref_mut().map(|objects| move |binding| objects.value_of(binding, on));
            if let Some(arguments) = table.fill(list, resolve)? {
                return launch_with(call, arguments, objects);
            }
        }

        // Any other list changes the stored arguments.
        let snapshot = match objects.as_deref_mut() {
            Some(objects) => Some(kernel.arguments.resolve(list, on, objects)?),
            None => {
                (list.len() == 0).then(|| kernel.arguments.snapshot()).filter(|it| it.bindings().len() == 0)
            }
        };
        match snapshot {
            Some(snapshot) => launch_with(call, snapshot.resolved(), objects),
            None => otherwise(call),
        }
    }

    #[inline(always)]
    pub fn enqueue(self, call: Enqueue) -> Result<()> {
        // Copying the two at this call lets them stay in registers everywhere else.
        let with_steps = inlined(
            #[inline(always)]
            move |call| black_box(self).enqueue_with_steps(black_box(call)),
        );
        if self.cooperative || call.queue.takes_slow_path() {
            return with_steps(call);
        }
        self.prepare(
            call.queue.target(),
            None,
            call,
            #[inline(always)]
            |call, launch, _| submit(call, launch, None),
            with_steps,
        )
    }

    #[cold]
    #[inline(never)]
    fn enqueue_with_steps(self, call: Enqueue) -> Result<()> {
        let on = call.queue.target();
        call.queue.prepare_for_work()?;
        if let Some(graph) = call.queue.capture() {
            call.capture(&graph, UR_COMMAND_KERNEL_LAUNCH, self.to_entry(on)?, false)?;
            self.keep_alive(&mut graph.uses.lock());
            return Ok(());
        }
        // An empty launch still has its place in the queue.
        let empty = |call: Enqueue| call.submit(UR_COMMAND_KERNEL_LAUNCH, Steps::default(), false);
        self.prepare(on, Some(&mut Objects::default()), call, submit, empty)
    }

    /// The launch in the form that a graph or a command buffer records.
    #[inline(never)]
    pub(super) fn to_entry(self, on: Target) -> Result<Entry> {
        self.prepare(
            on,
            None,
            (),
            |(), launch, _| Ok(Entry::new(Action::Command(launch.to_owned()))),
            |()| self.to_entry_with_steps(on),
        )
    }

    #[cold]
    #[inline(never)]
    fn to_entry_with_steps(self, on: Target) -> Result<Entry> {
        let mut objects = Objects::default();
        let own = |(), launch: Command, _: Option<&mut Objects>| Ok(Action::Command(launch.to_owned()));
        let action = self.prepare(on, Some(&mut objects), (), own, |()| Ok(Action::BARRIER))?;
        Ok(Entry::with_prologue(action, objects.steps.into_prologue()))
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

#[inline(always)]
fn submit(call: Enqueue, launch: Command, objects: Option<&mut Objects>) -> Result<()> {
    let Some(Objects { steps, memories }) = objects else {
        let event = call.send(None, launch, false)?;
        return call.finish(UR_COMMAND_KERNEL_LAUNCH, event, false);
    };
    call.submit_command(UR_COMMAND_KERNEL_LAUNCH, steps, launch, false, memories.iter().map(Unowned::get))
}
