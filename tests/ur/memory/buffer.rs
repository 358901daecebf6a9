//! Buffers on one device.

use level_zero_sys::*;

use super::*;

fn map(
    queue: &Queue,
    buffer: &Buffer,
    flags: ur_map_flags_t,
    offset: usize,
    size: usize,
    waits: &[&Event],
) -> *mut u32 {
    let pointer = std::cell::Cell::new(null_mut());
    let map = |queue, count, waits, event| {
        ur!(urEnqueueMemBufferMap(
            queue,
            buffer.raw(),
            true,
            flags,
            offset,
            size,
            count,
            waits,
            event,
            pointer.as_ptr()
        ))
    };
    queue.after(&map, waits);
    pointer.get().cast()
}

fn unmap(queue: &Queue, buffer: &Buffer, pointer: *mut u32) -> ur_result_t {
    enqueue!(queue, urEnqueueMemUnmap(buffer.raw(), pointer.cast()))
}

fn words<'a>(mapped: *mut u32, count: usize) -> &'a mut [u32] {
    // SAFETY: the tests use the words only while they are mapped.
    unsafe { std::slice::from_raw_parts_mut(mapped, count) }
}

fn adopt(t: &Context, pointer: *mut c_void, owned: bool) -> Result<Buffer, ur_result_t> {
    let stype = UR_STRUCTURE_TYPE_MEM_NATIVE_PROPERTIES;
    let properties = ur_mem_native_properties_t { stype, pNext: null_mut(), isNativeHandleOwned: owned };
    Owned::try_create(|out| ur!(urMemBufferCreateWithNativeHandle(pointer.addr(), t.raw(), &properties, out)))
}

#[test]
fn writes_fills_copies_and_kernels_meet_in_a_buffer_and_its_parts() {
    test().run(|t| {
        let (queue, buffer, other) = (t.queue(IN_ORDER), buffer_of(t, &[1u32; 8]), buffer_of(t, &[5u32, 6]));
        let (middle, values) = (part(&buffer, 8, 16), [2u32]);
        check(enqueue!(queue, urEnqueueMemBufferWrite(middle.raw(), false, 4, 4, source(&values))));
        check(enqueue!(queue, urEnqueueMemBufferFill(buffer.raw(), source(&[3u32]), 4, 20, 8)));
        check(enqueue!(queue, urEnqueueMemBufferCopy(other.raw(), buffer.raw(), 4, 0, 4)));
        queue.submit(&add_to(t, &middle, 4, 10));
        assert_read(t, &read_buffer(&queue, &buffer, 8), &[6u32, 1, 11, 12, 11, 13, 3, 1]);
        drop(buffer);
        assert_read(t, &read_buffer(&queue, &part(&middle, 4, 8), 2), &[12u32, 11]);
    });
}

/// Each of SYCL's reductions writes a counter in this way.
#[test]
fn a_small_write_that_follows_nothing_is_a_fill() {
    test().zeal_only().bed(Bed::Cpu).profile(Profile::Battlemage).run(|t| {
        let (queue, buffer, values) = (t.queue(OUT_OF_ORDER), buffer_of(t, &[0u8; 256]), bytes(64));
        let mut expected = read_buffer::<u8>(&queue, &buffer, 256);
        for (offset, size, copies) in [(3, 1, 0), (4, 4, 0), (9, 8, 1), (17, 3, 1), (32, 16, 0), (64, 64, 0)]
        {
            let made = t.calls_to("zeCommandListAppendMemoryCopy", || {
                check(enqueue!(
                    queue,
                    urEnqueueMemBufferWrite(buffer.raw(), true, offset, size, source(&values))
                ));
            });
            assert_eq!(made, copies, "{size} bytes at {offset}");
            expected[offset..][..size].copy_from_slice(&values[..size]);
        }
        assert_read(t, &read_buffer(&queue, &buffer, 256), &expected);
    });
}

