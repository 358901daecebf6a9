//! Memory in a context of several devices.

use super::*;

fn with_and_without_peer_access(body: impl Fn(&Fixture, [Queue; 2])) {
    for peer_access in [true, false] {
        test().zeal_only().devices(2, peer_access).run(|t| {
            body(t, [0, 1].map(|index| t.queue_on(t.devices[index], IN_ORDER)));
        });
    }
}

#[test]
fn access_cannot_be_enabled_where_there_is_no_link() {
    test().zeal_only().devices(2, false).run(|t| {
        let (first, second) = (t.devices[0], t.devices[1]);
        for name in [UR_EXP_PEER_INFO_UR_PEER_ACCESS_SUPPORT, UR_EXP_PEER_INFO_UR_PEER_ATOMICS_SUPPORT] {
            assert_eq!(
                info::<i32>(|n, p, r| ur!(urUsmP2PPeerAccessGetInfoExp(first, second, name, n, p, r))),
                0
            );
        }
        assert_refused(
            t,
            ur!(urUsmP2PEnablePeerAccessExp(first, second)),
            UR_RESULT_ERROR_INVALID_OPERATION,
            "link",
        );
    });
}

/// The referee reports a device that touches a peer to which it has no access.
#[test]
fn a_copy_between_devices_works_from_either_queue_without_blocking() {
    with_and_without_peer_access(|t, queues| {
        let [here, there] = [0, 1].map(|index| t.memory_on::<u32>(t.devices[index], 64));
        let result = t.host(&[0u32; 64]);
        for (value, queue) in (1..).zip(&queues) {
            let set = t.set(&here, value);
            let held = t.hold();
            let written = queues[0].event(&set, &[]);
            queue.after(&Memcpy::new(&there, &here), &[&written]);
            let copied = queue.event(&Memcpy::new(&result, &there), &[]);
            assert!(!copied.is_complete());
            drop(held);
            copied.wait();
            t.assert_data(&result, &[value; 64]);
        }
    });
}

#[test]
fn long_and_rectangular_copies_are_staged_too() {
    test().zeal_only().devices(2, false).run(|t| {
        const SIZE: usize = 33 * MIB;
        let (queue, tail) = (t.queue(IN_ORDER), bytes(64));
        let [here, there] = [0, 1].map(|index| t.memory_on::<u8>(t.devices[index], SIZE));
        write_memory(&queue, here.raw().wrapping_byte_add(SIZE - 64), &tail);
        check(ur!(urUSMContextMemcpyExp(t.raw(), there.raw(), here.raw(), SIZE)));
        let rows = there.raw().wrapping_byte_add(SIZE - 64);
        check(enqueue!(queue, urEnqueueUSMMemcpy2D(false, here.raw(), 4, rows, 32, 4, 2)));
        assert_eq!(read_memory::<u8>(&queue, here.raw(), 8), [&tail[..4], &tail[32..36]].concat());
    });
}

#[test]
fn a_buffer_follows_the_kernels_that_use_it() {
    with_and_without_peer_access(|t, queues| {
        let buffer = buffer_of(t, &[1u32; 64]);
        let add = add_to(t, &buffer, 64, 2);
        let mut last = queues[1].event(&add, &[]);
        assert_eq!(t.control.counter("residency:0"), 0);
        let held = t.hold();
        for round in 0..10 {
            last = queues[round / 2 % 2].event(&add, &[&last]);
        }
        drop(held);
        last.wait();
        assert_eq!(read_buffer::<u32>(&queues[1], &buffer, 64), [23; 64]);
    });
}

#[test]
fn independent_readers_share_one_migration() {
    with_and_without_peer_access(|t, [home, _]| {
        let (buffer, readers) = (buffer_of(t, &[1u32; 64]), t.queue_on(t.devices[1], OUT_OF_ORDER));
        let results = [(); 4].map(|()| t.host(&[0u32; 64]));
        let read = |result: &Usm<u32>| {
            let from = Arg::Buffer(buffer.raw(), UR_MEM_FLAG_READ_ONLY);
            readers.submit(&t.kernel("affine").launch(64, [result.into(), from, 1u32.into(), 0u32.into()]));
        };
        t.kernel("affine");
        home.event(&add_to(t, &buffer, 64, 4), &[]).wait();
        let copies = t.count("copies", || {
            let held = t.hold();
            results.iter().for_each(read);
            drop(held);
            readers.finish();
        });
        assert!((1..=2).contains(&copies), "{copies} copies");
        results.iter().for_each(|result| t.assert_data(result, &[5; 64]));
        assert_eq!(t.count("copies", || drop(read_buffer::<u32>(&home, &buffer, 64))), 1);
    });
}

#[test]
fn two_devices_write_two_parts_of_a_buffer_at_once() {
    with_and_without_peer_access(|t, queues| {
        let buffer = buffer_of(t, &[1u32; 64]);
        let halves = [0, 128].map(|origin| part(&buffer, origin, 128));
        for _ in 0..3 {
            [0, 1].into_iter().for_each(|n| queues[n].submit(&add_to(t, &halves[n], 32, n as u32 + 1)));
        }
        queues[1].finish();
        assert_eq!(read_buffer::<u32>(&queues[0], &buffer, 64), [[4; 32], [7; 32]].concat());
    });
}

#[test]
fn native_memory_has_the_latest_bytes_when_it_is_given_out_or_back() {
    with_and_without_peer_access(|t, queues| {
        let memory = t.device_memory::<u32>(4);
        write_memory(&queues[0], memory.raw(), &[1u32; 4]);
        let buffer: Buffer = Owned::create(|out| {
            ur!(urMemBufferCreateWithNativeHandle(memory.raw().addr(), t.raw(), null(), out))
        });
        queues[1].event(&add_to(t, &buffer, 4, 1), &[]).wait();
        assert_eq!(out(|out| ur!(urMemGetNativeHandle(buffer.raw(), t.device, out))), memory.raw().addr());
        assert_eq!(queues[0].read(&memory), [2; 4]);
        queues[1].submit(&add_to(t, &buffer, 4, 1));
        drop(buffer);
        assert_eq!(queues[0].read(&memory), [3; 4]);
    });
}

#[test]
fn what_carries_work_between_devices_goes_with_its_queue_or_after_a_burst() {
    test().zeal_only().devices(2, false).env("ZEAL_SUBMIT", "direct").run(|t| {
        let [here, there] = [0, 1].map(|index| t.memory_on::<u32>(t.devices[index], 64));
        let (copy, waiter) = (Memcpy::new(&there, &here), t.queue_on(t.devices[1], IN_ORDER));
        let (queues, held): (Vec<_>, _) = ((0..100).map(|_| t.queue(IN_ORDER)).collect(), t.hold());
        queues.iter().for_each(|queue| waiter.after(&copy, &[&queue.event(&copy, &[])]));
        drop(held);
        waiter.finish();
        queues.iter().for_each(Queue::finish);
        drop(queues);
        waiter.event(&copy, &[&t.queue(IN_ORDER).event(&copy, &[])]).wait();
        waiter.finish();
        // Sixteen cached lanes and the waiter, each with a courier, and the bridges that are kept.
        assert!(t.control.counter("live:command_list") <= 2 * 17 + 8);
    });
}
