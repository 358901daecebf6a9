//! Ways of Intel's driver that no specification states, and that only its source shows.

use std::ptr::{null, null_mut};

use level_zero_sys::*;
use test_support::*;
use ur_sys::*;

use crate::commands::*;

/// The driver gives a destroyed list's counter to the next list, which starts it from 0 again.
#[test]
fn a_wait_survives_the_queue_and_the_event_that_it_waits_for() {
    test().zeal_only().run(|t| {
        // Lists of one priority share an engine, where the gate would hold up both.
        let (gate, launch, waiter) = (Gate::new(t), t.empty(), t.queue(UR_QUEUE_FLAG_PRIORITY_LOW));
        let (producer, held) = (t.queue(IN_ORDER), t.hold());
        waiter.after(&launch, &[&gate.event]);
        waiter.after(&launch, &[&producer.event(&launch, &[])]);
        waiter.flush();
        drop(held);
        // An exported list is not cached.
        native_list(&producer);
        drop(producer);
        let _next = [(); 2].map(|()| t.queue(IN_ORDER));
        gate.open();
        assert!(eventually(|| is_empty(&waiter)));
    });
}

#[test]
fn a_wait_survives_the_other_context_that_it_waits_for() {
    test().zeal_only().run(|t| {
        let (gate, launch, waiter) = (Gate::new(t), t.empty(), t.queue(UR_QUEUE_FLAG_PRIORITY_LOW));
        let other = Context::new(&t.devices);
        let (producer, theirs, held) = (other.queue(IN_ORDER), other.empty(), t.hold());
        waiter.after(&launch, &[&gate.event]);
        waiter.after(&launch, &[&producer.event(&theirs, &[])]);
        waiter.flush();
        drop((held, producer, theirs, other));
        let _next = [(); 2].map(|()| t.queue(IN_ORDER));
        gate.open();
        assert!(eventually(|| is_empty(&waiter)));
    });
}

/// The driver does not count a fill or a copy that signals a pool event, if it has to flush for that.
#[test]
fn a_queue_is_busy_until_its_timed_fill_or_copy_has_run_and_stays_right_after_it() {
    for test in [test(), test().profile(Profile::Integrated), test().on_lunar_lake()] {
        test.zeal_only().env("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD", "1").run(|t| {
            let (queue, launch) = (t.queue(PROFILING), t.empty());
            let [to, from] = [(); 2].map(|()| t.device_memory::<u32>(64));
            let commands: [&dyn Fn() -> Event; 3] = [
                &|| queue.event(&Fill::new(&from, 2), &[]),
                &|| queue.event(&Memcpy::new(&to, &from), &[]),
                &|| queue.event(&launch, &[]),
            ];
            for (index, command) in commands.into_iter().enumerate() {
                let held = t.hold();
                let _event = command();
                assert!(!is_empty(&queue), "command {index}");
                drop(held);
                queue.finish();
            }
        });
    }
}

/// The driver pads each argument and rounds the sum up, and a launch that it rejects breaks the list.
#[test]
fn local_memory_that_fits_only_before_the_driver_pads_it_is_refused() {
    const PADDED: &str = "kernel void padded(global uint *out, local uchar *small, local uint4 *large) {
      local volatile uint own[3];
      large[0].x = small[0] = 1;
      own[0] = own[1] = own[2] = small[0] + large[0].x;
      barrier(CLK_LOCAL_MEM_FENCE);
      out[0] = own[out[0] % 3] + small[out[0] / 9] + large[out[0] / 9].x;
    }";
    test().zeal_only().run(|t| {
        let (queue, out, kernel) = (t.queue(IN_ORDER), t.host(&[0u32]), t.program(PADDED).kernel("padded"));
        let own: usize = info(|size, value, size_out| {
            let name = UR_KERNEL_GROUP_INFO_LOCAL_MEM_SIZE;
            ur!(urKernelGetGroupInfo(kernel.raw(), t.device, name, size, value, size_out))
        });
        let spare = t.device_info::<u64>(UR_DEVICE_INFO_LOCAL_MEM_SIZE) as usize - own;
        let launch = |large| kernel.launch(1, [(&out).into(), Arg::Local(1), Arg::Local(large)]);
        let reached = t.count("kernels", || {
            assert_eq!(queue.try_submit(&launch(spare - 1), &[], None), UR_RESULT_ERROR_OUT_OF_RESOURCES);
            assert!(t.last_error().contains("local memory"));
            queue.submit(&launch(spare - 1100).global(&[2]));
            assert!(eventually(|| is_empty(&queue)));
        });
        assert_eq!(reached, 1);
    });
}