#[test]
fn a_small_write_reads_its_source_after_the_work_that_it_follows() {
    test().zeal_only().run(|t| {
        for (flags, has_barrier, has_wait) in
            [(IN_ORDER, false, false), (OUT_OF_ORDER, true, false), (OUT_OF_ORDER, false, true)]
        {
            let (queue, [from, to]) = (t.queue(flags), [7u32, 0].map(|value| buffer_of(t, &[value])));
            let (mut host, held) = ([1u32], t.hold());
            let (host, first) = (sink(&mut host), queue.event(&add_to(t, &from, 1, 1), &[]));
            let read = |queue, count, waits, event| {
                ur!(urEnqueueMemBufferRead(queue, from.raw(), false, 0, 4, host, count, waits, event))
            };
            let write = |queue, count, waits, event| {
                ur!(urEnqueueMemBufferWrite(queue, to.raw(), false, 0, 4, host, count, waits, event))
            };
            let read = queue.event(&read, &[&first]);
            if has_barrier {
                queue.submit(&Barrier);
            }
            queue.after(&write, has_wait.then_some(&read).as_slice());
            drop(held);
            queue.finish();
            assert_read(t, &read_buffer(&queue, &to, 1), &[8u32]);
        }
    });
}

#[test]
fn rectangles_go_in_across_and_out() {
    test().run(|t| {
        let (queue, mut host, shape) = (t.queue(IN_ORDER), bytes(8 * 4 * 3), region(3, 2, 2));
        let (first, second, mut read) = (t.buffer(200), t.buffer(200), [0u8; 12]);
        check(enqueue!(
            queue,
            urEnqueueMemBufferWriteRect(
                first.raw(),
                false,
                at(1, 1, 1),
                at(2, 1, 1),
                shape,
                5,
                20,
                8,
                32,
                sink(&mut host)
            )
        ));
        check(enqueue!(
            queue,
            urEnqueueMemBufferCopyRect(
                first.raw(),
                second.raw(),
                at(1, 1, 1),
                at(4, 0, 2),
                shape,
                5,
                20,
                10,
                30
            )
        ));
        check(enqueue!(
            queue,
            urEnqueueMemBufferReadRect(
                second.raw(),
                true,
                at(4, 0, 2),
                at(0, 0, 0),
                shape,
                10,
                30,
                0,
                0,
                sink(&mut read)
            )
        ));
        assert_read(t, &read, &[42, 50, 74, 82].map(|row| &host[row..row + 3]).concat());
    });
}

#[test]
fn a_map_behind_a_slow_kernel_shows_its_result() {
    for profile in [Profile::Battlemage, Profile::Integrated] {
        test().profile(profile).run(|t| {
            let (writer, reader, buffer) =
                (t.queue(OUT_OF_ORDER), t.queue(OUT_OF_ORDER), buffer_of(t, &[0u32; 4]));
            let slow = t.kernel("slow_set").launch(4, [(&buffer).into(), 7u32.into(), 3_000_000u32.into()]);
            let mapped = map(&reader, &buffer, UR_MAP_FLAG_READ, 0, 16, &[&writer.event(&slow, &[])]);
            assert_eq!(words(mapped, 4), [7; 4]);
            check(unmap(&reader, &buffer, mapped));
        });
    }
}

#[test]
fn a_map_for_writing_keeps_what_the_host_leaves_alone() {
    test().zeal_only().data().run(|t| {
        let (queue, mut own) = (t.queue(IN_ORDER), [1u32, 2, 3, 4]);
        for flags in [UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER, UR_MEM_FLAG_USE_HOST_POINTER] {
            let buffer = buffer_from(t, flags, &mut own);
            queue.submit(&add_to(t, &buffer, 4, 10));
            let mapped = map(&queue, &buffer, UR_MAP_FLAG_WRITE, 4, 8, &[]);
            assert_eq!(mapped.cast_const() == &raw const own[1], flags == UR_MEM_FLAG_USE_HOST_POINTER);
            words(mapped, 2)[1] = 0;
            let last = map(&queue, &buffer, UR_MAP_FLAG_WRITE_INVALIDATE_REGION, 12, 4, &[]);
            words(last, 1)[0] = 9;
            [mapped, last].into_iter().for_each(|pointer| check(unmap(&queue, &buffer, pointer)));
            assert_eq!(read_buffer::<u32>(&queue, &buffer, 4), [11, 12, 0, 9]);
            assert_refused(t, unmap(&queue, &buffer, mapped), UR_RESULT_ERROR_INVALID_VALUE, "pMappedPtr");
        }
    });
}

