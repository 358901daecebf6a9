//! The data cache of GPUs on which a kernel's writes to host memory show only after a flush.
//!
//! Kernels run on the program's own pages, so the cache is modelled by undoing. When a kernel ends, what
//! it changed in the cache line at each of its pointers to host memory is put back, and written again by
//! the next flush. Other work writes it too, since the device sees its own cache. A real cache may evict
//! any line at any time, so holding only these few hides nothing that a GPU is bound to show.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::*};

use level_zero_sys::*;
use parking_lot::Mutex;

use super::kernel::Launch;
use super::memory::{self, Allocation};
use crate::config::{CONFIG, Defect};
use crate::counters;

/// Small, because a write that the host makes to the line while the kernel runs is taken for the kernel's.
const LINE: usize = 64;

static CACHE: Mutex<Cache> = Mutex::new(Cache { hidden: Vec::new(), running: 0, started: 0 });
/// Whether anything was submitted since the host last asked for a flush. If not, the driver submits none.
static FLUSH_IS_DUE: AtomicBool = AtomicBool::new(false);

struct Cache {
    hidden: Vec<Write>,
    /// Commands that are running, and commands that have ever started.
    running: usize,
    started: u64,
}

struct Write {
    address: usize,
    old: u8,
    new: u8,
}

/// A line of host memory as it was before a kernel ran.
struct Line {
    allocation: Arc<Allocation>,
    address: usize,
    bytes: Vec<u8>,
}

/// # Safety
/// The address is in a live allocation.
unsafe fn byte<'a>(address: usize) -> &'a AtomicU8 {
    // SAFETY: by this function's contract.
    unsafe { AtomicU8::from_ptr(address as *mut u8) }
}

impl Cache {
    fn write_back(&mut self) {
        for Write { address, old, new } in self.hidden.drain(..) {
            // SAFETY: `memory::remove` empties the cache before an allocation's pages go.
            let _ = unsafe { byte(address) }.compare_exchange(old, new, SeqCst, SeqCst);
        }
    }

    fn hide(&mut self, line: Line) {
        if memory::find(line.address).is_none_or(|found| found.id != line.allocation.id) {
            return;
        }
        for (address, old) in (line.address..).zip(line.bytes) {
            // SAFETY: the allocation is in the table, and `memory::remove` needs this cache's lock to end.
            let byte = unsafe { byte(address) };
            if byte.load(SeqCst) != old {
                self.hidden.push(Write { address, old, new: byte.swap(old, SeqCst) });
            }
        }
    }
}

/// The lines at a launch's pointer arguments. Atomic and volatile accesses go past a GPU's cache.
fn lines_of(launch: &Launch) -> Vec<Line> {
    let is_cached = |allocation: &Allocation| {
        allocation.kind == ZE_MEMORY_TYPE_HOST
            && !allocation.is_window
            && !launch.kernel.signature.effects.synchronizes
    };
    let line = |(address, allocation): (usize, &Arc<Allocation>)| {
        let end = (address + 1).next_multiple_of(LINE).min(allocation.base + allocation.size);
        // SAFETY: a pending launch keeps the pages of its arguments.
        let bytes = (address..end).map(|address| unsafe { byte(address) }.load(SeqCst)).collect();
        Line { allocation: allocation.clone(), address, bytes }
    };
    launch.pointers().filter(|(_, allocation)| is_cached(allocation)).map(line).collect()
}

#[inline]
pub fn exists() -> bool {
    (CONFIG.profile.needs_flush || CONFIG.has(Defect::Flushes)) && !CONFIG.noop
}

/// Runs a command that touches memory. If it is a `launch`, its writes to host memory stay in the cache.
pub fn around(launch: Option<&Launch>, run: impl FnOnce()) {
    if !exists() {
        return run();
    }
    let mut cache = CACHE.lock();
    cache.write_back();
    (cache.running, cache.started) = (cache.running + 1, cache.started + 1);
    let lines = launch.filter(|_| cache.running == 1).map(lines_of).unwrap_or_default();
    let started = cache.started;
    drop(cache);
    run();
    let mut cache = CACHE.lock();
    cache.running -= 1;
    // If another command ran beside it, a change may be that command's.
    if cache.started == started {
        lines.into_iter().for_each(|line| cache.hide(line));
    }
}

/// Shows the host all that finished kernels wrote.
#[inline]
pub fn flush() {
    if !CONFIG.has(Defect::Flushes) {
        write_back();
    }
}

/// Empties the cache, as a flush does and as must happen before an allocation's pages go.
#[inline]
pub fn write_back() {
    if exists() {
        CACHE.lock().write_back();
    }
}

/// To be called for each submission, with the number of flushes among its commands.
pub fn note_submission(flushes: usize) {
    if exists() {
        FLUSH_IS_DUE.store(true, SeqCst);
        counters::FLUSHES.add(flushes as u64);
    }
}

/// Runs a wait of the host's, for which the driver first submits a flush.
#[inline]
pub fn flushing(wait: impl FnOnce() -> crate::Result) -> crate::Result {
    if exists() && FLUSH_IS_DUE.swap(false, SeqCst) {
        counters::FLUSHES.add(1);
    }
    wait().map(|()| flush())
}

pub fn hidden_bytes() -> u64 {
    CACHE.lock().hidden.len() as u64
}
