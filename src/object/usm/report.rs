//! What the user can ask to be told about memory: the pools' peaks, and leaks.

use std::cmp::Reverse;

use super::heap::Heap;
use super::shared;
use crate::config;
use crate::diagnostics::origin;
use crate::error::warn;

/// The largest leaks are listed, as many as fit on a screen.
const MAX_LISTED: usize = 32;

/// Reports on the contexts that will never end, because the program leaked them or something in them.
pub fn report_leaked_contexts() {
    shared::contexts().iter().for_each(|context| at_end(&context.heap.lock()));
}

/// Reports on a context that is ending.
pub(super) fn at_end(heap: &Heap) {
    if config::get().usm_trace {
        for (id, pool) in &heap.pools {
            let (used, reserved) = (pool.used.peak, pool.reserved.peak);
            warn(&format!("USM pool {id}: at most {used} bytes in use and {reserved} reserved"));
        }
    }
    if config::get().leaks {
        list_leaks(heap);
    }
}

fn list_leaks(heap: &Heap) {
    let mut leaks: Vec<_> = heap.allocations().collect();
    if leaks.is_empty() {
        return;
    }
    leaks.sort_by_key(|&(start, size, _)| (Reverse(size), start));
    let bytes: usize = leaks.iter().map(|leak| leak.1).sum();
    let mut text = format!("USM that was never freed: {bytes} bytes in {} allocation(s)", leaks.len());
    for (start, size, kind) in leaks.iter().take(MAX_LISTED) {
        let kind = format!("{kind:?}").to_lowercase();
        text += &format!("\n  {size} bytes of {kind} memory at {:p}", start.pointer());
    }
    if leaks.len() > MAX_LISTED {
        text += &format!("\n  and {} more", leaks.len() - MAX_LISTED);
    }
    warn(&(text + &origin::describe(leaks.iter().map(|leak| leak.0.pointer().addr()))));
}
