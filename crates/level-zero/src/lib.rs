//! Safe wrappers for the Level Zero objects and commands that zeal uses.
//!
//! Each wrapper destroys its native object when dropped, unless it was adopted as
//! [`Ownership::Borrowed`], and keeps alive what the native object was made from. Drivers and devices
//! live as long as the process. Nothing here knows whether the device still uses an object: that is
//! the queue crate's job.

#[macro_use]
mod api;

mod arguments;
mod capabilities;
mod command;
mod context;
mod courier;
mod descriptor;
mod device;
mod driver;
mod error;
mod event;
pub mod exit;
mod external;
mod features;
mod foreign_list;
mod image;
mod ipc;
mod kernel;
mod kernel_queries;
mod launch;
mod lend;
mod list;
pub mod loader;
mod memory;
mod module;
mod mutable;
mod offload;
mod properties;
mod settings;
mod sysman;
mod tables;
mod version;
mod virtual_memory;

pub use api::{Interceptor, intercept};
pub use arguments::{ArgumentSize, Arguments, ArgumentsRef, PackedArguments};
pub use capabilities::{Capabilities, Capability};
pub use command::{Address, Command, Operation, OwnedCommand, Region, Sync};
pub use context::Context;
pub use device::Device;
pub use driver::Driver;
pub use error::{Error, Result};
pub use event::{Event, EventOptions, EventPool, EventRef};
pub use external::{ExternalMemory, Semaphore};
pub use foreign_list::ForeignList;
pub use image::{Image, ImageCopy, ImageOptions, ImagePart, Pixels, Sampler, SamplerOptions};
pub use ipc::{IpcHandle, duplicate_from};
pub use kernel::Kernel;
pub use launch::{Geometry, Launch, OwnedLaunch};
pub use level_zero_sys as sys;
pub use list::{ImmediateOptions, List, Priority, RegularOptions};
pub use memory::{Allocation, AllocationOptions, MemoryKind, Place};
pub use module::{Build, Global, Module, Source};
pub use mutable::MutableLaunch;
pub use offload::expect_shared_memory;
pub use properties::{Cache, LinearImages, MemoryBank};
pub use settings::Settings;
pub use sysman::Sysman;
pub use version::Version;
pub use virtual_memory::{PhysicalMemory, VirtualRange};

/// Who destroys a native object that was made elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    Owned,
    Borrowed,
}

impl Ownership {
    pub fn owned_if(owned: bool) -> Self {
        if owned { Self::Owned } else { Self::Borrowed }
    }
}

/// A native handle, which unlike a bare pointer may move between threads.
#[derive(Debug)]
pub(crate) struct Raw<T>(pub *mut T);

impl<T> Clone for Raw<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Raw<T> {}

// SAFETY: a handle is only a name. Calls that must not overlap take their wrapper by `&mut` or lock it.
unsafe impl<T> Send for Raw<T> {}
// SAFETY: as above.
unsafe impl<T> std::marker::Sync for Raw<T> {}
