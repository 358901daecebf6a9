//! The SYCL runtime's two filters, which hide a device without a word.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::environment::{inherited, inherited_text};

pub const ALLOWLIST: &str = "SYCL_DEVICE_ALLOWLIST";
const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
const BACKEND: &str = "level_zero";

/// What the filters look at.
pub struct Candidate<'a> {
    /// Its place among all Level Zero devices.
    pub index: usize,
    pub kind: &'a str,
    pub vendor_id: u64,
    pub name: &'a str,
    pub driver_version: &'a str,
    pub platform_name: &'a str,
    pub platform_version: &'a str,
}

/// Says so if the selector leaves no Level Zero device, whatever the machine has.
pub fn hides_every_device() -> Option<String> {
    let selector = inherited_text(SELECTOR)?;
    let hidden = !selects(&selector, |_| true, |device| device == "*");
    hidden.then(|| format!("{SELECTOR}={selector:?} hides every Level Zero device"))
}

/// The settings that hide a device from programs that use the SYCL runtime `library`.
pub fn hidden_by(device: &Candidate, library: Option<&Path>) -> Vec<String> {
    let names = |term: &str| ["*", device.kind, &device.index.to_string()].contains(&term);
    // `0.1` asks for a part of device 0, and its negation leaves the rest.
    let names_a_part = |term: &str| names(term.split('.').next().unwrap_or(term));
    let selector = setting(SELECTOR, library).filter(|(selector, _)| !selects(selector, names_a_part, names));
    let allowlist = setting(ALLOWLIST, library).filter(|(list, _)| !allows(list, device));
    selector.into_iter().chain(allowlist).map(|(_, origin)| origin).collect()
}

/// A setting's value and where it comes from: the environment, or else the runtime's `sycl.conf`.
fn setting(name: &str, library: Option<&Path>) -> Option<(String, String)> {
    if let Some(value) = inherited_text(name) {
        return Some((value.clone(), format!("{name}={value:?}")));
    }
    let file = inherited("SYCL_CONFIG_FILE_NAME").map(PathBuf::from);
    let file = file.or_else(|| Some(library?.with_file_name("sycl.conf")))?;
    let text = String::from_utf8_lossy(&fs::read(&file).ok()?).into_owned();
    // The last line for a name counts, and a comment may follow its value.
    let value = text.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?;
    Some((value.split('#').next()?.trim().into(), format!("{name} in {file:?}")))
}

/// Reads `[!]BACKEND:DEVICE,…;…`. With only negative terms, everything else is selected.
fn selects(selector: &str, wanted: impl Fn(&str) -> bool, refused: impl Fn(&str) -> bool) -> bool {
    let selector = selector.to_lowercase();
    let terms = selector.split(';').filter_map(|term| term.split_once(':'));
    let (negative, positive): (Vec<_>, Vec<_>) = terms.partition(|(backend, _)| backend.starts_with('!'));
    let any = |terms: &[(&str, &str)], matches: &dyn Fn(&str) -> bool| {
        let ours =
            terms.iter().filter(|(backend, _)| ["*", BACKEND].contains(&backend.trim_start_matches('!')));
        ours.flat_map(|(_, devices)| devices.split(',')).any(matches)
    };
    (positive.is_empty() || any(&positive, &wanted)) && !any(&negative, &refused)
}

/// Reads `KEY:VALUE,…|…`, where a value in `{{ }}` is a regular expression and may hold either separator.
fn allows(list: &str, device: &Candidate) -> bool {
    let condition = Regex::new(r"(\w+):(?:\{\{(.*?)\}\}|([^,|]*))(,|\||$)").expect("the expression is valid");
    let mut entry_matches = true;
    for found in condition.captures_iter(list) {
        let value = found.get(2).or(found.get(3)).map_or("", |value| value.as_str());
        entry_matches &= satisfies(device, &found[1], value);
        if &found[4] != "," {
            if entry_matches {
                return true;
            }
            entry_matches = true;
        }
    }
    false
}

fn satisfies(device: &Candidate, key: &str, value: &str) -> bool {
    let fits = |text| Regex::new(&format!("^(?:{value})$")).is_ok_and(|pattern| pattern.is_match(text));
    match key {
        "BackendName" => ["*", BACKEND].contains(&value),
        "DeviceType" => ["*", device.kind].contains(&value),
        "DeviceVendorId" => value.eq_ignore_ascii_case(&format!("{:#x}", device.vendor_id)),
        "DeviceName" => fits(device.name),
        "DriverVersion" => fits(device.driver_version),
        "PlatformName" => fits(device.platform_name),
        "PlatformVersion" => fits(device.platform_version),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_sycl_reads_them() {
        let names = |term: &str| ["*", "gpu", "1"].contains(&term);
        for selector in
            ["*:*", "Level_Zero:GPU", "opencl:*;level_zero:0,1", "!opencl:*", "*:gpu;!level_zero:0"]
        {
            assert!(selects(selector, names, names), "{selector}");
        }
        for selector in ["opencl:*", "*:cpu", "level_zero:0", "!level_zero:*", "level_zero:*;!*:gpu"] {
            assert!(!selects(selector, names, names), "{selector}");
        }
    }

    #[test]
    fn an_allowlist_needs_one_entry_to_match_whole() {
        let device = Candidate {
            index: 0,
            kind: "cpu",
            vendor_id: 0x8086,
            name: "A device",
            driver_version: "1.14.5",
            platform_name: "A platform",
            platform_version: "1.15",
        };
        for list in [
            "BackendName:level_zero",
            "BackendName:opencl,DriverVersion:{{(1|2),.*}}|DeviceType:cpu,DeviceVendorId:0x8086",
            r"DriverVersion:{{2\..*|1\.\d{1,2}\..*}},DeviceName:{{A .*}}",
        ] {
            assert!(allows(list, &device), "{list}");
        }
        for list in ["BackendName:level_zero,DeviceType:gpu|BackendName:opencl", "PlatformName:{{platform}}"]
        {
            assert!(!allows(list, &device), "{list}");
        }
    }
}
