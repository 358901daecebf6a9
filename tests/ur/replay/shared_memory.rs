//! Nothing that is held races with the program's use of shared memory. On the CPU device the referee reports a migration on
//! one of zeal's threads, and over the mock Intel's driver really migrates.

use std::time::{Duration, Instant};

use level_zero_sys::*;

use super::*;

const FOLLOWS: &str = "kernel void follow(global uint *global *to) { if (*to) **to += 1; }";
const WORDS: usize = 1 << 18;

fn migrating() -> [Test; 2] {
    let test = by_default().env("ZEAL_HOLD_US", "1000").at_full_speed();
    [test.clone().copying(), test.profile(Profile::Battlemage).unshuffled()]
}

/// Each step runs a kernel that follows a pointer and then `between`. The host then writes `array`, which no command uses,
/// for long enough that the alarm rings.
fn write_beside_steps(t: &Fixture, array: *mut u32, between: impl Fn(&Queue, &Launch, u32)) {
    let (queue, table) = (t.queue(IN_ORDER), t.host(&[0u32; 2]));
    let follow = with_indirect_access(t.program(FOLLOWS).kernel("follow")).launch(1, [(&table).into()]);
    for step in 0..60 {
        queue.submit(&follow);
        between(&queue, &follow, 4 + step * 7 % 12);
        let (start, mut passes) = (Instant::now(), 0);
        // SAFETY: the array has that many words.
        let word = |index| unsafe { array.add(index) };
        // SAFETY: as above, and no command uses it.
        unsafe {
            (0..WORDS).step_by(64).for_each(|index| word(index).write_volatile(0));
            while start.elapsed() < Duration::from_millis(3) {
                (0..WORDS)
                    .step_by(64)
                    .for_each(|index| word(index).write_volatile(word(index).read_volatile() + 1));
                passes += 1;
            }
            queue.finish();
            assert!(
                (0..WORDS).step_by(64).all(|index| word(index).read_volatile() == passes),
                "step {step} lost writes"
            );
        }
    }
}

#[test]
fn writes_to_shared_memory_survive_fills_that_are_held() {
    for test in migrating() {
        test.holds(|t| {
            let (data, host) = (t.device_memory(1024), t.host(&[0]));
            warm(&t.queue(IN_ORDER), &run_of(t, &host, 25));
            let array = t.shared(&vec![0; WORDS]);
            write_beside_steps(t, array.ptr(), |queue, _, count| {
                (0..count).for_each(|_| queue.submit(&Fill::new(&data, 0)))
            });
            write_beside_steps(t, array.ptr(), |queue, _, count| submit_all(queue, &run_of(t, &host, count)));
        });
    }
}

#[test]
fn writes_survive_to_shared_memory_that_comes_straight_from_level_zero() {
    for test in migrating() {
        test.holds(|t| {
            warm(&t.queue(IN_ORDER), &run_of(t, &t.host(&[0]), 25));
            let on_device = ze_device_mem_alloc_desc_t {
                stype: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
                ..Default::default()
            };
            let on_host = ze_host_mem_alloc_desc_t {
                stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
                ..Default::default()
            };
            let (context, device) = (native_context(t), native_device(t.device));
            // SAFETY: the context is alive, and the descriptors and the output are valid.
            let array = out(|out| unsafe {
                Ze.zeMemAllocShared(context, &on_device, &on_host, 4 * WORDS, 4, device, out)
            });
            // Intel's driver gives itself away by its handler of page faults. On another, zeal has to be shown the memory.
            if t.setup.bed == Bed::Cpu {
                info::<ur_usm_type_t>(|n, p, r| {
                    ur!(urUSMGetMemAllocInfo(t.raw(), array, UR_USM_ALLOC_INFO_TYPE, n, p, r))
                });
            }
            write_beside_steps(t, array.cast(), |queue, follow, count| {
                submit_all(queue, std::iter::repeat_n(follow, count as usize))
            });
            // SAFETY: no command uses it.
            check(unsafe { Ze.zeMemFree(context, array) });
        });
    }
}

#[test]
fn launches_that_can_reach_shared_memory_are_held_only_while_there_is_none() {
    counting().run(|t| {
        let (queue, host) = (t.queue(IN_ORDER), t.host(&[0]));
        let indirect = with_indirect_access(t.ready_program().kernel("add"));
        let run: Vec<_> =
            (1..=25u32).map(|value| indirect.launch(1, [(&host).into(), value.into()])).collect();
        let steady =
            |run: &[Launch]| encoded_in_steady_state(t, |_| (submit_all(&queue, run), queue.finish()).1);
        warm(&queue, &run);
        let before = kernels(t);
        hold_part(t, &queue, &run);
        let shared = t.shared(&[0]);
        assert!(eventually(|| kernels(t) - before == PART as u64), "the allocation sends what is held");
        assert_eq!([steady(&run), steady(&run_of(t, &shared, 25))], [25; 2]);
        assert!(steady(&run_of(t, &host, 25)) <= 2, "these cannot reach it");
        drop(shared);
        assert!(steady(&run) <= 4);
    });
}

#[test]
fn a_device_that_migrates_nothing_replays_launches_on_shared_memory() {
    patient().profile(Profile::Integrated).replays(60, |t| {
        let (queue, shared) = (t.queue(IN_ORDER), t.shared(&[0]));
        (0..3).for_each(|_| warm(&queue, &run_of(t, &shared, 25)));
        t.assert_data(&shared, &[3 * WARM_STEPS * sum_to(25)]);
    });
}

#[test]
fn an_allocation_sends_launches_that_were_held_since_the_last_one_was_freed() {
    counting().run(|t| {
        let (queue, host, shared) = (t.queue(IN_ORDER), t.host(&[0]), t.shared(&[0]));
        let follow =
            with_indirect_access(t.ready_program().kernel("add")).launch(1, [(&host).into(), 1u32.into()]);
        let run = run_of(t, &host, 25);
        warm(&queue, &run);
        let before = kernels(t);
        hold_part(t, &queue, &run);
        drop(shared);
        submit_all(&queue, [&follow; 2]);
        let _shared = t.shared(&[0]);
        assert!(eventually(|| kernels(t) - before == PART as u64 + 2));
        queue.finish();
    });
}

/// Any thread's call can send a batch, at a moment when the program may be writing shared memory.
#[test]
fn a_batched_queue_holds_nothing_that_could_migrate_shared_memory() {
    test().zeal_only().profile(Profile::Battlemage).run(|t| {
        let (queue, host) = (t.queue(BATCHED), t.host(&[0]));
        let follow =
            with_indirect_access(t.ready_program().kernel("add")).launch(1, [(&host).into(), 1u32.into()]);
        queue.submit(&follow);
        let shared = t.shared(&[0]);
        assert!(eventually(|| kernels(t) == 1), "the allocation sends the batch");
        submit_all(&queue, [&follow, &t.add(&shared, 1)]);
        assert!(eventually(|| kernels(t) == 3));
        queue.finish();
    });
}
