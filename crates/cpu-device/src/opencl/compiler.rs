//! Compiles in another process.
//!
//! The OpenCL runtime's compiler trusts its input: on malformed SPIR-V it crashes or exits, and no check
//! short of a full validator would prevent that. So it runs in a child, whose death is a failed build.
//! The child is this library itself, which the dynamic linker can start at [`zeal_cpu_compiler`]. It
//! serves requests on its standard input until that closes, since starting the compiler takes longer
//! than most builds. It ends with the program, even in the middle of a build.

use std::ffi::{CStr, OsStr, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::program::Program;
use super::{RUNTIME, Runtime, progress, runtime};
use crate::mapping::Source;
use crate::native::{self, Unit};
use crate::sub_groups;

/// The most of a dying compiler's output that goes into a build log.
const LOG_TAIL: usize = 4096;
/// How often a busy compiler looks whether the program is still there.
const WATCH_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Task {
    /// Compile and link, and give the runtime's binary.
    Build,
    /// Only see whether each unit compiles.
    Check,
}

impl Task {
    /// The error is the build log.
    fn perform(self, units: &[Unit]) -> Result<Vec<u8>, String> {
        match self {
            Self::Build => Program::from_spirv(units)?.binary(),
            Self::Check => {
                units.iter().try_for_each(|unit| Program::compile(unit).map(drop)).map(|()| Vec::new())
            }
        }
    }

    /// Performs it in the child, or here if no child can be started.
    pub fn run(self, units: &[Unit]) -> Result<Vec<u8>, String> {
        // The runtime reads its settings once, so each layout of sub-groups has a compiler of its own.
        static COMPILERS: Mutex<[Option<Compiler>; 2]> = Mutex::new([None, None]);
        let mut slots = COMPILERS.lock();
        progress::during(units, || self.run_with(&mut slots, units))
    }

    fn run_with(self, slots: &mut [Option<Compiler>; 2], units: &[Unit]) -> Result<Vec<u8>, String> {
        let linear = sub_groups::need_linear(units);
        let slot = &mut slots[usize::from(linear)];
        let known = slot.take().take_if(Compiler::is_usable);
        let Some(mut compiler) = known.or_else(|| Compiler::start(&runtime().ok()?.path, linear).ok()) else {
            let (variable, value) = sub_groups::LINEAR;
            if linear && std::env::var_os(variable).is_none_or(|set| set != value) {
                return Err(format!(
                    "no compiler process can be started, so sub-groups need {variable}={value}"
                ));
            }
            return self.perform(units);
        };
        match compiler.ask(self as u8, &native::encode(units)) {
            Ok((succeeded, reply)) => {
                *slot = Some(compiler);
                if succeeded != 0 { Ok(reply) } else { Err(String::from_utf8_lossy(&reply).into_owned()) }
            }
            Err(_) => Err(compiler.crash_log()),
        }
    }
}

struct Compiler {
    process: Child,
    channel: UnixStream,
    /// What it writes to stdout and stderr.
    output: Source,
    owner: u32,
}

impl Compiler {
    fn start(runtime: &Path, linear: bool) -> io::Result<Self> {
        unsafe extern "C" {
            /// Only here because the dynamic linker defines it.
            fn __tls_get_addr();
        }
        let (channel, theirs) = UnixStream::pair()?;
        let output = Source::new(0).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let mut command = Command::new(file_of(__tls_get_addr as _)?);
        command.arg(file_of(serve as _)?).env_remove("LD_PRELOAD").stdin(OwnedFd::from(theirs));
        command.envs(linear.then_some(sub_groups::LINEAR));
        // In a group of its own it misses the Ctrl-C that an interpreter survives.
        command.stdout(output.file.try_clone()?).stderr(output.file.try_clone()?).process_group(0);
        let process = command.spawn()?;
        drop(command);
        let mut compiler = Self { process, channel, output, owner: std::process::id() };
        match compiler.ask(0, runtime.as_os_str().as_bytes()) {
            Ok(_) => Ok(compiler),
            Err(_) => Err(io::Error::other(compiler.crash_log())),
        }
    }

    /// A forked process must not use its parent's compiler. One that was killed while idle is replaced, or the
    /// next module would be reported as having crashed it.
    fn is_usable(&mut self) -> bool {
        self.owner == std::process::id() && matches!(self.process.try_wait(), Ok(None))
    }

    fn ask(&mut self, tag: u8, request: &[u8]) -> io::Result<(u8, Vec<u8>)> {
        send(&mut self.channel, tag, request)?;
        receive(&mut self.channel)
    }

    fn crash_log(mut self) -> String {
        drop(self.channel);
        let end = self.process.wait().map_or(String::new(), |status| format!(" ({status})"));
        let length = self.output.file.metadata().map_or(0, |about| about.len());
        let mut tail = [0; LOG_TAIL];
        let count = self.output.file.read_at(&mut tail, length.saturating_sub(LOG_TAIL as u64)).unwrap_or(0);
        format!(
            "the compiler stopped{end}, so the SPIR-V is probably invalid\n{}",
            String::from_utf8_lossy(&tail[..count])
        )
    }
}

/// The file from which the code at `address` was loaded.
fn file_of(address: *const c_void) -> io::Result<PathBuf> {
    // SAFETY: `dladdr` takes any address, and on success names a file that stays loaded.
    unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        if libc::dladdr(address, &mut found) == 0 {
            return Err(io::ErrorKind::NotFound.into());
        }
        std::path::absolute(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()))
    }
}

