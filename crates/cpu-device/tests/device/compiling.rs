//! The compiler's process, its cache and its progress line.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::{Path, PathBuf};
use std::thread;

use test_support::compile::spirv;

use crate::modules::{CALLEE, CALLER, doubles};
use crate::rig::*;

fn only_child() -> libc::pid_t {
    let mine = format!("\nPPid:\t{}\n", std::process::id());
    let is_mine = |id: &libc::pid_t| {
        fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| status.contains(&mine))
    };
    let ids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let children: Vec<_> = ids.filter(is_mine).collect();
    assert_eq!(children.len(), 1);
    children[0]
}

#[test]
fn a_compiler_that_was_killed_between_builds_is_replaced() {
    device().env("ZEAL_CPU_CACHE", "off").check(|rig| {
        let source = format!("{CALLEE} {CALLER}");
        rig.module(&source);
        let compiler = only_child();
        // SAFETY: the process is this one's child, and its status is not asked for.
        unsafe {
            libc::kill(compiler, libc::SIGKILL);
            libc::waitpid(compiler, null_mut(), 0);
        }
        doubles(rig, rig.module(&source));
    });
}

/// The processor time that a process has used, in clock ticks.
fn ticks(process: libc::pid_t) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    status.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse().unwrap()
}

#[test]
fn a_busy_compiler_ends_with_its_program() {
    // The runtime takes a second or so to put the function into each of these kernels.
    let kernel = |n| format!("kernel void k{n}(global double8 *x) {{ x[get_global_id(0)] = tgamma(*x); }}");
    let slow: String = (0..150).map(kernel).collect();
    device().env("ZEAL_CPU_CACHE", "off").run_bare(|| {
        let (small, slow) = (spirv(CALLEE), spirv(&slow));
        // SAFETY: no driver is loaded yet, and the harness's other thread only waits. This process adopts the
        // compiler.
        unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            if libc::fork() == 0 {
                let rig = Rig::new();
                rig.try_module(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &small)).unwrap();
                let compiler = only_child();
                let idle = ticks(compiler);
                thread::spawn(move || {
                    eventually(|| ticks(compiler) > idle + 2);
                    libc::kill(libc::getpid(), libc::SIGKILL);
                });
                let _ = rig.try_module(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &slow));
                libc::_exit(1);
            }
            let mut ends = [-1; 2];
            ends.iter_mut().for_each(|status| assert!(libc::wait(status) > 0));
            ends.sort_unstable();
            // A compiler exits with 1 when it abandons a build, and with 0 when it has finished it.
            assert_eq!(ends, [libc::SIGKILL, 1 << 8], "how the program and the compiler ended");
        }
    });
}

#[test]
fn a_cached_program_is_used_and_a_damaged_one_is_built_again() {
    let folder = test_support::artifacts::scratch("cpu-cache-test");
    let source = format!("{CALLEE} {CALLER}");
    let run = |compiles: bool| {
        device().env("ZEAL_CPU_CACHE", &folder).run_bare(|| {
            let rig = Rig::new();
            doubles(&rig, rig.module(&source));
            // SAFETY: it only asks whether this process has a child.
            assert_eq!(unsafe { libc::waitpid(-1, null_mut(), libc::WNOHANG) } == 0, compiles);
        })
    };
    let damage = |ran: Option<_>| {
        let entries = ran.into_iter().flat_map(|_| fs::read_dir(&folder).unwrap());
        entries.for_each(|entry| fs::write(entry.unwrap().path(), "not a program").unwrap());
    };
    damage(device().noop().run_bare(|| ()));
    run(true);
    damage(run(false));
    run(true);
}

/// A runtime that has loaded a binary for an older instruction set refuses those for its own.
#[test]
fn a_program_cached_for_another_instruction_set_is_not_used() {
    let folder = test_support::artifacts::scratch("cpu-cache-targets");
    let cached = || device().env("ZEAL_CPU_CACHE", &folder);
    let source = format!("{CALLEE} {CALLER}");
    // Only the parent gets an output, and only it may empty the folder.
    device().noop().run_bare(|| ()).inspect(|_| fs::remove_dir_all(&folder).unwrap());
    cached().env("CL_CONFIG_CPU_TARGET_ARCH", "corei7").check(|rig| doubles(rig, rig.module(&source)));
    cached().check(|rig| {
        doubles(rig, rig.module(&source));
        doubles(rig, rig.module(&source.replace("2 * x", "x * 4 - 42")));
    });
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

/// A folder that is empty when the test begins.
fn fresh_folder(name: &str) -> PathBuf {
    let folder = test_support::artifacts::scratch(name);
    // Only the parent gets an output, and only it may empty the folder.
    if device().noop().run_bare(|| ()).is_some() {
        fs::remove_dir_all(&folder).unwrap();
        fs::create_dir(&folder).unwrap();
    }
    folder
}

/// The sizes of the files in a folder.
fn sizes(folder: &Path) -> Vec<u64> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| Some(file.metadata().ok()?.len())).collect()
}

/// Builds and runs a program that differs for each `variant`.
fn build(rig: &Rig, variant: u32) {
    doubles(rig, rig.module(&format!("{CALLEE} {CALLER} kernel void other_{variant}(void) {{}}")));
}

