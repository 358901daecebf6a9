//! A device: a card, one of its tiles, or one compute slice of a tile. It lives as long as the process.

pub mod features;
pub mod info;

use std::iter;

use level_zero::Sysman;
use level_zero::sys::*;
use ur_sys::*;

use super::{Platform, usm};
use crate::abi::{Handle, Object, Ref};
use crate::config;
use crate::error::{Result, ensure};

pub struct Device {
    /// A compute slice shares this with its parent.
    pub native: &'static level_zero::Device,
    pub platform: &'static Handle<Platform>,
    pub parent: Option<&'static Handle<Device>>,
    /// For a compute slice, its index in the native device's compute group.
    pub engine: Option<u32>,
    /// Its place in [`Platform::devices`].
    pub index: usize,
}

impl Object for Device {
    type Opaque = ur_device_handle_t_;
}

/// Whether the engines of a tile are offered as devices. Only on Data Center GPU Max does each have
/// execution units of its own; elsewhere they share them.
fn has_slices(tile: &level_zero::Device) -> bool {
    tile.parent.is_some()
        && tile.compute_group.numQueues > 1
        && (is_max(tile) || config::get().slices_as_affinity_domains)
}

/// Whether this is a Data Center GPU Max (Ponte Vecchio), whose IP versions are 12.60 and 12.61.
fn is_max(native: &level_zero::Device) -> bool {
    native.is_intel_gpu() && matches!(ip_version(native), [12, 60 | 61, _])
}

/// Architecture, release and revision.
fn ip_version(native: &level_zero::Device) -> [u32; 3] {
    [native.ip_version >> 22, native.ip_version >> 14 & 0xff, native.ip_version & 0x3f]
}

impl Device {
    /// Makes every device of `platform`, parents before their children.
    pub(super) fn discover(platform: &'static Handle<Platform>) -> Vec<&'static Handle<Self>> {
        let mut all = Vec::new();
        let add = |all: &mut Vec<_>, native, parent, engine| {
            all.push(Ref::new(Self { native, platform, parent, engine, index: all.len() }).leak());
        };
        let roots = platform.native.devices();
        for native in roots.iter().copied().chain(roots.iter().filter_map(|root| root.composite())) {
            if !all.iter().any(|known: &&Handle<Self>| known.native == native) {
                add(&mut all, native, None, None);
            }
        }
        let mut next = 0;
        while let Some(&parent) = all.get(next) {
            next += 1;
            for tile in parent.native.sub_devices() {
                add(&mut all, tile, Some(parent), None);
            }
            if parent.engine.is_none() && parent.native.sub_devices().is_empty() && has_slices(parent.native)
            {
                for engine in 0..parent.native.compute_group.numQueues {
                    add(&mut all, parent.native, Some(parent), Some(engine));
                }
            }
        }
        all
    }

    /// This device, then its parent, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |device| device.parent.map(|parent| &**parent))
    }

    /// Whether this device is `other` or a part of it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.lineage().any(|device| std::ptr::eq(device, other))
    }

    pub fn children(&self) -> Vec<&'static Handle<Self>> {
        self.relatives(|other| other.parent.is_some_and(|parent| parent.index == self.index))
    }

    /// The card of which this root device is a tile, in the combined hierarchy.
    pub fn composite(&self) -> Option<&'static Handle<Self>> {
        self.platform.find(self.native.composite()?.raw())
    }

    /// The root devices whose [`composite`](Self::composite) this is.
    pub fn components(&self) -> Vec<&'static Handle<Self>> {
        self.relatives(|other| other.native.composite() == Some(self.native))
    }

    fn relatives(&self, related: impl Fn(&Self) -> bool) -> Vec<&'static Handle<Self>> {
        self.platform.devices().iter().copied().filter(|other| related(other)).collect()
    }

    /// The ways in which [`children`](Self::children) can be asked for.
    pub fn partitions(&self) -> &'static [ur_device_partition_t] {
        match self.children()[..] {
            [] | [_] => &[],
            [child, ..] if child.engine.is_none() => &[UR_DEVICE_PARTITION_BY_AFFINITY_DOMAIN],
            _ if config::get().slices_as_affinity_domains => {
                &[UR_DEVICE_PARTITION_BY_CSLICE, UR_DEVICE_PARTITION_BY_AFFINITY_DOMAIN]
            }
            _ => &[UR_DEVICE_PARTITION_BY_CSLICE],
        }
    }

    /// The sub-devices that a way of partitioning gives: none, if the device cannot be split in that way.
    pub fn partition(
        &self,
        kind: ur_device_partition_t,
        domain: ur_device_affinity_domain_flags_t,
    ) -> Result<Vec<&'static Handle<Self>>> {
        let domains =
            [UR_DEVICE_AFFINITY_DOMAIN_FLAG_NUMA, UR_DEVICE_AFFINITY_DOMAIN_FLAG_NEXT_PARTITIONABLE];
        let known = kind == UR_DEVICE_PARTITION_BY_CSLICE
            || (kind == UR_DEVICE_PARTITION_BY_AFFINITY_DOMAIN && domains.contains(&domain));
        ensure!(known, INVALID_VALUE, "pProperties asks for neither NUMA domains nor compute slices");
        Ok(if self.partitions().contains(&kind) { self.children() } else { Vec::new() })
    }

    pub fn kind(&self) -> ur_device_type_t {
        if self.native.properties.type_ == ZE_DEVICE_TYPE_CPU {
            UR_DEVICE_TYPE_CPU
        } else {
            UR_DEVICE_TYPE_GPU
        }
    }

    pub fn execution_units(&self) -> u32 {
        let sharers = if self.engine.is_some() { self.native.compute_group.numQueues } else { 1 };
        self.native.cores() * self.native.properties.numEUsPerSubslice / sharers
    }

    pub fn version(&self) -> level_zero::Version {
        level_zero::Version(ip_version(self.native))
    }

    /// System management, if it can be had.
    pub fn sysman(&self) -> Option<Sysman> {
        let config = config::get();
        // From Battlemage on, the driver no longer takes core handles for it.
        if config.sysman_with_core && !self.native.is_battlemage_or_later() {
            return Some(Sysman::through_core(self.native));
        }
        config.sysman_alone.then(|| Sysman::find(self.native).ok()).flatten()
    }

    /// The largest allocation that the adapter makes.
    pub fn max_allocation(&self) -> Result<u64> {
        Ok(if config::get().relaxed_allocation_limits {
            self.native.memory_size()?
        } else {
            self.native.properties.maxMemAllocSize
        })
    }

    /// None if the driver does not report it.
    pub fn free_memory(&self) -> Result<Option<u64>> {
        usm::reclaim_in(|_| true);
        let free = match self.native.usable_memory()? {
            Some(usable) => Some(usable.currUsableMemSize),
            None => self.sysman().map_or(Ok(None), |sysman| sysman.free_memory())?,
        };
        let size = self.native.memory_size()?;
        Ok(free.map(|free| free.min(size)))
    }

    /// Waits for all work on the device and its parts, in every context.
    pub fn finish(&self) -> Result<()> {
        queue::Engine::finish_device(self.native)?;
        usm::reclaim_in(|_| true);
        Ok(())
    }

    pub fn converts_bfloat16(&self) -> bool {
        // Max had the instructions before its driver had the extension.
        self.native.driver.has_extension(ZE_BFLOAT16_CONVERSIONS_EXT_NAME) || is_max(self.native)
    }
}
