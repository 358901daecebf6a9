//! The report as people read it.

use serde_json::Value;

/// The column of values in the summary, and in the lists of every property.
const SUMMARY_WIDTH: usize = 20;
const PROPERTY_WIDTH: usize = 56;

pub fn render(report: &Value, verbose: bool) -> String {
    let mut page = Page { lines: vec![format!("zeal {}", plain(&report["version"]))], verbose };
    page.stack(report);
    for platform in items(&report["platforms"]) {
        page.lines.push(format!("\nPlatform: {}", plain(&platform["properties"]["name"])));
        page.row(1, "Level Zero API", &plain(&platform["properties"]["version"]));
        page.properties(1, platform);
        items(&platform["devices"]).for_each(|device| page.device(device));
    }
    page.lines.join("\n") + "\n"
}

struct Page {
    lines: Vec<String>,
    verbose: bool,
}

impl Page {
    fn stack(&mut self, report: &Value) {
        if let Some(adapter) = present(&report["adapter"]) {
            self.row(1, "Adapter", &plain(&adapter["path"]));
            self.properties(2, adapter);
        }
        self.row(1, "UR releases", &plain(&report["ur_releases"]));
        match present(&report["sycl_runtime"]) {
            Some(runtime) => {
                self.row(1, "SYCL runtime", &located(runtime));
                let unknown = match present(&runtime["too_old"]) {
                    Some(error) => format!("not one that zeal serves\n{}", plain(&error["advice"])),
                    None => "unknown; zeal serves it if its dispatch table is that of a known one".into(),
                };
                self.row(1, "Its UR release", runtime["ur_release"].as_str().unwrap_or(&unknown));
                if runtime["force_load"] == true {
                    self.row(
                        1,
                        "Its adapters",
                        "built in, so zeal is force-loaded, which turns them all off",
                    );
                }
            }
            None => self.row(1, "SYCL runtime", "none found here; each program brings its own"),
        }
        if let Some(loader) = present(&report["loader"]) {
            let stand_in = "none is usable, so the CPU device uses its own";
            let text = if loader["stand_in"] == true { stand_in.into() } else { located(loader) };
            self.row(1, "Level Zero loader", &text);
        }
        if let Some(no_gpu) = present(&report["no_gpu"]) {
            let cause = plain(&no_gpu["advice"]);
            self.row(1, "GPU", &format!("{}\n{cause}", plain(&no_gpu["problem"])));
        }
    }

    fn device(&mut self, device: &Value) {
        let property = |name: &str| plain(&device["properties"][name]);
        self.lines.push(format!("\n  [level_zero:{}] {}", device["index"], property("name")));
        self.row(2, "Type", &property("type"));
        self.row(2, "Driver version", &property("driver_version"));
        self.row(2, "Compute units", &property("max_compute_units"));
        if let Some(bytes) = device["properties"]["global_mem_size"].as_f64() {
            self.row(2, "Memory", &format!("{:.1} GiB", bytes / f64::from(1 << 30)));
        }
        let paths = items(&device["fast_paths"]).map(|path| match path["reason"].as_str() {
            None => format!("on   {}", plain(&path["name"])),
            Some(reason) => format!("off  {}: {reason}", plain(&path["name"])),
        });
        self.row(2, "Fast paths", &paths.collect::<Vec<_>>().join("\n"));
        items(&device["hidden_by"])
            .for_each(|cause| self.row(2, "HIDDEN from SYCL", &format!("by {}", plain(cause))));
        self.properties(2, device);
    }

    fn properties(&mut self, depth: usize, owner: &Value) {
        for (name, value) in owner["properties"].as_object().filter(|_| self.verbose).into_iter().flatten() {
            self.aligned(depth, PROPERTY_WIDTH, name, &plain(value));
        }
    }

    fn row(&mut self, depth: usize, label: &str, value: &str) {
        self.aligned(depth, SUMMARY_WIDTH, label, value);
    }

    fn aligned(&mut self, depth: usize, width: usize, label: &str, value: &str) {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        for (label, line) in labels.zip(value.split('\n')) {
            self.lines.push(format!("{}{label:width$}{line}", "  ".repeat(depth)).trim_end().into());
        }
    }
}

fn present(value: &Value) -> Option<&Value> {
    Some(value).filter(|value| !value.is_null())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn located(library: &Value) -> String {
    format!("{} at {}", library["version"].as_str().unwrap_or("unknown version"), plain(&library["path"]))
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => "unsupported".into(),
        Value::String(text) => text.clone(),
        Value::Array(list) => list.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
