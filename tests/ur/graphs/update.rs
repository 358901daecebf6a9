//! Updates of recorded launches, in place and by recording again.

use super::*;

/// Runs `body` on each of [`DRIVERS`], or once on a bed that has no profiles.
#[track_caller]
fn on_each_driver(body: impl Fn(&Fixture)) {
    match Bed::current() {
        Bed::Cpu => DRIVERS.into_iter().for_each(|profile| zeal().profile(profile).shuffled(8).run(&body)),
        Bed::Intel | Bed::Gpu => zeal().run(body),
    }
}

#[test]
fn arguments_ranges_and_the_kernel_change() {
    on_each_driver(|t| {
        let (queue, first, second) = (t.queue(IN_ORDER), t.shared(&[0; 4]), t.shared(&[0; 4]));
        let (set, affine) = (t.kernel("set"), t.kernel("affine"));
        let (graph, handle) = updatable(t, &t.add(&first, 1).local(&[4]).alternatives(&[&set, &affine]));
        let change = || Change { handle, ..Change::default() };
        let expect = |change, kernels, expected: [[u32; 4]; 2]| {
            update(&graph, change);
            assert_eq!(t.count("kernels", || run(&queue, &graph)), kernels);
            t.assert_data(&first, &expected[0]);
            t.assert_data(&second, &expected[1]);
        };
        expect(change(), 1, [[1; 4], [0; 4]]);
        expect(argument(handle, 1, 2u32), 1, [[3; 4], [0; 4]]);
        expect(argument(handle, 0, &second), 1, [[3; 4], [2; 4]]);
        expect(Change { global: vec![2], ..change() }, 1, [[3; 4], [4, 4, 2, 2]]);
        expect(Change { offset: vec![1], ..change() }, 1, [[3; 4], [4, 6, 4, 2]]);
        expect(Change { local: vec![1], ..change() }, 1, [[3; 4], [4, 8, 6, 2]]);
        expect(Change { global: vec![0], ..change() }, 0, [[3; 4], [4, 8, 6, 2]]);
        expect(Change { global: vec![3], ..change() }, 1, [[3; 4], [4, 10, 8, 4]]);
        let arguments = (0..).zip([(&first).into(), (&second).into(), 2u32.into(), 1u32.into()]).collect();
        expect(Change { kernel: affine.raw(), arguments, ..change() }, 1, [[3, 21, 17, 9], [4, 10, 8, 4]]);
        let (kernel, arguments) = (set.raw(), vec![(0, (&second).into()), (1, 7u32.into())]);
        let square = Change { kernel, arguments, global: vec![2, 2], offset: vec![0, 0], ..change() };
        expect(square, 1, [[3, 21, 17, 9], [7, 7, 8, 4]]);
    });
}

#[test]
fn buffers_and_local_memory_change() {
    const REVERSE: &str = "kernel void reverse(global uint *to, local uint *room) {
      room[get_local_id(0)] = get_global_id(0);
      barrier(CLK_LOCAL_MEM_FENCE);
      to[get_global_id(0)] = room[get_local_size(0) - 1 - get_local_id(0)];
    }";
    on_each_driver(|t| {
        let (queue, old, new, output) = (t.queue(IN_ORDER), t.buffer(16), t.buffer(16), t.host(&[0u32; 4]));
        let launch =
            t.program(REVERSE).kernel("reverse").launch(4, [(&old).into(), Arg::Local(8)]).local(&[2]);
        let (graph, handle) = updatable(t, &launch);
        run(&queue, &graph);
        let arguments = vec![(0, (&new).into()), (1, Arg::Local(16))];
        update(&graph, Change { handle, arguments, local: vec![4], ..Change::default() });
        queue.submit(&graph);
        for (buffer, expected) in [(old, [1, 0, 3, 2]), (new, [3, 2, 1, 0])] {
            check(enqueue!(queue, urEnqueueMemBufferRead(buffer.raw(), true, 0, 16, output.raw())));
            t.assert_data(&output, &expected);
        }
    });
}

#[test]
fn each_of_forty_arguments_changes() {
    let parameters: String = (0..40).map(|index| format!(", uint v{index}")).collect();
    let stores: String = (0..40).map(|index| format!("to[{index}] = v{index};")).collect();
    let source = format!("kernel void store(global uint *to{parameters}) {{ {stores} }}");
    on_each_driver(|t| {
        let (queue, data, values) = (t.queue(IN_ORDER), t.shared(&[0u32; 40]), Vec::from_iter(1..=40u32));
        let zeros = [(&data).into()].into_iter().chain(values.iter().map(|_| 0u32.into()));
        let (graph, handle) = updatable(t, &t.program(&source).kernel("store").launch(1, zeros));
        let arguments = values.iter().map(|&value| (value, value.into())).collect();
        update(&graph, Change { handle, arguments, ..Change::default() });
        assert_eq!(t.count("kernels", || run(&queue, &graph)), 1);
        t.assert_data(&data, &values);
    });
}

