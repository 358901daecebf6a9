//! The planner against a model of a host and a device, in nanoseconds.

use std::collections::VecDeque;

use proptest::prelude::*;

use super::super::cut::Cutter;
use super::super::seeded;
use super::*;

const DIRECT: u64 = 2_700;
const PROGRAM: u64 = 700;
const LIST: u64 = 2_500;

#[derive(Clone, Copy, Debug)]
struct Step {
    launches: u64,
    kernel: u64,
    stall: u64,
}

struct Model {
    planner: Planner,
    cutter: Cutter,
    now: u64,
    device_free_at: u64,
    held: u64,
    /// When each list is due, and when it ends.
    in_flight: VecDeque<(u64, u64)>,
    total_held: u64,
    /// From the end of the device's work to the return of a wait.
    latency: u64,
}

impl Model {
    fn new(bound: u64) -> Self {
        let (planner, cutter) = (Planner::new(bound), Cutter::new(false));
        Self {
            planner,
            cutter,
            now: 0,
            device_free_at: 0,
            held: 0,
            in_flight: VecDeque::new(),
            total_held: 0,
            latency: 0,
        }
    }

    fn run_on_device(&mut self, host: u64, device: u64) {
        self.now += host;
        self.device_free_at = self.device_free_at.max(self.now) + device;
    }

    fn send(&mut self, step: Step) {
        let (began, commands) = (self.now, std::mem::take(&mut self.held));
        if commands == 0 {
            return;
        }
        self.run_on_device(LIST, commands * step.kernel + 3 * step.stall);
        while let Some(&(due, _)) = self.in_flight.front().filter(|(_, end)| *end <= self.now) {
            self.in_flight.pop_front();
            self.planner.note_complete(due, self.now);
        }
        self.in_flight.front().inspect(|(due, _)| self.planner.note_pending(*due, self.now));
        let sent = Sent { commands: commands as usize, times: (began, self.now), is_investment: false };
        self.in_flight.push_back((self.planner.note_sent(sent), self.device_free_at));
    }

    fn submit(&mut self, step: Step) {
        for _ in 0..step.launches {
            self.now += PROGRAM;
            if self.planner.next_command(true) == Action::Hold {
                if self.cutter.cuts_before(1, !self.planner.is_near_end()) {
                    self.send(step);
                }
                (self.held, self.total_held) = (self.held + 1, self.total_held + 1);
            } else {
                self.send(step);
                self.cutter.note_end();
                self.planner.note_time(self.now);
                self.planner.note_launch_time(DIRECT);
                self.run_on_device(DIRECT, step.kernel);
            }
        }
    }

    /// Gives the time of a step and its wait. `kind` stands for its first kernel.
    fn step(&mut self, kind: u64, step: Step) -> u64 {
        let start = self.now;
        self.planner.begin_burst(kind, true, || start);
        self.cutter.note_wait();
        self.in_flight.clear();
        self.submit(step);
        self.send(step);
        self.now = self.now.max(self.device_free_at) + self.latency;
        self.now - start
    }

    /// The share of launches that `work` has held.
    fn share_held(&mut self, launches: u64, work: impl FnOnce(&mut Self)) -> f64 {
        let before = self.total_held;
        work(self);
        (self.total_held - before) as f64 / launches as f64
    }
}

fn direct_time(Step { launches, kernel, .. }: Step) -> u64 {
    let host = PROGRAM + DIRECT;
    host.min(kernel) + launches * host.max(kernel)
}

const HOST_BOUND: Step = Step { launches: 400, kernel: 500, stall: 2_000 };
const DEVICE_BOUND: Step = Step { kernel: 30_000, ..HOST_BOUND };

