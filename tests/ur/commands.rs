//! What the tests of several subjects share, and the fuzzer with them.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

/// Calls a UR function, and gives its result.
macro_rules! ur {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: these tests pass live handles and valid memory, or null where that is to be refused.
        unsafe { Ur.$function($($argument),*) }
    };
}

/// Enqueues with no waits and no event. The arguments are those between the queue and the wait list.
macro_rules! enqueue {
    ($queue:expr, $function:ident($($argument:expr),* $(,)?)) => {
        ur!($function($queue.raw(), $($argument,)* 0, null(), null_mut()))
    };
}

/// The same call as a [`Command`].
macro_rules! command {
    ($function:ident($($argument:expr),* $(,)?)) => {
        |queue, count, waits, event| ur!($function(queue, $($argument,)* count, waits, event))
    };
}

// The driver's functions whose calls are counted, failed or stalled most.
pub const LAUNCH: &str = "zeCommandListAppendLaunchKernelWithArguments";
pub const APPEND_LISTS: &str = "zeCommandListImmediateAppendCommandListsExp";

/// A test with zeal as the only adapter. With several, the loader itself reads handles, null ones included.
pub fn direct() -> Test {
    test()
        .zeal_only()
        .env("UR_ADAPTERS_FORCE_LOAD", artifacts::adapter())
        .without_env("UR_ENABLE_LOADER_INTERCEPT")
}

/// A test that counts driver calls: submitted directly, with every fast path.
pub fn counted() -> Test {
    test().zeal_only().profile(Profile::Battlemage).env("ZEAL_SUBMIT", "direct")
}

/// Ends the test as not applicable unless the device has `feature`.
pub fn require(t: &Fixture, feature: ur_device_info_t, name: &str) {
    if t.device_info::<ur_bool_t>(feature) == 0 {
        not_applicable(&format!("it needs {name}"));
    }
}

pub fn native_device(device: ur_device_handle_t) -> ze_device_handle_t {
    // SAFETY: devices live as long as their adapter.
    out(|native| unsafe { Ur.urDeviceGetNativeHandle(device, native) }) as _
}

pub fn native_context(t: &Context) -> ze_context_handle_t {
    // SAFETY: the context is alive.
    out(|native| unsafe { Ur.urContextGetNativeHandle(t.raw(), native) }) as _
}

pub fn native_list(queue: &Queue) -> ze_command_list_handle_t {
    // SAFETY: the queue is alive.
    out(|native| unsafe { Ur.urQueueGetNativeHandle(queue.raw(), null_mut(), native) }) as _
}

pub fn is_empty(queue: &Queue) -> bool {
    // SAFETY: the queue is alive, and the output has the size given.
    info(|size, value, size_out| unsafe {
        Ur.urQueueGetInfo(queue.raw(), UR_QUEUE_INFO_EMPTY, size, value, size_out)
    })
}

/// Polls until `condition` holds. False means never: the time allowed is far more than a loaded machine needs.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience(Duration::from_secs(20)) {
            return false;
        }
        thread::yield_now();
    }
    true
}

/// Starts `call` on another thread, and returns once that waits in the driver.
pub fn start_waiting<'scope>(
    t: &Fixture,
    scope: &'scope Scope<'scope, '_>,
    call: impl FnOnce() + Send + 'scope,
) {
    let calls = |function| t.control.calls(Some(function));
    // A wait on a list is several calls, of which the first only asks.
    let waits = || (calls("zeEventHostSynchronize"), calls("zeCommandListHostSynchronize"));
    let ((events, lists), thread) = (waits(), scope.spawn(call));
    let is_waiting = || waits().0 > events || waits().1 > lists + 2;
    assert!(eventually(|| is_waiting() || thread.is_finished()) && !thread.is_finished(), "it did not wait");
}

/// The size of the process's resident set.
pub fn resident_bytes() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    4096 * pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap()
}

/// A native pool event that only the host signals. Drop it after the work that waits for it has finished.
pub struct Gate {
    pub event: Event,
    native: Native,
}

struct Native(ze_event_pool_handle_t, ze_event_handle_t);

// SAFETY: events may be signalled from any thread.
unsafe impl Sync for Native {}

impl Gate {
    pub fn new(t: &Context) -> Self {
        let pool_desc = ze_event_pool_desc_t {
            stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count: 1,
            ..Default::default()
        };
        let desc = ze_event_desc_t { stype: ZE_STRUCTURE_TYPE_EVENT_DESC, ..Default::default() };
        // SAFETY: each call gets the handle that the one before made.
        unsafe {
            let pool = out(|pool| Ze.zeEventPoolCreate(native_context(t), &pool_desc, 0, null_mut(), pool));
            let native = out(|event| Ze.zeEventCreate(pool, &desc, event));
            let event =
                Event::create(|out| Ur.urEventCreateWithNativeHandle(native as _, t.raw(), null(), out));
            Self { event, native: Native(pool, native) }
        }
    }

    pub fn native(&self) -> ze_event_handle_t {
        self.native.1
    }

    pub fn open(&self) {
        // SAFETY: the event is alive.
        check(unsafe { Ze.zeEventHostSignal(self.native()) });
    }

    pub fn close(&self) {
        // SAFETY: the event is alive.
        check(unsafe { Ze.zeEventHostReset(self.native()) });
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        if !thread::panicking() {
            // SAFETY: both are this gate's own.
            unsafe {
                check(Ze.zeEventDestroy(self.1));
                check(Ze.zeEventPoolDestroy(self.0));
            }
        }
    }
}

/// `urEnqueueTimestampRecordingExp`
pub struct Tag;

impl Command for Tag {
    unsafe fn enqueue(
        &self,
        queue: ur_queue_handle_t,
        waits: &[ur_event_handle_t],
        event: *mut ur_event_handle_t,
    ) -> ur_result_t {
        let (count, waits) = span(waits);
        ur!(urEnqueueTimestampRecordingExp(queue, false, count, waits, event))
    }
}

/// `urEnqueueHostTaskExp`. It must outlive its runs.
pub struct HostTask<'a>(pub Box<dyn Fn() + Sync + 'a>);

impl Command for HostTask<'_> {
    unsafe fn enqueue(
        &self,
        queue: ur_queue_handle_t,
        waits: &[ur_event_handle_t],
        event: *mut ur_event_handle_t,
    ) -> ur_result_t {
        unsafe extern "C" fn run(task: *mut c_void) {
            // SAFETY: the task outlives its runs.
            unsafe { (*task.cast::<HostTask<'_>>()).0() }
        }
        let (data, (count, waits)) = (std::ptr::from_ref(self).cast_mut().cast(), span(waits));
        ur!(urEnqueueHostTaskExp(queue, Some(run), data, null(), count, waits, event))
    }
}

/// Has `callback` called when `event` is complete.
pub fn on_complete(event: &Event, callback: impl FnOnce() + Send + 'static) -> ur_result_t {
    unsafe extern "C" fn call(_: ur_event_handle_t, _: ur_execution_info_t, callback: *mut c_void) {
        // SAFETY: it is called once, with the box below.
        unsafe { Box::from_raw(callback.cast::<Box<dyn FnOnce()>>())() }
    }
    let callback = Box::into_raw(Box::new(Box::new(callback) as Box<dyn FnOnce()>));
    ur!(urEventSetCallback(event.raw(), UR_EXECUTION_INFO_COMPLETE, Some(call), callback.cast()))
}
