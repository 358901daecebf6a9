//! Gives each test the process that it asks for.
//!
//! The loaders and drivers read their variables once, so a test's body runs in a child: the same
//! binary, told to run just that test. A test may start several children, and each is told which of
//! the test's bodies is its own.

use std::cell::{Cell, RefCell};
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, io, thread};

use crate::process::NOT_APPLICABLE;
use crate::{
    Adapter, Agreement, Bed, DispatchLogs, Fixture, Output, Profile, Release, Setup, artifacts, execute,
};

/// Holds, in a child, the number of the body to run.
const BODY: &str = "ZEAL_TEST_BODY";
/// Begins the last line of a child whose body ran to its end.
const DONE: &str = "test-support: done";
/// Long enough for a loaded machine: only a hang should reach it.
const TIMEOUT: Duration = Duration::from_secs(120);
/// The loader's checks, which are on wherever the referee is absent.
const LOADER_CHECKS: [&str; 3] =
    ["ZE_ENABLE_VALIDATION_LAYER", "ZE_ENABLE_PARAMETER_VALIDATION", "ZEL_ENABLE_BASIC_LEAK_CHECKER"];

/// Begins the description of a test, from the configuration that `ZEAL_TEST_*` gives.
pub fn test() -> Test {
    Test { setup: Setup::current(), obstacle: None, timeout: patience(TIMEOUT), may_leak: false }
}

/// How often to repeat something: `full`, or a twentieth of it with `ZEAL_TEST_BRIEF=1`.
///
/// A long test runs at full length once, and briefly on each of the other configurations.
pub fn rounds(full: usize) -> usize {
    if env::var("ZEAL_TEST_BRIEF").is_ok_and(|value| value == "1") { full.div_ceil(20) } else { full }
}

/// How long to wait before calling something a hang: `usual`, or ten times that under `ZEAL_TEST_UNDER`.
pub fn patience(usual: Duration) -> Duration {
    if is_under_tool() { 10 * usual } else { usual }
}

/// Whether children run under `ZEAL_TEST_UNDER`. Their resident memory is then mostly the tool's.
pub fn is_under_tool() -> bool {
    !tool().is_empty()
}

/// The command line that each child runs under.
fn tool() -> String {
    env::var("ZEAL_TEST_UNDER").unwrap_or_default()
}

/// What a test needs. A test that cannot apply to the current bed prints why.
#[derive(Clone)]
#[must_use = "a test does nothing until it is run"]
pub struct Test {
    setup: Setup,
    obstacle: Option<String>,
    timeout: Duration,
    may_leak: bool,
}

impl Test {
    /// For a test that races zeal's timer, which a tool such as valgrind does not slow down with it.
    pub fn at_full_speed(self) -> Self {
        self.only_if(!is_under_tool(), "a process that no tool slows down")
    }

    /// Applies only if `condition` holds; `need` completes "it needs …".
    pub fn only_if(mut self, condition: bool, need: &str) -> Self {
        if !condition {
            self.obstacle.get_or_insert_with(|| format!("it needs {need}"));
        }
        self
    }

    /// Applies to one bed only.
    pub fn bed(self, bed: Bed) -> Self {
        let here = self.setup.bed == bed;
        self.only_if(here, &format!("the {} bed", bed.name()))
    }

    /// Needs kernels and copies to execute. [`Fixture::assert_data`] alone does not call for this.
    pub fn data(self) -> Self {
        let executes = self.setup.bed != Bed::Intel;
        self.only_if(executes, "kernels to execute")
    }

    /// Checks something that Intel's adapters do not promise.
    pub fn zeal_only(self) -> Self {
        let ours = self.setup.adapter == Adapter::Zeal;
        self.only_if(ours, "zeal")
    }

    /// Runs with this adapter, whichever is being tested.
    pub fn adapter(mut self, adapter: Adapter) -> Self {
        self.setup.adapter = adapter;
        self
    }

    /// Runs on this release, whichever is being tested.
    pub fn release(mut self, release: Release) -> Self {
        self.setup.release = release;
        self
    }

    /// Runs on this release if an older one is being tested.
    pub fn since(self, release: Release) -> Self {
        let release = release.max(self.setup.release);
        self.release(release)
    }

