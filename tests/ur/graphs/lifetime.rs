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
    for profile in DRIVERS {
        zeal().profile(profile).noop().env("ZEAL_SUBMIT", "direct").run(|t| {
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

#[test]
fn a_captured_copy_keeps_the_program_of_its_global() {
    zeal().bed(Bed::Cpu).since(Release::V2026_2).run(|t| {
        let (queue, written, read) = (t.queue(IN_ORDER), t.host(&[9u32]), t.host(&[0u32]));
        let programs =
            [(); 2].map(|()| t.program("global uint value = 7; kernel void bump(void) { value++; }"));
        let ([to, from], name) = (programs.each_ref().map(|program| program.raw()), c"value".as_ptr());
        let graph = Graph::capture(&queue, || {
            check(enqueue!(queue, urEnqueueDeviceGlobalVariableWrite(to, name, false, 4, 0, written.raw())));
            check(enqueue!(queue, urEnqueueDeviceGlobalVariableRead(from, name, false, 4, 0, read.raw())));
        });
        drop(programs);
        assert_eq!(t.control.counter("live:module"), 2);
        run(&queue, &graph.instantiate());
        assert_eq!(read.get(0), 7);
        drop(graph);
        queue.finish();
        assert_eq!(t.control.counter("live:module"), 0);
    });
}

#[test]
fn replays_that_fetch_a_buffer_do_not_pile_up_events() {
    zeal().devices(2, true).run(|t| {
        let [here, there, third] = [0, 1, 0].map(|index| t.queue_on(t.devices[index], IN_ORDER));
        let (buffer, output) = (t.buffer(4), t.host(&[0u32]));
        let from = || Arg::Buffer(buffer.raw(), UR_MEM_FLAG_READ_ONLY);
        let read =
            |to: &Usm<u32>| t.kernel("affine").launch(1, [to.into(), from(), 1u32.into(), 0u32.into()]);
        let set = |value: u32| t.kernel("set").launch(1, [(&buffer).into(), value.into()]);
        let (graph, other) = (chain(t, true, &[&read(&output)]), t.host(&[0u32]));
        let early_read = read(&other);
        let live_after = |replays: u32| {
            for value in 0..replays {
                there.event(&set(value), &[]).wait();
                let held = t.hold();
                // In these rounds the replay only waits for a migration that another command carries.
                if value % 2 == 1 {
                    third.submit(&early_read);
                }
                here.submit(&graph);
                drop(held);
                [&third, &here].into_iter().for_each(Queue::finish);
                assert_eq!(output.get(0), value);
            }
            t.control.counter("live:event_pool")
        };
        let (early, late) = (live_after(6), live_after(20));
        assert!(late <= early + 1, "{early}, then {late}");
    });
}
