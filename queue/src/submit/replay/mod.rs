//! Automatic replay: runs of commands that recur are recorded once, and from then on submitted as whole lists.
//!
//! Most of a launch's cost is the driver encoding it, and a closed list is encoded only once. So this layer, which
//! stands in front of another way of submitting, treats each command in one of three ways:
//!
//! 1. A command that it has not seen before is passed on, and its hash is remembered.
//! 2. A command that it has seen is passed on too, and is added to a [tree] behind the command before it.
//! 3. A command that follows a path of the tree is *held*. When the path ends, or anything could observe the commands,
//!    the held *segment* is submitted as the list that was [recorded](lists) for that path.
//!
//! A few launches of a run may have other arguments or another range each time. Where the device allows, those are held
//! too, and patched into the list. Every other held command was compared in full with the tree's copy, so the program
//! gets exactly what it asked for however soon it leaves the path. [`rules`] says what may be held, [`pace`] for how long,
//! and [`alarm`] enforces the bound.

mod alarm;
mod learn;
mod lists;
mod pace;
mod pattern;
mod rules;
mod segment;
mod spares;
mod tree;

use std::sync::Arc;

use event_pool::{Provider, Timeline};
use level_zero::{Command, Result};

pub(crate) use self::alarm::wait_for_alarms;
use self::pace::{Pace, Payoff};
use self::rules::Reason;
use self::segment::Segment;
pub(crate) use self::spares::SpareLists;
use self::tree::{NodeId, ROOT, Tree};
use super::{Direct, Entry, Submit, SubmitOptions};
use crate::observer::Observer;

pub(crate) struct Replay<S> {
    // First, so that the immediate list is destroyed before the lists that it ran.
    inner: S,
    segment: Segment,
    tree: Tree,
    /// The node of the previous command, or the root if no path can go on from it.
    at: NodeId,
    /// The point of that command. Commands that cannot be held back pass this layer by, and leave a gap.
    at_point: u64,
    /// The last point at which a routine check, and not a wait of the program's, found the lane idle.
    routine_idle_point: u64,
    pace: Pace,
    payoff: Payoff,
    timeline: Arc<Timeline>,
    provider: Arc<Provider>,
    observer: Option<&'static dyn Observer>,
}

impl<S: Submit> Replay<S> {
    pub fn new(
        inner: S,
        options: &SubmitOptions,
        timeline: &Arc<Timeline>,
        provider: &Arc<Provider>,
    ) -> Self {
        Self {
            inner,
            segment: Segment::new(timeline, provider, options),
            tree: Tree::new(),
            at: ROOT,
            at_point: 0,
            routine_idle_point: u64::MAX,
            pace: Pace::new(options.hold.as_nanos() as u64, timeline.device),
            payoff: Payoff::new(),
            timeline: timeline.clone(),
            provider: provider.clone(),
            observer: options.observer,
        }
    }

    #[inline(always)]
    fn segment_can_grow(&self) -> bool {
        !self.segment.is_empty() && self.tree[self.at].next_elapsed <= self.pace.allowance
    }

    #[inline(always)]
    fn hold(&mut self, node: NodeId, entry: &Entry<'_>) {
        (self.at, self.at_point) = (node, entry.point);
        self.segment.push(node, entry.signal);
        if self.tree[node].next_elapsed > self.pace.allowance {
            self.end_of_path(entry.point);
        }
    }

    /// SYCL keeps a launch's event until the next launch has been made. If that is all that stands in the way of
    /// using a list, the segment waits for whatever comes next.
    #[inline(never)]
    fn end_of_path(&mut self, point: u64) {
        if !self.segment.previous_event_is_kept() {
            // The command has been taken. After a failure it stays held, and the next call tries again and reports it.
            let _ = self.send_held();
            self.pace.note_return(point);
        }
    }

    #[inline(always)]
    fn send_held(&mut self) -> Result<()> {
        if self.segment.is_empty() { Ok(()) } else { self.send_segment() }
    }