#[test]
fn a_mapping_lasts_until_its_unmap_has_run() {
    test().zeal_only().profile(Profile::Battlemage).run(|t| {
        let (queue, buffer, result) = (t.queue(IN_ORDER), buffer_of(t, &[7u32; 4]), t.host(&[0u32; 4]));
        let mapped = map(&queue, &buffer, UR_MAP_FLAG_READ, 0, 16, &[]);
        queue.finish();
        let held = t.hold();
        check(enqueue!(queue, urEnqueueUSMMemcpy(false, result.raw(), mapped.cast(), 16)));
        check(unmap(&queue, &buffer, mapped));
        let _next = t.host(&[1u32; 4]);
        drop(held);
        queue.finish();
        assert_eq!(result.to_vec(), [7; 4]);
    });
}

#[test]
fn an_integrated_device_maps_without_copying() {
    test().zeal_only().profile(Profile::Integrated).env("SYCL_USM_HOSTPTR_IMPORT", "1").run(|t| {
        let (queue, mut own) = (t.queue(IN_ORDER), vec![1u32; 4096]);
        for buffer in [buffer_of(t, &own), buffer_from(t, UR_MEM_FLAG_USE_HOST_POINTER, &mut own)] {
            let copies = t.count("copies", || {
                queue.submit(&add_to(t, &buffer, 4, 1));
                let mapped = map(&queue, &buffer, UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE, 0, 16, &[]);
                assert_eq!(words(mapped, 4), [2; 4]);
                check(unmap(&queue, &buffer, mapped));
                queue.finish();
            });
            assert_eq!(copies, 0);
        }
        assert_eq!(t.control.calls(Some("zexDriverReleaseImportedPointer")), 1);
    });
}

