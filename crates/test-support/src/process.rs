//! Runs a child process to its end or to a deadline.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Begins the last line of a child that found it does not apply.
pub(crate) const NOT_APPLICABLE: &str = "test-support: not applicable: ";

/// Ends a test's body early, and has the reason shown.
pub fn not_applicable(reason: &str) -> ! {
    eprintln!("{NOT_APPLICABLE}{reason}");
    // SAFETY: ends the process, without exit handlers that would wait for unfinished work.
    unsafe { libc::_exit(0) }
}

/// What a finished process left behind.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Whether the Level Zero loader's leak checker, if it was on, found anything.
    pub fn has_leak(&self) -> bool {
        [&self.stdout, &self.stderr].iter().any(|text| text.contains("LEAK = "))
    }

    /// Panics if the CPU device reported a broken rule.
    #[track_caller]
    pub fn assert_no_violation(&self) {
        assert!(!self.stderr.contains("zeal-cpu: violation: "), "the referee reported a violation\n{self}");
    }

    /// Panics unless the process succeeded and the CPU device had nothing to report.
    #[track_caller]
    pub fn assert_success(&self) {
        self.assert_no_violation();
        assert!(self.status.success(), "the process failed\n{self}");
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// Runs a command and collects its output. At the timeout it is killed, with its children, and this panics.
#[track_caller]
pub fn execute(command: &mut Command, timeout: Duration) -> Output {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    // In a group of its own the child misses Ctrl-C, so it is told when its parent goes.
    // SAFETY: `prctl` is async-signal-safe and touches no memory.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let group = child.id().cast_signed();
    let (finished, watch) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        let expired = watch.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout);
        if expired {
            // SAFETY: `kill` touches no memory, and the group is the one made above.
            unsafe { libc::kill(-group, libc::SIGKILL) };
        }
        expired
    });
    let raw = child.wait_with_output().expect("the child can be waited for");
    drop(finished);
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let output = Output { status: raw.status, stdout: text(&raw.stdout), stderr: text(&raw.stderr) };
    assert!(!watchdog.join().expect("the watchdog cannot panic"), "no end after {timeout:?}\n{output}");
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout: Duration) -> Output {
        execute(Command::new("sh").args(["-c", script]), timeout)
    }

    #[test]
    #[should_panic = "no end after"]
    fn a_hang_is_killed_with_its_children() {
        shell("sleep 600 & wait", Duration::from_millis(50));
    }

    #[test]
    #[should_panic = "the referee reported a violation"]
    fn a_violation_fails_a_process_that_succeeded() {
        shell("echo 'zeal-cpu: violation: some-rule: details' >&2", Duration::from_secs(60)).assert_success();
    }
}
