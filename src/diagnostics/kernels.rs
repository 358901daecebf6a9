//! Each kernel's launches, and its time on the device where that is known.
//!
//! The statistics time nothing themselves, as that would change the program. They read the times of launches
//! that are timed anyway: those on a profiling queue, and all of them under a trace.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Once;
use std::time::Duration;

use event_pool::{Event, Timeline};
use threading::{Mutex, rank};

use super::name::kernel_name;

/// Timed launches of a lane between two looks at the device.
const COLLECT_EVERY: usize = 64;
/// The most that are kept for a lane. It bounds the memory, and is far more than a driver queues.
const DEPTH: usize = 1 << 14;

static KERNELS: Mutex<Kernels, rank::Trace> = Mutex::new(Kernels {
    indices: BTreeMap::new(),
    natives: BTreeMap::new(),
    all: Vec::new(),
    pending: BTreeMap::new(),
});

#[derive(Clone)]
pub struct Kernel {
    pub name: String,
    pub launches: u64,
    /// How many of them `device_time` covers.
    pub timed: u64,
    pub device_time: Duration,
}

struct Kernels {
    /// The place in `all` of each symbol.
    indices: BTreeMap<CString, usize>,
    /// The place in `all` of each adopted kernel, by its address. Such a kernel does not keep its symbol, and a
    /// later one at the same address replaces its entry.
    natives: BTreeMap<usize, usize>,
    all: Vec<Kernel>,
    /// For each lane's id, the timed launches that have not been seen complete.
    pending: BTreeMap<u64, VecDeque<(Event, usize)>>,
}

/// Asks the driver for an adopted kernel's symbol.
pub fn name_native(kernel: &level_zero::Kernel) {
    let symbol = kernel.name().ok().and_then(|symbol| CString::new(symbol).ok()).unwrap_or_default();
    let mut kernels = KERNELS.lock();
    let index = kernels.index_of_symbol(&symbol);
    kernels.natives.insert(ptr::from_ref(kernel).addr(), index);
}

/// The number under which a kernel is counted. Kernels of one name share it.
pub fn number(kernel: &level_zero::Kernel) -> usize {
    KERNELS.lock().index_of(kernel)
}

pub fn name(number: usize) -> String {
    KERNELS.lock().all[number].name.clone()
}

pub fn launched(lane: &Timeline, kernel: &level_zero::Kernel, signal: Option<&Event>) {
    let mut kernels = KERNELS.lock();
    let index = kernels.index_of(kernel);
    kernels.all[index].launches += 1;
    // A reusable event may be signalled again before it is read.
    let Some(event) = signal.filter(|event| event.is_timed() && event.is_on(lane)) else { return };
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| {
        // SAFETY: the handler is a plain function of a library that is never unloaded. The driver has started
        // by now, so its own handlers run later.
        unsafe { libc::atexit(collect_at_exit) };
    });
    let pending = kernels.pending.entry(lane.id).or_default();
    if pending.len() < DEPTH {
        pending.push_back((event.clone(), index));
    }
    if pending.len().is_multiple_of(COLLECT_EVERY) {
        kernels.collect_lane(lane.id);
    }
}

/// Lets go of the lane's events, which must not outlive their context.
pub fn close(lane: &Timeline) {
    let mut kernels = KERNELS.lock();
    kernels.collect_lane(lane.id);
    kernels.pending.remove(&lane.id);
}

pub fn all() -> Vec<Kernel> {
    KERNELS.lock().all.iter().filter(|kernel| kernel.launches > 0).cloned().collect()
}

impl Kernels {
    fn index_of(&mut self, kernel: &level_zero::Kernel) -> usize {
        let symbol = kernel.given_name();
        let native = symbol.is_empty().then(|| self.natives.get(&ptr::from_ref(kernel).addr()).copied());
        native.flatten().unwrap_or_else(|| self.index_of_symbol(symbol))
    }

    fn index_of_symbol(&mut self, symbol: &CStr) -> usize {
        if let Some(&index) = self.indices.get(symbol) {
            return index;
        }
        self.all.push(Kernel {
            name: kernel_name(symbol),
            launches: 0,
            timed: 0,
            device_time: Duration::ZERO,
        });
        self.indices.insert(symbol.into(), self.all.len() - 1);
        self.all.len() - 1
    }

    fn collect_lane(&mut self, lane: u64) {
        let Some(pending) = self.pending.get_mut(&lane) else { return };
        while let Some(times) = pending.front().and_then(|(event, _)| event.peek_times().transpose()) {
            if let (Some((_, index)), Ok([start, end])) = (pending.pop_front(), times) {
                self.all[index].timed += 1;
                self.all[index].device_time += Duration::from_nanos(end.saturating_sub(start));
            }
        }
    }
}

extern "C" fn collect_at_exit() {
    // A forked child has its parent's events, and no driver to ask about them.
    if super::stats::is_reporter() {
        let mut kernels = KERNELS.lock();
        let lanes: Vec<_> = kernels.pending.keys().copied().collect();
        lanes.into_iter().for_each(|lane| kernels.collect_lane(lane));
    }
}
