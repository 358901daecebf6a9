//! Pools that the program names, and allocation in the order of a queue.

use super::*;

type Pool = Owned<ur_usm_pool_handle_t>;

fn create(
    flags: ur_usm_pool_flags_t,
    limits: [usize; 2],
    call: impl FnOnce(&mut ur_usm_pool_desc_t, *mut ur_usm_pool_handle_t) -> ur_result_t,
) -> Pool {
    let stype = UR_STRUCTURE_TYPE_USM_POOL_LIMITS_DESC;
    let limits = ur_usm_pool_limits_desc_t {
        stype,
        pNext: null(),
        maxPoolableSize: limits[0],
        minDriverAllocSize: limits[1],
    };
    let mut desc = ur_usm_pool_desc_t {
        stype: UR_STRUCTURE_TYPE_USM_POOL_DESC,
        pNext: (&raw const limits).cast(),
        flags,
    };
    Owned::create(|out| call(&mut desc, out))
}

fn pool(t: &Context, flags: ur_usm_pool_flags_t, largest: usize, chunk: usize) -> Pool {
    create(flags, [largest, chunk], |desc, out| ur!(urUSMPoolCreate(t.raw(), desc, out)))
}

fn device_pool(t: &Context, maximum: usize, threshold: usize) -> Pool {
    create(0, [maximum, threshold], |desc, out| ur!(urUSMPoolCreateExp(t.raw(), t.device, desc, out)))
}

/// Bytes in use and reserved, each now and at most.
fn statistics(pool: ur_usm_pool_handle_t) -> [usize; 4] {
    let names = [
        UR_USM_POOL_INFO_USED_CURRENT_EXP,
        UR_USM_POOL_INFO_USED_HIGH_EXP,
        UR_USM_POOL_INFO_RESERVED_CURRENT_EXP,
        UR_USM_POOL_INFO_RESERVED_HIGH_EXP,
    ];
    names.map(|name| info(|_, value, size| ur!(urUSMPoolGetInfoExp(pool, name, value, size))))
}

fn try_allocate_on(
    queue: &Queue,
    pool: ur_usm_pool_handle_t,
    size: usize,
    out: *mut *mut c_void,
) -> ur_result_t {
    ur!(urEnqueueUSMDeviceAllocExp(queue.raw(), pool, size, null(), 0, null(), out, null_mut()))
}

fn allocate_on(queue: &Queue, pool: ur_usm_pool_handle_t, size: usize) -> *mut c_void {
    out(|out| try_allocate_on(queue, pool, size, out))
}

fn free_on(queue: &Queue, pointer: *mut c_void) {
    drop(queue.event(&command!(urEnqueueUSMFreeExp(null_mut(), pointer)), &[]));
}

#[test]
fn a_pool_keeps_its_own_pages_and_counts_them() {
    test().zeal_only().run(|t| {
        let (pool, outsider) = (pool(t, 0, MIB, 256 * KIB), t.device_memory::<u8>(KIB));
        let [small, next, large] = [KIB, KIB, 2 * MIB].map(|size| allocate(t, pool.raw(), size));
        assert_ne!(small.addr() / 4096, outsider.raw().addr() / 4096);
        assert_eq!(allocation_info::<ur_usm_pool_handle_t>(t, next, UR_USM_ALLOC_INFO_POOL), pool.raw());
        let (used, reserved) = (2 * KIB + 2 * MIB, 256 * KIB + 2 * MIB);
        assert_eq!(statistics(pool.raw()), [used, used, reserved, reserved]);
        [small, next, large].into_iter().for_each(|pointer| free(t, pointer));
        assert_eq!(statistics(pool.raw()), [0, used, 256 * KIB, reserved]);

        for (keep, left) in [(1, 256 * KIB), (0, 0)] {
            check(ur!(urUSMPoolTrimToExp(t.raw(), t.device, pool.raw(), keep)));
            assert_eq!(statistics(pool.raw())[2], left);
        }
        check(ur!(urUSMPoolSetInfoExp(pool.raw(), UR_USM_POOL_INFO_USED_HIGH_EXP, source(&[0usize]), 8)));
        assert_eq!(statistics(pool.raw()), [0, 0, 0, reserved]);
    });
}

