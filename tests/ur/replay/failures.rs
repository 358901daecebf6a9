//! A driver that refuses a held command, and a process that ends while some are held.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use level_zero_sys::*;

use super::*;

const REFUSAL: ze_result_t = ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;

/// The fault moves through learning, recording and replaying. Each launch changes the result, and so does their order.
#[test]
fn no_failure_of_a_driver_call_loses_or_repeats_a_launch() {
    static FAILURES: AtomicU32 = AtomicU32::new(0);
    fn twice_at_most(mut call: impl FnMut() -> ur_result_t) {
        if call() != UR_RESULT_SUCCESS {
            FAILURES.fetch_add(1, SeqCst);
            check(call());
        }
    }
    counting().shuffled(12).run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        warm(&queue, &run_of(t, &data, 25));
        let stride = if rounds(2) == 2 { 1 } else { 7 };
        for nth in (1..).step_by(stride) {
            let kernel = t.ready_program().kernel("affine");
            let mut expected = data.get(0);
            t.control.fail(None, nth, REFUSAL);
            for (step, length) in (0..).zip([9, 9, 9, 9, 9, 8, 9]) {
                for offset in (0..length).map(|index| if index == 4 { step } else { index }) {
                    let launch =
                        kernel.launch(1, [(&data).into(), (&data).into(), 3u32.into(), offset.into()]);
                    twice_at_most(|| queue.try_submit(&launch, &[], None));
                    expected = expected.wrapping_mul(3).wrapping_add(offset);
                }
                twice_at_most(|| ur!(urQueueFinish(queue.raw())));
                assert_eq!(data.get(0), expected, "call {nth} failed");
            }
            if t.control.counter("fault_pending") == 1 {
                t.control.fail(None, 0, ZE_RESULT_SUCCESS);
                break;
            }
        }
        assert!(
            FAILURES.load(SeqCst) > 0 && t.control.calls(Some("zeCommandListUpdateMutableCommandsExp")) > 0
        );
    });
}

/// The alarm meets the refusals, and has no caller to tell.
#[test]
fn a_launch_that_is_refused_while_the_program_pauses_is_not_lost_to_another_queue() {
    counting().env("ZEAL_HOLD_US", "100000").at_full_speed().unshuffled().holds(|t| {
        let ([queue, other], data, copy) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]), t.host(&[0]));
        let run = run_of(t, &data, 25);
        for length in [3, PART] {
            warm(&queue, &run);
            data.set(0, 0);
            let last = with_events(&queue, &run[..length]);
            for _ in 0..2 {
                t.control.fail(Some(LAUNCH), 1, REFUSAL);
                let deadline = Instant::now() + Duration::from_millis(300);
                assert!(eventually(|| t.control.counter("fault_pending") == 0 || Instant::now() > deadline));
            }
            t.control.fail(None, 0, ZE_RESULT_SUCCESS);
            other.after(&Memcpy::new(&copy, &data), &[&last]);
            other.finish();
            t.assert_data(&copy, &[sum_to(length as u32)]);
            queue.finish();
        }
    });
}

#[test]
fn a_launch_that_is_refused_again_and_again_is_given_up_and_every_queue_says_so() {
    counting().run(|t| {
        let ([queue, other], data) = ([(); 2].map(|()| t.queue(IN_ORDER)), t.host(&[0]));
        let run = run_of(t, &data, 25);
        for (refusals, lost) in [(4, 0), (5, 2)] {
            warm(&queue, &run);
            data.set(0, 0);
            submit_all(&queue, &run[..3]);
            for _ in 0..refusals {
                t.control.fail(Some(LAUNCH), 1, REFUSAL);
                assert_eq!(ur!(urQueueFinish(queue.raw())), UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
            }
            queue.finish();
            assert_eq!(data.get(0), sum_to(3) - lost);
            assert_eq!(ur!(urQueueFinish(other.raw())) == UR_RESULT_SUCCESS, lost == 0);
        }
    });
}

#[test]
fn a_lost_device_is_reported_though_launches_are_held() {
    counting().may_leak().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
        let run = run_of(t, &data, 25);
        warm(&queue, &run);
        hold_part(t, &queue, &run);
        t.control.fail(Some(LAUNCH), 1, ZE_RESULT_ERROR_DEVICE_LOST);
        (0..2).for_each(|_| assert_eq!(ur!(urQueueFinish(queue.raw())), UR_RESULT_ERROR_DEVICE_LOST));
    });
}

/// The signal arrives while the thread is sending held launches.
#[test]
fn a_signal_handler_can_exit_in_the_middle_of_a_segment() {
    extern "C" fn leave(_: i32) {
        // SAFETY: programs do this, and the adapter has to allow it.
        unsafe { libc::exit(7) }
    }
    // The handler ends a child of this test's process, so that the test itself goes on.
    if std::env::var_os("EXITS_IN_HANDLER").is_none() {
        counting().run_bare(|| {
            let mut child = std::process::Command::new(artifacts::this_program());
            let status = child.args(std::env::args_os().skip(1)).env("EXITS_IN_HANDLER", "1").status();
            assert_eq!(status.unwrap().code(), Some(7));
        });
        return;
    }
    let t = &Fixture::new();
    let (queue, data) = (t.queue(IN_ORDER), t.host(&[0]));
    let run = run_of(t, &data, 25);
    warm(&queue, &run);
    // SAFETY: the handler has the right type, and the thread lives until the process ends.
    let thread =
        unsafe { (libc::signal(libc::SIGUSR1, leave as *const () as usize), libc::pthread_self()).1 };
    hold_part(t, &queue, &run);
    t.control.stall(Some(LAUNCH));
    std::thread::spawn(move || {
        assert!(eventually(|| Control.counter("stalled") == 1));
        // SAFETY: as above.
        unsafe { libc::pthread_kill(thread, libc::SIGUSR1) };
    });
    queue.flush();
}