#[test]
fn a_queue_goes_on_after_intels_driver_has_rejected_a_fill() {
    test().zeal_only().bed(Bed::Intel).without_env("ZEAL_SUBMIT").run(|t| {
        let (queue, mut ordinary) = (t.queue(IN_ORDER), [0u8; 64]);
        let fill = Fill { to: ordinary.as_mut_ptr().cast(), pattern: vec![1], size: ordinary.len() };
        assert_ne!(queue.try_submit(&fill, &[], None), UR_RESULT_SUCCESS);
        let next = queue.event(&t.empty(), &[]);
        assert!(eventually(|| next.is_complete()));
    });
}

/// A query only reads memory. The driver looks for a hung GPU in long waits, and when asked for its status.
#[test]
fn a_device_that_hangs_is_reported_to_those_who_poll_or_sleep() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        let (context, held) = (Context::new(&t.devices), t.hold());
        let hang = || t.control.fail(Some("zeDeviceGetStatus"), 1, ZE_RESULT_ERROR_DEVICE_LOST);
        let (queue, launch) = (context.queue(UR_QUEUE_FLAG_LOW_POWER_EVENTS_SUPPORT_EXP), context.empty());
        let event = queue.event(&launch, &[]);
        hang();
        assert_eq!(ur!(urEventWait(1, &event.raw())), UR_RESULT_ERROR_DEVICE_LOST);

        hang();
        let queue = context.queue(IN_ORDER);
        let event = queue.event(&launch, &[]);
        let status = |size, value, size_out| {
            ur!(urEventGetInfo(event.raw(), UR_EVENT_INFO_COMMAND_EXECUTION_STATUS, size, value, size_out))
        };
        assert!(eventually(|| info_bytes(status) == Err(UR_RESULT_ERROR_DEVICE_LOST)));
        drop(held);
    });
}

/// Where the GPU's cache is not coherent with the host, only a wait makes the driver flush it.
#[test]
fn a_wait_reaches_the_driver_even_if_a_query_has_seen_the_event_complete() {
    counted().run(|t| {
        let (queue, launch) = (t.queue(IN_ORDER), t.empty());
        let (early, late) = (queue.event(&launch, &[]), queue.event(&launch, &[]));
        assert!(eventually(|| late.is_complete()));
        assert_eq!(t.calls_to("zeEventHostSynchronize", || late.wait()), 1);
        assert_eq!(t.calls(|| Event::wait_all(&[&early, &late])), 0);
    });
}

/// A module of the test's own with the kernel `nothing`, and a program that borrows it.
fn lend_module(t: &Fixture) -> (ze_module_handle_t, Program) {
    let code = compile::spirv("kernel void nothing(void) {}");
    let desc = ze_module_desc_t {
        stype: ZE_STRUCTURE_TYPE_MODULE_DESC,
        inputSize: code.len(),
        pInputModule: code.as_ptr(),
        ..Default::default()
    };
    let device = native_device(t.device);
    // SAFETY: the handles are alive, and the descriptor is complete.
    let module =
        out(|module| unsafe { Ze.zeModuleCreate(native_context(t), device, &desc, module, null_mut()) });
    (module, Program::create(|out| ur!(urProgramCreateWithNativeHandle(module as _, t.raw(), null(), out))))
}

#[test]
fn a_borrowed_module_can_be_destroyed_as_soon_as_its_program_is_released() {
    test().zeal_only().run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, (module, program)) = (t.queue(flags), lend_module(t));
            let kernel = program.kernel("nothing");
            (0..300).for_each(|_| queue.submit(&kernel.launch(1, [])));
            // Other work, which nobody has seen complete.
            queue.submit(&t.empty());
            drop((kernel, program));
            // SAFETY: the module is this test's own.
            check(unsafe { Ze.zeModuleDestroy(module) });
        }
    });
}

#[test]
fn the_release_of_a_borrowed_module_waits_for_no_later_work() {
    test().zeal_only().timeout(std::time::Duration::from_secs(40)).run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, gate, (module, program)) = (t.queue(flags), Gate::new(t), lend_module(t));
            let kernel = program.kernel("nothing");
            queue.submit(&kernel.launch(1, []));
            queue.after(&t.empty(), &[&gate.event]);
            drop((kernel, program));
            // SAFETY: the module is this test's own.
            check(unsafe { Ze.zeModuleDestroy(module) });
            gate.open();
            queue.finish();
        }
    });
}

