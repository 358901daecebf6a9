//! Launches: ranges, arguments, limits and threads.

use std::ptr::null;
use std::thread;

use test_support::*;
use ur_sys::*;

use crate::commands::{LAUNCH, counted, eventually};

const KERNELS: &str = "
kernel void where(global uint *ids) {
  size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
  ids[get_global_linear_id()] = x + 100 * y + 10000 * z;
}
typedef struct { uchar tag; ulong values[3]; } record;
kernel void mixed(global uint *out, local uint *scratch, record r, uchar small, global uint *absent) {
  scratch[get_local_id(0)] = r.tag + r.values[2] + small + (absent ? 1000 : 0) + get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  out[get_global_id(0)] = scratch[get_local_size(0) - 1 - get_local_id(0)];
}
kernel __attribute__((reqd_work_group_size(4, 1, 1))) void fixed(global uint *out) {
  out[get_global_id(0)] = get_local_size(0);
}";

fn mixed(program: &Program, out: &Usm<u32>, local_bytes: usize) -> Launch {
    let record = [5u64, 0, 0, 20].iter().flat_map(|word| word.to_ne_bytes()).collect();
    let arguments = [
        out.into(),
        Arg::Local(local_bytes),
        Arg::Value(record),
        100u8.into(),
        Arg::Pointer(std::ptr::null()),
    ];
    program.kernel("mixed").launch(4, arguments).local(&[4])
}

#[test]
fn an_offset_applies_to_its_own_launch_only() {
    test().run(|t| {
        let (queue, ids) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
        let kernel = t.program(KERNELS).kernel("where");
        let launch = || kernel.launch(0, [(&ids).into()]).global(&[2, 1, 2]);
        queue.event(&launch().offset(&[3, 4, 5]), &[]).wait();
        t.assert_data(&ids, &[50403, 50404, 60403, 60404]);
        queue.event(&launch().local(&[2, 1, 1]), &[]).wait();
        t.assert_data(&ids, &[0, 1, 10000, 10001]);
    });
}

#[test]
fn every_kind_of_argument_arrives_however_it_is_passed() {
    for one_by_one in ["0", "1"] {
        test().env("UR_L0_V2_DISABLE_ZE_LAUNCH_KERNEL_WITH_ARGS", one_by_one).run(|t| {
            let program = t.program(KERNELS);
            for flags in QUEUE_KINDS {
                let (queue, out) = (t.queue(flags), t.host(&[0; 4]));
                // The launch, its kernel and its values are gone before it runs.
                let held = t.hold();
                queue.submit(&mixed(&program, &out, 16));
                drop(held);
                queue.finish();
                t.assert_data(&out, &[128, 127, 126, 125]);
            }
        });
    }
}

#[test]
fn a_required_group_size_is_used_when_none_is_given() {
    test().run(|t| {
        let (queue, out) = (t.queue(IN_ORDER), t.shared(&[0; 16]));
        queue.event(&t.program(KERNELS).kernel("fixed").launch(16, [(&out).into()]), &[]).wait();
        t.assert_data(&out, &[4; 16]);
    });
}

#[test]
fn a_launch_that_the_driver_would_reject_never_reaches_it() {
    test().zeal_only().run(|t| {
        let (queue, program, out) = (t.queue(IN_ORDER), t.program(KERNELS), t.shared(&[0; 16]));
        let (fixed, set) = (|| program.kernel("fixed").launch(16, [(&out).into()]), || t.set(&out, 1));
        for (launch, error, argument) in [
            (mixed(&program, &out, 1 << 30), UR_RESULT_ERROR_OUT_OF_RESOURCES, "local memory"),
            (mixed(&program, &out, usize::MAX), UR_RESULT_ERROR_OUT_OF_RESOURCES, "local memory"),
            (fixed().local(&[8]), UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, "pLocalWorkSize"),
            // Again, in case the refused size was remembered as checked.
            (fixed().local(&[8]), UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, "pLocalWorkSize"),
            (set().local(&[0]), UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, "pLocalWorkSize"),
            (set().local(&[5]), UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, "pLocalWorkSize"),
            (
                set().global(&[1 << 33]).local(&[1 << 33]),
                UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE,
                "pLocalWorkSize",
            ),
            (
                set().global(&[512; 3]).local(&[512; 3]),
                UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE,
                "pLocalWorkSize",
            ),
            (set().global(&[1 << 40]).local(&[1]), UR_RESULT_ERROR_INVALID_VALUE, "pGlobalWorkSize"),
            (set().offset(&[1 << 32]), UR_RESULT_ERROR_INVALID_VALUE, "pGlobalWorkOffset"),
            (set().global(&[1; 4]), UR_RESULT_ERROR_INVALID_WORK_DIMENSION, "workDim"),
        ] {
            assert_eq!(queue.try_submit(&launch, &[], None), error, "{argument}");
            assert!(t.last_error().contains(argument), "{}", t.last_error());
        }
        let reached = t.count("kernels", || {
            queue.event(&set().global(&[0]), &[]).wait();
            queue.submit(&set());
            queue.finish();
        });
        assert_eq!(reached, 1);
    });
}

