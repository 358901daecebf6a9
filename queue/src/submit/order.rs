//! Whether a command depends on all work that the device has been given.
//!
//! The lanes of a device can share one hardware ring. Launches of different lanes overlap there, but a recorded list
//! begins and ends with a stall, which waits for everything before it. So a list may begin or end only before a command
//! that would have waited for everything anyway. Anywhere else the stall would lengthen the device's work, and would
//! never end behind a kernel that waits for a later one.
//!
//! Every command so far is complete, or is a *tail*, or comes before one by its lane's order or by a wait. So it is
//! enough to keep the tails.
//!
//! A list also makes all of its commands wait for what its first one does. So while a *gate* is pending, a command that may
//! wait for the program, no list takes a command that can overlap. The program may be waiting for that very command.

use std::collections::BTreeMap;

/// What is known of a lane without asking the driver.
pub(super) trait Progress: Clone {
    fn id(&self) -> u64;
    fn is_complete(&self, point: u64) -> bool;
}

/// How a command stands to the work before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Position {
    /// All of that is known to be complete.
    Idle,
    /// It follows all of that.
    After,
    /// It can overlap with some of that.
    Beside,
}

struct Tail<L> {
    lane: L,
    point: u64,
    /// The number of commands that the device had been given by then.
    number: u64,
}

pub(super) struct Order<L> {
    /// The last command. In a program with one queue it is the only tail.
    last: Option<Tail<L>>,
    /// By the id of their lane. The last lane may have an earlier command here, which changes no answer.
    others: BTreeMap<u64, Tail<L>>,
    /// The last gate of each lane.
    gates: Vec<(L, u64)>,
    commands: u64,
}

/// The id of a lane and a point on it.
pub(super) type Wait = (u64, u64);

impl<L: Progress> Tail<L> {
    #[inline]
    fn is_complete(&self) -> bool {
        self.lane.is_complete(self.point)
    }

    #[inline]
    fn comes_before(&self, lane: &L, mut waits: impl Iterator<Item = Wait>) -> bool {
        self.lane.id() == lane.id() || waits.any(|(id, point)| id == self.lane.id() && point >= self.point)
    }
}

impl<L: Progress> Order<L> {
    pub fn new() -> Self {
        Self { last: None, others: BTreeMap::new(), gates: Vec::new(), commands: 0 }
    }

    /// The position of a command on `lane` that has `waits`.
    #[inline]
    pub fn position(&mut self, lane: &L, waits: impl Iterator<Item = Wait> + Clone) -> Position {
        let by_last = match &self.last {
            Some(tail) if !tail.is_complete() && tail.comes_before(lane, waits.clone()) => Position::After,
            Some(tail) if !tail.is_complete() => return Position::Beside,
            _ => Position::Idle,
        };
        if self.others.is_empty() {
            by_last
        } else {
            self.position_among_others(lane, waits).unwrap_or(by_last)
        }
    }

    /// `None` if they are all complete.
    #[inline(never)]
    fn position_among_others(
        &mut self,
        lane: &L,
        waits: impl Iterator<Item = Wait> + Clone,
    ) -> Option<Position> {
        while self.others.first_key_value()?.1.is_complete() {
            self.others.pop_first();
        }
        let follows = |tail: &Tail<L>| tail.comes_before(lane, waits.clone()) || tail.is_complete();
        Some(if self.others.values().all(follows) { Position::After } else { Position::Beside })
    }

    /// Adds a command whose [`position`](Self::position) has just been found.
    #[inline(always)]
    pub fn add(&mut self, lane: &L, point: u64, position: Position, waits: impl Iterator<Item = Wait>) {
        self.commands += 1;
        match &mut self.last {
            Some(last) if last.lane.id() == lane.id() => (last.point, last.number) = (point, self.commands),
            _ => self.change_lane(Tail { lane: lane.clone(), point, number: self.commands }, position),
        }
        if !self.others.is_empty() && (position != Position::Beside || waits.size_hint().1 != Some(0)) {
            self.drop_followed(position, waits);
        }
    }

    /// Adds a command if it is on the lane of the last one, and says whether it is. Its waits are not looked at, which can only
    /// leave more tails.
    #[inline]
    pub fn extend(&mut self, lane: &L, point: u64) -> bool {
        self.last.as_mut().filter(|last| last.lane.id() == lane.id()).map(|last| last.point = point).is_some()
    }

    #[inline(never)]
    fn change_lane(&mut self, last: Tail<L>, position: Position) {
        if let Some(previous) = self.last.replace(last).filter(|_| position == Position::Beside) {
            self.others.insert(previous.lane.id(), previous);
        }
    }

    /// Drops the tails that the last command follows.
    #[inline(never)]
    fn drop_followed(&mut self, position: Position, waits: impl Iterator<Item = Wait>) {
        if position != Position::Beside {
            self.others.clear();
        }
        for (id, point) in waits {
            if self.others.get(&id).is_some_and(|tail| tail.point <= point) {
                self.others.remove(&id);
            }
        }
    }

