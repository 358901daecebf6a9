//! Safe wrappers for the Level Zero objects and commands that zeal uses.
//!
//! Each wrapper destroys its native object when dropped, unless it was adopted as
//! [`Ownership::Borrowed`], and keeps alive what the native object was made from. Drivers and devices
//! live as long as the process. Nothing here knows whether the device still uses an object: that is
//! the [contract](Context#contract) of a context, and the queue crate's job.
//!
//! Start at [`Driver::all`]. A [`Command`] describes work, and [`List::append`] hands it to the driver.

#[macro_use]
mod api;

mod address;
mod arguments;
mod command;
mod context;
mod descriptor;
mod device;
mod driver;
mod error;
mod event;
pub mod exit;
mod image;
mod kernel;
mod launch;
mod list;
pub mod loader;
mod memory;
mod module;
mod sampler;
mod semaphore;
mod settings;
mod staging;
mod tables;
mod version;

pub use address::Address;
pub use api::{Interceptor, intercept};
pub use arguments::{
    ArgumentLog, ArgumentSize, Arguments, ArgumentsRef, LogPosition, LoggedArgument, LoggedArguments,
    PackedArguments,
};
pub use command::{Command, ImageCopy, ImagePart, Operation, OwnedCommand, Region};
pub use context::Context;
pub use device::{Cache, Capabilities, Capability, Device, LinearImages, MemoryBank, Sysman};
pub use driver::Driver;
pub use error::{Error, Result};
pub use event::{Event, EventOptions, EventPool, EventRef};
pub use image::{Image, ImageOptions, Pixels};
pub use kernel::{Kernel, KernelSettings};
pub use launch::{Geometry, Launch, OwnedLaunch};
pub use level_zero_sys as sys;
pub use list::{
    ForeignList, ImmediateOptions, List, MutableLaunch, Mutations, Priority, RegularOptions, Sync,
    expect_shared_memory, has_shared_memory,
};
pub use memory::{
    Allocation, AllocationOptions, ExternalMemory, IpcHandle, Mapped, MemoryChange, MemoryKind, MemoryMap,
    PhysicalMemory, Place, SharedMemory, VirtualRange, duplicate_from,
};
pub use module::{Build, Global, Module, Source};
pub use sampler::{Sampler, SamplerOptions};
pub use semaphore::Semaphore;
pub use settings::Settings;
pub use version::Version;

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
