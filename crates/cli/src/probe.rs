//! Asks Level Zero what the machine has, each time in a child process.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use level_zero::{Driver, loader};

use crate::environment::{Environment, inherited_text};
use crate::error::{Error, Result};
use crate::{child, installation};

const INTEL: u32 = 0x8086;

/// Succeeds if the adapter can use the loader in `folder`, or with none the dynamic linker's, in a process
/// that already has the C++ library `cxx`.
pub fn loader(folder: Option<&Path>, cxx: &Path) -> std::result::Result<(), String> {
    child::ask(|| {
        // SAFETY: the C++ library's initialisers have no requirements.
        let _cxx = unsafe { libloading::Library::new(cxx) };
        let mut environment = Environment::default();
        environment.set(loader::FOLDER_VARIABLE, folder.unwrap_or("".as_ref()));
        environment.apply();
        loader::check()?;
        // An earlier `zeal env` may have put that one on the dynamic linker's path.
        match loader::path().as_deref().and_then(Path::parent) {
            Some(found) if installation::is_cpu_loader(found) => {
                Err("no Level Zero loader but the CPU device's".into())
            }
            _ => Ok(()),
        }
    })
}

/// Succeeds if a program would find an Intel GPU in this environment.
pub fn intel_gpu(environment: &Environment) -> Result<()> {
    child::ask(|| {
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
