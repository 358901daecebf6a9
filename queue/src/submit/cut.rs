//! Where segments end.
//!
//! A recording is of use only if the program's commands fall into the same segments again. So cuts follow from the
//! kernels and from the program's waits, and not from the clock: a step that is interrupted is cut as it always was.
//!
//! It works like content-defined chunking. Each command has a score, the hash of the last few kernels, and the lowest score
//! so far is the *anchor*. In a loop it comes once in each round. A segment ends at the last anchor that it can reach, or
//! else when it is full, so a loop is always cut at the same places in its body.

/// A list costs the host about as much as one direct launch, so longer ones would save under 1% more.
pub(super) const LONGEST: usize = 128;
/// The limit for a program that is slow to make its commands.
const SHORTEST_LIMIT: usize = 8;
/// The first segment after a wait is short, since the device has nothing to do meanwhile.
const FIRST: usize = 24;
/// Later ones may have this many commands for each that came before them.
const GROWTH: usize = 4;

/// An anchor that has not come again within this many commands was not part of a loop. The next has twice as long.
const FIRST_ANCHOR_LIFE: usize = 256;
const LONGEST_ANCHOR_LIFE: usize = 1 << 14;

pub(super) struct Cutter {
    limit: usize,
    /// The most commands that the current segment should have.
    room: usize,
    /// The commands since the last cut, since the anchor last came, and since the program's last wait.
    length: usize,
    since_anchor: usize,
    since_wait: usize,
    recent_kernels: u64,
    anchor: u64,
    anchor_life: usize,
    is_batching: bool,
}

impl Cutter {
    /// The segments of a batched queue are all as long as they can be.
    pub fn new(is_batching: bool) -> Self {
        Self {
            limit: LONGEST,
            room: 0,
            length: 0,
            since_anchor: 0,
            since_wait: 0,
            recent_kernels: 0,
            anchor: u64::MAX,
            anchor_life: FIRST_ANCHOR_LIFE,
            is_batching,
        }
    }

    #[inline]
    pub fn note_wait(&mut self) {
        *self = Self { limit: self.limit, ..Self::new(self.is_batching) };
    }

    /// Notes that the program has ended the segment, with a command that cannot be held or by asking for one that is.
    #[inline]
    pub fn note_end(&mut self) {
        self.length = 0;
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Takes the [hash](super::key::Code::hash) of the next command that is held, and says whether a segment ends before it.
    #[inline]
    pub fn cuts_before(&mut self, hash: u64, can_cut: bool) -> bool {
        self.recent_kernels = (self.recent_kernels << 16).wrapping_add(hash);
        let score = self.recent_kernels;
        let mut next_chance = self.length + 1;
        if can_cut && !self.is_batching && (score <= self.anchor || self.since_anchor > self.anchor_life) {
            if score == self.anchor {
                next_chance = self.length + self.since_anchor;
            } else if score > self.anchor {
                self.anchor_life = LONGEST_ANCHOR_LIFE.min(2 * self.anchor_life);
            }
            (self.anchor, self.since_anchor) = (score, 0);
        }
        let cuts = can_cut && self.length > 0 && next_chance > self.room;
        if cuts || self.length == 0 {
            let grown = (GROWTH * self.since_wait).max(FIRST).min(self.limit);
            (self.length, self.room) = (0, if self.is_batching { LONGEST } else { grown });
        }
        self.length += 1;
        self.since_anchor += 1;
        self.since_wait += 1;
        cuts
    }
}

/// Finds the longest segments that the program fills before the alarm rings. Each change of that limit makes the
/// recordings useless, so it takes several segments in a row, and more each time that it turns back.
pub(super) struct Pace {
    limit: usize,
    /// How long a segment can be held.
    period: u64,
    /// The limit that recent segments have asked for, and how many have.
    proposal: (usize, u32),
    patience: u32,
    has_shrunk_last: bool,
}

const FIRST_PATIENCE: u32 = 4;
const MAX_PATIENCE: u32 = 1024;

impl Pace {
    pub fn new(period: u64) -> Self {
        // The first segment is believed at once.
        Self { limit: LONGEST, period, proposal: (LONGEST, 0), patience: 1, has_shrunk_last: true }
    }

