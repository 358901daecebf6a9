//! The objects behind the handles, and the logic of the commands.
//!
//! [`enqueue`] has what every command of a queue goes through, [`launch`] a kernel launch, and [`plan`] the
//! commands that touch memory.

mod adapter;
mod command_buffer;
mod context;
pub mod device;
mod enqueue;
pub mod event;
pub mod flags;
mod graph;
mod kernel;
pub mod launch;
pub mod memory;
pub mod plan;
mod platform;
pub mod program;
mod queue;
mod spirv;
mod uses;
pub mod usm;

pub use adapter::Adapter;
pub use command_buffer::{Append, CommandBuffer, Dependencies, LaunchUpdate, RecordedCommand};
pub use context::{Context, Target};
pub use device::Device;
pub use enqueue::{Enqueue, Events};
pub use graph::{ExecutableGraph, Graph};
pub use kernel::Kernel;
pub use launch::Range;
pub use memory::{Mem, Sampler};
pub use plan::Steps;
pub use platform::Platform;
pub use program::Program;
pub use queue::Queue;
use uses::Uses;
pub use usm::{Pool, Usm};

/// For a context's concurrent tables. The default is four for each core, which would make a context large.
const SHARDS: usize = 8;
