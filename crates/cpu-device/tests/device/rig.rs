//! Short ways to say what the tests do in Level Zero. Nothing is destroyed unless a test does it.

use std::cell::OnceCell;
use std::ffi::{CString, c_void};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
pub use std::ptr::{null, null_mut};

pub use level_zero_sys::*;
use test_support::{Adapter, Test, artifacts, compile};
pub use test_support::{Control, Profile, check};

/// Calls a function of the loader, and gives its result.
macro_rules! ze {
    ($name:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the tests pass valid pointers. Where one breaks a rule, the CPU device survives it.
        unsafe { test_support::Ze.$name($($argument),*) }
    };
}

/// Calls a function that has to succeed.
macro_rules! ok {
    ($($call:tt)*) => { test_support::check(ze!($($call)*)) };
}

/// Calls a function that has to succeed, and gives the output that is its last argument.
macro_rules! get {
    ($name:ident($($argument:expr),* $(,)?)) => { test_support::out(|out| ze!($name($($argument,)* out))) };
}

/// A descriptor or a properties structure.
macro_rules! with {
    ($type:ident, $stype:ident $(, $field:ident: $value:expr)* $(,)?) => {
        $type { stype: $stype, $($field: $value,)* ..Default::default() }
    };
}

pub type Event = ze_event_handle_t;
pub const NO_EVENT: Event = null_mut();
pub const FOR_EVER: u64 = u64::MAX;
pub const INVALID: ze_result_t = ZE_RESULT_ERROR_INVALID_ARGUMENT;
pub const IN_ORDER: u32 = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
pub const ONE_GROUP: ze_group_count_t = ze_group_count_t { groupCountX: 1, groupCountY: 1, groupCountZ: 1 };

/// No test here takes a second of CPU, and one that hangs may be spinning.
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

pub const KERNELS: &str = "
    kernel void add(global uint *data, uint amount) { data[get_global_id(0)] += amount; }
    kernel void times(global uint *data, uint factor) { data[get_global_id(0)] *= factor; }
    kernel void spin(global atomic_uint *flags) {
      atomic_store_explicit(flags + 1, 1, memory_order_release, memory_scope_device);
      while (!atomic_load_explicit(flags, memory_order_acquire, memory_scope_device)) {}
    }
    kernel void reverse(global uint *data, local uint *scratch) {
      scratch[get_local_id(0)] = data[get_global_id(0)];
      barrier(CLK_LOCAL_MEM_FENCE);
      data[get_global_id(0)] = scratch[get_local_size(0) - 1 - get_local_id(0)];
    }
    __attribute__((reqd_work_group_size(4, 1, 1))) kernel void in_fours(void) {}
";

/// A test of the default profile with no shuffling, whatever the suite is running with.
pub fn device() -> Test {
    // No adapter is loaded, and naming Intel's spares building ours.
    let test = test_support::test().adapter(Adapter::IntelV2).profile(Profile::Battlemage);
    test.unshuffled().without_env("ZEAL_CPU_ALLOW").timeout(TIMEOUT)
}

pub trait OnRig {
    /// Runs `body` in a process of its own.
    fn check(self, body: impl FnOnce(&Rig));
}

impl OnRig for Test {
    #[track_caller]
    fn check(self, body: impl FnOnce(&Rig)) {
        self.run_bare(|| body(&Rig::new()));
    }
}

/// Asserts that `act` breaks `rule` and no other, and that each time is counted and is one line on stderr.
#[track_caller]
pub fn breaks<T>(rule: &str, act: impl FnOnce() -> T) -> T {
    let counts = || [Control.counter("violations"), Control.counter(&format!("violation:{rule}"))];
    let path = artifacts::scratch("referee").join(std::process::id().to_string());
    let (log, before) = (File::create(&path).unwrap(), counts());
    // SAFETY: these calls only exchange descriptors.
    let result = unsafe {
        let stderr = libc::dup(libc::STDERR_FILENO);
        libc::dup2(log.as_raw_fd(), libc::STDERR_FILENO);
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(act));
        libc::dup2(stderr, libc::STDERR_FILENO);
        libc::close(stderr);
        result
    };
    let (text, after) = (fs::read_to_string(&path).unwrap(), counts());
    fs::remove_file(path).unwrap();
    let result = result.unwrap_or_else(|_| panic!("{text}"));
    let reports =
        text.lines().filter(|line| line.starts_with(&format!("zeal-cpu: violation: {rule}: "))).count();
    assert!(reports > 0, "nothing was reported as {rule}:\n{text}");
    assert_eq!([after[0] - before[0], after[1] - before[1]], [reports as u64; 2], "{text}");
    result
}

