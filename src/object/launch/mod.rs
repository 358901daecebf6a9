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
use self::arguments::{fixed_value_of, value_of};
use self::objects::Objects;
pub use self::range::{OwnedRange, Range, suggest_group_size};
pub use self::resources::{check_resources, max_cooperative_groups};
use super::enqueue::position_of;
use super::program::Loan;
use super::{Enqueue, Kernel, Steps, Target, Uses};
use crate::abi::{Argument, ArgumentList, ArgumentTable, Handle, Resolved};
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
    /// `steps` gets what brings the launch's buffers and images to the device. Few launches need any, and making
    /// `Steps` has a cost, so callers first try without. `otherwise` is then also called if they may be needed,
    /// or if the kernel's module is borrowed.
    #[inline(always)]
    fn prepare<C, R>(
        self,
        on: Target,
        mut steps: Option<&mut Steps>,
        call: C,
        use_it: impl FnOnce(C, Command, Objects, Option<&mut Steps>) -> Result<R>,
        otherwise: impl FnOnce(C) -> Result<R>,
    ) -> Result<R> {
        let Self { kernel, range, arguments: list, cooperative } = self;
        ensure!(*kernel.context == *on.context, INVALID_KERNEL, "hKernel is of another context");
        let native = match (kernel.plainly_on(on.device), &steps) {
            (Some(native), _) => native,
            (None, Some(_)) => kernel.on(on.device)?,
            (None, None) => return otherwise(call),
        };

        let mut geometry = Geometry::ONE_ITEM;
        if !range.split_into_groups(native, &mut geometry)? {
            return otherwise(call);
        }

        let launch_with = inlined(
            #[inline(always)]
            |call, (arguments, local_bytes): Resolved, objects: Objects, steps: Option<&mut Steps>| {
                let launch = Launch { kernel: native, arguments, geometry: &geometry, cooperative };
                check_resources(&launch, local_bytes)?;
                use_it(call, Command::Launch(&launch), objects, steps)
            },
        );

        // A list of all the arguments is used where it lies.
        if list.len() == kernel.argument_count {
            let (mut table, context) = (ArgumentTable::new(), on.context);
            let filled = match steps.as_deref_mut() {
                Some(steps) => table.fill(list, |binding| value_of(binding, on, steps).map(Some))?,
                None => table.fill(list, move |binding| Ok(fixed_value_of(binding, context)))?,
            };
            // Each call is compiled for its own objects, so a launch that has none never asks.
            match filled {
                Some((arguments, None)) => return launch_with(call, arguments, Objects::None, steps),
                Some((arguments, Some(memories))) => {
                    return launch_with(call, arguments, Objects::Listed(memories), steps);
                }
                None => {}
            }
        }

        // Any other list changes the stored arguments.
        let snapshot = match steps.as_deref_mut() {
            Some(steps) => Some(kernel.arguments.resolve(list, on, steps)?),
            None => (list.len() == 0).then(|| kernel.arguments.snapshot_if_fixed(on)).flatten(),
        };
        let Some(snapshot) = snapshot else { return otherwise(call) };
        match snapshot.bindings().len() {
            0 => launch_with(call, snapshot.resolved(), Objects::None, steps),
            _ => launch_with(call, snapshot.resolved(), Objects::Stored(&snapshot), steps),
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
            |call, launch, objects, _| submit(call, launch, objects, None, None),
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
        let loan = self.kernel.program.loan.as_deref();
        let submit = |call, launch: Command, objects: Objects, steps: Option<&mut Steps>| {
            submit(call, launch, objects, steps, loan)
        };
        self.prepare(on, Some(&mut Steps::default()), call, submit, empty)
    }

    /// The launch in the form that a graph or a command buffer records.
    #[inline(never)]
    pub(super) fn to_entry(self, on: Target) -> Result<Entry> {
        self.prepare(
            on,
            None,
            (),
            |(), launch, _, _| Ok(Entry::new(Action::Command(launch.to_owned()))),
            |()| self.to_entry_with_steps(on),
        )
    }

    #[cold]
    #[inline(never)]
    fn to_entry_with_steps(self, on: Target) -> Result<Entry> {
        let mut steps = Steps::default();
        let own =
            |(), launch: Command, _: Objects, _: Option<&mut Steps>| Ok(Action::Command(launch.to_owned()));
        let action = self.prepare(on, Some(&mut steps), (), own, |()| Ok(Action::BARRIER))?;
        Ok(Entry::with_prologue(action, steps.into_prologue()))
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
fn submit(
    call: Enqueue,
    launch: Command,
    objects: Objects,
    steps: Option<&mut Steps>,
    loan: Option<&Loan>,
) -> Result<()> {
    // A blocking command is given an event in any case.
    let event = call.send(steps, launch, loan.is_some());
    if let (Some(loan), Ok(Some(event))) = (loan, &event) {
        loan.note_launch(event);
    }
    objects.note_use(|| position_of(&event));
    call.finish(UR_COMMAND_KERNEL_LAUNCH, event?, false)
}
