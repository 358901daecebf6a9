//! What a recording keeps alive, and for how long.

use std::thread;

use super::*;

/// `output = 3 * (4 + 1)` by way of a buffer, with a kernel and a program that nothing else holds.
fn commands(t: &Context, buffer: &Buffer, output: &Usm<u32>) -> [Launch; 2] {
    const SOURCE: &str = "kernel void step(global uint *to, global uint *from, uint factor, uint offset) {
      *to = (factor ? *from * factor : 0) + offset;
    }";
    let kernel = t.program(SOURCE).kernel("step");
    let launch =
        |to, factor: u32, offset: u32| kernel.launch(1, [to, buffer.into(), factor.into(), offset.into()]);
    [launch(buffer.into(), 0, 5), launch(output.into(), 3, 0)]
}

/// Takes and overwrites any memory of that size which was freed.
fn scribble(t: &Context, queue: &Queue, size: usize) -> Buffer {
    let (buffer, pattern) = (t.buffer(size), 0xdead_u32);
    check(enqueue!(queue, urEnqueueMemBufferFill(buffer.raw(), (&raw const pattern).cast(), 4, 0, size)));
    queue.finish();
    buffer
}

#[test]
fn kernels_and_buffers_live_as_long_as_their_command_buffer_and_no_longer() {
    zeal().bed(Bed::Cpu).run(|t| {
        for updatable in [false, true] {
            let (queue, graph) = (t.queue(IN_ORDER), t.command_buffer(true, updatable));
            let (output, read) = (t.host(&[0]), t.host(&[0]));
            let (buffer, copied) = (t.buffer(4), scribble(t, &queue, 4));
            for launch in commands(t, &buffer, &output) {
                if updatable {
                    _ = graph.record_updatable(&launch, &[])
                } else {
                    _ = graph.record(&launch, &[])
                }
            }
            append!(graph, urCommandBufferAppendMemBufferReadExp(copied.raw(), 0, 4, read.raw()), after(&[]))
                .unwrap();
            let references = |memory: ur_mem_handle_t| {
                info::<u32>(|size, value, written| {
                    ur!(urMemGetInfo(memory, UR_MEM_INFO_REFERENCE_COUNT, size, value, written))
                })
            };
            assert!(references(buffer.raw()) > 1 && references(copied.raw()) > 1);
            drop(copied);
            graph.finalize();
            (0..2).for_each(|_| queue.submit(&graph));
            queue.finish();
            assert_eq!((output.get(0), read.get(0)), (15, 0xdead));
            drop(graph);
            queue.finish();
            assert_eq!(references(buffer.raw()), 1);
            assert_eq!(["live:kernel", "live:module"].map(|kind| t.control.counter(kind)), [0, 0]);
        }
    });
}

#[test]
fn a_captured_graph_keeps_its_kernels_and_buffers() {
    zeal().since(Release::V2026_2).run(|t| {
        let (queue, output, read) = (t.queue(IN_ORDER), t.host(&[0]), t.host(&[0]));
        let graph = {
            let (buffer, source, seven) = (t.buffer(4), t.buffer(4), 7u32);
            check(enqueue!(
                queue,
                urEnqueueMemBufferWrite(source.raw(), true, 0, 4, (&raw const seven).cast())
            ));
            Graph::capture(&queue, || {
                commands(t, &buffer, &output).iter().for_each(|launch| queue.submit(launch));
                check(enqueue!(queue, urEnqueueMemBufferRead(source.raw(), false, 0, 4, read.raw())));
            })
        };
        let others = [(); 2].map(|()| scribble(t, &queue, 4));
        run(&queue, &graph.instantiate());
        t.assert_data(&output, &[15]);
        t.assert_data(&read, &[7]);
        for other in others {
            check(enqueue!(queue, urEnqueueMemBufferRead(other.raw(), true, 0, 4, read.raw())));
            t.assert_data(&read, &[0xdead]);
        }
    });
}

#[test]
fn the_last_release_waits_for_the_replays_in_flight() {
    zeal().bed(Bed::Cpu).run(|t| {
        let (queue, data) = (t.queue(BATCHED), t.shared(&[0; 4]));
        let (graph, held) = (chain(t, true, &[&t.add(&data, 1)]), t.hold());
        (0..2).for_each(|_| queue.submit(&graph));
        thread::scope(|scope| {
            start_waiting(t, scope, || drop(graph));
            drop(held);
        });
        assert_eq!(data.to_vec(), [2; 4]);
    });
}

#[test]
fn a_buffer_outlives_its_queues_and_its_context() {
    zeal().run(|t| {
        let context = Context::new(&t.devices);
        let data = context.shared(&[0; 4]);
        let graph = chain(&context, false, &[&context.add(&data, 1)]);
        (0..6).for_each(|_| context.queue(BATCHED).submit(&graph));
        run(&context.queue(IN_ORDER), &graph);
        t.assert_data(&data, &[7; 4]);
        drop((data, context));
        drop(graph);
    });
}

#[test]
fn endless_updates_and_replays_leave_no_driver_objects_behind() {
    // Not pipelined, where the events in use also depend on how far the worker lags.
    for profile in DRIVERS {
        zeal().profile(profile).noop().without_env("ZEAL_SUBMIT").run(|t| {
            let (queue, data) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
            let (graph, handle) = updatable(t, &t.add(&data, 1));
            let live_after = |replays: u32| {
                for value in 0..replays {
                    update(&graph, argument(handle, 1, value));
                    queue.submit(&graph);
                }
                ["live:command_list", "live:event"].map(|kind| t.control.counter(kind))
            };
            let (early, late) = (live_after(300), live_after(1500));
            assert!(late[0] <= 1 + RING && late[1] <= 2 * early[1], "{early:?}, then {late:?}");
            queue.finish();
        });
    }
}
