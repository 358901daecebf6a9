//! The entry points, by subject. Each checks its arguments, calls an object, and writes the results only on
//! success. [`ffi`] has the macro that gives each its C shell.

#[macro_use]
mod ffi;

mod command_buffer;
mod context;
mod device;
mod enqueue;
mod event;
mod getters;
mod kernel;
mod memory;
mod program;
mod queue;
mod v2025_2;

/// What each `entry_points!` has defined.
const ENTRIES: &[&[ffi::Entry]] = &[
    command_buffer::ENTRIES,
    command_buffer::append::ENTRIES,
    command_buffer::graph::ENTRIES,
    command_buffer::launch::ENTRIES,
    command_buffer::update::ENTRIES,
    context::ENTRIES,
    device::ENTRIES,
    device::adapter::ENTRIES,
    device::peer::ENTRIES,
    device::platform::ENTRIES,
    enqueue::ENTRIES,
    enqueue::buffer::ENTRIES,
    enqueue::image::ENTRIES,
    enqueue::launch::ENTRIES,
    enqueue::usm::ENTRIES,
    event::ENTRIES,
    event::ipc::ENTRIES,
    kernel::ENTRIES,
    kernel::argument::ENTRIES,
    memory::ENTRIES,
    memory::bindless::ENTRIES,
    memory::external::ENTRIES,
    memory::image::ENTRIES,
    memory::ipc::ENTRIES,
    memory::pool::ENTRIES,
    memory::sampler::ENTRIES,
    memory::usm::ENTRIES,
    memory::virtual_memory::ENTRIES,
    program::ENTRIES,
    queue::ENTRIES,
];
