//! Each kind of command that a buffer takes, and what it refuses.

use super::*;

#[test]
fn usm_commands_run_in_the_order_of_their_edges_and_only_when_replayed() {
    zeal().shuffled(1).run(|t| {
        for in_order in ORDERS {
            let (queue, graph) = (t.queue(IN_ORDER), t.command_buffer(in_order, false));
            let (data, copy) = (t.shared(&[0u32; 6]), t.shared(&[0u32; 6]));
            // The driver cannot fill with three words, so this is several commands.
            let pattern = [1u32, 2, 3].map(u32::to_ne_bytes).concat();
            let mut point = graph.record(&Fill { pattern, ..Fill::new(&data, 0) }, &[]);
            let advice = UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION | UR_USM_ADVICE_FLAG_BIAS_CACHED;
            point = append!(graph, urCommandBufferAppendUSMPrefetchExp(data.raw(), 24, 0), after(&[point]))
                .unwrap()
                .point;
            point = graph.record(&t.affine(&data, &data, 10, 0), &[point]);
            point =
                append!(graph, urCommandBufferAppendUSMAdviseExp(data.raw(), 24, advice), after(&[point]))
                    .unwrap()
                    .point;
            graph.record(&Memcpy::new(&copy, &data), &[point]);
            graph.record(&t.empty(), &[]);
            graph.finalize();
            queue.finish();
            assert_eq!(data.to_vec(), [0; 6]);
            for _ in 0..3 {
                run(&queue, &graph);
                t.assert_data(&copy, &[10, 20, 30, 10, 20, 30]);
                copy.set(0, 0);
            }
        }
    });
}

#[test]
fn buffers_are_written_filled_copied_read_and_given_to_kernels() {
    zeal().shuffled(2).run(|t| {
        for in_order in ORDERS {
            let (queue, graph) = (t.queue(OUT_OF_ORDER), t.command_buffer(in_order, false));
            let (first, second) = (t.buffer(16), t.buffer(16));
            let (input, output, nine) = (t.host(&[1u32, 2, 3, 4]), t.host(&[0u32; 3]), 9u32);
            let (a, b, pattern) = (first.raw(), second.raw(), (&raw const nine).cast());
            let written =
                append!(graph, urCommandBufferAppendMemBufferWriteExp(a, 0, 16, input.raw()), after(&[]));
            let filled =
                append!(graph, urCommandBufferAppendMemBufferFillExp(b, pattern, 4, 0, 16), after(&[]));
            let both = [written, filled].map(|node| node.unwrap().point);
            let copied = append!(graph, urCommandBufferAppendMemBufferCopyExp(a, b, 4, 8, 8), after(&both));
            let add = t.kernel("add").launch(4, [(&second).into(), 10u32.into()]);
            let added = graph.record(&add, &[copied.unwrap().point]);
            append!(graph, urCommandBufferAppendMemBufferReadExp(b, 4, 12, output.raw()), after(&[added]))
                .unwrap();
            graph.finalize();
            run(&queue, &graph);
            t.assert_data(&output, &[19, 12, 13]);
            input.set(1, 7);
            run(&queue, &graph);
            t.assert_data(&output, &[19, 17, 13]);
        }
    });
}

