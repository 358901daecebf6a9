//! One `urCommandBufferAppend*` call.

use std::sync::Arc;

use command_buffer::{Action, Entry, Extras, Span, SyncPoint};
use event_pool::Event;
use ur_sys::*;

use super::update::{LaunchSettings, RecordedLaunch};
use super::{CommandBuffer, RecordedCommand};
use crate::abi::{Handle, Out, Ref};
use crate::error::{Result, ensure};
use crate::object::launch::{Request, StoredArguments};
use crate::object::{Kernel, Mem, Steps, Target, event};

/// The two wait lists and the three outputs with which every call ends.
pub struct Dependencies<'a> {
    pub after: &'a [SyncPoint],
    pub waits: &'a [Event],
    pub point: Option<Out<'a, SyncPoint>>,
    pub event: Option<Out<'a, ur_event_handle_t>>,
    pub command: Option<Out<'a, ur_exp_command_buffer_command_handle_t>>,
}

/// A call whose dependencies have been checked.
pub struct Append<'a> {
    buffer: &'a Handle<CommandBuffer>,
    dependencies: Dependencies<'a>,
}

impl<'a> Append<'a> {
    #[inline(always)]
    pub fn new(buffer: &'a Handle<CommandBuffer>, dependencies: Dependencies<'a>) -> Result<Self> {
        if dependencies.command.is_some() {
            buffer.check_updatable()?;
        }
        event::check_waits(dependencies.waits, &buffer.context, event::check_not_captured)?;
        Ok(Self { buffer, dependencies })
    }

    pub fn target(&self) -> Target<'a> {
        self.buffer.target()
    }

    /// Records `entry`, and gives the caller its outputs.
    #[inline(always)]
    fn record(self, kind: ur_command_t, mut entry: Entry) -> Result<Span> {
        let (buffer, Dependencies { after, waits, point, event, command }) = (self.buffer, self.dependencies);
        let signal = event.is_some().then(|| first_event(buffer)).transpose()?;
        if signal.is_some() || !waits.is_empty() {
            let extras = entry.extras();
            (extras.waits, extras.signal) = (waits.to_vec(), signal.clone());
        }
        let span = buffer.commands.append(entry, after)?;
        point.map(|out| out.write(span.last));
        if let Some(out) = command {
            let (wait_count, signals) = (waits.len(), signal.is_some().then_some(kind));
            let command = Ref::new(RecordedCommand {
                buffer: buffer.raw().expose_provenance(),
                span,
                wait_count,
                signals,
            });
            out.write(command.raw());
            buffer.handles.lock().push(command);
        }
        if let (Some(out), Some(event)) = (event, signal) {
            out.write(event::publish_as(kind, event, &buffer.context));
        }
        Ok(span)
    }

    /// Records the steps of a memory command, which uses `memories`.
    pub fn steps(self, kind: ur_command_t, steps: Steps, memories: &[&Handle<Mem>]) -> Result<()> {
        let buffer = self.buffer;
        self.record(kind, steps.into_entry())?;
        buffer.uses.lock().add_memories(memories);
        Ok(())
    }

    /// Records a launch, whose kernel an update may swap for one of `alternatives`. The request has all of the
    /// kernel's arguments or none.
    #[inline(always)]
    pub fn launch(self, request: Request, alternatives: &[&Handle<Kernel>]) -> Result<()> {
        ensure!(!alternatives.contains(&request.kernel), INVALID_VALUE, "phKernelAlternatives has hKernel");
        if self.dependencies.command.is_some() {
            return self.updatable_launch(request, alternatives);
        }
        let buffer = self.buffer;
        self.record(UR_COMMAND_KERNEL_LAUNCH, request.to_entry(buffer.target())?)?;
        request.keep_alive(&mut buffer.uses.lock());
        Ok(())
    }

    /// Also keeps a copy of the request, from which updates start.
    #[inline(never)]
    fn updatable_launch(self, request: Request, alternatives: &[&Handle<Kernel>]) -> Result<()> {
        let (buffer, kernel) = (self.buffer, request.kernel);
        let mut arguments = match request.arguments.len() {
            0 => StoredArguments::clone(&kernel.arguments.snapshot()),
            count => StoredArguments::new(count),
        };
        arguments.set_all(request.arguments)?;
        let kernels: Vec<_> = [kernel].iter().chain(alternatives).map(|kernel| kernel.to_ref()).collect();
        let natives = native_kernels(&kernels, buffer.target())?;
        let mut settings = LaunchSettings::new(0, arguments, request.range.into());
        let mut entry = Entry::new(Action::BARRIER);
        let prologue = settings.resolve(&kernels, buffer.target(), &mut entry.action)?;
        *entry.extras() =
            Extras { prologue, kernels: natives, mutable: settings.is_mutable(), ..Extras::default() };
        let point = self.record(UR_COMMAND_KERNEL_LAUNCH, entry)?.last;
        buffer.launches.lock().add(RecordedLaunch::new(point, kernels, settings));
        Ok(())
    }
}

/// The event of a new command. It reads as complete, with no times, until the first replay.
fn first_event(buffer: &CommandBuffer) -> Result<Event> {
    let event = buffer.new_event()?;
    event.conceal_times();
    event.native().signal()?;
    Ok(event)
}

/// The native kernel of each of `kernels`, once.
fn native_kernels(kernels: &[Ref<Kernel>], on: Target) -> Result<Vec<Arc<level_zero::Kernel>>> {
    let mut natives = Vec::<Arc<_>>::new();
    for kernel in kernels {
        ensure!(*kernel.context == *on.context, INVALID_KERNEL, "a kernel is of another context");
        let native = kernel.on(on.device)?;
        if !natives.iter().any(|known| Arc::ptr_eq(known, native)) {
            natives.push(native.clone());
        }
    }
    Ok(natives)
}
