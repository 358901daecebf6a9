//! A context: a set of devices of one platform that share memory, programs and events.

use std::sync::Arc;

use level_zero::Address;
use queue::{Engine, EngineOptions};
use threading::{Mutex, rank};
use ur_sys::*;

use super::memory::bindless::Bindless;
use super::memory::mappings::Mappings;
use super::usm::Role;
use super::{Device, Usm};
use crate::abi::{Handle, Object, Ref, dispatch_table};
use crate::error::{Result, ensure};
use crate::{config, diagnostics};

pub type Deleter = Box<dyn FnOnce() + Send>;

/// Where a command is to run: a context, and one of its devices.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub context: &'a Handle<Context>,
    pub device: &'static Handle<Device>,
}

impl<'a> Target<'a> {
    #[inline]
    pub fn new(context: &'a Handle<Context>, device: &'static Handle<Device>) -> Result<Self> {
        context.check(device).map(|()| Self { context, device })
    }
}

pub struct Context {
    /// First, so that dropping the context waits for all work before anything else goes.
    pub engine: Engine,
    pub native: Arc<level_zero::Context>,
    /// At least one, and none twice.
    pub devices: Vec<&'static Handle<Device>>,
    pub bindless: Bindless,
    pub mappings: Mappings,
    pub usm: Usm,
    deleters: Mutex<Vec<Deleter>, rank::Leaf>,
}

impl Object for Context {
    type Opaque = ur_context_handle_t_;
    const WAITS_WHEN_DROPPED: bool = true;
}

impl Context {
    /// `native` makes or adopts the native context, once the devices have been checked.
    pub fn new(
        devices: &[&'static Handle<Device>],
        native: impl FnOnce(&'static level_zero::Driver) -> level_zero::Result<Arc<level_zero::Context>>,
    ) -> Result<Ref<Self>> {
        let devices = distinct(devices);
        ensure!(!devices.is_empty(), INVALID_SIZE, "phDevices is empty");
        let platform = devices[0].platform;
        ensure!(
            devices.iter().all(|device| device.platform == platform),
            INVALID_DEVICE,
            "phDevices has devices of several platforms"
        );
        let native = native(platform.native)?;
        let event_header = dispatch_table().expose_provenance();
        let options = EngineOptions {
            event_header,
            elide: config::get().elide,
            hold: config::get().hold,
            observer: diagnostics::observer(),
        };
        let engine = Engine::new(native.clone(), options);
        let usm = Usm::new(&native, devices.iter().map(|device| device.native));
        let (mappings, deleters) = Default::default();
        let context =
            Ref::new(Self { engine, native, devices, bindless: Bindless::new(), mappings, usm, deleters });
        context.usm.set_handle(context.raw().addr());
        Ok(context)
    }

    /// Accepts a device of the context, or a part of one.
    #[inline]
    pub fn check(&self, device: &Device) -> Result<()> {
        if std::ptr::eq::<Device>(&**self.devices[0], device) { Ok(()) } else { self.check_among_all(device) }
    }

    #[inline(never)]
    fn check_among_all(&self, device: &Device) -> Result<()> {
        let holds =
            |member: &&Handle<Device>| device.is_within(member) || device.composite() == Some(*member);
        ensure!(self.devices.iter().any(holds), INVALID_DEVICE, "hDevice is not a device of the context");
        Ok(())
    }

    /// Drops `value`, which holds `size` bytes that the program has finished with, behind the work in flight.
    pub fn retire_memory(&self, value: impl Send + 'static, size: usize) {
        self.usm.retire_native(value, size, self.engine.fence());
    }

    /// The same for memory that the program names by its address.
    pub fn retire_foreign(&self, role: Role, start: Address) -> Result<()> {
        let memory = self.usm.foreign().take(role, start)?;
        let size = memory.size();
        self.retire_memory(memory, size);
        Ok(())
    }

    /// Runs `deleter` when the last reference goes, while the native context still exists.
    pub fn on_drop(&self, deleter: Deleter) {
        self.deleters.lock().push(deleter);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.deleters.get_mut().drain(..).for_each(|deleter| deleter());
    }
}

/// `devices` in their order, without repeats.
pub(super) fn distinct(devices: &[&'static Handle<Device>]) -> Vec<&'static Handle<Device>> {
    let mut kept = Vec::new();
    for device in devices {
        if !kept.contains(device) {
            kept.push(*device);
        }
    }
    kept
}
