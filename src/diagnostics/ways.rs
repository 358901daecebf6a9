//! The way by which each command reached the driver, and what kept those that went alone out of a list.
//!
//! A *burst* is the commands between two waits. If one of them cannot be held, it can leave too few on each side to
//! pay for a list. The engine calls those short, but the cause is that one command. So a burst is judged once it has ended.

use std::cmp::Reverse;
use std::mem;

use level_zero::{Command, Operation};
use queue::{Obstacles, Way};
use rustc_hash::FxHashMap;

use super::reasons::{self, OF_THE_COMMAND};

/// A shorter burst would go alone whatever its commands were.
const LONG_BURST: u64 = 8;
/// A larger copy to or from the host goes alone even if it is of USM.
const SMALL_COPY: usize = 64 << 10;

/// Replaying fewer launches could not save a millisecond.
const FEWEST_WORTH_A_REMEDY: u64 = 100;

const RECORDED: &str = "it was recorded into a new list";
const NEIGHBOUR: &str = "another command cut its run short";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    /// With its number among the kernels.
    Kernel(usize),
    SmallCopy,
    Operation(&'static str),
}

impl Subject {
    /// None for a barrier, which is no work.
    pub fn of(command: Command<'_>) -> Option<Self> {
        Some(match command {
            Command::Launch(launch) => Self::Kernel(super::kernels::number(launch.kernel)),
            Command::Operation(Operation::Barrier) => return None,
            Command::Operation(Operation::Copy { size: ..=SMALL_COPY, .. }) => Self::SmallCopy,
            Command::Operation(Operation::Execute(_)) => Self::Operation("graph"),
            Command::Operation(operation) => Self::Operation(super::name::operation_name(operation)),
        })
    }
}

/// Commands of one kind that ended runs, for the same reasons.
pub struct Ender {
    pub subject: Subject,
    pub obstacles: Obstacles,
    pub count: u64,
}

#[derive(Clone, Default)]
struct Burst {
    commands: u64,
    short_launches: u64,
    enders: FxHashMap<(Subject, Obstacles), u64>,
}

/// The counts are of launches.
#[derive(Clone, Default)]
pub struct Ways {
    pub unchanged: u64,
    pub patched: u64,
    pub recorded: u64,
    alone: FxHashMap<Obstacles, u64>,
    /// Those that went alone only because another command cut their run short.
    neighbours: u64,
    enders: FxHashMap<(Subject, Obstacles), u64>,
    burst: Burst,
}

impl Ways {
    pub fn sent_list(&mut self, way: Way, launches: u64) {
        self.burst.commands += launches;
        *match way {
            Way::Replayed => &mut self.unchanged,
            Way::Patched => &mut self.patched,
            Way::Recorded => &mut self.recorded,
        } += launches;
    }

    pub fn sent_alone(&mut self, subject: Subject, mut obstacles: Obstacles) {
        if obstacles.contains(Obstacles::EDGE) {
            self.end_burst();
        }
        self.burst.commands += 1;
        if obstacles.intersects(OF_THE_COMMAND) {
            // It would have gone alone wherever it stood, and whatever the planner thought.
            obstacles -= Obstacles::EDGE | Obstacles::SHORT | Obstacles::LEARNING | Obstacles::NO_GAIN;
            *self.burst.enders.entry((subject, obstacles)).or_default() += 1;
        }
        match subject {
            Subject::Kernel(_) if obstacles == Obstacles::SHORT => self.burst.short_launches += 1,
            Subject::Kernel(_) => *self.alone.entry(obstacles).or_default() += 1,
            _ => {}
        }
    }

    pub fn end_burst(&mut self) {
        let Burst { commands, short_launches, enders } = mem::take(&mut self.burst);
        if commands >= LONG_BURST && !enders.is_empty() {
            self.neighbours += short_launches;
            enders.into_iter().for_each(|(kind, count)| *self.enders.entry(kind).or_default() += count);
        } else if short_launches > 0 {
            *self.alone.entry(Obstacles::SHORT).or_default() += short_launches;
        }
    }

    pub fn replayed(&self) -> u64 {
        self.unchanged + self.patched
    }

    /// The launches that went alone, by the reason, with the most first. Each has one reason, which names all of its obstacles.
    pub fn alone(&self) -> Vec<(String, u64)> {
        let reasons = self.alone.iter().map(|(&obstacles, &count)| (reasons::describe(obstacles), count));
        let mut reasons = Vec::from_iter(reasons.chain([(NEIGHBOUR.into(), self.neighbours)]));
        reasons.retain(|&(_, count)| count > 0);
        reasons.sort_by_key(|(reason, count)| (Reverse(*count), reason.clone()));
        reasons
    }

    pub fn not_replayed(&self) -> impl Iterator<Item = (String, u64)> {
        self.alone().into_iter().chain((self.recorded > 0).then(|| (RECORDED.into(), self.recorded)))
    }

    /// With the most frequent first.
    pub fn enders(&self) -> Vec<Ender> {
        let ender = |(&(subject, obstacles), &count)| Ender { subject, obstacles, count };
        let mut enders = Vec::from_iter(self.enders.iter().map(ender));
        enders.sort_by_key(|ender| (Reverse(ender.count), ender.subject));
        enders
    }

    /// What the user can do about the obstacles that cost at least a tenth of the launches.
    ///
    /// The SYCL runtime makes the copies of a program that `has_buffers`, which cannot choose their memory.
    pub fn remedies(&self, has_buffers: bool) -> Vec<&'static str> {
        let launches = self.replayed() + self.not_replayed().map(|(_, count)| count).sum::<u64>();
        let matters = |count: u64| 10 * count >= launches && count >= FEWEST_WORTH_A_REMEDY;
        let of_launches =
            self.alone.iter().filter(|&(_, &count)| matters(count)).map(|(&obstacles, _)| (obstacles, false));
        let of_enders = self.enders.keys().filter(|_| matters(self.neighbours));
        let of_enders =
            of_enders.map(|&(subject, obstacles)| (obstacles, subject == Subject::SmallCopy && !has_buffers));
        let all =
            of_launches.chain(of_enders).flat_map(|(obstacles, is_own)| reasons::remedies(obstacles, is_own));
        let mut remedies = Vec::from_iter(all);
        remedies.sort_unstable();
        remedies.dedup();
        remedies
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 200 launches in bursts of that many, with a small copy of pageable memory after every second one.
    fn burst(launches: usize) -> Ways {
        let mut ways = Ways::default();
        for _ in 0..200 / launches {
            for _ in 0..launches / 2 {
                (0..2).for_each(|_| ways.sent_alone(Subject::Kernel(0), Obstacles::SHORT));
                ways.sent_alone(Subject::SmallCopy, Obstacles::PAGEABLE_COPY | Obstacles::SHORT);
            }
            ways.end_burst();
        }
        ways
    }

    #[test]
    fn a_copy_is_blamed_for_its_neighbours_only_in_a_burst_that_could_have_been_held() {
        let (long, short) = (burst(20), burst(2));
        assert_eq!((long.alone(), long.enders()[0].count), (vec![(NEIGHBOUR.into(), 200)], 100));
        assert!(long.remedies(false)[0].contains("malloc_host") && long.remedies(true).is_empty());
        assert!(
            short.enders().is_empty() && short.remedies(false) == ["submit more commands before each wait"]
        );
    }
}
