//! The kinds of program that are replayed.

use super::*;

/// Runs 40 steps of 100 launches, with a wait after each.
fn steps(queue: &Queue, mut launch: impl FnMut(u32, u32)) {
    for step in 0..40 {
        (0..100).for_each(|index| launch(step, index));
        queue.finish();
    }
}

#[test]
fn a_step_costs_the_driver_its_first_and_last_launch_and_a_few_lists() {
    counting().run(|t| {
        for events in [false, true] {
            let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
            let run = run_of(t, &data, 200);
            let step = |_| {
                if events {
                    drop(with_events(&queue, &run))
                } else {
                    submit_all(&queue, &run)
                }
                queue.finish();
            };
            assert_eq!(encoded_in_steady_state(t, step), 2);
            assert!((3..=4).contains(&t.calls_to(APPEND_LISTS, || step(0))));
            assert_eq!(t.allocations(|| step(0)), 0);
            t.assert_data(&data, &[(STEPS + 2) * sum_to(200)]);
        }
    });
}

#[test]
fn no_kernel_is_lost_or_repeated_at_any_bound() {
    for test in [patient(), by_default().env("ZEAL_HOLD_US", "2000"), by_default().at_full_speed()] {
        test.holds(|t| {
            let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
            let run = run_of(t, &data, 100);
            let before = (t.setup.bed != Bed::Gpu).then(|| kernels(t));
            for step in 0..160 {
                drop(with_events(&queue, &run));
                if step % 4 == 3 {
                    queue.finish();
                }
            }
            assert!(before.is_none_or(|before| kernels(t) - before == 16_000));
            t.assert_data(&data, &[160 * sum_to(100)]);
        });
    }
}

#[test]
fn a_loop_that_never_waits_is_replayed() {
    counting().noop().run(|t| {
        let (queue, [a, b]) = (t.queue(IN_ORDER), [(); 2].map(|()| t.device_memory::<u32>(1)));
        let swap = [t.copy(&a, &b), t.add(&a, 1), t.copy(&b, &a), t.add(&b, 1), t.empty()];
        assert_eq!(encoded_in_steady_state(t, |_| submit_all(&queue, swap.iter().cycle().take(500))), 0);
    });
}

#[test]
fn steps_that_alternate_and_begin_alike_are_all_replayed() {
    patient().replays(75, |t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let common = run_of(t, &data, 12);
        let endings = [(100, 30), (200, 40), (300, 50)].map(|(value, count)| (t.add(&data, value), count));
        for (ending, count) in endings.iter().cycle().take(120) {
            submit_all(&queue, common.iter().chain(std::iter::repeat_n(ending, *count)));
            queue.finish();
        }
        t.assert_data(&data, &[40 * (3 * sum_to(12) + 26_000)]);
    });
}

#[test]
fn whatever_changes_among_the_arguments_is_patched() {
    type Numbers = fn(u32, u32) -> (usize, u32);
    let programs: [Numbers; 4] = [
        |step, index| (0, if index % 10 == 5 { step } else { index }),
        |step, _| (0, step),
        |step, index| (if index % 4 == 0 { (step + index) as usize % 7 } else { 0 }, 1),
        |step, index| (0, (step * 7919 + index * 104_729) % 1009 % 3),
    ];
    for numbers in programs {
        let can_patch = Bed::current() != Bed::Cpu || Profile::current() != Profile::Arc;
        patient().env(UNPOOLED, "1").replays(if can_patch { 60 } else { 0 }, |t| {
            let (queue, data) = (t.queue(IN_ORDER), [(); 7].map(|()| t.host(&[0])));
            let mut expected = [0u32; 7];
            steps(&queue, |step, index| {
                if index == 0 {
                    drop(t.device_memory::<u32>(1));
                }
                let (to, offset) = numbers(step, index);
                queue.submit(&t.affine(&data[to], &data[0], 3, offset));
                expected[to] = expected[0].wrapping_mul(3).wrapping_add(offset);
            });
            data.iter().zip(expected).for_each(|(data, expected)| t.assert_data(data, &[expected]));
        });
    }
}

#[test]
fn a_range_that_grows_is_patched() {
    patient().replays(60, |t| {
        let (queue, data, wide) = (t.queue(IN_ORDER), t.host(&[0]), t.host(&[0; 48]));
        steps(&queue, |step, index| match index {
            50 => queue.submit(&t.add(&wide, 1).global(&[1 + step as usize]).local(&[1])),
            _ => queue.submit(&t.add(&data, 1)),
        });
        t.assert_data(&wide, &Vec::from_iter((0..48).map(|item| 40u32.saturating_sub(item))));
    });
}

#[test]
fn what_cannot_be_replayed_is_recorded_in_a_few_lists() {
    for (profile, never_repeats) in [(Profile::Battlemage, true), (Profile::Arc, false)] {
        let launches = patient().profile(profile).holds(|t| {
            let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
            let (kernels, mut random) = ([(); 16].map(|()| t.ready_program().kernel("add")), 1u32);
            steps(&queue, |step, _| {
                random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                let kernel = &kernels[if never_repeats { random as usize >> 28 } else { 0 }];
                queue.submit(&kernel.launch(1, [(&data).into(), step.into()]));
            });
            t.assert_data(&data, &[100 * sum_to(39)]);
            assert!(t.control.counter("live:command_list") <= 8);
        });
        assert!(launches.is_none_or(|it| it.recorded > it.all * 85 / 100));
    }
}

