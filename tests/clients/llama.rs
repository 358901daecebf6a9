//! llama.cpp's SYCL back end gives the tokens of its CPU back end, and its launches are replayed.

use std::fs;
use std::process::Command;

use serde_json::Value;
use test_support::{Adapter, Output, Release, artifacts, toolchain};

use crate::{on_cpu_device, on_intels_driver, succeed};

/// What follows the script's prompt. Nine tokens are enough for zeal to learn their launches and replay them.
const CONTINUATION: &str = " 5, 6, 7,";
/// On a busy machine the usual bound would cut runs short, and decide how much is replayed.
const PATIENT: (&str, &str) = ("ZEAL_HOLD_US", "1000000");

/// On the CPU device the program has some shared USM, which rules out replay on a discrete GPU's profile.
const REPLAYING: [(&str, &str); 2] = [PATIENT, ("ZEAL_CPU_PROFILE", "integrated")];

fn llama(weights: &str, flash_attention: &str) -> Command {
    let mut command = on_cpu_device(Release::V2025_3, &[], &toolchain::llama_python(), "llama.py");
    command.arg(toolchain::model(weights)).args(["--flash-attention", flash_attention]);
    command
}

fn tokens(output: &Output) -> Vec<String> {
    let line = output.stdout.lines().last().unwrap_or_default();
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}\n{output}"))
}

/// Runs the SYCL back end, and gives its tokens and the share of its launches that zeal replayed.
fn generate(command: &mut Command) -> (Vec<String>, f64) {
    let test = std::thread::current().name().expect("a test's thread has its name").replace("::", "-");
    let file = artifacts::empty_scratch(&test).join("stats.json");
    let output = succeed(command.env("ZEAL_SUBMIT", "auto").env("ZEAL_STATS_JSON", &file));
    assert!(output.stderr.contains("offloaded 31/31 layers"), "the device was not used\n{output}");
    let stats: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let count = |name: &str| stats[name].as_f64().unwrap();
    (tokens(&output), count("launches_replayed") / count("launches"))
}

fn on_cpu_back_end(weights: &str, flash_attention: &str) -> Vec<String> {
    let expected = tokens(&succeed(llama(weights, flash_attention).args(["--back-end", "cpu"])));
    assert_eq!(expected.concat(), CONTINUATION, "the model was converted wrongly");
    expected
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn quick_a_quantised_model_gives_the_same_tokens_while_its_launches_are_replayed() {
    let (tokens, replayed) = generate(llama("q4_0", "off").envs(REPLAYING));
    assert_eq!(tokens, on_cpu_back_end("q4_0", "off"));
    assert!(replayed > 0.25, "{replayed}");
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn a_quantised_model_gives_the_same_tokens_under_shuffling() {
    let (tokens, _) = generate(llama("q4_0", "off").env("ZEAL_CPU_SHUFFLE", "1").envs(REPLAYING));
    assert_eq!(tokens, on_cpu_back_end("q4_0", "off"));
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn an_f16_model_gives_the_same_tokens_with_flash_attention_shuffled_or_not() {
    let expected = on_cpu_back_end("f16", "on");
    assert_eq!(generate(&mut llama("f16", "on")).0, expected);
    assert_eq!(generate(llama("f16", "on").env("ZEAL_CPU_SHUFFLE", "2").envs(REPLAYING)).0, expected);
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn nineteen_launches_in_twenty_are_replayed_on_intels_driver() {
    let mut llama = on_intels_driver(Release::V2025_3, Adapter::Zeal, &toolchain::llama_python(), "llama.py");
    let (_, replayed) =
        generate(llama.arg(toolchain::model("q4_0")).args(["--tokens", "300"]).envs([PATIENT]));
    assert!(replayed >= 0.95, "{replayed}");
}
