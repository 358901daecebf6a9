//! Which other devices a device's memory is resident on.
//!
//! A kernel may reach a peer's memory through a pointer that the driver never sees, so that memory has to be
//! resident before the kernel runs. But drivers mirror such memory in the host's RAM. So it becomes resident on a
//! peer only once that peer is given work, or the program enables its access. The user can restrict it to the latter.
//!
//! Mapped physical memory is left out. Intel's driver gives it another address on a peer, so no pointer leads to it there.

use level_zero::{Allocation, Device, MemoryKind, Place};
use threading::{RwLock, rank};

use super::foreign::Source;
use super::shared::{Shared, contexts};
use crate::config;
use crate::error::{Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub struct Link {
    pub accessor: &'static Device,
    pub owner: &'static Device,
}

/// The memory of `owner` is resident on `accessor`. With no owner, that of all its peers is.
#[derive(Clone, Copy, PartialEq)]
struct Residency {
    accessor: &'static Device,
    owner: Option<&'static Device>,
}

/// For the whole process, since UR enables access with no context. It is locked for writing while chunks are
/// made resident, so that neither a new chunk nor another thread's work gets past.
static RESIDENCIES: RwLock<Vec<Residency>, rank::PeerLinks> = RwLock::new(Vec::new());

fn is_restricted() -> bool {
    config::get().restrict_residency_to_peers
}

/// Makes a new chunk resident on the peers that need it, and passes it to `add` before those can change.
pub(super) fn admit<T>(
    shared: &Shared,
    source: Source,
    chunk: Allocation,
    add: impl FnOnce(Allocation) -> T,
) -> Result<T> {
    let residencies = RESIDENCIES.read();
    residencies.iter().try_for_each(|residency| residency.extend_to(shared, source, &chunk))?;
    Ok(add(chunk))
}

/// Whether [`prepare_for_work`] has nothing left to do.
pub fn is_ready_for_work(device: &'static Device) -> bool {
    is_restricted() || RESIDENCIES.read().contains(&Residency { accessor: device.root(), owner: None })
}

/// To be called before `device` is given work that may reach a peer's memory. After a failure it can be tried again.
pub fn prepare_for_work(device: &'static Device) -> Result<()> {
    if !is_ready_for_work(device) {
        // A context may have a tile, or the card that it is part of.
        for accessor in device.root().composite().into_iter().chain([device.root()]) {
            Residency { accessor, owner: None }.establish(&mut RESIDENCIES.write())?;
        }
    }
    Ok(())
}

impl Residency {
    /// Whether it is about memory in `place` of this context.
    fn covers(self, shared: &Shared, place: Place) -> bool {
        let is_peer = |device: &'static Device| {
            device.root() != self.accessor.root()
                && self.owner.is_none_or(|owner| device == owner || device.root() == owner)
        };
        place.kind == MemoryKind::Device
            && place.device.is_some_and(is_peer)
            && shared.roots.contains(&self.accessor.root())
    }

    fn extend_to(self, shared: &Shared, source: Source, chunk: &Allocation) -> level_zero::Result<()> {
        // Not every import can be passed on to a peer, which may well have no use for it.
        let is_excused = |error: level_zero::Error| {
            source.is_import && !error.is_out_of_memory() && !error.is_device_lost()
        };
        match source.place.device.filter(|_| self.covers(shared, source.place)) {
            Some(owner) if self.accessor.can_access(owner)? => chunk
                .make_resident(self.accessor)
                .or_else(|error| if is_excused(error) { Ok(()) } else { Err(error) }),
            _ => Ok(()),
        }
    }

    fn establish(self, residencies: &mut Vec<Self>) -> level_zero::Result<()> {
        if !residencies.iter().any(|&other| other == self || other == Self { owner: None, ..self }) {
            for shared in contexts() {
                shared.try_for_each_allocation(|source, memory| self.extend_to(&shared, source, memory))?;
            }
            residencies.push(self);
        }
        Ok(())
    }

    /// Drivers refuse to evict memory that they never had to pin, so failures mean nothing.
    fn evict(self) {
        for shared in contexts() {
            let _ = shared.try_for_each_allocation(|Source { place, .. }, memory| {
                if self.covers(&shared, place) { memory.evict(self.accessor).or(Ok(())) } else { Ok(()) }
            });
        }
    }
}

impl Link {
    fn residency(self) -> Residency {
        Residency { accessor: self.accessor, owner: Some(self.owner) }
    }

    pub fn enable(self) -> Result<()> {
        let possible = self.accessor.can_access(self.owner)?;
        ensure!(possible, INVALID_OPERATION, "commandDevice has no link to peerDevice");
        let mut residencies = RESIDENCIES.write();
        let established = self.residency().establish(&mut residencies);
        if established.is_err() && is_restricted() {
            self.residency().evict();
        }
        Ok(established?)
    }

    /// By default the memory stays resident, as with Intel's adapter.
    pub fn disable(self) -> Result<()> {
        if is_restricted() {
            let (mut residencies, own) = (RESIDENCIES.write(), self.residency());
            ensure!(residencies.contains(&own), INVALID_OPERATION, "access to peerDevice is not enabled");
            residencies.retain(|other| *other != own);
            own.evict();
        }
        Ok(())
    }
}