#[test]
fn no_step_is_slower_in_the_long_run_whatever_a_kernel_or_a_stall_takes() {
    let step = (1..600u64, 200..12_000u64, 0..20_000u64);
    let outcome = seeded().run(&step, |(launches, kernel, stall)| {
        let (mut model, step) = (Model::new(DEFAULT_BOUND), Step { launches, kernel, stall });
        let steps = 30_000 / launches;
        let total: u64 = (0..steps).map(|_| model.step(1, step)).sum();
        let ratio = total as f64 / (steps * direct_time(step)) as f64;
        prop_assert!(ratio <= 1.02, "{ratio}");
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_host_that_is_the_limit_holds_all_but_the_edges_of_a_step() {
    let mut model = Model::new(DEFAULT_BOUND);
    (0..3).for_each(|_| _ = model.step(1, HOST_BOUND));
    let share =
        model.share_held(400, |model| assert!(model.step(1, HOST_BOUND) < direct_time(HOST_BOUND) / 3));
    assert_eq!(share, 398.0 / 400.0);
}

#[test]
fn a_device_that_is_the_limit_gets_direct_launches_with_or_without_waits() {
    let mut model = Model::new(DEFAULT_BOUND);
    assert!(model.share_held(80_000, |model| (0..200).for_each(|_| _ = model.step(1, DEVICE_BOUND))) < 0.03);
    let stream = Step { launches: 40_000, ..DEVICE_BOUND };
    assert!(Model::new(DEFAULT_BOUND).share_held(40_000, |model| model.submit(stream)) < 0.07);
}

#[test]
fn each_kind_of_burst_is_judged_by_itself() {
    let (mut model, short) = (Model::new(DEFAULT_BOUND), Step { launches: 12, ..DEVICE_BOUND });
    let mut shares = [0.0; 2];
    for _ in 0..40 {
        shares = [(1, HOST_BOUND), (2, short)]
            .map(|(kind, step)| model.share_held(step.launches, |model| _ = model.step(kind, step)));
    }
    assert!(shares[0] > 0.99 && shares[1] == 0.0, "{shares:?}");
}

#[test]
fn a_long_burst_is_told_from_the_short_ones_that_begin_like_it() {
    let (mut model, mut share) = (Model::new(DEFAULT_BOUND), 0.0);
    for _ in 0..5 {
        (0..6).for_each(|_| _ = model.step(1, Step { launches: 1, ..HOST_BOUND }));
        share = model.share_held(400, |model| _ = model.step(1, HOST_BOUND));
    }
    assert_eq!(share, 398.0 / 400.0);
}

#[test]
fn a_program_that_changes_is_followed_and_chance_delays_are_not() {
    let mut model = Model::new(DEFAULT_BOUND);
    let mut share_after = |steps: u64, step: &dyn Fn(u64) -> Step| {
        (0..steps).for_each(|number| _ = model.step(1, step(number)));
        model.share_held(400, |model| _ = model.step(1, step(0)))
    };
    assert!(share_after(200, &|number| if number % 3 == 2 { DEVICE_BOUND } else { HOST_BOUND }) > 0.99);
    assert_eq!(share_after(12, &|_| DEVICE_BOUND), 0.0);
    assert!(share_after(50, &|_| HOST_BOUND) > 0.99);
}

#[test]
fn a_short_step_that_ends_in_a_pause_is_soon_not_held() {
    let (mut model, step) = (Model::new(DEFAULT_BOUND), Step { launches: 12, ..HOST_BOUND });
    let share = model.share_held(12_000, |model| {
        for _ in 0..1000 {
            model.submit(step);
            if model.held > 0 {
                model.now += model.planner.alarm_period();
                model.send(step);
                model.planner.note_pause(model.now);
                model.planner.note_time(model.now + 10_000);
            }
        }
    });
    assert!(share < 0.01, "{share}");
}

#[test]
fn a_short_burst_is_held_if_it_ends_no_later_than_a_direct_one_did() {
    let (mut model, step) = (Model::new(DEFAULT_BOUND), Step { launches: 9, stall: 0, ..HOST_BOUND });
    model.latency = 25_000;
    let mut share_after = |steps: u64, step: Step| {
        (0..steps).for_each(|_| _ = model.step(1, step));
        model.share_held(900, |model| (0..100).for_each(|_| _ = model.step(1, step)))
    };
    assert!(share_after(200, step) > 0.75);
    assert!(share_after(200, Step { stall: 10_000, ..step }) < 0.03);
}

#[test]
fn a_latency_that_has_fallen_stops_excusing_late_lists() {
    let (mut model, step) = (Model::new(DEFAULT_BOUND), Step { launches: 9, stall: 0, ..HOST_BOUND });
    model.latency = 40_000;
    (0..300).for_each(|_| _ = model.step(1, step));
    let step = Step { stall: 10_000, ..step };
    model.latency = 0;
    (0..150).for_each(|_| _ = model.step(1, step));
    assert!(model.share_held(900, |model| (0..100).for_each(|_| _ = model.step(1, step))) < 0.03);
}

#[test]
fn a_raised_bound_tolerates_a_slow_device() {
    let mut model = Model::new(1_000_000_000);
    assert!(model.share_held(8_000, |model| (0..20).for_each(|_| _ = model.step(1, DEVICE_BOUND))) > 0.99);
}

#[test]
fn a_program_of_short_bursts_is_seldom_looked_at_and_is_held_soon_after_they_grow() {
    let (mut model, short) = (Model::new(DEFAULT_BOUND), Step { launches: 3, kernel: 100, stall: 0 });
    let is_dormant_after = |_: &u32| {
        model.step(1, short);
        model.planner.is_dormant()
    };
    assert!((0..10_000).filter(is_dormant_after).count() > 9_000);
    let long = Step { launches: 100, ..short };
    (0..7).for_each(|_| _ = model.step(1, long));
    assert!(model.share_held(100, |model| _ = model.step(1, long)) > 0.95);
}

#[test]
fn a_program_that_asks_late_and_never_waits_keeps_its_lists() {
    let step = Step { launches: 24, kernel: 2_000, stall: 2_000 };
    let share = |has_waited| {
        Model::new(DEFAULT_BOUND).share_held(24 * 200, |model| {
            for _ in 0..200 {
                model.planner.begin_burst(1, has_waited, || model.now);
                model.cutter.note_wait();
                model.submit(step);
                model.send(step);
                model.now += 300_000;
            }
        })
    };
    let shares = [false, true].map(share);
    assert!(shares[0] > 0.85 && shares[1] < 0.1, "{shares:?}");
}
