//! What has to be settled before Level Zero starts.

use std::env;
use std::sync::OnceLock;

use crate::Capability;

/// Choices that count only if they are made before the first [`Driver::all`](crate::Driver::all).
pub struct Settings {
    /// Switches of the loader and the driver. Each is set unless the user has given it a value.
    pub variables: Vec<(&'static str, &'static str)>,
    pub start_npus: bool,
    /// Whether the loader is asked to count objects.
    pub counts_leaks: bool,
    pub launch_with_arguments: Capability,
    pub copy_offload: Capability,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

impl Settings {
    pub fn apply(self) {
        for (name, value) in self.variables.iter().filter(|(name, _)| env::var_os(name).is_none()) {
            // SAFETY: the loader takes its switches in no other way. This happens once, at start-up, and
            // only when the user asks for such a switch, which the manual says must not meet a `getenv`.
            unsafe { env::set_var(name, value) };
        }
        SETTINGS.get_or_init(|| self);
    }

    pub(crate) fn get() -> &'static Self {
        SETTINGS.get_or_init(|| Self {
            variables: Vec::new(),
            start_npus: false,
            counts_leaks: false,
            launch_with_arguments: Ok(()),
            copy_offload: Ok(()),
        })
    }
}
