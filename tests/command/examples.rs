//! The programs in examples/.

use test_support::compile;

use crate::*;

pub fn example(name: &str) -> PathBuf {
    compile::sycl_program(
        WITH_TOOLS,
        &[&format!("examples/{name}.cpp")],
        &["-O1", "-Wall", "-Wextra", "-Werror"],
    )
}

fn assert_agrees_with_the_host(name: &str) {
    for options in [&[][..], &["--shuffle", "1"]] {
        let output = zeal_run(WITH_TOOLS, options, example(name)).succeed();
        assert_has(&output.stdout, &["(zeal ", "against the host: right"]);
    }
}

#[test]
fn conjugate_gradients_reach_the_hosts_answer() {
    assert_agrees_with_the_host("conjugate_gradient");
}

#[test]
fn the_demo_is_replayed_and_reaches_the_hosts_answer() {
    let mut command = installed(WITH_TOOLS);
    command.args(["compare", "--device", "cpu", "--runs", "2", "--json"]).arg(example("wave"));
    // The share must not depend on how busy the machine is.
    let report = json(&command.env("ZEAL_HOLD_US", "1000000").succeed());
    assert!(report["replay"]["share"].as_f64() > Some(0.5), "{report:#}");
    assert!(report["replay"]["not_replayed"][0]["reason"].is_string(), "{report:#}");
}

#[test]
fn a_replayed_and_updated_graph_reaches_the_hosts_answer() {
    assert_agrees_with_the_host("heat_graph");
}

#[test]
fn a_seed_shows_the_forgotten_dependency_in_the_same_way_each_time() {
    let run = |seed| zeal_run(WITH_TOOLS, &["--shuffle", seed], example("forgotten_dependency"));
    let wrong = run("1").fail(1, &[]).stdout;
    assert_has(&wrong, &["WRONG in rounds"]);
    for _ in 0..2 {
        assert_eq!(run("1").fail(1, &[]).stdout, wrong);
    }
    for seed in ["1", "2"] {
        assert_has(&run(seed).arg("--fixed").succeed().stdout, &["right in all"]);
    }
}
