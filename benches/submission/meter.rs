//! Measures a scenario inside its child process, and prints the figures for the parent.

use std::fs;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use test_support::{Control, Release, artifacts};

use crate::callgrind::start_instrumentation;
use crate::contender::Contender;

/// Batches that fill pools and caches before one is counted.
const WARM_BATCHES: usize = 2;

/// Callgrind counts what a thread does inside this function, which it finds by name.
#[unsafe(no_mangle)]
#[inline(never)]
fn zeal_measured(work: &mut dyn FnMut()) {
    work();
    // Keeps the call from becoming a jump, which callgrind would not see return.
    std::hint::black_box(());
}

pub const MEASURED_FUNCTION: &str = "zeal_measured";

pub struct Meter {
    scenario: &'static str,
    contender: Contender,
    timing: bool,
    counts_calls: bool,
}

impl Meter {
    pub fn new(scenario: &'static str, contender: Contender, timing: bool) -> Self {
        Self { scenario, contender, timing, counts_calls: true }
    }

    /// For a scenario with other threads at work, whose driver calls cannot be told apart.
    pub fn without_calls(&self) -> Self {
        Self { counts_calls: false, ..*self }
    }

    /// Measures `batch`, which does `operations` operations on what `prepare` makes.
    /// Neither preparing nor dropping that is measured.
    pub fn batches<S>(
        &self,
        operations: usize,
        mut prepare: impl FnMut() -> S,
        mut batch: impl FnMut(&mut S),
    ) {
        if self.timing {
            return self.time(operations, || {
                let mut state = prepare();
                let start = Instant::now();
                batch(&mut state);
                start.elapsed()
            });
        }
        (0..WARM_BATCHES).for_each(|_| batch(&mut prepare()));
        let mut state = prepare();
        let before = Control.calls(None);
        start_instrumentation();
        zeal_measured(&mut || batch(&mut state));
        if self.counts_calls {
            self.note("calls", (Control.calls(None) - before) as f64 / operations as f64);
        }
        self.note("operations", operations as f64);
    }

    /// Measures what a process can do only once.
    pub fn once<T>(&self, work: impl FnOnce() -> T) -> T {
        start_instrumentation();
        let (mut work, mut result, start) = (Some(work), None, Instant::now());
        zeal_measured(&mut || result = work.take().map(|work| work()));
        if self.timing {
            self.note("nanoseconds", start.elapsed().as_nanos() as f64);
        } else {
            self.note("calls", Control.calls(None) as f64);
            self.note("operations", 1.0);
        }
        result.expect("the work ran")
    }

    /// Adds a figure that valgrind would distort.
    pub fn note_natively(&self, quantity: &str, value: f64) {
        if self.timing {
            self.note(quantity, value);
        }
    }

    fn note(&self, quantity: &str, value: f64) {
        println!("figure {quantity} {value}");
    }

    fn time(&self, operations: usize, mut timed_batch: impl FnMut() -> Duration) {
        let folder = artifacts::scratch("criterion");
        let function = format!("{}-{}", self.contender.name(), Release::current().name());
        // Short, because there are some two hundred of these, and instructions are the finer measure.
        let mut criterion = Criterion::default()
            .output_directory(&folder)
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(400))
            .sample_size(20)
            .nresamples(2000);
        criterion.benchmark_group(self.scenario).sampling_mode(SamplingMode::Flat).bench_function(
            &function,
            |bencher| {
                bencher.iter_custom(|wanted| {
                    let batches = wanted.div_ceil(operations as u64);
                    let elapsed: Duration = (0..batches).map(|_| timed_batch()).sum();
                    elapsed.mul_f64(wanted as f64 / (batches * operations as u64) as f64)
                });
            },
        );
        let saved = fs::read(folder.join(self.scenario).join(function).join("new/estimates.json"));
        let estimates: serde_json::Value =
            serde_json::from_slice(&saved.expect("criterion saves its estimates")).expect("they are JSON");
        self.note("nanoseconds", estimates["median"]["point_estimate"].as_f64().expect("they have a median"));
    }
}
