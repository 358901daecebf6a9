//! Memory that the program names by address but that no pool holds.

use dashmap::DashMap;
use dashmap::mapref::entry::Entry;
use level_zero::{Address, Allocation, Place};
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

/// The allocations at one address. A driver may give the same one when the same memory is opened twice.
#[derive(Default)]
struct Known {
    allocations: Vec<Allocation>,
    /// Where it lives, if we allocated it. Peers can then be made to reach it.
    own_place: Option<Place>,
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

    pub(super) fn add_exportable(&self, place: Place, memory: Allocation) {
        let key = (Role::Exportable, memory.start());
        self.0.insert(key, Known { allocations: vec![memory], own_place: Some(place) });
    }

    /// Visits the memory that we allocated.
    pub(super) fn try_for_each_own(
        &self,
        visit: impl Fn(Place, &Allocation) -> level_zero::Result<()>,
    ) -> level_zero::Result<()> {
        self.0
            .iter()
            .try_for_each(|known| known.own_place.map_or(Ok(()), |place| visit(place, &known.allocations[0])))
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