#[test]
fn fills_and_small_copies_of_host_memory_are_part_of_a_list() {
    patient().replays(70, |t| {
        let (queue, input, output, data) =
            (t.queue(IN_ORDER), t.host(&[0]), t.host(&[0]), t.device_memory(1));
        for step in 0..40 {
            input.set(0, step);
            let copies = |work: &dyn Fn()| match t.setup.bed {
                Bed::Cpu => t.calls_to("zeCommandListAppendMemoryCopy", work),
                _ => (work(), 0).1,
            };
            let copies = copies(&|| {
                queue.submit(&t.empty());
                for _ in 0..10 {
                    queue.submit(&Fill::new(&output, 0));
                    queue.submit(&Memcpy::new(&data, &input));
                    submit_all(&queue, &run_of(t, &data, 3));
                    queue.submit(&Memcpy::new(&output, &data));
                }
                queue.finish();
            });
            assert!(step < 20 || copies <= 1, "{copies}");
            t.assert_data(&output, &[step + 6]);
        }
    });
}

/// As in molecular dynamics: two queues work side by side, and meet in each step.
#[test]
fn hand_offs_between_queues_stay_inside_a_list() {
    patient().shuffled(8).replays(70, |t| {
        let ([near, far], [position, short, long]) =
            ([(); 2].map(|()| t.queue(IN_ORDER)), [(); 3].map(|()| t.host(&[1])));
        let mut expected = 1u32;
        for step in 0..400 {
            far.after(&Barrier, &[&near.event(&Barrier, &[])]);
            submit_all(&near, &[t.affine(&short, &position, 2, 0), t.add(&short, 1)]);
            submit_all(&far, &[t.affine(&long, &position, 3, 0), t.add(&long, 2), t.add(&long, 3)]);
            near.after(&Barrier, &[&far.event(&Barrier, &[])]);
            submit_all(
                &near,
                &[
                    t.affine(&position, &long, 5, 0),
                    t.affine(&short, &position, 1, 7),
                    t.copy(&position, &short),
                ],
            );
            expected = expected.wrapping_mul(3).wrapping_add(5).wrapping_mul(5).wrapping_add(7);
            if step % 10 == 9 {
                near.finish();
                t.assert_data(&position, &[expected]);
            }
        }
        far.finish();
    });
}

#[test]
fn a_chain_on_an_out_of_order_queue_is_replayed() {
    patient().shuffled(9).replays(70, |t| {
        let (queue, data) = (t.queue(OUT_OF_ORDER), t.host(&[0]));
        let mut last = None;
        steps(&queue, |_, index| last = Some(queue.event(&t.add(&data, index), &Vec::from_iter(&last))));
        t.assert_data(&data, &[40 * sum_to(99)]);
    });
}

#[test]
fn a_batched_queue_is_replayed_too_and_holds_until_it_is_flushed() {
    by_default().replays(70, |t| {
        let (queue, data) = (t.queue(BATCHED), t.host(&[0]));
        steps(&queue, |_, index| queue.submit(&t.add(&data, index)));
        queue.submit(&t.add(&data, 1));
        t.settle();
        t.assert_data(&data, &[40 * sum_to(99)]);
        queue.finish();
    });
}

#[test]
fn launches_on_virtual_memory_and_of_native_kernels_are_replayed() {
    patient().replays(70, |t| {
        let (queue, memory, result) = (t.queue(IN_ORDER), Virtual::new(t), t.host(&[0]));
        let (kernel, _) = native_kernel(t, t.ready_program(), c"add");
        steps(&queue, |_, index| match index {
            0 => queue.submit(&t.kernel("set").launch(1, [Arg::Pointer(memory.start), 0u32.into()])),
            99 => queue.submit(&Memcpy { to: result.raw(), from: memory.start, size: 4 }),
            _ => queue.submit(&kernel.launch(1, [Arg::Pointer(memory.start), index.into()])),
        });
        t.assert_data(&result, &[sum_to(98)]);
    });
}

#[test]
fn launches_on_buffers_are_replayed() {
    patient().replays(70, |t| {
        let (queue, buffer, result) = (t.queue(IN_ORDER), t.buffer(4), t.host(&[0]));
        steps(&queue, |_, index| match index {
            0 => queue.submit(&t.kernel("set").launch(1, [(&buffer).into(), 0u32.into()])),
            99 => queue.submit(
                &t.kernel("affine").launch(1, [(&result).into(), (&buffer).into(), 1u32.into(), 0u32.into()]),
            ),
            _ => queue.submit(&t.kernel("add").launch(1, [(&buffer).into(), index.into()])),
        });
        t.assert_data(&result, &[sum_to(98)]);
    });
}

/// SYCL 2025.3 asks before each barrier.
#[test]
fn asking_whether_a_queue_is_empty_does_not_end_a_segment_but_polling_does() {
    counting().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 30);
        let step = |_| {
            for part in run.chunks(2) {
                submit_all(&queue, part);
                is_empty(&queue);
            }
            queue.finish();
        };
        warm(&queue, &run);
        assert!(encoded_in_steady_state(t, step) <= 4);
        hold_part(t, &queue, &run);
        assert!(eventually(|| is_empty(&queue)));
    });
}
