//! The objects behind the handles.

mod adapter;
mod arguments;
mod buffer;
mod context;
mod device;
mod fill;
mod image;
pub mod image_shape;
mod kernel;
mod platform;
pub mod program;
mod queue;
pub mod range;
mod mem;
mod replicas;
mod sampler;
mod spirv;
mod steps;
pub mod transfer;
pub mod usm;

pub use adapter::Adapter;
pub use arguments::{Argument, Bound, StoredArguments};
pub use context::{Context, Target};
pub use buffer::{Buffer, HostData};
pub use device::Device;
pub use image::Image;
pub use kernel::Kernel;
pub use platform::Platform;
pub use program::Program;
pub use queue::Queue;
pub use mem::{Contents, Mem};
pub use sampler::{Sampler, Sampling};
pub use steps::Steps;
pub use usm::{Pool, Usm};
