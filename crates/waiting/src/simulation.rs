//! Tests of the whole policy, on a simulated machine with its own clock.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::experience::{Experience, Work};
use crate::policy::{FIRST_TIMEOUT, LONGEST_GAP, Mode, Pause};

/// The processor time of one sleep in a virtual machine. It is less on real hardware.
const SLEEP_COST: u64 = 22;
/// Sleeps are this late with Linux's usual timer slack.
const USUAL_LATENESS: u64 = 80;

/// All times are in microseconds.
#[derive(Clone, Copy, Debug, Default)]
struct Cost {
    work: u64,
    wall: u64,
    processor: u64,
    sleeps: u64,
}

impl Cost {
    fn plus(self, other: Self) -> Self {
        Self {
            work: self.work + other.work,
            wall: self.wall + other.wall,
            processor: self.processor + other.processor,
            sleeps: self.sleeps + other.sleeps,
        }
    }

    /// Compares with a wait that spins.
    #[track_caller]
    fn assert_within(self, processor: f64, wall: f64) {
        let [processor, wall] = [processor, wall].map(|share| (share * self.work as f64) as u64);
        assert!(self.processor <= processor && self.wall <= wall, "{self:?}");
    }
}

struct Machine {
    mode: Mode,
    lateness: u64,
    experience: Experience,
    point: u64,
}

impl Machine {
    fn new(mode: Mode, lateness: u64) -> Self {
        Self { mode, lateness, experience: Experience::NONE, point: 0 }
    }

    fn usual() -> Self {
        Self::new(Mode::Auto, USUAL_LATENESS)
    }

    /// Waits for `commands` that take `length` in all.
    fn wait(&mut self, commands: u64, length: u64) -> Cost {
        self.point += commands;
        let (work, end) = (Work { lane: 1, point: self.point }, Duration::from_micros(length));
        let (mut policy, mut now) = (self.experience.begin(self.mode, work), FIRST_TIMEOUT.min(end));
        let (mut spun, mut sleeps) = (now, 0);
        while now < end {
            match policy.next(now) {
                Pause::Spin(timeout) => {
                    let slice = timeout.min(end - now);
                    (now, spun) = (now + slice, spun + slice);
                }
                Pause::Sleep(asked) => {
                    let took = asked + Duration::from_micros(self.lateness);
                    policy.note_sleep(asked, took);
                    (now, sleeps) = (now + took, sleeps + 1);
                }
            }
        }
        if end > FIRST_TIMEOUT {
            self.experience.end(work, &policy, now);
        }
        let processor = spun.as_micros() as u64 + sleeps * SLEEP_COST;
        Cost { work: length, wall: now.as_micros() as u64, processor, sleeps }
    }

    /// Waits for one command of each length.
    fn run(&mut self, lengths: &[u64]) -> Cost {
        lengths.iter().map(|&length| self.wait(1, length)).fold(Cost::default(), Cost::plus)
    }
}

#[track_caller]
fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]));
    let outcome = runner.run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn short_waits_never_sleep() {
    for_all(50, (vec(1..300u64, 100), 0..2000u64), |(lengths, lateness)| {
        let cost = Machine::new(Mode::Auto, lateness).run(&lengths);
        assert_eq!((cost.sleeps, cost.wall), (0, cost.work));
    });
}

#[test]
fn a_wait_that_repeats_sleeps_and_ends_exactly_on_time() {
    for_all(100, (4000..100_000u64, 0..120u64), |(length, lateness)| {
        let mut machine = Machine::new(Mode::Auto, lateness);
        machine.run(&[length; 10]);
        machine.run(&[length; 10]).assert_within(0.1, 1.0);
    });
}

#[test]
fn it_does_so_too_where_sleeps_are_very_late() {
    for_all(100, (300..50_000u64, 120..3000u64), |(length, lateness)| {
        let mut machine = Machine::new(Mode::Auto, lateness);
        machine.run(&[length; 40]);
        let processor = if length > 20 * lateness { 0.25 } else { 1.0 };
        // Now and then a wait sleeps, to find out whether sleeps are still late.
        let wall = 1.01 + (2 * lateness) as f64 / (100 * length) as f64;
        machine.run(&[length; 100]).assert_within(processor, wall);
    });
}