/// Intel's driver would lay its local memory out from offset -1.
#[test]
fn a_change_to_a_kernel_with_local_arguments_is_not_made_in_place() {
    const SOURCE: &str = "kernel void through(global uint *to, local uint *room) { *room = 7; *to = *room; }";
    counted().run(|t| {
        let (queue, data, kernel) =
            (t.queue(IN_ORDER), t.shared(&[0u32]), t.program(SOURCE).kernel("through"));
        let (graph, handle) = updatable(t, &t.add(&data, 1).alternatives(&[&kernel]));
        let arguments = vec![(0, (&data).into()), (1, Arg::Local(17))];
        update(&graph, Change { handle, kernel: kernel.raw(), arguments, ..Change::default() });
        assert_eq!(t.calls_to("zeCommandListUpdateMutableCommandKernelsExp", || run(&queue, &graph)), 0);
        t.assert_data(&data, &[7]);
    });
}

/// Such a kernel needs implicit arguments, and Intel's driver refuses it on a mutable list.
#[test]
fn a_kernel_with_stack_calls_can_be_recorded_and_updated() {
    const SOURCE: &str = "__attribute__((noinline)) uint sum(uint n) {
      return n < 2 ? get_global_id(0) + n : sum(n - 1) + sum(n - 2);
    }
    kernel void recurse(global uint *to, uint n) { to[get_global_id(0)] = sum(n); }";
    zeal().bed(Bed::Intel).run(|t| {
        let (queue, data, kernel) = (t.queue(IN_ORDER), t.host(&[0u32]), t.program(SOURCE).kernel("recurse"));
        for in_order in ORDERS {
            let graph = t.command_buffer(in_order, true);
            let first = graph.record(&t.empty(), &[]);
            let (_, handle) =
                graph.record_updatable(&kernel.launch(1, [(&data).into(), 3u32.into()]), &[first]);
            graph.finalize();
            assert_eq!(t.count("kernels", || run(&queue, &graph)), 2);
            update(&graph, argument(handle, 1, 5u32));
            assert_eq!(t.count("kernels", || run(&queue, &graph)), 2);
        }
    });
}

#[test]
fn an_update_neither_waits_for_a_replay_in_flight_nor_disturbs_it() {
    on_each_driver(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0; 4]));
        let (graph, handle) = updatable(t, &t.affine(&data, &data, 10, 9));
        // In the second round, each copy has missed some updates.
        for digits in [[1u32, 2, 3, 4], [5, 6, 7, 8]] {
            let reached = t.count("kernels", || {
                let held = t.hold();
                for digit in digits {
                    update(&graph, argument(handle, 3, digit));
                    queue.submit(&graph);
                }
                drop(held);
                queue.finish();
            });
            assert_eq!(reached, RING);
        }
        t.assert_data(&data, &[12_345_678; 4]);
    });
}

#[test]
fn a_rejected_update_leaves_the_buffer_as_it_was() {
    on_each_driver(|t| {
        let (queue, graph, data) = (t.queue(IN_ORDER), t.command_buffer(true, true), t.shared(&[0; 4]));
        let (set, affine) = (t.kernel("set"), t.kernel("affine"));
        let (_, first) = graph.record_updatable(&t.add(&data, 1), &[]);
        let (_, second) = graph.record_updatable(&t.add(&data, 10).alternatives(&[&set]), &[]);
        let (_, copy) = graph.record_updatable(&Fill { size: 4, ..Fill::new(&data, 0) }, &[]);
        assert_eq!(try_update(&graph, &[argument(first, 1, 5u32)]), UR_RESULT_ERROR_INVALID_OPERATION);
        graph.finalize();

        let ((_other, foreign), change) = (updatable(t, &t.add(&data, 1)), || argument(second, 1, 50u32));
        for (bad, code) in [
            (argument(second, 2, 1u32), UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX),
            (argument(second, 1, Arg::Value(Vec::new())), UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE),
            (argument(second, 1, Arg::Local(1 << 30)), UR_RESULT_ERROR_OUT_OF_RESOURCES),
            (argument(copy, 0, 1u32), UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP),
            (argument(foreign, 1, 1u32), UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP),
            (argument(null_mut(), 1, 1u32), UR_RESULT_ERROR_INVALID_NULL_HANDLE),
            (Change { local: vec![3], ..change() }, UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE),
            (Change { global: vec![2, 2], ..change() }, UR_RESULT_ERROR_INVALID_VALUE),
            (Change { global: vec![1; 4], ..change() }, UR_RESULT_ERROR_INVALID_WORK_DIMENSION),
            (Change { kernel: affine.raw(), ..change() }, UR_RESULT_ERROR_INVALID_VALUE),
            (Change { kernel: set.raw(), ..change() }, UR_RESULT_ERROR_INVALID_VALUE),
        ] {
            assert_eq!(try_update(&graph, &[argument(first, 1, 5u32), bad]), code, "{}", t.last_error());
        }
        assert_eq!(try_update(&chain(t, true, &[]), &[change()]), UR_RESULT_ERROR_INVALID_OPERATION);
        run(&queue, &graph);
        t.assert_data(&data, &[0, 11, 11, 11]);

        // What an update does not name is still as it was recorded.
        check(try_update(&graph, &[argument(second, 0, &data), argument(first, 0, &data)]));
        run(&queue, &graph);
        t.assert_data(&data, &[0, 22, 22, 22]);
    });
}

