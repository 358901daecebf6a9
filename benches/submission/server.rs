//! A program on Intel's driver that answers the requests of `harness.cpp`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use test_support::{Bed, Release, artifacts, compile, toolchain};

use crate::figure::Run;

/// The release that the packages of llama.cpp, JAX and oneDNN are built for.
pub const PACKAGES_RELEASE: Release = Release::V2025_3;

/// The driver stops its ring after some milliseconds with no submission. Under valgrind, and while other
/// contenders have their turn, that would happen where no real program would see it.
const RING_STAYS_ON: [(&str, &str); 2] =
    [("NEOReadDebugKeys", "1"), ("EnableDirectSubmissionController", "0")];

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    /// `workloads/main.cpp`
    Sycl,
    /// `workloads/torch.cpp`
    Torch,
    /// `llama_steps.py`
    Llama,
    /// `jax_steps.py`
    Jax,
}

/// A program with the settings that it needs for some workloads.
#[derive(Clone, Copy, PartialEq)]
pub struct Process {
    /// Names its log and its folder of profiles.
    pub name: &'static str,
    pub program: Program,
    pub variables: &'static [(&'static str, &'static str)],
}

pub const SYCL: Process = Process { name: "sycl", program: Program::Sycl, variables: &[] };
pub const TORCH: Process = Process { name: "torch", program: Program::Torch, variables: &[] };
pub const LLAMA: Process = Process { name: "llama", program: Program::Llama, variables: &[] };
pub const JAX: Process =
    Process { name: "jax", program: Program::Jax, variables: &[("XLA_PYTHON_CLIENT_PREALLOCATE", "false")] };

pub struct Server {
    child: Child,
    answers: BufReader<ChildStdout>,
    log: PathBuf,
}

impl Program {
    /// Its command line, for which this builds or fetches whatever is missing.
    fn words(self, release: Release) -> Vec<PathBuf> {
        // The compiler's own system root lacks valgrind's header.
        let flags = ["-O2", "-Wall", "-Werror", "-idirafter", "/usr/include"];
        let script = |name: &str| toolchain::workspace().join("benches").join(name);
        let harness = || {
            let flags = [&flags[..], &["-shared", "-fPIC"]].concat();
            compile::sycl_program(release, &["benches/harness.cpp"], &flags)
        };
        match self {
            Self::Sycl => {
                vec![compile::sycl_program(
                    release,
                    &["benches/workloads/main.cpp", "benches/harness.cpp"],
                    &flags,
                )]
            }
            Self::Torch => {
                vec![compile::onednn_program(&["benches/workloads/torch.cpp", "benches/harness.cpp"], &flags)]
            }
            Self::Llama => {
                let [q4_0, f16] = ["q4_0", "f16"].map(toolchain::model);
                vec![toolchain::llama_python(), script("llama_steps.py"), harness(), q4_0, f16]
            }
            Self::Jax => vec![toolchain::jax_python(), script("jax_steps.py"), harness()],
        }
    }
}

impl Process {
    /// Starts it, under `tool` and its options if there are any.
    pub fn start(self, run: Run, tool: &[String], variables: &[(&str, &OsStr)]) -> Server {
        let (words, tool) =
            (self.program.words(run.release), tool.iter().map(String::as_str).collect::<Vec<_>>());
        let mut setup = run.contender.setup(Bed::Intel, run.release);
        match self.program {
            Program::Sycl => {}
            Program::Torch => setup.more_libraries.push(toolchain::onednn().join("lib")),
            Program::Llama | Program::Jax => setup = setup.for_python(&words[0]),
        }
        if self.program != Program::Sycl {
            // oneDNN asks OpenCL's driver what the GPU is.
            setup.variables.push(("OCL_ICD_FILENAMES".into(), Some(toolchain::intel_opencl().into())));
        }
        let log = artifacts::scratch("bench").join(run.name(self.name) + ".log");
        let mut command = setup.command_under(&tool, &words[0]);
        command.args(&words[1..]).envs(RING_STAYS_ON).env("PYTHONDONTWRITEBYTECODE", "1");
        command.envs(self.variables.iter().copied()).envs(variables.iter().copied());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::create(&log).expect("target/ is writable"));
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Server { child, answers, log }
    }
}

impl Server {
    /// Makes each line of `requests`, and gives the answer to the last.
    pub fn ask(&mut self, requests: &str) -> Vec<f64> {
        requests.lines().fold(Vec::new(), |_, request| {
            // If the program has died, there is no answer either, and its log says why.
            _ = writeln!(self.child.stdin.as_mut().expect("it is piped"), "{request}");
            let mut lines = (&mut self.answers).lines().map_while(Result::ok);
            let answer = lines.find_map(|line| {
                line.strip_prefix("answer")?.split_whitespace().map(|number| number.parse().ok()).collect()
            });
            answer.unwrap_or_else(|| panic!("no answer to `{request}`: see {}", self.log.display()))
        })
    }

    /// Ends the program by closing its input.
    pub fn finish(mut self) {
        let status = self.child.wait().expect("the child can be waited for");
        assert!(status.success(), "the program ended with {status}: see {}", self.log.display());
        let log = fs::read(&self.log).expect("the log was made");
        // A setting that was refused would put another contender's figures under this one's name.
        assert!(!String::from_utf8_lossy(&log).contains("zeal: ignoring"), "see {}", self.log.display());
    }
}
