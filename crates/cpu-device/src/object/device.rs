//! The driver, its devices and contexts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use level_zero_sys::*;

use super::object;
use crate::Result;
use crate::config::CONFIG;
use crate::ffi::Handle;

pub const COMPUTE_ORDINAL: u32 = 0;
pub const COPY_ORDINAL: u32 = 1;
pub const MAX_GROUP_SIZE: u32 = 1024;
/// The shape of a small GPU. Libraries size their launches by it, and small ones suit a CPU.
pub const THREADS_PER_EU: u32 = 8;
pub const EUS_PER_SUBSLICE: u32 = 8;
pub const SUBSLICES_PER_SLICE: u32 = 2;

pub struct Driver;
object!(Driver, _ze_driver_handle_t, Driver);

pub struct Context;
object!(Context, _ze_context_handle_t, Context);

pub static DRIVER: LazyLock<Handle<Driver>> = LazyLock::new(|| Handle::create(Driver));
pub static ROOTS: LazyLock<Vec<Handle<Device>>> = LazyLock::new(|| (0..CONFIG.devices).map(root).collect());

/// What a root device and its tiles share.
#[derive(Default)]
pub struct Card {
    pub index: u32,
    used: AtomicU64,
    pub residency_calls: AtomicU64,
}

impl Card {
    pub fn free_memory(&self) -> u64 {
        CONFIG.memory - self.used.load(Relaxed)
    }

    pub fn charge(&'static self, bytes: usize) -> Result<Charge> {
        let bytes = bytes as u64;
        let add = |used: u64| used.checked_add(bytes).filter(|&total| total <= CONFIG.memory);
        self.used.fetch_update(Relaxed, Relaxed, add).map_err(|_| ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?;
        Ok(Charge { card: self, bytes })
    }
}

/// A share of a card's memory, given back on drop.
pub struct Charge {
    card: &'static Card,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.card.used.fetch_sub(self.bytes, Relaxed);
    }
}

pub struct Device {
    pub card: &'static Card,
    /// Which tile of its card it is, if it is a sub-device.
    pub tile: Option<u32>,
    tiles: OnceLock<Vec<Handle<Device>>>,
}
object!(Device, _ze_device_handle_t, Device);

fn root(index: u32) -> Handle<Device> {
    let card = Box::leak(Box::new(Card { index, ..Card::default() }));
    Handle::create(Device { card, tile: None, tiles: OnceLock::new() })
}

impl Device {
    pub fn tiles(&self) -> &[Handle<Device>] {
        let count = if self.tile.is_none() { CONFIG.profile.tiles } else { 0 };
        let tile =
            |tile| Handle::create(Device { card: self.card, tile: Some(tile), tiles: OnceLock::new() });
        self.tiles.get_or_init(|| (0..count).map(tile).collect())
    }

    pub fn root(&self) -> &'static Handle<Device> {
        &ROOTS[self.card.index as usize]
    }

    /// Its handle, which lives as long as the process.
    pub fn handle(&self) -> &'static Handle<Device> {
        self.tile.map_or(self.root(), |tile| &self.root().tiles()[tile as usize])
    }

    pub fn uuid(&self) -> [u8; 16] {
        let mut uuid = *b"zeal-cpu\0\0\0\0\0\0\0\0";
        uuid[14] = self.card.index as u8;
        uuid[15] = self.tile.map_or(0, |tile| tile as u8 + 1);
        uuid
    }

    /// A tile has its share of the card's memory.
    pub fn memory(&self) -> u64 {
        CONFIG.memory / self.tile.map_or(1, |_| u64::from(CONFIG.profile.tiles))
    }

    pub fn engines(&self, ordinal: u32) -> u32 {
        match ordinal {
            // A root device that spreads its work over tiles has one engine.
            COMPUTE_ORDINAL if self.tiles().is_empty() => CONFIG.profile.compute_engines,
            COMPUTE_ORDINAL | COPY_ORDINAL => 1,
            _ => 0,
        }
    }
}

/// Whether commands on one card can reach the memory and the counters of another.
#[inline]
pub fn are_peers(one: u32, other: u32) -> bool {
    one == other || CONFIG.peer_access
}
