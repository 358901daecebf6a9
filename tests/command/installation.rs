//! How the command finds its own libraries and the Level Zero loader.

use std::os::unix::fs::symlink;

use crate::*;

/// Links the command into `PREFIX/bin`.
fn command_alone(prefix: &Path) -> PathBuf {
    fs::create_dir_all(prefix.join("bin")).unwrap();
    fs::hard_link(artifacts::cli(), prefix.join("bin/zeal")).unwrap();
    prefix.join("bin/zeal")
}

fn install(action: &str, prefix: &Path) {
    let mut script = Command::new(toolchain::workspace().join("scripts/install"));
    script.arg(action).arg(prefix).arg(artifacts::cli().parent().unwrap()).succeed();
}

#[test]
fn an_installed_tree_can_be_moved_to_any_folder_and_removed() {
    let folder = empty_folder("installed");
    let (first, second) = (folder.join("first place"), folder.join("it's here: $HOME; \"now\""));
    install("install", &first);
    fs::rename(first, &second).unwrap();
    symlink(second.join("bin/zeal"), folder.join("link")).unwrap();

    let mut shell = toolchain::command(WITH_TOOLS, "sh");
    shell.args(["-c", r#"eval "$(./link env --device cpu)" && cd / && exec "$0" smoke"#]);
    let output = shell.arg(program::cases(WITH_TOOLS)).current_dir(&folder).succeed();
    assert_has(&output.stdout, &["(zeal ", "passed: smoke"]);

    fs::write(second.join("bin/another"), "").unwrap();
    install("uninstall", &second);
    let left = Command::new("find").arg(&second).args(["!", "-type", "d", "-printf", "%P\n"]).succeed();
    assert_eq!(left.stdout, "bin/another\n");
}

#[test]
fn after_cargo_install_the_command_says_what_to_do() {
    let command = command_alone(&empty_folder("cargo"));
    let advice =
        ["cannot find libur_adapter", "cargo install", "make install", "pip install", "ZEAL_LIBRARY_DIR"];
    bare(&command).args(["run", "true"]).fail(125, &advice);
    bare(&command).arg("info").fail(1, &advice);

    let mut advised = toolchain::command(WITH_TOOLS, &command);
    advised.env("ZEAL_LIBRARY_DIR", artifacts::cli().parent().unwrap()).args(["run", "true"]).succeed();
}

#[test]
fn a_folder_that_the_loaders_cannot_be_told_of_is_refused() {
    let folder = empty_folder("comma").join("a,b");
    symlink(artifacts::cli().parent().unwrap(), &folder).unwrap();
    zeal_run(WITH_TOOLS, &[], "true").env("ZEAL_LIBRARY_DIR", folder).fail(125, &["comma", "Move zeal"]);
}

#[test]
fn a_loader_is_found_without_changing_the_programs_runtime() {
    // This runtime has no loader, and the environment that has one also has another runtime.
    let release = Release::V2026_2;
    let mut command = bare(artifacts::cli());
    command.env("LD_LIBRARY_PATH", toolchain::runtime(release).join("lib"));
    command
        .env("OCL_ICD_FILENAMES", toolchain::opencl())
        .env("CONDA_PREFIX", toolchain::loader(None).join(".."));
    command.args(["run", "--device", "cpu"]).arg(program::cases(release)).arg("smoke");
    assert_has(&command.succeed().stdout, &["(zeal ", "passed: smoke"]);
}

/// The command, where there is a SYCL runtime and only a loader that is too old, as on Debian 12.
fn with_no_loader(release: Release, program: impl AsRef<Path>) -> Command {
    let folders = [toolchain::loader(Some("1.9.9")), toolchain::runtime(release).join("lib")];
    let mut command = bare(program);
    command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    command.env("OCL_ICD_FILENAMES", toolchain::opencl());
    command
}

#[test]
fn the_cpu_device_needs_no_loader() {
    // The runtime of 2025.3 has a loader beside it.
    for release in [Release::V2026_0, Release::V2026_1, Release::V2026_2] {
        let mut command = with_no_loader(release, artifacts::cli());
        let output = command.arg("run").arg(program::cases(release)).arg("smoke").succeed();
        assert_has(&output.stdout, &["(zeal ", "passed: smoke"]);
    }
    let zeal = || with_no_loader(Release::V2026_2, artifacts::cli());
    assert_has(&zeal().arg("info").succeed().stdout, &["the CPU device uses its own", "[level_zero:0]"]);
    zeal().args(["run", "--device", "gpu", "true"]).fail(125, &["loader is too old", "libze1"]);
    zeal().args(["run", "--validate", "true"]).fail(125, &["--validate", "loader is too old", "libze1"]);
}

#[test]
fn a_shell_gives_up_the_cpu_devices_loader_once_there_is_a_real_one() {
    let script = r#"eval "$("$0" env)"; CONDA_PREFIX=$1 "$0" run printenv ZEL_LIBRARY_PATH"#;
    let real = toolchain::loader(None);
    let mut shell = with_no_loader(Release::V2026_2, "sh");
    let output = shell.args(["-c", script]).arg(artifacts::cli()).arg(real.parent().unwrap()).succeed();
    assert_eq!(Path::new(output.stdout.trim_end()), real);
}

#[test]
fn a_loader_that_is_too_old_is_passed_over() {
    let (old, new) = (toolchain::loader(Some("1.9.9")), toolchain::loader(None));
    let mut command = bare(artifacts::cli());
    command.env("LD_LIBRARY_PATH", old).args(["run", "--device", "cpu", "printenv", "ZEL_LIBRARY_PATH"]);
    assert_has(&command.succeed().stdout, &["/cpu-loader"]);
    let output = command.env("CONDA_PREFIX", new.parent().unwrap()).succeed();
    assert_eq!(Path::new(output.stdout.trim_end()), new);
}

#[test]
fn a_library_that_links_the_loader_itself_gets_the_one_that_zeal_found() {
    let (folder, real) = (empty_folder("linking"), toolchain::loader(None));
    fs::write(folder.join("plugin.c"), "int zeInit(int);\nint start(void) { return zeInit(0); }\n").unwrap();
    let mut compiler = Command::new("gcc");
    compiler.args(["-shared", "-fPIC", "-o", "plugin.so", "plugin.c"]).arg(real.join("libze_loader.so.1"));
    // As JAX's plugin does.
    compiler.arg("-Wl,--no-as-needed").arg(real.join("libze_tracing_layer.so.1"));
    compiler.current_dir(&folder).succeed();

    let script = "import ctypes
assert ctypes.CDLL('./plugin.so').start() == 0
print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libze_loader' in line})";
    let [command, python] = ["bin/zeal", "bin/python"].map(|file| wheel::prefix().join(file));
    let stand_in = wheel::prefix().join("lib/zeal/cpu-loader");
    for (prefix, expected) in [(real.parent(), &real), (None, &stand_in)] {
        let mut run = with_no_loader(Release::V2026_2, &command);
        run.args(["run", "--device", "cpu"]).arg(&python).args(["-c", script]);
        let mut shell = with_no_loader(Release::V2026_2, "sh");
        shell.args(["-uc", r#"eval "$("$0" env --device cpu)" && "$@""#]).args([&command, &python]);
        shell.args(["-c", script]);
        let mut enabled = with_no_loader(Release::V2026_2, &python);
        enabled.arg("-c").arg(format!("import zeal; zeal.enable(device='cpu')\n{script}"));
        // The CPU device's loader can pass for the layer only on a library path, which a running Python cannot change.
        for mut way in [run, shell].into_iter().chain(prefix.map(|_| enabled)) {
            way.envs(prefix.map(|prefix| ("CONDA_PREFIX", prefix))).env("ZEAL_CACHE", folder.join("cache"));
            let output = way.env("ZEAL_CPU_NOOP", "1").current_dir(&folder).succeed();
            assert_eq!(Path::new(output.stdout.trim_end()).parent(), Some(&**expected), "{output}");
        }
    }
}

#[test]
fn a_job_script_keeps_the_library_path_that_it_has_when_it_runs() {
    let script =
        r#"lines=$("$0" env); LD_LIBRARY_PATH=/later; eval "$lines"; eval "$lines"; echo "$LD_LIBRARY_PATH""#;
    let output = with_no_loader(Release::V2026_2, "sh").args(["-c", script]).arg(artifacts::cli()).succeed();
    assert_eq!(
        output.stdout,
        format!("{}:/later\n", artifacts::cli().with_file_name("cpu-loader").display())
    );
}
