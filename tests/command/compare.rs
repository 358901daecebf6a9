//! `zeal compare`, from an installed wheel.

use std::process::Stdio;

use serde_json::json;

use crate::*;

const RELEASE: Release = Release::V2026_2;

/// Compares a script, in which `$APP` runs a SYCL program and `$ZEAL_SIDE` is `yes` or empty.
fn compare(options: &[&str], script: &str) -> Command {
    let mut command = installed(RELEASE);
    let script = format!("ZEAL_SIDE=${{UR_ADAPTERS_SEARCH_PATH:+yes}}; {script}");
    command.args(["compare", "--device", "cpu", "--runs", "2"]).args(options).args(["sh", "-c", &script]);
    command.env("APP", program::cases(RELEASE)).env("ZEAL_CPU_CACHE", artifacts::scratch("cpu"));
    command
}

/// `inner`, as started by another program.
fn wrapped(outer: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(outer[0]);
    command.args(&outer[1..]).arg(inner.get_program()).args(inner.get_args());
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

#[test]
fn a_program_that_agrees_gets_its_figures_and_its_metric() {
    let script = r#""$APP" smoke; echo "process $$"; echo "1 or ${ZEAL_SIDE:+1}50.5 tokens/s" >&2"#;
    let output = compare(&["--metric", r"([\d.]+) tokens/s"], script).succeed();
    let figures = ["\nWall time: ", "\nCPU time: ", "\nPeak memory: ", "higher with zeal, 2.98 of Intel's"];
    assert_has(&output.stdout, &figures);
    assert_has(
        &output.stdout,
        &["Exit status  agreed", "1 more vary", "Replayed     0.0% of", "nothing about a GPU"],
    );
    assert_has(&output.stdout, &["left the core free"]);
    assert!(output.stderr.is_empty(), "{output}");
}

#[test]
fn on_intels_driver_json_names_the_adapters_and_has_every_run() {
    for release in [Release::V2025_3, RELEASE] {
        let program = on_intels_driver(release, program::cases(release));
        let mut command = on_intels_driver(release, wheel::prefix().join("bin/zeal"));
        command.args(["compare", "--runs", "2", "--json", "--metric", r"V(2)"]);
        let report =
            json(&command.arg(program.get_program()).args(program.get_args()).arg("smoke").succeed());
        let folder = |side: &str| {
            Path::new(report["adapters"][side].as_str().unwrap()).parent().unwrap().canonicalize()
        };
        assert_eq!(folder("zeal").unwrap(), wheel::prefix().join("lib/zeal"));
        assert_eq!(folder("intel").unwrap(), toolchain::runtime(release).join("lib"));
        assert_eq!([&report["device"], &report["metric"]["verdict"]], ["gpu", "no difference shown"]);
        assert_eq!(report["output"]["agreed"], true);
        assert!(report["replay"]["launches"].as_u64() > Some(0), "{report:#}");
        for figure in ["wall_seconds", "cpu_seconds", "peak_memory_bytes"] {
            let runs = report[figure]["zeal"]["runs"].as_array().unwrap();
            assert!(runs.len() == 2 && runs[0].as_f64() > Some(0.0), "{report:#}");
        }
    }
}

#[test]
fn a_terminal_is_shown_the_progress() {
    let inner = compare(&[], r#""$APP" smoke"#);
    let terminal = ["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"];
    let output = wrapped(&terminal, &inner).stdin(Stdio::null()).succeed();
    assert_has(
        &output.stdout,
        &["Warming up under zeal", "Run 2 of 2 under Intel's adapter\r\x1b[K", "Wall time"],
    );
}

#[test]
fn output_that_differs_is_shown() {
    let output = compare(&["--json"], r#"echo "sum $ZEAL_SIDE"; "$APP" smoke"#).fail(1, &["output differs"]);
    assert_eq!(
        json(&output)["output"]["difference"],
        json!({ "line": 1, "intel": "sum ", "zeal": "sum yes" })
    );
}

#[test]
fn an_error_that_only_zeals_runs_print_differs_on_either_stream_though_progress_varies() {
    for (stream, field) in [(1, "output"), (2, "errors")] {
        let count = empty_folder("progress").join("count");
        let script = format!(
            r#""$APP" smoke; echo progress >>"$COUNT"; cat "$COUNT"; [ -z "$ZEAL_SIDE" ] || echo "ERROR: NaN in result" >&{stream}"#
        );
        let report = json(&compare(&["--json"], &script).env("COUNT", count).fail(1, &["output differs"]));
        assert_eq!(report[field]["difference"]["zeal"], "ERROR: NaN in result", "{report:#}");
    }
}

#[test]
fn a_value_beside_a_time_is_compared_and_a_time_alone_is_not_called_agreed() {
    let wrong = r#""$APP" smoke >/dev/null; echo "sum 4${ZEAL_SIDE:+1} in $$ ms""#;
    assert_has(&compare(&[], wrong).fail(1, &[]).stdout, &["Output       DIFFERS at line 1", "sum 41 in"]);
    let output = compare(&[], r#""$APP" smoke >/dev/null; echo "took $$""#).succeed();
    assert_has(&output.stdout, &["Output       NOT COMPARED: all 1 lines", "Errors       none to compare"]);
}

#[test]
fn eleven_megabytes_of_output_need_little_memory() {
    // The command gets 20 MB of data, and the program lifts that limit for itself.
    let script = r#"ulimit -Sd unlimited; "$APP" smoke; echo $$; seq -f "%0100.0f" 110000"#;
    let limited = ["sh", "-c", r#"ulimit -Sd 20000 && exec "$@""#, "sh"];
    let report = json(&wrapped(&limited, &compare(&["--json"], script)).succeed());
    assert_eq!([&report["output"]["lines_compared"], &report["output"]["lines_varying"]], [110_002, 1]);
}

#[test]
fn a_failing_program_is_blamed_on_the_right_side() {
    let fails_on_zeal = r#"[ -z "$ZEAL_SIDE" ] || { echo oh no >&2; exit 3; }"#;
    compare(&[], fails_on_zeal)
        .fail(1, &["failed under zeal (exit status: 3)", "| oh no", "succeeded under Intel's"]);
    let output = compare(&["--json"], "exit 4").fail(125, &["under Intel's adapter", "under zeal too"]);
    assert_has(json(&output)["error"]["problem"].as_str().unwrap(), &["exit status: 4"]);
    installed(RELEASE).args(["compare", "no-such-program"]).fail(127, &["cannot find the program"]);
}

#[test]
fn a_side_that_does_not_use_its_adapter_is_refused() {
    compare(&[], "true").fail(125, &["nothing ran on zeal", "only programs that use SYCL"]);
    let overridden = r#""$APP" smoke; UR_ADAPTERS_SEARCH_PATH= "$APP" smoke"#;
    compare(&[], overridden).fail(125, &["meant for zeal used", "chooses the adapter itself"]);
    // As when Intel's adapter is missing, the runtime falls back to OpenCL.
    let mut command = installed(WITH_TOOLS);
    command
        .args(["compare", "--device", "cpu"])
        .arg(examples::example("forgotten_dependency"))
        .arg("--fixed");
    command
        .env("UR_ADAPTERS_FORCE_LOAD", toolchain::runtime(WITH_TOOLS).join("lib/libur_adapter_opencl.so.0"));
    command.fail(125, &["used libur_adapter_opencl", "no Level Zero adapter"]);
}

#[test]
fn a_shell_that_is_set_up_for_zeal_still_gets_intels_adapter() {
    let mut shell = toolchain::command(RELEASE, "sh");
    shell.args(["-c", r#"eval "$("$0" env --device cpu)" && "$0" compare --device cpu -r 2 "$1" smoke"#]);
    shell.arg(wheel::prefix().join("bin/zeal")).arg(program::cases(RELEASE));
    assert_has(
        &shell.env("ZEAL_CPU_CACHE", artifacts::scratch("cpu")).succeed().stdout,
        &["Output       agreed"],
    );
}

#[test]
fn bad_options_and_a_metric_that_is_not_there_are_refused() {
    installed(RELEASE).args(["compare", "--runs", "1", "true"]).fail(2, &["a whole number from 2 to 1000"]);
    compare(&["--metric", "("], "true").fail(2, &["expected a regular expression"]);
    compare(&["--metric", "passed"], r#""$APP" smoke"#).fail(125, &["\"passed\", which is not a number"]);
}

#[test]
fn an_interruption_ends_all_that_the_program_started_and_leaves_no_file() {
    let folder = empty_folder("interrupted");
    // The program's child ignores the signal and keeps descriptor 3, so the pipe closes only once it is dead.
    let inner = compare(&[], "trap '' INT; sleep 1000 & kill -INT $PPID; wait");
    let shell = ["sh", "-c", r#"exec env --default-signal=INT "$@" 3>&1 2>&1"#, "sh"];
    let output = wrapped(&shell, &inner).env("TMPDIR", &folder).fail(130, &[]);
    assert_has(&output.stdout, &["zeal: interrupted"]);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}
