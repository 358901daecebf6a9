//! What has to be settled before Level Zero starts.

use std::sync::OnceLock;

use crate::Capability;

/// Choices that count only if they are made before the first [`Driver::all`](crate::Driver::all).
pub struct Settings {
    pub start_npus: bool,
    /// Whether the loader is asked to count objects.
    pub counts_leaks: bool,
    pub launch_with_arguments: Capability,
    pub copy_offload: Capability,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

impl Settings {
    pub fn apply(self) {
        SETTINGS.get_or_init(|| self);
    }

    pub(crate) fn get() -> &'static Self {
        SETTINGS.get_or_init(|| Self {
            start_npus: false,
            counts_leaks: false,
            launch_with_arguments: Ok(()),
            copy_offload: Ok(()),
        })
    }
}
