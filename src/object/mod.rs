//! The objects behind the handles.

mod adapter;
mod context;
mod device;
mod kernel;
mod platform;
pub mod program;
mod spirv;

pub use adapter::Adapter;
pub use context::Context;
pub use device::Device;
pub use kernel::Kernel;
pub use platform::Platform;
pub use program::Program;
