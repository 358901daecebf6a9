//! Finding the place in the tree of a command that was not the expected one, and adding it if it has none.

use event_pool::host_nanoseconds;
use level_zero::{Command, MemoryMap};

use super::Replay;
use super::pattern::Pattern;
use super::rules::{self, Allocations, Reason};
use super::tree::{NodeId, ROOT};
use crate::submit::{Entry, Submit};

/// A path that is this long ends before a command with which another path begins. That makes the segments of a loop,
/// or of a run that was once interrupted, fall into the same places again.
const REJOIN_DEPTH: u32 = 32;

/// The node under which a command is to be held, or why it is to be passed on.
pub(super) type Holding = Result<NodeId, Reason>;

/// What the tree knows of an arriving command.
struct Lookup {
    hash: u64,
    /// The previous command's node, if this command can follow it in a segment.
    parent: Option<NodeId>,
    /// This command's node behind that one.
    child: Option<NodeId>,
    /// Its node at the beginning of a path.
    as_first: Option<NodeId>,
    /// Whether it has never been seen. It can then only take the place of a launch that varies.
    is_new: bool,
}

impl<S: Submit> Replay<S> {
    /// Unless the command can join the open segment, this sends that segment first.
    #[inline(always)]
    pub(super) fn place(&mut self, entry: &Entry<'_>) -> level_zero::Result<Holding> {
        let found = self.look_up(entry);
        if let Some(child) = found.child.filter(|_| self.segment_can_grow())
            && if self.tree[child].varies {
                self.can_hold_varying(child, entry.command)
            } else {
                self.can_hold(child)
            }
        {
            return Ok(Ok(child));
        }
        self.send_held()?;
        Ok(match self.extend_path(entry, &found) {
            Some(reason) => Err(reason),
            None if found.is_new => Err(Reason::New),
            None => self.begin_path(entry, &found),
        })
    }

    #[inline(always)]
    pub(super) fn reason_not_to_look(&mut self, point: u64, is_barrier: bool) -> Option<Reason> {
        if !self.segment.is_empty() {
            return None;
        }
        if self.payoff.is_resting(point) {
            return Some(Reason::NoGain);
        }
        if self.payoff.should_forget(point, || self.tree.is_full() || self.segment.lists.is_full()) {
            self.forget();
        }
        // A routine check can find the lane idle anywhere in a run. Starting with short segments there would cut the run at a
        // new place each time, so that none of its lists could be used.
        let is_idle = self.timeline.is_known_complete(point - 1) && self.routine_idle_point != point - 1;
        (is_idle || self.pace.has_no_work_before(point)).then(|| {
            // A barrier gives the device nothing to do, so the command after it must not be held either.
            self.pace.note_idle(point + u64::from(is_barrier));
            Reason::Idle
        })
    }

    #[inline(always)]
    fn look_up(&mut self, &Entry { point, command, waits, .. }: &Entry<'_>) -> Lookup {
        let hash = Pattern::hash(command);
        // A command with waits can only begin a segment, because the waits go on the call that submits the list.
        let parent =
            (self.at != ROOT && self.at_point + 1 == point && waits.events.is_empty()).then_some(self.at);
        let mut child = parent.and_then(|parent| self.tree.child(parent, hash, command));
        let as_first = self.tree.child(ROOT, hash, command);
        let is_new = !self.tree.note_seen(hash) && child.is_none() && as_first.is_none();
        if child.is_none() {
            child = parent.and_then(|parent| self.tree.varying_child(parent, command, is_new));
        }
        Lookup { hash, parent, child, as_first, is_new }
    }

    /// Whether the open segment can go on with `node`.
    #[inline(always)]
    pub(super) fn can_hold(&mut self, node: NodeId) -> bool {
        self.tree[node].elapsed <= self.pace.allowance
            && (self.tree[node].checked_in == self.segment.generation
                || self.check_memory_again(node).is_ok())
    }

