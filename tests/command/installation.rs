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

#[test]
fn a_loader_that_is_too_old_is_passed_over() {
    let (old, new) = (toolchain::loader(Some("1.9.9")), toolchain::loader(None));
    let mut command = bare(artifacts::cli());
    command.env("LD_LIBRARY_PATH", old).args(["run", "--device", "cpu", "printenv", "ZEL_LIBRARY_PATH"]);
    command.fail(125, &["loader is too old", "libze1"]);
    let output = command.env("CONDA_PREFIX", new.parent().unwrap()).succeed();
    assert_eq!(Path::new(output.stdout.trim_end()), new);
}
