//! Holds the device and reads its counters, on the beds that allow it.

use std::env;
use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;
use std::sync::LazyLock;
use std::time::Duration;

use libloading::Library;

use crate::ffi::{c_string, open, symbol};
use crate::{Bed, not_applicable};

static CPU_DEVICE: LazyLock<Library> = LazyLock::new(|| {
    if Bed::current() != Bed::Cpu {
        not_applicable("it needs the CPU device's controls");
    }
    open(env::var_os("ZE_ENABLE_ALT_DRIVERS").expect("the cpu bed names its driver"))
});

/// The mock is preloaded, so the program's own handle finds it.
static MOCK_XE: LazyLock<Library> = LazyLock::new(|| libloading::os::unix::Library::this().into());

/// The controls of the bed. Where it lacks one, using it ends the test as not applicable.
#[derive(Clone, Copy)]
pub struct Control;

/// Keeps the device from running on its own until it is dropped.
#[must_use = "the device is released when this is dropped"]
pub struct Held(unsafe extern "C" fn(c_int));

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the function takes any value.
        unsafe { self.0(0) }
    }
}

impl Control {
    /// Holds the CPU device or Intel's driver.
    pub fn hold(self) -> Held {
        // SAFETY: both exports have this type, and take any value.
        unsafe {
            let held = Held(Self::on_either_bed("hold"));
            held.0(1);
            held
        }
    }

    /// A counter of the CPU device:
    ///
    /// | name | counts |
    /// |---|---|
    /// | `kernels`, `copies`, `fills`; `pending` | Commands that have executed; those that have not finished |
    /// | `wait_events` | Handles in wait lists |
    /// | `staged_copies` | Copies of pageable memory that Intel's driver would stage |
    /// | `blocked_queries` | Queries that blocked for a pending event's timestamps |
    /// | `migrations` | Shared allocations migrated, at each submission |
    /// | `flushes`; `unflushed_bytes` | Flushes of the cache; bytes that it hides from the host |
    /// | `unprinted` | `printf` launches of executed lists, until their queue is found idle |
    /// | `violations`, `violation:RULE` | The referee's reports |
    /// | `init_flags`; `last_launch_indirect_flags` | The flags of the last `zeInit`; those of the last kernel |
    /// | `residency:N`; `peer_bytes:N` | Calls that made memory resident on device N; other devices' bytes there |
    /// | `live_bytes`; `live:KIND` | Allocated bytes; living objects, such as `allocation` or `command_list` |
    /// | `stalled`; `fault_pending` | 1 while a call is stalled; 1 while a fault is armed |
    ///
    /// Intel's driver has `kernels` and `copies`: those that the GPU's compute and copy engines reached. It also
    /// has `stalls`, `flushes` of the data cache, and `overlaps`: the kernels that started while another was running.
    #[track_caller]
    pub fn counter(self, name: &str) -> u64 {
        let text = c_string(name);
        // SAFETY: both exports have this type, and the name outlives the call.
        let value = unsafe {
            Self::on_either_bed::<unsafe extern "C" fn(*const c_char) -> u64>("counter")(text.as_ptr())
        };
        if value == u64::MAX && Bed::current() == Bed::Intel {
            not_applicable(&format!("it needs the CPU device's counter of {name}"));
        }
        assert_ne!(value, u64::MAX, "there is no counter named {name}");
        value
    }

    /// Calls so far to one function of the CPU device, or to all, queries included.
    pub fn calls(self, function: Option<&str>) -> u64 {
        let name = function.map(c_string);
        // SAFETY: the export has this type, and the name outlives the call.
        unsafe {
            symbol::<unsafe extern "C" fn(*const c_char) -> u64>(&CPU_DEVICE, "zeal_cpu_calls")(
                name.as_ref().map_or(null(), |name| name.as_ptr()),
            )
        }
    }

