//! Native commands and handles, which leave a buffer with one copy.

use std::thread;

use super::*;

/// Appends a fill of `data` with `value` straight to the buffer's list.
fn native_fill(
    graph: &CommandBuffer,
    data: &Usm<u32>,
    value: u32,
    after: &[SyncPoint],
) -> Result<SyncPoint, ur_result_t> {
    unsafe extern "C" fn fill(job: *mut c_void) {
        // SAFETY: the job is on the caller's stack, and what it names is alive.
        unsafe {
            let &(graph, data, value) = &*job.cast::<(&CommandBuffer, &Usm<u32>, u32)>();
            let (list, pattern) = (export(graph), (&raw const value).cast());
            check(Ze.zeCommandListAppendMemoryFill(
                list,
                data.raw(),
                pattern,
                4,
                data.size(),
                null_mut(),
                0,
                null_mut(),
            ));
        }
    }
    let (mut job, mut point, (count, after)) = ((graph, data, value), 0, span(after));
    let job = (&raw mut job).cast();
    match ur!(urCommandBufferAppendNativeCommandExp(
        graph.raw(),
        Some(fill),
        job,
        null_mut(),
        count,
        after,
        &mut point
    )) {
        UR_RESULT_SUCCESS => Ok(point),
        error => Err(error),
    }
}

#[test]
fn a_native_command_runs_between_its_neighbours_in_every_replay() {
    with_lists().shuffled(11).run(|t| {
        for in_order in ORDERS {
            let (queue, graph) = (t.queue(OUT_OF_ORDER), t.command_buffer(in_order, false));
            let (data, before) = (t.shared(&[1; 4]), t.shared(&[0; 4]));
            let copied = graph.record(&t.affine(&before, &data, 2, 0), &[]);
            assert_eq!(
                native_fill(&graph, &data, 9, &[7]),
                Err(UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_EXP)
            );
            let filled = native_fill(&graph, &data, 5, &[copied]).unwrap();
            graph.record(&t.add(&data, 1), &[filled]);
            graph.finalize();
            run(&queue, &graph);
            t.assert_data(&before, &[2; 4]);
            (0..3).for_each(|_| queue.submit(&graph));
            queue.finish();
            t.assert_data(&before, &[12; 4]);
        }
    });
}

#[test]
fn an_exported_list_is_the_one_that_runs_and_is_waited_for_with_no_lock_held() {
    counted().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
        let (graph, handle) = updatable(t, &t.add(&data, 1));
        let list = export(&graph);
        let (held, handle) = (t.hold(), handle.expose_provenance());
        let made = t.calls_to("zeCommandListCreate", || {
            queue.submit(&graph);
            thread::scope(|scope| {
                start_waiting(t, scope, || queue.submit(&graph));
                start_waiting(t, scope, || update(&graph, argument(handle as _, 1, 1u32)));
                assert_eq!(export(&graph), list);
                assert_eq!(
                    try_update(&graph, &[argument(handle as _, 9, 1u32)]),
                    UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX
                );
                queue.submit(&t.add(&data, 100));
                drop(held);
            });
            update(&graph, argument(handle as _, 1, 10u32));
        });
        assert_eq!(made, 0);

        // Whoever has the list sees the update without a replay of ours.
        let (own, mut lists) = (native_list(&queue), [list]);
        // SAFETY: both lists are alive, and the update left the regular one idle.
        check(unsafe {
            Ze.zeCommandListImmediateAppendCommandListsExp(
                own,
                1,
                lists.as_mut_ptr(),
                null_mut(),
                0,
                null_mut(),
            )
        });
        queue.finish();
        assert_eq!(data.to_vec(), [112; 4]);
    });
}

#[test]
fn what_needs_a_second_recording_is_refused() {
    zeal().profile(Profile::Arc).run(|t| {
        let (queue, graph, data) = (t.queue(IN_ORDER), t.command_buffer(true, true), t.shared(&[0; 4]));
        native_fill(&graph, &data, 5, &[]).unwrap();
        let (_, handle) = graph.record_updatable(&t.add(&data, 1), &[]);
        let with_event = Links { event: true, ..Links::default() }.copy(&graph, &data, &t.shared(&[0; 4]));
        assert_eq!(with_event.unwrap_err(), UR_RESULT_ERROR_UNSUPPORTED_FEATURE);
        graph.finalize();
        assert_eq!(try_update(&graph, &[argument(handle, 1, 2u32)]), UR_RESULT_ERROR_UNSUPPORTED_FEATURE);
        run(&queue, &graph);
        assert_eq!(data.to_vec(), [6; 4]);
    });
}

#[test]
fn a_driver_that_cannot_submit_lists_has_no_native_commands() {
    zeal().profile(Profile::Old).run(|t| {
        let (graph, data) = (t.command_buffer(true, false), t.shared(&[0; 4]));
        assert_eq!(native_fill(&graph, &data, 5, &[]), Err(UR_RESULT_ERROR_UNSUPPORTED_FEATURE));
        assert!(t.last_error().contains("cannot append one list to another"));
    });
}
