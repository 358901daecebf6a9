//! `zeal run` and `zeal env`.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;

use crate::*;

const EVERY_SWITCH: &[&str] = &["--shuffle", "7", "--validate", "--leaks", "--log-api", "--stats"];

fn shell(script: &str) -> Command {
    let mut command = toolchain::command(WITH_TOOLS, "sh");
    command.args(["-c", script]).env("ZEAL", artifacts::cli());
    command
}

/// Reads the output of `env -0`, less what a shell sets for itself and what differs in each run.
fn variables(command: &mut Command) -> BTreeMap<String, String> {
    let output = command.succeed();
    let pairs = output.stdout.split('\0').filter_map(|pair| pair.split_once('='));
    pairs
        .filter(|(name, _)| !["_", "SHLVL", "ZEAL_WATCHER"].contains(name))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// What the command said before it started a silent program that is not SYCL.
fn before_the_program(output: &Output) -> &str {
    output.stderr.split_once("zeal: nothing ran on zeal").unwrap().0
}

#[test]
fn the_program_keeps_its_arguments_streams_and_status() {
    let inner = r#"cat; printf '[%s]' "$@"; echo oops >&2; exit 42"#;
    let script = r#"echo input | "$ZEAL" run --device cpu sh -c "$INNER" sh --stats '' 'a b' -- --help"#;
    let output = shell(script).env("INNER", inner).fail(42, &[]);
    assert_eq!(output.stdout, "input\n[--stats][][a b][--][--help]");
    assert!(output.stderr.starts_with("oops\nzeal: nothing ran on zeal"), "{output}");
}

#[test]
fn the_program_keeps_its_signals_and_descriptors() {
    let killed = zeal_run(WITH_TOOLS, &[], "sh").args(["-c", "kill -TERM $$"]).finish();
    assert_eq!(killed.status.signal(), Some(libc::SIGTERM));

    let report = "sh -c 'grep -E \"^Sig(Ign|Blk)\" /proc/self/status; ls /proc/$$/fd'";
    for setting in ["", "trap '' PIPE HUP; exec 0<&- 7</dev/null;"] {
        let plain = shell(&format!("{setting} {report}")).succeed();
        let under_zeal = shell(&format!("{setting} \"$ZEAL\" run -- {report}")).succeed();
        assert_eq!(under_zeal.stdout, plain.stdout);
    }
}

#[test]
fn a_program_that_cannot_start_gives_the_shells_statuses() {
    let folder = empty_folder("cannot-start");
    fs::write(folder.join("notes"), "").unwrap();
    let run = |program| {
        let mut command = zeal_run(WITH_TOOLS, &[], program);
        command.current_dir(&folder);
        command
    };
    run("no-such-program").fail(127, &["cannot find the program \"no-such-program\""]);
    run("notes").fail(127, &["not on PATH", "\"./notes\""]);
    run("./notes").fail(126, &["cannot run", "chmod +x"]);
}

#[test]
fn wrong_options_are_refused() {
    for arguments in
        [&["run"][..], &["run", "--shuffle", "x", "true"], &["run", "--sats", "true"], &["env", "x"]]
    {
        zeal(WITH_TOOLS).args(arguments).fail(2, &["--help"]);
    }
    zeal(WITH_TOOLS)
        .args(["run", "--device", "gpu", "--shuffle", "1", "true"])
        .fail(125, &["cannot shuffle"]);
}

#[test]
fn with_no_gpu_auto_says_so_in_one_line_and_gpu_fails() {
    let output = zeal(WITH_TOOLS).envs([NO_DRIVER]).args(["run", "--leaks", "--", "true"]).succeed();
    assert_eq!((output.stdout.len(), before_the_program(&output).lines().count()), (0, 1), "{output}");
    assert_has(&output.stderr, &["no Intel GPU", "CPU device"]);

    let mut gpu = zeal(WITH_TOOLS);
    gpu.envs([NO_DRIVER]).args(["run", "--device", "gpu", "--", "true"]);
    gpu.fail(125, &["no Intel GPU", "no Level Zero driver", "--device cpu"]);
}

#[test]
fn auto_takes_a_driver_that_has_an_intel_gpu() {
    // Under another name, the CPU device is just a driver that reports one.
    let driver = empty_folder("gpu").join("libze_gpu.so");
    std::os::unix::fs::symlink(artifacts::cpu_device(), &driver).unwrap();
    let mut command = zeal(WITH_TOOLS);
    command.env(NO_DRIVER.0, &driver).env("ZEAL_CPU_NOOP", "1").args(["run", "printenv", NO_DRIVER.0]);
    let output = command.succeed();
    assert_eq!((output.stdout.trim_end(), before_the_program(&output)), (driver.to_str().unwrap(), ""));
}

#[test]
fn env_does_what_run_does_however_often_it_is_applied() {
    let folder = empty_folder("env");
    let options = format!("{} --trace \"$FILE\"", EVERY_SWITCH.join(" "));
    let under = |script: String| {
        variables(shell(&script).current_dir(&folder).env("FILE", "it's a \"$(trace)\"\n`file`.json"))
    };
    let run = under(format!("\"$ZEAL\" run {options} -- env -0"));
    let apply = format!("eval \"$(\"$ZEAL\" env {options})\"");
    assert_eq!(under(format!("{apply}; env -0")), run);
    assert_eq!(under(format!("{apply}; {apply}; env -0")), run);
    assert_eq!(Path::new(&run["ZEAL_TRACE"]), folder.join(&run["FILE"]));
    let switches = ["ZEAL_CPU_SHUFFLE", "UR_L0_DEBUG", "UR_L0_LEAKS_DEBUG", "ZEAL_STATS"];
    assert_eq!(switches.map(|name| &run[name]), ["7", "3", "1", "1"]);
    assert_eq!(run["ZEAL_SUBMIT"], "direct", "a seed has to repeat its order");
}

#[test]
fn the_users_own_settings_are_kept() {
    let mut command = zeal_run(WITH_TOOLS, &["--log-api"], "env");
    command.arg("-0").envs([
        ("ZEL_LOADER_LOGGING_LEVEL", "warn"),
        ("UR_L0_DEBUG", "2"),
        ("UR_ADAPTERS_FORCE_LOAD", "/x/libur_adapter_level_zero.so.0,/x/libur_adapter_cuda.so.0"),
    ]);
    let library_path =
        command.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap().1.unwrap().to_owned();
    let seen = variables(&mut command);
    assert_eq!(*seen["LD_LIBRARY_PATH"], library_path);
    assert_eq!([&seen["ZEL_LOADER_LOGGING_LEVEL"], &seen["UR_L0_DEBUG"]], ["warn", "3"]);
    let ours = artifacts::cli().with_file_name("libur_adapter_level_zero_v2.so.0");
    assert_eq!(seen["UR_ADAPTERS_FORCE_LOAD"], format!("{},/x/libur_adapter_cuda.so.0", ours.display()));
}

#[test]
fn a_selector_that_leaves_zeal_out_is_pointed_out() {
    let output = zeal_run(WITH_TOOLS, &[], "true").env("ONEAPI_DEVICE_SELECTOR", "opencl:*").succeed();
    assert_has(&output.stderr, &["ONEAPI_DEVICE_SELECTOR", "zeal will not be used"]);
}

#[test]
fn help_has_examples_and_completions_have_every_option() {
    for words in [&[][..], &["run"], &["env"], &["info"], &["compare"], &["check"], &["completions"]] {
        assert_has(&bare(artifacts::cli()).args(words).arg("--help").succeed().stdout, &["Examples:\n"]);
    }
    let version = bare(artifacts::cli()).arg("--version").succeed().stdout;
    assert_eq!(version, concat!("zeal ", env!("CARGO_PKG_VERSION"), "\n"));
    for shell in ["bash", "zsh", "fish"] {
        let script = bare(artifacts::cli()).args(["completions", shell]).succeed().stdout;
        assert_has(&script, &["shuffle", "log-api", "json"]);
    }
}

#[test]
fn a_program_runs_on_every_release() {
    for &release in Release::ALL {
        let output = zeal_run(release, &[], program::cases(release)).arg("smoke").succeed();
        assert_has(&output.stdout, &["(zeal ", "passed: smoke"]);
    }
}

#[test]
fn sycl_ls_lists_the_device_once_beside_the_other_back_ends() {
    // Intel's legacy adapter would take an Arc A as well, and does take it if this variable has its way.
    for profile in ["battlemage", "arc"] {
        let mut command = zeal_run(WITH_TOOLS, &[], tool("sycl-ls"));
        let output = command.env("ZEAL_CPU_PROFILE", profile).env("SYCL_UR_USE_LEVEL_ZERO_V2", "0").succeed();
        let ours: Vec<_> = output.stdout.lines().filter(|line| line.starts_with("[level_zero:")).collect();
        assert!(matches!(ours[..], [line] if line.contains("(zeal ")), "{output}");
        assert_has(&output.stdout, &["[opencl:cpu]"]);
    }
}