    /// Makes the `nth` call from now to one function of the CPU device, or to any, fail. 0 disarms.
    pub fn fail(self, function: Option<&str>, nth: u64, result: level_zero_sys::ze_result_t) {
        let name = function.map(c_string);
        // SAFETY: the export has this type, and the name outlives the call.
        unsafe {
            symbol::<unsafe extern "C" fn(*const c_char, u64, u32)>(&CPU_DEVICE, "zeal_cpu_fail")(
                name.as_ref().map_or(null(), |name| name.as_ptr()),
                nth,
                result,
            );
        }
    }

    /// Stalls the next call to a function of the CPU device, as the counter `stalled` then shows. `None`
    /// lets it go on.
    pub fn stall(self, function: Option<&str>) {
        let name = function.map(c_string);
        // SAFETY: the export has this type, and the name outlives the call.
        unsafe {
            symbol::<unsafe extern "C" fn(*const c_char)>(&CPU_DEVICE, "zeal_cpu_stall")(
                name.as_ref().map_or(null(), |name| name.as_ptr()),
            );
        }
    }

    /// Has the GPU finish each submission before Intel's driver returns from it, until the result is dropped.
    /// Kernels must take no time.
    pub fn keep_up(self) -> Held {
        // SAFETY: the export has this type, and takes any value.
        unsafe {
            let lockstep = Held(Self::on_mock("mock_xe_lockstep"));
            lockstep.0(1);
            lockstep
        }
    }

    /// Makes each kernel that starts from now on take this long on Intel's driver.
    pub fn set_kernel_time(self, time: Duration) {
        Self::set_time("mock_xe_kernel_time", time);
    }

    /// Adds this to a kernel's time for each of its work-groups, so that a program can mix lengths.
    pub fn set_group_time(self, time: Duration) {
        Self::set_time("mock_xe_group_time", time);
    }

    /// Makes each stall of the GPU take this long, once the kernels before it have ended.
    pub fn set_stall_time(self, time: Duration) {
        Self::set_time("mock_xe_stall_time", time);
    }

    /// The processor time of the mock's thread so far, which is the GPU's and not the program's.
    pub fn gpu_thread_time(self) -> Duration {
        // SAFETY: the export has this type.
        Duration::from_nanos(unsafe {
            Self::on_mock::<unsafe extern "C" fn() -> u64>("mock_xe_thread_time")()
        })
    }

    /// Has the mock append each kernel to a file, or stop doing so.
    pub(crate) fn log_dispatches(self, file: Option<&Path>) {
        let path = file.map(|file| CString::new(file.as_os_str().as_bytes()).expect("a path has no NUL"));
        // SAFETY: the export has this type, and the path outlives the call.
        unsafe {
            Self::on_mock::<unsafe extern "C" fn(*const c_char)>("mock_xe_log_dispatches")(
                path.as_ref().map_or(null(), |path| path.as_ptr()),
            );
        }
    }

    fn set_time(export: &str, time: Duration) {
        // SAFETY: each export that sets a time has this type.
        unsafe { Self::on_mock::<unsafe extern "C" fn(u64)>(export)(time.as_nanos() as u64) }
    }

    /// # Safety
    /// `F` must be the type of the export.
    unsafe fn on_mock<F: Copy>(export: &str) -> F {
        if Bed::current() != Bed::Intel {
            not_applicable("it needs the intel bed");
        }
        // SAFETY: the caller names the right type, and the mock is never closed.
        unsafe { symbol(&MOCK_XE, export) }
    }

    /// # Safety
    /// `F` must be the type of both `zeal_cpu_NAME` and `mock_xe_NAME`.
    unsafe fn on_either_bed<F: Copy>(name: &str) -> F {
        let (library, prefix) = match Bed::current() {
            Bed::Intel => (&MOCK_XE, "mock_xe"),
            Bed::Cpu | Bed::Gpu => (&CPU_DEVICE, "zeal_cpu"),
        };
        // SAFETY: the caller names the right type, and neither library is ever closed.
        unsafe { symbol(library, &format!("{prefix}_{name}")) }
    }
}
