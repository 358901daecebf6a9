//! The scenarios that have a meaning as direct calls to Level Zero: the floor under any adapter.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use level_zero_sys::*;
use test_support::{IN_ORDER, Ur, Ze, check, out};

use crate::meter::Meter;
use crate::scenarios::{BATCH, Bench, GROUP, ITEMS, Scenario, scenario};

const SIZE: usize = ITEMS * size_of::<u32>();

pub const ALL: &[Scenario] = &[
    scenario("launch", |m| repeat(m, |natives, i| natives.launch(i, null_mut()))),
    scenario("launch_event", |m| repeat(m, |natives, i| natives.launch(i, natives.event))),
    scenario("barrier", |m| repeat(m, |natives, _| natives.barrier(null_mut()))),
    scenario("barrier_event", |m| repeat(m, |natives, _| natives.barrier(natives.event))),
    scenario("copy", |m| repeat(m, |natives, _| natives.copy())),
    scenario("idle_finish", |m| repeat(m, |natives, _| natives.finish())),
];

/// Live objects, borrowed from an adapter.
struct Natives {
    list: ze_command_list_handle_t,
    kernel: ze_kernel_handle_t,
    /// Counter-based and signalled before, so it can be waited on and signalled again.
    event: ze_event_handle_t,
    arrays: [*mut c_void; 2],
}

fn repeat(meter: &Meter, operation: impl Fn(&Natives, usize)) {
    let bench = Bench::new();
    let (queue, kernel) = (bench.t.queue(IN_ORDER), bench.t.kernel("affine"));
    let event = queue.event(&bench.t.empty(), &[]);
    // SAFETY: the objects are alive, and outlive `natives`.
    let natives = unsafe {
        Natives {
            list: out(|out| Ur.urQueueGetNativeHandle(queue.raw(), null_mut(), out)) as _,
            kernel: out(|out| Ur.urKernelGetNativeHandle(kernel.raw(), out)) as _,
            event: out(|out| Ur.urEventGetNativeHandle(event.raw(), out)) as _,
            arrays: bench.arrays.each_ref().map(|array| array.raw()),
        }
    };
    meter.batches(BATCH, || natives.finish(), |()| (0..BATCH).for_each(|i| operation(&natives, i)));
    natives.finish();
}

impl Natives {
    #[inline(always)]
    fn launch(&self, turn: usize, event: ze_event_handle_t) {
        let groups = ze_group_count_t { groupCountX: (ITEMS / GROUP) as u32, groupCountY: 1, groupCountZ: 1 };
        let size = ze_group_size_t { groupSizeX: GROUP as u32, groupSizeY: 1, groupSizeZ: 1 };
        let (to, from, number) = (&self.arrays[turn % 2], &self.arrays[1 - turn % 2], turn as u32);
        let mut arguments: [*const c_void; 4] = [
            (&raw const *to).cast(),
            (&raw const *from).cast(),
            (&raw const number).cast(),
            (&raw const number).cast(),
        ];
        let (list, kernel, arguments) = (self.list, self.kernel, arguments.as_mut_ptr().cast());
        // SAFETY: the handles are alive, and the kernel takes these four arguments.
        check(unsafe {
            Ze.zeCommandListAppendLaunchKernelWithArguments(
                list,
                kernel,
                groups,
                size,
                arguments,
                null(),
                event,
                0,
                null_mut(),
            )
        });
    }

    #[inline(always)]
    fn barrier(&self, event: ze_event_handle_t) {
        let mut wait = self.event;
        // SAFETY: the handles are alive.
        check(unsafe { Ze.zeCommandListAppendBarrier(self.list, event, 1, &mut wait) });
    }

    #[inline(always)]
    fn copy(&self) {
        let [to, from] = self.arrays;
        // SAFETY: the list is alive, and both arrays have this size.
        check(unsafe {
            Ze.zeCommandListAppendMemoryCopy(self.list, to, from, SIZE, null_mut(), 0, null_mut())
        });
    }

    #[inline(always)]
    fn finish(&self) {
        // SAFETY: the list is alive.
        check(unsafe { Ze.zeCommandListHostSynchronize(self.list, u64::MAX) });
    }
}
