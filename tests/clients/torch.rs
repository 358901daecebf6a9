//! The benchmark's models of PyTorch give a GPU the same kernels as under Intel's adapter.

use test_support::{Bed, Release, Setup, compile, toolchain};

use crate::same_dispatches;

const STEPS: usize = 100;
const LAUNCHES_A_STEP: usize = 288;
/// The least share of launches that zeal replays.
const REPLAYED: f64 = 0.9;

fn agrees_with_intels_adapter(model: &str) {
    let program = compile::onednn_program(&["tests/clients/torch.cpp"], &["-O2", "-Wall", "-Werror"]);
    let (kernels, replayed) = same_dispatches(|adapter| {
        let (release, more_libraries) = (Release::V2025_3, vec![toolchain::onednn().join("lib")]);
        let setup =
            Setup { bed: Bed::Intel, release, adapter, search: false, more_libraries, ..Setup::current() };
        let mut command = setup.command_under(&[], &program);
        command.args([model, &STEPS.to_string()]);
        command
    });
    assert!(kernels >= STEPS * LAUNCHES_A_STEP, "{kernels} kernels");
    assert!(replayed >= REPLAYED, "{replayed}");
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn eager_operations_with_onednn_give_the_gpu_the_same_kernels_as_with_intels_adapter() {
    agrees_with_intels_adapter("torch_eager");
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn compiled_operations_give_the_gpu_the_same_kernels_as_with_intels_adapter() {
    agrees_with_intels_adapter("torch_compile");
}
