//! The objects behind the handles.

mod adapter;
mod arguments;
mod context;
mod device;
mod kernel;
mod placeholder;
mod platform;
pub mod program;
mod queue;
pub mod range;
mod spirv;

pub use adapter::Adapter;
pub use arguments::{Argument, Bound, StoredArguments};
pub use context::{Context, Target};
pub use device::Device;
pub use kernel::Kernel;
pub use placeholder::{Mem, Sampler, Steps};
pub use platform::Platform;
pub use program::Program;
pub use queue::Queue;