#[test]
fn an_unmap_that_fails_can_be_tried_again() {
    test().zeal_only().profile(Profile::Battlemage).without_env("ZEAL_SUBMIT").run(|t| {
        let (queue, buffer) = (t.queue(IN_ORDER), buffer_of(t, &[1u32]));
        let mapped = map(&queue, &buffer, UR_MAP_FLAG_WRITE, 0, 4, &[]);
        words(mapped, 1)[0] = 2;
        t.control.fail(Some("zeCommandListAppendMemoryCopy"), 1, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
        assert_eq!(unmap(&queue, &buffer, mapped), UR_RESULT_ERROR_OUT_OF_HOST_MEMORY);
        check(unmap(&queue, &buffer, mapped));
        assert_eq!(read_buffer::<u32>(&queue, &buffer, 1), [2]);
    });
}

#[test]
fn a_buffer_released_under_a_kernel_keeps_its_memory_until_then() {
    test().zeal_only().run(|t| {
        let (queue, buffer) = (t.queue(IN_ORDER), t.buffer(64));
        let address = |buffer: &Buffer| out(|out| ur!(urMemGetNativeHandle(buffer.raw(), null_mut(), out)));
        let (old, add) = (address(&buffer), add_to(t, &buffer, 16, 1));
        let _held = t.hold();
        queue.submit(&add);
        drop(buffer);
        assert_ne!(address(&t.buffer(64)), old);
    });
}

#[test]
fn a_copy_may_take_its_source_and_its_wait_from_another_context() {
    test().zeal_only().run(|t| {
        let other = Context::new(&t.devices);
        let (from, to) = (buffer_of(&other, &[1u32; 64]), t.buffer(256));
        let (queue, theirs, add) = (t.queue(IN_ORDER), other.queue(IN_ORDER), add_to(&other, &from, 64, 2));
        let held = t.hold();
        let added = theirs.event(&add, &[]);
        queue.after(&command!(urEnqueueMemBufferCopy(from.raw(), to.raw(), 0, 0, 256)), &[&added]);
        drop((add, from, held));
        theirs.finish();
        let _successor = buffer_of(&other, &[9u32; 64]);
        assert_read(t, &read_buffer(&queue, &to, 64), &[3u32; 64]);
    });
}

#[test]
fn native_memory_of_any_kind_becomes_a_buffer() {
    test().zeal_only().run(|t| {
        let queue = t.queue(IN_ORDER);
        for memory in [t.device_memory(4), t.host(&[0u32; 4]), t.shared(&[0u32; 4])] {
            write_memory(&queue, memory.raw(), &[1u32; 4]);
            let buffer = adopt(t, memory.raw(), false).unwrap();
            assert_eq!(
                info::<usize>(|n, p, r| ur!(urMemGetInfo(buffer.raw(), UR_MEM_INFO_SIZE, n, p, r))),
                16
            );
            queue.submit(&add_to(t, &buffer, 4, 2));
            drop(buffer);
            assert_read(t, &queue.read(&memory), &[3; 4]);
            assert_eq!(
                adopt(t, memory.raw().wrapping_byte_add(4), false).err(),
                Some(UR_RESULT_ERROR_INVALID_VALUE)
            );
        }
        assert_eq!(adopt(t, source(&bytes(8)), false).err(), Some(UR_RESULT_ERROR_INVALID_VALUE));
    });
}

#[test]
fn a_buffer_frees_the_native_memory_that_it_owns() {
    // Intel's driver keeps freed host memory for reuse, and meanwhile describes it as if it were allocated.
    let uncached = test().env("NEOReadDebugKeys", "1").env("ExperimentalEnableHostAllocationCache", "0");
    uncached.zeal_only().run(|t| {
        let desc =
            ze_host_mem_alloc_desc_t { stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, ..Default::default() };
        // SAFETY: the context is alive.
        let native = out(|out| unsafe { Ze.zeMemAllocHost(native_context(t), &desc, 8 * MIB, 0, out) });
        for pointer in [native, allocate(t, null_mut(), 64)] {
            let kind = || allocation_info::<ur_usm_type_t>(t, pointer, UR_USM_ALLOC_INFO_TYPE);
            let buffer = adopt(t, pointer, true).unwrap();
            assert_ne!(kind(), UR_USM_TYPE_UNKNOWN);
            drop(buffer);
            assert_eq!(kind(), UR_USM_TYPE_UNKNOWN);
        }
    });
}

#[test]
fn bad_buffers_and_ranges_are_refused() {
    test().zeal_only().run(|t| {
        let create = |flags, size| ur!(urMemBufferCreate(t.raw(), flags, size, null(), &mut null_mut()));
        assert_refused(t, create(0, 0), UR_RESULT_ERROR_INVALID_BUFFER_SIZE, "size");
        assert_refused(t, create(0, 1 << 60), UR_RESULT_ERROR_INVALID_BUFFER_SIZE, "size");
        assert_refused(t, create(1 << 20, 8), UR_RESULT_ERROR_INVALID_ENUMERATION, "flags");
        assert_refused(t, create(UR_MEM_FLAG_USE_HOST_POINTER, 8), UR_RESULT_ERROR_INVALID_HOST_PTR, "pHost");

        let (queue, buffer, mut host) = (t.queue(IN_ORDER), t.buffer(64), [0u8; 128]);
        let (to, size) = (sink(&mut host), UR_RESULT_ERROR_INVALID_SIZE);
        for (offset, count) in [(60, 8), (65, 0), (usize::MAX, 2), (8, usize::MAX)] {
            assert_refused(
                t,
                enqueue!(queue, urEnqueueMemBufferRead(buffer.raw(), true, offset, count, to)),
                size,
                "offset",
            );
            assert_eq!(try_part(&buffer, 0, offset, count).err(), Some(UR_RESULT_ERROR_INVALID_BUFFER_SIZE));
        }
        let read_only = try_part(&buffer, UR_MEM_FLAG_READ_ONLY, 0, 8).unwrap();
        assert_eq!(
            try_part(&read_only, UR_MEM_FLAG_READ_WRITE, 0, 8).err(),
            Some(UR_RESULT_ERROR_INVALID_VALUE)
        );
        assert_refused(
            t,
            enqueue!(queue, urEnqueueMemBufferFill(buffer.raw(), to, 4, 2, 8)),
            size,
            "patternSize",
        );
        let rectangles = [
            (at(0, 0, 0), region(0, 1, 1), 8, "empty"),
            (at(0, 0, 0), region(9, 2, 1), 8, "pitch"),
            (at(0, 7, 0), region(8, 2, 1), 8, "fit"),
            (at(0, u64::MAX, 0), region(8, 2, 1), 8, "overflows"),
        ];
        for (origin, shape, pitch, cause) in rectangles {
            let result = enqueue!(
                queue,
                urEnqueueMemBufferReadRect(
                    buffer.raw(),
                    true,
                    origin,
                    at(0, 0, 0),
                    shape,
                    pitch,
                    0,
                    0,
                    0,
                    to
                )
            );
            assert_refused(t, result, size, cause);
        }
        let foreign = Context::new(&t.devices).buffer(8);
        let result = enqueue!(queue, urEnqueueMemUnmap(foreign.raw(), to));
        assert_refused(t, result, UR_RESULT_ERROR_INVALID_MEM_OBJECT, "context");
    });
}