#[test]
fn the_cache_is_in_the_users_cache_folder_unless_it_is_off() {
    let home = fresh_folder("cpu-cache-home");
    let at_home = || device().without_env("ZEAL_CACHE").without_env("XDG_CACHE_HOME").env("HOME", &home);
    let code = test_support::artifacts::scratch("cpu-cache-code").join("module.spv");
    // The children have no toolchain in their cache folder.
    if device().noop().run_bare(|| ()).is_some() {
        fs::write(&code, spirv(CALLEE)).unwrap();
    }
    let load = |rig: &Rig| {
        std::env::set_current_dir(&home).unwrap();
        rig.try_module(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &fs::read(&code).unwrap())).unwrap();
    };
    at_home().env("ZEAL_CPU_CACHE", " Off ").check(|rig| {
        load(rig);
        assert_eq!(sizes(&home), []);
    });
    at_home().without_env("ZEAL_CPU_CACHE").check(|rig| {
        load(rig);
        assert_eq!(sizes(&home.join(".cache/zeal/cpu-device")).len(), 1);
    });
}

#[test]
fn a_full_cache_drops_what_was_used_longest_ago() {
    let folder = fresh_folder("cpu-cache-limit");
    let cached = || device().env("ZEAL_CPU_CACHE", &folder);
    cached().check(|rig| (0..2).for_each(|variant| build(rig, variant)));
    let limit = sizes(&folder).iter().sum::<u64>() * 5 / 4;
    cached()
        .env("ZEAL_CPU_CACHE_SIZE", limit.to_string())
        .check(|rig| [0, 2].into_iter().for_each(|variant| build(rig, variant)));
    cached().check(|rig| {
        assert_eq!(sizes(&folder).len(), 2);
        [0, 2].into_iter().for_each(|variant| build(rig, variant));
        assert_eq!(sizes(&folder).len(), 2, "an entry that was used last had to be built again");
    });
}

#[test]
fn processes_that_share_a_small_cache_all_get_their_programs() {
    let folder = fresh_folder("cpu-cache-shared");
    let output = device().env("ZEAL_CPU_CACHE", &folder).env("ZEAL_CPU_CACHE_SIZE", "20K").run_bare(|| {
        // SAFETY: no driver is loaded yet, and the harness's other thread only waits.
        let children = [(); 2].map(|()| unsafe { libc::fork() });
        let rig = Rig::new();
        (0..8).for_each(|round| build(&rig, round % 4));
        eprintln!("finished its builds");
        // The first fork made a process that forked too, so each waits only for its own.
        let own = if children[1] == 0 { &[][..] } else { &children };
        for &child in own.iter().filter(|&&child| child != 0) {
            let mut status = 0;
            // SAFETY: the status is a valid place.
            assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        }
    });
    let Some(output) = output else { return };
    assert_eq!(output.stderr.matches("finished its builds").count(), 4, "{output}");
    assert!(!output.stderr.contains("zeal-cpu:"), "{output}");
    assert!((1..=4).contains(&sizes(&folder).len()), "{:?}", sizes(&folder));
}

#[test]
fn a_cache_that_cannot_be_written_gives_one_line() {
    let output = device().env("ZEAL_CPU_CACHE", "/dev/null/cache").run_bare(|| {
        let rig = Rig::new();
        (0..2).for_each(|variant| build(&rig, variant));
    });
    output.inspect(|output| assert_eq!(output.stderr.matches("cannot keep compiled kernels").count(), 1));
}

#[test]
fn a_long_build_shows_progress_on_a_terminal_and_then_erases_it() {
    device().env("ZEAL_CPU_CACHE", "off").check(|rig| {
        build(rig, 0);
        let (compiler, mut ends) = (only_child(), [0; 2]);
        // SAFETY: the descriptors are new and are owned here, and the process is this one's child.
        let (mut screen, terminal, stderr) = unsafe {
            assert_eq!(libc::openpty(&mut ends[0], &mut ends[1], null_mut(), null(), null()), 0);
            let stderr = libc::dup(libc::STDERR_FILENO);
            libc::dup2(ends[1], libc::STDERR_FILENO);
            libc::kill(compiler, libc::SIGSTOP);
            (File::from_raw_fd(ends[0]), File::from_raw_fd(ends[1]), File::from_raw_fd(stderr))
        };
        let user = thread::spawn(move || {
            let mut shown = vec![0];
            screen.read_exact(&mut shown).unwrap();
            // SAFETY: the process is this one's child.
            unsafe { libc::kill(compiler, libc::SIGCONT) };
            // It ends with an error when the terminal is closed.
            let _ = screen.read_to_end(&mut shown);
            String::from_utf8(shown).unwrap()
        });
        build(rig, 0);
        // SAFETY: both descriptors are open.
        unsafe { libc::dup2(stderr.as_raw_fd(), libc::STDERR_FILENO) };
        drop(terminal);
        let shown = user.join().unwrap();
        assert!(
            shown.starts_with("\rzeal-cpu: compiling 2 kernels for the CPU, ") && shown.ends_with("  \r"),
            "{shown:?}"
        );
    });
}
