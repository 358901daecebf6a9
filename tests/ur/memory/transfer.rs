//! Fills, copies and hints on USM, and device globals.

use super::*;

const GUARD: u8 = 0xee;

#[test]
fn any_pattern_fills_exactly_at_any_offset() {
    test().zeal_only().run(|t| {
        const SLOT: usize = 256;
        for kind in [IN_ORDER, BATCHED | OUT_OF_ORDER] {
            let (queue, mut expected) = (t.queue(kind), vec![GUARD; 32 * 2 * SLOT]);
            let memory = t.host(&expected);
            let held = t.hold();
            for (index, (length, offset)) in
                (1..=32).flat_map(|length| [(length, 3), (length, 32)]).enumerate()
            {
                let (start, size, mut pattern) = (index * SLOT + offset, length * 5, bytes(length));
                expected[start..start + size].copy_from_slice(&pattern.repeat(5));
                let to = memory.raw().wrapping_byte_add(start);
                check(enqueue!(queue, urEnqueueUSMFill(to, length, source(&pattern), size)));
                std::hint::black_box(&mut pattern).fill(0);
            }
            drop(held);
            queue.finish();
            assert_read(t, &memory.to_vec(), &expected);
        }
    });
}

#[test]
fn a_long_fill_with_an_odd_pattern_takes_a_few_copies() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        for length in [3, 100_000] {
            let (queue, pattern, count) = (t.queue(OUT_OF_ORDER), bytes(length), 6_000_000 / length);
            let memory = t.device_memory::<u8>(length * count);
            let fill = Fill { to: memory.raw(), pattern: pattern.clone(), size: memory.size() };
            assert!(t.count("copies", || queue.event(&fill, &[]).wait()) <= 8);
            assert!(queue.read(&memory) == pattern.repeat(count));
        }
    });
}

#[test]
fn a_2d_fill_runs_its_pattern_on_from_row_to_row() {
    test().zeal_only().run(|t| {
        let queue = t.queue(IN_ORDER);
        let cases = [
            (40, 32, 7, 4),
            (40, 33, 35, 1),
            (16, 16, 4, 32),
            (21, 10, 12, 8),
            (64, 16, 16, 256),
            (50, 36, 5, 12),
        ];
        for (pitch, width, height, length) in cases {
            let (pattern, mut expected) = (bytes(length), vec![GUARD; pitch * height]);
            let memory = t.host(&expected);
            (0..width * height).for_each(|n| expected[n / width * pitch + n % width] = pattern[n % length]);
            check(enqueue!(
                queue,
                urEnqueueUSMFill2D(memory.raw(), pitch, length, source(&pattern), width, height)
            ));
            queue.finish();
            assert_read(t, &memory.to_vec(), &expected);
        }
    });
}

#[test]
fn a_2d_copy_changes_the_pitch_and_spares_the_gaps() {
    test().run(|t| {
        let (queue, from, to) = (t.queue(IN_ORDER), t.host(&bytes(50)), t.host(&[GUARD; 35]));
        check(enqueue!(queue, urEnqueueUSMMemcpy2D(true, to.raw(), 7, from.raw(), 10, 6, 5)));
        let expected: Vec<_> = bytes(50).chunks(10).flat_map(|row| [&row[..6], &[GUARD]].concat()).collect();
        t.assert_data(&to, &expected);
    });
}

#[test]
fn a_2d_copy_may_have_no_width_or_a_pitch_above_32_bits() {
    test().zeal_only().bed(Bed::Cpu).run(|t| {
        const PITCH: usize = (1 << 32) + 16;
        let (queue, wide) = (t.queue(IN_ORDER), t.device_memory::<u8>(PITCH + 8));
        let (rows, back) = (t.host(&bytes(16)), t.host(&[GUARD; 16]));
        check(enqueue!(queue, urEnqueueUSMMemcpy2D(false, wide.raw(), PITCH, rows.raw(), 8, 8, 2)));
        assert_eq!(read_memory::<u8>(&queue, wide.raw().wrapping_byte_add(PITCH), 8), bytes(16)[8..]);
        queue
            .event(&command!(urEnqueueUSMMemcpy2D(false, back.raw(), 8, wide.raw(), PITCH, 0, 2)), &[])
            .wait();
        t.assert_data(&back, &[GUARD; 16]);
        check(enqueue!(queue, urEnqueueUSMMemcpy2D(true, back.raw(), 8, wide.raw(), PITCH, 8, 2)));
        t.assert_data(&back, &bytes(16));
    });
}

#[test]
fn hints_keep_their_place_in_the_order_whatever_the_memory() {
    test().zeal_only().run(|t| {
        let (queue, shared, device) =
            (t.queue(OUT_OF_ORDER), t.shared(&[1u32; 64]), t.device_memory::<u32>(64));
        let (ordinary, add) = (bytes(256), t.add(&shared, 1));
        // The first launch migrates the memory, for which Intel's driver waits on the GPU.
        queue.event(&add, &[]).wait();
        for pointer in [shared.raw(), device.raw(), source(&ordinary)] {
            let held = t.hold();
            let added = queue.event(&add, &[]);
            let fetched = queue.event(
                &command!(urEnqueueUSMPrefetch(pointer, 256, UR_USM_MIGRATION_FLAG_HOST_TO_DEVICE)),
                &[&added],
            );
            assert!(!fetched.is_complete());
            drop(held);
            let advice = UR_USM_ADVICE_FLAG_BIAS_CACHED | UR_USM_ADVICE_FLAG_CLEAR_READ_MOSTLY;
            Event::create(|out| ur!(urEnqueueUSMAdvise(queue.raw(), pointer, 256, advice, out))).wait();
            fetched.wait();
        }
        t.assert_data(&shared, &[5; 64]);
    });
}

