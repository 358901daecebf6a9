//! Asks Level Zero what the machine has.
//!
//! Each question goes to a child process. A driver leaves threads, descriptors and variables behind, none
//! of which the user's program should inherit, and a broken one may crash.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use level_zero::{Driver, loader};

use crate::environment::{Environment, inherited_text};
use crate::error::{Error, Result};

const INTEL: u32 = 0x8086;

/// Succeeds if the adapter can use the loader in `folder`, or with none the dynamic linker's, in a process
/// that already has the C++ library `cxx`.
pub fn loader(folder: Option<&Path>, cxx: &Path) -> std::result::Result<(), String> {
    in_child(|| {
        // SAFETY: the C++ library's initialisers have no requirements.
        let _cxx = unsafe { libloading::Library::new(cxx) };
        let mut environment = Environment::default();
        environment.set(loader::FOLDER_VARIABLE, folder.unwrap_or("".as_ref()));
        environment.apply();
        loader::check()
    })
}

/// Succeeds if a program would find an Intel GPU in this environment.
pub fn intel_gpu(environment: &Environment) -> Result<()> {
    in_child(|| {
        environment.apply();
        let found =
            Driver::all()?.iter().flat_map(|driver| driver.devices()).any(|device| device.is_intel_gpu());
        found.then_some(()).ok_or_else(|| "no Level Zero driver has one".into())
    })
    .map_err(|cause| {
        let advice = why_no_gpu(Path::new("/sys/class/drm"), Path::new("/dev/dri"));
        Error::new(format!("no Intel GPU: {cause}"), format!("{advice}\nWithout a GPU, use --device cpu."))
    })
}

/// Compares what the kernel lists in `classes` with the device files in `nodes`.
fn why_no_gpu(classes: &Path, nodes: &Path) -> String {
    let is_intel = |entry: &fs::DirEntry| {
        fs::read_to_string(entry.path().join("device/vendor"))
            .is_ok_and(|id| id.trim() == format!("{INTEL:#x}"))
    };
    let entries = fs::read_dir(classes).into_iter().flatten().flatten();
    let mut render_nodes = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("renderD"));
    let Some(node) = render_nodes.find(is_intel).map(|entry| nodes.join(entry.file_name())) else {
        return "The kernel shows no Intel GPU. If there is one, it needs the xe or i915 kernel driver."
            .into();
    };
    match File::options().read(true).write(true).open(&node) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            format!(
                "The render node {node:?} is missing. In a container, pass it in with `--device /dev/dri`."
            )
        }
        Err(cause) => format!(
            "There is no access to the render node {node:?}: {cause}.\n\
             Join its group with `sudo usermod -aG render $USER`, and log in again."
        ),
        Ok(_) => ["ZE_AFFINITY_MASK", "ZE_ENABLE_ALT_DRIVERS"]
            .into_iter()
            .find_map(|name| Some(format!("{name} is {:?}, which may hide it.", inherited_text(name)?)))
            .unwrap_or_else(|| {
                "Install Intel's Level Zero driver (libze-intel-gpu1 on Debian and Ubuntu).".into()
            }),
    }
}

/// The child's answer travels through a pipe, whose first byte says whether it succeeded. Its exit status
/// would be lost where SIGCHLD is ignored.
fn in_child(question: impl FnOnce() -> std::result::Result<(), String>) -> std::result::Result<(), String> {
    let cannot_ask = |cause: io::Error| format!("cannot start a process to look for it: {cause}");
    let (mut reader, mut writer) = io::pipe().map_err(cannot_ask)?;
    // SAFETY: the process has one thread, so the child may do anything.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(cannot_ask(io::Error::last_os_error()));
    }
    if child == 0 {
        // If the user closed a standard stream, the pipe may have its number. A copy never does.
        if let (Ok(copy), Ok(null)) = (writer.try_clone(), File::create("/dev/null")) {
            writer = copy;
            for stream in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
                // SAFETY: nothing owns these descriptors, on which the loader's switches would print.
                unsafe { libc::dup2(null.as_raw_fd(), stream) };
            }
            std::mem::forget(null);
        }
        _ = writer.write_all(question().map_or_else(|cause| format!("-{cause}"), |()| "+".into()).as_bytes());
        // SAFETY: ends the child, without the driver's exit handlers.
        unsafe { libc::_exit(0) }
    }
    drop(writer);
    let mut answer = String::new();
    _ = reader.read_to_string(&mut answer);
    // SAFETY: the child is ours, and no status is asked for.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    match answer.split_at_checked(1) {
        Some(("+", _)) => Ok(()),
        Some((_, cause)) => Err(cause.into()),
        None => Err("Level Zero crashed while starting".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_gpu_is_explained_step_by_step() {
        let root = std::env::temp_dir().join(format!("zeal-drm-{}", std::process::id()));
        let (classes, nodes) = (root.join("class"), root.join("dev"));
        let add_card = |name: &str, vendor: &str| {
            fs::create_dir_all(classes.join(name).join("device")).unwrap();
            fs::write(classes.join(name).join("device/vendor"), vendor).unwrap();
        };
        let expect = |words: &str| assert!(why_no_gpu(&classes, &nodes).contains(words), "{words}");

        add_card("renderD128", "0x1002\n");
        expect("shows no Intel GPU");
        add_card("renderD129", "0x8086\n");
        expect("renderD129\" is missing");
        // Even root cannot open a folder for writing.
        fs::create_dir_all(nodes.join("renderD129")).unwrap();
        expect("no access to the render node");
        fs::remove_dir(nodes.join("renderD129")).unwrap();
        fs::write(nodes.join("renderD129"), "").unwrap();
        expect("Install Intel's Level Zero driver");
        fs::remove_dir_all(&root).unwrap();
    }
}
