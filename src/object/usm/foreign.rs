//! Memory that the program names by address but that no pool holds.

use level_zero::{Address, Allocation};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::error::{Error, Result, error};
use crate::object::Context;

/// Each has a pair of entry points, and only the second of the pair may end it.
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
#[derive(Default)]
pub struct Foreign(Mutex<FxHashMap<(Role, Address), Vec<Allocation>>>);

fn unknown(role: Role, start: Address) -> Error {
    let role = format!("{role:?}").to_lowercase();
    error!(INVALID_VALUE, "pMem {:p} is not {role} memory of this context", start.pointer())
}

impl Foreign {
    /// The program will call `memory` by `start`, which may lie within it.
    pub fn add(&self, role: Role, start: Address, memory: Allocation) {
        self.0.lock().entry((role, start)).or_default().push(memory);
    }

    pub fn remove(&self, role: Role, start: Address) -> Option<Allocation> {
        let mut all = self.0.lock();
        let mut same = all.remove(&(role, start))?;
        let memory = same.pop();
        if !same.is_empty() {
            all.insert((role, start), same);
        }
        memory
    }

    pub fn with<R>(&self, role: Role, start: Address, use_it: impl FnOnce(&Allocation) -> R) -> Result<R> {
        let all = self.0.lock();
        all.get(&(role, start)).and_then(|same| same.last()).map(use_it).ok_or_else(|| unknown(role, start))
    }
}

impl Context {
    /// Ends foreign memory once the work in flight has run.
    pub fn retire_foreign(&self, role: Role, start: Address) -> Result<()> {
        self.engine.retire(self.usm.foreign.remove(role, start).ok_or_else(|| unknown(role, start))?);
        Ok(())
    }
}
