//! The commands that are being held, and sending them: as one list if possible, and otherwise one by one.

use std::sync::Arc;

use event_pool::{Event, EventPool, Provider, Timeline, host_nanoseconds};

use level_zero::{Command, Error, MemoryMap, Operation, Result};
use smallvec::SmallVec;

use super::alarm::Alarm;
use super::lists::{Lists, RecordedList};
use super::rules::Reason;
use super::tree::{NodeId, Tree};
use crate::observer::Observer;
use crate::submit::{Direct, Entry, Submit, SubmitOptions, WaitList, Waits};

pub(super) struct Segment {
    /// Each with the event that it is to signal.
    commands: Vec<(NodeId, Option<Event>)>,
    /// Those of the first command.
    waits: SmallVec<[Event; 2]>,
    first_point: u64,
    /// How many commands have been sent one by one.
    sent: usize,
    /// Whether the driver has refused one of them.
    was_refused: bool,
    /// The generation of the memory map when the first command was held.
    pub generation: u64,
    pub lists: Lists,
    /// For the submissions whose last command has no event of the program's.
    events: EventPool,
    alarm: Arc<Alarm>,
    timeline: Arc<Timeline>,
    observer: Option<&'static dyn Observer>,
}

/// Whether anyone can still ask about the event. The lane's own reference to a pool event does not count.
fn is_kept(event: &Event) -> bool {
    event.reference_count() > 1 + u32::from(event.must_be_held())
}