/// A message is a byte that tags it, its length and its bytes.
fn send(channel: &mut UnixStream, tag: u8, bytes: &[u8]) -> io::Result<()> {
    channel.write_all(&[&[tag][..], &bytes.len().to_ne_bytes(), bytes].concat())
}

fn receive(channel: &mut UnixStream) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 1 + size_of::<usize>()];
    channel.read_exact(&mut head)?;
    let [tag, length @ ..] = head;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    channel.read_exact(&mut bytes)?;
    Ok((tag, bytes))
}

/// Where the library starts when it is run as a program. The kernel leaves the stack aligned for a call.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn zeal_cpu_compiler() -> ! {
    std::arch::naked_asm!("call {}", sym serve)
}

extern "C" fn serve() -> ! {
    // Its work ends with an error: the parent has closed the channel, or there is no runtime.
    let _ = answer_requests();
    // SAFETY: there is nothing to clean up, and the runtime's destructors only take time.
    unsafe { libc::_exit(0) }
}

fn answer_requests() -> io::Result<()> {
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit is a valid structure. A crash here is expected, and is no reason to fill a disk.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core) };
    let mut channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // SAFETY: no handler is installed. Output past `ulimit -f` is then dropped, and does not end the compiler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let program = parent_id();
    let (_, path) = receive(&mut channel)?;
    RUNTIME
        .get_or_init(|| Runtime::open(Path::new(OsStr::from_bytes(&path))))
        .as_ref()
        .ok_or(io::ErrorKind::NotFound)?;
    send(&mut channel, 1, &[])?;
    loop {
        let (task, request) = receive(&mut channel)?;
        let task = if task == Task::Build as u8 { Task::Build } else { Task::Check };
        let units = native::decode(&request).map_err(io::Error::other)?;
        match while_alive(program, || task.perform(&units)) {
            Ok(binary) => send(&mut channel, 1, &binary)?,
            Err(log) => send(&mut channel, 0, log.as_bytes())?,
        }
    }
}

/// Does `work`, but ends this process if its parent, `program`, ends first. The kernel's signal for a parent's
/// death would not do, since it comes when the thread that started this process ends.
fn while_alive<T>(program: u32, work: impl FnOnce() -> T) -> T {
    let (_working, done) = mpsc::channel::<()>();
    // Without the thread, the compiler still ends when the build does.
    let _ = thread::Builder::new().spawn(move || {
        while done.recv_timeout(WATCH_PERIOD) == Err(RecvTimeoutError::Timeout) {
            if parent_id() != program {
                // SAFETY: there is nothing to clean up.
                unsafe { libc::_exit(1) }
            }
        }
    });
    work()
}
