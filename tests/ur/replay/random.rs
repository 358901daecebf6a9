//! Random programs that repeat a step with values that change, and then leave it in every way. The host computes what each
//! must give, and on Intel's driver the GPU must get the kernels that it gets from Intel's adapter.

mod program;
mod run;

use self::program::program;
use self::run::{KERNELS, Run};
use super::*;
use crate::random_programs::seeded_runner;

fn check_programs(t: &Fixture, count: usize) {
    // Each native kernel has a buffer of its own to print into, whose address would differ between adapters.
    let source = if t.has_data() { KERNELS.into() } else { format!("#define printf(text)\n{KERNELS}") };
    let (built, mapped) = (t.program(&source), Virtual::new(t));
    let has_alarm = t.setup.adapter == Adapter::Zeal
        && std::env::var("ZEAL_HOLD_US").ok().is_none_or(|it| it != NO_ALARM);
    let outcome = seeded_runner(t, count)
        .run(&program(), |program| Run::new(t, &built, &mapped, &program, has_alarm).run());
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn programs_that_repeat_and_then_deviate_get_what_they_asked_for() {
    // On a profile that cannot patch most are recorded, and only about 5% replayed.
    patient().env(UNPOOLED, "1").shuffled(16).replays(1, |t| check_programs(t, rounds(200).max(15)));
}

#[test]
fn the_same_holds_while_the_alarm_rings() {
    for test in [by_default().env("ZEAL_HOLD_US", "2000"), by_default()] {
        test.env(UNPOOLED, "1").at_full_speed().unshuffled().holds(|t| check_programs(t, rounds(60).max(20)));
    }
}

#[test]
fn the_gpu_gets_the_kernels_that_intels_adapter_gives_it() {
    for test in [patient(), by_default().env("ZEAL_HOLD_US", "1000"), patient().without_ring()] {
        let agreement = test.same_dispatches(|t| check_programs(t, rounds(200).max(25)));
        assert!(agreement.is_none_or(|agreement| agreement.kernels > 2000));
    }
}
