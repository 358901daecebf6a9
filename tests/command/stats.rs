//! What `--stats` says about replay, from an installed wheel.

use serde_json::{Value, json};

use crate::*;

/// The text and the JSON. Kernels do not execute, so that the device keeps up.
fn stats(obstacle: &str) -> (String, Value) {
    let file = empty_folder(&format!("stats-{obstacle}")).join("stats.json");
    let mut command = installed_run(WITH_TOOLS, &["--stats"], habits());
    command.envs([("ZEAL_CPU_NOOP", "1"), ("ZEAL_HOLD_US", "1000000"), ("ZEAL_SUBMIT", "auto")]);
    let text = command.env("ZEAL_STATS_JSON", &file).arg(obstacle).succeed().stderr;
    let json: Value = fs::read_to_string(file).unwrap().parse().unwrap();
    let others: u64 = json["not_replayed"].as_object().unwrap().values().filter_map(Value::as_u64).sum();
    assert_eq!(json["launches"], json["launches_replayed"].as_u64().unwrap() + others, "{text}");
    println!("{text}");
    (text, json)
}

#[test]
fn the_kernel_that_ends_runs_is_named_with_every_obstacle_and_no_remedy_that_would_leave_one() {
    let (text, json) = stats("two");
    assert_eq!(json["runs_ended_by"][0]["name"], "odd_one");
    assert_has(
        &text,
        &["runs were ended by", "odd_one", "  it is a cooperative launch\n", "  it can reach shared USM"],
    );
    assert_eq!(json["remedies"], json!([]));
}

#[test]
fn a_copy_is_blamed_and_not_its_neighbours_and_its_remedy_works() {
    let (text, json) = stats("pageable");
    assert_eq!(json["runs_ended_by"][0]["name"], "small copy");
    assert!(json["not_replayed"]["another command cut its run short"].as_u64() > Some(2000));
    let remedy = "allocate the host's side of small copies with malloc_host";
    assert_eq!(json["remedies"], json!([remedy]));
    assert_eq!(text.contains(&format!("Try: {remedy}")), json["limited_by"] != "device");
    assert!(!text.contains("too few"));

    let (text, json) = stats("pinned");
    assert!(json["launches_replayed"].as_u64() > Some(1200) && !text.contains("runs were ended by"));
}

#[test]
fn a_user_of_buffers_gets_replay_and_no_advice_about_the_runtimes_events() {
    let (_, json) = stats("buffer");
    assert!(json["launches_replayed"].as_u64() > Some(1200));
    assert!(!json["remedies"].to_string().contains("event") && json["runs_ended_by"] == json!([]));
}

#[test]
fn replayed_patched_and_recorded_are_told_apart() {
    let (text, json) = stats("numbered");
    let [replayed, patched, recorded] =
        ["replayed", "patched", "recorded"].map(|way| json[format!("launches_{way}")].as_u64().unwrap());
    assert!(replayed >= patched && patched > 0 && recorded > 0);
    assert_has(&text, &[&format!("({replayed} of 2400, {patched} of them patched)"), "in new lists"]);
}