#[test]
fn waits_that_vary_a_little_sleep_and_end_on_time() {
    for_all(20, vec(4850..5150u64, 200), |lengths| Machine::usual().run(&lengths).assert_within(0.15, 1.01));
}

#[test]
fn waits_of_random_lengths_end_nearly_on_time() {
    let any = 500..10_000u64;
    let one_of_few = prop::sample::select(&[500u64, 1000, 2000, 5000, 10_000][..]);
    for lengths in [any.boxed(), one_of_few.boxed()] {
        for_all(10, vec(lengths, 500), |lengths| Machine::usual().run(&lengths).assert_within(0.36, 1.02));
    }
}

#[test]
fn waits_of_about_a_millisecond_that_vary_end_on_time() {
    for_all(20, vec(650..950u64, 200), |lengths| Machine::usual().run(&lengths).assert_within(1.0, 1.01));
}

#[test]
fn a_first_wait_of_a_second_hardly_uses_the_processor() {
    Machine::usual().run(&[1_000_000]).assert_within(0.012, 1.007);
}

#[test]
fn steps_that_become_ten_times_shorter_or_longer_recover_within_three() {
    for_all(100, (4000..20_000u64, any::<bool>()), |(short, becomes_longer)| {
        let (before, after) = if becomes_longer { (short, 10 * short) } else { (10 * short, short) };
        let mut machine = Machine::usual();
        machine.run(&[before; 30]);
        machine.run(&[after]).assert_within(0.3, 2.0);
        machine.run(&[after; 2]).assert_within(0.3, 1.025);
        machine.run(&[after; 10]).assert_within(0.15, 1.003);
    });
}

#[test]
fn steps_that_become_short_spin_from_the_second_on() {
    let mut machine = Machine::usual();
    machine.run(&[2000; 30]);
    assert!(machine.run(&[200]).wall <= 400);
    assert_eq!(machine.run(&[200; 30]).sleeps, 0);
}

#[test]
fn each_wait_of_a_step_ends_on_time() {
    let wait = (1..4u64, prop::sample::select(&[10u64, 100, 1000, 3000, 20_000][..]));
    for_all(200, vec(wait, 0..8), |mut step| {
        step.push((1, 30_000));
        let mut machine = Machine::usual();
        let mut run = |steps| {
            let waits = step.iter().cycle().take(steps * step.len());
            waits.map(|&(commands, length)| machine.wait(commands, length)).fold(Cost::default(), Cost::plus)
        };
        run(30);
        run(5).assert_within(0.1, 1.001);
    });
}

#[test]
fn the_number_of_commands_tells_waits_apart_in_any_order() {
    for_all(20, vec(prop::sample::select(&[1u64, 10, 400, 401][..]), 200), |counts| {
        let mut machine = Machine::usual();
        let costs: Vec<_> = counts.iter().map(|&commands| machine.wait(commands, 100 * commands)).collect();
        costs[100..].iter().copied().fold(Cost::default(), Cost::plus).assert_within(0.05, 1.002);
    });
}

#[test]
fn no_history_makes_a_wait_end_very_late() {
    let length = (0..21u32, 1000..2000u64).prop_map(|(power, part)| (part << power) / 1000);
    for_all(50, vec((length, 1..12usize), 10), |runs| {
        let mut machine = Machine::usual();
        for length in runs.into_iter().flat_map(|(length, times)| std::iter::repeat_n(length, times)) {
            let late = machine.run(&[length]).wall - length;
            assert!(late <= length.clamp(330, LONGEST_GAP.as_micros() as u64) + 10, "{late} after {length}");
        }
    });
}

#[test]
fn the_other_modes_only_spin_or_only_sleep() {
    for_all(20, vec(21..20_000u64, 20), |lengths| {
        assert_eq!(Machine::new(Mode::Spin, USUAL_LATENESS).run(&lengths).sleeps, 0);
        let cost = Machine::new(Mode::Sleep, USUAL_LATENESS).run(&lengths);
        assert_eq!(cost.processor, 20 * FIRST_TIMEOUT.as_micros() as u64 + cost.sleeps * SLEEP_COST);
        cost.assert_within(0.25, 1.1);
    });
}