#[test]
fn a_released_pool_returns_its_memory_when_the_last_block_is_freed() {
    test().zeal_only().noop().run(|t| {
        let (before, pool) = (t.control.counter("live_bytes"), pool(t, 0, MIB, 64 * KIB));
        free(t, allocate(t, pool.raw(), 8 * KIB));
        let late = allocate(t, pool.raw(), 64);
        drop(pool);
        assert_eq!(t.control.counter("live_bytes") - before, 64 << 10);
        free(t, late);
        assert_eq!(t.control.counter("live_bytes"), before);
    });
}

#[test]
fn a_zeroing_pool_clears_what_it_gets_from_the_driver() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        let (pool, mut pointer) = (pool(t, UR_USM_POOL_FLAG_ZERO_INITIALIZE_BLOCK, MIB, 0), null_mut());
        assert_eq!(t.count("fills", || pointer = allocate(t, pool.raw(), KIB)), 1);
        assert_eq!(read_memory::<u8>(&t.queue(IN_ORDER), pointer, KIB), [0; KIB]);
        free(t, pointer);
    });
}

#[test]
fn a_device_pool_obeys_its_maximum_and_its_threshold() {
    test().zeal_only().run(|t| {
        let (queue, pool) = (t.queue(IN_ORDER), device_pool(t, 200 * MIB, 128 * MIB));
        let block = allocate_on(&queue, pool.raw(), 128 * MIB);
        let result = try_allocate_on(&queue, pool.raw(), 100 * MIB, &mut null_mut());
        assert_refused(t, result, UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "maximum");
        queue.finish();
        free(t, block);
        assert_eq!(statistics(pool.raw()), [0, 128 * MIB, 128 * MIB, 128 * MIB]);
        check(ur!(urUSMPoolDestroyExp(t.raw(), t.device, pool.into_raw())));
    });
}

#[test]
fn a_chosen_pool_serves_the_device_until_it_is_destroyed() {
    test().zeal_only().run(|t| {
        let (queue, pool, other) = (t.queue(IN_ORDER), device_pool(t, 0, 0), Context::new(&t.devices));
        let default = out(|out| ur!(urUSMPoolGetDefaultDevicePoolExp(t.raw(), t.device, out)));
        let assert_serves = |expected| {
            assert_eq!(out(|out| ur!(urUSMPoolGetDevicePoolExp(t.raw(), t.device, out))), expected);
            let block = allocate_on(&queue, null_mut(), 100);
            assert_eq!(statistics(expected)[0], 100);
            free_on(&queue, block);
        };
        assert_serves(default);
        let result = ur!(urUSMPoolSetDevicePoolExp(other.raw(), t.device, pool.raw()));
        assert_refused(t, result, UR_RESULT_ERROR_INVALID_CONTEXT, "another context");
        check(ur!(urUSMPoolSetDevicePoolExp(t.raw(), t.device, pool.raw())));
        assert_serves(pool.raw());
        drop(pool);
        assert_refused(t, ur!(urUSMPoolRelease(default)), UR_RESULT_ERROR_INVALID_VALUE, "default");
        assert_serves(default);
    });
}

