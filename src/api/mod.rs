//! The entry points, one file to a UR object. Each reads its C arguments, calls an object, and writes
//! the results only on success.
//!
//! The safety contract of every entry point is the UR specification's: a handle is null or one that
//! this adapter made and that is still alive, and a pointer is null or valid for its stated size.

/// Lists the functions of a file as `ENTRIES`, checking each against the generated signature.
///
/// `name` serves the slot of that name in every release. `name = function: Type, releases` serves it in
/// those releases only.
macro_rules! entries {
    (@one $name:ident) => {
        entries!(@one $name = $name: ur_sys::pfn::$name, $crate::abi::Release::EVERY)
    };
    (@one $name:ident = $function:ident: $signature:ty, $releases:expr) => {{
        struct Slot;
        impl $crate::diagnostics::Slot for Slot {
            type Signature = $signature;
            const NAME: &str = stringify!($name);
            const FUNCTION: $signature = $function;
        }
        $crate::api::getters::Entry {
            name: stringify!($name),
            releases: $releases,
            function: $function as $signature as *const std::ffi::c_void,
            traced: <$signature as $crate::diagnostics::Traceable<Slot>>::TRACED,
        }
    }};
    ($($name:ident $(= $function:ident: $signature:ty, $releases:expr)?;)*) => {
        pub const ENTRIES: &[$crate::api::getters::Entry] =
            &[$(entries!(@one $name $(= $function: $signature, $releases)?)),*];
    };
}

/// Gathers the `ENTRIES` of these files.
macro_rules! gather {
    ($($module:ident)*) => {
        pub const ENTRIES: &[&[$crate::api::getters::Entry]] = &[$($module::ENTRIES),*];
    };
}

mod adapter;
mod append;
mod append_launch;
mod argument;
mod bindless;
mod command_buffer;
mod context;
mod device;
mod device_info;
mod enqueue;
mod enqueue_buffer;
mod enqueue_usm;
mod event;
mod event_ipc;
mod external;
mod features;
mod getters;
mod graph;
mod image;
mod ipc_memory;
mod kernel;
mod kernel_argument;
mod launch;
mod mem;
mod peer;
mod plan;
mod platform;
mod program;
mod queue;
mod reply;
mod sampler;
mod update;
mod usm;
mod usm_pool;
mod v2025_2;
mod virtual_memory;

gather! {
    adapter
    append
    append_launch
    bindless
    command_buffer
    context
    device
    enqueue
    enqueue_buffer
    enqueue_usm
    event
    event_ipc
    external
    graph
    image
    ipc_memory
    kernel
    kernel_argument
    launch
    mem
    peer
    platform
    program
    queue
    sampler
    update
    usm
    usm_pool
    virtual_memory
}
