//! The entry points, under their Level Zero names. `function` says where each is published.
#![allow(non_snake_case, clippy::too_many_arguments)]

mod append;
mod device;
mod driver;
mod event;
mod fabric;
mod image;
mod ipc;
mod kernel;
mod list;
mod memory;
mod module;
mod mutable;
mod queue;
mod sysman;
mod virtual_memory;

pub use self::{
    append::*, device::*, driver::*, event::*, fabric::*, image::*, ipc::*, kernel::*, list::*, memory::*,
    module::*, mutable::*, queue::*, sysman::*, virtual_memory::*,
};

/// What every file here needs.
mod prelude {
    pub use std::ffi::{c_char, c_void};

    pub use level_zero_sys::*;

    pub use crate::config::CONFIG;
    pub use crate::ffi::{Array, Chain, Handle, Text, copy_text};
    pub use crate::object::device::{Context, Device, Driver};
    pub use crate::referee::Rule;
    pub(crate) use crate::{INVALID, Result};

    pub const UNSUPPORTED: ze_result_t = ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;

    pub type Signal = Option<Handle<crate::object::event::Event>>;
    pub type Waits = Array<ze_event_handle_t>;

    /// Writes a call's only output.
    pub fn give<T>(out: &mut T, value: T) -> Result {
        *out = value;
        Ok(())
    }

    /// Gives the caller a handle to a new object.
    pub fn create<T: crate::ffi::Object>(out: &mut *mut T::Raw, object: T) -> Result {
        give(out, Handle::<T>::create(object).raw())
    }

    pub fn require(condition: bool, error: ze_result_t) -> Result {
        if condition { Ok(()) } else { Err(error) }
    }
}
