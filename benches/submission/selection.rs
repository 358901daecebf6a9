//! What the command line asks to be measured.

use clap::Args;
use test_support::Release;

use crate::contender::Contender;
use crate::figure::Run;

/// Whatever is not named here is what `make bench` measures.
#[derive(Args)]
pub struct Selection {
    /// Only these rows. A name may end in `*`.
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// These contenders. Times are compared with those of `v2`.
    #[arg(long, value_delimiter = ',')]
    pub with: Vec<Contender>,
    /// These releases, in place of 2025.3 and 2026.2 for a program's instructions and 2026.2 for the rest.
    #[arg(long, value_delimiter = ',', value_parser = release)]
    release: Vec<Release>,
    /// How long kernels take in `steps` and `first-steps`, in microseconds.
    #[arg(long, value_delimiter = ',', default_value = "1,2,5,10,30,200")]
    pub kernel_us: Vec<u32>,
    /// The launches in such a step, in place of 1, 4, 12 and 400.
    #[arg(long, value_delimiter = ',')]
    pub launches: Vec<u32>,
    /// How long a stall takes there, in place of 2, 0 and 8 microseconds.
    #[arg(long, value_delimiter = ',')]
    pub stall_us: Vec<u32>,
    /// The fewest steps over which `replayed` takes its share. llama.cpp changes some of its launches at the 256th.
    #[arg(long, default_value_t = 300)]
    pub steps: u32,
    /// How many sets of processes take their turns for a time, one set after another.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    pub sets: u32,
}

pub const NEWEST: Release = Release::V2026_2;
/// The oldest release that zeal serves, and the newest.
pub const RELEASES: [Release; 2] = [Release::V2025_3, NEWEST];

impl Selection {
    /// What was asked for, or else what is usual.
    pub fn or<'a, T>(asked: &'a [T], usual: &'a [T]) -> &'a [T] {
        if asked.is_empty() { usual } else { asked }
    }

    /// Those of `all` that are wanted.
    pub fn names(&self, all: &[&'static str]) -> Vec<&'static str> {
        let matches = |name: &str, wanted: &str| {
            wanted.strip_suffix('*').map_or(wanted == name, |start| name.starts_with(start))
        };
        let is_wanted =
            |name: &&str| self.only.is_empty() || self.only.iter().any(|wanted| matches(name, wanted));
        all.iter().copied().filter(is_wanted).collect()
    }

    pub fn releases<'a>(&'a self, usual: &'a [Release]) -> &'a [Release] {
        Self::or(&self.release, usual)
    }

    /// A run for each contender that is wanted. Raw Level Zero takes part only where it is usual.
    pub fn runs(&self, release: Release, usual: &[Contender]) -> Vec<Run> {
        let wanted = Self::or(&self.with, usual).iter();
        let possible = wanted.filter(|&&contender| contender != Contender::Raw || usual.contains(&contender));
        possible.map(|&contender| Run { release, contender }).collect()
    }
}

fn release(name: &str) -> Result<Release, String> {
    let known = || Release::ALL.iter().copied();
    known().find(|release| release.name() == name).ok_or_else(|| {
        format!("expected one of {}", known().map(Release::name).collect::<Vec<_>>().join(", "))
    })
}
