//! Memory that the program names by address but that no pool holds.

use dashmap::DashMap;
use dashmap::mapref::entry::Entry;
use level_zero::{Address, Allocation};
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

/// A driver may give the same address when the same memory is opened twice.
pub struct Foreign(DashMap<(Role, Address), Vec<Allocation>>);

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
        self.0.entry((role, start)).or_default().push(memory);
    }

    fn remove(&self, role: Role, start: Address) -> Option<Allocation> {
        let Entry::Occupied(mut same) = self.0.entry((role, start)) else { return None };
        if same.get().len() > 1 { same.get_mut().pop() } else { same.remove().pop() }
    }

    pub fn with<R>(&self, role: Role, start: Address, use_it: impl FnOnce(&Allocation) -> R) -> Result<R> {
        let same = self.0.get(&(role, start));
        same.and_then(|same| same.last().map(use_it)).ok_or_else(|| unknown(role, start))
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
