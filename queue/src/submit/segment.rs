//! The commands that are being held.

use std::sync::Arc;

use event_pool::Event;
use level_zero::{Command, Kernel, Launch, Operation};

use super::cache::{Edge, Signal};
use super::entry::Entry;
use super::immediate::ImmediateList;
use super::key::{Code, Keys};

pub(super) struct Held {
    /// `None` for an operation.
    kernel: Option<Arc<Kernel>>,
    pub point: u64,
    pub signal: Option<Event>,
    /// Its index among the segment's lanes.
    pub lane: u16,
    /// Where its waits end among the segment's.
    waits_end: u32,
    /// The index of the command that it completes with: itself, unless it is a marker.
    pub completes_with: u16,
}

#[derive(Default)]
pub(super) struct Segment {
    pub commands: Vec<Held>,
    pub keys: Keys,
    pub lanes: Vec<Arc<ImmediateList>>,
    /// Each with the index of its command.
    operations: Vec<(usize, Operation)>,
    waits: Vec<Event>,
    /// The last command that follows all work before it.
    last_boundary: usize,
    /// The first command that does not, if it is no marker.
    first_overlap: Option<usize>,
}

#[inline(always)]
pub(super) fn code_of(entry: &Entry<'_>, kernel: Option<&Arc<Kernel>>) -> Code {
    match entry.command {
        Command::Launch(launch) => Code::of_kernel(kernel.unwrap_or(launch.kernel).id),
        Command::Operation(Operation::Fill { .. }) => Code::FILL,
        Command::Operation(Operation::Barrier) if entry.is_marker() => Code::MARKER,
        Command::Operation(Operation::Barrier) => Code::BARRIER,
        Command::Operation(_) => Code::COPY,
    }
}

impl Segment {
    #[inline]
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    #[inline]
    pub fn index_of(&self, lane: &Arc<ImmediateList>) -> Option<usize> {
        self.lanes.iter().position(|own| Arc::ptr_eq(own, lane))
    }

    /// How many commands, from the first on, a list may hold if nothing is known of what comes after the segment.
    pub fn last_boundary(&self) -> usize {
        self.last_boundary
    }

    /// `kernel` is the one that [the guard](super::guard::Guard::check) gave for a launch. A marker's lane has to have a
    /// command here already.
    #[inline(always)]
    pub fn push(
        &mut self,
        lane: &Arc<ImmediateList>,
        entry: &Entry<'_>,
        (code, kernel): (Code, Option<&Arc<Kernel>>),
        follows_all: bool,
    ) {
        let index = self.len();
        let lane = self.index_of(lane).unwrap_or_else(|| self.add_lane(lane, entry.point)) as u16;
        let kernel = match entry.command {
            Command::Launch(launch) => {
                let kernel = kernel.unwrap_or(launch.kernel);
                self.keys.push_launch(code, kernel.settings(), launch.geometry, launch.arguments);
                Some(kernel.clone())
            }
            Command::Operation(operation) => {
                self.keys.push_operation(code, operation);
                self.operations.push((index, operation.clone()));
                None
            }
        };
        let mut completes_with = index as u16;
        if code == Code::MARKER {
            completes_with = self.last_on(lane, index).expect("a marker follows a command of its lane");
        } else if follows_all {
            self.last_boundary = index;
        } else {
            self.first_overlap.get_or_insert(index);
        }
        if !entry.waits.events.is_empty() {
            self.waits.extend(entry.waits.events.iter().copied().cloned());
        }
        let (point, signal, waits_end) = (entry.point, entry.signal.cloned(), self.waits.len() as u32);
        self.commands.push(Held { kernel, point, signal, lane, waits_end, completes_with });
    }

    #[inline(never)]
    fn add_lane(&mut self, lane: &Arc<ImmediateList>, first_point: u64) -> usize {
        lane.timeline.hold_from(first_point);
        self.lanes.push(lane.clone());
        self.lanes.len() - 1
    }

    /// The command that the last one of `lane` before index `end` completes with.
    fn last_on(&self, lane: u16, end: usize) -> Option<u16> {
        self.commands[..end].iter().rfind(|held| held.lane == lane).map(|held| held.completes_with)
    }

    pub fn lane_of(&self, index: usize) -> &Arc<ImmediateList> {
        &self.lanes[usize::from(self.commands[index].lane)]
    }

    pub fn waits(&self, index: usize) -> &[Event] {
        let start = index.checked_sub(1).map_or(0, |previous| self.commands[previous].waits_end);
        &self.waits[start as usize..self.commands[index].waits_end as usize]
    }

    pub fn is_marker(&self, index: usize) -> bool {
        usize::from(self.commands[index].completes_with) != index
    }

    pub fn launches(&self, count: usize) -> u64 {
        self.commands[..count].iter().filter(|held| held.kernel.is_some()).count() as u64
    }

