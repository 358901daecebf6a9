//! Measures what a wait for a kernel costs: how much of a core it takes, and how late it ends.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::gpu::{Gpu, Outcome};

/// About how long the kernel runs.
pub const KERNEL_TIME: Duration = Duration::from_millis(5);
/// Bounds the kernel's loop, in case the device's time does not grow with it.
const MOST_ROUNDS: f64 = 1e8;
/// If the lateness varies by more than this part of the kernel's time, or is as far below 0, other work disturbed it.
const MOST_NOISE: f64 = 0.05;
/// In the first waits, zeal learns how long they take.
const WARM_UP: usize = 4;
const WAITS: usize = 15;

/// Waits for the kernel, and polls for it, in turns. Polling sees the end as early as a program can, so what
/// the wait takes longer is how late it ends.
pub fn measure(gpu: &Gpu) -> Outcome<Value> {
    let (data, waited_on, polled_on) = (gpu.device_array(1)?, gpu.in_order_queue()?, gpu.in_order_queue()?);
    let poll = |rounds| -> Outcome<f64> {
        let start = Instant::now();
        let event = polled_on.long_step(&data, rounds)?;
        while !event.is_complete()? {}
        Ok(start.elapsed().as_secs_f64())
    };
    // A short kernel's time is mostly overhead, so the estimate is repeated.
    let mut rounds = 1000;
    for _ in 0..5 {
        rounds =
            (f64::from(rounds) * KERNEL_TIME.as_secs_f64() / poll(rounds)?).clamp(1.0, MOST_ROUNDS) as u32;
    }

    let (mut lateness, mut shares) = (Vec::new(), Vec::new());
    for _ in 0..WARM_UP + WAITS {
        let (polled, start, cpu_start) = (poll(rounds)?, Instant::now(), trace::thread_cpu_time());
        waited_on.long_step(&data, rounds)?;
        waited_on.finish()?;
        let (cpu, waited) = (trace::thread_cpu_time() - cpu_start, start.elapsed().as_secs_f64());
        lateness.push((waited - polled) * 1e6);
        shares.push(cpu.as_secs_f64() / waited);
    }
    let ([_, share, _], [low, late, high]) =
        (quartiles(&mut shares[WARM_UP..]), quartiles(&mut lateness[WARM_UP..]));
    let spread = (high - low) / 2.0;
    let is_noisy = spread.max(-late) > MOST_NOISE * KERNEL_TIME.as_secs_f64() * 1e6;
    Ok(
        json!({ "cpu_share": share, "late_microseconds": late, "late_spread_microseconds": spread, "is_noisy": is_noisy }),
    )
}

/// How many microseconds late zeal's way of waiting sees a moment on the clock. That shows how well this machine
/// sleeps, with none of a device's noise.
pub fn lateness_on_the_clock() -> f64 {
    let late = |point| {
        let (end, work) = (Instant::now() + KERNEL_TIME, waiting::Work { lane: 1, point: point as u64 });
        let Ok(()) =
            waiting::until(waiting::Mode::Auto, work, |_| Ok::<_, Infallible>(Instant::now() >= end));
        end.elapsed().as_secs_f64() * 1e6
    };
    quartiles(&mut Vec::from_iter((1..=WARM_UP + WAITS).map(late))[WARM_UP..])[1]
}

fn quartiles(values: &mut [f64]) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarters| values[values.len() * quarters / 4])
}
