//! Runs the program once, and measures it.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Instant;
use std::{io, mem};

use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::program::Program;
use crate::scratch::Scratch;

/// How long an interrupted program has to tidy up. Intel's compiler, for one, catches the signal and goes on.
const GRACE_SECONDS: u32 = 2;

const PASSED_ON: [c_int; 5] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGALRM];

/// The process group of the program while it runs, and the signal that ended the comparison. Each is else 0.
static GROUP: AtomicI32 = AtomicI32::new(0);
static INTERRUPTION: AtomicI32 = AtomicI32::new(0);

pub struct Run {
    pub status: ExitStatus,
    pub wall_seconds: f64,
    /// That of all its threads, and of the children that it waited for.
    pub cpu_seconds: f64,
    pub peak_bytes: f64,
    pub stdout: Scratch,
    pub stderr: Scratch,
}

/// From now on a signal that would end the command ends the program first, with all that it started.
pub fn pass_on_signals() {
    // SAFETY: the handler makes only calls that are safe in one.
    unsafe {
        // An inherited SIG_IGN would discard the program's status and usage.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        for signal in PASSED_ON {
            if libc::signal(signal, interrupt as extern "C" fn(c_int) as usize) == libc::SIG_IGN
                && signal != libc::SIGALRM
            {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Once no program is left to run, a signal ends the command at once again.
pub fn stop_passing_on_signals() -> Result<()> {
    for signal in PASSED_ON {
        // SAFETY: touches no memory.
        unsafe {
            if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
    unless_interrupted()
}

extern "C" fn interrupt(signal: c_int) {
    let is_first = INTERRUPTION.compare_exchange(0, signal, SeqCst, SeqCst).is_ok();
    signal_program(if is_first { signal } else { libc::SIGKILL });
    // SAFETY: touches no memory. The alarm is a second signal.
    unsafe { libc::alarm(GRACE_SECONDS) };
}

fn signal_program(signal: c_int) {
    let group = GROUP.load(SeqCst);
    if group != 0 {
        // SAFETY: touches no memory, and the group is the program's own.
        unsafe { libc::kill(-group, signal) };
    }
}

fn unless_interrupted() -> Result<()> {
    match INTERRUPTION.load(SeqCst) {
        0 => Ok(()),
        signal => {
            signal_program(libc::SIGKILL);
            Err(Error::new("interrupted", "The program was stopped, and nothing was compared.")
                .with_status(128 + signal))
        }
    }
}

pub fn once(program: &Program, environment: &Environment) -> Result<Run> {
    unless_interrupted()?;
    let (stdout, stderr) = (Scratch::new()?, Scratch::new()?);
    let stream = |file: &Scratch| file.0.try_clone().map_err(Scratch::error);
    let mut command = program.command();
    environment.apply_to(&mut command);
    command.stdin(Stdio::null()).stdout(stream(&stdout)?).stderr(stream(&stderr)?).process_group(0);

    let start = Instant::now();
    let child = command.spawn().map_err(|cause| program.cannot_run(&cause))?.id().cast_signed();
    GROUP.store(child, SeqCst);
    let waited = wait_for(child);
    let wall_seconds = start.elapsed().as_secs_f64();
    unless_interrupted()?;
    GROUP.store(0, SeqCst);

    let (status, usage) = waited.map_err(|cause| program.cannot_run(&cause))?;
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu_seconds = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Ok(Run { status, wall_seconds, cpu_seconds, peak_bytes: usage.ru_maxrss as f64 * 1024.0, stdout, stderr })
}

/// `Child::wait` does not give the usage.
fn wait_for(child: libc::pid_t) -> io::Result<(ExitStatus, libc::rusage)> {
    // SAFETY: `rusage` is plain data, the outputs are locals, and the child is ours. `signal` has the call
    // start again after a handler.
    unsafe {
        let (mut status, mut usage) = (0, mem::zeroed());
        if libc::wait4(child, &mut status, 0, &mut usage) < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((ExitStatus::from_raw(status), usage))
    }
}
