//! One configuration of the stack, and the environment that gives it to a process.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Adapter, Bed, Profile, Release, artifacts, toolchain};

impl Adapter {
    fn library(self, release: Release) -> PathBuf {
        match self {
            Self::Zeal => artifacts::adapter().to_owned(),
            Self::IntelV2 => toolchain::runtime(release).join("lib/libur_adapter_level_zero_v2.so.0"),
            Self::IntelLegacy => toolchain::runtime(release).join("lib/libur_adapter_level_zero.so.0"),
        }
    }
}

/// Everything that a process under test is started with. Variables not named here are inherited.
#[derive(Clone, Debug)]
pub struct Setup {
    pub bed: Bed,
    pub release: Release,
    pub adapter: Adapter,
    pub profile: Profile,
    /// The CPU device's shuffle seed, from `ZEAL_TEST_SHUFFLE`.
    pub shuffle: Option<u64>,
    /// Whether the UR loader finds zeal beside Intel's other adapters instead of being made to load
    /// it alone, from `ZEAL_TEST_SEARCH=1`.
    pub search: bool,
    /// A version of the Level Zero loader other than the usual one.
    pub loader: Option<&'static str>,
    /// Folders of libraries that are searched after the runtime's.
    pub more_libraries: Vec<PathBuf>,
    /// Set last, so they override the rest. `None` removes a variable.
    pub variables: Vec<(String, Option<OsString>)>,
}

impl Setup {
    /// What the `ZEAL_TEST_*` variables say.
    pub fn current() -> Self {
        let seed = env::var("ZEAL_TEST_SHUFFLE").ok().filter(|seed| !seed.is_empty());
        Self {
            bed: Bed::current(),
            release: Release::current(),
            adapter: Adapter::current(),
            profile: Profile::current(),
            shuffle: seed.map(|seed| seed.parse().expect("ZEAL_TEST_SHUFFLE is a number")),
            search: env::var("ZEAL_TEST_SEARCH").is_ok_and(|value| value == "1"),
            loader: None,
            more_libraries: Vec::new(),
            variables: Vec::new(),
        }
    }

    /// Also finds the libraries that packages have installed beside this Python, such as oneDNN.
    pub fn for_python(mut self, python: &Path) -> Self {
        self.more_libraries.push(python.ancestors().nth(2).expect("a Python is in bin/").join("lib"));
        self
    }

    /// A command that starts `program` on this stack, under `tool` and its options if there are any.
    pub fn command_under(&self, tool: &[&str], program: impl AsRef<Path>) -> Command {
        let mut words: Vec<OsString> = tool.iter().map(OsString::from).collect();
        if self.bed == Bed::Intel {
            words.extend(self.driver_linker());
        }
        words.push(program.as_ref().into());

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env("LD_LIBRARY_PATH", toolchain::search_path(self.libraries()));
        self.describe(&mut command);
        self.choose_adapter(&mut command);
        self.choose_driver(&mut command);
        // The run path of 2025.3's libraries would find the loader beside them first.
        command.envs(self.loader.map(|version| ("ZEL_LIBRARY_PATH", toolchain::loader(Some(version)))));
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    fn libraries(&self) -> Vec<PathBuf> {
        let loader = (self.bed != Bed::Intel).then(|| toolchain::loader(self.loader));
        let runtime = toolchain::runtime(self.release).join("lib");
        loader.into_iter().chain([runtime]).chain(self.more_libraries.clone()).collect()
    }

    /// Intel's driver needs a newer C library than the system may have, and so that library's linker.
    fn driver_linker(&self) -> [OsString; 5] {
        let driver = toolchain::intel_driver();
        [
            driver.join("ld-linux-x86-64.so.2").into(),
            "--library-path".into(),
            toolchain::search_path([driver].into_iter().chain(self.libraries())),
            "--preload".into(),
            artifacts::mock_xe().into(),
        ]
    }

    /// Makes [`Setup::current`] in the child agree with this one.
    fn describe(&self, command: &mut Command) {
        command.env("ZEAL_CACHE", toolchain::cache()).envs([
            (Bed::VARIABLE, self.bed.name()),
            (Release::VARIABLE, self.release.name()),
            (Adapter::VARIABLE, self.adapter.name()),
            (Profile::VARIABLE, self.profile.name()),
            ("ZEAL_TEST_SHUFFLE", &self.shuffle.map(|seed| seed.to_string()).unwrap_or_default()),
            ("ZEAL_TEST_SEARCH", if self.search { "1" } else { "" }),
        ]);
    }

    fn choose_adapter(&self, command: &mut Command) {
        let v2 = if self.adapter == Adapter::IntelLegacy { "0" } else { "1" };
        command.env("SYCL_UR_USE_LEVEL_ZERO_V2", v2);
        if !self.search {
            command.env("UR_ADAPTERS_FORCE_LOAD", self.adapter.library(self.release));
        } else if self.adapter == Adapter::Zeal {
            command.env("UR_ADAPTERS_SEARCH_PATH", artifacts::adapter_folder());
        }
    }

    fn choose_driver(&self, command: &mut Command) {
        match self.bed {
            Bed::Cpu => {
                command.env("ZE_ENABLE_ALT_DRIVERS", artifacts::cpu_device());
                command.env("OCL_ICD_FILENAMES", toolchain::opencl());
                command.env("ZEAL_CPU_PROFILE", self.profile.name());
                // Starting the kernel compiler would be two thirds of a test's time.
                command.env("ZEAL_CPU_CACHE", artifacts::scratch("cpu"));
                command.envs(self.shuffle.map(|seed| ("ZEAL_CPU_SHUFFLE", seed.to_string())));
                if self.profile == Profile::Cpu {
                    // The runtime's own list hides every Level Zero device that is not a GPU.
                    command.env("SYCL_DEVICE_ALLOWLIST", "BackendName:level_zero");
                }
            }
            Bed::Intel => {
                command.env("ZE_ENABLE_ALT_DRIVERS", toolchain::intel_driver().join("libze_intel_gpu.so.1"));
                // The driver's own cache of compiled kernels saves most of a test's time.
                command.env("NEO_CACHE_PERSISTENT", "1").env("NEO_CACHE_DIR", artifacts::scratch("intel"));
            }
            Bed::Gpu => {}
        }
    }
}