    /// Calls `use_it` with a command in the form that a list takes.
    #[inline]
    pub fn with_command<R>(&self, index: usize, use_it: impl FnOnce(Command<'_>) -> R) -> R {
        let run = self.keys.all();
        match &self.commands[index].kernel {
            Some(kernel) => run.arguments(index).with_table(|arguments| {
                let geometry = &run.keys[index].geometry;
                use_it(Command::Launch(&Launch { kernel, arguments, geometry, cooperative: false }))
            }),
            None => {
                let position = self.operations.partition_point(|&(other, _)| other < index);
                use_it(Command::Operation(&self.operations[position].1))
            }
        }
    }

    /// Finds what orders the first `count` commands among themselves. It finds nothing if each follows the one before it.
    /// A wait for an event from before the segment needs no edge, since the first command follows all of those.
    pub fn find_edges(&self, count: usize, edges: &mut Vec<Edge>) {
        edges.clear();
        if self.first_overlap.is_none_or(|first| first >= count) {
            return;
        }
        // A list with no edges would be taken to be in order, so the first command has one to itself.
        edges.push((0, 0));
        for index in (1..count).filter(|&index| !self.is_marker(index)) {
            let signalling = |event: &Event| {
                let lane = self.lanes.iter().position(|lane| event.is_on(&lane.timeline))? as u16;
                let is_covered = |held: &&Held| held.lane == lane && held.point <= event.point();
                self.commands[..index].iter().rfind(is_covered).map(|held| held.completes_with)
            };
            let waited_for = self.waits(index).iter().filter_map(signalling);
            let before = self.last_on(self.commands[index].lane, index).into_iter().chain(waited_for);
            edges.extend(before.map(|earlier| (index as u16, earlier)));
        }
    }

    /// Finds the events that a list of the first `count` commands has to signal: for its edges, for events that somebody
    /// else still has, and for the lanes that do not submit it.
    pub fn find_signals(
        &self,
        count: usize,
        edges: &[Edge],
        kept: &[usize],
        carrier: &Arc<ImmediateList>,
        signals: &mut Vec<Signal>,
    ) {
        signals.clear();
        signals.resize(count, Signal::None);
        let mut need = |index: u16, signal: Signal| {
            signals[usize::from(index)] = signal.max(signals[usize::from(index)])
        };
        edges.iter().skip(1).for_each(|&(_, earlier)| need(earlier, Signal::Plain));
        self.carried(count, carrier)
            .for_each(|(_, last)| need(self.commands[last].completes_with, Signal::Plain));
        // In a list that is in order, the list's own event stands for its last command.
        let last = (0..count).rfind(|&index| !self.is_marker(index)).filter(|_| edges.is_empty());
        for (held, event) in self.events(kept) {
            if event.is_timed() {
                need(held.completes_with, Signal::Timed);
            } else if Some(usize::from(held.completes_with)) != last {
                need(held.completes_with, Signal::Plain);
            }
        }
    }

    /// Finds those of the first `count` commands whose events anybody could still ask about.
    pub fn find_kept_events(&self, count: usize, kept: &mut Vec<usize>) {
        // The segment has a reference of its own, and one for each of its waits.
        let is_kept = |event: &Event| match event.reference_count() as usize - 1 {
            0 => false,
            others => others > self.waits_for(event, count),
        };
        kept.clear();
        for (index, held) in self.commands[..count].iter().enumerate() {
            if held.signal.as_ref().is_some_and(is_kept) {
                kept.push(index);
            }
        }
    }

    /// The commands at `indices`, with their events.
    pub fn events(&self, indices: &[usize]) -> impl Iterator<Item = (&Held, &Event)> {
        indices
            .iter()
            .filter_map(|&index| Some((&self.commands[index], self.commands[index].signal.as_ref()?)))
    }

    #[inline(never)]
    fn waits_for(&self, event: &Event, count: usize) -> usize {
        let waits = &self.waits[..self.commands[count - 1].waits_end as usize];
        waits.iter().filter(|wait| wait.as_raw() == event.as_raw()).count()
    }

    /// Each lane with the index of its last command among the first `count`.
    pub fn last_commands(&self, count: usize) -> impl Iterator<Item = (&Arc<ImmediateList>, usize)> {
        let last_of = move |lane| self.commands[..count].iter().rposition(|held| held.lane == lane);
        (0..).zip(&self.lanes).filter_map(move |(index, lane)| Some((lane, last_of(index)?)))
    }

    /// The same without `carrier`.
    pub fn carried(
        &self,
        count: usize,
        carrier: &Arc<ImmediateList>,
    ) -> impl Iterator<Item = (&Arc<ImmediateList>, usize)> {
        self.last_commands(count).filter(move |(lane, _)| !Arc::ptr_eq(lane, carrier))
    }

    /// Notes that every command has been sent.
    pub fn clear(&mut self) {
        for (lane, last) in self.last_commands(self.len()) {
            lane.timeline.note_sent(self.commands[last].point);
            lane.timeline.hold_nothing();
        }
        self.commands.clear();
        self.keys.clear();
        self.lanes.clear();
        self.operations.clear();
        self.waits.clear();
        (self.last_boundary, self.first_overlap) = (0, None);
    }
}