#[test]
fn a_block_freed_behind_a_kernel_goes_only_to_its_own_in_order_queue() {
    test().zeal_only().run(|t| {
        let cases = QUEUE_KINDS.into_iter().flat_map(|kind| [(kind, 64 * KIB), (kind, 300 * MIB)]);
        for (kind, size) in cases {
            // A new pool has no cached block to give in place of the freed one.
            let (queue, other, pool) = (t.queue(kind), t.queue(IN_ORDER), device_pool(t, 0, 0));
            let block = allocate_on(&queue, pool.raw(), size);
            let write = t.kernel("set").launch(16, [Arg::Pointer(block), 1u32.into()]);
            let held = t.hold();
            queue.submit(&write);
            free_on(&queue, block);
            let [others, own] = [&other, &queue].map(|queue| allocate_on(queue, pool.raw(), size));
            assert_ne!(others, block);
            assert_eq!(own == block, kind & OUT_OF_ORDER == 0);
            drop(held);
            queue.finish();
            [others, own].into_iter().for_each(|pointer| free(t, pointer));
        }
    });
}

/// The referee reports a list that is submitted while it is open or pending.
#[test]
fn two_batched_queues_allocate_and_free_for_256_rounds() {
    test().run(|t| {
        let (queues, results) = ([t.queue(BATCHED), t.queue(BATCHED)], t.host(&[0u32; 512]));
        for round in 0..512 {
            let queue = &queues[round % 2];
            let block = allocate_on(queue, null_mut(), KIB);
            queue.submit(&Fill { to: block, pattern: (round as u32).to_ne_bytes().into(), size: KIB });
            queue.submit(&Memcpy { to: results.ptr().wrapping_add(round).cast(), from: block, size: 4 });
            free_on(queue, block);
        }
        queues.iter().for_each(Queue::finish);
        t.assert_data(&results, &Vec::from_iter(0..512));
        if t.setup.bed == Bed::Cpu {
            assert_eq!(t.control.calls(Some("zeCommandListClose")), t.control.calls(Some(APPEND_LISTS)));
        }
    });
}

#[test]
fn host_and_shared_memory_can_be_allocated_in_a_queue_too() {
    test().zeal_only().run(|t| {
        let queue = t.queue(IN_ORDER);
        let host = out(|out| {
            ur!(urEnqueueUSMHostAllocExp(queue.raw(), null_mut(), 8, null(), 0, null(), out, null_mut()))
        });
        let shared = out(|out| {
            ur!(urEnqueueUSMSharedAllocExp(queue.raw(), null_mut(), 8, null(), 0, null(), out, null_mut()))
        });
        for (block, kind) in [(host, UR_USM_TYPE_HOST), (shared, UR_USM_TYPE_SHARED)] {
            assert_eq!(allocation_info::<ur_usm_type_t>(t, block, UR_USM_ALLOC_INFO_TYPE), kind);
            free_on(&queue, block);
            let again = enqueue!(queue, urEnqueueUSMFreeExp(null_mut(), block));
            assert_refused(t, again, UR_RESULT_ERROR_INVALID_MEM_OBJECT, "pMem");
        }
    });
}

fn reserved(pool: ur_usm_pool_handle_t) -> usize {
    statistics(pool)[2]
}

/// The ways in which a program learns that a queue's work is done.
const WAITS: [fn(&Fixture, &Queue); 3] = [
    |_, queue| queue.finish(),
    |_, queue| queue.event(&Barrier, &[]).wait(),
    |t, queue| drop(read_memory::<u8>(queue, t.host(&[0u8]).raw(), 1)),
];