impl Segment {
    pub fn new(timeline: &Arc<Timeline>, provider: &Arc<Provider>, options: &SubmitOptions) -> Self {
        Self {
            commands: Vec::new(),
            waits: SmallVec::new(),
            first_point: 0,
            sent: 0,
            was_refused: false,
            generation: 0,
            lists: Lists::new(timeline, provider, &options.spare_lists),
            events: EventPool::new(provider, timeline, true, false),
            alarm: Alarm::new(timeline),
            timeline: timeline.clone(),
            observer: options.observer,
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// Prepares to hold `first`, which has to be [pushed](Self::push) next.
    pub fn begin(
        &mut self,
        first: &Entry<'_>,
        generation: u64,
        (deadline, period): (u64, u64),
    ) -> std::result::Result<(), Reason> {
        if !self.alarm.set(deadline, period) {
            return Err(Reason::Failure);
        }
        self.waits.extend(first.waits.events.iter().copied().cloned());
        (self.first_point, self.generation) = (first.point, generation);
        self.timeline.hold_from(first.point);
        Ok(())
    }

    #[inline(always)]
    pub fn push(&mut self, node: NodeId, signal: Option<&Event>) {
        self.commands.push((node, signal.cloned()));
    }

    /// Whether the event of the last command but one is still kept.
    pub fn previous_event_is_kept(&self) -> bool {
        matches!(&self.commands[..], [.., (_, Some(event)), _] if is_kept(event))
    }

    pub fn is_overdue(&self) -> bool {
        self.alarm.is_due(host_nanoseconds())
    }

    /// Gives the number of commands that were replayed. After a failure, those that were not sent are still held.
    pub fn send(
        &mut self,
        to: &mut impl Submit,
        tree: &mut Tree,
        is_whole_path: bool,
        worth_a_list: bool,
    ) -> Result<u64> {
        let replayed = match () {
            () if self.was_refused => Err(Reason::Failure),
            () if !worth_a_list => Err(Reason::Short),
            () => self.replay(to, tree, is_whole_path),
        };
        if replayed.is_err() {
            let sent = self.send_one_by_one(to, tree);
            if sent.is_err_and(Error::is_device_lost) {
                self.alarm.clear();
            }
            sent?;
        }
        self.alarm.clear();
        self.timeline.hold_nothing();
        if let Some(observer) = self.observer {
            let launches =
                self.commands.iter().filter(|&&(node, _)| tree[node].pattern.is_launch()).count() as u64;
            match replayed {
                Ok(()) => observer.replayed(launches),
                Err(reason) => observer.not_replayed(launches, reason.text()),
            }
        }
        let count = if replayed.is_ok() { self.commands.len() } else { 0 };
        self.lists.note_replayed(count);
        self.commands.clear();
        self.waits.clear();
        (self.sent, self.was_refused) = (0, false);
        Ok(count as u64)
    }

    /// Submits the commands as one list. After an `Err`, none has been submitted.
    fn replay(
        &mut self,
        to: &mut impl Submit,
        tree: &mut Tree,
        is_whole_path: bool,
    ) -> std::result::Result<(), Reason> {
        let Some(((last, _), inner)) = self.commands.split_last() else { return Ok(()) };
        // A list holds no events, and signalling one later than its command would make it wait for later work.
        let (last, mut any_kept, mut unchanged_since) = (*last, false, tree[*last].unchanged_since);
        for (node, event) in inner {
            unchanged_since = unchanged_since.max(tree[*node].unchanged_since);
            if event.as_ref().is_some_and(is_kept) {
                tree.note_break(*node);
                any_kept = true;
            } else {
                tree[*node].breaks = 0;
            }
        }
        if any_kept {
            return Err(Reason::KeptEvent);
        }
        // A segment that was cut short gets a list only if the program has cut it here before, and not by a chance pause.
        let has_ended_here = std::mem::replace(&mut tree[last].has_ended_segment, true);
        if !is_whole_path && (!has_ended_here || self.is_overdue()) {
            return Err(Reason::Interrupted);
        }

        let patchable = tree[last].varying > 0;
        let mut copy = self.lists.take_idle(tree[last].recording.get_or_insert_default(), patchable)?;
        let mut submitted = Err(Reason::Failure);
        // A failure to send earlier commands is met again when these are sent one by one.
        let _ = to.with_direct(&mut |direct| {
            submitted = self.submit_list(&mut copy, direct, tree, unchanged_since);
            Ok(())
        });
        let copies = &mut tree[last].recording.get_or_insert_default().0;
        if submitted.is_ok() {
            copies.push_back(copy)
        } else {
            copies.push_front(copy)
        }
        submitted
    }

    fn submit_list(
        &mut self,
        copy: &mut RecordedList,
        to: &mut Direct,
        tree: &mut Tree,
        unchanged_since: u64,
    ) -> std::result::Result<(), Reason> {
        // While the map is locked, no allocation that the list names can be freed.
        let _map = MemoryMap::lock();
        if MemoryMap::generation() != self.generation {
            return Err(Reason::MemoryChanged);
        }
        let commands = self.commands.iter().map(|&(node, _)| (&tree[node].pattern, tree[node].varies));
        if let Err(error) = copy.prepare(commands, unchanged_since, self.generation) {
            // The driver does not patch every kernel, and says so only now.
            for &(node, _) in self.commands.iter().filter(|_| !error.is_out_of_memory()) {
                if tree[node].varies {
                    tree.refuse(node);
                }
            }
            return Err(Reason::Failure);
        }
        self.execute(copy, to).map_err(|_| Reason::Failure)
    }

    fn execute(&mut self, copy: &mut RecordedList, to: &mut Direct) -> Result<()> {
        let point = self.first_point + self.commands.len() as u64 - 1;
        // The copy's last event is dropped first, so that it can be the one that is recycled here.
        copy.done = None;
        let done = match self.commands.last().and_then(|(_, event)| event.clone()) {
            Some(event) => event,
            None => self.events.take()?,
        };
        done.assign(point);
        let (waits, command): (WaitList<'_>, _) =
            (self.waits.iter().collect(), Operation::Execute(copy.list.clone()));
        let waits = Waits { events: &waits, needs_any: false };
        let entry =
            Entry { point, command: Command::Operation(&command), waits, signal: Some(&done), flag: None };
        to.append(&entry)?;
        self.timeline.note_sent(point);
        self.timeline.note_replayed(point);
        copy.done = Some(done);
        Ok(())
    }

    /// The first refusal ends the try. In a later one, a command that is refused is given up, so that it cannot block the
    /// lane for ever: a barrier takes over its events, and the queue's next wait reports the error.
    #[inline(never)]
    fn send_one_by_one(&mut self, to: &mut impl Submit, tree: &Tree) -> Result<()> {
        for (index, (node, signal)) in self.commands.iter().enumerate().skip(self.sent) {
            let waits: WaitList<'_> = self.waits.iter().filter(|_| index == 0).collect();
            let (point, waits) =
                (self.first_point + index as u64, Waits { events: &waits, needs_any: false });
            let mut append = |command: Command<'_>| {
                to.append(&Entry { point, command, waits, signal: signal.as_ref(), flag: None })
            };
            if let Err(error) = tree[*node].pattern.try_lend(&mut append) {
                if !std::mem::replace(&mut self.was_refused, true) {
                    return Err(error);
                }
                append(Command::BARRIER)?;
                self.timeline.fail(error);
            }
            self.sent += 1;
            self.timeline.hold_from(point + 1);
        }
        Ok(())
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        self.alarm.clear();
    }
}