#[test]
fn a_list_is_changed_in_place_where_the_driver_can() {
    for (profile, changed, recorded) in [(Profile::Battlemage, 1, 0), (Profile::Arc, 0, 1)] {
        zeal().profile(profile).run(|t| {
            let (queue, data) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
            let (graph, handle) = updatable(t, &t.add(&data, 1));
            let mut made = 0;
            let twice = || {
                [2u32, 3].into_iter().for_each(|value| update(&graph, argument(handle, 1, value)));
                (0..2).for_each(|_| run(&queue, &graph));
            };
            let counting = || made = t.calls_to("zeCommandListCreate", twice);
            assert_eq!(
                (t.calls_to("zeCommandListUpdateMutableCommandsExp", counting), made),
                (changed, recorded)
            );
            assert_eq!(data.to_vec(), [6; 4]);
        });
    }
}

#[test]
fn a_change_that_the_driver_refuses_is_made_by_recording_again() {
    counted().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
        let (graph, handle) = updatable(t, &t.add(&data, 1));
        let refusal = level_zero_sys::ZE_RESULT_ERROR_INVALID_ARGUMENT;
        t.control.fail(Some("zeCommandListUpdateMutableCommandsExp"), 1, refusal);
        update(&graph, argument(handle, 1, 2u32));
        assert_eq!(t.calls_to("zeCommandListCreate", || run(&queue, &graph)), 1);
        assert_eq!(data.to_vec(), [2; 4]);
    });
}

/// Too large for the pool, so that freeing it gives it back to the driver.
fn unpooled(t: &Fixture) -> Usm<u32> {
    t.device_memory(2 << 20)
}

/// To change a pointer in place, Intel's driver reads the allocation that it pointed to before.
#[test]
fn the_memory_that_an_update_replaces_can_be_freed_before_or_after_it() {
    on_each_driver(|t| {
        for freed_first in [false, true] {
            let (queue, old, new) = (t.queue(IN_ORDER), unpooled(t), t.shared(&[0u32]));
            let (graph, handle) = updatable(t, &t.set(&old, 7).global(&[1]));
            run(&queue, &graph);
            let old = (!freed_first).then_some(old);
            update(&graph, argument(handle, 0, &new));
            drop(old);
            assert_eq!(t.count("kernels", || run(&queue, &graph)), 1);
            t.assert_data(&new, &[7]);
        }
    });
}

#[test]
fn memory_straight_from_level_zero_can_be_freed_once_an_update_has_replaced_it() {
    use level_zero_sys::*;
    on_each_driver(|t| {
        let (queue, new, context) = (t.queue(IN_ORDER), t.host(&[0u32]), native_context(t));
        let desc = ze_device_mem_alloc_desc_t {
            stype: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
            ..Default::default()
        };
        // SAFETY: the handles are alive.
        let old =
            out(|out| unsafe { Ze.zeMemAllocDevice(context, &desc, 64, 0, native_device(t.device), out) });
        let (graph, handle) = updatable(t, &t.kernel("set").launch(1, [Arg::Pointer(old), 7u32.into()]));
        run(&queue, &graph);
        update(&graph, argument(handle, 0, &new));
        update(&graph, argument(handle, 1, 8u32));
        // SAFETY: no command uses it any more.
        check(unsafe { Ze.zeMemFree(context, old) });
        assert_eq!(t.count("kernels", || run(&queue, &graph)), 1);
        t.assert_data(&new, &[8]);
    });
}

#[test]
fn freeing_other_memory_does_not_keep_a_list_from_being_changed_in_place() {
    zeal().profile(Profile::Battlemage).run(|t| {
        let (queue, old, new) = (t.queue(IN_ORDER), t.shared(&[0u32]), t.shared(&[0u32]));
        let (graph, handle) = updatable(t, &t.set(&old, 7));
        update(&graph, argument(handle, 0, &new));
        assert_eq!(t.calls_to("zeMemFree", || drop(unpooled(t))), 1);
        assert_eq!(t.calls_to("zeCommandListCreate", || run(&queue, &graph)), 0);
        t.assert_data(&new, &[7]);
    });
}

#[test]
fn an_exported_list_is_not_updated_once_its_memory_has_been_freed() {
    zeal().profile(Profile::Battlemage).run(|t| {
        let (old, new) = (unpooled(t), t.shared(&[0u32]));
        let (graph, handle) = updatable(t, &t.set(&old, 7).global(&[1]));
        export(&graph);
        drop(old);
        assert_eq!(try_update(&graph, &[argument(handle, 0, &new)]), UR_RESULT_ERROR_UNSUPPORTED_FEATURE);
        assert!(t.last_error().contains("memory was freed"), "{}", t.last_error());
    });
}
