//! Capturing queues into graphs.

use std::ffi::CString;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::*;
use crate::events::{reusable, signal};

fn capturing() -> Test {
    zeal().since(Release::V2026_2).shuffled(12)
}

fn is_capturing(queue: &Queue) -> bool {
    out(|answer| ur!(urQueueIsGraphCaptureEnabledExp(queue.raw(), answer)))
}

fn end(queue: &Queue) -> Result<Graph, ur_result_t> {
    let mut graph = null_mut();
    match ur!(urQueueEndGraphCaptureExp(queue.raw(), &mut graph)) {
        UR_RESULT_SUCCESS => Ok(Graph(graph)),
        error => Err(error),
    }
}

fn dot(graph: &Graph) -> String {
    let path = artifacts::scratch("graphs").join(format!("{}.dot", std::process::id()));
    let name = CString::new(path.to_str().unwrap()).unwrap();
    check(ur!(urGraphDumpContentsExp(graph.0, name.as_ptr())));
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    text
}

#[test]
fn a_fork_and_a_join_run_nothing_during_capture_and_everything_in_each_replay() {
    capturing().run(|t| {
        for flags in QUEUE_KINDS {
            let (origin, fork) = (t.queue(flags), t.queue(IN_ORDER));
            let [x, left, right] = [0; 3].map(|value| t.shared(&[value]));
            let before = t.control.counter("kernels");
            let graph = Graph::capture(&origin, || {
                let top = origin.event(&t.add(&x, 1), &[]);
                assert!(is_capturing(&origin) && !is_capturing(&fork));
                // The fork is a barrier that would be folded, and the join one whose event is dropped.
                fork.after(&Barrier, &[&top]);
                assert!(is_capturing(&fork));
                fork.submit(&t.affine(&right, &x, 3, 0));
                origin.after(&t.affine(&left, &x, 2, 0), &[&top]);
                drop(origin.event(&Barrier, &[&fork.event(&Barrier, &[])]));
                origin.submit(&Barrier);
                origin.submit(&t.affine(&x, &right, 10, 0));
            });
            assert!(!is_capturing(&origin) && !is_capturing(&fork));
            [&origin, &fork].into_iter().for_each(Queue::finish);
            assert_eq!(t.control.counter("kernels"), before);

            let executable = graph.instantiate();
            [&origin, &fork, &origin].into_iter().for_each(|queue| queue.submit(&executable));
            [&origin, &fork].into_iter().for_each(Queue::finish);
            assert_eq!(t.control.counter("kernels"), before + 12);
            t.assert_data(&left, &[2 * 931]);
            t.assert_data(&x, &[30 * 931]);
        }
    });
}