#[test]
fn memory_that_took_advice_is_not_handed_out_again() {
    test().zeal_only().noop().run(|t| {
        let (queue, shared) = (t.queue(IN_ORDER), t.shared(&[0u8; 64]));
        let advise = || {
            check(ur!(urEnqueueUSMAdvise(
                queue.raw(),
                shared.raw(),
                64,
                UR_USM_ADVICE_FLAG_SET_READ_MOSTLY,
                null_mut()
            )))
        };
        assert_eq!(t.calls_to("zeCommandListAppendMemAdvise", || (advise(), queue.finish()).1), 1);
        assert_eq!(t.calls_to("zeMemFree", || drop(shared)), 1);
    });
}

#[test]
fn a_warm_copy_is_one_driver_call_and_no_allocation() {
    test().zeal_only().env("ZEAL_SUBMIT", "direct").run(|t| {
        let (queue, to, from) = (t.queue(IN_ORDER), t.device_memory::<u8>(64), t.device_memory::<u8>(64));
        let copy = || queue.submit(&Memcpy::new(&to, &from));
        let _held = t.hold();
        copy();
        assert_eq!((t.calls(copy), t.allocations(copy)), (1, 0));
    });
}

#[test]
fn a_context_copies_with_no_queue() {
    test().run(|t| {
        let (from, middle, to) = (t.host(&bytes(64)), t.device_memory::<u8>(64), t.host(&[0u8; 64]));
        check(ur!(urUSMContextMemcpyExp(t.raw(), middle.raw(), from.raw(), 64)));
        check(ur!(urUSMContextMemcpyExp(t.raw(), to.raw(), middle.raw(), 64)));
        t.assert_data(&to, &bytes(64));
    });
}

#[test]
fn a_device_global_is_written_and_read_within_its_size() {
    test().zeal_only().run(|t| {
        let code = "global uint counts[4]; kernel void bump(void) { counts[get_global_id(0)] += 10; }";
        let (queue, program) = (t.queue(IN_ORDER), t.unbuilt_program(&compile::spirv(code)));
        check(ur!(urProgramBuild(t.raw(), program.raw(), c"-ze-take-global-address".as_ptr())));
        let (name, values, mut read) = (c"counts".as_ptr(), [1u32, 2, 3, 4], [0u32; 3]);
        check(enqueue!(
            queue,
            urEnqueueDeviceGlobalVariableWrite(program.raw(), name, false, 16, 0, source(&values))
        ));
        queue.submit(&program.kernel("bump").launch(4, []));
        let to = sink(&mut read);
        let try_read = |name, offset| {
            enqueue!(queue, urEnqueueDeviceGlobalVariableRead(program.raw(), name, true, 12, offset, to))
        };
        check(try_read(name, 4));
        assert_read(t, &read, &[12, 13, 14]);
        assert_refused(t, try_read(name, 8), UR_RESULT_ERROR_INVALID_VALUE, "offset");
        assert_refused(t, try_read(c"absent".as_ptr(), 0), UR_RESULT_ERROR_INVALID_VALUE, "absent");
    });
}

#[test]
fn bad_fills_copies_and_hints_are_refused() {
    test().zeal_only().run(|t| {
        let (queue, memory, pattern) = (t.queue(IN_ORDER), t.host(&[GUARD; 64]), bytes(128));
        let (to, from, size) = (memory.raw(), source(&pattern), UR_RESULT_ERROR_INVALID_SIZE);
        for (length, count, cause) in
            [(0, 8, "patternSize"), (4, 0, "size"), (3, 8, "patternSize"), (4, 68, "pMem")]
        {
            assert_refused(t, enqueue!(queue, urEnqueueUSMFill(to, length, from, count)), size, cause);
        }
        for (pitch, width, height, cause) in [
            (0, 0, 1, "pitch"),
            (4, 8, 2, "pitch"),
            (8, 8, 0, "height"),
            (8, 8, 9, "pDst"),
            (usize::MAX, 8, 3, "overflows"),
        ] {
            assert_refused(
                t,
                enqueue!(queue, urEnqueueUSMMemcpy2D(true, to, pitch, from, 8, width, height)),
                size,
                cause,
            );
        }
        assert_refused(t, enqueue!(queue, urEnqueueUSMMemcpy(true, to, from, 0)), size, "size");
        assert_refused(t, enqueue!(queue, urEnqueueUSMPrefetch(to, 65, 0)), size, "pMem");
        assert_refused(
            t,
            enqueue!(queue, urEnqueueUSMPrefetch(to, 8, 64)),
            UR_RESULT_ERROR_INVALID_ENUMERATION,
            "flags",
        );
        let missing = UR_RESULT_ERROR_INVALID_NULL_POINTER;
        assert_refused(t, enqueue!(queue, urEnqueueUSMMemcpy(true, to, null(), 8)), missing, "pSrc");
        assert_refused(t, enqueue!(queue, urEnqueueUSMFill(to, 4, null(), 8)), missing, "pPattern");
        queue.finish();
        assert_eq!(memory.to_vec(), [GUARD; 64]);
    });
}

/// Intel's driver would keep an allocation for each such fill until it finds the list idle.
#[test]
fn the_driver_is_given_no_pattern_of_more_than_64_bytes() {
    counted().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0u8; 512]));
        for (length, fills) in [(64, 1), (128, 0)] {
            let fill = Fill { to: data.raw(), pattern: bytes(length), size: data.size() };
            assert_eq!(t.count("fills", || queue.event(&fill, &[]).wait()), fills);
            t.assert_data(&data, &bytes(length).repeat(512 / length));
        }
    });
}
