//! Measures the time of a launch.

use std::time::Instant;

use super::gpu::{Gpu, Outcome};

/// What is measured: runs that are all alike, and runs in which no launch is like any other.
pub const KINDS: [&str; 2] = ["repeated", "never repeated"];

const LAUNCHES: u32 = 200;
/// The first runs are not counted. In them the driver allocates, and zeal learns.
const WARM_UP: usize = 8;
const RUNS: usize = 21;

/// For each kind, the median microseconds of a launch in a run that ends with a wait.
pub fn measure(gpu: &Gpu) -> Outcome<[f64; 2]> {
    let data = gpu.device_array(1)?;
    let median = |repeats: bool| -> Outcome<f64> {
        let (queue, mut times) = (gpu.in_order_queue()?, Vec::new());
        for run in 0..(WARM_UP + RUNS) as u32 {
            let (first, start) = (if repeats { 0 } else { run * LAUNCHES }, Instant::now());
            (first..first + LAUNCHES)
                .try_for_each(|number| queue.step(&data, &data, number, &[]).map(drop))?;
            queue.finish()?;
            times.push(start.elapsed());
        }
        times[WARM_UP..].sort();
        Ok(times[WARM_UP + RUNS / 2].as_secs_f64() * 1e6 / f64::from(LAUNCHES))
    };
    Ok([median(true)?, median(false)?])
}