#[test]
fn barriers_become_edges_and_implied_ones_are_dropped() {
    capturing().run(|t| {
        let (queue, data) = (t.queue(OUT_OF_ORDER), t.shared(&[0; 4]));
        let graph = Graph::capture(&queue, || {
            let first = queue.event(&t.empty(), &[]);
            queue.submit(&Fill::new(&data, 1));
            let joined = queue.event(&EventsWait, &[]);
            queue.submit(&t.empty());
            queue.after(&t.add(&data, 1), &[&joined]);
            queue.submit(&Barrier);
            queue.after(&t.empty(), &[&first]);
        });
        let dot = dot(&graph);
        let edges: Vec<_> = dot.lines().map(str::trim).filter(|line| line.contains("->")).collect();
        assert_eq!(edges, ["1 -> 3;", "0 -> 3;", "3 -> 4;", "2 -> 4;"], "{dot}");
        assert!(dot.starts_with("digraph") && dot.contains(r#"3 [label="add"]"#), "{dot}");
    });
}

#[test]
fn a_wait_that_was_folded_before_a_capture_still_holds_after_it() {
    capturing().run(|t| {
        let (queue, other, data) = (t.queue(IN_ORDER), t.queue(IN_ORDER), t.shared(&[0; 4]));
        let digit = |digit| t.affine(&data, &data, 10, digit);
        for round in 0..4 {
            queue.after(&Barrier, &[&other.event(&digit(1), &[])]);
            let graph = Graph::capture(&queue, || queue.submit(&digit(2)));
            run(&queue, &graph.instantiate());
            t.assert_data(&data, &[[12, 1212, 121_212, 12_121_212][round]; 4]);
        }
    });
}

#[test]
fn a_replay_waits_for_an_event_from_outside_the_capture() {
    capturing().run(|t| {
        let (queue, other, gate, data) =
            (t.queue(IN_ORDER), t.queue(IN_ORDER), Gate::new(t), t.shared(&[1; 4]));
        let outside = other.event(&t.add(&data, 1), &[&gate.event]);
        let graph = Graph::capture(&queue, || {
            queue.after(&Barrier, &[&outside]);
            queue.submit(&t.affine(&data, &data, 10, 0));
        });
        let executable = graph.instantiate();
        let replayed = queue.event(&executable, &[]);
        assert!(!replayed.is_complete());
        gate.open();
        run(&queue, &executable);
        other.finish();
        t.assert_data(&data, &[200; 4]);
    });
}

#[test]
fn a_host_task_runs_in_its_place_in_each_replay() {
    capturing().data().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let task = HostTask(Box::new(|| data.set(0, data.get(0) * 10 + 2)));
        let graph = Graph::capture(&queue, || {
            queue.submit(&t.affine(&data, &data, 10, 1));
            queue.submit(&task);
            queue.submit(&t.affine(&data, &data, 10, 3));
        });
        let (executable, other) = (graph.instantiate(), t.queue(OUT_OF_ORDER));
        queue.submit(&executable);
        run(&other, &executable);
        assert_eq!(data.get(0), 123_123);
    });
}

#[test]
fn what_cannot_be_repeated_is_refused_and_the_capture_goes_on() {
    capturing().run(|t| {
        let (queue, data, host) = (t.queue(IN_ORDER), t.shared(&[0; 4]), t.host(&[0; 4]));
        let (buffer, recorded, mut pointer) = (t.buffer(4), chain(t, true, &[]), null_mut());
        let mut inside = None;
        let graph = Graph::capture(&queue, || {
            let event = inside.insert(queue.event(&t.add(&data, 1), &[]));
            let (raw, mut tag) = (queue.raw(), null_mut());
            for code in [
                ur!(urQueueFinish(raw)),
                enqueue!(queue, urEnqueueUSMMemcpy(true, host.raw(), data.raw(), 4)),
                ur!(urEnqueueMemBufferMap(
                    raw,
                    buffer.raw(),
                    false,
                    UR_MAP_FLAG_READ,
                    0,
                    4,
                    0,
                    null(),
                    null_mut(),
                    &mut pointer
                )),
                ur!(urEnqueueUSMDeviceAllocExp(
                    raw,
                    null_mut(),
                    4,
                    null(),
                    0,
                    null(),
                    &mut pointer,
                    null_mut()
                )),
                queue.try_submit(&Tag, &[], Some(&mut tag)),
                queue.try_submit(&recorded, &[], None),
            ] {
                assert_eq!(code, UR_RESULT_ERROR_GRAPH_CAPTURE_UNSUPPORTED);
            }
            assert_eq!(ur!(urEventWait(1, &event.raw())), UR_RESULT_ERROR_GRAPH_INTERNAL_EVENT);
            assert_eq!(ur!(urQueueBeginGraphCaptureExp(raw)), UR_RESULT_ERROR_INVALID_ARGUMENT);
            queue.submit(&t.add(&data, 10));
        });
        assert_eq!(
            queue.try_submit(&Barrier, &[&inside.unwrap()], None),
            UR_RESULT_ERROR_GRAPH_INTERNAL_EVENT
        );
        run(&queue, &graph.instantiate());
        t.assert_data(&data, &[11; 4]);
    });
}