    /// Runs on the CPU device with this profile.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.setup.profile = profile;
        self.bed(Bed::Cpu)
    }

    /// Runs on several CPU devices, with or without peer access.
    pub fn devices(self, count: u32, peer_access: bool) -> Self {
        let peer = if peer_access { "1" } else { "0" };
        self.bed(Bed::Cpu).env("ZEAL_CPU_DEVICES", count.to_string()).env("ZEAL_CPU_PEER", peer)
    }

    /// Runs on the CPU device with every command completing at once, which also starts fastest.
    pub fn noop(self) -> Self {
        self.bed(Bed::Cpu).env("ZEAL_CPU_NOOP", "1").unshuffled()
    }

    /// Has Intel's driver simulate another product, such as `pvc` (Max) or `dg2` (Arc A). That shows the
    /// product's properties and compiler, but no event completes and contexts may fail: use
    /// [`run_bare`](Self::run_bare) and [`Platform::load`](crate::Platform::load).
    pub fn simulating(self, product: &str) -> Self {
        let keys = [
            ("NEOReadDebugKeys", "1"),
            ("SetCommandStreamReceiver", "1"),
            ("UseAubStream", "0"),
            ("ProductFamilyOverride", product),
            ("HardwareInfoOverride", "5x4x8"),
            ("UseBindlessMode", "0"),
            ("UseExternalAllocatorForSshAndDsh", "0"),
        ];
        keys.into_iter()
            .fold(self.bed(Bed::Intel).without_env("OverrideHwIpVersion"), |test, (name, value)| {
                test.env(name, value)
            })
    }

    /// Has Intel's driver flush the data cache for the host, as it must on Arc A, Meteor Lake, Lunar Lake and
    /// Panther Lake. The counter `flushes` shows how often the GPU then does so.
    pub fn flushing(self) -> Self {
        self.bed(Bed::Intel).env("NEOReadDebugKeys", "1").env("AllowDcFlush", "1")
    }

    /// The same, with the IP version of Lunar Lake, from which zeal knows that it needs flushes.
    pub fn on_lunar_lake(self) -> Self {
        self.flushing().env("OverrideHwIpVersion", "83951620")
    }

    /// Runs on Intel's driver with kernels that take this long. Up to four overlap, unless a semaphore or a
    /// stall parts them. [`Control`](crate::Control) can change this time and the next two while a body runs.
    pub fn kernel_time(self, time: Duration) -> Self {
        self.mock_time("MOCK_XE_KERNEL_US", time)
    }

    /// Adds this to a kernel's time for each of its work-groups.
    pub fn group_time(self, time: Duration) -> Self {
        self.mock_time("MOCK_XE_GROUP_US", time)
    }

    /// Runs on Intel's driver with stalls that take this long.
    pub fn stall_time(self, time: Duration) -> Self {
        self.mock_time("MOCK_XE_STALL_US", time)
    }

    fn mock_time(self, variable: &str, time: Duration) -> Self {
        self.with_steady_ring().env(variable, (time.as_nanos() as f64 / 1000.0).to_string())
    }

    /// Runs on Intel's driver with a copy engine that really copies, so that shared memory migrates.
    pub fn copying(self) -> Self {
        self.bed(Bed::Intel).env("MOCK_XE_COPIES", "1")
    }

    /// Keeps Intel's driver from stopping its ring when idle. It does so on a timer, with stalls that would upset
    /// a count of them. Setting one of the mock's times implies this.
    pub fn with_steady_ring(self) -> Self {
        self.bed(Bed::Intel).env("NEOReadDebugKeys", "1").env("EnableDirectSubmissionController", "0")
    }

    /// Undoes [`with_steady_ring`](Self::with_steady_ring). After some thousand launches the driver's exit waits for its
    /// ring to be stopped.
    pub fn with_ring_that_stops(self) -> Self {
        self.without_env("EnableDirectSubmissionController")
    }

    /// Has Intel's driver ask the kernel for each submission, as on Arc A under i915, and keep no ring.
    pub fn without_ring(self) -> Self {
        self.bed(Bed::Intel).env("NEOReadDebugKeys", "1").env("EnableDirectSubmission", "0")
    }

    /// Has the CPU device shuffle, with this seed unless the configuration has one.
    pub fn shuffled(mut self, seed: u64) -> Self {
        self.setup.shuffle.get_or_insert(seed);
        self
    }

    /// Has the CPU device start each command as soon as it can.
    pub fn unshuffled(mut self) -> Self {
        self.setup.shuffle = None;
        self
    }

    /// Has the UR loader find the adapter by searching, beside Intel's other adapters.
    pub fn searched(mut self) -> Self {
        self.setup.search = true;
        self
    }

    /// Runs with this version of the Level Zero loader, on the CPU device.
    pub fn loader(mut self, version: &'static str) -> Self {
        self.setup.loader = Some(version);
        self.bed(Bed::Cpu)
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.setup.variables.push((name.to_owned(), Some(value.into())));
        self
    }

    /// Removes a variable.
    pub fn without_env(mut self, name: &str) -> Self {
        self.setup.variables.push((name.to_owned(), None));
        self
    }

    /// Leaves driver objects behind on purpose.
    pub fn may_leak(mut self) -> Self {
        self.may_leak = true;
        self
    }

    /// Allows this long instead of two minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The configuration so far.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Runs `body` in a child, with the adapter loaded and a context on all its devices.
    #[track_caller]
    pub fn run(self, body: impl FnOnce(&Fixture)) {
        self.output(body);
    }

    /// As [`run`](Self::run), and gives the child's output.
    ///
    /// There is none if the test does not apply, nor in a child that is on its way to a later body.
    #[track_caller]
    pub fn output(self, body: impl FnOnce(&Fixture)) -> Option<Output> {
        self.run_bare(|| body(&Fixture::new()))
    }

    /// As [`output`](Self::output), but nothing is loaded before `body` runs.
    #[track_caller]
    pub fn run_bare(self, body: impl FnOnce()) -> Option<Output> {
        thread_local!(static BODIES: Cell<u32> = const { Cell::new(0) });
        let number = BODIES.replace(BODIES.get() + 1).to_string();
        if let Ok(wanted) = env::var(BODY) {
            if wanted == number {
                body();
                eprintln!("{DONE}");
                process::exit(0);
            }
            return None;
        }
        let mut child = self.command(artifacts::this_program())?;
        child.args(["--exact", &test_name(), "--nocapture", "--quiet"]).env(BODY, number);
        let output = execute(&mut child, self.timeout);
        output.assert_success();
        if let Some(reason) = output.stderr.lines().find_map(|line| line.strip_prefix(NOT_APPLICABLE)) {
            announce(reason);
            return None;
        }
        assert!(output.stderr.contains(DONE), "the test's body did not run to its end\n{output}");
        self.assert_no_leak(&output);
        Some(output)
    }

    /// Runs `body` on Intel's driver under zeal and under Intel's v2 adapter, and checks that both give the GPU
    /// the same kernels in the same order. One thread must submit them, and wait for them.
    #[track_caller]
    pub fn same_dispatches(self, body: impl Fn(&Fixture)) -> Option<Agreement> {
        self.dispatch_logs(body).map(|logs| logs.assert_same())
    }

    /// As [`same_dispatches`](Self::same_dispatches), but leaves the comparing to the caller.
    #[track_caller]
    pub fn dispatch_logs(self, body: impl Fn(&Fixture)) -> Option<DispatchLogs> {
        // A child that is on its way to its body must leave the parent's files alone.
        let logs = env::var_os(BODY).is_none().then(|| DispatchLogs::new(&test_name()));
        let ran = DispatchLogs::ADAPTERS.map(|adapter| {
            let mut test = self.clone().bed(Bed::Intel).zeal_only().adapter(adapter);
            if let Some((name, file)) = logs.as_ref().map(|logs| logs.variable(adapter)) {
                test = test.env(name, file);
            }
            test.output(&body).is_some()
        });
        logs.filter(|_| ran == [true; 2])
    }

    /// Runs a program, which must succeed with no violation and no leak.
    #[track_caller]
    pub fn run_program(self, program: impl AsRef<Path>, arguments: &[impl AsRef<OsStr>]) -> Option<Output> {
        let output = execute(self.command(program)?.args(arguments), self.timeout);
        output.assert_success();
        self.assert_no_leak(&output);
        Some(output)
    }

    /// The command for [`execute`], where a program is meant to fail. None if the test does not apply.
    pub fn command(&self, program: impl AsRef<Path>) -> Option<Command> {
        let mut setup = self.setup.clone();
        if setup.bed != Bed::Cpu {
            setup.variables.splice(0..0, LOADER_CHECKS.map(|name| (name.to_owned(), Some("1".into()))));
        }
        self.applies().then(|| setup.command_under(&tool().split_whitespace().collect::<Vec<_>>(), program))
    }

    fn applies(&self) -> bool {
        if env::var_os(BODY).is_some() {
            return false;
        }
        self.obstacle.as_deref().map(announce).is_none()
    }

    #[track_caller]
    fn assert_no_leak(&self, output: &Output) {
        assert!(self.may_leak || !output.has_leak(), "the Level Zero loader found a leak\n{output}");
    }
}

fn test_name() -> String {
    thread::current().name().expect("a test runs on a thread that has its name").to_owned()
}

/// Writes past the harness's capture, which would hide the line of a test that passes. A test of several
/// bodies says the same thing once.
fn announce(reason: &str) {
    thread_local!(static LAST: RefCell<String> = const { RefCell::new(String::new()) });
    if LAST.replace(reason.to_owned()) == reason {
        return;
    }
    let line = format!("test {} ... does not apply: {reason}\n", test_name());
    io::stderr().write_all(line.as_bytes()).expect("stderr is open");
}
