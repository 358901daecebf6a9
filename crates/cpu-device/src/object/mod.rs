//! The things behind the handles.

pub mod command;
pub mod device;
pub mod event;
pub mod host_cache;
pub mod image;
pub mod kernel;
pub mod list;
pub mod memory;
pub mod migration;
pub mod module;
pub mod residency;
pub mod shared_cells;
pub mod staging;
pub mod usage;

/// Gives a type its C handle type and its kind.
macro_rules! object {
    ($type:ty, $raw:ident, $kind:ident) => {
        impl $crate::ffi::Object for $type {
            type Raw = level_zero_sys::$raw;
            const KIND: $crate::ffi::Kind = $crate::ffi::Kind::$kind;
        }
    };
}
pub(crate) use object;
