//! The `ZEAL_CPU_*` variables, read once.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::profile::{self, Profile};

/// As many as the largest machines hold, and few enough for a `u32` mask.
const MAX_DEVICES: u32 = 16;

pub static CONFIG: LazyLock<Config> = LazyLock::new(Config::from_environment);

pub struct Config {
    pub profile: &'static Profile,
    pub devices: u32,
    pub peer_access: bool,
    pub shuffle: Option<u64>,
    /// Kernels, copies and fills are counted but not executed.
    pub noop: bool,
    /// Bytes of memory on each device.
    pub memory: u64,
    /// How many seconds of device time are left before the low 32 bits of its clock wrap.
    pub clock_wrap: Option<f64>,
    /// Multiplies the frequency of the device's clock.
    pub clock_rate: u64,
    /// Where compiled programs are kept between runs.
    pub cache: Option<PathBuf>,
    /// Functions and extensions that the driver pretends not to have.
    hidden: Vec<String>,
}

impl Config {
    fn from_environment() -> Self {
        let profile = read("ZEAL_CPU_PROFILE", profile::named).unwrap_or(&profile::BATTLEMAGE);
        let between = |text: &str, most| text.parse().ok().filter(|n| (1..=most).contains(n));
        let names = |text: &str| Some(text.split(',').map(|name| name.trim().to_owned()).collect());
        Self {
            profile,
            devices: read("ZEAL_CPU_DEVICES", |text| between(text, MAX_DEVICES)).unwrap_or(1),
            peer_access: read("ZEAL_CPU_PEER", switch).unwrap_or(true),
            shuffle: read("ZEAL_CPU_SHUFFLE", |text| text.parse().ok()),
            noop: read("ZEAL_CPU_NOOP", switch).unwrap_or(false),
            memory: read("ZEAL_CPU_MEMORY", bytes).unwrap_or(profile.memory),
            clock_wrap: read("ZEAL_CPU_CLOCK_WRAP", |text| text.parse().ok().filter(|s| *s >= 0.0)),
            // At 10,000 times 19.2 MHz, 32 bits wrap every 22 ms: any faster would measure nothing.
            clock_rate: read("ZEAL_CPU_CLOCK_RATE", |text| between(text, 10_000)).map_or(1, u64::from),
            cache: std::env::var_os("ZEAL_CPU_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from),
            hidden: read("ZEAL_CPU_HIDE", names).unwrap_or_default(),
        }
    }

    pub fn hides(&self, name: &str) -> bool {
        self.hidden.iter().any(|hidden| hidden == name)
    }
}

fn read<T>(name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let value = std::env::var_os(name)?;
    let text = value.to_string_lossy();
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    parse(text).or_else(|| {
        crate::say(format_args!("cannot read {name}={text:?}; using the default"));
        None
    })
}

fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

fn bytes(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_a_unit() {
        assert_eq!(bytes("4096"), Some(4096));
        assert_eq!(bytes("64M"), Some(64 << 20));
        assert_eq!(bytes("2 GiB"), Some(2 << 30));
        for bad in ["M", "1T", "-1", "99999999999999G"] {
            assert_eq!(bytes(bad), None, "{bad}");
        }
    }
}