    /// Makes the last point of each lane a tail again, since a command that followed some of them has failed. Another
    /// thread may have added a later point already, which stays.
    pub fn restore(&mut self, lanes: impl Iterator<Item = (L, u64)>) {
        let number = self.commands;
        let known = lanes.map(|(lane, point)| Tail { lane, point, number });
        for tail in self.last.take().into_iter().chain(known) {
            if self.others.get(&tail.lane.id()).is_none_or(|other| other.point < tail.point) {
                self.others.insert(tail.lane.id(), tail);
            }
        }
    }

    /// Every `interval` commands, lets `has_run` ask about tails that are at least that old, until one has not. A program
    /// need never wait for the queue on which it once uploaded its data.
    pub fn poll_old_tails(&mut self, interval: u64, has_run: impl Fn(&L, u64) -> bool) {
        while self.commands.is_multiple_of(interval)
            && let Some(first) = self.others.first_entry()
            && first.get().number + interval <= self.commands
            && has_run(&first.get().lane, first.get().point)
        {
            first.remove();
        }
    }

    pub fn add_gate(&mut self, lane: &L, point: u64) {
        self.gates.retain(|(other, point)| other.id() != lane.id() && !other.is_complete(*point));
        self.gates.push((lane.clone(), point));
    }

    #[inline]
    pub fn has_pending_gate(&self) -> bool {
        self.gates.iter().any(|(lane, point)| !lane.is_complete(*point))
    }

    /// The lane of the last command.
    pub fn last_lane(&self) -> Option<&L> {
        self.last.as_ref().map(|tail| &tail.lane)
    }

    /// Forgets a lane whose work has run.
    pub fn remove(&mut self, lane: &L) {
        self.last.take_if(|tail| tail.lane.id() == lane.id());
        self.others.remove(&lane.id());
    }

    /// The same for a lane that takes no more commands.
    pub fn close(&mut self, lane: &L) {
        self.remove(lane);
        self.gates.retain(|(other, _)| other.id() != lane.id());
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::super::seeded;
    use super::*;

    #[derive(Clone)]
    struct Lane<'a>(u64, &'a Cell<u64>);

    impl Progress for Lane<'_> {
        fn id(&self) -> u64 {
            self.0
        }

        fn is_complete(&self, point: u64) -> bool {
            point <= self.1.get()
        }
    }

    /// The model keeps, for each command, the last point of every lane that comes before it.
    #[test]
    fn a_command_is_after_all_work_exactly_if_it_depends_on_each_lanes_last() {
        let command =
            (0..3usize, prop::collection::vec((0..3usize, 0..3u64), 0..3), prop::bool::weighted(0.1));
        let outcome = seeded().run(&prop::collection::vec(command, 1..40), |program| {
            let complete: [Cell<u64>; 3] = Default::default();
            let (mut order, mut clocks) = (Order::new(), [(); 3].map(|()| vec![[0u64; 3]]));
            for (index, waits, finishes) in program {
                let last = clocks.each_ref().map(|lane| lane.len() as u64 - 1);
                let waits: Vec<_> =
                    waits.iter().map(|&(on, back)| (on as u64, last[on].saturating_sub(back))).collect();
                let mut clock = clocks[index][last[index] as usize];
                for &(on, point) in &waits {
                    clock = std::array::from_fn(|lane| {
                        clock[lane].max(clocks[on as usize][point as usize][lane])
                    });
                }
                let expected = match () {
                    () if (0..3).all(|lane| complete[lane].get() == last[lane]) => Position::Idle,
                    () if (0..3).all(|lane| clock[lane].max(complete[lane].get()) == last[lane]) => {
                        Position::After
                    }
                    () => Position::Beside,
                };
                let lane = Lane(index as u64, &complete[index]);
                let position = order.position(&lane, waits.iter().copied());
                prop_assert_eq!(position, expected);
                clock[index] += 1;
                order.add(&lane, clock[index], position, waits.iter().copied());
                clocks[index].push(clock);
                if finishes {
                    (0..3).for_each(|lane| complete[lane].set(clock[lane].max(complete[lane].get())));
                }
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn a_failure_does_not_hide_a_command_that_another_thread_is_making() {
        let never = Cell::new(0);
        let (mut order, busy, failed) = (Order::new(), Lane(1, &never), Lane(2, &never));
        order.add(&busy, 5, Position::Idle, [].into_iter());
        order.add(&failed, 1, Position::Beside, [].into_iter());
        order.remove(&failed);
        order.restore([(busy, 4), (failed.clone(), 0)].into_iter());
        assert_eq!(order.position(&failed, [(1, 4)].into_iter()), Position::Beside);
        assert_eq!(order.position(&failed, [(1, 5)].into_iter()), Position::After);
    }

    #[test]
    fn a_queue_that_nobody_waits_for_stops_counting_once_it_is_seen_idle() {
        let never = Cell::new(0);
        let (mut order, upload, compute) = (Order::new(), Lane(1, &never), Lane(2, &never));
        order.add(&upload, 1, Position::Idle, [].into_iter());
        let beside = (1..100).take_while(|&point| {
            order.poll_old_tails(8, |lane, _| lane.0 == 1);
            let position = order.position(&compute, [].into_iter());
            order.add(&compute, point, position, [].into_iter());
            position == Position::Beside
        });
        assert_eq!(beside.count(), 15);
    }
}