    /// Notes that the program took `nanoseconds` to make `commands`, and gives the limit.
    pub fn note_segment(&mut self, commands: usize, nanoseconds: u64) -> usize {
        let fitting = |percent: u64| {
            let count = (self.period * percent / 100).saturating_mul(commands as u64) / nanoseconds.max(1);
            1 << (count as usize).clamp(SHORTEST_LIMIT, LONGEST).ilog2()
        };
        // Between the two shares, a limit stays whether it is the higher or the lower one.
        let wanted = self.limit.clamp(fitting(70), fitting(95));
        let (proposed, votes) = self.proposal;
        self.proposal = match wanted.cmp(&self.limit) {
            std::cmp::Ordering::Equal => (wanted, 0),
            // A pause makes a segment look slow, so the fastest one counts.
            direction if direction == proposed.cmp(&self.limit) => (wanted.max(proposed), votes + 1),
            _ => (wanted, 1),
        };
        if self.proposal.1 >= self.patience {
            let shrinks = wanted < self.limit;
            if self.patience > 1 && shrinks != std::mem::replace(&mut self.has_shrunk_last, shrinks) {
                self.patience = MAX_PATIENCE.min(2 * self.patience);
            }
            (self.limit, self.proposal.1) = (self.proposal.0, 0);
        }
        self.patience = self.patience.max(FIRST_PATIENCE);
        self.limit
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::super::key::mix;
    use super::super::seeded;
    use super::*;

    fn segments(cutter: &mut Cutter, kernels: impl IntoIterator<Item = u64>) -> Vec<Vec<u64>> {
        let mut segments = vec![Vec::new()];
        for kernel in kernels {
            if cutter.cuts_before(mix(0, kernel + 1), true) {
                segments.push(Vec::new());
            }
            segments.last_mut().unwrap().push(kernel);
        }
        segments
    }

    #[test]
    fn a_step_is_cut_the_same_way_whatever_came_before_its_wait() {
        let kernels = || prop::collection::vec(0..20u64, 0..600);
        let outcome = seeded().run(&(kernels(), kernels()), |(before, step)| {
            let mut cutter = Cutter::new(false);
            let first = segments(&mut cutter, step.clone());
            segments(&mut cutter, before);
            cutter.note_wait();
            prop_assert_eq!(&segments(&mut cutter, step), &first);
            prop_assert!(first[0].len() <= FIRST && first.iter().all(|segment| segment.len() <= LONGEST));
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn a_loop_with_no_wait_falls_into_a_few_different_segments() {
        let outcome = seeded().run(&prop::collection::vec(0..20u64, 1..400), |body| {
            let all = segments(&mut Cutter::new(false), body.iter().copied().cycle().take(20_000));
            let later: BTreeSet<_> = all[all.len() / 2..all.len() - 1].iter().collect();
            prop_assert!(later.len() <= 3 + 2 * body.len() / LONGEST, "{}", later.len());
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn nothing_is_cut_where_it_must_not_be() {
        let mut cutter = Cutter::new(false);
        assert!((0..1000).all(|kernel| !cutter.cuts_before(mix(0, kernel), false)));
        assert!(cutter.cuts_before(u64::MAX, true));
    }

    #[test]
    fn the_limit_follows_the_program_and_not_its_pauses() {
        let mut pace = Pace::new(140_000);
        assert_eq!(pace.note_segment(20, 20 * 2_000), 64);
        for _ in 0..100 {
            assert_eq!([pace.note_segment(3, 140_000), pace.note_segment(50, 50 * 2_000)], [64; 2]);
        }
        assert_eq!([(); 4].map(|()| pace.note_segment(14, 140_000)), [64, 64, 64, 8]);
        assert_eq!([(); 4].map(|()| pace.note_segment(8, 8 * 500)), [8, 8, 8, 128]);
    }
}
