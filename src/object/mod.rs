//! The objects behind the handles.

mod adapter;
mod arguments;
mod bindless;
mod buffer;
mod command_buffer;
mod context;
mod device;
mod external;
mod fill;
mod graph;
mod image;
pub mod image_shape;
mod kernel;
mod mappings;
mod mem;
mod physical_mem;
mod platform;
pub mod program;
mod queue;
pub mod range;
mod replicas;
mod runs;
mod sampler;
mod spirv;
mod steps;
pub mod transfer;
pub mod usm;

pub use adapter::Adapter;
pub use arguments::{Argument, Bound, StoredArguments};
pub use buffer::{Buffer, HostData};
pub use command_buffer::{
    CommandBuffer, LaunchSettings, OwnedRange, RecordedCommand, RecordedLaunch, Uses, hold,
};
pub use context::{Context, Target};
pub use device::Device;
pub use external::{ExternalMemory, ExternalSemaphore};
pub use graph::{ExecutableGraph, Graph};
pub use image::Image;
pub use kernel::{Kernel, MAX_IN_PLACE};
pub use mem::{Contents, Mem};
pub use physical_mem::PhysicalMem;
pub use platform::Platform;
pub use program::Program;
pub use queue::Queue;
pub use sampler::{Sampler, Sampling};
pub use steps::Steps;
pub use usm::{Pool, Usm};