#[test]
fn captures_neither_merge_nor_leave_a_fork_behind() {
    capturing().run(|t| {
        let [origin, fork, rival] = [IN_ORDER; 3].map(|flags| t.queue(flags));
        assert_eq!(end(&origin).err(), Some(UR_RESULT_ERROR_COMMAND_LIST_NOT_CAPTURING));
        [&origin, &rival].into_iter().for_each(|queue| check(ur!(urQueueBeginGraphCaptureExp(queue.raw()))));
        let top = origin.event(&t.empty(), &[]);
        assert_eq!(rival.try_submit(&Barrier, &[&top], None), UR_RESULT_ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT);
        fork.after(&t.empty(), &[&top]);
        assert_eq!(end(&fork).err(), Some(UR_RESULT_ERROR_COMMAND_LIST_NOT_CAPTURING));
        assert_eq!(end(&origin).err(), Some(UR_RESULT_ERROR_GRAPH_UNJOINED_FORKS));

        // Releasing a queue ends its capture too.
        origin.after(&Barrier, &[&rival.event(&t.empty(), &[])]);
        assert!(is_capturing(&origin));
        drop(rival);
        assert_eq!(
            t.count("kernels", || [&origin, &fork].into_iter().for_each(|queue| run(queue, &t.empty()))),
            2
        );
    });
}

#[test]
fn a_graph_that_is_destroyed_during_its_capture_lives_to_the_end_of_it() {
    capturing().run(|t| {
        let (queue, graph) = (t.queue(IN_ORDER), out(|graph| ur!(urGraphCreateExp(t.raw(), graph))));
        check(ur!(urQueueBeginCaptureIntoGraphExp(queue.raw(), graph)));
        check(ur!(urGraphDestroyExp(graph)));
        assert_eq!(ur!(urGraphDestroyExp(graph)), UR_RESULT_ERROR_INVALID_GRAPH);
        queue.submit(&t.empty());
        assert_eq!(t.count("kernels", || run(&queue, &end(&queue).unwrap().instantiate())), 1);
    });
}

#[test]
fn a_graph_answers_its_queries_and_tells_of_its_end() {
    static DESTROYED: AtomicU32 = AtomicU32::new(0);
    unsafe extern "C" fn count(_: *mut c_void) {
        DESTROYED.fetch_add(1, SeqCst);
    }
    capturing().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.shared(&[0; 4]));
        let [older, graph] = [(); 2].map(|()| Graph(out(|graph| ur!(urGraphCreateExp(t.raw(), graph)))));
        let id = |graph: &Graph| out::<u64>(|id| ur!(urGraphGetIdExp(graph.0, id)));
        let is_empty = || out::<bool>(|answer| ur!(urGraphIsEmptyExp(graph.0, answer)));
        let (mut current, mut executable) = (graph.0, null_mut());
        assert!(id(&older) < id(&graph) && is_empty());
        assert_eq!(
            ur!(urGraphInstantiateGraphExp(graph.0, &mut executable)),
            UR_RESULT_ERROR_INVALID_ARGUMENT
        );
        assert_eq!(ur!(urQueueGetGraphExp(queue.raw(), &mut current)), UR_RESULT_ERROR_INVALID_OPERATION);
        assert!(current.is_null());

        check(ur!(urQueueBeginCaptureIntoGraphExp(queue.raw(), graph.0)));
        queue.submit(&t.add(&data, 1));
        assert_eq!(out(|current| ur!(urQueueGetGraphExp(queue.raw(), current))), graph.0);
        assert_eq!(out(|ended| ur!(urQueueEndGraphCaptureExp(queue.raw(), ended))), graph.0);
        assert!(!is_empty());
        assert_eq!(
            ur!(urQueueBeginCaptureIntoGraphExp(queue.raw(), graph.0)),
            UR_RESULT_ERROR_INVALID_ARGUMENT
        );
        assert_eq!(
            ur!(urGraphDumpContentsExp(graph.0, c"/dev/null/graph".as_ptr())),
            UR_RESULT_ERROR_UNKNOWN
        );
        assert_eq!(ur!(urGraphGetNativeHandleExp(graph.0, &mut 0)), UR_RESULT_ERROR_UNSUPPORTED_FEATURE);

        check(ur!(urGraphSetDestructionCallbackExp(graph.0, Some(count), null_mut())));
        let executables = [(); 2].map(|()| graph.instantiate());
        executables.iter().for_each(|executable| run(&queue, executable));
        t.assert_data(&data, &[2; 4]);
        drop(executables);
        assert_eq!(DESTROYED.load(SeqCst), 0);
        drop(graph);
        assert_eq!(DESTROYED.load(SeqCst), 1);
    });
}

