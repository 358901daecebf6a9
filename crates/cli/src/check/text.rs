//! The report as it is pasted.

use serde_json::Value;

use super::launch::KINDS;
use super::wait::KERNEL_TIME;
use crate::info::text::{items, plain};

pub fn render(report: &Value) -> String {
    let mut lines = vec![format!("zeal {} check", plain(&report["version"]))];
    let mut row = |label: &str, value: &Value, otherwise: &str| {
        let text = Some(plain(value)).filter(|text| !value.is_null() && !text.is_empty());
        lines.push(format!("  {label:<19}{}", text.as_deref().unwrap_or(otherwise)));
    };
    row("Device", &report["device"]["name"], "unknown");
    row("Driver", &report["device"]["driver_version"], "unknown");
    row("Level Zero loader", &report["device"]["loader_version"], "none");
    row("SYCL runtime", &report["sycl_runtime"], "none found");
    row("Linux", &report["linux"], "unknown");
    row("Fast paths off", &report["device"]["fast_paths_off"], "none");
    row("Settings", &report["settings"], "none");

    lines.push(String::new());
    for check in items(&report["checks"]) {
        let result = if check["result"] == "failed" { "FAILED".into() } else { plain(&check["result"]) };
        let detail = check["detail"].as_str().map(|detail| format!(": {detail}")).unwrap_or_default();
        lines.push(format!("  {result:<10}{}{detail}", plain(&check["name"])));
    }

    let launch = &report["launch_microseconds"];
    lines.push(format!("\n  {:<19}{:>10}{:>12}", "One launch", "zeal", "Intel's v2"));
    for kind in KINDS {
        let [zeal, intel] = ["zeal", "intel"].map(|side| launch[side][kind].as_f64());
        let show = |time: Option<f64>| time.map_or("-".into(), |time| format!("{time:.2} µs"));
        let ratio = zeal.zip(intel).map(|(zeal, intel)| format!("  {:.2} of Intel's", zeal / intel));
        lines.push(format!("  {kind:<19}{:>10}{:>12}{}", show(zeal), show(intel), ratio.unwrap_or_default()));
    }
    let wait = &report["wait"];
    lines.push(format!("\n  A wait of {} ms", KERNEL_TIME.as_millis()));
    let mut figures = |label: &str, show: &dyn Fn(&Value) -> Option<String>| {
        let [zeal, intel] = ["zeal", "intel"].map(|side| show(&wait[side]).unwrap_or("-".into()));
        lines.push(format!("  {label:<19}{zeal:>10}{intel:>12}"));
    };
    figures("use of a core", &|side| Some(format!("{:.0}%", 100.0 * side["cpu_share"].as_f64()?)));
    figures("ends late by", &|side| {
        let (late, spread) =
            (side["late_microseconds"].as_f64()?, side["late_spread_microseconds"].as_f64()?);
        Some(if side["is_noisy"] == true {
            "too noisy".into()
        } else {
            format!("{late:.0}±{spread:.0} µs")
        })
    });
    let on_the_clock = wait["clock_late_microseconds"].as_f64().unwrap_or_default();
    lines.push(format!("  {:<19}{:>10}", "with no device", format!("{on_the_clock:.0} µs")));
    for (side, name) in [("zeal", "zeal"), ("intel", "Intel's adapter")] {
        let cause = launch[side]["error"].as_str().or(wait[side]["error"].as_str());
        lines.extend(cause.map(|cause| format!("  {name} was not measured: {cause}")));
    }
    if report["device"]["is_cpu_device"] == true {
        lines.push("\nThis is the CPU device, so it tells nothing about a GPU.".into());
    }
    lines.push(format!(
        "\n{}\n",
        if report["passed"] == true { "No check failed." } else { "Some checks FAILED." }
    ));
    lines.join("\n")
}
