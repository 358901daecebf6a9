//! The checks. Each is a correct program that goes wrong on a device which breaks one of zeal's assumptions.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::array::Array;
use super::gpu::{Gpu, Outcome};

pub struct Case {
    pub name: &'static str,
    pub run: fn(&Gpu) -> Outcome,
}

/// The name of the one whose report says how much was replayed.
pub const REPLAY: &str = "replay of repeated launches";

pub const ALL: [Case; 9] = [
    Case { name: "kernels and copies", run: kernels_and_copies },
    Case { name: "order within a queue", run: order_within_a_queue },
    Case { name: "order between queues", run: order_between_queues },
    Case { name: "order of forks and joins", run: forks_and_joins },
    Case { name: "pageable uploads", run: pageable_uploads },
    Case { name: "pageable downloads", run: pageable_downloads },
    Case { name: "cache flushes at waits", run: flushes_at_waits },
    Case { name: "cache flushes for host code", run: flushes_for_host_code },
    Case { name: REPLAY, run: replay },
];

/// Few enough to stay in a GPU's cache, where a missing flush would leave them.
const ITEMS: usize = 256;
/// Intel's driver copies up to 10 MiB of pageable memory with the CPU, and stages more. This is 12 MiB.
const MANY_ITEMS: usize = 3 << 20;
/// Events and lists are reused from the second round on.
const ROUNDS: u32 = 4;

fn kernels_and_copies(gpu: &Gpu) -> Outcome {
    let (queue, data) = (gpu.in_order_queue()?, gpu.device_array(ITEMS)?);
    queue.step(&data, &data, 1, &[])?;
    queue.verify(&data, "after one kernel")
}

fn order_within_a_queue(gpu: &Gpu) -> Outcome {
    let (queue, a, b) = (gpu.in_order_queue()?, gpu.device_array(ITEMS)?, gpu.device_array(ITEMS)?);
    for round in 0..ROUNDS {
        let slow = queue.slow_step(&a, &a, &[])?;
        queue.barrier(&[&slow])?;
        let copied = queue.copy(&b, &a, &[])?;
        queue.step(&a, &b, round, &[&copied])?;
    }
    queue.verify(&a, "after kernels, barriers and copies")
}

fn order_between_queues(gpu: &Gpu) -> Outcome {
    let (first, second, data) = (gpu.in_order_queue()?, gpu.in_order_queue()?, gpu.device_array(ITEMS)?);
    for round in 0..ROUNDS {
        // One way by a wait list, and back by the two barriers that stand for a stream's event.
        let slow = first.slow_step(&data, &data, &[])?;
        second.step(&data, &data, round, &[&slow])?;
        second.slow_step(&data, &data, &[])?;
        first.barrier(&[&second.barrier(&[])?])?;
        first.step(&data, &data, round, &[])?;
    }
    first.verify(&data, "after hand-offs")
}

fn forks_and_joins(gpu: &Gpu) -> Outcome {
    let queue = gpu.out_of_order_queue()?;
    let [root, left, right] = [gpu.device_array(ITEMS)?, gpu.device_array(ITEMS)?, gpu.device_array(ITEMS)?];
    for round in 0..ROUNDS {
        let fork = queue.slow_step(&root, &root, &[])?;
        let branches =
            [queue.step(&left, &root, round, &[&fork])?, queue.slow_step(&right, &root, &[&fork])?];
        let joined = [&left, &right][round as usize % 2];
        queue.step(&root, joined, round, &branches.each_ref())?;
        queue.barrier(&[])?;
    }
    queue.verify(&root, "after forks and joins")
}