#[test]
fn rectangles_keep_their_origins_and_pitches() {
    zeal().shuffled(3).run(|t| {
        let (queue, graph) = (t.queue(IN_ORDER), t.command_buffer(false, false));
        let (first, second) = (t.buffer(64), t.buffer(64));
        let (input, output) = (t.host(&(0..12).collect::<Vec<u8>>()), t.host(&[99u8; 9]));
        let (a, b, at) = (first.raw(), second.raw(), |x, y| ur_rect_offset_t { x, y, z: 0 });
        let square = ur_rect_region_t { width: 2, height: 2, depth: 1 };
        let written = append!(
            graph,
            urCommandBufferAppendMemBufferWriteRectExp(
                a,
                at(3, 2),
                at(1, 1),
                square,
                8,
                0,
                4,
                0,
                input.raw()
            ),
            after(&[])
        );
        let copied = append!(
            graph,
            urCommandBufferAppendMemBufferCopyRectExp(a, b, at(3, 2), at(0, 4), square, 8, 0, 5, 0),
            after(&[written.unwrap().point])
        );
        let read = append!(
            graph,
            urCommandBufferAppendMemBufferReadRectExp(
                b,
                at(0, 4),
                at(1, 0),
                square,
                5,
                0,
                3,
                0,
                output.raw()
            ),
            after(&[copied.unwrap().point])
        );
        read.unwrap();
        graph.finalize();
        run(&queue, &graph);
        t.assert_data(&output, &[99, 5, 6, 99, 9, 10, 99, 99, 99]);
    });
}

#[test]
fn a_launch_keeps_the_arguments_and_the_range_that_it_was_recorded_with() {
    for release in [Release::V2025_3, Release::V2026_2] {
        zeal().release(release).run(|t| {
            for in_order in ORDERS {
                let (queue, data, other) = (t.queue(IN_ORDER), t.shared(&[0; 4]), t.shared(&[0; 4]));
                let (part, nothing) =
                    (t.add(&data, 10).global(&[2]).offset(&[1]), t.add(&data, 7).global(&[0]));
                let graph = chain(t, in_order, &[&part, &nothing, &t.add(&data, 1).local(&[2])]);
                queue.submit(&t.add(&other, 5));
                run(&queue, &graph);
                t.assert_data(&data, &[1, 11, 11, 1]);
                t.assert_data(&other, &[5; 4]);
            }
        });
    }
}

#[test]
fn a_buffer_knows_its_description_and_its_references() {
    zeal().run(|t| {
        let graph = t.command_buffer(false, true);
        let query = |name| {
            let graph = graph.raw();
            move |size, value, written| ur!(urCommandBufferGetInfoExp(graph, name, size, value, written))
        };
        let desc: ur_exp_command_buffer_desc_t = info(query(UR_EXP_COMMAND_BUFFER_INFO_DESCRIPTOR));
        assert_eq!((desc.isInOrder, desc.isUpdatable, desc.enableProfiling), (0, 1, 0));
        let references = || info::<u32>(query(UR_EXP_COMMAND_BUFFER_INFO_REFERENCE_COUNT));
        let second = graph.clone();
        assert_eq!(references(), 2);
        drop(second);
        assert_eq!(references(), 1);
        assert_eq!(info_bytes(query(77)), Err(UR_RESULT_ERROR_INVALID_ENUMERATION));
    });
}

