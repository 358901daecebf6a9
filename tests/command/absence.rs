//! zeal is never absent without a word. These use an installed wheel.

use std::os::unix::fs::symlink;

use crate::*;

const NOTHING_RAN: &str = "zeal: nothing ran on zeal: ";

/// A folder whose `libsycl.so.8` is signed as that of `release` is, and which has no Level Zero v2 adapter.
fn runtime_signed(release: &str) -> PathBuf {
    let folder = empty_folder(&format!("runtime-{release}"));
    let source = format!("#ident \"Intel(R) oneAPI DPC++/C++ Compiler {release} ({release}.1)\"\n");
    fs::write(folder.join("sycl.c"), source).unwrap();
    Command::new("gcc").args(["-shared", "-o", "libsycl.so.8", "sycl.c"]).current_dir(&folder).succeed();
    folder
}

fn with_runtime<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    command.env("LD_LIBRARY_PATH", std::env::join_paths([folder, &toolchain::loader(None)]).unwrap())
}

#[test]
fn a_runtime_that_is_too_old_is_named_with_what_to_install() {
    let (folder, words) = (runtime_signed("2025.1.1"), ["release 2025.1.1", "intel-sycl-rt==2025.3"]);
    let mut run = installed_run(WITH_TOOLS, &["--stats"], "sh");
    run.args(["-c", r#"echo "started, forcing [$UR_ADAPTERS_FORCE_LOAD]" >&2"#]);
    let output = with_runtime(&mut run, &folder).succeed();
    let (before, after) =
        output.stderr.split_once("started, forcing []").unwrap_or_else(|| panic!("{output}"));
    assert_has(before, &words);
    assert_has(after, &[NOTHING_RAN, words[0]]);
    with_runtime(installed(WITH_TOOLS).args(["compare", "--device", "cpu", "true"]), &folder)
        .fail(125, &words);
    assert_has(&with_runtime(&mut wheel::python("zeal.enable()"), &folder).succeed().stderr, &words);
}

#[test]
fn the_runtime_that_is_judged_is_the_one_that_the_dynamic_linker_takes() {
    let [built_with, on_library_path] = ["2025.0.1", "2025.0.2"].map(runtime_signed);
    let folder = empty_folder("run-path");
    fs::write(folder.join("app.c"), "int main(void) { return 0; }\n").unwrap();
    let judge = |tags: &str, release: &str| {
        let mut gcc = Command::new("gcc");
        gcc.args(["app.c", "-o", "app", "-Wl,--no-as-needed", tags, "-l:libsycl.so.8", "-L"])
            .arg(&built_with);
        gcc.arg(format!("-Wl,-rpath,{}", built_with.display())).current_dir(&folder).succeed();
        let mut run = installed_run(WITH_TOOLS, &[], folder.join("app"));
        assert_has(&with_runtime(&mut run, &on_library_path).succeed().stderr, &[release]);
    };
    judge("-Wl,--disable-new-dtags", "release 2025.0.1");
    judge("-Wl,--enable-new-dtags", "release 2025.0.2");
    // The linker passes over a runtime of another major version.
    fs::rename(on_library_path.join("libsycl.so.8"), on_library_path.join("libsycl.so.9")).unwrap();
    judge("-Wl,--enable-new-dtags", "release 2025.0.1");
}

#[test]
fn a_runtime_whose_table_zeal_does_not_know_is_explained() {
    let script = "import ctypes, sys
adapter, table = ctypes.CDLL(sys.argv[1]), (ctypes.c_void_p * 500)()
adapter.urGetAdapterProcAddrTable(12, table)
adapter.urGetBindlessImagesExpProcAddrTable(12, ctypes.byref(table, 8 * 170))";
    let mut run = installed_run(WITH_TOOLS, &[], wheel::prefix().join("bin/python"));
    run.args(["-c", script]).arg(wheel::prefix().join("lib/zeal/libur_adapter_level_zero_v2.so.0"));
    assert_has(&run.succeed().stderr, &[NOTHING_RAN, "runtime, because it asks", "update zeal"]);
}

#[test]
fn a_runtime_with_intels_adapter_built_in_gets_zeal_by_force_beside_its_other_adapters() {
    let folder = runtime_signed("2026.3.0");
    let other = folder.join("libur_adapter_cuda.so.0");
    symlink("libsycl.so.8", &other).unwrap();
    let mut run = installed_run(WITH_TOOLS, &[], "printenv");
    let output = with_runtime(run.arg("UR_ADAPTERS_FORCE_LOAD"), &folder).succeed();
    let ours = wheel::prefix().join("lib/zeal/libur_adapter_level_zero_v2.so.0");
    assert_eq!(output.stdout, format!("{},{}\n", ours.display(), other.display()));
}

#[test]
fn a_program_that_takes_another_back_ends_device_is_told_afterwards() {
    let run = || {
        let mut command = installed_run(WITH_TOOLS, &[], habits());
        command.arg("opencl");
        command
    };
    let output = run().succeed();
    assert_has(&output.stderr, &[NOTHING_RAN, "OpenCL's", "ONEAPI_DEVICE_SELECTOR=level_zero:gpu"]);
    installed(WITH_TOOLS)
        .args(["compare", "--device", "cpu"])
        .arg(habits())
        .arg("opencl")
        .fail(125, &[NOTHING_RAN, "OpenCL's"]);
    assert_eq!(run().env("ONEAPI_DEVICE_SELECTOR", "level_zero:gpu").succeed().stderr, "");
}

#[test]
fn a_program_that_is_not_sycl_is_told_once_however_it_ends() {
    let inner = wheel::prefix().join("bin/zeal");
    for script in ["exit 3", "kill -KILL $$", r#""$0" run --device cpu true"#] {
        let output = installed_run(WITH_TOOLS, &[], "sh").args(["-c", script]).arg(&inner).finish();
        assert_eq!(output.stderr.matches(NOTHING_RAN).count(), 1, "{output}");
        assert_has(&output.stderr, &["only programs that use SYCL"]);
    }
    let output = installed_run(WITH_TOOLS, &[], "/dev/null").fail(126, &["cannot run"]);
    assert!(!output.stderr.contains(NOTHING_RAN), "{output}");
}

#[test]
fn the_watcher_is_no_child_of_the_program() {
    let mut run = installed_run(WITH_TOOLS, &[], wheel::prefix().join("bin/python"));
    run.args(["-c", "import os; os.wait()"]).fail(1, &["ChildProcessError"]);
}

#[test]
fn one_process_that_uses_zeal_is_enough() {
    let mut run = installed_run(WITH_TOOLS, &[], "sh");
    run.args(["-c", r#""$0"; "$0" smoke; "$0""#]).arg(program::cases(WITH_TOOLS));
    assert_eq!(run.succeed().stderr, "");
}

#[test]
fn enable_says_once_at_the_end_that_nothing_ran() {
    let script = "zeal.enable(); zeal.enable(shuffle=1); start_sycl()
import subprocess, sys
subprocess.run([sys.executable, '-c', 'import zeal; zeal.enable()'], check=True)";
    let output = wheel::python(script).succeed();
    assert_eq!(output.stderr.matches(NOTHING_RAN).count(), 1, "{output}");
    assert_has(&output.stderr, &["was offered zeal's device"]);
}
