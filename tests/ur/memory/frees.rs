//! Freeing memory beside work that waits for the thread that frees.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::image::{desc, image};
use super::*;

/// The quarantine's bound, the pool's cache, and room for a few blocks.
const BOUND: u64 = 480 << 20;

fn brief() -> Test {
    test().zeal_only().timeout(Duration::from_secs(40))
}

/// Runs `body` while a kernel is pending that can reach any allocation, and then checks that all memory comes back.
fn beside_a_kernel(t: &Fixture, body: impl FnOnce()) {
    const SOURCE: &str = "kernel void follow(global ulong *table) { **(global uint **)table = 1; }";
    let (queue, target, kernel) = (t.queue(IN_ORDER), t.host(&[0u32]), t.program(SOURCE).kernel("follow"));
    let name = UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS;
    check(ur!(urKernelSetExecInfo(kernel.raw(), name, 1, null(), source(&[true]))));
    let table = t.host(&[target.raw().addr() as u64]);
    let held = t.hold();
    queue.submit(&kernel.launch(1, [(&table).into()]));
    queue.flush();
    body();
    drop(held);
    queue.finish();
    t.assert_data(&target, &[1]);
    assert!(eventually(|| is_within(t, 100 << 20)));
}

/// Only the CPU device counts its memory.
fn is_within(t: &Fixture, bytes: u64) -> bool {
    t.setup.bed != Bed::Cpu || t.control.counter("live_bytes") <= bytes
}

#[test]
fn a_large_free_returns_although_a_kernel_waits_for_the_caller() {
    brief().run(|t| {
        // Intel's driver caches the first, and waits for all work to free the second.
        let allocations = [257 * MIB, 2048 * MIB].map(|size| t.device_memory::<u8>(size));
        beside_a_kernel(t, || drop(allocations));
    });
}

/// Intel's driver looks at the work that it has been sent some way into the free, and may wait for all of it.
#[test]
fn no_work_reaches_the_driver_during_a_free_that_found_the_device_idle() {
    brief().bed(Bed::Cpu).run(|t| {
        let (used, launch) = (t.queue(IN_ORDER), t.empty());
        used.event(&launch, &[]).wait();
        for queue in [used, t.queue(IN_ORDER), t.queue(OUT_OF_ORDER)] {
            let (memory, before) = (t.device_memory::<u8>(257 * MIB), t.control.counter("kernels"));
            t.control.stall(Some("zeMemFree"));
            let early = std::thread::scope(|scope| {
                scope.spawn(move || drop(memory));
                assert!(eventually(|| t.control.counter("stalled") == 1));
                scope.spawn(|| queue.event(&launch, &[]).wait());
                std::thread::sleep(Duration::from_millis(100));
                let early = t.control.counter("kernels") - before;
                t.control.stall(None);
                early
            });
            assert_eq!((early, t.control.counter("kernels") - before), (0, 1));
        }
    });
}

#[test]
fn frees_beside_a_pending_kernel_keep_memory_bounded() {
    brief().run(|t| {
        let same_size = [MIB; 600].into_iter().chain([20 * MIB; 40]);
        let growing = (0..200).map(|step| 10 * MIB + step * 4 * KIB);
        beside_a_kernel(t, || {
            for size in same_size.chain(growing) {
                drop(t.device_memory::<u8>(size));
                assert!(is_within(t, BOUND), "at {size} bytes");
            }
        });
    });
}

#[test]
fn many_small_frees_return_although_a_host_task_waits_for_the_caller() {
    brief().since(Release::V2026_0).run(|t| {
        let (queue, is_done) = (t.queue(IN_ORDER), AtomicBool::new(false));
        let task = HostTask(Box::new(|| {
            while !is_done.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }));
        queue.submit(&task);
        let addresses: std::collections::HashSet<_> =
            (0..20_000).map(|_| t.device_memory::<u8>(64).raw()).collect();
        is_done.store(true, SeqCst);
        queue.finish();
        assert!((16_384..17_000).contains(&addresses.len()), "{} blocks", addresses.len());
    });
}

