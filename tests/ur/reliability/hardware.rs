//! What zeal assumes about real GPUs, having only read it in the driver's source. These tests check data, and use no
//! control of a stand-in, so `make test-gpu` settles each of them.

use std::ptr::null;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc;

use test_support::*;
use ur_sys::*;

use crate::commands::*;

const WORDS: usize = 1024;
const STEPS: u32 = 16;

fn with_data() -> Test {
    test().zeal_only().data()
}

/// Runs `body`, and checks that the device replayed part of it if it can replay at all.
fn replayed(body: impl FnOnce(&Fixture)) {
    let test = with_data().env("ZEAL_SUBMIT", "auto").env("ZEAL_HOLD_US", "1000000").env("ZEAL_STATS", "1");
    let is_old = test.setup().bed == Bed::Cpu && Profile::current() == Profile::Old;
    if let Some(output) = test.env("UR_L0_DISABLE_USM_ALLOCATOR", "1").output(body) {
        let row = output.stderr.lines().find_map(|line| line.trim().strip_prefix("launches replayed"));
        assert_eq!(row.expect("the summary has the row").trim().starts_with("0.0%"), is_old, "{output}");
    }
}

/// Each launch makes `data` three times itself plus the launch's number.
fn run_of(t: &Fixture, data: &Usm<u32>) -> Vec<Launch> {
    (0..60).map(|offset| t.affine(data, data, 3, offset)).collect()
}

fn after_run(value: u32) -> u32 {
    (0..60).fold(value, |value, offset| value.wrapping_mul(3).wrapping_add(offset))
}

#[test]
fn a_replayed_list_keeps_its_order_with_the_copies_around_it_and_within_it() {
    replayed(|t| {
        let (queue, [data, copy]) = (t.queue(IN_ORDER), [(); 2].map(|()| t.device_memory::<u32>(WORDS)));
        let (input, output) = (t.host(&[0; WORDS]), t.host(&[0; WORDS]));
        let (first, second) = (run_of(t, &data), run_of(t, &copy));
        for step in 0..STEPS {
            (0..WORDS).for_each(|index| input.set(index, step));
            queue.submit(&Memcpy::new(&data, &input));
            first.iter().for_each(|launch| queue.submit(launch));
            queue.submit(&Memcpy::new(&copy, &data));
            queue.submit(&Fill::new(&data, 0));
            second.iter().for_each(|launch| queue.submit(launch));
            queue.event(&Memcpy::new(&output, &copy), &[]).wait();
            t.assert_data(&output, &[after_run(after_run(step)); WORDS]);
        }
    });
}

#[test]
fn the_event_of_a_replayed_launch_shows_the_host_what_it_wrote() {
    replayed(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0; WORDS]));
        let (run, mut expected) = (run_of(t, &data), 0);
        for _ in 0..STEPS {
            run.iter().map(|launch| queue.event(launch, &[])).reduce(|_, last| last).unwrap().wait();
            expected = after_run(expected);
            t.assert_data(&data, &[expected; WORDS]);
        }
    });
}

#[test]
fn a_patched_launch_runs_with_its_new_values_pointers_and_range() {
    replayed(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.device_memory::<u32>(WORDS));
        let (run, targets) = (run_of(t, &data), [(); STEPS as usize].map(|()| t.host(&[0; STEPS as usize])));
        for (step, target) in (1..).zip(&targets) {
            run[..40].iter().for_each(|launch| queue.submit(launch));
            queue.submit(&t.set(target, step).global(&[step as usize]).local(&[1]));
            run[40..].iter().for_each(|launch| queue.submit(launch));
            queue.finish();
        }
        for (step, target) in (1..).zip(&targets) {
            t.assert_data(target, &Vec::from_iter((0..STEPS).map(|item| if item < step { step } else { 0 })));
        }
    });
}

