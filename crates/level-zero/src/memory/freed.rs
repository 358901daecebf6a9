//! The address ranges that were last given back to the driver.
//!
//! When Intel's driver changes a pointer argument of a recorded launch, it reads the allocation that the argument
//! pointed to before. The program may have freed that by then, so a mutation looks here first.

use std::collections::VecDeque;
use std::ops::Range;

use threading::{RwLock, rank};

use crate::Address;

/// A list that is not updated during this many frees is recorded again, which costs little beside them.
const CAPACITY: usize = 1024;

/// It is written before memory is freed, and stays locked for reading during a mutation. So no memory is freed
/// between a mutation's check and its driver call.
pub(crate) static FREED: RwLock<Freed, rank::FreedMemory> =
    RwLock::new(Freed { count: 0, latest: VecDeque::new() });

pub(crate) struct Freed {
    /// How many ranges the process has freed.
    pub count: usize,
    latest: VecDeque<Range<usize>>,
}

impl Freed {
    pub(super) fn add(&mut self, start: Address, size: usize) {
        if self.latest.len() == CAPACITY {
            self.latest.pop_front();
        }
        let start = start.pointer().addr();
        self.latest.push_back(start..start.saturating_add(size));
        self.count += 1;
    }

    /// Whether one of `addresses` was freed since the count was `since`. `None` if that is too long ago to tell.
    #[inline]
    pub fn has_any(&self, addresses: &[usize], since: usize) -> Option<bool> {
        let new = self.count - since;
        let mut ranges = self.latest.iter().rev().take(new);
        let found = ranges.any(|range| addresses.iter().any(|address| range.contains(address)));
        (found || new <= CAPACITY).then_some(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_later_frees_count_and_forgotten_ones_give_no_answer() {
        let mut freed = Freed { count: 0, latest: VecDeque::new() };
        // SAFETY: no command names these addresses.
        let at = |address| unsafe { Address::new(std::ptr::without_provenance(address)) };
        freed.add(at(100), 10);
        let answers = [(109, 0), (110, 0), (109, 1)].map(|(address, since)| freed.has_any(&[address], since));
        assert_eq!(answers, [Some(true), Some(false), Some(false)]);
        (0..CAPACITY).for_each(|_| freed.add(at(200), 10));
        assert_eq!([freed.has_any(&[109], 0), freed.has_any(&[109], 1)], [None, Some(false)]);
    }
}
