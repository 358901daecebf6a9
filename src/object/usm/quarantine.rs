//! Freed memory that work in flight may still use.
//!
//! Each entry waits behind the fence that was taken when it was freed, and entries leave from the front. Polling,
//! waiting and dropping can retire commands, which may free memory in turn: all three happen outside the lock.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use queue::Fence;
use threading::{Mutex, rank};

use super::heap::{BinKey, Slot};
use super::surplus::ChunksKept;

/// Far more frees than a program gets ahead of its device.
const MAX_ENTRIES: usize = 16_384;
/// A small part of any GPU's memory, since the program believes that it is free.
const MAX_BYTES: usize = 256 << 20;
/// How far back a stream-ordered allocation looks, which bounds its cost.
const STREAM_WINDOW: usize = 64;

/// The entries of all quarantines, so that a wait with nothing to give back costs one load.
static HELD: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn all_are_empty() -> bool {
    HELD.load(Relaxed) == 0
}

pub enum Freed {
    Block(Slot),
    /// Memory of the program's that no pool holds, and its size.
    Native(Box<dyn Send>, usize),
    /// Stands for the entries that were [evicted](Quarantine::evict).
    Evicted(#[expect(dead_code, reason = "it acts by being dropped")] ChunksKept),
    /// Freed in the order of a queue, which may use it again at once if it is in order.
    Stream(Slot, Option<u64>),
    /// The memory of a buffer or an image, and its size.
    Object(Box<dyn Send>, usize),
}

impl Freed {
    pub fn size(&self) -> usize {
        match self {
            Self::Block(slot) | Self::Stream(slot, _) => slot.size(),
            Self::Native(_, size) | Self::Object(_, size) => *size,
            Self::Evicted(_) => 0,
        }
    }
}

/// How hard to try for an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Makes no driver call.
    Known,
    Poll,
    Wait,
}

#[derive(Default)]
struct Entries {
    queue: VecDeque<(Fence, Freed)>,
    bytes: usize,
}

impl Entries {
    fn is_over_bound(&self, other_bytes: usize) -> bool {
        self.queue.len() > MAX_ENTRIES || self.bytes + other_bytes > MAX_BYTES
    }
}

#[derive(Default)]
pub struct Quarantine(Mutex<Entries, rank::Quarantine>);

impl Quarantine {
    pub fn push(&self, fence: Fence, freed: Freed) {
        HELD.fetch_add(1, Relaxed);
        let mut entries = self.0.lock();
        entries.bytes += freed.size();
        entries.queue.push_back((fence, freed));
    }

    pub fn len(&self) -> usize {
        self.0.lock().queue.len()
    }

    /// `other_bytes` is freed memory that waits elsewhere, and counts too.
    pub fn is_over_bound(&self, other_bytes: usize) -> bool {
        self.0.lock().is_over_bound(other_bytes)
    }

    /// Past the bound, gives the oldest entry although its fence has not passed. `kept` takes its place, and
    /// that of the entries that were evicted before it.
    pub fn evict(&self, other_bytes: usize, kept: ChunksKept) -> Option<Freed> {
        let mut entries = self.0.lock();
        if !entries.is_over_bound(other_bytes) {
            return None;
        }
        let oldest = entries.queue.iter().position(|(_, freed)| !matches!(freed, Freed::Evicted(_)))?;
        let freed = std::mem::replace(&mut entries.queue[oldest].1, Freed::Evicted(kept));
        entries.bytes -= freed.size();
        let _earlier: Vec<_> = entries.queue.drain(..oldest).collect();
        HELD.fetch_sub(oldest, Relaxed);
        drop(entries);
        Some(freed)
    }

    /// The oldest entry, if its work has passed.
    pub fn pop(&self, effort: Effort) -> level_zero::Result<Option<Freed>> {
        let (fence, freed) = {
            let mut entries = self.0.lock();
            if effort == Effort::Known
                && !entries.queue.front().is_some_and(|entry| entry.0.is_known_passed())
            {
                return Ok(None);
            }
            let Some(entry) = entries.queue.pop_front() else { return Ok(None) };
            entries.bytes -= entry.1.size();
            entry
        };
        let passed = match effort {
            Effort::Known => Ok(true),
            Effort::Poll => fence.poll(),
            Effort::Wait if queue::is_in_host_task() => fence.poll(),
            Effort::Wait => fence.wait().map(|()| true),
        };
        // A lost device touches nothing any more.
        if passed == Ok(true) || passed.is_err_and(|error| error.is_device_lost()) {
            HELD.fetch_sub(1, Relaxed);
            return Ok(Some(freed));
        }
        let mut entries = self.0.lock();
        entries.bytes += freed.size();
        entries.queue.push_front((fence, freed));
        passed.map(|_| None)
    }

    /// Drops every entry, whether or not its work has passed.
    pub fn clear(&self) {
        let entries = std::mem::take(&mut *self.0.lock());
        HELD.fetch_sub(entries.queue.len(), Relaxed);
    }

    /// A block of `key` that `queue` itself has freed lately.
    pub fn reuse(&self, queue: u64, key: BinKey) -> Option<Slot> {
        let fits = |(_, freed): &(Fence, Freed)| match freed {
            Freed::Stream(slot, owner) => *owner == Some(queue) && slot.key == key,
            _ => false,
        };
        let entry = {
            let Entries { queue, bytes } = &mut *self.0.lock();
            let age = queue.iter().rev().take(STREAM_WINDOW).position(fits)?;
            queue.remove(queue.len() - 1 - age).inspect(|(_, freed)| *bytes -= freed.size())?
        };
        HELD.fetch_sub(1, Relaxed);
        if let (_, Freed::Stream(slot, _)) = entry { Some(slot) } else { None }
    }
}
