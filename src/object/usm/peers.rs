//! Which other devices a device's memory is resident on.
//!
//! By default that is every peer, as with Intel's adapter: a kernel may reach a peer's memory through a pointer
//! that the driver never sees. Drivers mirror such memory on the host, so the user can restrict residency to
//! the peers for which the program has enabled access.

use level_zero::{Allocation, Device, MemoryKind, Place};
use threading::{RwLock, rank};

use super::shared::{Shared, contexts};
use crate::config;
use crate::error::{Result, ensure};

#[derive(Clone, Copy, PartialEq)]
pub struct Link {
    pub accessor: &'static Device,
    pub owner: &'static Device,
}

/// UR enables access for the whole process, with no context.
static LINKS: RwLock<Vec<Link>, rank::PeerLinks> = RwLock::new(Vec::new());

/// Makes a new chunk resident on its peers, and passes it to `add` before the links can change.
pub(super) fn admit<T>(
    shared: &Shared,
    place: Place,
    chunk: Allocation,
    add: impl FnOnce(Allocation) -> T,
) -> Result<T> {
    let links = LINKS.read();
    let mut wanted = links.clone();
    if let Some(owner) = place.device.filter(|_| !config::get().restrict_residency_to_peers) {
        wanted = shared.roots.iter().map(|&accessor| Link { accessor, owner }).collect();
    }
    for link in wanted.iter().filter(|link| link.covers(shared, place)) {
        if link.accessor.can_access(link.owner)? {
            chunk.make_resident(link.accessor)?;
        }
    }
    Ok(add(chunk))
}

impl Link {
    fn covers(self, shared: &Shared, place: Place) -> bool {
        place.kind == MemoryKind::Device
            && place.device.is_some_and(|device| device == self.owner || device.root() == self.owner)
            && self.accessor.root() != self.owner.root()
            && shared.roots.contains(&self.accessor.root())
    }

    fn for_each_chunk(
        self,
        change: impl Fn(&Allocation) -> level_zero::Result<()>,
    ) -> level_zero::Result<()> {
        contexts().iter().try_for_each(|shared| {
            let heap = shared.heap.lock();
            heap.chunks().filter(|chunk| self.covers(shared, chunk.0)).try_for_each(|chunk| change(chunk.1))
        })
    }

    /// Drivers refuse to evict memory that they never had to pin, so failures mean nothing.
    fn evict(self) {
        let _ = self.for_each_chunk(|chunk| chunk.evict(self.accessor).or(Ok(())));
    }

    pub fn enable(self) -> Result<()> {
        let possible = self.accessor.can_access(self.owner)?;
        ensure!(possible, INVALID_OPERATION, "commandDevice has no link to peerDevice");
        let mut links = LINKS.write();
        if !config::get().restrict_residency_to_peers || links.contains(&self) {
            return Ok(());
        }
        self.for_each_chunk(|chunk| chunk.make_resident(self.accessor)).inspect_err(|_| self.evict())?;
        links.push(self);
        Ok(())
    }

    pub fn disable(self) -> Result<()> {
        if !config::get().restrict_residency_to_peers {
            return Ok(());
        }
        let mut links = LINKS.write();
        ensure!(links.contains(&self), INVALID_OPERATION, "access to peerDevice is not enabled");
        links.retain(|link| *link != self);
        self.evict();
        Ok(())
    }
}
