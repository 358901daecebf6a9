//! Flags and variables, as people type them.

use crate::*;

fn files_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_timeline_can_be_turned_off_or_on_with_a_word() {
    for (value, files) in [
        ("0", &[][..]),
        (" Off ", &[]),
        (" ", &[]),
        ("on", &["zeal-trace.json"]),
        (" a b.json ", &["a b.json"]),
        ("./off", &["off"]),
    ] {
        let folder = empty_folder("trace-variable");
        let mut command = zeal(WITH_TOOLS);
        command.args(["info", "--device", "cpu"]).env("ZEAL_CPU_NOOP", "1");
        command.env("ZEAL_TRACE", value).current_dir(&folder).succeed();
        assert_eq!(files_in(&folder), files, "ZEAL_TRACE={value:?}");

        let folder = empty_folder("trace-flag");
        zeal_run(WITH_TOOLS, &["--trace", value], "true").current_dir(&folder).succeed();
        assert_eq!(files_in(&folder), files, "--trace {value:?}");
    }
}

#[test]
fn flags_ignore_case_and_spaces() {
    assert_has(&bare(artifacts::cli()).args(["completions", "Bash"]).succeed().stdout, &["complete -F"]);
    let mut command = zeal(WITH_TOOLS);
    command.args(["env", "--device", " CPU ", "--shuffle", " 7 ", "--profile", "Arc ", "--log-api"]);
    let output = command.env("UR_L0_DEBUG", "0x2").env("ZEAL_LIBRARY_DIR", " ").succeed();
    assert_has(&output.stdout, &["SHUFFLE='7'", "PROFILE='arc'", "UR_L0_DEBUG='3'"]);
}

#[test]
fn a_refused_flag_says_what_was_expected() {
    for (flag, expected) in [
        ("--device", "expected auto, gpu or cpu"),
        ("--shuffle", "expected a whole number, 0 or more"),
        ("--profile", "expected battlemage, "),
    ] {
        zeal(WITH_TOOLS).args(["env", flag, "x"]).fail(2, &[flag, expected]);
    }
}

#[test]
fn the_flag_offers_the_cpu_devices_own_profiles() {
    let choices =
        |output: Output| output.stderr.split_once("expected ").unwrap().1.lines().next().unwrap().to_owned();
    let of_flag = choices(zeal(WITH_TOOLS).args(["info", "--profile", "x"]).finish());
    let mut info = zeal(WITH_TOOLS);
    info.args(["info", "--device", "cpu"]).envs([("ZEAL_CPU_PROFILE", "x"), ("ZEAL_CPU_NOOP", "1")]);
    assert_eq!(of_flag, choices(info.succeed()));

    assert_has(&info.args(["--profile", "max"]).succeed().stdout, &["(max profile)"]);
    zeal(WITH_TOOLS)
        .args(["run", "--device=gpu", "--profile=max", "true"])
        .fail(125, &["only the CPU device"]);
}
