//! llama.cpp's SYCL back end gives the tokens of its CPU back end.

use std::process::Command;

use test_support::{Output, Release, toolchain};

use crate::{on_cpu_device, succeed};

/// Enough for zeal to learn a token's launches, and then to replay them.
const TOKENS: &str = "8";

fn llama(weights: &str) -> Command {
    let mut command = on_cpu_device(Release::V2025_3, &["--stats"], &toolchain::llama_python(), "llama.py");
    command.arg(toolchain::model(weights)).args(["--tokens", TOKENS, "--flash-attention", "off"]);
    command
}

fn tokens(output: &Output) -> Vec<String> {
    let line = output.stdout.lines().last().unwrap_or_default();
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}\n{output}"))
}

/// Compares the back ends, once for each shuffle seed.
fn check(weights: &str, seeds: &[Option<&str>]) {
    let expected = tokens(&succeed(llama(weights).args(["--back-end", "cpu"])));
    assert_eq!(expected[0], " Paris", "the model was converted wrongly");
    for seed in seeds {
        let output = succeed(llama(weights).envs(seed.map(|seed| ("ZEAL_CPU_SHUFFLE", seed))));
        assert_eq!(tokens(&output), expected, "shuffle seed {seed:?}");
        assert!(output.stderr.contains("offloaded 31/31 layers"), "the device was not used\n{output}");
    }
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn quick_a_quantised_model_gives_the_same_tokens() {
    check("q4_0", &[None]);
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn a_quantised_model_gives_the_same_tokens_under_shuffling() {
    check("q4_0", &[Some("1")]);
}

#[test]
#[ignore = "installs packages: make test-clients"]
fn an_f16_model_gives_the_same_tokens_with_and_without_shuffling() {
    check("f16", &[None, Some("2")]);
}
