//! llama.cpp's SYCL back end gives the tokens of its CPU back end, and gives a GPU the same kernels as under
//! Intel's adapter.

use std::process::Command;

use test_support::{Output, Release, toolchain};

use crate::{on_cpu_device, on_intels_driver, same_dispatches, succeed, succeed_replaying};

/// The least share of launches that zeal replays, in nine tokens on the CPU device and in 300 on Intel's driver.
const REPLAYED_OF_NINE: f64 = 0.25;
const REPLAYED_OF_300: f64 = 0.95;

/// What follows the script's prompt. Nine tokens are enough for zeal to learn their launches and replay them.
const CONTINUATION: &str = " 5, 6, 7,";

/// On the CPU device the program has some shared USM, which rules out replay on a discrete GPU's profile.
const REPLAYING: (&str, &str) = ("ZEAL_CPU_PROFILE", "integrated");
/// With neither flash attention nor oneDNN, which refuses the CPU device, llama.cpp multiplies a batch of queries
/// by the wrong strides. A batch of one has none to get wrong.
const PLAIN_ATTENTION: [&str; 4] = ["--flash-attention", "off", "--batch", "1"];

fn llama(weights: &str, options: &[&str]) -> Command {
    let mut command = on_cpu_device(Release::V2025_3, &[], &toolchain::llama_python(), "llama.py");
    command.arg(toolchain::model(weights)).args(options);
    command
}

fn tokens(output: &Output) -> Vec<String> {
    let line = output.stdout.lines().last().unwrap_or_default();
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}\n{output}"))
}

/// Runs the SYCL back end, and gives its tokens and the share of its launches that zeal replayed.
fn generate(command: &mut Command) -> (Vec<String>, f64) {
    let (output, replayed) = succeed_replaying(command);
    assert!(output.stderr.contains("offloaded 31/31 layers"), "the device was not used\n{output}");
    (tokens(&output), replayed)
}

fn on_cpu_back_end(weights: &str, options: &[&str]) -> Vec<String> {
    let expected = tokens(&succeed(llama(weights, options).args(["--back-end", "cpu"])));
    assert_eq!(expected.concat(), CONTINUATION, "the model was converted wrongly");
    expected
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn quick_an_f16_model_gives_the_same_tokens_while_its_launches_are_replayed() {
    let (tokens, replayed) = generate(llama("f16", &PLAIN_ATTENTION).envs([REPLAYING]));
    assert_eq!(tokens, on_cpu_back_end("f16", &PLAIN_ATTENTION));
    assert!(replayed >= REPLAYED_OF_NINE, "{replayed}");
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn an_f16_model_gives_the_same_tokens_with_flash_attention_shuffled_or_not() {
    let expected = on_cpu_back_end("f16", &[]);
    assert_eq!(generate(&mut llama("f16", &[])).0, expected);
    assert_eq!(generate(llama("f16", &[]).env("ZEAL_CPU_SHUFFLE", "2").envs([REPLAYING])).0, expected);
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn three_hundred_tokens_give_the_gpu_the_same_kernels_as_with_intels_adapter() {
    let (kernels, replayed) = same_dispatches(|adapter| {
        let mut llama = on_intels_driver(Release::V2025_3, adapter, &toolchain::llama_python(), "llama.py");
        llama.arg(toolchain::model("q4_0")).args(["--tokens", "300"]);
        // The log cannot tell when an asynchronous free happens. Only the reordering of weights makes any.
        llama.env("GGML_SYCL_USE_ASYNC_MEM_OP", "0");
        llama
    });
    assert!(kernels > 300 * 300, "{kernels} kernels");
    assert!(replayed >= REPLAYED_OF_300, "{replayed}");
}
