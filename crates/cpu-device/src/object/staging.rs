//! Which copies of pageable memory Intel's driver passes through a staging buffer.
//!
//! It stages only on an immediate list, and only if the wait list is empty. The events' state does not
//! matter: one that is complete, or the list's own, also turns staging off.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::memory;
use crate::config::{CONFIG, Defect};

const LIMIT: usize = 512 << 20;
/// Memory that may be made of huge pages is cheap to pin, so the driver stages less of it.
const HUGE_PAGE: usize = 2 << 20;
const HUGE_PAGE_LIMIT: usize = 64 << 20;

/// The driver pins a pointer that it sees a second time, until any list is synchronized.
static SEEN: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, PartialEq)]
pub enum Staged {
    /// The source is read during the append, whatever the list still has to run.
    Upload,
    /// The append blocks until the list has run the copy.
    Download,
}

#[inline]
fn is_on() -> bool {
    (CONFIG.profile.stages_copies || CONFIG.has(Defect::Staging)) && !CONFIG.noop
}

/// Decides for a copy with an empty wait list on an immediate list.
pub fn choose(to: usize, from: usize, size: usize) -> Option<Staged> {
    let is_allocated = |address| memory::find(address).is_some();
    let (staged, pageable) = match is_on().then(|| (is_allocated(to), is_allocated(from)))? {
        (true, false) => (Staged::Upload, from),
        (false, true) => (Staged::Download, to),
        _ => return None,
    };
    let limit = if pageable % HUGE_PAGE == 0 { HUGE_PAGE_LIMIT } else { LIMIT };
    let qualifies = (1..limit).contains(&size) && memory::import_holding(pageable).is_none();
    (qualifies && SEEN.lock().insert(pageable)).then_some(staged)
}

/// To be called when an immediate list was found idle.
#[inline]
pub fn forget_pointers() {
    if is_on() {
        SEEN.lock().clear();
    }
}
