//! A program on Intel's driver that answers the requests of `harness.cpp`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use test_support::{Bed, Release, artifacts, compile, toolchain};

use crate::selection::Run;

/// The release that llama.cpp's package is built for.
pub const LLAMA_RELEASE: Release = Release::V2025_3;

/// The driver stops its ring after some milliseconds with no submission. Under valgrind, and while other
/// contenders have their turn, that would happen where no real program would see it.
const RING_STAYS_ON: [(&str, &str); 2] =
    [("NEOReadDebugKeys", "1"), ("EnableDirectSubmissionController", "0")];

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    /// `stack.cpp`
    Patterns,
    /// `llama_token.py`
    Llama,
}

pub struct Server {
    child: Child,
    answers: BufReader<ChildStdout>,
    log: PathBuf,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Patterns => "stack",
            Self::Llama => "llama",
        }
    }

    /// Its command line, for which this builds or fetches whatever is missing.
    fn words(self, release: Release) -> Vec<PathBuf> {
        // The compiler's own system root lacks valgrind's header.
        let flags = ["-O2", "-Wall", "-Werror", "-idirafter", "/usr/include"];
        match self {
            Self::Patterns => {
                vec![compile::sycl_program(release, &["benches/stack.cpp", "benches/harness.cpp"], &flags)]
            }
            Self::Llama => vec![
                toolchain::llama_python(),
                toolchain::workspace().join("benches/llama_token.py"),
                compile::sycl_program(
                    release,
                    &["benches/harness.cpp"],
                    &[&flags[..], &["-shared", "-fPIC"]].concat(),
                ),
                toolchain::model("q4_0"),
            ],
        }
    }

    /// Starts it, under `tool` and its options if there are any.
    pub fn start(self, run: Run, tool: &[String], variables: &[(&str, &OsStr)]) -> Server {
        let (words, tool) = (self.words(run.release), tool.iter().map(String::as_str).collect::<Vec<_>>());
        let log = artifacts::scratch("bench").join(run.name(self.name()) + ".log");
        let mut command = run.contender.setup(Bed::Intel, run.release).command_under(&tool, &words[0]);
        command.args(&words[1..]).envs(RING_STAYS_ON).envs(variables.iter().copied());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::create(&log).expect("target/ is writable"));
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Server { child, answers, log }
    }
}

impl Server {
    pub fn ask(&mut self, request: &str) -> f64 {
        // If the program has died, there is no answer either, and its log says why.
        _ = writeln!(self.child.stdin.as_mut().expect("it is piped"), "{request}");
        let mut lines = (&mut self.answers).lines().map_while(Result::ok);
        let answer = lines.find_map(|line| line.strip_prefix("answer ")?.parse().ok());
        answer.unwrap_or_else(|| panic!("no answer to `{request}`: see {}", self.log.display()))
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
