//! Events on the commands of a buffer.

use std::thread;

use super::*;

const SIGNALS: Links<'_> = Links { after: &[], waits: &[], event: true, handle: true };

fn new_signal(node: &Node) -> Result<Event, ur_result_t> {
    Event::try_create(|event| ur!(urCommandBufferUpdateSignalEventExp(node.handle, event)))
}

fn new_waits(node: &Node, waits: &[&Event]) -> ur_result_t {
    let waits = raw_events(waits);
    let (count, waits) = span(&waits);
    ur!(urCommandBufferUpdateWaitEventsExp(node.handle, count, waits))
}

/// A buffer whose one command copies the first array to the second, and an array to spare.
fn copier(t: &Context, links: &Links<'_>) -> ([Usm<u32>; 3], CommandBuffer, Node) {
    let (arrays, graph) = ([0; 3].map(|value| t.host(&[value])), t.command_buffer(false, true));
    let node = links.copy(&graph, &arrays[1], &arrays[0]).unwrap();
    graph.finalize();
    (arrays, graph, node)
}

#[test]
fn a_command_waits_for_a_queue_and_a_queue_for_it() {
    zeal().shuffled(9).run(|t| {
        for flags in QUEUE_KINDS {
            let (queue, other, gate) = (t.queue(flags), t.queue(BATCHED), Gate::new(t));
            let ([from, to, result], graph, node) = copier(t, &Links { waits: &[&gate.event], ..SIGNALS });
            node.event.as_ref().unwrap().wait();
            let mut signal = new_signal(&node).unwrap();
            gate.open();
            for value in 1..=3 {
                assert!(!signal.is_complete());
                check(new_waits(&node, &[&other.event(&t.set(&from, value), &[])]));
                queue.submit(&graph);
                other.event(&t.copy(&result, &to), &[&signal]).wait();
                t.assert_data(&result, &[value]);
                let spent = std::mem::replace(&mut signal, new_signal(&node).unwrap());
                assert!(spent.is_complete());
            }
            queue.finish();
        }
    });
}

#[test]
fn a_command_is_held_up_by_its_wait_and_the_others_are_not() {
    // On a GPU the lanes may share an engine, which a wait holds up.
    zeal().bed(Bed::Cpu).run(|t| {
        let (queue, graph, gate) = (t.queue(OUT_OF_ORDER), t.command_buffer(false, true), Gate::new(t));
        let [from, late, early] = [1, 0, 0].map(|value| t.host(&[value]));
        let gated = Links { waits: &[&gate.event], ..SIGNALS }.copy(&graph, &late, &from).unwrap();
        let free = SIGNALS.copy(&graph, &early, &from).unwrap();
        graph.finalize();
        let replayed = queue.event(&graph, &[]);
        free.event.unwrap().wait();
        assert!(!gated.event.unwrap().is_complete() && !replayed.is_complete());
        assert_eq!(late.get(0), 0);
        gate.open();
        queue.finish();
        t.assert_data(&late, &[1]);
    });
}

#[test]
fn each_replay_resets_the_event_so_that_one_buffer_can_always_follow_another() {
    zeal().shuffled(10).run(|t| {
        for shared in [true, false] {
            let first = t.queue(IN_ORDER);
            let second = if shared { first.clone() } else { t.queue(BATCHED) };
            let ([from, to, result], leader, node) = copier(t, &SIGNALS);
            let (follower, signal) = (t.command_buffer(true, false), node.event.unwrap());
            let waiting =
                Links { waits: &[&signal], ..Links::default() }.copy(&follower, &result, &to).unwrap();
            assert!(waiting.event.is_none());
            follower.finalize();
            for value in 1..=6 {
                first.submit(&t.set(&from, value));
                first.submit(&leader);
                second.submit(&follower);
                if value % 2 == 0 {
                    second.finish();
                    t.assert_data(&result, &[value]);
                }
            }
            first.finish();
            let held = t.hold();
            first.submit(&leader);
            assert!(!signal.is_complete());
            drop(held);
            signal.wait();
        }
    });
}

#[test]
fn only_a_replay_that_has_an_event_to_reset_waits_and_it_holds_no_lock() {
    counted().run(|t| {
        let (queue, (_arrays, graph, node)) = (t.queue(IN_ORDER), copier(t, &SIGNALS));
        let held = t.hold();
        queue.submit(&graph);
        let second = new_signal(&node).unwrap();
        queue.submit(&graph);
        thread::scope(|scope| {
            start_waiting(t, scope, || queue.submit(&graph));
            queue.submit(&t.empty());
            check(new_waits(&node, &[]));
            drop(held);
        });
        second.wait();
        queue.finish();
        assert_eq!(t.control.counter("copies"), 3);
    });
}

#[test]
fn once_its_events_are_released_a_buffer_replays_as_one_list() {
    counted().run(|t| {
        let (queue, (_arrays, graph, node)) = (t.queue(IN_ORDER), copier(t, &SIGNALS));
        let lists = || t.calls_to(APPEND_LISTS, || run(&queue, &graph));
        assert_eq!(lists(), 0);
        drop(node);
        assert_eq!(lists(), 1);
    });
}

#[test]
fn a_commands_event_has_times_if_its_buffer_is_profiled() {
    zeal().data().run(|t| {
        for profiled in [true, false] {
            let desc = ur_exp_command_buffer_desc_t {
                stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC,
                enableProfiling: profiled.into(),
                ..Default::default()
            };
            let graph =
                CommandBuffer::create(|out| ur!(urCommandBufferCreateExp(t.raw(), t.device, &desc, out)));
            let (queue, to, from) = (t.queue(IN_ORDER), t.shared(&[0]), t.shared(&[1]));
            let event = Links { handle: false, ..SIGNALS }.copy(&graph, &to, &from).unwrap().event.unwrap();
            graph.finalize();
            let ends = [(); 2].map(|()| {
                run(&queue, &graph);
                let end = UR_PROFILING_INFO_COMMAND_END;
                info_bytes(|size, value, written| {
                    ur!(urEventGetProfilingInfo(event.raw(), end, size, value, written))
                })
                .map(|bytes| u64::from_ne_bytes(bytes.try_into().unwrap()))
            });
            match profiled {
                true => assert!(ends[0].unwrap() < ends[1].unwrap()),
                false => assert_eq!(ends, [Err(UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE); 2]),
            }
        }
    });
}

#[test]
fn events_are_updated_only_as_they_were_recorded() {
    zeal().run(|t| {
        let (queue, graph, to, from) =
            (t.queue(IN_ORDER), t.command_buffer(true, true), t.shared(&[0]), t.shared(&[1]));
        let done = queue.event(&Barrier, &[]);
        let silent = Links { waits: &[&done], event: false, ..SIGNALS }.copy(&graph, &to, &from).unwrap();
        let loud = SIGNALS.copy(&graph, &to, &from).unwrap();
        assert_eq!(new_signal(&loud).unwrap_err(), UR_RESULT_ERROR_INVALID_OPERATION);
        assert_eq!(new_waits(&silent, &[&done]), UR_RESULT_ERROR_INVALID_OPERATION);
        graph.finalize();
        assert_eq!(new_signal(&silent).unwrap_err(), UR_RESULT_ERROR_INVALID_OPERATION);
        assert_eq!(new_waits(&silent, &[]), UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST);
        assert_eq!(new_waits(&loud, &[&done]), UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST);
        let pending = [(); 2].map(|()| new_signal(&loud).unwrap());
        run(&queue, &graph);
        assert!(pending.iter().all(Event::is_complete));
    });
}
