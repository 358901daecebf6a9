//! `zeal info`.

use serde_json::{Value, json};

use crate::*;

fn info(release: Release) -> Command {
    let mut command = zeal(release);
    command.args(["info", "--device", "cpu"]);
    command
}

fn report(command: &mut Command) -> Value {
    serde_json::from_str(&command.arg("--json").succeed().stdout).unwrap()
}

#[test]
fn it_needs_no_sycl_runtime() {
    let mut command = bare(artifacts::cli());
    command.env("ZEL_LIBRARY_PATH", toolchain::loader(None)).env("OCL_ICD_FILENAMES", toolchain::opencl());
    let summary = command.envs([NO_DRIVER]).arg("info").succeed().stdout;
    let words =
        ["none found here", "1.33.1 at", "no Intel GPU", "V2 (zeal ", "[level_zero:0]", "on   copy offload"];
    assert_has(&summary, &words);
    assert!(!summary.contains("sub_group_sizes_intel"));
    assert_has(&command.arg("--verbose").succeed().stdout, &["sub_group_sizes_intel", "vendor_name"]);
}

#[test]
fn json_has_each_device_with_typed_properties() {
    let report = report(info(WITH_TOOLS).env("ZEAL_CPU_DEVICES", "2").env("ZEAL_UR_RELEASE", "2025.3"));
    let [first, second] = &report["platforms"][0]["devices"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    let properties = &first["properties"];
    let expected =
        json!({ "type": "gpu", "vendor_id": 0x8086, "available": true, "max_work_item_dimensions": 3 });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&properties[name], value, "{name}");
    }
    assert_eq!(properties["max_work_item_sizes"].as_array().unwrap().len(), 3);
    assert!(properties["name"].as_str().unwrap().contains("CPU"));
    assert_ne!(properties["uuid"], second["properties"]["uuid"]);
    assert_eq!((&second["index"], &report["error"]), (&json!(1), &Value::Null));
}

#[test]
fn it_names_the_runtimes_release() {
    for &release in Release::ALL {
        assert_eq!(
            report(info(release).env("ZEAL_CPU_NOOP", "1"))["sycl_runtime"]["ur_release"],
            release.name()
        );
    }
}

#[test]
fn it_says_why_a_fast_path_is_off() {
    let output = info(WITH_TOOLS).env("ZEAL_CPU_PROFILE", "old").succeed();
    assert_has(
        &output.stdout,
        &["off  counter-based events: the driver", "off  launch with arguments: the driver"],
    );
    let output = info(WITH_TOOLS).env("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD", "1").succeed();
    assert_has(&output.stdout, &["off  copy offload: UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD"]);
}

#[test]
fn it_says_what_is_missing() {
    let mut no_loader = info(WITH_TOOLS);
    no_loader
        .env("ZEL_LIBRARY_PATH", "/no/such/folder")
        .fail(1, &["no Level Zero loader", "libze_loader.so.1"]);

    let mut no_driver = zeal(WITH_TOOLS);
    let output = no_driver
        .envs([NO_DRIVER])
        .args(["info", "--device", "gpu", "--json"])
        .fail(1, &["no Level Zero driver"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_has(report["error"]["problem"].as_str().unwrap(), &["no Intel GPU"]);
}

#[test]
fn it_blames_a_setting_exactly_when_sycl_ls_loses_the_device() {
    let folder = empty_folder("configuration");
    let [cpus, gpus] = ["cpus.conf", "gpus.conf"].map(|name| folder.join(name));
    let list = |kind| format!("SYCL_DEVICE_ALLOWLIST=DeviceType:{kind}");
    fs::write(&cpus, [b"# Latin-1: caf\xe9\n", list("cpu\n").as_bytes()].concat()).unwrap();
    fs::write(&gpus, list("cpu\r\n") + &list("gpu # after all")).unwrap();
    for (name, value, blamed) in [
        ("ONEAPI_DEVICE_SELECTOR", "level_zero:gpu", None),
        ("ONEAPI_DEVICE_SELECTOR", "!opencl:*", None),
        ("ONEAPI_DEVICE_SELECTOR", "level_zero:1", Some("ONEAPI_DEVICE_SELECTOR")),
        ("ONEAPI_DEVICE_SELECTOR", "*:*;!*:gpu", Some("ONEAPI_DEVICE_SELECTOR")),
        ("SYCL_DEVICE_ALLOWLIST", "PlatformName:{{.*zeal.*}}", None),
        ("SYCL_DEVICE_ALLOWLIST", "DeviceVendorId:0x10de", Some("SYCL_DEVICE_ALLOWLIST")),
        ("SYCL_CONFIG_FILE_NAME", cpus.to_str().unwrap(), Some("cpus.conf")),
        ("SYCL_CONFIG_FILE_NAME", gpus.to_str().unwrap(), None),
    ] {
        let settings = [(name, value), ("ZEAL_CPU_NOOP", "1")];
        let listed =
            zeal_run(WITH_TOOLS, &[], tool("sycl-ls")).envs(settings).finish().stdout.contains("(zeal ");
        assert_eq!(listed, blamed.is_none(), "{name}={value}");
        let summary = info(WITH_TOOLS).envs(settings).succeed().stdout;
        let hidden = summary.lines().find(|line| line.contains("HIDDEN"));
        assert_eq!(hidden.is_some(), blamed.is_some(), "{name}={value}\n{summary}");
        assert_has(hidden.unwrap_or_default(), blamed.as_slice());
    }
}
