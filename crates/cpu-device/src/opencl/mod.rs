//! Compiles and runs kernels on Intel's OpenCL CPU runtime.

mod api;
mod cache;
mod compiler;
mod find;
mod flags;
pub mod image;
mod kernel;
mod paired_math;
mod program;
mod progress;

use std::cell::Cell;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use libloading::Library;
use parking_lot::Mutex;

use self::api::*;
pub use self::kernel::{Kernel, Range, Value};
pub use self::program::Program;
use crate::schedule;

static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();
/// The runtime's own destructors are about to run, after which it must be left alone.
static EXITING: AtomicBool = AtomicBool::new(false);

struct Runtime {
    cl: Core,
    intel: Intel,
    device: Id,
    context: Id,
    path: PathBuf,
    /// The versions of the runtime and the processor.
    identity: String,
}

/// Starts the runtime, or says what to install. This has to happen in `zeInit`: whatever the program
/// constructs after that is then destroyed while the runtime still works.
pub fn start() -> bool {
    static STARTER: AtomicU32 = AtomicU32::new(0);
    extern "C" fn at_exit() {
        // A forked child has none of the workers, and perhaps a lock that one of them held.
        if STARTER.load(SeqCst) == std::process::id() {
            schedule::drain();
        }
        EXITING.store(true, SeqCst);
    }
    let runtime = RUNTIME.get_or_init(|| {
        STARTER.store(std::process::id(), SeqCst);
        let runtime = find::candidates().iter().find_map(|path| Runtime::open(path));
        match runtime {
            // SAFETY: the handler stays mapped, since this library is never unloaded.
            Some(_) => _ = unsafe { libc::atexit(at_exit) },
            None => crate::say(find::ADVICE),
        }
        runtime
    });
    runtime.is_some()
}

pub fn has_shut_down() -> bool {
    EXITING.load(SeqCst)
}

fn runtime() -> Result<&'static Runtime, String> {
    let runtime = RUNTIME.get().and_then(Option::as_ref).filter(|_| !has_shut_down());
    runtime.ok_or_else(|| "the OpenCL runtime has shut down".into())
}

fn check(what: &str, status: Status) -> Result<(), String> {
    if status == SUCCESS { Ok(()) } else { Err(format!("{what} failed with OpenCL error {status}")) }
}

/// Calls a function that returns an object and writes its status.
fn create(what: &str, call: impl FnOnce(*mut Status) -> Id) -> Result<Id, String> {
    let mut status = SUCCESS;
    let id = call(&mut status);
    check(what, status).map(|()| id)
}

/// Asks for the size of a string, and then for the string.
fn query_text(query: impl Fn(usize, *mut c_void, *mut usize) -> Status) -> String {
    let mut size = 0;
    query(0, null_mut(), &mut size);
    let mut text = vec![0u8; size];
    query(size, text.as_mut_ptr().cast(), null_mut());
    String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned()
}

impl Runtime {
    fn open(path: &Path) -> Option<Self> {
        // SAFETY: the candidates are OpenCL libraries. Each call gets places as large as it is told.
        unsafe {
            let cl = Core::of(Box::leak(Box::new(Library::new(path).ok()?)))?;
            let mut count = 0;
            (cl.clGetPlatformIDs)(0, null_mut(), &mut count);
            let mut platforms = vec![Id::NULL; count as usize];
            (cl.clGetPlatformIDs)(count, platforms.as_mut_ptr(), null_mut());
            let (intel, device) = platforms.into_iter().find_map(|platform| {
                let mut device = Id::NULL;
                check("", (cl.clGetDeviceIDs)(platform, DEVICE_TYPE_CPU, 1, &mut device, null_mut())).ok()?;
                Some((Intel::of(&cl, platform)?, device))
            })?;
            let context =
                create("", |status| (cl.clCreateContext)(null(), 1, &device, null(), null(), status));
            let about =
                |what| query_text(|size, out, needed| (cl.clGetDeviceInfo)(device, what, size, out, needed));
            let identity = about(DRIVER_VERSION) + &about(DEVICE_NAME);
            Some(Self { context: context.ok()?, cl, intel, device, path: path.into(), identity })
        }
    }

    fn new_queue(&self, properties: u64) -> Result<Id, String> {
        let properties = [QUEUE_PROPERTIES, properties, 0];
        // SAFETY: the context and the device live for ever, and the list ends with 0.
        create("making a queue", |status| unsafe {
            (self.cl.clCreateCommandQueueWithProperties)(
                self.context,
                self.device,
                properties.as_ptr(),
                status,
            )
        })
    }

    /// Lends a queue for one kernel.
    ///
    /// The runtime's threads run only as many kernels at once as there are cores, so a few that spin
    /// would stop the rest. Hence one large kernel at a time gets those threads, and any other runs on
    /// the calling thread alone.
    fn with_queue(&self, is_large: bool, run: impl FnOnce(Id) -> Result<(), String>) -> Result<(), String> {
        static ALL_CORES: Mutex<Id> = Mutex::new(Id::NULL);
        thread_local!(static OWN: Cell<Id> = const { Cell::new(Id::NULL) });
        if let Some(mut queue) = is_large.then(|| ALL_CORES.try_lock()).flatten() {
            if *queue == Id::NULL {
                *queue = self.new_queue(0)?;
            }
            return run(*queue);
        }
        if OWN.get() == Id::NULL {
            OWN.set(self.new_queue(QUEUE_THREAD_LOCAL_EXEC)?);
        }
        run(OWN.get())
    }
}