#[test]
fn a_kernel_of_another_context_or_an_argument_too_many_is_refused() {
    test().zeal_only().since(Release::V2026_0).run(|t| {
        let (queue, other) = (t.queue(IN_ORDER), Context::new(&t.devices));
        assert_eq!(queue.try_submit(&other.empty(), &[], None), UR_RESULT_ERROR_INVALID_KERNEL);
        let surplus = t.kernel("empty").launch(1, [1u32.into()]);
        assert_eq!(queue.try_submit(&surplus, &[], None), UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX);
    });
}

#[test]
fn threads_that_share_a_kernel_each_get_their_own_arguments() {
    test().zeal_only().run(|t| {
        let (count, shared) = (rounds(400) as u32, QUEUE_KINDS.map(|flags| t.queue(flags & !OUT_OF_ORDER)));
        thread::scope(|scope| {
            for value in 1..=8 {
                let shared = &shared;
                scope.spawn(move || {
                    let (own, data) = (t.queue(IN_ORDER), t.host(&[0; 2]));
                    let mut last = own.event(&Barrier, &[]);
                    for queue in [&own, &shared[value as usize % 4]].into_iter().cycle().take(count as usize)
                    {
                        last = queue.event(&t.add(&data, value), &[&last]);
                    }
                    last.wait();
                    t.assert_data(&data, &[count * value; 2]);
                });
            }
        });
    });
}

#[test]
fn a_thread_stalled_in_the_driver_does_not_hold_up_one_on_another_queue() {
    counted().since(Release::V2026_0).run(|t| {
        let (queues, kernel, data) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.kernel("set"), t.host(&[0; 2]));
        let (yes, null) = (1u8, std::ptr::null());
        // SAFETY: the kernel is alive, and the value has the size given.
        check(unsafe {
            Ur.urKernelSetExecInfo(
                kernel.raw(),
                UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS,
                1,
                null,
                (&raw const yes).cast(),
            )
        });
        let launch = t.set(&data, 1).local(&[1]);
        t.control.stall(Some(LAUNCH));
        thread::scope(|scope| {
            scope.spawn(|| queues[0].submit(&launch));
            assert!(eventually(|| t.control.counter("stalled") == 1));
            queues[1].event(&launch, &[]).wait();
            // That launch had a native kernel of its own, which needs the flags as much as the first.
            assert_eq!(t.control.counter("live:kernel"), 2);
            assert_eq!(t.control.counter("last_launch_indirect_flags"), 7);
            t.control.stall(None);
        });
        queues[0].finish();
    });
}

#[test]
fn an_argument_can_be_set_while_a_launch_is_blocked_in_the_driver_and_does_not_change_it() {
    let test = test().zeal_only().bed(Bed::Cpu).profile(Profile::Battlemage).release(Release::V2025_3);
    test.env("ZEAL_SUBMIT", "direct").run(|t| {
        let (queue, data, kernel) = (t.queue(IN_ORDER), t.host(&[0u32]), t.kernel("set"));
        let launch = kernel.launch(1, [(&data).into(), 1u32.into()]).local(&[1]);
        t.control.stall(Some(LAUNCH));
        thread::scope(|scope| {
            scope.spawn(|| queue.submit(&launch));
            assert!(eventually(|| t.control.counter("stalled") == 1));
            let setter = scope.spawn(|| {
                check(ur!(urKernelSetArgValue(kernel.raw(), 1, 4, null(), [2u32].as_ptr().cast())))
            });
            let returned = eventually(|| setter.is_finished());
            t.control.stall(None);
            assert!(returned);
        });
        queue.finish();
        t.assert_data(&data, &[1]);
    });
}
