//! A command buffer: the engine's, with the objects that it keeps alive and what an update starts from.

mod append;
mod update;

use command_buffer::{Options, Span};
use event_pool::Event;
use threading::{Mutex, rank};
use ur_sys::*;

pub use self::append::{Append, Dependencies};
pub use self::update::LaunchUpdate;
use self::update::RecordedLaunches;
use super::{Context, Device, Target, Uses};
use crate::abi::{Handle, Object, Ref};
use crate::error::{Result, ensure};

/// A command of an updatable buffer. It lives as long as the buffer, and holds no reference to it.
pub struct RecordedCommand {
    /// The address of the buffer's handle.
    pub buffer: usize,
    span: Span,
    wait_count: usize,
    /// The kind of command, if it was appended with an event.
    signals: Option<ur_command_t>,
}

impl Object for RecordedCommand {
    type Opaque = ur_exp_command_buffer_command_handle_t_;
}

pub struct CommandBuffer {
    // Fields are dropped in order, and the engine's buffer has to go before the context.
    pub commands: command_buffer::CommandBuffer,
    uses: Mutex<Uses, rank::Uses>,
    /// Held while an update is made.
    launches: Mutex<RecordedLaunches, rank::RecordedLaunches>,
    handles: Mutex<Vec<Ref<RecordedCommand>>, rank::Leaf>,
    pub options: Options,
    pub profiling: bool,
    device: &'static Handle<Device>,
    context: Ref<Context>,
}

impl Object for CommandBuffer {
    type Opaque = ur_exp_command_buffer_handle_t_;
    const WAITS_WHEN_DROPPED: bool = true;
}

impl CommandBuffer {
    pub fn new(Target { context, device }: Target, options: Options, profiling: bool) -> Ref<Self> {
        let commands = command_buffer::CommandBuffer::new(&context.engine, device.native, options);
        let (uses, launches, handles) = Default::default();
        let context = context.to_ref();
        Ref::new(Self { commands, uses, launches, handles, options, profiling, device, context })
    }

    pub fn target(&self) -> Target<'_> {
        Target { context: &self.context, device: self.device }
    }

    fn check_updatable(&self) -> Result<()> {
        ensure!(self.options.updatable, INVALID_OPERATION, "hCommandBuffer was not made updatable");
        Ok(())
    }

    /// An event for a command to signal in each replay.
    fn new_event(&self) -> Result<Event> {
        Ok(self.context.engine.events().pending(self.device.native, self.profiling)?)
    }
}