/// The driver looks up what a kernel may reach when a list is submitted, and not when it was recorded.
#[test]
fn a_replayed_launch_reaches_memory_that_was_allocated_after_it_was_recorded() {
    const SOURCE: &str = "kernel void add(global ulong *table, uint n) { *(global uint *)table[0] += n; }";
    replayed(|t| {
        let (queue, table, kernel) = (t.queue(IN_ORDER), t.host(&[0u64]), t.program(SOURCE).kernel("add"));
        let name = UR_KERNEL_EXEC_INFO_USM_INDIRECT_ACCESS;
        check(ur!(urKernelSetExecInfo(kernel.raw(), name, 1, null(), std::ptr::from_ref(&true).cast())));
        let run: Vec<_> = (1..=60u32).map(|n| kernel.launch(1, [(&table).into(), n.into()])).collect();
        for _ in 0..STEPS {
            let sum = t.device_memory::<u32>(1);
            table.set(0, sum.raw().addr() as u64);
            queue.submit(&Fill::new(&sum, 0));
            run.iter().for_each(|launch| queue.submit(launch));
            assert_eq!(queue.read(&sum), [1830]);
        }
    });
}

#[test]
fn an_idle_list_can_be_reset_or_destroyed_after_its_memory_and_kernels() {
    replayed(|t| {
        let queue = t.queue(IN_ORDER);
        for new_kernel in [false, false, true, true] {
            let kernel = if new_kernel { t.ready_program().kernel("add") } else { t.kernel("add") };
            let data = t.host(&[0]);
            let run: Vec<_> = (1..=60u32).map(|n| kernel.launch(1, [(&data).into(), n.into()])).collect();
            for _ in 0..STEPS {
                run.iter().for_each(|launch| queue.submit(launch));
                queue.finish();
            }
            t.assert_data(&data, &[STEPS * 1830]);
        }
    });
}

#[test]
fn a_complete_event_in_its_wait_list_keeps_an_upload_from_being_staged() {
    with_data().since(Release::V2026_0).run(|t| {
        let (queue, target) = (t.queue(IN_ORDER), t.host(&[0u32; WORDS]));
        let source: Vec<_> = (0..WORDS).map(|_| AtomicU32::new(0)).collect();
        let (has_returned, returned) = (AtomicU32::new(0), 1);
        let task = HostTask(Box::new(|| {
            // The driver may instead copy on the calling thread, once the task has ended.
            (0..50).take_while(|_| has_returned.load(SeqCst) != returned).for_each(|_| t.settle());
            source.iter().for_each(|word| word.store(7, SeqCst));
        }));
        queue.submit(&task);
        queue.submit(&Memcpy { to: target.raw(), from: source.as_ptr().cast(), size: target.size() });
        has_returned.store(returned, SeqCst);
        queue.finish();
        t.assert_data(&target, &[7; WORDS]);
    });
}

#[test]
fn a_callback_and_a_poll_see_what_their_kernel_wrote_to_host_memory() {
    with_data().run(|t| {
        let (queue, data) = (t.queue(IN_ORDER), t.host(&[0u32]));
        for value in 1..=STEPS {
            let event = queue.event(&t.set(&data, 2 * value), &[]);
            let ((sender, seen), address) = (mpsc::channel(), data.ptr().expose_provenance());
            // SAFETY: the memory outlives the callback, whose answer is waited for.
            let read = move || unsafe { std::ptr::with_exposed_provenance::<u32>(address).read_volatile() };
            check(on_complete(&event, move || sender.send(read()).unwrap()));
            assert_eq!(seen.recv().unwrap(), 2 * value);

            let event = queue.event(&t.set(&data, 2 * value + 1), &[]);
            assert!(eventually(|| event.is_complete()));
            assert_eq!(data.get(0), 2 * value + 1);
        }
        queue.finish();
        // The callbacks' thread releases its event a moment later, and the leak checker must not come first.
        t.settle();
    });
}

#[test]
fn a_finish_shows_host_memory_although_another_thread_goes_on_submitting() {
    with_data().run(|t| {
        let (queue, data, launch) = (t.queue(IN_ORDER), t.host(&[0u32]), t.empty());
        for value in 1..=3 {
            queue.submit(&t.slow_set(&data, value));
            std::thread::scope(|scope| {
                let finished = scope.spawn(|| (queue.finish(), data.get(0)).1);
                (0..200).take_while(|_| !finished.is_finished()).for_each(|_| queue.submit(&launch));
                assert_eq!(finished.join().unwrap(), value);
            });
        }
        queue.finish();
    });
}
