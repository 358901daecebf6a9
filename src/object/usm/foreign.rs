//! Memory that the program names by address but that no pool holds.

use dashmap::DashMap;
use dashmap::mapref::entry::Entry;
use level_zero::{Address, Allocation, Device, Place};
use queue::Engine;

use crate::error::{Error, Result, error};
use crate::object::SHARDS;

/// How the memory came to be known. Only the entry point that undoes that may end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Imported,
    Registered,
    /// From another process.
    Opened,
    Exportable,
    /// From another API.
    Mapped,
}

/// Where an allocation lives, and whether another process or API made it.
#[derive(Clone, Copy)]
pub struct Source {
    pub place: Place,
    pub is_import: bool,
}

impl Source {
    pub fn own(place: Place) -> Self {
        Self { place, is_import: false }
    }

    /// Even host memory of another process counts as the device's, since the driver opens it for no other.
    pub fn foreign(device: &'static Device, role: Role) -> Self {
        Self { place: Place::on(device), is_import: role != Role::Exportable }
    }
}

/// The allocations at one address. A driver may give the same one when the same memory is opened twice.
#[derive(Default)]
struct Known {
    allocations: Vec<Allocation>,
    /// The only device that the driver has given it to, if peers have to be made to reach it.
    device: Option<&'static Device>,
}

pub struct Foreign(DashMap<(Role, Address), Known>);

fn unknown(role: Role, start: Address) -> Error {
    let role = format!("{role:?}").to_lowercase();
    error!(INVALID_VALUE, "pMem {:p} is not {role} memory of this context", start.pointer())
}

impl Foreign {
    pub fn new() -> Self {
        Self(DashMap::with_shard_amount(SHARDS))
    }

    /// The program will call `memory` by `start`, which may lie within it.
    pub fn add(&self, role: Role, start: Address, memory: Allocation) {
        self.0.entry((role, start)).or_default().allocations.push(memory);
    }

    /// The same for memory that only `device` can reach so far.
    pub(super) fn add_on(&self, device: &'static Device, role: Role, start: Address, memory: Allocation) {
        let mut known = self.0.entry((role, start)).or_default();
        known.allocations.push(memory);
        known.device = Some(device);
    }

    /// Visits the memory that was [added on](Self::add_on) a device.
    pub(super) fn try_for_each_on_device(
        &self,
        visit: impl Fn(Source, &Allocation) -> level_zero::Result<()>,
    ) -> level_zero::Result<()> {
        self.0.iter().try_for_each(|known| {
            let source = known.device.map(|device| Source::foreign(device, known.key().0));
            source.map_or(Ok(()), |source| visit(source, &known.allocations[0]))
        })
    }

    fn remove(&self, role: Role, start: Address) -> Option<Allocation> {
        let Entry::Occupied(mut same) = self.0.entry((role, start)) else { return None };
        if same.get().allocations.len() > 1 {
            same.get_mut().allocations.pop()
        } else {
            same.remove().allocations.pop()
        }
    }

    pub fn with<R>(&self, role: Role, start: Address, use_it: impl FnOnce(&Allocation) -> R) -> Result<R> {
        let same = self.0.get(&(role, start));
        same.and_then(|same| same.allocations.last().map(use_it)).ok_or_else(|| unknown(role, start))
    }

    pub fn take(&self, role: Role, start: Address) -> Result<Allocation> {
        self.remove(role, start).ok_or_else(|| unknown(role, start))
    }

    /// Ends the memory at once, since the program may unmap it next. False if it is unknown.
    pub fn end_now(&self, engine: &Engine, role: Role, start: Address) -> Result<bool> {
        let Some(memory) = self.remove(role, start) else { return Ok(false) };
        // The driver waits for the commands that use the memory, but only for those that it has been given.
        match engine.flush_all() {
            Err(cause) if !cause.is_device_lost() => {
                self.add(role, start, memory);
                Err(cause.into())
            }
            _ => Ok(true),
        }
    }
}
