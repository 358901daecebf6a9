//! Which downloads Intel's driver stages, and so blocks in until its list has run.
//!
//! It stages a copy between USM and pageable memory that has no waits, on some GPUs and below a size. It does so only
//! the first time that it sees the pageable address since any list was found idle. Wherever there is doubt, this
//! module answers that a copy is not staged.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use level_zero::{Address, Device};

/// Memory that may be made of huge pages is cheap to pin, so the driver stages less of it.
const HUGE_PAGE: usize = 2 << 20;
const LIMIT_ON_HUGE_PAGES: usize = 64 << 20;
const LIMIT: usize = 512 << 20;

const SLOT_BITS: u32 = 10;

/// Destinations that were found to be USM, by hash. Asking the allocator for each copy would cost 150 instructions.
static USM_DESTINATIONS: [AtomicUsize; 1 << SLOT_BITS] = [const { AtomicUsize::new(0) }; 1 << SLOT_BITS];

#[inline]
fn hash(address: usize) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    ((address as u64).wrapping_mul(GOLDEN_RATIO) >> (64 - SLOT_BITS)) as usize
}

/// A set of addresses that takes no lock and is emptied in one step. It may wrongly say that it has an address.
struct SeenAddresses {
    /// The generation in which an address with that hash was last added.
    slots: [AtomicU32; 1 << SLOT_BITS],
    generation: AtomicU32,
    is_used: AtomicBool,
}

static SEEN: SeenAddresses = SeenAddresses::new();

impl SeenAddresses {
    const fn new() -> Self {
        Self {
            slots: [const { AtomicU32::new(0) }; 1 << SLOT_BITS],
            generation: AtomicU32::new(1),
            is_used: AtomicBool::new(false),
        }
    }

    /// Says whether the address is new. Threads that copy the same memory again and again write nothing here.
    #[inline]
    fn insert(&self, address: usize) -> bool {
        let slot = &self.slots[hash(address)];
        let generation = self.generation.load(Relaxed);
        let is_new = slot.load(Relaxed) != generation;
        if is_new {
            slot.store(generation, Relaxed);
            self.is_used.store(true, Relaxed);
        }
        is_new
    }

    #[inline]
    fn clear(&self) {
        if self.is_used.load(Relaxed) {
            self.is_used.store(false, Relaxed);
            self.generation.fetch_add(1, Relaxed);
        }
    }
}

/// Notes a copy that has no waits. Says whether it would be staged, if it were from USM to pageable memory.
#[inline]
pub(super) fn note_copy(device: &Device, to: Address, from: Address, size: usize) -> bool {
    let destination = to.pointer().addr();
    let is_new = USM_DESTINATIONS[hash(destination)].load(Relaxed) != destination && SEEN.insert(destination);
    SEEN.insert(from.pointer().addr());
    is_new
        && size < if to.is_aligned(HUGE_PAGE) { LIMIT_ON_HUGE_PAGES } else { LIMIT }
        && device.stages_copies()
}

pub(super) fn note_usm_destination(to: Address) {
    let destination = to.pointer().addr();
    USM_DESTINATIONS[hash(destination)].store(destination, Relaxed);
}

#[inline]
pub(in crate::lane) fn note_list_idle() {
    SEEN.clear();
}

#[test]
fn an_address_is_new_once_until_the_set_is_cleared() {
    let seen = SeenAddresses::new();
    for _ in 0..3 {
        assert_eq!([0x1000, 0x2000, 0x1000].map(|address| seen.insert(address)), [true, true, false]);
        seen.clear();
    }
}
