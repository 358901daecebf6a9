//! The wheel, and its Python package. `scripts/test-first-minute` tries it with dpnp.

use std::sync::LazyLock;

use crate::*;

/// A Python environment that has nothing but a wheel of the binaries under test.
pub fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let prefix = empty_folder("wheel");
        Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&prefix).succeed();
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "--python"]).arg(prefix.join("bin/python"));
        pip.args(["install", "--no-index", "--config-settings"]);
        pip.arg(format!("built={}", artifacts::cli().parent().unwrap().display()));
        pip.arg(toolchain::workspace()).succeed();
        prefix
    });
    &PREFIX
}

/// Runs a script that may call `start_sycl()`, which loads and starts the adapters as SYCL does.
pub fn python(script: &str) -> Command {
    let prelude = "
import ctypes, os, zeal
def start_sycl():
    ur, count = ctypes.CDLL('libur_loader.so.0'), ctypes.c_uint32()
    ur.urLoaderInit(0, None)
    ur.urAdapterGet(0, None, ctypes.byref(count))
";
    let mut command = bare(prefix().join("bin/python"));
    command.env("LD_LIBRARY_PATH", toolchain::runtime(Release::V2026_2).join("lib"));
    command.envs([NO_DRIVER, ("ZEAL_CPU_NOOP", "1"), ("UR_LOG_LEVEL_ZERO", "level:info")]);
    command.arg("-c").arg(prelude.to_owned() + script);
    command
}

#[test]
fn enable_does_what_run_does_and_can_be_repeated() {
    let script = "
zeal.enable(shuffle=3, leaks=True)
zeal.enable(profile=' Arc', stats=True, trace='a=\"b\".json')
start_sycl()
zeal.enable(profile=' Arc', stats=True, trace='a=\"b\".json')
assert 'ZEAL_CPU_SHUFFLE' not in os.environ and 'UR_L0_LEAKS_DEBUG' not in os.environ
assert os.path.exists('a=\"b\".json') and os.path.exists(zeal.__path__[0] + '/py.typed')
";
    let output = python(script).current_dir(empty_folder("enable")).succeed();
    assert_has(&output.stderr, &["found zeal CPU device (arc profile)", "statistics of process"]);
}

#[test]
fn enable_says_when_it_is_too_late_or_an_option_is_wrong() {
    python("zeal.enable(); start_sycl(); zeal.enable(stats=True)")
        .fail(1, &["AlreadyStartedError: SYCL has already started", "before importing dpnp"]);
    python("zeal.enable(device='tpu')").fail(1, &["zeal.Error", "expected auto, gpu or cpu"]);
}

#[test]
fn enable_uses_a_loader_that_needs_a_newer_cxx_library_only_while_it_can() {
    let loader = toolchain::loader(None);
    let script = "zeal.enable(); start_sycl(); print(os.environ['ZEL_LIBRARY_PATH'])";
    let run = |script: &str| {
        let output = python(script).env("CONDA_PREFIX", loader.parent().unwrap()).succeed();
        assert_has(&output.stderr, &["found zeal CPU device"]);
        output
    };
    assert_eq!(Path::new(run(script).stdout.trim_end()), loader);
    run(&format!("ctypes.CDLL('libstdc++.so.6'); {script}"));
}