#[test]
fn calls_out_of_turn_and_bad_commands_are_refused_and_leave_nothing() {
    zeal().run(|t| {
        for in_order in ORDERS {
            let (queue, graph) = (t.queue(IN_ORDER), t.command_buffer(in_order, false));
            let (data, zeros, buffer) = (t.shared(&[1; 4]), t.shared(&[0; 4]), t.buffer(8));
            let point = graph.record(&t.add(&data, 1), &[]);
            let refused = |links: Links<'_>| links.copy(&graph, &data, &zeros).unwrap_err();
            let launch = |launch: Launch| {
                // SAFETY: the buffer is alive.
                unsafe { launch.append(graph.raw(), &[], null_mut(), null_mut()) }
            };
            let no_list = ur!(urCommandBufferAppendUSMMemcpyExp(
                graph.raw(),
                data.raw(),
                zeros.raw(),
                4,
                1,
                null(),
                0,
                null(),
                null_mut(),
                null_mut(),
                null_mut()
            ));
            let outside = append!(
                graph,
                urCommandBufferAppendMemBufferReadExp(buffer.raw(), 4, 8, data.raw()),
                after(&[])
            );

            assert_eq!(
                refused(after(&[point, point + 1])),
                UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_EXP
            );
            assert_eq!(no_list, UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_WAIT_LIST_EXP);
            assert_eq!(outside.unwrap_err(), UR_RESULT_ERROR_INVALID_SIZE);
            assert_eq!(
                refused(Links { handle: true, ..Links::default() }),
                UR_RESULT_ERROR_INVALID_OPERATION
            );
            assert_eq!(launch(t.add(&data, 9).local(&[3])), UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE);
            assert_eq!(
                launch(t.add(&data, 9).alternatives(&[&t.kernel("add")])),
                UR_RESULT_ERROR_INVALID_VALUE
            );
            assert_eq!(queue.try_submit(&graph, &[], None), UR_RESULT_ERROR_INVALID_OPERATION);
            graph.finalize();
            assert_eq!(ur!(urCommandBufferFinalizeExp(graph.raw())), UR_RESULT_ERROR_INVALID_OPERATION);
            assert_eq!(refused(Links { event: true, ..Links::default() }), UR_RESULT_ERROR_INVALID_OPERATION);
            let elsewhere = Context::new(&t.devices).queue(IN_ORDER);
            assert_eq!(elsewhere.try_submit(&graph, &[], None), UR_RESULT_ERROR_INVALID_QUEUE);

            run(&queue, &graph);
            t.assert_data(&data, &[2; 4]);
        }
    });
}

#[test]
fn a_call_that_the_driver_fails_can_be_made_again() {
    counted().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
        let (to, from) = (t.shared(&[0; 4]), t.shared(&[0; 4]));
        let (launch, mut failures) = (t.add(&data, 1), 0);
        for (in_order, nth) in ORDERS.into_iter().flat_map(|order| (1..=24).map(move |nth| (order, nth))) {
            let graph = t.command_buffer(in_order, false);
            let mut persist = |call: &dyn Fn() -> ur_result_t| {
                if call() != UR_RESULT_SUCCESS {
                    failures += 1;
                    check(call());
                }
            };
            data.set(0, 0);
            // The second replay then always records a copy, so the number of calls does not depend on timing.
            let held = t.hold();
            t.control.fail(None, nth, level_zero_sys::ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
            for edges in [&[][..], &[0], &[1]] {
                // SAFETY: the buffer is alive.
                persist(&|| unsafe { launch.append(graph.raw(), edges, null_mut(), null_mut()) });
            }
            persist(&|| after(&[0]).copy(&graph, &to, &from).err().unwrap_or_default());
            persist(&|| ur!(urCommandBufferFinalizeExp(graph.raw())));
            persist(&|| queue.try_submit(&graph, &[], None));
            persist(&|| queue.try_submit(&graph, &[], None));
            t.control.fail(None, 0, 0);
            drop(held);
            queue.finish();
            assert_eq!(data.get(0), 6, "in order: {in_order}, call {nth}");
        }
        assert!(failures > 24, "only {failures} calls failed");
    });
}

#[test]
fn a_replay_fetches_a_buffer_that_another_device_wrote() {
    zeal().devices(2, false).shuffled(4).run(|t| {
        let (here, there) = (t.queue(IN_ORDER), t.queue_on(t.devices[1], IN_ORDER));
        let (buffer, output) = (t.buffer(16), t.host(&[0u32; 4]));
        let launch = |name, value: u32| t.kernel(name).launch(4, [(&buffer).into(), value.into()]);
        let copy_out =
            t.kernel("affine").launch(4, [(&output).into(), (&buffer).into(), 1u32.into(), 0u32.into()]);
        let graph = chain(t, true, &[&launch("add", 1), &copy_out]);
        assert_eq!(there.try_submit(&graph, &[], None), UR_RESULT_ERROR_INVALID_QUEUE);
        for value in [10, 20] {
            here.event(&graph, &[&there.event(&launch("set", value), &[])]).wait();
            assert_eq!(output.to_vec(), [value + 1; 4]);
        }
    });
}