#[test]
fn the_release_of_a_borrowed_module_that_a_graph_ran_waits_for_no_later_work() {
    test().zeal_only().timeout(std::time::Duration::from_secs(40)).run(|t| {
        let (queue, gate, (module, program)) = (t.queue(IN_ORDER), Gate::new(t), lend_module(t));
        let stype = UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC;
        let desc = ur_exp_command_buffer_desc_t { stype, ..Default::default() };
        let graph = CommandBuffer::create(|out| ur!(urCommandBufferCreateExp(t.raw(), t.device, &desc, out)));
        graph.record(&program.kernel("nothing").launch(1, []), &[]);
        graph.finalize();
        queue.event(&graph, &[]).wait();
        queue.after(&t.empty(), &[&gate.event]);
        drop((graph, program));
        // SAFETY: the module is this test's own.
        check(unsafe { Ze.zeModuleDestroy(module) });
        gate.open();
        queue.finish();
    });
}

#[test]
fn a_program_that_is_released_keeps_its_globals_for_a_copy_in_flight() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        let (queue, read, modules) =
            (t.queue(IN_ORDER), t.host(&[0u32]), || t.control.counter("live:module"));
        let (program, held) =
            (t.program("global uint value = 7; kernel void bump(void) { value++; }"), t.hold());
        check(enqueue!(
            queue,
            urEnqueueDeviceGlobalVariableRead(program.raw(), c"value".as_ptr(), false, 4, 0, read.raw())
        ));
        drop(program);
        assert_eq!(modules(), 1);
        drop(held);
        queue.finish();
        assert_eq!((read.get(0), modules()), (7, 0));
    });
}

/// As on Lunar Lake and Arc A, where a wait for an event flushes the cache behind all of the engine's work.
#[test]
fn a_host_task_runs_where_the_driver_has_to_flush_the_cache_for_the_host() {
    test().zeal_only().flushing().since(Release::V2026_0).run(|t| {
        let (queue, task, held) = (t.queue(IN_ORDER), HostTask(Box::new(|| {})), t.hold());
        queue.submit(&t.empty());
        queue.submit(&task);
        let last = queue.event(&t.empty(), &[]);
        drop(held);
        assert!(eventually(|| last.is_complete()));
    });
}

/// A reusable event is the program's to signal again, so it must have no timestamps that a command could wait on.
#[test]
fn a_wait_for_a_reusable_event_with_profiling_outlasts_its_later_signals() {
    use crate::events::{reusable, signal};
    test().zeal_only().since(Release::V2026_2).timeout(std::time::Duration::from_secs(20)).run(|t| {
        let (producer, waiter, gate) = (t.queue(IN_ORDER), t.queue(IN_ORDER), Gate::new(t));
        let (event, launch, held) = (reusable(t, UR_EXP_EVENT_FLAG_ENABLE_PROFILING), t.empty(), t.hold());
        producer.submit(&launch);
        signal(&producer, &event);
        waiter.after(&launch, &[&gate.event]);
        waiter.after(&launch, &[&event]);
        drop(held);
        assert!(eventually(|| event.is_complete()));
        let first = event.time(UR_PROFILING_INFO_COMMAND_END);
        // The driver lets go of the old timestamps when it finds their list idle.
        let other = t.queue(IN_ORDER);
        signal(&other, &event);
        producer.finish();
        (0..100).for_each(|_| signal(&other, &event));
        gate.open();
        waiter.finish();
        assert!(event.time(UR_PROFILING_INFO_COMMAND_END) > first);
    });
}

/// The driver waits for a timed event on its timestamps, and gives their memory to another command once the
/// event is signalled again. The wait could then be for later work, and never end.
#[test]
fn a_timed_event_is_not_used_again_while_a_command_waits_for_it() {
    test().zeal_only().run(|t| {
        let (producer, waiter, launch) = (t.queue(PROFILING), t.queue(IN_ORDER), t.empty());
        let native = |event: &Event| out(|native| ur!(urEventGetNativeHandle(event.raw(), native)));
        let (held, first) = (t.hold(), producer.event(&launch, &[]));
        waiter.after(&launch, &[&first]);
        let waited_for = native(&first);
        drop(first);
        assert_ne!(native(&producer.event(&launch, &[])), waited_for);
        drop(held);
    });
}
