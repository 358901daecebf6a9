//! `zeal info`: gathers one report, and prints it as JSON or as text.

pub mod adapter;
mod properties;
pub mod text;

use std::path::{Path, PathBuf};

use level_zero::{Driver, loader};
use serde_json::{Value, json};
use ur_layout::Release;

use crate::arguments::{Device, InfoRequest, Target};
use crate::console::print;
use crate::environment::{Environment, inherited};
use crate::error::{Error, Result};
use crate::installation::Installation;
use crate::plan;
use crate::runtime::Runtime;
use crate::search::Places;
use crate::stack::Stack;
use crate::visibility::{self, Candidate};
use adapter::Properties;

/// Prints as much as can be found out, even if there is then an error.
pub fn show(request: &InfoRequest) -> Result<()> {
    let mut report = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "ur_releases": Release::ALL.map(Release::name),
        "platforms": [],
    });
    let outcome = gather(request.target, &mut report);
    report["error"] = outcome.as_ref().err().map(Error::to_json).into();
    let output = if request.json { format!("{report:#}\n") } else { text::render(&report, request.verbose) };
    print(output.as_bytes()).and(outcome)
}

fn gather(target: Target, report: &mut Value) -> Result<()> {
    let places = Places::new(None);
    let runtime = places.runtime();
    report["sycl_runtime"] = runtime.as_ref().map(describe_runtime).into();
    let installation = Installation::find()?;
    let file = installation.adapter();
    report["adapter"] = json!({ "path": file.to_string_lossy() });

    let Stack { mut environment, device, no_gpu, no_loader } = Stack::new(&installation, &places, target)?;
    plan::choose_zeal(&mut environment, &installation, runtime.as_ref())?;
    report["no_gpu"] = no_gpu.as_ref().map(Error::to_json).into();
    stand_in_for_runtime(&mut environment, &places, device);
    environment.apply();

    // The adapter goes first, as it does in a program: it may set variables before Level Zero starts.
    let surveyed = adapter::survey(&file);
    // An adapter with no device gives no reason, so Level Zero is asked for it.
    let drivers = Driver::all();
    let version = loader::version().map(|version| version.to_string());
    let describe = |path: PathBuf| json!({ "path": path.to_string_lossy(), "version": version, "stand_in": no_loader.is_some() });
    report["loader"] = loader::path().map(describe).into();
    drivers.map_err(|cause| Error::new(cause, advice(device)))?;
    let adapter =
        surveyed.map_err(|cause| Error::new(format!("cannot use the adapter: {cause}"), advice(device)))?;
    if adapter.platforms.iter().all(|platform| platform.devices.is_empty()) {
        return Err(Error::new("the adapter found no device", advice(device)));
    }

    report["adapter"]["properties"] = adapter.properties.into();
    let library = runtime.as_ref().map(|runtime| runtime.library.as_path());
    report["platforms"] = describe_platforms(adapter.platforms, library);
    Ok(())
}

/// What a SYCL runtime in the process would have brought, or would have needed.
pub fn stand_in_for_runtime(environment: &mut Environment, places: &Places, device: Device) {
    if let Some(opencl) = places.opencl().filter(|_| device == Device::Cpu) {
        environment.set_default("OCL_ICD_FILENAMES", opencl);
    }
    // It describes the program's loader, and here this command is the loader.
    if inherited("ZEAL_UR_RELEASE").is_some() {
        environment.set("ZEAL_UR_RELEASE", "");
    }
}

fn advice(device: Device) -> &'static str {
    match device {
        Device::Cpu => {
            "The CPU device needs Intel's OpenCL CPU runtime (`pip install intel-opencl-rt`, or conda-forge's\n\
             intel-opencl-rt)."
        }
        _ => "Update the Level Zero loader and Intel's driver. UR_LOG_LEVEL_ZERO=level:debug shows more.",
    }
}

fn describe_runtime(runtime: &Runtime) -> Value {
    json!({
        "path": runtime.library.to_string_lossy(),
        "version": runtime.release,
        "ur_release": runtime.layout().map(Release::name),
        "too_old": runtime.too_old().as_ref().map(Error::to_json),
        "force_load": runtime.has_adapter_built_in(),
    })
}

fn describe_platforms(platforms: Vec<adapter::Platform>, runtime: Option<&Path>) -> Value {
    let mut indices = 0..;
    let describe = |adapter::Platform { properties: platform, devices }| {
        let devices = devices.into_iter().zip(&mut indices).map(|(device, index): (adapter::Device, _)| {
            json!({
                "index": index,
                "fast_paths": device.fast_paths.lines().map(fast_path).collect::<Value>(),
                "hidden_by": visibility::hidden_by(&candidate(index, &platform, &device.properties), runtime),
                "properties": device.properties,
            })
        });
        json!({ "devices": devices.collect::<Value>(), "properties": platform })
    };
    platforms.into_iter().map(describe).collect()
}

fn fast_path(line: &str) -> Value {
    let (name, reason) = line.split_once('\t').map_or((line, None), |(name, reason)| (name, Some(reason)));
    json!({ "name": name, "on": reason.is_none(), "reason": reason })
}

fn candidate<'a>(index: usize, platform: &'a Properties, device: &'a Properties) -> Candidate<'a> {
    let text = |properties: &'a Properties, name| properties[name].as_str().unwrap_or_default();
    Candidate {
        index,
        kind: text(device, "type"),
        vendor_id: device["vendor_id"].as_u64().unwrap_or_default(),
        name: text(device, "name"),
        driver_version: text(device, "driver_version"),
        platform_name: text(platform, "name"),
        platform_version: text(platform, "version"),
    }
}
