//! What the command line asks to be measured.

use clap::Args;
use test_support::Release;

use crate::contender::Contender;
use crate::report::{Figure, Quantity};

/// Whatever is not named here is what `make bench` measures.
#[derive(Args)]
pub struct Selection {
    /// Only these scenarios or patterns. A name may end in `*`.
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Only these contenders.
    #[arg(long, value_delimiter = ',')]
    pub with: Vec<Contender>,
    /// These releases, in place of 2025.3 and 2026.2 for instructions and 2026.2 for times.
    #[arg(long, value_delimiter = ',', value_parser = release)]
    release: Vec<Release>,
    /// How long kernels take in the `simulated` mode, in microseconds.
    #[arg(long, value_delimiter = ',', default_value = "1,5,20,200")]
    pub kernel_us: Vec<u32>,
    /// How many sets of processes take their turns for a time, one set after another.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub sets: u32,
}

/// One contender on one release.
#[derive(Clone, Copy)]
pub struct Run {
    pub release: Release,
    pub contender: Contender,
}

/// The oldest release that zeal serves, and the newest.
pub const RELEASES: [Release; 2] = [Release::V2025_3, Release::V2026_2];

impl Selection {
    /// Those of `all` that are named, or else of `usual`.
    pub fn names(&self, all: &[&'static str], usual: &[&'static str]) -> Vec<&'static str> {
        let matches = |name: &str, wanted: &str| {
            wanted.strip_suffix('*').map_or(wanted == name, |start| name.starts_with(start))
        };
        let is_chosen = |name: &&str| match self.only.is_empty() {
            true => usual.contains(name),
            false => self.only.iter().any(|wanted| matches(name, wanted)),
        };
        all.iter().copied().filter(is_chosen).collect()
    }

    pub fn releases<'a>(&'a self, usual: &'a [Release]) -> &'a [Release] {
        if self.release.is_empty() { usual } else { &self.release }
    }

    /// A run for each of the `possible` contenders that is wanted.
    pub fn runs(&self, release: Release, possible: &[Contender]) -> Vec<Run> {
        let wanted =
            possible.iter().filter(|contender| self.with.is_empty() || self.with.contains(contender));
        wanted.map(|&contender| Run { release, contender }).collect()
    }
}

impl Run {
    pub fn name(self, subject: &str) -> String {
        format!("{subject}-{}-{}", self.contender.name(), self.release.name())
    }

    pub fn figure(self, scenario: &'static str, quantity: Quantity, value: f64) -> Figure {
        Figure { scenario, release: self.release, contender: self.contender, quantity, value, ratio: None }
    }
}

fn release(name: &str) -> Result<Release, String> {
    let known = || Release::ALL.iter().copied();
    known().find(|release| release.name() == name).ok_or_else(|| {
        format!("expected one of {}", known().map(Release::name).collect::<Vec<_>>().join(", "))
    })
}