    #[inline(never)]
    fn send_segment(&mut self) -> Result<()> {
        // Nothing may join a segment that has been sent in part.
        let allowance = std::mem::take(&mut self.pace.allowance);
        let is_whole_path = self.tree[self.at].next_elapsed > allowance;
        let worth_a_list = self.tree[self.at].depth >= self.pace.shortest_segment;
        self.payoff.replayed +=
            self.segment.send(&mut self.inner, &mut self.tree, is_whole_path, worth_a_list)?;
        self.pace.allowance = allowance;
        Ok(())
    }

    /// Takes a command that is not the one that was expected.
    #[inline(never)]
    fn append_unexpected(&mut self, entry: &Entry<'_>) -> Result<()> {
        let not_to_look = self.reason_not_to_look(entry.point, entry.command.is_barrier());
        let choice = match rules::check_command(entry).err().or(not_to_look) {
            Some(reason) => self.send_held().map(|()| Err(reason))?,
            None => self.place(entry)?,
        };
        match choice {
            Ok(node) => {
                self.hold(node, entry);
                Ok(())
            }
            Err(reason) => self.pass_on(entry, reason),
        }
    }

    #[inline(always)]
    fn pass_on(&mut self, entry: &Entry<'_>, reason: Reason) -> Result<()> {
        let is_on_a_path = matches!(reason, Reason::Learning | Reason::Short | Reason::Interrupted);
        let at = std::mem::replace(&mut self.at, ROOT);
        self.inner.append(entry)?;
        if is_on_a_path {
            (self.at, self.at_point) = (at, entry.point);
            self.pace.note_return(entry.point);
        }
        if let (Some(observer), Command::Launch(_)) = (self.observer, entry.command) {
            observer.not_replayed(1, reason.text());
        }
        Ok(())
    }
}

impl<S: Submit> Submit for Replay<S> {
    fn append(&mut self, entry: &Entry<'_>) -> Result<()> {
        let next = if self.segment_can_grow() { self.tree[self.at].expected } else { ROOT };
        if next != ROOT
            && entry.waits.events.is_empty()
            && !entry.signal.is_some_and(|event| event.is_timed())
            && self.tree[next].pattern.matches(entry.command)
            && self.can_hold(next)
        {
            self.hold(next, entry);
            return Ok(());
        }
        self.append_unexpected(entry)
    }

    fn with_direct(&mut self, work: &mut dyn FnMut(&mut Direct) -> Result<()>) -> Result<()> {
        if !self.segment.is_empty() {
            let has_paused = self.segment.is_overdue();
            if has_paused {
                self.tree.note_break(self.at);
            }
            self.send_held()?;
            // A thread can be descheduled anywhere, and a path from each such place would fill the cache. So after a pause
            // the rest of this path is passed on, and the next segment begins where it always did.
            if !has_paused {
                self.at = ROOT;
            }
        }
        self.inner.with_direct(work)
    }

    fn bypass(&mut self, point: u64, is_barrier: bool) -> Option<&mut Direct> {
        // An observer wants to hear why each launch is not replayed.
        if self.observer.is_some() {
            return None;
        }
        self.reason_not_to_look(point, is_barrier)?;
        self.at = ROOT;
        self.inner.bypass(point, is_barrier)
    }

    fn is_direct_for_now(&self) -> bool {
        self.inner.is_direct_for_now()
    }

    fn note_idle(&mut self, routine: bool) -> Result<()> {
        self.routine_idle_point = if routine { self.timeline.submitted() } else { u64::MAX };
        self.segment.lists.destroy_idle();
        self.inner.note_idle(routine)
    }

    fn forget(&mut self) {
        if self.segment.is_empty() && !self.tree.is_empty() {
            self.segment.lists.retire(self.tree.clear());
            self.at = ROOT;
        }
    }
}