#[test]
fn a_wait_does_not_free_memory_behind_later_work() {
    brief().run(|t| {
        let (queue, gate, launch) = (t.queue(IN_ORDER), Gate::new(t), t.empty());
        let (memory, held) = (t.buffer(2048 * MIB), t.hold());
        let done = queue.event(&add_to(t, &memory, 1, 1), &[]);
        drop(memory);
        queue.after(&launch, &[&gate.event]);
        drop(held);
        done.wait();
        assert!(eventually(|| is_within(t, 100 << 20)));
        gate.open();
        queue.finish();
    });
}

#[test]
fn a_free_does_not_wait_for_the_work_of_another_context() {
    brief().run(|t| {
        let other = Context::new(&t.devices);
        let memory = other.device_memory::<u8>(2048 * MIB);
        beside_a_kernel(t, || drop(memory));
    });
}

#[test]
fn buffers_and_images_whose_commands_have_run_do_not_outlast_other_work() {
    brief().profile(Profile::Battlemage).unshuffled().run(|t| {
        let (stuck, queue, gate) = (t.queue(IN_ORDER), t.queue(IN_ORDER), Gate::new(t));
        let use_buffer = || {
            let buffer = t.buffer(32 * MIB);
            queue.event(&add_to(t, &part(&buffer, 0, 64), 16, 1), &[]).wait();
            buffer
        };
        let use_image = || {
            let (image, pixel) = (image(t, desc(UR_MEM_TYPE_IMAGE2D, [1024, 1024, 0]), None), [0u32; 4]);
            let (origin, one) = (at(0, 0, 0), region(1, 1, 1));
            check(enqueue!(
                queue,
                urEnqueueMemImageWrite(image.raw(), true, origin, one, 0, 0, source(&pixel))
            ));
            image
        };
        // Queues share the device's ring, so these commands have to be sent ahead of the wait.
        let used: Vec<_> = (0..12).flat_map(|_| [use_buffer(), use_image()]).collect();
        stuck.after(&t.empty(), &[&gate.event]);
        drop(used);
        (0..40).for_each(|_| drop(t.buffer(32 * MIB)));
        assert!(eventually(|| is_within(t, 100 << 20)));
        assert!(eventually(|| t.control.counter("live:image") == 0));
        gate.open();
        stuck.finish();
    });
}

#[test]
fn buffers_and_images_are_released_beside_a_pending_kernel() {
    brief().run(|t| {
        let image = || image(t, desc(UR_MEM_TYPE_IMAGE2D, [1024, 1024, 0]), None);
        let objects = [t.buffer(257 * MIB), t.buffer(2048 * MIB), image()];
        beside_a_kernel(t, || drop(objects));
    });
}

#[test]
fn buffers_that_pending_commands_use_are_never_given_to_others() {
    brief().run(|t| {
        let (queue, held) = (t.queue(IN_ORDER), t.hold());
        let used = |with_event: bool| {
            let buffer = t.buffer(100 * MIB);
            let add = add_to(t, &buffer, 16, 1);
            if with_event { drop(queue.event(&add, &[])) } else { queue.submit(&add) }
        };
        [true, false].repeat(3).into_iter().for_each(used);
        assert!(t.setup.bed != Bed::Cpu || !is_within(t, 599 << 20));
        drop(held);
        queue.finish();
        assert!(is_within(t, 100 << 20));
    });
}

#[test]
fn an_import_is_released_beside_a_pending_kernel() {
    brief().run(|t| {
        let pages = vec![0u8; 2 * MIB];
        check(ur!(urUSMImportExp(t.raw(), source(&pages), pages.len())));
        beside_a_kernel(t, || check(ur!(urUSMReleaseExp(t.raw(), source(&pages)))));
    });
}
