//! Measures the time of a launch.

use std::time::Instant;

use serde_json::{Value, json};

use super::gpu::{Gpu, Outcome};

/// What is measured: runs that are all alike, and runs in which no launch is like any other.
pub const KINDS: [&str; 2] = ["repeated", "never repeated"];

/// The adapters take turns, so that a busy moment of the machine does not count against one of them.
pub const TURNS: usize = 3;

const LAUNCHES: u32 = 100;
/// The first runs are not counted. In them the driver allocates, and zeal learns.
const WARM_UP: usize = 8;
const RUNS: usize = 9;

/// For each kind, the median microseconds of a launch in a run that ends with a wait.
pub fn measure(gpu: &Gpu) -> Outcome<Value> {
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
    Ok(json!([median(true)?, median(false)?]))
}

/// For each kind, the best of what [`measure`] gave in the turns. Or else the first error.
pub fn best(turns: Vec<Outcome<Value>>) -> Value {
    match turns.into_iter().collect::<Outcome<Vec<_>>>() {
        Ok(turns) => {
            let least =
                |index: usize| turns.iter().filter_map(|times| times[index].as_f64()).reduce(f64::min);
            KINDS.into_iter().zip((0..).map(least)).collect()
        }
        Err(cause) => json!({ "error": cause }),
    }
}
