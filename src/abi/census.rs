//! The handles that are alive, kept only when `UR_L0_LEAKS_DEBUG` asks for a list of leaks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::warn;

/// Enough handles of a kind to find them in a trace, and few enough for one line.
const HANDLES_SHOWN: usize = 8;

static TAKING: AtomicBool = AtomicBool::new(false);
/// The type behind each address.
static ALIVE: Mutex<BTreeMap<usize, &'static str>> = Mutex::new(BTreeMap::new());

pub fn start() {
    TAKING.store(true, Relaxed);
}

#[inline]
pub fn add<T>(handle: usize) {
    if TAKING.load(Relaxed) {
        note(handle, Some(std::any::type_name::<T>()));
    }
}

#[inline]
pub fn remove(handle: usize) {
    if TAKING.load(Relaxed) {
        note(handle, None);
    }
}

#[cold]
#[inline(never)]
fn note(handle: usize, kind: Option<&'static str>) {
    match kind {
        Some(kind) => ALIVE.lock().insert(handle, kind),
        None => ALIVE.lock().remove(&handle),
    };
}

/// Lists what is alive, a line to a kind. That includes what leaked objects keep alive, such as their context.
pub fn report() {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (handle, path) in std::mem::take(&mut *ALIVE.lock()) {
        kinds.entry(path.rsplit("::").next().unwrap_or(path)).or_default().push(handle);
    }
    for (kind, handles) in kinds {
        let shown: Vec<_> = handles.iter().take(HANDLES_SHOWN).map(|handle| format!("{handle:#x}")).collect();
        let more = if handles.len() > HANDLES_SHOWN { " ..." } else { "" };
        warn(&format!("leak: {} x UR {kind}: {}{more}", handles.len(), shown.join(" ")));
    }
}
