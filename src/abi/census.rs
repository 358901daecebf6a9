//! The handles that are alive, kept only when `UR_L0_LEAKS_DEBUG` asks for a list of leaks.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use dashmap::DashMap;

use crate::diagnostics::origin;
use crate::error::warn;

/// Enough handles of a kind to find them in a trace, and few enough for one line.
const HANDLES_SHOWN: usize = 8;

/// The type behind each address.
static ALIVE: OnceLock<DashMap<usize, &'static str>> = OnceLock::new();

pub fn start() {
    ALIVE.get_or_init(DashMap::new);
}

#[inline]
pub fn add<T>(handle: usize) {
    if let Some(alive) = ALIVE.get() {
        alive.insert(handle, std::any::type_name::<T>());
        origin::note(handle);
    }
}

#[inline]
pub fn remove(handle: usize) {
    if let Some(alive) = ALIVE.get() {
        alive.remove(&handle);
        origin::forget(handle);
    }
}

/// Lists what is alive, one line for each kind. That includes what leaked objects keep alive, such as their
/// context. A handle is listed only once, however often this is called.
pub fn report() {
    let Some(alive) = ALIVE.get() else { return };
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    alive.retain(|&handle, &mut path| {
        kinds.entry(path.rsplit("::").next().unwrap_or(path)).or_default().push(handle);
        false
    });
    for (kind, mut handles) in kinds {
        handles.sort_unstable();
        let shown: Vec<_> = handles.iter().take(HANDLES_SHOWN).map(|handle| format!("{handle:#x}")).collect();
        let more = if handles.len() > HANDLES_SHOWN { " ..." } else { "" };
        let origins = origin::describe(handles.iter().copied());
        warn(&format!("leak: {} x UR {kind}: {}{more}{origins}", handles.len(), shown.join(" ")));
    }
}