#[test]
fn memory_freed_in_a_queue_goes_back_at_the_next_wait_down_to_the_threshold() {
    test().zeal_only().run(|t| {
        let (pool, launch) = (device_pool(t, 0, 32 * MIB), t.empty());
        for ((wait, flags), (count, size, kept)) in WAITS
            .into_iter()
            .cycle()
            .zip(QUEUE_KINDS)
            .flat_map(|way| [(1, 256 * MIB, 0), (16, 4 * MIB, 32 * MIB)].map(|blocks| (way, blocks)))
        {
            let queue = t.queue(flags);
            let blocks: Vec<_> = (0..count).map(|_| allocate_on(&queue, pool.raw(), size)).collect();
            let held = t.hold();
            queue.submit(&launch);
            blocks.into_iter().for_each(|block| free_on(&queue, block));
            queue.submit(&Barrier);
            assert_eq!(reserved(pool.raw()), count * size);
            let live = || (t.setup.bed == Bed::Cpu).then(|| t.control.counter("live_bytes") as usize / MIB);
            let expected = live().map(|live| live - (count * size - kept) / MIB);
            drop(held);
            wait(t, &queue);
            // The driver is asked first, because a query of the pool gives memory back too.
            if let Some((live, expected)) = live().zip(expected) {
                assert!(live.abs_diff(expected) <= 1, "flags {flags:#x}: {live} MiB, and not {expected}");
            }
            assert_eq!(reserved(pool.raw()), kept);
            // The next frees would wait for any barrier that is left on this queue's other lanes.
            queue.finish();
            check(ur!(urUSMPoolTrimToExp(t.raw(), t.device, pool.raw(), 0)));
        }
    });
}

#[test]
fn a_lower_threshold_takes_effect_at_once() {
    test().zeal_only().run(|t| {
        let (queue, pool) = (t.queue(IN_ORDER), device_pool(t, 0, 32 * MIB));
        [(); 4]
            .map(|()| allocate_on(&queue, pool.raw(), 8 * MIB))
            .into_iter()
            .for_each(|it| free_on(&queue, it));
        queue.finish();
        for (threshold, kept) in [(64 * MIB, 32 * MIB), (20 * MIB, 16 * MIB), (0, 0)] {
            let name = UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP;
            check(ur!(urUSMPoolSetInfoExp(pool.raw(), name, source(&[threshold]), 8)));
            assert_eq!(reserved(pool.raw()), kept);
        }
    });
}

/// Has `release` give up memory while `launch` is pending.
fn free_behind_a_kernel(t: &Fixture, queue: &Queue, launch: &Launch, release: impl FnOnce()) {
    let _held = t.hold();
    queue.submit(launch);
    queue.flush();
    release();
}

#[test]
fn memory_freed_behind_a_kernel_is_back_after_any_wait() {
    test().zeal_only().noop().profile(Profile::Battlemage).run(|t| {
        let (queue, live) = (t.queue(IN_ORDER), || t.control.counter("live_bytes") as usize / MIB / 100);
        let device_wait: fn(&Fixture, &Queue) = |t, _| check(ur!(urDeviceWaitExp(t.device)));
        for wait in WAITS.into_iter().chain((t.setup.release >= Release::V2026_0).then_some(device_wait)) {
            let memory = (t.device_memory::<u8>(100 * MIB), t.buffer(100 * MIB));
            // USM stays for any work in flight, but a buffer only for the commands that use it.
            free_behind_a_kernel(t, &queue, &add_to(t, &memory.1, 1, 1), || {
                drop(memory);
                t.settle();
                assert_eq!(live(), 2);
            });
            wait(t, &queue);
            assert_eq!(live(), 0);
        }
    });
}

#[test]
fn a_query_of_free_memory_counts_what_was_freed_behind_work_that_is_done() {
    test().zeal_only().noop().profile(Profile::Battlemage).run(|t| {
        let free_memory = || t.device_info::<u64>(UR_DEVICE_INFO_GLOBAL_MEM_FREE) as usize / MIB;
        let (queue, before) = (t.queue(IN_ORDER), free_memory());
        let physical = out(|out| ur!(urPhysicalMemCreate(t.raw(), t.device, 100 * MIB, null(), out)));
        let memory = t.device_memory::<u8>(100 * MIB);
        free_behind_a_kernel(t, &queue, &t.empty(), || {
            drop(memory);
            check(ur!(urPhysicalMemRelease(physical)));
            assert!(free_memory() <= before - 100);
        });
        assert!(eventually(|| free_memory() + 1 >= before));
        assert!(eventually(|| t.control.counter("live:physical_memory") == 0));
    });
}
