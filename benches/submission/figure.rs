//! What a measurement gives.

use test_support::Release;

use crate::contender::Contender;
use crate::statistics::Ratio;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantity {
    /// Of all threads of a program, for a round in steady state.
    Instructions,
    /// Those of them that are spent inside the adapter's calls.
    BelowLoader,
    /// The instructions in one of the first steps.
    Learning {
        step: u32,
    },
    /// The percentage of launches.
    Replayed,
    /// Nanoseconds for a round.
    HostTime,
    /// Nanoseconds for a whole step, if kernels take this long.
    Step {
        kernel_us: u32,
    },
    /// Nanoseconds from the start of the first step to the end of whichever gives the worst ratio.
    FirstSteps {
        kernel_us: u32,
    },
    /// Nanoseconds for a step that mostly waits.
    Waiting {
        on_one_core: bool,
        clock: Clock,
    },
    /// Those of the adapter and both loaders: without the no-op device and the benchmark's loop.
    OwnInstructions,
    Calls,
    Nanoseconds,
    Kibibytes,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// Of all threads but the mock's.
    Processor,
    Wall,
}

/// One contender on one release.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub release: Release,
    pub contender: Contender,
}

pub struct Figure {
    pub scenario: String,
    pub run: Run,
    pub quantity: Quantity,
    pub value: f64,
    /// Only a time that was taken in turns with another has one.
    pub ratio: Option<Ratio>,
}

impl Run {
    pub fn name(self, subject: &str) -> String {
        format!("{subject}-{}-{}", self.contender.name(), self.release.name())
    }

    pub fn figure(self, scenario: &str, quantity: Quantity, value: f64) -> Figure {
        Figure { scenario: scenario.to_owned(), run: self, quantity, value, ratio: None }
    }
}

impl Quantity {
    /// Quantities with the same heading share a table.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Instructions => "Instructions for a round, with a device that keeps up",
            Self::BelowLoader => "Instructions of the adapter and the driver alone, for the same",
            Self::Learning { .. } => {
                "Instructions in each of the first steps, as a ratio to Intel's in that step"
            }
            Self::Replayed => "Launches replayed",
            Self::HostTime => "The host's time for a round in ns, with a device that keeps up",
            Self::Step { .. } => "A whole step, by the time of a kernel, with Intel's µs in brackets",
            Self::FirstSteps { .. } => {
                "The time from the first step on, at its worst, by the time of a kernel"
            }
            Self::Waiting { .. } => "Steps that mostly wait, with Intel's µs in brackets",
            Self::OwnInstructions => "Instructions of the adapter and the loaders for an operation",
            Self::Calls => "Driver calls for an operation",
            Self::Nanoseconds => "Criterion's time for an operation, in ns",
            Self::Kibibytes => "Memory, in KiB",
        }
    }

    /// The title of its column, in a table that has one for each quantity and not for each contender.
    pub fn column(self) -> Option<String> {
        match self {
            Self::Learning { step } => Some(step.to_string()),
            Self::Step { kernel_us } | Self::FirstSteps { kernel_us } => Some(format!("{kernel_us} µs")),
            Self::Waiting { on_one_core, clock } => Some(format!(
                "{} time, {}",
                if clock == Clock::Wall { "wall" } else { "CPU" },
                if on_one_core { "one core" } else { "all cores" }
            )),
            _ => None,
        }
    }

    /// Whether it is measured through the UR loader, and not in a whole program.
    pub fn is_of_ur(self) -> bool {
        self >= Self::OwnInstructions
    }

    pub fn format(self, value: f64) -> String {
        match self {
            Self::Calls if value < 100.0 => format!("{value:.2}"),
            Self::Replayed => format!("{value:.1}%"),
            Self::Step { .. } | Self::FirstSteps { .. } | Self::Waiting { .. } => grouped(value / 1e3),
            _ => grouped(value),
        }
    }
}

fn grouped(value: f64) -> String {
    let digits = format!("{value:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}