    /// The same for a launch that varies, whose node takes a copy of it.
    fn can_hold_varying(&mut self, node: NodeId, command: Command<'_>) -> bool {
        let can_hold = self.tree[node].elapsed <= self.pace.allowance && self.check_memory(command).is_ok();
        if can_hold {
            self.tree[node].pattern.vary(command);
        }
        can_hold
    }

    fn check_memory(&self, command: Command<'_>) -> Result<(Allocations, u64), Reason> {
        rules::check_memory(command, &self.provider, self.timeline.device)
    }

    /// To be called after some memory was allocated or freed.
    #[cold]
    fn check_memory_again(&mut self, node: NodeId) -> Result<(), Reason> {
        let memory = self.tree[node].pattern.lend(|command| self.check_memory(command));
        self.tree.note_memory(node, memory.unwrap_or(Err(Reason::Kernel))?);
        Ok(())
    }

    /// Goes on along the previous command's path, with nothing held, and adds the command if it is not there. Gives
    /// the reason for passing it on, or `None` if the path ends before it.
    #[inline(always)]
    fn extend_path(&mut self, entry: &Entry<'_>, found: &Lookup) -> Option<Reason> {
        let parent = found.parent.filter(|&parent| !self.tree[parent].ends_segments())?;
        let (node, reason) = match found.child {
            Some(child) if self.is_too_short(child) => (child, Reason::Short),
            Some(child) => (child, Reason::Interrupted),
            None if found.is_new && !self.may_vary_after(parent, entry.command) => return None,
            None => {
                let rejoins = self.tree[parent].depth >= REJOIN_DEPTH && found.as_first.is_some();
                let gap = (!rejoins).then(|| self.pace.gap(entry.point, host_nanoseconds()));
                match self.add(parent, entry.command, found, gap) {
                    Ok(node) => (node, Reason::Learning),
                    Err(reason) => return Some(reason),
                }
            }
        };
        (self.tree[node].elapsed <= self.pace.allowance).then(|| {
            self.at = node;
            reason
        })
    }

    fn is_too_short(&self, node: NodeId) -> bool {
        self.tree.longest_path(node) < self.pace.shortest_segment
    }

    /// Recording a launch that can be patched costs twice as much as appending it, and recording another half as
    /// much. So at most half of a path may vary, or learning it would slow the program down.
    fn may_vary_after(&self, parent: NodeId, command: Command<'_>) -> bool {
        matches!(command, Command::Launch(_))
            && self.timeline.device.capabilities.mutable_lists.is_ok()
            && 2 * self.tree[parent].varying < self.tree[parent].depth
    }

    /// Begins a segment with a command that has been seen, or at least a path.
    #[inline(never)]
    fn begin_path(&mut self, entry: &Entry<'_>, found: &Lookup) -> Holding {
        let now = host_nanoseconds();
        if !self.pace.begin_segment(entry.point, now) {
            return Err(Reason::Idle);
        }
        let Some(first) = found.as_first else {
            self.at = self.add(ROOT, entry.command, found, Some(self.pace.least_gap()))?;
            return Err(Reason::Learning);
        };
        self.at = first;
        if self.is_too_short(first) {
            return Err(Reason::Short);
        }
        if self.timeline.device.driver.is_traced() {
            return Err(Reason::Traced);
        }
        let generation = MemoryMap::generation();
        if self.tree[first].checked_in != generation {
            self.check_memory_again(first)?;
        }
        self.segment.begin(entry, generation, self.pace.deadline(now)).map(|()| first)
    }

    /// With no `gap`, the node only records that the path ends before this command.
    #[inline(never)]
    fn add(&mut self, parent: NodeId, command: Command<'_>, found: &Lookup, gap: Option<u64>) -> Holding {
        let memory = self.check_memory(command)?;
        let node =
            self.tree.add(parent, (!found.is_new).then_some(found.hash), command, gap).ok_or(Reason::Full)?;
        self.tree.note_memory(node, memory);
        Ok(node)
    }
}