#[test]
fn a_reusable_event_forks_and_joins_a_capture_and_works_outside_it_before_and_after() {
    capturing().run(|t| {
        for flags in QUEUE_KINDS {
            let (origin, fork, event) = (t.queue(flags), t.queue(IN_ORDER), reusable(t, 0));
            let (x, y) = (t.shared(&[0]), t.shared(&[0]));
            // x += 1, y = 3x and x = 2y, with one event that passes from queue to queue and back.
            let round = || {
                origin.submit(&t.add(&x, 1));
                signal(&origin, &event);
                fork.after(&t.affine(&y, &x, 3, 0), &[&event]);
                signal(&fork, &event);
                origin.after(&t.affine(&x, &y, 2, 0), &[&event]);
                origin.submit(&Barrier);
            };
            round();
            let graph = Graph::capture(&origin, || {
                round();
                assert!(is_capturing(&fork));
            });
            assert_eq!(ur!(urEventWait(1, &event.raw())), UR_RESULT_ERROR_GRAPH_INTERNAL_EVENT);
            origin.submit(&graph.instantiate());
            origin.submit(&Barrier);
            round();
            signal(&origin, &event);
            event.wait();
            t.assert_data(&x, &[258]);
        }
    });
}

#[test]
fn a_reusable_event_that_is_signalled_elsewhere_leaves_its_capture() {
    capturing().run(|t| {
        let ([first, second, fork, eager], event) = ([(); 4].map(|()| t.queue(IN_ORDER)), reusable(t, 0));
        // Intel's driver would wait for the held device to migrate shared memory.
        let (x, y) = (t.host(&[0]), t.host(&[0]));
        let mut held = None;
        let graph = Graph::capture(&first, || {
            signal(&first, &event);
            drop(Graph::capture(&second, || {
                signal(&second, &event);
                fork.after(&Barrier, &[&event]);
                let graph_of = |queue: &Queue| out(|out| ur!(urQueueGetGraphExp(queue.raw(), out)));
                assert_eq!(graph_of(&fork), graph_of(&second));
            }));
            signal(&first, &event);
            let set = t.set(&x, 5);
            held = Some(t.hold());
            eager.submit(&set);
            signal(&eager, &event);
            // It is now an event from outside, for which each replay waits.
            first.after(&t.affine(&y, &x, 2, 0), &[&event]);
        });
        let executable = graph.instantiate();
        first.submit(&executable);
        drop(held);
        first.finish();
        t.assert_data(&y, &[10]);
    });
}

#[test]
fn an_event_that_another_process_can_see_is_not_signalled_in_a_capture() {
    capturing().run(|t| {
        require(t, UR_DEVICE_INFO_IPC_EVENT_SUPPORT_EXP, "events that can be shared");
        let (queue, event) = (t.queue(IN_ORDER), reusable(t, UR_EXP_EVENT_FLAG_IPC_EXP));
        drop(Graph::capture(&queue, || {
            let result =
                ur!(urEnqueueEventsWaitWithBarrierExt(queue.raw(), null(), 0, null(), &mut event.raw()));
            assert_eq!(result, UR_RESULT_ERROR_GRAPH_CAPTURE_UNSUPPORTED);
        }));
    });
}
