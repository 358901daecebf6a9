//! JAX gives NumPy's answers on the CPU device, and gives a GPU the same kernels as under Intel's adapter.

use std::process::Command;

use serde_json::{Value, json};
use test_support::{Output, Release, toolchain};

use crate::{on_cpu_device, on_intels_driver, same_dispatches, succeed};

/// The least share of launches that zeal replays on Intel's driver.
/// The first and the last launch between two waits go directly, and a training step has only twelve.
const TRAINING_REPLAYED: f64 = 0.75;
const LOOP_REPLAYED: f64 = 0.9;

const SCRIPT: &str = "jax_checks.py";

/// Gives the script's checks. JAX falls back to its CPU back end if it cannot use the device.
#[track_caller]
fn checks(output: &Output) -> Value {
    let line = output.stdout.lines().last().unwrap_or_default();
    let report: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}\n{output}"));
    assert_eq!(report["platform"], "gpu", "{output}");
    report["checks"].clone()
}

/// Gives the share of launches that zeal replayed.
fn agrees_with_intels_adapter(check: &str, steps: usize, least_kernels_a_step: usize) -> f64 {
    let command = |adapter| -> Command {
        let mut jax = on_intels_driver(Release::V2025_3, adapter, &toolchain::jax_python(), SCRIPT);
        jax.args([check, "--steps", &steps.to_string()]).env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
        jax
    };
    let (kernels, replayed) = same_dispatches(command);
    assert!(kernels >= steps * least_kernels_a_step, "{kernels} kernels");
    replayed
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn sums_training_and_a_loop_give_numpys_answers_shuffled_or_not() {
    for options in [&[][..], &["--shuffle", "1"]] {
        let mut jax = on_cpu_device(Release::V2025_3, options, &toolchain::jax_python(), SCRIPT);
        // oneDNN refuses the CPU device, and XLA destroys its modules before their kernels.
        jax.args(["sums", "training", "loop", "--no-onednn"]).env("ZEAL_CPU_ALLOW", "destroyed-too-early");
        assert_eq!(checks(&succeed(&mut jax)), json!({ "sums": true, "training": true, "loop": true }));
    }
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn training_gives_the_gpu_the_same_kernels_as_with_intels_adapter() {
    let replayed = agrees_with_intels_adapter("training", 300, 5);
    assert!(replayed >= TRAINING_REPLAYED, "{replayed}");
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn a_loop_gives_the_gpu_the_same_kernels_as_with_intels_adapter() {
    let replayed = agrees_with_intels_adapter("loop", 50, 300);
    assert!(replayed >= LOOP_REPLAYED, "{replayed}");
}
