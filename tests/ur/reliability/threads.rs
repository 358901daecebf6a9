//! Eight threads on the same queues, kernels, events, pools and command buffers.

use std::ptr::null;
use std::sync::{Mutex, mpsc};
use std::thread;

use test_support::*;

use super::script::{self, Stream};
use super::{assert_nothing_left, native_objects, pool_desc, random_bytes};
use crate::commands::*;

const THREADS: usize = 8;

fn in_both_modes(body: fn(&Fixture)) {
    for mode in ["direct", "auto"] {
        test().zeal_only().since(Release::V2026_0).shuffled(41).env("ZEAL_SUBMIT", mode).run(body);
    }
}

fn on_each_thread(work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for number in 0..THREADS {
            let work = &work;
            // The others would wait for ever on what this one leaves undone.
            scope.spawn(move || {
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(number)))
                    .unwrap_or_else(|_| std::process::abort())
            });
        }
    });
}

#[test]
fn random_sequences_on_shared_queues_give_each_thread_its_own_results() {
    in_both_modes(|t| {
        let shared = [0, 1, 2].map(|kind| Stream::new(t, kind, 0));
        on_each_thread(|number| script::run(t, t, &shared, &random_bytes(t, number, 200 + rounds(1000))));
    });
}

/// Each of them reads a word and writes it back, so two that overlap lose a count.
#[test]
fn launches_host_tasks_and_replays_take_turns_on_an_in_order_queue() {
    in_both_modes(|t| {
        let (count, total) = (4 + rounds(40), t.host(&[0u32]));
        let (add, buffer) = (t.add(&total, 1), t.command_buffer(true, false));
        buffer.record(&add, &[]);
        buffer.finalize();
        let task = HostTask(Box::new(|| {
            let before = total.get(0);
            thread::yield_now();
            total.set(0, before + 1);
        }));
        // A batched queue is where Intel's driver lost work, in about one round of ten.
        let kinds = [IN_ORDER, BATCHED, BATCHED, BATCHED, BATCHED, BATCHED, BATCHED];
        for flags in kinds {
            let queue = t.queue(flags);
            on_each_thread(|number| {
                for round in number..number + count {
                    queue.submit([&add as &dyn Command, &task, &buffer, &task][round % 4]);
                }
            });
            queue.finish();
        }
        t.assert_data(&total, &[(kinds.len() * THREADS * count) as u32]);
    });
}

#[test]
fn an_event_goes_from_thread_to_thread_while_all_share_a_pool_and_a_command_buffer() {
    in_both_modes(|t| {
        let (count, total, queues) =
            (2 + rounds(30), t.host(&[0u32]), QUEUE_KINDS.map(|flags| t.queue(flags)));
        let pool = Owned::create(|out| ur!(urUSMPoolCreate(t.raw(), &mut pool_desc(), out)));
        let buffer = t.command_buffer(false, false);
        buffer.record(&t.add(&total, 1), &[]);
        buffer.finalize();
        let latest = Mutex::new(queues[0].event(&Barrier, &[]));
        on_each_thread(|number| {
            for round in number..number + count {
                let queue = &queues[round % queues.len()];
                let block = out(|out| ur!(urUSMDeviceAlloc(t.raw(), t.device, null(), pool.raw(), 4, out)));
                let event = {
                    let mut latest = latest.lock().unwrap();
                    let added = queue.event(&buffer, &[&latest]);
                    let saved = queue.event(&Memcpy { to: block, from: total.raw(), size: 4 }, &[&added]);
                    *latest = queue.event(&Memcpy { to: total.raw(), from: block, size: 4 }, &[&saved]);
                    latest.clone()
                };
                check(ur!(urUSMFree(t.raw(), block)));
                match round % 3 {
                    0 => event.wait(),
                    1 => _ = event.is_complete(),
                    _ => queue.finish(),
                }
            }
        });
        latest.lock().unwrap().wait();
        t.assert_data(&total, &[(THREADS * count) as u32]);
    });
}

#[test]
fn callbacks_submit_wait_and_release() {
    in_both_modes(|t| {
        let (queue, (sender, receiver)) = (t.queue(OUT_OF_ORDER), mpsc::channel());
        let watched = Mutex::new(Vec::new());
        on_each_thread(|number| {
            let (data, sender, own) = (t.host(&[0]), sender.clone(), queue.clone());
            let (set, add) = (queue.event(&t.set(&data, number as u32), &[]), t.add(&data, 10));
            check(on_complete(&set, move || {
                own.event(&add, &[]).wait();
                drop((add, own));
                sender.send(data).unwrap();
            }));
            watched.lock().unwrap().push(set);
        });
        let sum: u32 = receiver.iter().take(THREADS).map(|data| data.get(0)).sum();
        assert!(!t.has_data() || sum == (10..).take(THREADS).sum::<u32>());
        // An event is let go a moment after its callback returns, and would count as a leak until then.
        queue.finish();
        drop(queue);
        for event in watched.into_inner().unwrap() {
            let count =
                |n, p, r| ur!(urEventGetInfo(event.raw(), ur_sys::UR_EVENT_INFO_REFERENCE_COUNT, n, p, r));
            assert!(eventually(|| info::<u32>(count) == 1));
        }
    });
}

/// All work in flight includes the task itself.
/// To free memory that it does not cache, Intel's driver waits for a signal that it sends behind all other work.
#[test]
fn a_host_task_gives_memory_back_to_the_driver_without_waiting_for_itself() {
    let uncached = test().env("NEOReadDebugKeys", "1").env("ExperimentalEnableDeviceAllocationCache", "0");
    uncached.zeal_only().since(Release::V2026_0).run(|t| {
        let (queue, [used, other]) = (t.queue(IN_ORDER), [(); 2].map(|()| t.device_memory::<u32>(2 << 20)));
        let (held, other) = (t.hold(), Mutex::new(Some(other)));
        queue.submit(&t.set(&used, 1));
        drop(used);
        let task = HostTask(Box::new(|| drop(other.lock().unwrap().take())));
        queue.submit(&task);
        drop(held);
        queue.finish();
        assert!(other.lock().unwrap().is_none());
    });
}

#[test]
fn a_host_task_frees_much_memory_and_releases_its_own_context_without_waiting_for_itself() {
    test().zeal_only().noop().since(Release::V2026_0).run(|t| {
        let (before, context, (sender, receiver)) =
            (native_objects(t), Context::new(&t.devices), mpsc::channel());
        let (queue, memory) = (context.queue(IN_ORDER), context.device_memory::<u8>(1 << 30));
        let last = Mutex::new(None);
        let task = HostTask(Box::new(|| {
            assert!(eventually(|| last.lock().unwrap().take().is_some()));
            sender.send(()).unwrap();
        }));
        native_list(&queue);
        queue.submit(&task);
        drop(context);
        *last.lock().unwrap() = Some((memory, queue));
        receiver.recv().unwrap();
        assert_nothing_left(t, before);
    });
}
