//! Holding and replaying commands: which programs gain, and that each gets exactly what it asked for.

mod events;
mod failures;
mod gains;
mod lifetimes;
mod limits;
mod order;
mod random;
mod shared_memory;

use std::cell::Cell;
use std::ptr::null;

use test_support::*;
use ur_sys::*;

use crate::commands::*;

/// Far longer than a test may take, so that timing decides nothing, and a command that is never sent is a failure.
const NO_ALARM: &str = "1000000000";
/// Of a run that is being replayed, the first launch goes at once and the rest of these stay held.
const PART: usize = 12;

/// On any bed that can hold commands, at the default bound.
fn by_default() -> Test {
    let test = test().zeal_only().env("ZEAL_SUBMIT", "auto");
    let is_old = test.setup().bed == Bed::Cpu && test.setup().profile == Profile::Old;
    if is_old { test.profile(Profile::Battlemage) } else { test }
}

fn patient() -> Test {
    by_default().env("ZEAL_HOLD_US", NO_ALARM)
}

/// For a test that reads host memory with no wait, which shows nothing on a profile that needs cache flushes.
fn coherent(test: Test) -> Test {
    if test.setup().bed == Bed::Cpu { test.profile(Profile::Battlemage) } else { test }
}

/// For a test that counts or fails driver calls.
fn counting() -> Test {
    patient().profile(Profile::Battlemage)
}

/// Each allocation is the driver's own, so that a freed one is really gone.
const UNPOOLED: &str = "UR_L0_DISABLE_USM_ALLOCATOR";

/// The launches of a process, by the way that they went.
#[derive(Debug)]
struct Launches {
    all: u64,
    /// As they were, or patched.
    replayed: u64,
    recorded: u64,
}

trait Holds {
    /// Runs `body`, and checks that some of its launches went in lists.
    fn holds(self, body: impl FnOnce(&Fixture)) -> Option<Launches>;

    /// The same, and checks that at least `percent` of them were replayed.
    fn replays(self, percent: u64, body: impl FnOnce(&Fixture));
}

fn launches_of(output: &Output) -> Launches {
    let row = |name: &str| {
        let row = output.stderr.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap_or_default();
        Vec::from_iter(row.split([' ', '(', ')', ',']).filter_map(|word| word.parse::<u64>().ok()))
    };
    let (replayed, recorded) = (row("launches replayed"), row("launches recorded"));
    let launches = Launches {
        all: replayed[1],
        replayed: replayed[0],
        recorded: recorded.first().copied().unwrap_or(0),
    };
    assert!(
        (1..=launches.all).contains(&(launches.replayed + launches.recorded)),
        "nothing was held\n{output}"
    );
    launches
}

impl Holds for Test {
    #[track_caller]
    fn holds(self, body: impl FnOnce(&Fixture)) -> Option<Launches> {
        self.env("ZEAL_STATS", "1").output(body).map(|output| launches_of(&output))
    }

    #[track_caller]
    fn replays(self, percent: u64, body: impl FnOnce(&Fixture)) {
        if let Some(output) = self.env("ZEAL_STATS", "1").output(body) {
            let launches = launches_of(&output);
            assert!(100 * launches.replayed >= percent * launches.all, "{launches:?}\n{output}");
        }
    }
}

/// `count` different launches, which together add 1 + 2 + ... + `count` to `data`.
fn run_of(t: &Fixture, data: &Usm<u32>, count: u32) -> Vec<Launch> {
    (1..=count).map(|value| t.add(data, value)).collect()
}

fn sum_to(count: u32) -> u32 {
    count * (count + 1) / 2
}

fn submit_all<'a>(queue: &Queue, launches: impl IntoIterator<Item = &'a Launch>) {
    launches.into_iter().for_each(|launch| queue.submit(launch));
}

/// Submits as `parallel_for` does: each event is dropped once the next launch has been made.
fn with_events<'a>(queue: &Queue, launches: impl IntoIterator<Item = &'a Launch>) -> Event {
    launches.into_iter().map(|launch| queue.event(launch, &[])).reduce(|_, event| event).unwrap()
}

/// Steps of 25 launches or more have saved enough for their lists, and been recorded, after this many.
const WARM_STEPS: u32 = 14;

/// Submits and finishes `run` until it is being replayed.
fn warm(queue: &Queue, run: &[Launch]) {
    for _ in 0..WARM_STEPS {
        submit_all(queue, run);
        queue.finish();
    }
}