/// A driver that stages an upload reads its source at once, which is too early here.
fn pageable_uploads(gpu: &Gpu) -> Outcome {
    for (queue, is_in_order) in [(gpu.in_order_queue()?, true), (gpu.out_of_order_queue()?, false)] {
        for items in [ITEMS, MANY_ITEMS] {
            let (source, data) = (Array::pageable(items), gpu.device_array(items)?);
            let contents = source.renew(1);
            let written = queue.host_task(&[], || {
                thread::sleep(Duration::from_millis(20));
                contents.write();
            })?;
            let after = [&written];
            queue.copy(&data, &source, if is_in_order { &[] } else { &after })?;
            queue.verify(&data, "after an upload of what a host task wrote")?;
        }
    }
    Ok(())
}

fn pageable_downloads(gpu: &Gpu) -> Outcome {
    let (queue, delay) = (gpu.in_order_queue()?, gpu.device_array(ITEMS)?);
    for items in [ITEMS, MANY_ITEMS] {
        let (data, between, back) =
            (gpu.device_array(items)?, Array::pageable(items), gpu.device_array(items)?);
        queue.slow_step(&delay, &delay, &[])?;
        queue.step(&data, &data, 1, &[])?;
        queue.copy(&between, &data, &[])?;
        queue.copy(&back, &between, &[])?;
        queue.verify(&back, "after a download and an upload of the same memory")?;
        between.contents().verify("after a download")?;
    }
    Ok(())
}

fn flushes_at_waits(gpu: &Gpu) -> Outcome {
    let (queue, data) = (gpu.in_order_queue()?, gpu.host_array(ITEMS)?);
    for round in 0..ROUNDS {
        // The kernel must not find the last round's values in its cache, either.
        data.renew(round).write();
        queue.step(&data, &data, round, &[])?;
        queue.finish()?;
        data.contents().verify("after a queue's wait")?;
        queue.step(&data, &data, round, &[])?.wait()?;
        data.contents().verify("after an event's wait")?;
        queue.step(&data, &data, round, &[])?;
        queue.barrier(&[])?.wait()?;
        data.contents().verify("after the wait for a barrier")?;
    }
    queue.finish()
}

fn flushes_for_host_code(gpu: &Gpu) -> Outcome {
    let (queue, data) = (gpu.in_order_queue()?, gpu.host_array(ITEMS)?);
    // The outcome comes through a channel, because a wait by this thread would flush the cache.
    let look = |when| {
        let (contents, (sender, receiver)) = (data.contents(), mpsc::channel());
        (
            move || _ = sender.send(contents.verify(when)),
            move || receiver.recv().map_err(|_| format!("{when}, nothing ran"))?,
        )
    };
    for round in 0..ROUNDS {
        let stepped = queue.step(&data, &data, round, &[])?;
        let (task, outcome) = look("in a callback");
        stepped.when_complete(task)?;
        outcome()?;
        queue.step(&data, &data, round, &[])?;
        let (task, outcome) = look("in a host task");
        queue.host_task(&[], task)?;
        outcome()?;
    }
    queue.finish()
}

/// Repeats a run of launches until it is replayed, and now and then leaves it in another way.
fn replay(gpu: &Gpu) -> Outcome {
    // Long runs of small kernels, each begun on an idle device, are what zeal replays on any GPU.
    const LAUNCHES: u32 = 128;
    let (queue, a, b) = (gpu.in_order_queue()?, gpu.device_array(ITEMS)?, gpu.device_array(ITEMS)?);
    let seen = gpu.host_array(ITEMS)?;
    for run in 0..40 {
        let (length, odd_launch) = match run {
            19 => (LAUNCHES, Some(LAUNCHES / 2)),
            29 => (LAUNCHES - 10, None),
            39 => (LAUNCHES + 10, None),
            _ => (LAUNCHES, None),
        };
        for launch in 0..length {
            let (to, from) = if launch % 2 == 0 { (&b, &a) } else { (&a, &b) };
            queue.step(to, from, if odd_launch == Some(launch) { LAUNCHES + run } else { launch }, &[])?;
        }
        queue.step(&seen, &a, 0, &[])?;
        queue.finish()?;
        seen.contents().verify(&format!("after run {}", run + 1))?;
    }
    Ok(())
}
