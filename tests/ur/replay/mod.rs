//! Automatic replay: which programs gain, and that one which leaves its run gets exactly what it asked for.

mod gains;
mod random;
mod safety;

use test_support::*;

use crate::commands::*;

/// Far longer than a test may take, so that timing decides nothing, and a command that is never sent is a failure.
const NO_ALARM: &str = "1000000000";
/// A run is seen, learnt and recorded in three steps. Its first segments may take two more to settle.
const WARM_STEPS: usize = 5;

fn on_any_bed() -> Test {
    test().zeal_only().env("ZEAL_SUBMIT", "auto").env("ZEAL_HOLD_US", NO_ALARM)
}

fn replaying() -> Test {
    on_any_bed().profile(Profile::Battlemage)
}

/// `count` different launches, which together add 1 + 2 + ... + `count` to `data`.
fn run_of(t: &Fixture, data: &Usm<u32>, count: u32) -> Vec<Launch> {
    (1..=count).map(|value| t.add(data, value)).collect()
}

fn sum_to(count: u32) -> u32 {
    count * (count + 1) / 2
}

/// Submits as `parallel_for` does: each event is dropped once the next launch has been made.
fn with_events<'a>(queue: &Queue, launches: impl IntoIterator<Item = &'a Launch>) -> Event {
    launches.into_iter().map(|launch| queue.event(launch, &[])).reduce(|_, event| event).unwrap()
}

/// How many launches the driver has to encode for a step, once zeal has had time to learn it.
fn encoded_in_steady_state(t: &Fixture, mut step: impl FnMut(u32)) -> u64 {
    (0..WARM_STEPS as u32).for_each(&mut step);
    let encoded = || t.control.calls(Some(LAUNCH)) + t.control.calls(Some("zeCommandListAppendLaunchKernel"));
    let before = encoded();
    step(WARM_STEPS as u32);
    encoded() - before
}

/// Submits and finishes `run` until it is being replayed.
fn warm(t: &Fixture, queue: &Queue, run: &[Launch]) {
    let step = |_| {
        run.iter().for_each(|launch| queue.submit(launch));
        queue.finish();
    };
    assert!(encoded_in_steady_state(t, step) <= 3);
}