/// Sleeps until `condition` holds. The harness ends a test in which it never does.
pub fn eventually(condition: impl Fn() -> bool) {
    while !condition() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

pub fn is_done(event: Event) -> bool {
    let status = ze!(zeEventQueryStatus(event));
    assert!(status == ZE_RESULT_SUCCESS || status == ZE_RESULT_NOT_READY, "{status:#x}");
    status == ZE_RESULT_SUCCESS
}

pub fn wait(event: Event) {
    ok!(zeEventHostSynchronize(event, FOR_EVER));
}

/// A pointer for a `pNext` field.
pub fn link<T>(next: &mut T) -> *mut c_void {
    std::ptr::from_mut(next).cast()
}

/// Memory of `u32`s. The host can reach every kind on this device.
#[derive(Clone, Copy)]
pub struct Words(pub *mut c_void);

impl Words {
    /// One word of the program's own memory.
    pub fn pageable(value: u32) -> Self {
        Self(link(Box::leak(Box::new(value))))
    }

    pub fn get<const N: usize>(self) -> [u32; N] {
        // SAFETY: the tests read no more than they allocated.
        unsafe { self.0.cast::<[u32; N]>().read_volatile() }
    }

    pub fn set<const N: usize>(self, values: [u32; N]) -> Self {
        // SAFETY: the tests write no more than they allocated.
        unsafe { self.0.cast::<[u32; N]>().write_volatile(values) };
        self
    }
}

#[derive(Clone, Copy)]
pub struct Kernel(pub ze_kernel_handle_t);

impl Kernel {
    pub fn of(module: ze_module_handle_t, name: &str) -> Self {
        let name = CString::new(name).unwrap();
        let desc = with!(ze_kernel_desc_t, ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: name.as_ptr());
        Self(get!(zeKernelCreate(module, &desc)))
    }

    pub fn with<T>(self, index: u32, value: T) -> Self {
        ok!(zeKernelSetArgumentValue(self.0, index, size_of::<T>(), (&raw const value).cast()));
        self
    }

    pub fn indirect(self, flags: u32) -> Self {
        ok!(zeKernelSetIndirectAccess(self.0, flags));
        self
    }

    pub fn group(self, items: u32) -> Self {
        ok!(zeKernelSetGroupSize(self.0, items, 1, 1));
        self
    }
}

/// A command list. Its methods give the call's result where a test may want it to fail.
#[derive(Clone, Copy)]
pub struct List(pub ze_command_list_handle_t);

impl List {
    pub fn try_launch(self, kernel: Kernel, signal: Event, waits: &[Event]) -> ze_result_t {
        let (count, waits) = (waits.len() as u32, waits.as_ptr().cast_mut());
        ze!(zeCommandListAppendLaunchKernel(self.0, kernel.0, &ONE_GROUP, signal, count, waits))
    }

    pub fn launch(self, kernel: Kernel, signal: Event, waits: &[Event]) -> Self {
        check(self.try_launch(kernel, signal, waits));
        self
    }

    pub fn try_barrier(self, signal: Event, waits: &[Event]) -> ze_result_t {
        ze!(zeCommandListAppendBarrier(self.0, signal, waits.len() as u32, waits.as_ptr().cast_mut()))
    }

    pub fn barrier(self, signal: Event, waits: &[Event]) -> Self {
        check(self.try_barrier(signal, waits));
        self
    }

    pub fn try_copy(self, to: Words, from: Words, bytes: usize) -> ze_result_t {
        ze!(zeCommandListAppendMemoryCopy(self.0, to.0, from.0, bytes, NO_EVENT, 0, null_mut()))
    }

    /// Copies one word.
    pub fn copy(self, to: Words, from: Words, waits: &[Event]) -> Self {
        let (count, waits) = (waits.len() as u32, waits.as_ptr().cast_mut());
        ok!(zeCommandListAppendMemoryCopy(self.0, to.0, from.0, 4, NO_EVENT, count, waits));
        self
    }

    pub fn try_fill(self, to: Words, pattern: &[u8], bytes: usize, signal: Event) -> ze_result_t {
        let (size, pattern) = (pattern.len(), pattern.as_ptr().cast());
        ze!(zeCommandListAppendMemoryFill(self.0, to.0, pattern, size, bytes, signal, 0, null_mut()))
    }

    /// Writes one word.
    pub fn store(self, to: Words, value: u32, signal: Event) -> Self {
        check(self.try_fill(to, &value.to_ne_bytes(), 4, signal));
        self
    }

    /// Appends a host function.
    pub fn call(self, function: impl FnOnce() + Send + 'static) -> Self {
        type Boxed = Box<dyn FnOnce() + Send>;
        unsafe extern "C" fn run(data: *mut c_void) {
            // SAFETY: it is the box made below, and runs once.
            unsafe { Box::from_raw(data.cast::<Boxed>())() }
        }
        let data = Box::into_raw(Box::new(Box::new(function) as Boxed)).cast();
        ok!(zeCommandListAppendHostFunction(self.0, Some(run), data, null(), NO_EVENT, 0, null_mut()));
        self
    }

    pub fn try_run(self, mut regular: List, signal: Event) -> ze_result_t {
        ze!(zeCommandListImmediateAppendCommandListsExp(self.0, 1, &mut regular.0, signal, 0, null_mut()))
    }

    pub fn run(self, regular: List, signal: Event) -> Self {
        check(self.try_run(regular, signal));
        self
    }

    pub fn close(self) -> Self {
        ok!(zeCommandListClose(self.0));
        self
    }

    pub fn finish(self) {
        ok!(zeCommandListHostSynchronize(self.0, FOR_EVER));
    }
}

#[derive(Clone)]
pub struct Rig {
    pub driver: ze_driver_handle_t,
    pub context: ze_context_handle_t,
    pub device: ze_device_handle_t,
    module: OnceCell<ze_module_handle_t>,
}

/// Answers a count-then-fill query.
pub fn all<T: Clone + Default>(query: impl Fn(*mut u32, *mut T) -> ze_result_t) -> Vec<T> {
    let mut count = 0;
    check(query(&mut count, null_mut()));
    let mut items = vec![T::default(); count as usize];
    check(query(&mut count, items.as_mut_ptr()));
    items
}

impl Rig {
    pub fn new() -> Self {
        ok!(zeInit(ZE_INIT_FLAG_GPU_ONLY));
        let driver = all(|count, out| ze!(zeDriverGet(count, out)))[0];
        let context =
            get!(zeContextCreate(driver, &with!(ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC)));
        Self { driver, context, device: null_mut(), module: OnceCell::new() }.on(0)
    }

    /// The same context, with another device.
    pub fn on(&self, index: usize) -> Self {
        Self { device: all(|count, out| ze!(zeDeviceGet(self.driver, count, out)))[index], ..self.clone() }
    }

    pub fn properties(&self) -> ze_device_properties_t {
        let mut properties = with!(ze_device_properties_t, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
        ok!(zeDeviceGetProperties(self.device, &mut properties));
        properties
    }

    pub fn list_on(&self, ordinal: u32, flags: u32) -> List {
        let desc = with!(ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ordinal: ordinal, flags: flags);
        List(get!(zeCommandListCreateImmediate(self.context, self.device, &desc)))
    }

    /// An in-order immediate list.
    pub fn list(&self) -> List {
        self.list_on(0, IN_ORDER)
    }

    /// An in-order regular list.
    pub fn regular(&self) -> List {
        self.regular_of(ZE_COMMAND_LIST_FLAG_IN_ORDER, null())
    }

    /// A regular list that only events and barriers order.
    pub fn unordered(&self) -> List {
        self.regular_of(0, null())
    }

    /// An in-order mutable list.
    pub fn mutable(&self) -> List {
        let mut desc =
            with!(ze_mutable_command_list_exp_desc_t, ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC);
        self.regular_of(ZE_COMMAND_LIST_FLAG_IN_ORDER, link(&mut desc))
    }

    fn regular_of(&self, flags: u32, next: *const c_void) -> List {
        let desc =
            with!(ze_command_list_desc_t, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, pNext: next, flags: flags);
        List(get!(zeCommandListCreate(self.context, self.device, &desc)))
    }

    pub fn pool(&self, flags: u32) -> ze_event_pool_handle_t {
        let flags = flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
        let desc = with!(ze_event_pool_desc_t, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, flags: flags, count: 2);
        get!(zeEventPoolCreate(self.context, &desc, 0, null_mut()))
    }

    pub fn event_in(pool: ze_event_pool_handle_t) -> Event {
        get!(zeEventCreate(pool, &with!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC, index: 1)))
    }

    /// A pool event.
    pub fn flag(&self) -> Event {
        Self::event_in(self.pool(0))
    }

    /// A counter-based event for immediate lists.
    pub fn counter(&self) -> Event {
        self.counter_with(ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE)
    }

    pub fn counter_with(&self, flags: u32) -> Event {
        let flags = flags | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE;
        let desc = with!(ze_event_counter_based_desc_t, ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC, flags: flags, signal: ZE_EVENT_SCOPE_FLAG_HOST);
        get!(zeEventCounterBasedCreate(self.context, self.device, &desc))
    }

    pub fn try_allocate(&self, bytes: usize, next: *const c_void) -> Result<Words, ze_result_t> {
        let desc = with!(ze_device_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, pNext: next);
        let mut address = null_mut();
        match ze!(zeMemAllocDevice(self.context, &desc, bytes, 0, self.device, &mut address)) {
            ZE_RESULT_SUCCESS => Ok(Words(address)),
            error => Err(error),
        }
    }

    /// Device memory that holds `values`.
    pub fn words<const N: usize>(&self, values: [u32; N]) -> Words {
        self.try_allocate(size_of_val(&values), null()).unwrap().set(values)
    }

    /// Host memory that holds `values`.
    pub fn host_words<const N: usize>(&self, values: [u32; N]) -> Words {
        let desc = with!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        Words(get!(zeMemAllocHost(self.context, &desc, size_of_val(&values), 0))).set(values)
    }

    /// One word of shared memory.
    pub fn shared_word(&self) -> Words {
        let device = with!(ze_device_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
        let host = with!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        Words(get!(zeMemAllocShared(self.context, &device, &host, 4, 0, self.device)))
    }

    /// The module, or the error and the build log.
    pub fn try_module(&self, desc: ze_module_desc_t) -> Result<ze_module_handle_t, (ze_result_t, String)> {
        let (mut module, mut log) = (null_mut(), null_mut());
        match ze!(zeModuleCreate(self.context, self.device, &desc, &mut module, &mut log)) {
            ZE_RESULT_SUCCESS => Ok(module),
            error => Err((error, log_text(log))),
        }
    }

    pub fn module(&self, source: &str) -> ze_module_handle_t {
        self.try_module(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, &compile::spirv(source))).unwrap()
    }

    /// A new handle of one of [`KERNELS`].
    pub fn kernel(&self, name: &str) -> Kernel {
        Kernel::of(*self.module.get_or_init(|| self.module(KERNELS)), name)
    }

    pub fn add(&self, data: Words, amount: u32) -> Kernel {
        self.kernel("add").with(0, data).with(1, amount)
    }
}

pub fn module_desc(format: ze_module_format_t, code: &[u8]) -> ze_module_desc_t {
    with!(ze_module_desc_t, ZE_STRUCTURE_TYPE_MODULE_DESC, format: format, inputSize: code.len(), pInputModule: code.as_ptr())
}

pub fn log_text(log: ze_module_build_log_handle_t) -> String {
    let mut size = 0;
    ok!(zeModuleBuildLogGetString(log, &mut size, null_mut()));
    let mut text = vec![0u8; size];
    ok!(zeModuleBuildLogGetString(log, &mut size, text.as_mut_ptr().cast()));
    assert_eq!(text.pop(), Some(0));
    String::from_utf8(text).unwrap()
}