/// How many launches the driver encodes during `work`, on the CPU device.
fn encoded(t: &Fixture, work: impl FnOnce()) -> u64 {
    let mut with_arguments = 0;
    t.calls_to("zeCommandListAppendLaunchKernel", || with_arguments = t.calls_to(LAUNCH, work))
        + with_arguments
}

/// The same for a step, once zeal has had time to learn it.
fn encoded_in_steady_state(t: &Fixture, mut step: impl FnMut(u32)) -> u64 {
    (0..WARM_STEPS).for_each(&mut step);
    encoded(t, || step(WARM_STEPS))
}

/// The steps that [`encoded_in_steady_state`] makes.
const STEPS: u32 = WARM_STEPS + 1;

fn kernels(t: &Fixture) -> u64 {
    t.control.counter("kernels")
}

/// Submits the first launches of a run that is being replayed, and checks that they are held. Gives the last one's event.
fn hold_part(t: &Fixture, queue: &Queue, run: &[Launch]) -> Event {
    let before = (t.setup.bed != Bed::Gpu).then(|| kernels(t));
    let last = with_events(queue, &run[..PART]);
    assert!(before.is_none_or(|before| kernels(t) - before <= 5), "nothing was held");
    last
}

/// Lets `kernel` follow pointers, as SYCL does with every kernel.
fn with_indirect_access(kernel: Kernel) -> Kernel {
    let name = UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS;
    check(ur!(urKernelSetExecInfo(kernel.raw(), name, 1, null(), std::ptr::from_ref(&true).cast())));
    kernel
}

/// Device memory that is mapped into a reserved range.
struct Virtual<'a> {
    t: &'a Fixture,
    start: *mut std::ffi::c_void,
    page: usize,
    physical: Cell<Option<Owned<ur_physical_mem_handle_t>>>,
}

impl<'a> Virtual<'a> {
    fn new(t: &'a Fixture) -> Self {
        let name = UR_VIRTUAL_MEM_GRANULARITY_INFO_MINIMUM;
        let page = info(|n, p, r| ur!(urVirtualMemGranularityGetInfo(t.raw(), t.device, 1, name, n, p, r)));
        let memory = Self {
            t,
            start: out(|out| ur!(urVirtualMemReserve(t.raw(), null(), page, out))),
            page,
            physical: Cell::new(None),
        };
        memory.map();
        memory
    }

    fn map(&self) {
        let Self { t, start, page, .. } = *self;
        let physical: Owned<ur_physical_mem_handle_t> =
            Owned::create(|out| ur!(urPhysicalMemCreate(t.raw(), t.device, page, null(), out)));
        check(ur!(urVirtualMemMap(
            t.raw(),
            start,
            page,
            physical.raw(),
            0,
            UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE
        )));
        self.physical.set(Some(physical));
    }

    /// Puts other memory at the same address.
    fn remap(&self) {
        check(ur!(urVirtualMemUnmap(self.t.raw(), self.start, self.page)));
        self.map();
    }
}

impl Drop for Virtual<'_> {
    fn drop(&mut self) {
        check(ur!(urVirtualMemUnmap(self.t.raw(), self.start, self.page)));
        check(ur!(urVirtualMemFree(self.t.raw(), self.start, self.page)));
    }
}

/// A kernel that the program has made with Level Zero and handed over, as Triton does. Gives its native handle too.
fn native_kernel(
    t: &Fixture,
    program: &Program,
    name: &std::ffi::CStr,
) -> (Kernel, level_zero_sys::ze_kernel_handle_t) {
    use level_zero_sys::{ZE_STRUCTURE_TYPE_KERNEL_DESC, ze_kernel_desc_t};
    let desc = ze_kernel_desc_t {
        stype: ZE_STRUCTURE_TYPE_KERNEL_DESC,
        pKernelName: name.as_ptr(),
        ..Default::default()
    };
    let module = out(|native| ur!(urProgramGetNativeHandle(program.raw(), native)));
    // SAFETY: the module is alive, and the descriptor and the output are valid.
    let native = out(|kernel| unsafe { Ze.zeKernelCreate(module as _, &desc, kernel) });
    let properties = ur_kernel_native_properties_t {
        stype: UR_STRUCTURE_TYPE_KERNEL_NATIVE_PROPERTIES,
        pNext: std::ptr::null_mut(),
        isNativeHandleOwned: true,
    };
    let create =
        |out| ur!(urKernelCreateWithNativeHandle(native as _, t.raw(), program.raw(), &properties, out));
    (Owned::create(create).into(), native)
}
